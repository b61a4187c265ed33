"""A language that a tiny model learns in seconds: each character is a tone, and each dialect a hum."""

import json
import wave

import numpy as np
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fangyan.audio import SAMPLE_RATE
from fangyan.models.registry import open_checkpoint

CHARACTERS = "一二三四五六"
HUMS = {"sichuan": 150, "kejia": 5500, "dongbei": 7000}  # Hertz. Published Dolphin has no token for kejia.
MINE = [150, 5500]  # A further dialect's. With no hum, it would pass for whichever one is known by default.
NETWORK = {"width": 32, "heads": 2, "layers": 1, "decoder_layers": 1, "stem_channels": 4, "kernel": 7}


def sound(text, dialect, rng):
    times = np.arange(SAMPLE_RATE // 5) / SAMPLE_RATE
    hertz = [600 + 600 * (CHARACTERS.index(each) if each in CHARACTERS else 6) for each in text]
    tones = [np.sin(2 * np.pi * each * times) * np.hanning(len(times)) for each in hertz]
    samples = np.pad(np.concatenate(tones), SAMPLE_RATE // 10)
    hums = MINE if dialect == "mine" else [HUMS.get(dialect, 0)]
    hum = sum(np.sin(2 * np.pi * each * np.arange(len(samples)) / SAMPLE_RATE) for each in hums)
    return (0.4 * samples + 0.1 * hum + rng.normal(0, 0.003, len(samples))).astype(np.float32)


def write_wav(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in rows), "utf-8")
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def write_set(folder, name, count, dialects=tuple(HUMS), characters=CHARACTERS):
    """A manifest of `count` clips, which differ from those of any other name."""
    rng = np.random.default_rng(list(name.encode()))
    rows = []
    for index in range(count):
        text = "".join(rng.choice(list(characters), rng.integers(2, 5), replace=False))
        dialect, audio = dialects[index % len(dialects)], folder / f"{name}{index}.wav"
        write_wav(audio, sound(text, dialect, rng))
        rows.append({"key": audio.stem, "audio": audio, "text": text, "dialect": dialect})
    return write_rows(folder / f"{name}.jsonl", rows)


def write_recipe(folder, train, name="model", **settings):
    """A quick recipe, from scratch unless `model` is given. Sections add to the defaults."""
    recipe = {
        "output": name,
        "data": {"train": train},
        "steps": 3,
        "batch": {"clips": 6},
        "optimizer": {"rate": 1e-3},
        "runtime": {"device": "cpu", "precision": "float32", "workers": 0},
    } | ({} if "model" in settings else {"network": NETWORK})
    for key, value in settings.items():
        recipe[key] = recipe.get(key, {}) | value if isinstance(value, dict) else value
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump(json.loads(json.dumps(recipe, default=str))), "utf-8")
    return path


def weights(folder):
    return open_checkpoint(folder).read()


def logged(folder, tag):
    return [each.value for each in EventAccumulator(str(folder / "training" / "logs")).Reload().Scalars(tag)]


def record(folder):
    return json.loads((folder / "fangyan.json").read_bytes())["record"]
