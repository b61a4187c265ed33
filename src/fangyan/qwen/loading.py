"""From a Qwen3-ASR folder to its engine."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from fangyan.audio import SAMPLE_RATE
from fangyan.models.digests import file_digest
from fangyan.models.family import Samples
from fangyan.qwen.checkpoint import QwenCheckpoint
from fangyan.qwen.engine import QwenEngine, probe_replies
from fangyan.qwen.network import QwenNetwork, embed, empty_network, features, reply_logits
from fangyan.qwen.prompt import Prompt
from fangyan.runtime.calibration import Outputs, Probe, spoken_frames
from fangyan.runtime.kernels import best_kernel
from fangyan.runtime.placement import Placement
from fangyan.runtime.prepare import int8_module

# Long enough that text, and not only audio, decides which layers of the language model may run in int8.
_EXAMPLE_TEXT = (
    "今天天气很好，我们一起去公园散步吧。晚上想吃点儿啥子？火锅、面条还是饺子都要得。"
    "佢哋听日朝早八点半喺火车站等你，唔好迟到。The meeting starts at nine."
)


def load_qwen(folder: Path, placement: Placement, clips: Sequence[Samples]) -> QwenEngine:
    """int8 is checked on `clips` of Chinese speech. On the first, a model shows whether it writes labels."""
    checkpoint = QwenCheckpoint(folder)
    prompt = checkpoint.prompt

    def probes(network: QwenNetwork) -> list[Probe]:
        return [partial(probe_outputs, network, prompt, clip) for clip in clips]

    if placement.precision == "int8" and (kernel := best_kernel()):
        identity = " ".join(["qwen3-asr", *map(file_digest, checkpoint.files)])
        empty = partial(empty_network, checkpoint.config)
        network = int8_module(identity, empty, checkpoint.load, probes, kernel)
    else:
        network = checkpoint.load(placement.dtype).to(placement.device)
    replies = checkpoint.replies or probe_replies(network, prompt, clips[0])
    return QwenEngine(prompt, replies, network, placement)


def probe_outputs(network: QwenNetwork, prompt: Prompt, samples: Samples) -> Outputs:
    """What the network makes of a clip, when it is given a fixed reply."""
    reply = (*prompt.opening("Chinese"), *prompt.encode(_EXAMPLE_TEXT))
    after = prompt.after_audio + reply
    [inputs] = embed(network, prompt.before_audio, [features(samples)], [after])
    audio = inputs[len(prompt.before_audio) : -len(after)]
    frames = spoken_frames(audio, samples, len(samples) / SAMPLE_RATE / len(audio))
    return Outputs(frames, reply_logits(network, [inputs], [len(reply)]))
