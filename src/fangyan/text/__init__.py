"""Vocabularies, scripts and words."""
