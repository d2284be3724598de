"""What a detector's ONNX file takes, gives and says of itself."""

OUTPUTS = ["boxes", "scores"]
FINDS_KEY = "finds"  # in its metadata: a JSON list of what it looks for
MIN_SCORE_KEY = "min_score"  # in its metadata, if the usual one doesn't suit it
