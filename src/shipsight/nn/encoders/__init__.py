"""Pixels in, tokens or feature maps out."""
