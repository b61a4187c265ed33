"""The catalogue, downloads, and one loader per model family."""
