"""Qwen3-ASR: an audio encoder and a language model, on the classes of transformers."""
