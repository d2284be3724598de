"""The two papers, with their ablations."""
