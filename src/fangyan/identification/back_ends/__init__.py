"""The classifiers over encoder layers. Each module has the trained form and the `fit` that makes it."""
