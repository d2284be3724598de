"""What every HTML page shares: templates and pictures."""
