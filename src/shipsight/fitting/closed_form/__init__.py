"""Fits on a frozen encoder: cached features and ridge regression."""
