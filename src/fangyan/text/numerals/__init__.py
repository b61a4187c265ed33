"""Numbers as digits (inverse text normalisation) or as Chinese characters (text normalisation)."""

from fangyan.text.numerals.characters import to_characters
from fangyan.text.numerals.digits import to_digits
from fangyan.text.numerals.spans import Replacement, splice

__all__ = ["Replacement", "splice", "to_characters", "to_digits"]
