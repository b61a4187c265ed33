"""Manifests, checks and splits. Never imports torch."""
