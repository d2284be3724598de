"""Finds what is wrong with a data set, and which unlabelled photos are most worth labelling."""
