"""Finds the vessels in a picture that may hold several."""
