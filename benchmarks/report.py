"""The results of benchmarks.transcribe, as Markdown."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.lineups import Lineup
from benchmarks.measure import Measurement
from fangyan.corpus.clip import Clip
from fangyan.scoring.alignment import count_edits
from fangyan.text.normalise import tokenise

RESAMPLES = 10_000
MODE_NAMES = {"single": "one at a time", "batch": "batch"}
EQUAL_WORK = (
    "Random weights. Every side gets the same audio, with silence already cut, "
    "and fangyan still runs its speech detection."
)
STEERED = {
    "decoder": "Every side is steered to four characters a second.",
    "ctc": "Every side is steered to four characters a second; CTC posteriors are mostly blank, "
    "with one character in six uncertain.",
}
MEMORY = (
    "Memory is the peak resident size with warm caches, while loading and in each mode. "
    "Loading includes imports. A side without times ran only the longest clip."
)

Measurements = dict[str, Measurement]


def render(title: str, threads: int, lineup: Lineup, clips: list[Clip], measurements: Measurements) -> str:
    processor = next(iter(re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())), "unknown")
    seconds = sum(clip.duration for clip in clips)
    timed = {name: each for name, each in measurements.items() if not lineup.sides[name].memory_only}
    parts = [
        f"{title}: {len(clips)} clips, {seconds:.1f} s of audio; {threads} threads, "
        f"{os.cpu_count()} cores of {processor}.",
        conditions(lineup),
        table(_cost_rows(measurements, timed)),
        MEMORY,
        "\n".join(_ratios(lineup, timed)),
    ]
    if not lineup.random_weights:
        parts.append(table(_accuracy_rows(clips, timed)))
    return "\n\n".join(part for part in parts if part)


def conditions(lineup: Lineup) -> str:
    if not lineup.random_weights:
        return "Published weights, uncut clips."
    steering = lineup.sides["fangyan"].options.get("steer")
    return f"{EQUAL_WORK} {STEERED[steering]}" if steering else EQUAL_WORK


def table(rows: Iterator[list[str]]) -> str:
    head = next(rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _cost_rows(measurements: Measurements, timed: Measurements) -> Iterator[list[str]]:
    stages = ["load", *MODE_NAMES.values()]
    yield ["side", *(f"{stage} ({unit})" for unit in ("s", "MB") for stage in stages), "characters"]
    for name, measurement in measurements.items():
        runs = [measurement.load, *map(measurement.passes.get, MODE_NAMES)]
        texts = next(iter(measurement.passes.values())).texts
        yield [
            name,
            *(f"{run.seconds:.2f}" if run and name in timed else "" for run in runs),
            *(f"{run.peak_megabytes:.0f}" if run else "" for run in runs),
            str(sum(map(len, tokenise(texts)))) if name in timed else "",
        ]


def _ratios(lineup: Lineup, timed: Measurements) -> Iterator[str]:
    for ours, peers in lineup.contests.items():
        for mode, run in timed[ours].passes.items() if ours in timed else ():
            # Given a batch, a peer may still take its clips one at a time if that is faster.
            rivals = [
                (theirs.seconds, peer, their_mode)
                for peer in peers
                if peer in timed
                for their_mode, theirs in timed[peer].passes.items()
                if their_mode in (mode, "single")
            ]
            if rivals:
                seconds, peer, their_mode = min(rivals)
                yield (
                    f"- {ours}, {MODE_NAMES[mode]}: {seconds / run.seconds:.2f}× as fast as "
                    f"{peer}, {MODE_NAMES[their_mode]}"
                )


def _accuracy_rows(clips: list[Clip], timed: Measurements) -> Iterator[list[str]]:
    yield ["dialect", "side", "errors", "characters", "CER", "above the first (95%, paired over clips)"]
    runs = {
        f"{name}, {MODE_NAMES[mode]}": tokenise(run.texts)
        for name, measurement in timed.items()
        for mode, run in measurement.passes.items()
    }
    written = tokenise(clip.text or "" for clip in clips)
    references = {index: found for index, found in enumerate(written) if found}
    for dialect in dict.fromkeys(clips[index].dialect for index in references):
        chosen = {index: found for index, found in references.items() if clips[index].dialect == dialect}
        lengths = np.array([len(reference) for reference in chosen.values()])
        first = None
        for name, texts in runs.items():
            errors = count_edits([(found, texts[index]) for index, found in chosen.items()]).sum(1)
            yield [
                dialect or "unlabelled",
                name,
                str(errors.sum()),
                str(lengths.sum()),
                f"{100 * errors.sum() / lengths.sum():.2f}",
                "" if first is None else paired_difference(errors - first, lengths),
            ]
            first = errors if first is None else first


def paired_difference(extra_errors: np.ndarray, lengths: np.ndarray) -> str:
    draws = np.random.default_rng(0).integers(len(lengths), size=(RESAMPLES, len(lengths)))
    low, high = np.percentile(100 * extra_errors[draws].sum(1) / lengths[draws].sum(1), [2.5, 97.5])
    return f"{100 * extra_errors.sum() / lengths.sum():+.2f} ({low:+.2f} to {high:+.2f})"
