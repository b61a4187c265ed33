"""Metrics and reports. Never imports torch."""
