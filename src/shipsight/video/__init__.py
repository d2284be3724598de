"""A lookout: follows, names, counts and reports the vessels in a video or a camera stream."""
