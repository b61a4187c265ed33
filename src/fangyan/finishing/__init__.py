"""Finishing stages, which turn the segments that a model wrote into those that a reader wants."""
