"""The one way from photos to answers."""
