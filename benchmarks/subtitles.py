"""How often a subtitle is cut inside a word, against a corpus whose word ends were marked by people.

    python benchmarks/subtitles.py FOLDER

FOLDER holds CHAT files, such as `data/hkcancor` in the pycantonese package. Marks are removed and the words
are evenly timed, so that only the words can guide a cut.
"""

import sys
import time
from itertools import accumulate
from pathlib import Path

from fangyan.output.cues import cut_cues
from fangyan.output.style import LineOptions
from fangyan.results import Segment
from fangyan.text.breaks import HAN, find_breaks

SECONDS_A_CHARACTER = 0.2


def main(folder: Path) -> None:
    options = LineOptions()
    lines = (line for file in sorted(folder.glob("*.cha")) for line in file.read_text("utf-8").splitlines())
    utterances = [
        [word for word in line.split() if not HAN.sub("", word)] for line in lines if line[:1] == "*"
    ]
    began = time.process_time()
    find_breaks("你好")
    print(f"start-up: {time.process_time() - began:.2f} s of CPU")
    inside: dict[str, list[bool]] = {"fangyan": [], "at the line's end": []}
    began, characters = time.process_time(), 0
    for words in utterances:
        text, ends = "".join(words), set(accumulate(map(len, words)))
        if len(text) > options.line_length:
            cues = cut_cues(Segment(0, len(text) * SECONDS_A_CHARACTER, None, text), options)
            inside["fangyan"] += [
                cut not in ends for cut in accumulate(len(cue.lines[0]) for cue in cues[:-1])
            ]
            fixed = range(options.line_length, len(text), options.line_length)
            inside["at the line's end"] += [cut not in ends for cut in fixed]
            characters += len(text)
    print(f"{characters} characters: {time.process_time() - began:.2f} s of CPU")
    for name, cuts in inside.items():
        print(f"{name}: {sum(cuts)} of {len(cuts)} cuts inside a word ({sum(cuts) / len(cuts):.1%})")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
