"""The default method and its relatives, all on frozen encoders."""
