"""Measures a model on labelled photos, alone or against another."""
