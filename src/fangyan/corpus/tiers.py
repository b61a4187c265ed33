"""Which tier or column holds the transcript. Where that is not plain, the user is asked to name it."""

import logging
import math
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from pathlib import Path

from fangyan.corpus.fields import field_named, known_label
from fangyan.corpus.rows import Reading, Row
from fangyan.errors import DataError

_NOT_SPEECH = re.compile(
    r"(?<![a-z])(ref|ft|gls|gloss|(translation|note|comment|word|phone|title)s?|mandarin|english)(?![a-z])"
    r"|[译譯]|[备備][注註]|普通[话話]",
    re.IGNORECASE,
)
_ASIDE = re.compile(r"(?<![a-z])(note|comment|title)s?(?![a-z])|[备備][注註]", re.IGNORECASE)
# Too doubtful to be read as the transcript, and also to be passed over beside one.
_DOUBTFUL = re.compile(
    r"(?<![a-z])((reference|id|number|morpheme|remark|meaning)s?|gloss(es|ing)|segnum|num|no|eng?|ge|gn|mb|pos)"
    r"(?![a-z])|[编編序][号號]|[注註][释釋解]|[释釋][义義]|英[文语語]|[国國][语語]",
    re.IGNORECASE,
)
_TRANSCRIPT = re.compile(r"phrase-txt-.*|^(utterances?|sentences|orthography)$")  # The first is FLEx's.
_CHINESE_DIALECT = re.compile(r"\w+[话話语語言腔片]")
# A word in Latin letters may be a name too, unless it is several syllables with tone numbers.
_LATIN_DIALECT = re.compile(r"(?!(?:[a-zA-Z]+\d{1,3}[^a-zA-Z\d]*){2,}$)[!-~]+")
_MOST_NEW_LABELS = 50

Span = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Tier:
    name: str
    intervals: dict[Span, str]  # Those with text.
    speaker: str | None = None
    root: str | None = None  # The independent tier that it descends from.

    @property
    def is_misnamed(self) -> bool:
        return field_named(self.name) == "dialect" and _are_sentences(self.intervals.values())


def is_named(name: str, choice: str) -> bool:
    """Whether `--tier` names this tier, in any letter case, with or without its `@speaker`."""
    wanted = {each.strip().casefold() for each in (choice, *re.split("[,，]", choice))}
    return not wanted.isdisjoint((name.strip().casefold(), _role(name)))


def ask_for_tier(path: Path, problem: str, names: Iterable[str], kind: str = "tier") -> str:
    return (
        f"{path}: {problem}. Its {kind}s are {', '.join(map(repr, names))}. Name the transcript's with "
        "--tier (in a recipe, tier), with commas between several."
    )


def transcript_tiers(path: Path, tiers: Sequence[Tier], choice: str | None) -> list[Tier]:
    if choice:
        chosen = [tier for tier in tiers if is_named(tier.name, choice)]
        problem = None if chosen else f"no tier is named '{choice}'"
    else:
        chosen = _plain_transcript([tier for tier in tiers if tier.is_misnamed or not _is_label(tier.name)])
        problem = None if chosen else "cannot tell which tier is the transcript"
    if problem and any(tier.intervals for tier in tiers):
        raise DataError(ask_for_tier(path, problem, (tier.name for tier in tiers)))
    return chosen


def tier_doubts(tiers: Sequence[Tier], speech: Sequence[Tier]) -> Iterator[str]:
    """What the user should know of a transcript that was found without `--tier`."""
    if not all(_kind(tier) or tier.name in (tier.speaker, "default") for tier in speech):
        names = ", ".join(repr(tier.name) for tier in speech)
        if len(speech) > 1:
            yield f"each of the tiers {names} is read as one speaker's"
        else:
            yield f"the tier {names} is read as the transcript, as no other could be"
    roots = {tier.root or tier.name for tier in speech}
    for tier in tiers if speech else ():
        is_apart = (tier.root or tier.name) not in roots and not (
            _is_label(tier.name) or _ASIDE.search(tier.name)
        )
        if is_apart and not _accompanies(tier, speech):
            yield f"the tier '{tier.name}' is not read, though it has its own speaker or times"


def choose_column(path: Path, rows: list[Row], reading: Reading) -> None:
    """Make the named column the text of a table's rows, or make sure that none needs naming."""
    columns = _columns(rows)
    if reading.tier:
        _take_text(path, rows, columns, reading.tier)
    elif not reading.needs_text:
        return
    texts = [name for name in columns if field_named(name) == "text"]
    unknown = [name for name in columns if not field_named(name)]
    lacks_text = not (texts or reading.tier)
    for name in {"方言", "dialect"}.intersection(columns):
        cells = _cells(rows, name)
        problem = f"'{name}' seems to hold sentences (if they are labels, call the column 'accent')"
        if (are_sentences := _are_sentences(cells)) and lacks_text:
            raise DataError(ask_for_tier(path, problem, columns, "column"))
        if are_sentences or (lacks_text and _are_varied(cells)):
            logging.getLogger(__name__).warning("%s", ask_for_tier(path, problem, columns, "column"))
    if reading.tier:
        return
    _require_one_text(path, rows, columns)
    # A table of dialects needs no text, so there only a column that looks like one is pointed out.
    if lacks_text and "dialect" in map(field_named, columns):
        unknown = [name for name in unknown if _are_sentences(_cells(rows, name))]
    if unknown and lacks_text and reading.audio:
        message = ask_for_tier(path, "no column is named as the text", columns, "column")
        logging.getLogger(__name__).warning("%s", message)


def choose_field(path: Path, rows: list[Row], reading: Reading) -> None:
    """For JSON, which may be read beside the files whose tier was named."""
    columns = _columns(rows)
    if reading.tier and any(is_named(name, reading.tier) for name in columns):
        choose_column(path, rows, reading)
        return
    if reading.needs_text:
        _require_one_text(path, rows, columns)
    if reading.tier:
        logging.getLogger(__name__).warning(
            "%s has no field '%s', so --tier is not used.", path, reading.tier
        )


def set_aside(name: str) -> str:
    """A name under which a second text is kept, and not read as the transcript or a label."""
    return f"other_{name}"


def _columns(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(row.fields for row in rows)))


def _cells(rows: list[Row], column: str) -> list[str]:
    return [str(row.fields[column]) for row in rows if row.fields.get(column) is not None]


def _require_one_text(path: Path, rows: list[Row], columns: list[str]) -> None:
    texts = [name for name in columns if field_named(name) == "text"]
    for row in rows if len(texts) > 1 else ():
        filled = [name for name in texts if row.fields.get(name) not in (None, "")]
        if any(row.fields[name] != row.fields[filled[0]] for name in filled):
            raise DataError(ask_for_tier(path, f"{' and '.join(filled)} differ", columns, "column"))
        # As with an empty cell, an empty field must not hide the one that holds the text.
        for name in set(texts).difference(filled) if filled else ():
            row.fields.pop(name, None)


def _take_text(path: Path, rows: list[Row], columns: list[str], choice: str) -> None:
    chosen = [name for name in columns if is_named(name, choice)]
    if not chosen:
        raise DataError(ask_for_tier(path, f"no column with text is named '{choice}'", columns, "column"))
    others = [name for name in columns if field_named(name) == "text" and name not in chosen]
    for row in rows:
        texts = [row.fields.pop(name) for name in chosen if name in row.fields]
        if len(texts) > 1:
            raise DataError(f"{row.place}: --tier names several of the row's cells, and a clip has one text.")
        row.fields.update({set_aside(name): row.fields.pop(name) for name in others if name in row.fields})
        if texts:
            row.fields["text"] = texts[0]


def _role(name: str) -> str:
    return name.partition("@")[0].strip().casefold()


def _is_label(name: str) -> bool:
    return field_named(name) in ("speaker", "dialect")


def _kind(tier: Tier) -> str | None:
    """What a tier that is named as a transcript is called, without its speaker."""
    role = _role(tier.name)
    return role if field_named(role) == "text" else (found := _TRANSCRIPT.search(role)) and found[0]


def _accompanies(tier: Tier, speech: Sequence[Tier]) -> bool:
    """Whether the middle of each interval lies in speech by the same speaker, as that of a word does."""
    spans = sorted(span for each in speech if tier.speaker in (None, each.speaker) for span in each.intervals)
    starts = [start for start, _ in spans]
    reaches = [-math.inf, *accumulate((end for _, end in spans), max)]
    middles = (sum(span) / 2 for span in tier.intervals)
    return all(middle <= reaches[bisect_right(starts, middle)] for middle in middles)


def _is_doubtful(name: str) -> bool:
    is_field = field_named(_role(name)) not in (None, "speaker", "dialect")
    return is_field or bool(_NOT_SPEECH.search(name) or _DOUBTFUL.search(_role(name)))


def _plain_transcript(tiers: list[Tier]) -> list[Tier]:
    """The tiers named as transcripts, or else one for each speaker. None, if others could be meant too."""
    if named := [tier for tier in tiers if _kind(tier)]:
        roots = {tier.root or tier.name for tier in named}
        heard = {(span, who) for tier in named for span in tier.intervals for who in (None, tier.speaker)}
        apart = [t for t in tiers if (t.root or t.name) not in roots and not _NOT_SPEECH.search(t.name)]
        is_plain = len(set(map(_kind, named))) == 1 and not any(tier.is_misnamed for tier in tiers)
        return (
            named
            if is_plain and all((span, t.speaker) in heard for t in apart for span in t.intervals)
            else []
        )
    if any(tier.root or not tier.intervals or _is_doubtful(tier.name) for tier in tiers):
        return []
    spans = sorted(span for tier in tiers for span in tier.intervals)
    take_turns = all(first[1] <= second[0] for first, second in pairwise(spans))
    return tiers if take_turns or len({tier.speaker for tier in tiers} - {None}) == len(tiers) else []


def _are_sentences(labels: Collection[str]) -> bool:
    """方言 means both a dialect and what is said in it. Labels repeat, or look like dialects' names."""
    return _are_varied(labels, _LATIN_DIALECT.fullmatch)


def _are_varied(labels: Collection[str], is_name: Callable[[str], object] = lambda label: False) -> bool:
    """Whether they are too many to be new labels, leaving out those that look like names."""
    new = [
        each
        for each in set(labels)
        if not (is_name(each) or _CHINESE_DIALECT.fullmatch(each) or known_label(each))
    ]
    return len(new) > min(len(labels) / 2, _MOST_NEW_LABELS)
