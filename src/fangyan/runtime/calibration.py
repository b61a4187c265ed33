"""Choosing the modules that may leave float32, by comparing both forms of a network on example speech.

Each linear layer is first judged by itself. The network is then judged end to end, since errors that are
small in every layer can add up, or be magnified by later layers.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fangyan.audio.pauses import pause_frames

# Errors of states are distances relative to how much the states vary. Those of distributions are total
# variation distances: the share of the probability that has moved. The limits lie a little above what the
# published Whispers show.
MAX_LAYER_ERROR = 0.08  # In three rows of four.
MAX_ROW_ERROR = 0.3
MAX_FRAME_ERROR = 0.4
MAX_MEAN_SHIFT, MAX_SHIFT = 0.15, 0.5
# A CTC head reads each frame by itself, whereas a decoder's attention averages over them. It also bears a
# few stray frames: an encoder may gather its own attention in some, and the least rounding moves them.
MAX_MEAN_ERROR_FOR_CTC, MAX_MEAN_ERROR_FOR_ATTENTION = 0.12, 0.18
STRAY_FRAMES = 0.02
_MARGIN = 0.75  # Of the limits, for a network that has once failed them: other speech will be harder on it.
_LEAST_SHARE = 0.2  # Of the modules. Fewer would gain little time, and still change the text.
_GROUPS = 16  # Of neighbouring modules. Each costs one run, and only if the network fails.


@dataclass(frozen=True)
class Outputs:
    """What a network makes of one clip."""

    frames: Tensor  # The encoder's `spoken_frames`.
    token_logits: Tensor | None  # (tokens, vocabulary)
    ctc_logits: Tensor | None = None  # (frames, vocabulary)


Probe = Callable[[], Outputs]  # Runs the network, with whichever modules it holds now, on one clip.


def spoken_frames(states: Tensor, samples: NDArray[np.float32], frame_seconds: float) -> Tensor:
    """An encoder's output (frames, width) without pauses and padding, which it uses as scratch space."""
    spoken = torch.from_numpy(~pause_frames(samples, frame_seconds))[: len(states)]
    return states[: len(spoken)][spoken]


@torch.inference_mode()
def safe_replacements(
    network: nn.Module, replacements: Mapping[str, nn.Module], probes: Sequence[Probe]
) -> list[str]:
    """The names of the `replacements` with which the network still agrees with its float32 form.

    The first probe should be clean speech. The network is left as it was found.
    """
    exact, names = _screen_layers(network, replacements, probes)

    def distance(chosen: Sequence[str], clip: int) -> float:
        with _replaced(network, {name: replacements[name] for name in chosen}):
            return disagreement(probes[clip](), exact[clip])

    distances = {clip: distance(names, clip) for clip in range(len(probes))}
    if not names or max(distances.values()) <= 1:
        return names
    hardest_first = sorted(distances, key=distances.__getitem__, reverse=True)
    size = math.ceil(len(names) / _GROUPS)
    groups = [names[start : start + size] for start in range(0, len(names), size)]
    groups.sort(key=partial(distance, clip=hardest_first[0]))

    def mildest(count: int) -> list[str]:
        return [name for group in groups[:count] for name in group]

    def disagrees(count: int) -> bool:
        return any(distance(mildest(count), clip) > _MARGIN for clip in hardest_first)

    # The count that a bisection ends on has been seen to agree, unless it is zero.
    count = bisect_left(range(1, len(groups)), True, key=disagrees)
    return mildest(count) if count >= _LEAST_SHARE * len(groups) else []


def disagreement(found: Outputs, exact: Outputs) -> float:
    """The greatest of the end-to-end errors, each as a multiple of its limit: up to 1 is agreement."""
    frames = _relative(*_errors_and_sizes(found.frames, exact.frames)).sort().values
    heads = [(found.token_logits, exact.token_logits), (found.ctc_logits, exact.ctc_logits)]
    shifts = [_shifts(ours, true) for ours, true in heads if ours is not None and true is not None]
    if exact.ctc_logits is not None:
        mean_limit = MAX_MEAN_ERROR_FOR_CTC
    else:
        frames = frames[: len(frames) - int(STRAY_FRAMES * len(frames))]
        mean_limit = MAX_MEAN_ERROR_FOR_ATTENTION
    multiples = [frames.mean() / mean_limit, frames.max() / MAX_FRAME_ERROR]
    for each in shifts:
        multiples += [each.mean() / MAX_MEAN_SHIFT, each.max() / MAX_SHIFT]
    return float(torch.stack(multiples).nan_to_num(math.inf).max())


def _screen_layers(
    network: nn.Module, replacements: Mapping[str, nn.Module], probes: Sequence[Probe]
) -> tuple[list[Outputs], list[str]]:
    """The probes' float32 outputs, and the replacements that are accurate enough by themselves."""
    exact: list[Outputs] = []
    measured: dict[tuple[str, int], list[Tensor]] = defaultdict(list)  # By layer and clip, for each call.

    def compare(name: str, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        found = replacements[name](*inputs)
        measured[name, len(exact)].append(_errors_and_sizes(found.flatten(0, -2), output.flatten(0, -2)))

    def is_accurate(name: str) -> bool:
        if (name, 0) not in measured:
            return False  # No probe reaches it, so nothing is known of it.
        clips = [torch.cat(measured[name, clip], dim=1) for clip in range(len(probes))]
        errors, sizes = clips[0]
        return float((errors / sizes).quantile(0.75)) <= MAX_LAYER_ERROR and all(
            _relative(*clip).max() <= MAX_ROW_ERROR for clip in clips
        )

    hooks = {
        name: layer.register_forward_hook(partial(compare, name))
        for name in replacements
        if isinstance(layer := network.get_submodule(name), nn.Linear)
    }
    for probe in probes:
        exact.append(probe())
    for hook in hooks.values():
        hook.remove()
    return exact, [name for name in replacements if name not in hooks or is_accurate(name)]


def _errors_and_sizes(found: Tensor, exact: Tensor) -> Tensor:
    """(2, rows): how far each row lies from its exact value, and how far that lies from the mean row."""
    # A constant part carries no information, and a huge one would hide the loss of everything else.
    sizes = (exact - exact.mean(0)).norm(dim=1).clamp_min(1e-12)
    return torch.stack([(found - exact).norm(dim=1), sizes])


def _relative(errors: Tensor, sizes: Tensor) -> Tensor:
    """Small rows count as rows of a usual size, or the worst would be whichever lies nearest the mean."""
    return errors / sizes.clamp_min(sizes.quantile(0.75))


def _shifts(found: Tensor, exact: Tensor) -> Tensor:
    return (found.softmax(-1) - exact.softmax(-1)).abs().sum(-1) / 2


@contextmanager
def _replaced(network: nn.Module, replacements: Mapping[str, nn.Module]) -> Iterator[None]:
    originals = {name: network.get_submodule(name) for name in replacements}
    for name, module in replacements.items():
        network.set_submodule(name, module)
    try:
        yield
    finally:
        for name, module in originals.items():
            network.set_submodule(name, module)
