"""Plumbing: images, boxes, files, downloads, threads, progress and errors."""
