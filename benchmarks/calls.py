"""Calls made of real clips: each clip is a turn, with its end silences cut and a short gap after it."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np

from benchmarks.clips import Recording
from benchmarks.wav import RATE

GAP_SECONDS = (0.1, 0.6)
_FRAME = RATE // 100
_MARGIN_FRAMES = 5
_RANGE_DECIBELS = 30  # Below the loudest frame.


def write_calls(recordings: Sequence[Recording], folder: Path, seeds: Sequence[int], rates: Sequence[int]):
    """Write calls.jsonl, a call for each dialect, seed and rate, and turns.jsonl, the turns alone."""
    turns = {clip.key: (clip, _trimmed(samples)) for clip, samples in recordings}
    calls, alone = [], []
    for rate in rates:
        for key, (clip, samples) in turns.items():
            _write(folder / f"{key}-{rate}.wav", np.pad(samples, RATE // 5), rate)
            alone.append(_row(f"{key}-{rate}", [clip], rate))
        for dialect in dict.fromkeys(clip.dialect for clip, _ in recordings):
            own = [each for each in turns.values() if each[0].dialect == dialect]
            for seed in seeds:
                random = np.random.default_rng([seed, rate])
                order = [own[index] for index in random.permutation(len(own))]
                name = f"call-{dialect}-{seed}-{rate}"
                _write(folder / f"{name}.wav", np.concatenate(list(_with_gaps(order, random))), rate)
                calls.append(_row(name, [clip for clip, _ in order], rate))
    for name, rows in ("calls", calls), ("turns", alone):
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        (folder / f"{name}.jsonl").write_text("".join(lines), "utf-8")


def _row(name, clips, rate):
    return {
        "key": name,
        "audio": f"{name}.wav",
        "dialect": clips[0].dialect,
        "hertz": rate,
        "turns": {clip.key: clip.text for clip in clips},
    }


def _trimmed(samples: np.ndarray) -> np.ndarray:
    levels = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME).std(axis=1)
    loud = np.flatnonzero(levels > levels.max() * 10 ** (-_RANGE_DECIBELS / 20))
    cut = samples[max(0, loud[0] - _MARGIN_FRAMES) * _FRAME : (loud[-1] + 1 + _MARGIN_FRAMES) * _FRAME]
    return cut * (0.5 / np.abs(cut).max())


def _with_gaps(turns: Sequence[Recording], random: np.random.Generator) -> Iterator[np.ndarray]:
    for _, samples in turns:
        yield samples
        yield random.normal(0, 1e-3, round(random.uniform(*GAP_SECONDS) * RATE)).astype(np.float32)


def _write(path: Path, samples: np.ndarray, rate: int) -> None:
    """At 8 kHz in mu-law, as a telephone line gives it."""
    frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], format="flt", layout="mono")
    frame.sample_rate = RATE
    with av.open(str(path), "w") as file:
        stream = file.add_stream("pcm_mulaw" if rate == 8000 else "pcm_s16le", rate=rate, layout="mono")
        file.mux(stream.encode(frame) + stream.encode(None))
