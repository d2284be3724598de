"""Follows targets from frame to frame, and across lines. Boxes are in fractions of the frame."""
