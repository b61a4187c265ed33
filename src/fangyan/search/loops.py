"""Telling a decoder that is stuck from a speaker who repeats a word."""

from collections.abc import Sequence

LONGEST_PHRASE = 64  # Tokens.


def _ends_in_repeats(tokens: Sequence[int], copies: int, least_tokens: int) -> bool:
    for period in range(1, min(len(tokens) // copies, LONGEST_PHRASE) + 1):
        if tokens[-1] == tokens[-1 - period]:
            span = max(copies * period, least_tokens)
            if span <= len(tokens) and tokens[-span:-period] == tokens[period - span :]:
                return True
    return False


def is_looping(tokens: Sequence[int]) -> bool:
    """More repetition than laughter, a stutter or a string of digits holds."""
    return _ends_in_repeats(tokens, copies=4, least_tokens=20)


def starts_looping(tokens: Sequence[int]) -> bool:
    """The stricter test for a second try, once the decoder has been seen to loop on a clip."""
    return _ends_in_repeats(tokens, copies=2, least_tokens=8)
