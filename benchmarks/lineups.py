"""For each model: the sides to compare, and the files they need, built once in a cache folder."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from huggingface_hub import snapshot_download

from benchmarks.measure import Side
from tests.oracles import dolphin, firered, firered_lid


@dataclass(frozen=True)
class Lineup:
    sides: dict[str, Side]
    contests: dict[str, list[str]]  # Each of our sides, with the peers of which the faster counts.
    random_weights: bool
    on_request: tuple[str, ...] = ()  # Sides that run only when named.


def _cached(folder: Path, build: Callable[[Path], object]) -> Path:
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        partial.mkdir(parents=True, exist_ok=True)
        build(partial)
        partial.rename(folder)
    return folder


class _EncoderAndCtc(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.encoder, self.head = model.encoder, model.ctc.ctc_lo

    def forward(self, features, lengths):
        return self.head(self.encoder(features, lengths, decoding_chunk_size=-1)[0])


def _export_dolphin(checkpoint: Path, folder: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    exported = folder / "float32.onnx"
    torch.onnx.export(
        _EncoderAndCtc(dolphin.load(checkpoint).model).eval(),
        (torch.zeros(1, 100, 80), torch.tensor([100])),
        exported,
        input_names=["features", "lengths"],
        output_names=["logits"],
        dynamic_axes={"features": {1: "frames"}, "logits": {1: "encoded"}},
        opset_version=17,
        dynamo=False,
    )
    # ONNX Runtime's dynamic int8 convolutions are slower than its float32 ones.
    quantize_dynamic(exported, folder / "int8.onnx", op_types_to_quantize=["MatMul"])
    exported.unlink()
    shutil.copy(checkpoint / "units.txt", folder)


def _convert_whisper(checkpoint: str, folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    converter = TransformersConverter(checkpoint, copy_files=["tokenizer.json", "preprocessor_config.json"])
    converter.convert(str(folder), quantization="int8", force=True)


def _dolphin(cache: Path, tiny: bool) -> Lineup:
    size = "tiny" if tiny else "small"
    folder = _cached(
        cache / f"dolphin-{size}", lambda to: dolphin.write_checkpoint(to, size, hotword_module=True)
    )
    export = _cached(cache / f"dolphin-{size}-onnx", lambda to: _export_dolphin(folder, to))
    sides = {
        "fangyan": Side("ours", str(folder), {"steer": "ctc"}),
        "makers": Side("dolphin", str(folder), {"digest": dolphin.weights_digest(folder)}),
        "fangyan-ctc-greedy": Side("ours", str(folder), {"steer": "ctc", "search": "ctc-greedy"}),
        "onnxruntime-int8": Side("dolphin_onnx", str(export)),
    }
    return Lineup(sides, {"fangyan": ["makers"], "fangyan-ctc-greedy": ["onnxruntime-int8"]}, True)


def _firered(cache: Path, tiny: bool) -> Lineup:
    size = "tiny" if tiny else "full"
    folder = str(_cached(cache / f"firered-{size}", lambda to: firered.write_checkpoint(to, size)))
    sides = {
        "fangyan": Side("ours", folder, {"steer": "decoder", "end": firered.EOS}),
        "makers": Side("firered", folder),
    }
    return Lineup(sides, {"fangyan": ["makers"]}, True)


def _firered_lid(cache: Path, tiny: bool) -> Lineup:
    size = "tiny" if tiny else "full"
    folder = str(_cached(cache / f"firered-lid-{size}", lambda to: firered_lid.write_checkpoint(to, size)))
    sides = {"fangyan": Side("ours_identify", folder), "makers": Side("firered_lid", folder)}
    return Lineup(sides, {"fangyan": ["makers"]}, True)


def whisper_folders(name: str, cache: Path) -> tuple[str, str]:
    """The published model, and its conversion for faster-whisper."""
    folder = snapshot_download(f"openai/{name}", allow_patterns=["*.json", "merges.txt", "model.safetensors"])
    return folder, str(_cached(cache / f"{name}-ctranslate2", lambda to: _convert_whisper(folder, to)))


def _whisper(cache: Path, tiny: bool) -> Lineup:
    name = "whisper-tiny" if tiny else "whisper-small"
    folder, converted = whisper_folders(name, cache)
    variants = {
        "fangyan-float32": Side("ours", name, {"precision": "float32"}),
        "fangyan-full-window": Side("ours", name, {"full_window": True}),
        "fangyan-float32-full-window": Side("ours", name, {"precision": "float32", "full_window": True}),
    }
    peers = {
        "faster-whisper": Side("whisper_ctranslate2", converted),
        "faster-whisper-batched": Side("whisper_ctranslate2", converted, {"batched": True}),
    }
    sides = {
        "fangyan": Side("ours", name),
        **variants,
        **peers,
        "transformers": Side("whisper_transformers", folder, memory_only=True),
    }
    return Lineup(sides, {"fangyan": list(peers)}, False, tuple(variants))


LINEUPS = {
    "dolphin-cn-small": _dolphin,
    "firered-asr2-aed": _firered,
    "firered-lid": _firered_lid,
    "whisper-small": _whisper,
}
