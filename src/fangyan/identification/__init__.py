"""Naming the dialect: with a model's own labels, or with a classifier over frozen encoders."""
