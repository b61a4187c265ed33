"""Throughput on a GPU, with full-size random weights that are steered to do a trained model's work."""

import argparse
import json
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer

import fangyan
from benchmarks import steering
from benchmarks.wav import RATE, read_wav, write_wav
from fangyan.audio.decode import read_samples
from fangyan.audio.speech import SpeechSegmenter
from fangyan.nn.cache import KVCache
from fangyan.recognition import coverage
from fangyan.recognition.decoding import decode
from tests.oracles import dolphin, whisper
from tests.oracles.vocabulary import CHARACTERS

# Width, heads, encoder layers, decoder layers and bands.
WHISPERS = {"whisper-small": (768, 12, 12, 12, 80), "whisper-large-v3-turbo": (1280, 20, 32, 4, 128)}
MODELS = ["dolphin-cn-small", *WHISPERS]
SHORTEST, LONGEST = 4, 12  # Seconds.
WHISPER_TOKENS = 40  # For each clip: five for each second of the average one.


def write_clips(folder: Path, count: int) -> list[Path]:
    """The bundled synthetic speech, repeated to lengths that all differ."""
    example = read_samples(Path(fangyan.__file__).parent / "data" / "example.flac")
    segmenter = SpeechSegmenter(30)
    speech = np.concatenate([span.samples for span in segmenter.push(example) + segmenter.finish()])
    lengths = np.random.default_rng(0).integers(SHORTEST * RATE, LONGEST * RATE, count)
    paths = [folder / f"{number}.wav" for number in range(count)]
    for path, length in zip(paths, lengths, strict=True):
        write_wav(path, np.resize(speech, length))
    return paths


def write_model(name: str, folder: Path) -> Path:
    if name not in WHISPERS:
        return dolphin.write_checkpoint(folder, "small")
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    width, heads, encoder_layers, decoder_layers, bands = WHISPERS[name]
    path = whisper.write_checkpoint(folder, bands=bands) / "config.json"
    config = json.loads(path.read_bytes()) | {"d_model": width, "vocab_size": 51866}
    for stack, layers in {"encoder": encoder_layers, "decoder": decoder_layers}.items():
        config |= {f"{stack}_layers": layers, f"{stack}_attention_heads": heads}
        config[f"{stack}_ffn_dim"] = 4 * width
    path.write_text(json.dumps(config))
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = WhisperForConditionalGeneration(WhisperConfig(**config)).model.half()
    save_file(model.state_dict(prefix="model."), folder / "model.safetensors")
    return folder


def load_steered(folder: Path, **settings) -> fangyan.Recognizer:
    """Real logits are computed, and then overwritten from a table that lies on the device."""
    coverage._ROUNDS = 0  # Random attention misplaces words, so the check would decode most clips again.
    recognizer = fangyan.load(folder, **settings)
    model, search = recognizer.model, SimpleNamespace(step=0)
    network, size, device = model.network, len(model.family.vocabulary), model.placement.device
    if network.ctc is not None:
        steering.steer_ctc(frames := np.empty((steering.MAX_FRAMES, size), np.float32))
        table = torch.from_numpy(frames).to(device, model.placement.dtype)
        network.ctc.register_forward_hook(
            lambda _, inputs, logits: table[torch.arange(len(logits), device=device) % len(table)]
        )
        return recognizer

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    spoken = [tokenizer.encode(character).ids[0] for character in CHARACTERS]
    characters = [token for token in spoken if token not in model.family.rules.suppressed]
    steps = np.empty((WHISPER_TOKENS + 1, 1, 1, size), np.float32)
    frames = [round(WHISPER_TOKENS / steering.CHARACTERS_PER_FRAME)]
    for step, logits in enumerate(steps):
        steering.steer_step(logits, step, frames, model.family.rules.end)
        scores = logits[..., steering.CHARACTER_IDS]
        logits[..., steering.CHARACTER_IDS] = steering.FLOOR
        logits[..., characters[: len(steering.CHARACTER_IDS)]] = scores
    steps[..., tokenizer.token_to_id("<|zh|>")] = -6  # Far above the other languages, and below the text.
    table = torch.from_numpy(steps).to(device)

    def steer(_, inputs, logits):
        logits.copy_(table[min(search.step, WHISPER_TOKENS)].flatten())
        search.step += 1

    def note_start(_, inputs):
        if type(cache := inputs[1]) is KVCache and not cache.length:
            search.step = 0

    network.decoder.register_forward_pre_hook(note_start)
    network.decoder.output.register_forward_hook(steer)
    return recognizer


def median_seconds(work, runs: int) -> float:
    """Every kind of work ends by reading its results from the device, so none is left running."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def transcribe(recognizer: fangyan.Recognizer, paths: list[Path], **options) -> None:
    for result in recognizer.transcribe_many(paths, **options):
        if result.error or not result.text:
            raise RuntimeError(result.error or f"{result.key} got no text.")


def measure(recognizer: fangyan.Recognizer, paths: list[Path], runs: int) -> list[str]:
    speech = [read_wav(str(path)) for path in paths]
    seconds = sum(map(len, speech)) / RATE
    transcribe(recognizer, paths[:32])
    kinds = [
        partial(transcribe, recognizer, paths),
        partial(transcribe, recognizer, paths, words=False, detect_speech=False),
        partial(decode, recognizer.model, speech, fangyan.Options(words=False)),
    ]
    rates = [f"{seconds / median_seconds(work, runs):,.0f}×" for work in kinds]
    alone = statistics.median(median_seconds(partial(recognizer.transcribe, path), 1) for path in paths[:9])
    return [*rates, f"{alone * 1000:.0f} ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--clips", type=int, default=1536)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {arguments.clips} clips.\n")
    print("| model | defaults | no times or detection | and from memory | one clip | memory |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        paths = write_clips(Path(scratch), arguments.clips)
        for name in arguments.models:
            folder = write_model(name, Path(scratch) / name)
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
            cells = measure(
                load_steered(folder, device="cuda", threads=arguments.threads), paths, arguments.runs
            )
            memory = f"{torch.cuda.max_memory_allocated() / 1e9:.0f} GB"
            print(f"| `{name}` | {' | '.join(cells)} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
