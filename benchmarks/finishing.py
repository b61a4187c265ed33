"""The time that punctuation, numerals and speakers add to a transcription, with their loading included.

python -m benchmarks.finishing whisper-small CAMPPLUS_FOLDER conversations/*.flac

Whole runs vary by more than these stages cost, so each is timed inside one run.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import fangyan
from fangyan.api import recognizer as wiring
from fangyan.recognition import builder
from fangyan.recognition.speakers import Diarizer

SECONDS = Counter()


def time_calls(owner, name, part):
    function = getattr(owner, name)

    def timed(*arguments):
        start = time.perf_counter()
        result = function(*arguments)
        SECONDS[part] += time.perf_counter() - start
        return result

    setattr(owner, name, timed)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("speaker_model", type=Path)
    parser.add_argument("recordings", type=Path, nargs="+")
    arguments = parser.parse_args()
    for owner, name in ((wiring, "finishing_stages"), (builder, "run_stages")):
        time_calls(owner, name, "punctuation and numerals")
    for owner, name in ((wiring, "_speaker_model"), (Diarizer, "listen"), (Diarizer, "assign")):
        time_calls(owner, name, "speakers")

    fangyan.tune_process()
    recognizer = fangyan.load(arguments.model)
    options = {"numerals": "digits", "speakers": "auto", "speaker_model": arguments.speaker_model}
    for run in ("first run", "second run"):
        SECONDS.clear()
        start = time.perf_counter()
        audio = sum(each.duration for each in recognizer.transcribe_many(arguments.recordings, **options))
        rest = time.perf_counter() - start - SECONDS.total()
        print(f"{run}: {audio:.0f} s of audio recognised in {rest:.2f} s")
        for part, seconds in SECONDS.items():
            print(f"  {part}: {seconds:.2f} s, adding {seconds / rest:.1%}")


if __name__ == "__main__":
    main()
