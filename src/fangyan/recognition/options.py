"""What a caller may choose about one transcription. Importing this does not import torch."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, get_args

from fangyan.audio import RATES
from fangyan.errors import UsageError, suggest
from fangyan.hotwords.phrases import Hotwords
from fangyan.languages import AUTO, CHINESE, is_chinese, language_code
from fangyan.text.script import Script

Search = Literal["ctc-greedy", "ctc-beam", "rescore", "attention"]
Channels = Literal["mix", "split"]
HotwordMethod = Literal["graph", "encoder", "prompt"]
Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "int8", "float32", "bfloat16", "float16"]

_SURROGATE = re.compile("[\ud800-\udfff]")

MAX_BEAM = 64
MAX_PROMPT = 2000  # Characters.


def require_choice(name: str, value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise UsageError(f"Unknown {name} '{value}'. {suggest(str(value), get_args(choices))}")


@dataclass(frozen=True)
class Options:
    dialect: str | None = None  # Force this label in place of the model's own choice.
    script: Script = "simplified"
    channels: Channels = "mix"
    search: Search | None = None  # None: the search that the model's makers use.
    beam: int | None = None  # None: the makers' width.
    words: bool = True  # Give the times of each character.
    full_window: bool = False  # Whisper only: always pad to 30 s, as in its training.
    detect_speech: bool = True  # False: a clip that fits the model's window is decoded whole.
    challenge: bool = False  # Decode short clips whole, and choose among the 16 ChinaVoices labels only.
    hotwords: Hotwords | None = None  # Or whatever `Hotwords.of` takes, such as a list of phrases.
    hotword_methods: tuple[HotwordMethod, ...] = ()  # None named: all that the model supports.
    language: str = AUTO  # A code such as zh, yue or en. auto: Chinese, unless it is clearly another.
    prompt: str | None = None  # Text that steers the model's spelling and style, and is never written.
    track: int | Literal["all"] | None = None  # Of a file with several audio tracks. None: choose one.
    rate: int | None = None  # Hertz, of files that hold raw samples with no header.

    def in_language(self, language: str | None) -> Options:
        """These options for speech that has been found to be in a language, where no dialect may apply."""
        if language is None:
            return self
        return replace(self, language=language, dialect=self.dialect if is_chinese(language) else None)

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Options:
        """The options that a call's keyword arguments name. An unknown name is a `UsageError`."""
        names = [field.name for field in fields(cls)]
        for name in keywords:
            if name not in names:
                raise UsageError(f"Unknown option '{name}'. {suggest(name, names)}")
        return cls(**keywords)

    @property
    def forced_language(self) -> str:
        """Every clip of the challenge is Chinese."""
        return CHINESE if self.challenge and self.language == AUTO else self.language

    def __post_init__(self) -> None:
        require_choice("script", self.script, Script)
        object.__setattr__(self, "language", language_code(self.language or AUTO))
        if self.prompt and _SURROGATE.search(self.prompt):
            raise UsageError("The prompt is not valid Unicode text. Check its encoding.")
        if len(self.prompt or "") > MAX_PROMPT:
            raise UsageError(
                f"A prompt may have at most {MAX_PROMPT:,} characters. Use hotwords for a long list."
            )
        if self.dialect and not (self.language == AUTO or is_chinese(self.language)):
            raise UsageError(
                f"A Chinese dialect cannot be forced together with the language {self.language}."
            )
        require_choice("channel mode", self.channels, Channels)
        if self.hotwords is not None:
            object.__setattr__(self, "hotwords", Hotwords.of(self.hotwords) or None)
        methods = self.hotword_methods
        object.__setattr__(
            self, "hotword_methods", (methods,) if isinstance(methods, str) else tuple(methods)
        )
        for method in self.hotword_methods:
            require_choice("hotword method", method, HotwordMethod)
        if self.track not in (None, "all") and (not isinstance(self.track, int) or self.track < 0):
            raise UsageError(f"The track must be a number counted from 0, or 'all', not {self.track!r}.")
        if self.rate is not None and self.rate not in RATES:
            raise UsageError(f"The rate must be from {RATES[0]} to {RATES[-1]} hertz, not {self.rate!r}.")
        if self.search is not None:
            require_choice("search", self.search, Search)
        if self.beam is not None and not 1 <= self.beam <= MAX_BEAM:
            raise UsageError(f"The beam must be from 1 to {MAX_BEAM}, not {self.beam}.")
