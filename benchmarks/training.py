"""Training throughput beside the makers' Dolphin module in a plain shuffled loop, on the CPU.

    python -m benchmarks.training [--steps N] [--threads N] [--width N] [--layers N] [--precision P]

Both sides train the same sizes from scratch on the same files, with one loading worker and no augmentation.
"""

import argparse
import json
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import yaml
from torch.nn.utils.rnn import pad_sequence

from benchmarks.wav import RATE, read_wav, write_wav
from fangyan.training.recipe import Recipe
from fangyan.training.run import train
from tests.media import example_speech
from tests.oracles import dolphin

BATCH_SECONDS, DROPOUT, CHARACTERS, SPECIALS = 60, 0.1, 1000, 89


def write_corpus(folder: Path, count: int) -> list[dict]:
    """The bundled clip, looped to 1 to 15 s around a median of 4, with four characters a second."""
    rng, speech, rows = np.random.default_rng(0), example_speech(), []
    for index, seconds in enumerate(rng.lognormal(np.log(4), 0.5, count).clip(1, 15)):
        audio = folder / f"{index}.wav"
        write_wav(audio, np.resize(np.roll(speech, index), int(seconds * RATE)))
        text = "".join(chr(0x4E00 + code) for code in rng.integers(CHARACTERS, size=int(4 * seconds)))
        rows.append({"key": str(index), "audio": str(audio), "text": text, "duration": seconds})
    (folder / "train.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return rows


def ours(folder: Path, rows: list[dict], sizes: argparse.Namespace) -> dict:
    recipe = Recipe(
        network={"width": sizes.width, "heads": 4, "layers": sizes.layers, "decoder_layers": sizes.layers},
        output=folder / "model",
        data={"train": folder / "train.jsonl"},
        steps=sizes.steps,
        dropout=DROPOUT,
        batch={"seconds": BATCH_SECONDS},
        runtime={"device": "cpu", "precision": sizes.precision, "workers": 1},
    )
    return json.loads((train(recipe, quiet=True) / "fangyan.json").read_bytes())["record"]["speed"]


def makers(folder: Path, rows: list[dict], sizes: argparse.Namespace) -> dict:
    """Their package has no attention loss, so that is added here from their decoder's logits."""
    package = dolphin.import_package()
    layout = dolphin.write_checkpoint(folder / "layout")
    config = yaml.safe_load((layout / "train.yaml").read_bytes())
    config["output_dim"], config["cmvn_conf"]["cmvn_file"] = SPECIALS + CHARACTERS, layout / "global_cmvn"
    stack = {"linear_units": 4 * sizes.width, "num_blocks": sizes.layers, "dropout_rate": DROPOUT}
    config["decoder_conf"] = config["decoder_conf"] | stack
    config["encoder_conf"] |= stack | {"output_size": sizes.width, "cgmlp_linear_units": 4 * sizes.width}
    model = package.init_speech_model(config).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)

    def collate(batch):
        features = package.extract_feats(
            [torch.from_numpy(read_wav(r["audio"]))[None] for r in batch], config
        )
        texts = [torch.tensor([ord(each) - 0x4E00 + SPECIALS for each in row["text"]]) for row in batch]
        return features["feats"], features["feats_lengths"], texts

    size = round(BATCH_SECONDS / np.mean([row["duration"] for row in rows]))
    loader = torch.utils.data.DataLoader(rows, size, shuffle=True, num_workers=1, collate_fn=collate)
    prefix, end = torch.tensor([2, 5, 7, 4, 88]), torch.tensor([3])
    heard = padded = waiting = 0.0
    start = ready = time.perf_counter()
    for features, frames, texts in islice(chain.from_iterable(repeat(loader)), sizes.steps):
        waiting += time.perf_counter() - ready
        lengths = torch.tensor([len(text) for text in texts])
        inputs = pad_sequence([torch.cat([prefix, text]) for text in texts], True)
        targets = pad_sequence([torch.cat([prefix[1:], text, end]) for text in texts], True, -100)
        with torch.autocast("cpu", enabled=sizes.precision == "bfloat16"):
            encoded, mask = model.encoder(features, frames)
            ctc, _ = model.ctc(encoded, mask.sum((1, 2)), pad_sequence(texts, True), lengths)
            logits = model.decoder(encoded, mask, inputs, lengths + len(prefix))[0]
            attention = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), label_smoothing=0.1)
        (0.3 * ctc + 0.7 * attention).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimizer.step()
        optimizer.zero_grad()
        heard, padded = heard + int(frames.sum()) / 100, padded + features[..., 0].numel() / 100
        ready = time.perf_counter()
    return {
        "audio_seconds_per_second": heard / (ready - start),
        "padding_share": 1 - heard / padded,
        "data_wait_share": waiting / (ready - start),
    }


def measure(side, folder: Path, rows: list[dict], sizes: argparse.Namespace) -> dict:
    multiprocessing.set_start_method("fork", force=True)  # For the loading workers, as in a plain script.
    torch.set_num_threads(sizes.threads)
    torch.manual_seed(0)
    return side(folder, rows, sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"steps": 40, "threads": 2, "width": 128, "layers": 4, "clips": 1000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    sizes = parser.parse_args()
    print("| Side | Seconds of audio a second | Padding | Waiting for data |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        rows = write_corpus(Path(folder), sizes.clips)
        for name, side in {"Makers' module": makers, "fangyan": ours}.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                rate, padding, wait = (
                    process.submit(measure, side, Path(folder), rows, sizes).result().values()
                )
            print(f"| {name} | {rate:.0f} | {padding:.1%} | {wait:.1%} |", flush=True)


if __name__ == "__main__":
    main()
