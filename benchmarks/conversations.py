"""Errors and lost turns on calls made of real clips, and on long recordings, beside faster-whisper.

Each side's texts are kept in the work folder. Delete its file to run it again.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

import fangyan
from benchmarks.calls import write_calls
from benchmarks.clips import choose_clips
from benchmarks.report import paired_difference, table
from fangyan.audio.decode import read_samples
from fangyan.corpus.manifest import read_manifest
from fangyan.scoring.alignment import align
from fangyan.text.normalise import tokenise

KINDS = ("substitution", "deletion", "insertion")
LOST = 0.6  # A turn is lost if this share of its characters is deleted.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--manifest", type=Path, required=True, help="Short clips, to be the turns.")
    parser.add_argument(
        "--long", type=Path, help="A manifest of long recordings, which are taken as they are."
    )
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True, help="For faster-whisper's converted model.")
    parser.add_argument("--orders", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--sides", nargs="+", default=["fangyan", "turn by turn", "faster-whisper"])
    arguments = parser.parse_args()

    work = arguments.work
    if not (work / "calls.jsonl").exists():
        work.mkdir(parents=True, exist_ok=True)
        write_calls(
            choose_clips(arguments.manifest, None, None), work, range(arguments.orders), [16000, 8000]
        )
    calls, turns = (_rows(work / f"{name}.jsonl") for name in ("calls", "turns"))
    calls += [
        {"key": clip.key, "audio": clip.audio, "dialect": "long", "hertz": "", "turns": {clip.key: clip.text}}
        for clip in (read_manifest(arguments.long) if arguments.long else [])
    ]

    @cache
    def ours() -> Callable[[Path], str]:
        recognizer = fangyan.load(arguments.model, device="cpu", threads=arguments.threads)
        return lambda path: recognizer.transcribe(path).text

    def peer() -> Callable[[Path], str]:
        """With its defaults, time tokens included, and told that the speech is Chinese."""
        from faster_whisper import WhisperModel

        from benchmarks.lineups import whisper_folders

        folder = whisper_folders(arguments.model, arguments.cache)[1]
        model = WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=arguments.threads)
        return lambda path: "".join(
            part.text for part in model.transcribe(read_samples(path), language="zh")[0]
        )

    sides = {"fangyan": (ours, calls), "turn by turn": (ours, turns), "faster-whisper": (peer, calls)}
    results = {name: _run(work, name, *sides[name]) for name in arguments.sides}
    print(table(_report(results)))


def _rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def _run(work: Path, name: str, load: Callable, rows: list[dict]) -> list[tuple[dict, str]]:
    path = work / f"{name.replace(' ', '-')}.json"
    texts = json.loads(path.read_bytes()) if path.exists() else {}
    if waiting := [row for row in rows if row["key"] not in texts]:
        transcribe = load()
        for row in waiting:
            texts[row["key"]] = transcribe(work / row["audio"])
            path.write_text(json.dumps(texts, ensure_ascii=False, indent=1), "utf-8")
    return [(row, texts[row["key"]]) for row in rows]


def turn_errors(turns: list[str], text: str) -> np.ndarray:
    """For each turn, its substitutions, deletions, insertions and characters, and whether it was lost."""
    *references, heard = tokenise([*turns, text])
    owners = iter([number for number, reference in enumerate(references) for _ in reference])
    counts, turn = np.zeros((len(turns), 5), int), 0
    for step in align([token for reference in references for token in reference], list(heard)):
        turn = turn if step.reference is None else next(owners)
        counts[turn, :3] += [step.kind == kind for kind in KINDS]
    counts[:, 3] = list(map(len, references))
    counts[:, 4] = counts[:, 1] >= LOST * counts[:, 3]
    return counts


def _report(results: dict[str, list[tuple[dict, str]]]) -> Iterator[list[str]]:
    yield [
        "speech",
        "side",
        "turns",
        "lost",
        "characters",
        *(f"{kind}s" for kind in KINDS),
        "CER",
        "fangyan's CER less this (95%)",
    ]
    counts: dict = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for name, texts in results.items():
        for row, text in texts:
            for key, own in zip(row["turns"], turn_errors([*row["turns"].values()], text), strict=True):
                for group in [f"{row['dialect']} {row['hertz']}", *(["all calls"] if row["hertz"] else [])]:
                    counts[group][name][key].append(own)
    for group, sides in sorted(counts.items()):
        # A turn that is heard in several orders is still one draw.
        means = {name: np.array([np.mean(own[key], 0) for key in sorted(own)]) for name, own in sides.items()}
        for name, own in sides.items():
            heard = np.array([each for hearings in own.values() for each in hearings])
            *errors, characters, lost = heard.sum(0)
            difference = ""
            if name != "fangyan" and "fangyan" in means:
                difference = paired_difference(
                    (means["fangyan"] - means[name])[:, :3].sum(1), means[name][:, 3]
                )
            figures = map(str, [len(heard), lost, characters, *errors])
            yield [group, name, *figures, f"{100 * sum(errors) / characters:.1f}", difference]


if __name__ == "__main__":
    main()
