"""From a Qwen3-ASR folder to its engine."""

from functools import partial
from pathlib import Path

from fangyan.models.digests import file_digest
from fangyan.models.family import Samples
from fangyan.qwen.checkpoint import QwenCheckpoint
from fangyan.qwen.engine import QwenEngine, probe_replies
from fangyan.qwen.network import QwenNetwork, embed, empty_network, features, reply_logits
from fangyan.qwen.prompt import Prompt
from fangyan.runtime.kernels import Kernel, best_kernel
from fangyan.runtime.placement import Placement
from fangyan.runtime.prepare import int8_module, module_errors

# Long enough that text, and not only audio, decides which layers of the language model may run in int8.
_EXAMPLE_TEXT = (
    "今天天气很好，我们一起去公园散步吧。晚上想吃点儿啥子？火锅、面条还是饺子都要得。"
    "佢哋听日朝早八点半喺火车站等你，唔好迟到。The meeting starts at nine."
)


def load_qwen(folder: Path, placement: Placement, example: Samples) -> QwenEngine:
    """`example` is Chinese speech, on which int8 is checked and a model shows whether it writes labels."""
    checkpoint = QwenCheckpoint(folder)
    prompt = checkpoint.prompt
    if placement.precision == "int8" and (kernel := best_kernel()):
        identity = " ".join(["qwen3-asr", *map(file_digest, checkpoint.files)])
        empty, measure = partial(empty_network, checkpoint.config), partial(_errors, prompt, example, kernel)
        network = int8_module(identity, empty, checkpoint.load, measure, kernel)
    else:
        network = checkpoint.load(placement.dtype).to(placement.device)
    replies = checkpoint.replies or probe_replies(network, prompt, example)
    return QwenEngine(prompt, replies, network, placement)


def _errors(prompt: Prompt, example: Samples, kernel: Kernel, network: QwenNetwork) -> dict[str, float]:
    reply = (*prompt.opening("Chinese"), *prompt.encode(_EXAMPLE_TEXT))

    def run() -> None:
        inputs = embed(network, prompt.before_audio, [features(example)], [prompt.after_audio + reply])
        reply_logits(network, inputs, [len(reply)])

    return module_errors(network, run, kernel)
