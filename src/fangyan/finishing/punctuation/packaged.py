"""The punctuation model that comes with fangyan, and its file."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from fangyan.errors import ModelError
from fangyan.finishing.punctuation.network import PunctuationNetwork
from fangyan.finishing.punctuation.tagger import in_windows
from fangyan.finishing.punctuation.tokens import MARKS
from fangyan.finishing.punctuation.vocabulary import EDGE, Vocabulary

PACKAGED = Path(__file__).parents[2] / "data" / "punctuation.safetensors"
FORMAT = "1"
_WINDOW, _CONTEXT = 200, 30  # The longest passage in training, and the overlap on each side of longer ones.


class LstmTagger:
    """A `Tagger` that runs a `PunctuationNetwork`."""

    def __init__(self, network: PunctuationNetwork, vocabulary: Vocabulary) -> None:
        self._network, self._vocabulary = network.eval(), vocabulary

    @torch.inference_mode()
    def __call__(self, tokens: Sequence[str]) -> Tensor:
        logits = in_windows(self._read, self._vocabulary.encode(tokens), _WINDOW, _CONTEXT)
        return F.pad(logits, (0, len(MARKS) - logits.shape[1]), value=-torch.inf)

    def _read(self, ids: list[int]) -> Tensor:
        return self._network(torch.tensor([[EDGE, *ids, EDGE]]))[0, 1:]


def open_packaged(path: Path = PACKAGED) -> LstmTagger:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ModelError(f"{path} is not a punctuation model of format {FORMAT}.")
            state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        with torch.random.fork_rng(
            devices=[]
        ):  # Its first weights are drawn without using the caller's seed.
            network = PunctuationNetwork(**json.loads(metadata["sizes"]))
        network.load_state_dict(state)
        return LstmTagger(network, Vocabulary(metadata["characters"]))
    except (OSError, SafetensorError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise ModelError(f"The punctuation model {path} is missing or damaged: {error}") from error


def save_packaged(
    path: Path, state: Mapping[str, Tensor], sizes: Mapping[str, int], characters: str, credit: str
) -> None:
    """Write a network's state in float16, with the `sizes` that it was built from."""
    tensors = {name: each.half() if each.is_floating_point() else each for name, each in state.items()}
    metadata = {"format": FORMAT, "sizes": json.dumps(sizes), "characters": characters, "credit": credit}
    save_file(tensors, path, metadata)
