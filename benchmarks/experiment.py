"""What the training experiments share: writing their sets, and a paired comparison of two models."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

import fangyan
from fangyan.corpus.clip import Clip
from fangyan.corpus.export import render, save
from fangyan.scoring import Scores, score_files, statistics

RECIPES = Path(__file__).parents[1] / "recipes"


def write_sets(sets: Mapping[str, Sequence[Clip]], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, clips in sets.items():
        print(f"{name}: {len(clips)} clips")
        save(render(clips, "jsonl", folder / f"{name}.jsonl"), inputs=[], overwrite=True)


def score_model(model: str | Path, manifest: Path, results: Path) -> Scores:
    """With every default of `transcribe` and `score`. The transcripts are left in `results`."""
    transcripts = fangyan.load(model).transcribe_many(manifest, words=False)
    lines = [json.dumps(transcript.to_dict(), ensure_ascii=False) + "\n" for transcript in transcripts]
    results.write_text("".join(lines), "utf-8")
    return score_files(manifest, results).systems[0]


def print_comparison(first: Scores, second: Scores) -> None:
    print(f"| dialect | characters | {first.name}: CER (S + D + I) | {second.name} | change (95%, paired) |")
    print("|---|---|---|---|---|")
    for dialect, counts in first.counts.items():
        cells = [_errors(first, dialect), _errors(second, dialect), _change(first, second, dialect)]
        print(f"| {dialect} | {counts.tokens} | {' | '.join(cells)} |")


def _errors(scores: Scores, dialect: str) -> str:
    counts = scores.counts[dialect]
    edits = f"{counts.substitutions} + {counts.deletions} + {counts.insertions}"
    return f"{scores.dialects[dialect].cer:.2f} ({edits})"


def _change(first: Scores, second: Scores, dialect: str) -> str:
    """In CER points, with clips resampled."""
    extra, tokens = second.tally.errors() - first.tally.errors(), first.tally.column("tokens")
    terms = np.column_stack([extra, tokens, 0 * tokens])[np.array(first.tally.dialects) == dialect]
    low, high = statistics.intervals([terms.astype(float)])[0]
    return f"{100 * terms[:, 0].sum() / terms[:, 1].sum():+.2f} ({low:+.2f} to {high:+.2f})"
