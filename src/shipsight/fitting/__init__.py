"""What fits a network to photos. Every fit ends in held-out outputs."""
