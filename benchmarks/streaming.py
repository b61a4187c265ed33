"""What streaming costs in compute, delay and accuracy.

python -m benchmarks.streaming speed MANIFEST              # Random weights, at the size of Dolphin small.
python -m benchmarks.streaming hour MANIFEST --size tiny   # Whether cost or memory grows.
python -m benchmarks.streaming accuracy MANIFEST --model M -o FOLDER
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

import numpy as np

import fangyan
from benchmarks.clips import choose_clips
from benchmarks.lineups import _cached
from benchmarks.measure import _take_peak_megabytes
from benchmarks.steering import steer_ctc
from fangyan.audio import SAMPLE_RATE
from fangyan.files import cache_folder
from fangyan.output.writers import json_line
from fangyan.streaming.stream import advance
from fangyan.streaming.timing import CHUNK_MS, ENDPOINT_MS
from fangyan.text.join import join_text
from tests.oracles import dolphin

PIECE = SAMPLE_RATE // 50  # 20 ms, as a telephone call brings.
GAP = np.zeros(3 * SAMPLE_RATE // 2, np.float32)
LEAD_SECONDS = 0.448  # Of a segment, before the detector heard speech.


def load(arguments):
    if arguments.model:
        return fangyan.load(arguments.model, device="cpu", threads=arguments.threads)
    folder = _cached(
        arguments.cache / f"dolphin-{arguments.size}-streaming",
        lambda to: dolphin.write_checkpoint(to, arguments.size, causal=True),
    )
    recognizer = fangyan.load(folder, device="cpu", threads=arguments.threads)
    recognizer.model.network.ctc.register_forward_hook(lambda _, inputs, logits: steer_ctc(logits.numpy()))
    return recognizer


def conversation(clips, seconds):
    """Whole clips with a pause after each, until there are at least `seconds`."""
    parts, turns = [], cycle(clips)
    while sum(map(len, parts)) < seconds * SAMPLE_RATE:
        parts += [next(turns)[1], GAP]
    return np.concatenate(parts)


def pieces(samples) -> Iterator[np.ndarray]:
    return (samples[at : at + PIECE] for at in range(0, len(samples), PIECE))


def stream_all(recognizer, samples, **settings):
    stream = recognizer.stream(**settings)
    return [update for piece in pieces(samples) for update in stream.push(piece)] + stream.finish()


def compare_cost(recognizer, samples, rounds):
    sides = {
        "offline": lambda: recognizer.transcribe(samples, SAMPLE_RATE),
        "one stream": lambda: stream_all(recognizer, samples),
    }
    times = {name: [] for name in sides}
    for _ in range(rounds):
        for name, run in sides.items():
            wall, processor = time.perf_counter(), time.process_time()
            run()
            times[name].append((time.perf_counter() - wall, time.process_time() - processor))
    print(f"{len(samples) / SAMPLE_RATE:.1f} s of audio; medians of {rounds} rounds")
    offline, streamed = (np.median(each, axis=0) for each in times.values())
    for name, (wall, processor) in zip(sides, (offline, streamed), strict=True):
        print(f"  {name}: {wall:.2f} s, {processor:.2f} s of processor time")
    print("  ratio: {:.2f}, {:.2f} in processor time".format(*streamed / offline))


@dataclass
class Caller:
    stream: object
    samples: np.ndarray
    offset: float  # When the call begins.
    sent: int = 0
    begun: set = field(default_factory=set)  # The starts of the utterances that have shown text.

    def send_until(self, now):
        while self.sent < len(self.samples) and self.offset + (self.sent + PIECE) / SAMPLE_RATE <= now:
            self.stream.feed(self.samples[self.sent : self.sent + PIECE])
            self.sent += PIECE
        if self.sent >= len(self.samples):
            self.stream.end()


def measure_delays(recognizer, recordings):
    """Audio arrives by the clock, which skips ahead whenever there is nothing to do."""
    offsets = np.random.default_rng(0).uniform(0, CHUNK_MS / 1000, len(recordings))
    callers = {(s := recognizer.stream()): Caller(s, *each) for each in zip(recordings, offsets, strict=True)}
    delays = {
        "first character, from the onset": [],
        "partial, from its last sample": [],
        "final, from the endpoint": [],
    }
    first, partial, final = delays.values()
    now = busy = 0.0
    while not all(stream.done for stream in callers):
        began = time.perf_counter()
        for caller in callers.values():
            caller.send_until(now)
        results = advance(callers)
        spent = time.perf_counter() - began
        now, busy = now + spent + (0 if results else 0.002), busy + (spent if results else 0)
        for stream, updates in results.items():
            caller = callers[stream]
            clock = now - caller.offset
            for update in updates:
                if update.start not in caller.begun and update.start:  # At 0, the onset is not known.
                    first.append(clock - update.start - LEAD_SECONDS)
                caller.begun.add(update.start)
                if not update.final:
                    partial.append(clock - update.end)
                elif (late := clock - update.end + LEAD_SECONDS - ENDPOINT_MS / 1000) > 0:
                    final.append(late)  # Otherwise it was too long, and was cut without waiting for a pause.
    print(f"{len(callers)} at once for {now:.0f} s: busy {busy / now:.0%} of the time")
    for name, values in delays.items():
        median, high = np.percentile(values, [50, 95]) * 1000
        print(f"  {name}: median {median:.0f} ms, 95th percentile {high:.0f} ms, of {len(values)}")


def speed(recognizer, clips, arguments):
    recognizer.transcribe(clips[0][1], SAMPLE_RATE)
    stream_all(recognizer, clips[0][1])
    compare_cost(recognizer, conversation(clips, arguments.seconds), arguments.rounds)
    measure_delays(recognizer, [conversation(clips, 4 * arguments.seconds)])
    shares = [clips[caller :: arguments.streams] for caller in range(arguments.streams)]
    measure_delays(recognizer, [conversation(share, arguments.seconds) for share in shares])


def hour(recognizer, clips, arguments):
    """The same minute again and again, so that any difference is due to the stream's age."""
    minute = np.concatenate([conversation(clips, 60)[: 60 * SAMPLE_RATE - len(GAP)], GAP])
    stream = recognizer.stream()
    for number in range(1, 61):
        began = time.process_time()
        finals = sum(update.final for piece in pieces(minute) for update in stream.push(piece))
        spent, peak = time.process_time() - began, _take_peak_megabytes()
        if number <= 2 or number % 10 == 0:
            print(f"minute {number}: {spent:.2f} s of processor time, {finals} finals, peak {peak:.0f} MB")


def accuracy(recognizer, clips, arguments):
    """Writes hypotheses for `fangyan score MANIFEST FOLDER/*.jsonl`."""

    def streamed(samples, chunk_ms):
        finals = [
            each for each in stream_all(recognizer, samples, chunk_ms=chunk_ms) if each.final and each.text
        ]
        longest = max(finals, key=lambda each: each.end - each.start, default=None)
        return {"text": join_text(each.text for each in finals), "dialect": longest and longest.dialect}

    def offline(samples, _):
        transcript = recognizer.transcribe(samples, SAMPLE_RATE)
        return {"text": transcript.text, "dialect": transcript.dialect}

    arguments.output.mkdir(parents=True, exist_ok=True)
    sides = [("offline", offline, None), *((f"stream-{ms}", streamed, ms) for ms in arguments.chunk_ms)]
    for name, run, chunk_ms in sides:
        rows = (json_line({"key": clip.key} | run(samples, chunk_ms)) for clip, samples in clips)
        (arguments.output / f"{name}.jsonl").write_text("".join(rows), encoding="utf-8")


def main():
    tasks = {task.__name__: task for task in (speed, hour, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--model", help="by default, random weights with realistic CTC output")
    parser.add_argument("--size", choices=dolphin.SIZES, default="small", help="of the random weights")
    parser.add_argument("--clips", type=int, help="use this many, evenly spread")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=40, help="of audio for each stream")
    parser.add_argument("--streams", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chunk-ms", type=int, nargs="+", default=[CHUNK_MS])
    parser.add_argument("--cache", type=Path, default=cache_folder() / "benchmarks")
    parser.add_argument("-o", "--output", type=Path, default=Path("hypotheses"))
    arguments = parser.parse_args()
    tasks[arguments.task](load(arguments), choose_clips(arguments.manifest, None, arguments.clips), arguments)


if __name__ == "__main__":
    main()
