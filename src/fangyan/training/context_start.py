"""First weights for a new hotword module.

From random ones, a module learns next to nothing in thousands of steps: it must find a frame's phrase and
what to add for it at once. These already do both, roughly. A phrase's vector is the sum of its tokens' rows
in the CTC head; a frame attends to the vector that it resembles, and adding that raises those tokens.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from fangyan.nn.config import NetworkConfig
from fangyan.nn.context import ContextModule

_NOISE = 0.1  # What remains of the random weights, so that every path can learn.
_LINEAR = 0.3  # Inputs this small pass through a tanh nearly unchanged.
_SHUT, _OPEN = -3.0, 3.0
_SHARPNESS, _STRENGTH = 5.0, 0.3


@torch.no_grad()
def fresh_context(config: NetworkConfig, state: dict[str, Tensor]) -> dict[str, Tensor]:
    assert config.context is not None
    width = config.encoder.width
    module, same = ContextModule(config.context, config.vocabulary, width), torch.eye(width)
    for name, parameter in module.named_parameters():
        if "norm" not in name:
            parameter.mul_(_NOISE)
    rows = state["ctc.weight"]
    module.embedding.weight.copy_(F.layer_norm(rows - rows.mean(0), [width]))

    # Going forward, the lower layers hand each token on, and the top one adds them up in its cell.
    for layer in range(config.context.layers):
        gates = module.reader.get_parameter(f"bias_ih_l{layer}").view(4, width)
        remembers = _OPEN if layer == config.context.layers - 1 else _SHUT
        gates += torch.tensor([[_OPEN], [remembers], [0], [_OPEN]])  # Input, forget, cell, output.
        cell = module.reader.get_parameter(f"weight_ih_l{layer}")[2 * width : 3 * width, :width]
        cell += same * (1 if layer else _LINEAR)
    module.summary.weight[:, 3 * width :] += same

    loudness = float(state["encoder.norm.weight"].square().mean().sqrt())
    module.query.weight.add_(same * _SHARPNESS / loudness)
    module.key_value.weight.add_(same.repeat(2, 1))
    module.out.weight.add_(same)
    module.mix.weight.add_(same).mul_(_STRENGTH * loudness)
    module.norm.weight.fill_(loudness)
    return {f"context.{name}": tensor for name, tensor in module.state_dict().items()}
