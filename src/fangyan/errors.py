"""Errors whose message is written for the user."""

import difflib
from collections.abc import Iterable


class FangyanError(Exception):
    """A failure with a known cause. The command line prints it and exits with `exit_status`."""

    exit_status = 1


class UsageError(FangyanError, ValueError):
    """An option or argument that cannot be honoured."""

    exit_status = 2


class AudioError(FangyanError):
    """A recording that cannot be read."""


class DataError(FangyanError):
    """A manifest, reference or hypothesis file that cannot be read."""


class ModelError(FangyanError):
    """A model that cannot be fetched, opened or run."""


def suggest(word: str, valid: Iterable[str]) -> str:
    """A sentence naming the valid words nearest to a misspelt one, or all of them if none is near."""
    names = list(valid)
    if nearest := difflib.get_close_matches(word.lower(), names, n=3):
        return f"Did you mean {' or '.join(nearest)}?"
    return f"Choose from {', '.join(names)}."
