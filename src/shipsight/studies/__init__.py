"""Experiments: several arms, trained and scored on the same splits."""
