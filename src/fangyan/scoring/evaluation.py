"""From references and systems to ranked scores."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fangyan.errors import DataError
from fangyan.scoring import statistics
from fangyan.scoring.hotwords import HotwordScorer
from fangyan.scoring.inputs import Inputs, Rows, read_inputs
from fangyan.scoring.notes import notes_on
from fangyan.scoring.results import METRICS, Comparison, Evaluation, Figure, Scores
from fangyan.scoring.statistics import Floats
from fangyan.scoring.tally import Tally, in_label_order, tally

# Row numbers by dialect. The last entry, None, holds the references without one.
Groups = dict[str | None, NDArray[np.intp]]


def score_files(
    first: str | PathLike[str],
    *others: str | PathLike[str],
    official: bool = False,
    encoding: str = "utf-8",
    tier: str | None = None,
    hotwords: Iterable[str] | None = None,
) -> Evaluation:
    """Score hypothesis files against a reference, or files that each hold both sides."""
    inputs = read_inputs([Path(path) for path in (first, *others)], encoding, tier)
    return evaluate(inputs, official=official, hotwords=hotwords)


def evaluate(inputs: Inputs, *, official: bool = False, hotwords: Iterable[str] | None = None) -> Evaluation:
    references = inputs.references
    tallies = [_checked_tally(references, name, rows, official) for name, rows in inputs.systems.items()]
    groups = _groups(tallies[0])
    speakers = [row.speaker for row in references.values()]
    terms = np.stack([_terms(counted) for counted in tallies], axis=1)
    units = [_by_speaker(terms[rows], [speakers[row] for row in rows.tolist()]) for rows in groups.values()]
    limits = statistics.intervals(units)

    systems = []
    scorer = None if hotwords is None else HotwordScorer(hotwords)
    for number, ((name, rows), counted) in enumerate(zip(inputs.systems.items(), tallies, strict=True)):
        scores = _scores(name, references, rows, counted, limits[:, number])
        if not official:
            beside = tally(references, rows, official=True, earlier=counted)
            scores = replace(scores, official=_scores(name, references, rows, beside))
        if scorer:
            # Phrases are matched in the default form, whichever rules give the CER.
            pairs = (tally(references, rows, official=False) if official else counted).pairs
            scores = replace(scores, hotwords=scorer.total(pairs))
        systems.append(scores)

    ranked = sorted(systems, key=_standing)
    dialects = [label for label in groups if label and any(label in system.dialects for system in systems)]
    evaluation = Evaluation(official, ranked, dialects, [], [])
    return replace(
        evaluation,
        comparisons=list(_comparisons(evaluation, list(inputs.systems), units)) if len(systems) > 1 else [],
        notes=list(notes_on(evaluation, references)),
    )


def _checked_tally(references: Rows, name: str, rows: Rows, official: bool) -> Tally:
    if references.keys().isdisjoint(rows):
        example = f"has keys like '{next(iter(rows))}'" if rows else "is empty"
        raise DataError(
            f"No key of {name} is in the reference. It {example}; "
            f"the reference has keys like '{next(iter(references), '')}'."
        )
    counted = tally(references, rows, official)
    total = counted.total()
    if not total.labelled and not total.transcribed:
        if all(row.failed for row in rows.values()):
            raise DataError(f"Every row of {name} has an error, so there is nothing to score.")
        raise DataError(f"{name} and the reference have neither transcripts nor dialect labels in common.")
    if not (official or total.labelled or total.tokens):
        raise DataError(f"Every reference text is empty, so {name} has no error rate.")
    return counted


def _groups(counted: Tally) -> Groups:
    rows: dict[str | None, list[int]] = {None: []}
    for row, dialect in enumerate(counted.dialects):
        rows.setdefault(dialect, []).append(row)
    return {label: np.array(rows[label], np.intp) for label in [*in_label_order(filter(None, rows)), None]}


def _terms(counted: Tally) -> Floats:
    """Shape (utterances, metrics, terms): see `statistics`."""
    cer = [counted.errors(), counted.column("tokens"), counted.column("transcribed") * counted.official]
    accuracy = [counted.column("identified"), counted.column("labelled"), np.zeros(len(counted.keys))]
    return np.array([cer, accuracy], np.float64).transpose(2, 0, 1)


def _by_speaker(terms: Floats, speakers: Sequence[str | None]) -> Floats:
    """One unit for each speaker, and for each clip without one. A lone speaker cannot be resampled."""
    numbers: dict[str | int, int] = {}
    units = [numbers.setdefault(speaker or row, len(numbers)) for row, speaker in enumerate(speakers)]
    if len(numbers) in (1, len(speakers)):
        return terms
    totals = np.zeros((len(numbers), *terms.shape[1:]))
    np.add.at(totals, units, terms)
    return totals


def _scores(name: str, references: Rows, rows: Rows, counted: Tally, limits: Floats | None = None) -> Scores:
    groups, terms = _groups(counted), _terms(counted)
    rates = statistics.rates(np.array([terms[group].sum(axis=0) for group in groups.values()]))
    if limits is None:
        limits = np.full((*rates.shape, 2), np.nan)
    *by_group, macro, pooled = map(_figure, rates.tolist(), limits.tolist(), strict=True)
    totals = {label: counted.total(group) for label, group in groups.items() if label}
    counts = {label: total for label, total in totals.items() if total.labelled or total.transcribed}
    answered = [rows[key].failed for key in references if key in rows]
    return Scores(
        name=name,
        macro=macro,
        pooled=pooled,
        dialects={label: figure for label, figure in zip(totals, by_group, strict=False) if label in counts},
        counts=counts,
        tally=counted,
        failed=sum(answered),
        missing=len(references) - len(answered),
        unexpected=len(rows) - len(answered),
    )


def _figure(rates: Sequence[float], limits: Sequence[Sequence[float]]) -> Figure:
    cer, accuracy = (None if math.isnan(rate) else rate for rate in rates)
    cer_limits, accuracy_limits = (None if math.isnan(low) else (low, high) for low, high in limits)
    return Figure(cer, accuracy, cer_limits, accuracy_limits)


def _standing(scores: Scores) -> tuple[float, float]:
    return math.inf if scores.macro.cer is None else scores.macro.cer, -(scores.macro.accuracy or 0)


def _comparisons(evaluation: Evaluation, names: list[str], units: Sequence[Floats]) -> Iterator[Comparison]:
    p_values = statistics.paired_p_values(units)
    for column, metric in enumerate(METRICS):
        for better, worse in combinations(evaluation.ranking(metric), 2):
            difference = abs((better.macro.rate(metric) or 0) - (worse.macro.rate(metric) or 0))
            p_value = p_values[names.index(better.name), names.index(worse.name)][column]
            yield Comparison(metric, better.name, worse.name, difference, float(p_value))
