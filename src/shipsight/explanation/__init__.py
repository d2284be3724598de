"""What an answer rests on: saliency, attention and similar training photos."""
