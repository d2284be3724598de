"""Whole networks, composed of encoders, pooling and heads."""
