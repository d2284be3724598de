"""Where and how a network runs: devices, precision, threads and batches. It knows nothing of ships."""
