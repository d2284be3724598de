"""Data in, a calibrated model out."""
