"""From a model's name to a recogniser that is ready to run."""

from functools import partial
from importlib.resources import as_file, files
from pathlib import Path

import torch
from torch import Tensor

from fangyan.audio.decode import read_samples
from fangyan.errors import UsageError
from fangyan.models.catalogue import DEFAULT_MODEL, Entry, Hub
from fangyan.models.checkpoint import open_checkpoint
from fangyan.models.digests import file_digest
from fangyan.models.download import locate, resolve
from fangyan.models.family import Checkpoint, Family, Samples
from fangyan.nn.network import Network
from fangyan.qwen.detect import holds_qwen, require_transformers
from fangyan.recognition.decoded import SpeechEngine
from fangyan.recognition.engine import Engine
from fangyan.recognition.options import Device, Options, Precision, require_choice
from fangyan.recognition.recognizer import Recognizer
from fangyan.runtime.kernels import best_kernel
from fangyan.runtime.placement import Placement, choose_placement
from fangyan.runtime.prepare import int8_network


def load(
    model: str | Path = DEFAULT_MODEL,
    *,
    device: Device = "auto",
    precision: Precision = "auto",
    hub: Hub = "auto",
    threads: int | None = None,
) -> Recognizer:
    """Open a catalogue model, fetching it if need be, or the model in a folder.

    By default it runs in half precision on a CUDA device if there is one, and otherwise in int8 on the CPU.
    `threads` sets PyTorch's thread count, for the whole process.
    """
    require_choice("device", device, Device)
    require_choice("precision", precision, Precision)
    require_choice("hub", hub, Hub)
    if threads is not None:
        if threads < 1:
            raise UsageError(f"The number of threads must be at least 1, not {threads}.")
        torch.set_num_threads(threads)
    placement = choose_placement(device, precision)
    source = resolve(model)
    if isinstance(source, Entry) and source.family == "qwen":
        require_transformers()  # Before gigabytes are fetched.
    engine = _engine(locate(model, hub), placement)
    return Recognizer(source.name if isinstance(source, Entry) else str(model), engine)


def _engine(folder: Path, placement: Placement) -> SpeechEngine:
    if holds_qwen(folder):
        require_transformers()
        from fangyan.qwen.loading import load_qwen

        return load_qwen(folder, placement, example_speech())
    checkpoint = open_checkpoint(folder)
    return Engine(checkpoint.family, _network(checkpoint, placement), placement)


def example_speech() -> Samples:
    with as_file(files("fangyan") / "data" / "example.flac") as path:
        return read_samples(path)


def _network(checkpoint: Checkpoint, placement: Placement) -> Network:
    family = checkpoint.family

    def load_float() -> Network:
        return Network.from_state(family.config, checkpoint.read())

    if placement.precision == "int8" and (kernel := best_kernel()):
        identity = " ".join(map(file_digest, checkpoint.files))
        return int8_network(
            family.config, identity, load_float, partial(example_input, family, placement), kernel
        )
    return load_float().to(placement.device, placement.dtype)


def example_input(family: Family, placement: Placement, network: Network) -> tuple[Tensor, list[int]]:
    """The bundled clip's features and decoder tokens, on which int8 is compared with float32."""
    samples = example_speech()
    engine, features = Engine(family, network, placement), family.features(samples, full_window=False)
    [opening] = family.open(network.decoder, engine.encode([features])[1], None, always_chinese=True)
    quickest = Options(search="ctc-greedy" if family.config.ctc else None, beam=1, words=False)
    [heard] = engine.decode([samples], quickest)
    # A model may make nothing of synthetic speech, and the comparison needs tokens that differ.
    size = len(family.vocabulary)
    others = range(size // 2, size, max(1, size // 16))
    return features, [*opening.prefix, *heard.hypothesis.tokens[:40], *others]
