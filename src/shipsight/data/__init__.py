"""Data set readers, class names, groups and splits."""
