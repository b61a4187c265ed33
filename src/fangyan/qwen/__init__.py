"""Qwen3-ASR, on the classes of transformers. Only `detect` can be imported without that package."""
