"""What a trained model consists of, and the files that hold it."""
