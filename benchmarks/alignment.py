"""Sentence starts from `fangyan align`, on real clips that are joined into one recording.

python -m benchmarks.alignment MODEL --manifest clips.jsonl --minutes 60
"""

import argparse
import random
import resource
import time
import wave
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import fangyan
from benchmarks.clips import choose_clips
from benchmarks.wav import RATE

FRAME = RATE // 100
TOLERANCE = 0.3


def sound_start(samples):
    """The first 50 ms that stay within 20 dB of the clip's loud frames. No model or VAD takes part."""
    power = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME).var(axis=1)
    is_loud = power > np.percentile(power, 95) / 100
    return np.flatnonzero(np.convolve(is_loud, np.ones(5), "valid") == 5)[0] * FRAME / RATE


def choose(manifest, dialects, tuning):
    """Every third clip is for choosing settings, and the others are for reporting."""
    clips = [(clip.text, samples) for clip, samples in choose_clips(manifest, dialects, None) if clip.text]
    return [each for index, each in enumerate(clips) if (index % 3 == 0) == tuning]


def join(path, clips, minutes):
    """Write the clips in a new order on each round, and give each one's text, start and end."""
    rng, spoken = random.Random(0), []
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        while not spoken or file.tell() < (minutes or 0) * 60 * RATE:
            for text, samples in rng.sample(clips, len(clips)):
                if minutes and file.tell() >= minutes * 60 * RATE:
                    break
                at = file.tell() / RATE
                spoken.append((text, at + sound_start(samples), at + len(samples) / RATE))
                file.writeframes((samples * 32767).astype("<i2").tobytes())
    return spoken


def edit(spoken, share, seed=0):
    """A script's lines, each with its true start or None, and the clips that have no line.

    A `share` of the lines is removed, and as many are added that are not spoken in that place.
    """
    rng, lines, removed = random.Random(seed), [], []
    count = round(share * len(spoken))
    removals, additions = (set(rng.sample(range(len(spoken)), count)) for _ in range(2))
    for index, (text, start, end) in enumerate(spoken):
        if index in additions:
            near = {each[0] for each in spoken[max(0, index - 3) : index + 3]}
            lines.append((rng.choice([each[0] for each in spoken if each[0] not in near]), None))
        if index in removals:
            removed.append((start, end))
        else:
            lines.append((text, start))
    return lines, removed


def score(transcript, lines, removed):
    unspoken = {}
    for each in transcript.unspoken:
        unspoken.setdefault(each.line, []).append(each.text)
    segments, errors, invented = iter(transcript.segments), [], 0
    for number, (text, start) in enumerate(lines, 1):
        left, starts = _length(text) - _length("".join(unspoken.get(number, []))), []
        while left > 0:  # A long line is several segments.
            segment = next(segments)
            left -= _length(segment.text)
            starts.append(segment.start)
        if start is None:
            invented += bool(starts)
        else:
            errors.append(abs(starts[0] - start) if starts else np.inf)
    errors, added = np.array(errors), len(lines) - len(errors)
    gaps = [gap for gap in transcript.gaps if gap.cause == "unscripted"]
    overlaps = np.array([[min(gap.end, b) - max(gap.start, a) for gap in gaps] for a, b in removed]).clip(0)
    marked = overlaps.sum(axis=1) > np.diff(removed)[:, 0] / 2
    return {
        "spoken lines": len(errors),
        f"starts within {TOLERANCE} s": int((errors <= TOLERANCE).sum()),
        "starts within 0.1 s": int((errors <= 0.1).sum()),
        "spoken lines called unspoken": int(np.isinf(errors).sum()),
        "median error, ms": round(1000 * min(np.median(errors), 1e6)),
        "added lines": added,
        "added lines called unspoken": added - invented,
        "removed lines": len(removed),
        "removed lines marked as gaps": int(marked.sum()),
        "other unscripted gaps": int((overlaps.sum(axis=0) == 0).sum()),
    }


def _length(text):
    return sum(map(str.isalnum, text))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--manifest", type=Path, required=True)
    parser.add_argument("--dialects", nargs="+", default=["mandarin"])
    parser.add_argument("--minutes", type=float, help="By default, each clip is used once.")
    parser.add_argument("--share", type=float, default=0.1, help="Of lines removed, and of lines added.")
    parser.add_argument("--tuning", action="store_true", help="Use the clips on which settings are chosen.")
    arguments = parser.parse_args()

    fangyan.tune_process()
    recognizer = fangyan.load(arguments.model, device="cpu")
    with TemporaryDirectory() as folder:
        recording = Path(folder) / "recording.wav"
        clips = choose(arguments.manifest, arguments.dialects, arguments.tuning)
        lines, removed = edit(join(recording, clips, arguments.minutes), arguments.share)
        start = time.process_time()
        transcript = recognizer.align(recording, "\n".join(text for text, _ in lines))
    figures = {"clips": len(clips), "seconds of audio": round(transcript.duration)}
    figures["CPU seconds"] = round(time.process_time() - start)
    figures["peak MB"] = round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)
    for name, value in (figures | score(transcript, lines, removed)).items():
        print(f"{name}: {value}")


if __name__ == "__main__":
    main()
