"""Training and adapting recognisers from a recipe."""
