"""Timing a given script against a recording, by anchoring it to the words that a model heard."""
