"""Measure the numerals stage: python benchmarks/numerals.py [--show] [TEXT_FILE]...

It scores the model-labelled test sentences, and times both styles on them and on each file's lines.
"""

import argparse
import csv
import time
from collections import Counter
from pathlib import Path

from fangyan.finishing.numerals import write_numerals
from fangyan.results import Segment, Word
from fangyan.text.script import to_script
from fangyan.text.words import word_spans

SENTENCES = Path(__file__).parents[1] / "tests" / "finishing" / "numerals_test.tsv"


def segment(text: str) -> Segment:
    """A segment with words, so that moving their times is measured too."""
    words = tuple(Word(text[start:end], start, end, 1.0) for start, end in word_spans(text))
    return Segment(0, len(text), None, text, words=words)


def score(rows: list[dict[str, str]]) -> None:
    right = Counter[str]()
    for row in rows:
        traditional = to_script(row["text"], "simplified") != row["text"]
        [found] = write_numerals([segment(row["text"])], row["style"], traditional)
        right[row["style"]] += found.text == row["expected"]
        if found.text != row["expected"]:
            print(f"  {row['kind']}: {row['text']} gave {found.text} for {row['expected']}")
    for style, count in Counter(row["style"] for row in rows).items():
        print(f"{style}: {right[style]} of {count} sentences are right")


def measure(name: str, lines: list[str], show: bool) -> None:
    segments = list(map(segment, lines))
    for style in ("digits", "characters"):
        started = time.process_time()
        written = write_numerals(segments, style, False)
        cost = (time.process_time() - started) / sum(map(len, lines)) * 1e6
        changed = [(old, new.text) for old, new in zip(lines, written, strict=True) if old != new.text]
        print(f"{name}, {style}: {cost:.1f} µs a character, {len(changed):,} of {len(lines):,} lines changed")
        if show:
            print("".join(f"  {old}\n  {new}\n" for old, new in changed), end="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--show", action="store_true", help="Print the lines of the files that change.")
    arguments = parser.parse_args()

    started = time.process_time()
    write_numerals([segment("九十九个")], "digits", False)
    print(f"Loading: {time.process_time() - started:.2f} s")
    for path in arguments.files:
        measure(path.name, [line for line in path.read_text("utf-8").splitlines() if line], arguments.show)
    with SENTENCES.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    measure("Test sentences", [row["text"] for row in rows], show=False)
    score(rows)


if __name__ == "__main__":
    main()
