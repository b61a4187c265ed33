"""Punctuation restoration for Mandarin and Cantonese, from the text, its pauses and its speakers."""

from pathlib import Path

from fangyan.finishing.punctuation.firered import FireRedTagger
from fangyan.finishing.punctuation.packaged import open_packaged
from fangyan.finishing.punctuation.stage import Punctuator

__all__ = ["Punctuator", "load_punctuator"]


def load_punctuator(model: Path | None = None) -> Punctuator:
    """The stage, with the packaged model, a file that the recipe wrote, or a folder like FireRedPunc's."""
    if model is None:
        return Punctuator(open_packaged())
    return Punctuator(FireRedTagger(model) if model.is_dir() else open_packaged(model))
