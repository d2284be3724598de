"""Image decoding, results, metadata, metrics and errors. Nothing here imports torch."""
