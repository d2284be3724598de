"""Follows and names the vessels in a video or a camera stream."""
