"""Every option, with its default, its help text and its checks. Importing this does not import torch.

The command line's flags, the server's fields and the docstrings of Python's calls are all derived from the
classes here, so an option has one name and one meaning everywhere.
"""

import os
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, Literal, TypedDict, get_args, get_origin

from fangyan.audio import RATES
from fangyan.corpus.hotwords import Hotwords, HotwordSource
from fangyan.dialects import CHALLENGE_LABELS, canonical_label
from fangyan.errors import UsageError, suggest
from fangyan.languages import AUTO, CHINESE, is_chinese, language_code
from fangyan.text.script import Script

Search = Literal["ctc-greedy", "ctc-beam", "rescore", "attention"]
Channels = Literal["mix", "split"]
HotwordMethod = Literal["graph", "encoder", "prompt"]
Numerals = Literal["as-written", "digits", "characters"]
Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "int8", "float32", "bfloat16", "float16"]
Hub = Literal["auto", "huggingface", "modelscope"]
Group = Literal["Audio", "Recognition", "Finishing", "Speakers", "Loading", "Files"]

MAX_BEAM = 64
MAX_SPEAKERS = 64
MAX_PROMPT = 2000  # Characters.

_SURROGATE = re.compile("[\ud800-\udfff]")


def option(default: Any, group: Group, help: str, metavar: str | None = None) -> Any:
    """A dataclass field that carries its help text. An interface offers options by name or by group."""
    return field(default=default, metadata={"group": group, "help": help, "metavar": metavar})


@dataclass(frozen=True)
class Options:
    """What a caller may choose about one transcription. A wrong value raises `UsageError`."""

    dialect: str | None = option(None, "Recognition", "Force this dialect, by label or Chinese name.")
    script: Script = option("simplified", "Finishing", "The characters to write.")
    channels: Channels = option("mix", "Audio", "Mix the channels, or transcribe each apart.")
    search: Search | None = option(None, "Recognition", "By default, the search that the model's makers use.")
    beam: int | None = option(None, "Recognition", "The beam width; by default, the makers'.")
    words: bool = option(True, "Finishing", "Give the times of each Chinese character or alphabetic word.")
    full_window: bool = option(False, "Recognition", "Pad Whisper's input to 30 s, as in its training.")
    detect_speech: bool = option(True, "Audio", "Without VAD, a clip that fits the model is decoded whole.")
    challenge: bool = option(False, "Audio", "The preset for a ChinaVoices submission.")
    hotwords: Hotwords | None = option(
        None, "Recognition", "Phrases to favour, each with an optional weight."
    )
    hotword_methods: tuple[HotwordMethod, ...] = option((), "Recognition", "By default, all that apply.")
    language: str = option(AUTO, "Recognition", "A code such as zh, yue or en. auto favours Chinese.")
    prompt: str | None = option(None, "Recognition", "Text that steers the model's spelling and style.")
    track: int | Literal["all"] | None = option(
        None, "Audio", "The audio track, counted from 0; by default, the Chinese or sounding one.", "N|all"
    )
    rate: int | None = option(None, "Audio", "The sample rate of raw samples, which have no header.", "HZ")
    labels: tuple[str, ...] = option((), "Audio", "Give every recording one of these dialects.", "DIALECT")
    punctuation: str = option(
        "on", "Finishing", "Add marks to Chinese text, with the built-in model or another.", "on|off|MODEL"
    )
    numerals: Numerals = option("as-written", "Finishing", "Write numbers as 35 or as 三十五.")
    speakers: int | str | tuple[str, ...] | None = option(
        None,
        "Speakers",
        "Say who spoke. Give their number or their names if you know them.",
        "auto|N|NAME,NAME",
    )
    speaker_model: str = option(
        "campplus", "Speakers", "The model that tells voices apart: a name or a folder."
    )

    def __post_init__(self) -> None:
        tidied = {
            "language": language_code(self.language or AUTO),
            "hotwords": None if self.hotwords is None else Hotwords.of(self.hotwords) or None,
            "hotword_methods": tuple(str(each).lower() for each in _listed(self.hotword_methods)),
            "labels": tuple(map(canonical_label, _listed(self.labels))),
            "track": track_number(self.track),
            "punctuation": _switch_or_model(self.punctuation),
            "speakers": _speakers(self.speakers),
            "speaker_model": str(self.speaker_model),
        }
        for name, value in tidied.items():
            object.__setattr__(self, name, value)
        require_choices(self)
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
        if self.rate is not None and self.rate not in RATES:
            raise UsageError(f"The rate must be from {RATES[0]} to {RATES[-1]} hertz, not {self.rate!r}.")
        if self.beam is not None and not 1 <= self.beam <= MAX_BEAM:
            raise UsageError(f"The beam must be from 1 to {MAX_BEAM}, not {self.beam}.")

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Options:
        """The options that a call's keyword arguments name. An unknown name is a `UsageError`."""
        names = [field.name for field in fields(cls)]
        for name in keywords:
            if name not in names:
                raise UsageError(f"Unknown option '{name}'. {suggest(name, names)}")
        return cls(**keywords)

    def with_preset(self) -> Options:
        """The options with `challenge` spelt out, so that no other code needs to know of it."""
        if not self.challenge:
            return self
        language = CHINESE if self.language == AUTO else self.language
        return replace(
            self,
            challenge=False,
            detect_speech=False,
            labels=CHALLENGE_LABELS,
            language=language,
            punctuation="off",
        )

    def in_language(self, language: str | None) -> Options:
        """These options for speech that has been found to be in a language, where no dialect may apply."""
        if language is None:
            return self
        return replace(self, language=language, dialect=self.dialect if is_chinese(language) else None)


class Keywords(TypedDict, total=False):
    """What a caller may pass for each field of `Options`, in the form that editors and type checkers read."""

    dialect: str | None
    script: Script
    channels: Channels
    search: Search | None
    beam: int | None
    words: bool
    full_window: bool
    detect_speech: bool
    challenge: bool
    hotwords: HotwordSource | None
    hotword_methods: HotwordMethod | Sequence[HotwordMethod]
    language: str
    prompt: str | None
    track: int | Literal["all"] | None
    rate: int | None
    labels: Sequence[str]
    punctuation: bool | str | os.PathLike[str]
    numerals: Numerals
    speakers: int | str | Sequence[str] | None
    speaker_model: str | os.PathLike[str]


@dataclass(frozen=True)
class LoadOptions:
    """Where a model comes from and where it runs."""

    device: Device = option("auto", "Loading", "Where the model runs.")
    precision: Precision = option("auto", "Loading", "The arithmetic that the model runs in.")
    threads: int | None = option(None, "Loading", "The number of CPU threads.")
    hub: Hub = option("auto", "Loading", "Where to download from; auto tries both.")

    def __post_init__(self) -> None:
        require_choices(self)
        if self.threads is not None and self.threads < 1:
            raise UsageError(f"The number of threads must be at least 1, not {self.threads}.")


def select(kind: Any, *wanted: str, without: Sequence[str] = ()) -> list[Field[Any]]:
    """The fields of a class of options that `wanted` names, singly or by group. None named means all."""
    return [
        each
        for each in fields(kind)
        if each.name not in without and (not wanted or {each.name, each.metadata["group"]} & {*wanted})
    ]


def documented[Call: Callable[..., Any]](*wanted: str) -> Callable[[Call], Call]:
    """Add the options that a call takes as keywords to its docstring."""

    def describe(call: Call) -> Call:
        lines = [
            f"{each.name}={each.default!r}: {each.metadata['help']} {', '.join(choices_of(each.type))}"
            for each in select(Options, *wanted)
        ]
        call.__doc__ = (
            f"{call.__doc__}\n\nOptions:\n{textwrap.indent('\n'.join(map(str.strip, lines)), '  ')}"
        )
        return call

    return describe


def choices_of(annotation: Any) -> tuple[str, ...]:
    """The words that a type allows, if it allows nothing else but None or a tuple of them."""
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    inner = [each for each in get_args(annotation) if each not in (type(None), ...)]
    return choices_of(inner[0]) if len(inner) == 1 else ()


def require_choices(settings: Any) -> None:
    """Check each field of a dataclass whose type lists its values."""
    for each in fields(settings):
        value = getattr(settings, each.name)
        if (choices := choices_of(each.type)) and value != each.default:
            for word in value if isinstance(value, tuple) else [value]:
                if word not in choices:
                    name = each.name.replace("_", " ")
                    raise UsageError(f"Unknown {name} '{word}'. {suggest(str(word), choices)}")


def track_number(track: int | str | None) -> int | Literal["all"] | None:
    """A track as it may be typed: its number, or `all` in any letter case."""
    if track is None:
        return None
    if str(track).lower() == "all":
        return "all"
    if not str(track).isdecimal():
        raise UsageError(f"The track must be a number counted from 0, or 'all', not {track!r}.")
    return int(track)


def _switch_or_model(value: object) -> str:
    words = {"on": "on", "true": "on", "off": "off", "false": "off", "none": "off"}
    return words.get(str(value).strip().lower(), str(value))


def _speakers(value: int | str | Sequence[str] | None) -> int | str | tuple[str, ...] | None:
    """None, `auto`, a number or names."""
    if value is None or _switch_or_model(value) == "off":
        return None
    if _switch_or_model(value).strip().lower() in ("on", "auto"):
        return "auto"
    if isinstance(value, int) or re.fullmatch(r"\s*-?\d{1,9}\s*", str(value)):
        if 1 <= (count := int(str(value))) <= MAX_SPEAKERS:
            return count
        raise UsageError(f"The number of speakers must be from 1 to {MAX_SPEAKERS}, not {count}.")
    listed = re.split("[,，、;；]", value) if isinstance(value, str) else value
    if isinstance(value, str) and len(listed) == 1:  # Likelier a slip, or the path that followed the flag.
        raise UsageError(
            f"speakers takes auto, a number, or names with commas between them, not {value[:80]!r}."
        )
    names = tuple(filter(None, (" ".join(str(each).split()) for each in listed)))
    if not 1 <= len(names) <= MAX_SPEAKERS or not all(
        each.isprintable() and len(each) <= 64 for each in names
    ):
        raise UsageError(f"Name from 1 to {MAX_SPEAKERS} speakers, each in at most 64 printable characters.")
    if len(set(names)) < len(names):
        raise UsageError("Two speakers have the same name.")
    return names


def _listed[Item](value: Sequence[Item] | None) -> Sequence[Any]:
    return [value] if isinstance(value, str) else value or ()
