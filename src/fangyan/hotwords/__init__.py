"""Favouring phrases that the user lists: names, places and terms."""
