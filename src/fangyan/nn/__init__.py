"""Encoders and the shared decoder, as plain PyTorch modules."""
