"""Language codes, and the rule that says when speech is clearly not Chinese."""

from collections.abc import Mapping

AUTO, CHINESE, CANTONESE = "auto", "zh", "yue"

# The names of other languages. They are those with which Qwen3-ASR's replies open.
LANGUAGE_NAMES = {
    "ar": "Arabic", "cs": "Czech", "da": "Danish", "de": "German", "el": "Greek", "en": "English",
    "es": "Spanish", "fa": "Persian", "fi": "Finnish", "fil": "Filipino", "fr": "French", "hi": "Hindi",
    "hu": "Hungarian", "id": "Indonesian", "it": "Italian", "ja": "Japanese", "ko": "Korean",
    "mk": "Macedonian", "ms": "Malay", "nl": "Dutch", "pl": "Polish", "pt": "Portuguese", "ro": "Romanian",
    "ru": "Russian", "sv": "Swedish", "th": "Thai", "tr": "Turkish", "vi": "Vietnamese",
}  # fmt: skip
# ISO 639 codes of Chinese and its varieties, and the names that Whisper's users write.
_CODE_OF_NAME = dict.fromkeys(
    ("zho", "chi", "cmn", "wuu", "nan", "hak", "hsn", "gan", "cjy", "chinese", "mandarin"), CHINESE
) | {"cantonese": CANTONESE, **{name.lower(): code for code, name in LANGUAGE_NAMES.items()}}
# Models take Min, Hakka and Wu for these. They give Burmese, for one, up to 0.98 on Minnan.
_MISTAKEN_FOR = ("my", "bo", "km", "lo")
_LEAST_FOR_NEIGHBOUR = {"vi": 0.995, "th": 0.995, "ja": 0.97, "ko": 0.97}
_LEAST_OTHER = 0.4
_LEAST_ODDS = 20  # Of another language, against everything that may be Chinese.


def language_code(name: str) -> str:
    """The code for a name in any letter case, with or without a region, such as `zh-CN`."""
    code = name.strip().lower().replace("_", "-").partition("-")[0]
    return _CODE_OF_NAME.get(code, code or AUTO)


def is_chinese(code: str | None) -> bool:
    return code in (CHINESE, CANTONESE)


def chinese_share(probabilities: Mapping[str, float]) -> float:
    return probabilities.get(CHINESE, 0) + probabilities.get(CANTONESE, 0)


def clear_language(probabilities: Mapping[str, float]) -> str:
    """Chinese, unless a model's probabilities are clearly for another language."""
    best = max(probabilities, key=probabilities.__getitem__)
    doubt = chinese_share(probabilities) + sum(probabilities.get(code, 0) for code in _MISTAKEN_FOR)
    least = max(_LEAST_FOR_NEIGHBOUR.get(best, _LEAST_OTHER), _LEAST_ODDS * doubt)
    return best if probabilities[best] >= least else CHINESE
