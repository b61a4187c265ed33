"""Peak memory of `fangyan transcribe` on recordings of several lengths, made by repeating real clips.

python -m benchmarks.long_file MODEL --manifest clips.jsonl --minutes 10 180
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
import wave
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.clips import choose_clips
from fangyan.audio import SAMPLE_RATE


def mandarin_pcm(manifest):
    chosen = choose_clips(manifest, ["mandarin"], None)
    return [(samples * 32767).astype("<i2").tobytes() for _, samples in chosen]


def write_recording(path, clips, minutes):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        for pcm in itertools.cycle(clips):
            file.writeframes(pcm)
            if file.tell() >= minutes * 60 * SAMPLE_RATE:
                return


def transcribe(model, recording):
    """Seconds and peak megabytes of the whole process."""
    output = recording.with_suffix(".jsonl")
    command = ["transcribe", recording, "--model", model, "-o", output, "--overwrite"]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen([sys.executable, "-m", "fangyan", *command]).pid, 0)
    if status:
        sys.exit(f"Transcribing {recording.name} failed.")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--manifest", type=Path, required=True)
    parser.add_argument("--minutes", type=float, nargs="+", default=[10, 180])
    arguments = parser.parse_args()

    clips = mandarin_pcm(arguments.manifest)
    with TemporaryDirectory() as folder:
        recording = Path(folder) / "recording.wav"
        write_recording(recording, clips, 0.01)
        transcribe(arguments.model, recording)  # Prepares the int8 weights.
        for minutes in arguments.minutes:
            write_recording(recording, clips, minutes)
            seconds, megabytes = transcribe(arguments.model, recording)
            print(f"{minutes:g} minutes: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
