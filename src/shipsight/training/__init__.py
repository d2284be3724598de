"""What fits a network to photos: closed-form fits, the gradient loop and their caches."""
