"""Write the tutorial's corpus of synthetic speech: Mandarin, Cantonese and an invented accent.

    python recipes/tutorial/synthesise.py FOLDER

Needs the espeak-ng program and the pypinyin package.
"""

import argparse
import io
import json
import random
import re
import shutil
import subprocess
import wave
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml
from pypinyin import Style, lazy_pinyin

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.decode import array_blocks

VARIETIES = ("mandarin", "cantonese", "invented")
# Nobody speaks this accent. The changes apply in order to each numbered pinyin syllable.
SOUND_CHANGES = (
    (r"^([zcs])h", r"\1"),
    (r"^n", "l"),
    (r"^ji", "gi"),
    (r"^qi", "ki"),
    (r"^xi", "hi"),
    (r"([ie])ng", r"\1n"),
    (r"4$", "2"),
)
_TEST_VOICES = "m8 f5 steph linda michel robert"
# espeak-ng's variants. Those with a near twin in another set are left out.
VOICES = {
    "train": "m1 m2 m3 m4 m5 m6 f1 f2 f3 f4 Alex Andrea Andy Annie anika antonio aunty boris Denis Diogo ed "
    "Gene grandma grandpa gustave Hugo iven Jacky john Lee Mario max Nguyen paul quincy sandro shelby travis",
    "dev": "m7 Alicia pablo victor",
    "test": _TEST_VOICES,
    "names": _TEST_VOICES,
}
SENTENCE_LENGTHS = range(7, 14)  # Characters.
HOTWORDS = 60

Grammar = dict[str, list[str]]


@dataclass(frozen=True)
class Reading:
    key: str
    text: str
    dialect: str
    speaker: str


def read_grammar() -> Grammar:
    rules = yaml.safe_load(Path(__file__).with_name("grammar.yaml").read_bytes())
    return {name: choices.split() for name, choices in rules.items()}


def expand(grammar: Grammar, rule: str, rng: random.Random) -> str:
    return re.sub(r"{(\w+)}", lambda slot: expand(grammar, slot[1], rng), rng.choice(grammar[rule]))


def choose_hotwords(grammar: Grammar, rng: random.Random) -> Grammar:
    """Rare names of three characters, half of people and half of places."""
    chosen: Grammar = {"person": [], "place": []}
    for rule, names in chosen.items():
        while len(names) < HOTWORDS // 2:
            if len(name := expand(grammar, f"rare_{rule}", rng)) == 3 and name not in names:
                names.append(name)
    return chosen


def choose_sentences(counts: dict[str, int], seed: int) -> tuple[dict[str, list[str]], list[str]]:
    """Each set's sentences, none used twice, and the hotwords, which occur in the set `names` alone."""
    grammar, rng = read_grammar(), random.Random(seed)
    held_out = choose_hotwords(grammar, rng)
    hotwords = held_out["person"] + held_out["place"]
    sets: dict[str, list[str]] = {name: [] for name in counts}
    used = set()
    for name, sentences in sets.items():
        while len(sentences) < counts[name]:
            text = expand(grammar | held_out if name == "names" else grammar, "sentence", rng)
            belongs = any(word in text for word in hotwords) == (name == "names")
            if belongs and len(text) in SENTENCE_LENGTHS and text not in used:
                used.add(text)
                sentences.append(text)
    return sets, hotwords


def with_accent(syllable: str) -> str:
    for sound, changed in SOUND_CHANGES:
        syllable = re.sub(sound, changed, syllable)
    return syllable


def espeak_input(text: str, dialect: str) -> tuple[str, str]:
    """The language to ask espeak-ng for, and what it is to read."""
    if dialect == "cantonese":
        return "yue", text
    # Mandarin goes through pinyin too, so that only the sound changes set the accent apart.
    syllables = lazy_pinyin(text, Style.TONE3, neutral_tone_with_five=True)
    return "cmn-latn-pinyin", " ".join(map(with_accent, syllables) if dialect == "invented" else syllables)


def speak(reading: Reading, seed: int) -> np.ndarray:
    """16-bit samples at 16 kHz, with a pace, pitch, level and margins of their own."""
    rng = np.random.default_rng([seed, *reading.key.encode()])
    language, words = espeak_input(reading.text, reading.dialect)
    command = ["espeak-ng", "--stdout", "-z", "-b", "1", "-v", f"{language}+{reading.speaker}"]
    command += ["-s", str(rng.integers(145, 186)), "-p", str(rng.integers(35, 66)), words]
    with wave.open(io.BytesIO(subprocess.run(command, capture_output=True, check=True).stdout)) as file:
        spoken = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        samples = np.concatenate(list(array_blocks(spoken, file.getframerate())), axis=1)[0]
    samples *= 32767 * rng.uniform(0.15, 0.9) / np.abs(samples).max()
    samples = np.pad(samples, rng.integers(SAMPLE_RATE // 20, SAMPLE_RATE // 4, 2))
    # No microphone gives digital silence, and its logarithm would swamp the feature statistics.
    return np.rint(samples + rng.uniform(2, 20) * rng.standard_normal(len(samples), np.float32)).astype("<i2")


def record(reading: Reading, folder: Path, seed: int) -> str:
    """Write one clip and return its manifest line."""
    samples, audio = speak(reading, seed), f"audio/{reading.key}.wav"
    with wave.open(str(folder / audio), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, len(samples), "NONE", ""))
        file.writeframes(samples.tobytes())
    row = vars(reading) | {"audio": audio, "duration": len(samples) / SAMPLE_RATE}
    return json.dumps(row, ensure_ascii=False) + "\n"


def synthesise(folder: Path, counts: dict[str, int], seed: int, jobs: int) -> None:
    sets, hotwords = choose_sentences(counts, seed)
    (folder / "audio").mkdir(parents=True)
    (folder / "hotwords.txt").write_text("\n".join(hotwords) + "\n", "utf-8")
    for name, sentences in sets.items():
        voices = VOICES[name].split()
        readings = [
            Reading(f"{name}-{number:05}-{dialect}", text, dialect, voices[(number + turn) % len(voices)])
            for number, text in enumerate(sentences)
            for turn, dialect in enumerate(VARIETIES)
        ]
        with ThreadPoolExecutor(jobs) as pool:
            lines = pool.map(lambda reading: record(reading, folder, seed), readings)
            (folder / f"{name}.jsonl").write_text("".join(lines), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sentences", type=int, default=2400, help="for training; each is read three ways")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    if not shutil.which("espeak-ng"):
        parser.error("espeak-ng is not installed.")
    if arguments.folder.exists():
        parser.error(f"{arguments.folder} exists. Name a new folder.")
    if not 40 <= arguments.sentences <= 100_000 or arguments.jobs < 1 or arguments.seed < 0:
        parser.error("give 40 to 100000 sentences, at least one job and a seed that is not negative.")
    train = arguments.sentences
    counts = {"train": train, "dev": train // 40, "test": train // 10, "names": train // 20}
    synthesise(arguments.folder, counts, arguments.seed, arguments.jobs)


if __name__ == "__main__":
    main()
