"""What was left out or assumed, in sentences that go with the figures."""

from collections import defaultdict
from collections.abc import Iterator

from fangyan.dialects import CHALLENGE_LABELS
from fangyan.scoring.inputs import Rows
from fangyan.scoring.results import Evaluation, Scores
from fangyan.scoring.statistics import RESAMPLES

_ENOUGH_SPEAKERS = 5


def notes_on(evaluation: Evaluation, references: Rows) -> Iterator[str]:
    yield from _coverage(evaluation)
    if "cer" in evaluation.metrics and (count := sum(row.text is None for row in references.values())):
        yield f"Left out of CER: {_some(count, 'reference')} without text."
    if evaluation.dialects and (count := sum(not row.dialect for row in references.values())):
        yield f"Left out of accuracy and of macro CER: {_some(count, 'reference')} without a dialect label."
    for system in evaluation.systems:
        yield from _gaps(system, evaluation.official)
    yield from _resampling(evaluation, references)


def _coverage(evaluation: Evaluation) -> Iterator[str]:
    dialects = evaluation.dialects
    if not dialects:
        yield "The reference has no dialect labels, so macro CER is the pooled CER."
        return
    present = sum(label in dialects for label in CHALLENGE_LABELS)
    if present < len(CHALLENGE_LABELS):
        yield (
            f"Only {present} of the challenge's {len(CHALLENGE_LABELS)} dialects are present, "
            "so the macro figures cannot be compared with its results."
        )
    if others := [label for label in dialects if label not in CHALLENGE_LABELS]:
        yield f"The macro figures include labels outside the challenge: {', '.join(others)}."
    if "cer" in evaluation.metrics and (
        textless := [label for label in dialects if evaluation.mean_rate(label, "cer") is None]
    ):
        yield f"Macro CER leaves out dialects with no reference text: {', '.join(textless)}."


def _gaps(system: Scores, official: bool) -> Iterator[str]:
    if system.failed or system.missing:
        counts = {"failed row": system.failed, "missing row": system.missing}
        rows = " and ".join(_some(count, noun) for noun, count in counts.items() if count)
        fate = "dropped" if official else "counted as wholly wrong (the official figure drops them)"
        yield f"{system.name}: {rows}, {fate}."
    if system.unexpected:
        yield f"{system.name}: ignored {_some(system.unexpected, 'row')} whose key is not in the reference."
    if system.metrics == ["cer"] and system.dialects:
        yield f"{system.name} has no dialect labels, so it is scored on CER alone."


def _resampling(evaluation: Evaluation, references: Rows) -> Iterator[str]:
    known = sum(bool(row.speaker) for row in references.values())
    units = "utterances"
    if known:
        units = "speakers" if known == len(references) else "speakers (utterances, where none is named)"
    yield f"Intervals are 95%, from {RESAMPLES:,} resamples of {units} within each dialect."
    if not known:
        return
    speakers: dict[str, set[str | int]] = defaultdict(set)
    dialects = evaluation.systems[0].tally.dialects
    for number, (row, dialect) in enumerate(zip(references.values(), dialects, strict=True)):
        speakers[dialect or "unlabelled"].add(row.speaker or number)
    if few := [
        f"{label} ({len(heard)})" for label, heard in speakers.items() if len(heard) < _ENOUGH_SPEAKERS
    ]:
        yield (
            f"With so few speakers, intervals understate the variation between voices: {', '.join(few)}. "
            "A lone speaker is resampled by utterance."
        )


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
