"""Time `fangyan score` as a whole process: python benchmarks/scoring.py [PREDICTIONS.jsonl]

Rows are generated, all different, unless a file with both sides is given; that is then timed too.
"""

import argparse
import json
import os
import platform
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from fangyan.dialects import CHALLENGE_LABELS

# Simplified and traditional characters alike, so that conversion has work to do.
CHARACTERS = [chr(code) for code in range(0x4E00, 0x9FA6, 7)]
EXTRAS = ["，", "。", "？", " ", "OK", "Wi-Fi", "3.5", "１２", "<unk>", "[noise]"]
RANDOM = random.Random(0)


def sentence(length: int) -> str:
    return "".join(RANDOM.choices(CHARACTERS, k=length))


def corrupted(text: str) -> str:
    """About one error in six characters, now and then with punctuation or Latin words."""
    changes = [lambda c: c, lambda c: sentence(1), lambda c: "", lambda c: c + sentence(1)]
    changed = [RANDOM.choices(changes, [84, 10, 3, 3])[0](character) for character in text]
    if RANDOM.random() < 0.3:
        changed.insert(RANDOM.randint(0, len(changed)), RANDOM.choice(EXTRAS))
    return "".join(changed)


def pairs(count: int, mean_length: int) -> Iterator[tuple[str, str]]:
    seen: set[str] = set()
    while len(seen) < count:
        reference = sentence(RANDOM.randint(mean_length // 3, mean_length * 5 // 3))
        if reference not in seen:
            seen.add(reference)
            yield reference, corrupted(reference) * (4 if RANDOM.random() < 0.02 else 1)


def write(path: Path, texts: Iterator[tuple[str, str]] | list[tuple[str, str]]) -> Path:
    """The baseline's layout, with every field that it writes."""
    with path.open("w", encoding="utf-8") as file:
        for number, (reference, hypothesis) in enumerate(texts):
            truth = RANDOM.choice(CHALLENGE_LABELS)
            answer = truth if RANDOM.random() < 0.7 else RANDOM.choice(CHALLENGE_LABELS)
            row = {"utt_id": f"{truth}_{number:06}", "audio_path": f"{truth}/wav/{truth}_{number:06}.wav"}
            for side, label, text in (("ref", truth, reference), ("pred", answer, hypothesis)):
                row[f"{side}_full"] = f"language Chinese {label}<asr_text>{text}"
                row[f"{side}_text"], row[f"{side}_dialect"] = text, label
            print(json.dumps(row | {"error": ""}, ensure_ascii=False), file=file)
    return path


def measure(path: Path, options: list[str], repeats: int) -> tuple[float, float]:
    """Median wall and processor seconds."""
    wall, processor = [], []
    for _ in range(repeats):
        used, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        command = [sys.executable, "-m", "fangyan", "score", str(path), *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        wall.append(time.perf_counter() - started)
        processor.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used)
    return statistics.median(wall), statistics.median(processor)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("predictions", nargs="?", type=Path)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()

    long_text = sentence(10_000)
    cases = {
        "10,000 rows of about 9 characters": pairs(10_000, 9),
        "100,000 rows of about 9 characters": pairs(100_000, 9),
        "10,000 rows of about 24 characters": pairs(10_000, 24),
        "10,000-character reference": [(long_text, corrupted(long_text))],
        "5,000-character loop": [(sentence(20), sentence(10) * 500)],
        "5,000 characters with no loop": [(sentence(20), sentence(5000))],
    }
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(f"{'seconds, wall (processor)':<40}{'default':>14}{'--official':>14}")
    with tempfile.TemporaryDirectory() as folder:
        files = {
            name: write(Path(folder, f"{n}.jsonl"), texts) for n, (name, texts) in enumerate(cases.items())
        }
        if arguments.predictions:
            files[arguments.predictions.name] = arguments.predictions
        for name, path in files.items():
            timings = (measure(path, options, arguments.repeats) for options in ([], ["--official"]))
            print(f"{name:<40}" + "".join(f"{wall:7.2f} ({used:.2f})" for wall, used in timings), flush=True)


if __name__ == "__main__":
    main()
