"""The processor time that a long recording takes when it is resumed, beside that of the whole run.

At nine tenths the run is frozen, and its files are copied as a kill would leave them. It then goes on,
to give the time and the output of an unbroken run, and the copy is resumed.
Further arguments go to `transcribe`.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.long_file import mandarin_pcm, write_recording


def start(recording: Path, folder: Path, options: list[str]) -> int:
    command = ["transcribe", recording, "--quiet", "-o", "out.srt", *options]
    return subprocess.Popen([sys.executable, "-m", "fangyan", *command], cwd=folder).pid


def processor_seconds(process: int) -> float:
    _, status, usage = os.wait4(process, 0)
    if status:
        sys.exit("Transcribing failed.")
    return usage.ru_utime + usage.ru_stime


def minutes_written(path: Path) -> float:
    ends = re.findall(rb"--> (\d+):(\d+):(\d+)", path.read_bytes()) if path.exists() else []
    return sum(int(part) * size for part, size in zip(ends[-1], (60, 1, 1 / 60), strict=True)) if ends else 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--manifest", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=180)
    arguments, options = parser.parse_known_args()

    with TemporaryDirectory() as scratch:
        recording, whole, killed = (Path(scratch) / name for name in ("recording.wav", "whole", "killed"))
        write_recording(recording, mandarin_pcm(arguments.manifest), arguments.minutes)
        whole.mkdir()
        process = start(recording, whole, options)
        while (reached := minutes_written(whole / "out.srt") / arguments.minutes) < 0.89:
            if os.waitpid(process, os.WNOHANG)[0]:
                sys.exit("The run ended too soon.")
            time.sleep(1)
        os.kill(process, signal.SIGSTOP)
        os.waitpid(process, os.WUNTRACED)
        shutil.copytree(whole, killed)
        os.kill(process, signal.SIGCONT)
        full, resumed = processor_seconds(process), processor_seconds(start(recording, killed, options))
        is_same = (whole / "out.srt").read_bytes() == (killed / "out.srt").read_bytes()
        print(f"Whole: {full:.0f} s. Resumed from {reached:.0%}: {resumed:.0f} s. Same output: {is_same}.")


if __name__ == "__main__":
    main()
