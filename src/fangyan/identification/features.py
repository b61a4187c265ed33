"""What the encoders heard in each clip's examples, kept on disk so that it is computed once."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor

from fangyan.audio import SAMPLE_RATE
from fangyan.corpus.clip import Clip
from fangyan.files import cache_folder
from fangyan.identification.encoders import hear, pool
from fangyan.identification.examples import Example, Kind, make_examples, read_segments
from fangyan.identification.stored import Source
from fangyan.models.digests import file_digest
from fangyan.models.interface import SpeechModel
from fangyan.runtime.placement import Placement
from fangyan.runtime.tensor_cache import CACHE_ERRORS, open_tensors, write_tensors

FORMAT = 2  # Part of the cache key: raise it when the examples or their pooling change.
_EXAMPLES_AT_ONCE = 32  # Bounds the memory that a long clip takes.


@dataclass(frozen=True)
class Extractor:
    source: Source  # With every layer that may be chosen.
    placement: Placement
    load: Callable[[Placement], SpeechModel]  # Not called while the cache has everything.
    pooled: bool  # False: each example keeps its steps in time.

    @cached_property
    def encoder(self) -> SpeechModel:
        return self.load(self.placement)

    def path(self, clip: Clip, audio_digest: str, views: int) -> Path:
        model = (self.source.digest, self.source.layers, self.placement.precision, self.placement.device.type)
        identity = (FORMAT, model, self.pooled, audio_digest, clip.start, clip.end, clip.channel, views)
        key = hashlib.sha256(repr(identity).encode()).hexdigest()
        return cache_folder() / "features" / key[:2] / f"{key}.safetensors"

    @torch.inference_mode()
    def write(self, examples: Sequence[Example], path: Path) -> None:
        tensors, seconds = {"kinds": torch.tensor([kind for kind, _ in examples], dtype=torch.long)}, []
        for first in range(0, len(examples), _EXAMPLES_AT_ONCE):
            speech = [make() for _, make in examples[first : first + _EXAMPLES_AT_ONCE]]
            seconds += [len(samples) / SAMPLE_RATE for samples in speech]
            for number, heard in enumerate(hear(self.encoder, speech, self.source.layers), first):
                steps = torch.stack([heard[layer] for layer in self.source.layers])
                tensors[str(number)] = (pool(steps) if self.pooled else steps).half().cpu()
        write_tensors(path, tensors | {"seconds": torch.tensor(seconds)})


@dataclass(frozen=True, slots=True)
class Cached:
    """One clip's examples, in files that `extract` has checked. Silence has none."""

    clip: Clip
    kinds: list[Kind]
    seconds: list[float]
    paths: list[Path]  # For each encoder.

    def read(self, encoder: int, examples: Sequence[int]) -> list[Tensor]:
        """In half precision: each (layers, width) if pooled, and otherwise (layers, time, width)."""
        with safe_open(self.paths[encoder], "pt", backend="pread") as file:
            return [file.get_tensor(str(number)) for number in examples]


def extract(clip: Clip, views: int, extractors: Sequence[Extractor]) -> Cached:
    """Raises `AudioError` for a clip that cannot be read."""
    examples = None
    try:
        digest = file_digest(clip.audio or Path())
    except OSError:
        read_segments(clip)  # Names the cause in the same words as every other command.
        raise
    paths = [extractor.path(clip, digest, views) for extractor in extractors]
    for extractor, path in zip(extractors, paths, strict=True):
        # Whatever is wrong with a cached file, it can be made again.
        with suppress(*CACHE_ERRORS), open_tensors(path):
            continue
        if examples is None:
            examples = make_examples(read_segments(clip), views)
        extractor.write(examples, path)
    with safe_open(paths[0], "pt", backend="pread") as file:
        kinds, seconds = (file.get_tensor(name).tolist() for name in ("kinds", "seconds"))
    return Cached(clip, list(map(Kind, kinds)), seconds, paths)
