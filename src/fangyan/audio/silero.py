"""Silero's speech network, arranged to score all the frames of a block in one call."""

from functools import cache
from importlib.metadata import distribution

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

FRAME = 512  # Samples per decision: 32 ms.
CONTEXT = 64  # Samples of the frame before that each decision also sees.
_FFT = 256

State = tuple[Tensor, Tensor]


class SileroNetwork(nn.Module):
    """A spectrogram and four convolutions within each frame, then an LSTM across frames."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        # The published filters are a windowed Fourier basis, so the first one is the window.
        self.window = weights["stft_conv.weight"][0, 0].clone()
        self.convolutions = []
        steps = 4
        for number, stride in enumerate((1, 2, 2, 1), start=1):
            matrix, steps = _unroll(weights[f"conv{number}.weight"], steps, stride)
            self.convolutions.append((matrix, weights[f"conv{number}.bias"].repeat_interleave(steps)))
        with torch.random.fork_rng(devices=[]):  # Initialising must not disturb the caller's seed.
            self.lstm = nn.LSTM(128, 128)
        self.lstm.load_state_dict(
            {name: weights[f"lstm_cell.{name.removesuffix('_l0')}"] for name in self.lstm.state_dict()}
        )
        self.head = weights["final_conv.weight"][..., 0], weights["final_conv.bias"]

    @torch.inference_mode()
    def encode(self, frames: Tensor) -> Tensor:
        """(n, 128) features of (n, CONTEXT + FRAME) samples."""
        windows = F.pad(frames, (0, CONTEXT), mode="reflect").unfold(1, _FFT, _FFT // 2)
        parts = torch.view_as_real(torch.fft.rfft(windows * self.window)).square_()
        hidden = (parts[..., 0] + parts[..., 1]).sqrt_().transpose(1, 2).flatten(1)
        for matrix, bias in self.convolutions:
            hidden = torch.addmm(bias, hidden, matrix).relu_()
        return hidden

    @torch.inference_mode()
    def forward(self, features: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """Speech probabilities of consecutive frames' features, and the state to go on from."""
        hidden, next_state = self.lstm(features, state)
        return F.linear(hidden.relu(), *self.head).sigmoid()[:, 0], next_state


def _unroll(kernel: Tensor, steps: int, stride: int) -> tuple[Tensor, int]:
    """A convolution over so few steps runs faster as one matrix. Also gives the steps that come out."""
    channels = kernel.shape[1]
    impulses = torch.eye(channels * steps).view(-1, channels, steps)
    responses = F.conv1d(impulses, kernel, stride=stride, padding=1)
    return responses.flatten(1), responses.shape[-1]


@cache
def load_network() -> SileroNetwork:
    # Importing silero_vad would set torch's thread count to 1 for the whole process.
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k.safetensors")
    return SileroNetwork(load_file(str(path))).eval()
