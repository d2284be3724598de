"""The one gradient loop, with its stages, samplers and checkpoints."""
