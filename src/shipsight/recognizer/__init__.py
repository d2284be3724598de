"""A trained network with its classes and calibration: training it, using it and storing it."""
