"""Corpus jobs: resuming a killed run, and spreading a run over a Ray cluster."""
