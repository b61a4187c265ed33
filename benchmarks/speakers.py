"""Speaker labels beside FunASR's pipeline, on the same CAM++ weights and the same detected speech.

A folder of recordings has either a reference.rttm, or one speaker on each channel; then speech is detected on
each channel for the reference, and the channels are mixed for the test. `--assemble` makes conversations of
single speakers' clips instead. DER has no collar and counts overlap, which neither side can label.
"""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

import fangyan
from benchmarks.report import table
from fangyan.audio import SAMPLE_RATE, effects
from fangyan.audio.decode import read_samples
from fangyan.audio.speech import SpeechSegmenter, speech_probabilities
from fangyan.audio.vad import FRAME
from fangyan.corpus.manifest import read_manifest
from fangyan.finishing.speakers import Turn, find_turns, load_speaker_model, split_at_turns
from fangyan.results import Segment, Word
from tests.oracles.campplus import makers_pipeline

FRAME_SECONDS = FRAME / SAMPLE_RATE
CONDITIONS = ("clean", "room", "telephone")
SPEAKER_COUNTS = (1, 1, 2, 2, 2, 2, 3, 3, 4, 6)


@dataclass(frozen=True)
class Recording:
    name: str
    group: str
    samples: np.ndarray
    reference: np.ndarray  # (speakers, frames): each one's energy while they speak, and else 0.
    path: Path | None = None  # If its words can be scored.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="The folder that holds campplus_cn_en_common.pt.")
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--assemble", type=Path, nargs="+", help="Manifests of clips with their speakers.")
    parser.add_argument("--model", default="whisper-small", help="The recogniser that gives the words.")
    parser.add_argument(
        "--work", type=Path, help="Where transcripts are kept. Without it, no words are scored."
    )
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    recordings = [recording for folder in arguments.folders for recording in _read(folder)]
    recordings += _assembled(arguments.assemble) if arguments.assemble else []

    model, peer = (
        load_speaker_model(arguments.weights, torch.device("cpu")),
        makers_pipeline(arguments.weights),
    )
    results = defaultdict(list)
    for recording in recordings:
        segmenter = SpeechSegmenter(30)
        segments = segmenter.push(recording.samples) + segmenter.finish()
        transcript = _transcript(recording, arguments)
        started = time.process_time()
        voices = [
            model.embed(each.samples, each.probabilities, each.start / SAMPLE_RATE) for each in segments
        ]
        ours = find_turns(voices, None), time.process_time() - started
        sides = {"fangyan": ours, "FunASR": _run_peer(peer, recording.samples, find_turns(voices, 1))}
        for side, (turns, seconds) in sides.items():
            counts = _score(recording, turns, transcript) | {"cpu": seconds}
            for name in [recording.name] * (recording.group not in CONDITIONS) + [f"all {recording.group}"]:
                results[name, side].append(counts)
    print(table(_report(results)))


def _run_peer(peer: Callable, samples: np.ndarray, speech: list[Turn]) -> tuple[list[Turn], float]:
    started = time.process_time()
    pieces = [
        [each.start, each.end, samples[round(each.start * SAMPLE_RATE) : round(each.end * SAMPLE_RATE)]]
        for each in speech
    ]
    return [Turn(*each) for each in peer(pieces, None)], time.process_time() - started


def _read(folder: Path) -> Iterator[Recording]:
    rttm = folder / "reference.rttm"
    lines = [line.split() for line in rttm.read_text().splitlines()] if rttm.exists() else []
    for path in sorted(folder.glob("*.flac")):
        samples = read_samples(path)
        if lines:
            own = [line for line in lines if line[1] == path.stem]
            names = sorted({line[7] for line in own})
            turns = [Turn(float(at[3]), float(at[3]) + float(at[4]), names.index(at[7])) for at in own]
            yield Recording(path.stem, folder.name, samples, _activity(turns, len(samples) // FRAME) * 1.0)
        else:
            with av.open(str(path)) as file:
                count = file.streams.audio[0].codec_context.channels
            reference = np.array([_speech_energy(read_samples(path, channel=at)) for at in range(count)])
            yield Recording(path.stem, folder.name, samples, reference[reference.any(axis=1)], path)


def _speech_energy(samples: np.ndarray) -> np.ndarray:
    frames = _frames(samples)
    return frames.var(axis=1) * (speech_probabilities(frames.ravel()) > 0.5)


def _frames(samples: np.ndarray) -> np.ndarray:
    return samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)


def _activity(turns: list[Turn], frames: int) -> np.ndarray:
    active = np.zeros((max(turn.speaker for turn in turns) + 1, frames), bool)
    for turn in turns:
        active[turn.speaker, round(turn.start / FRAME_SECONDS) : round(turn.end / FRAME_SECONDS)] = True
    return active[active.any(axis=1)]


def _assembled(manifests: list[Path]) -> Iterator[Recording]:
    """From each speaker with at least 12 s of clips, whose pauses are kept but whose end silences are cut."""
    clips = defaultdict(list)
    for clip in (clip for manifest in manifests for clip in read_manifest(manifest) if clip.speaker):
        frames = _frames(read_samples(clip.audio))
        energy = _speech_energy(frames.ravel())
        first, last = np.flatnonzero(energy)[[0, -1]]
        level = np.sqrt(energy[energy > 0].mean())
        clips[clip.speaker].append((frames[first : last + 1] * (0.05 / level), energy[first : last + 1] > 0))
    voices = [tuple(map(np.concatenate, zip(*own, strict=True))) for own in clips.values()]
    voices = [voice for voice in voices if len(voice[0]) * FRAME_SECONDS >= 12]
    for seed, condition in enumerate(CONDITIONS):
        random = np.random.default_rng(seed)
        for count in SPEAKER_COUNTS:
            tracks, reference = _converse(
                [voices[at] for at in random.permutation(len(voices))[:count]], random
            )
            samples = tracks.sum(axis=0).ravel()
            if condition == "room":
                samples = effects.reverberate(
                    samples, effects.room_response(random.uniform(0.3, 0.7), random)
                )
            noise = effects.coloured_noise(len(samples), 1, random)
            samples = effects.add_noise(samples, noise, 15 if condition == "room" else 30)
            samples = effects.telephone(samples) if condition == "telephone" else samples
            yield Recording("", condition, samples.astype(np.float32), reference * 1.0)


def _converse(voices: list[tuple], random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Turns of about 2.5 s, with gaps, overlaps and backchannels, for a minute or while voices last."""
    room = round(75 / FRAME_SECONDS)
    tracks, reference = np.zeros((len(voices), room, FRAME), np.float32), np.zeros((len(voices), room), bool)
    used = [0] * len(voices)

    def speak(speaker: int, seconds: float, at: int, gain: float = 1.0) -> int:
        frames, spoken = (each[used[speaker] :][: round(seconds / FRAME_SECONDS)] for each in voices[speaker])
        tracks[speaker, at : at + len(frames)] += gain * frames
        reference[speaker, at : at + len(frames)] |= spoken
        used[speaker] += len(frames)
        return at + len(frames)

    at, speaker = 10, -1
    while at * FRAME_SECONDS < 60:
        left = [each for each in range(len(voices)) if used[each] < len(voices[each][0])]
        others = [each for each in left if each != speaker or len(voices) == 1]
        if not others:
            break
        speaker = random.choice([each for each in others if not used[each]] or others)
        end = speak(speaker, np.clip(random.lognormal(np.log(2.5), 0.8), 0.4, 12), at)
        listeners = [each for each in left if each != speaker and used[each]]
        if listeners and end - at > 60 and random.random() < 0.4:
            speak(
                random.choice(listeners), random.uniform(0.25, 0.6), random.integers(at + 15, end - 15), 0.6
            )
        at = max(at + 5, end + round(random.normal(0.2, 0.4) / FRAME_SECONDS))
    length = np.flatnonzero(reference.any(axis=0))[-1] + 10
    return tracks[:, :length], reference[reference.any(axis=1), :length]


def _transcript(recording: Recording, arguments: argparse.Namespace) -> list[Segment]:
    if not (recording.path and arguments.work):
        return []
    kept = arguments.work / f"{recording.name}.json"
    if not kept.exists():
        recognizer = fangyan.load(arguments.model, device="cpu", threads=arguments.threads)
        arguments.work.mkdir(parents=True, exist_ok=True)
        kept.write_text(recognizer.transcribe(recording.path).to_json(), "utf-8")
    rows = json.loads(kept.read_bytes())["segments"]
    return [Segment(**row | {"words": tuple(Word(**word) for word in row["words"])}) for row in rows]


def _score(recording: Recording, turns: list[Turn], transcript: list[Segment]) -> dict[str, float]:
    truth = recording.reference > 0
    found = _activity(turns, truth.shape[1])
    talking, heard = truth.sum(axis=0), found.sum(axis=0)
    right = _best_matching(truth.astype(int) @ found.T)
    # A word belongs to the loudest of those who speak during it. One that nobody speaks is not scored.
    names = [str(number) for number in range(max(turn.speaker for turn in turns) + 1)]
    words = np.zeros((len(truth), len(names)), int)
    for segment in split_at_turns(transcript, turns, names):
        for word in segment.words:
            during = slice(int(word.start / FRAME_SECONDS), int(word.end / FRAME_SECONDS) + 1)
            energy = recording.reference[:, during].sum(axis=1)
            words[energy.argmax(), int(segment.speaker)] += energy.any()
    return {
        "speakers": len(truth),
        "found": len(found),
        "speech": talking.sum(),
        "errors": np.maximum(talking, heard).sum() - right,
        "confused": np.minimum(talking, heard).sum() - right,
        "words": words.sum(),
        "right words": _best_matching(words),
        "seconds": len(recording.samples) / SAMPLE_RATE,
    }


def _best_matching(agreements: np.ndarray) -> int:
    return agreements[linear_sum_assignment(agreements, maximize=True)].sum()


def _report(results: dict[tuple[str, str], list[dict[str, float]]]) -> Iterator[list[str]]:
    yield ["speech", "side", "speakers", "DER %", "of it confusion", "words right", "CPU s per s of audio"]
    for (name, side), rows in sorted(results.items(), key=lambda item: item[0][0].startswith("all ")):
        total = {key: sum(row[key] for row in rows) for key in rows[0]}
        counted = sum(row["found"] == row["speakers"] for row in rows)
        right, words = total["right words"], total["words"]
        yield [
            name,
            side,
            f"right in {counted} of {len(rows)}"
            if len(rows) > 1
            else f"{total['found']} for {total['speakers']}",
            *(f"{100 * total[key] / total['speech']:.1f}" for key in ("errors", "confused")),
            f"{right} of {words} ({100 * right / words:.1f}%)" if words else "",
            f"{total['cpu'] / total['seconds']:.4f}",
        ]


if __name__ == "__main__":
    main()
