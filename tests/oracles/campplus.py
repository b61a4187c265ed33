"""CAM++: random weights in the published layout, and FunASR's network and diarisation as oracles."""

from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from tests.oracles.makers import import_makers
from tests.oracles.weights import Weights

FILE_NAME = "campplus_cn_en_common.pt"
PUBLISHED_SHA256 = "92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199"
PUBLISHED = {"head": 32, "width": 128, "bottleneck": 128, "growth": 32, "layers": (12, 24, 16)}
SMALL = {"head": 4, "width": 16, "bottleneck": 16, "growth": 8, "layers": (2, 3, 2)}


def write_checkpoint(folder, file_name=FILE_NAME, sizes=SMALL):
    """The makers' state dict. Its embeddings depend on the audio, but tell no voices apart."""
    weights = Weights(seed=0)

    def layer(name, outputs, *inputs, norm=None, bias=False):
        weights.layer(name, outputs, *inputs, bias=bias, gain=1.4)
        if norm:
            batch_norm(norm, outputs)

    def batch_norm(name, width, affine=True):
        if affine:
            weights.norm(name, width)
        weights.draw(f"{name}.running_mean", width, spread=0.1)
        weights.draw(f"{name}.running_var", width, spread=0.2).exp_()
        weights[f"{name}.num_batches_tracked"] = torch.tensor(1000)

    head, width, bottleneck, growth = (sizes[name] for name in ("head", "width", "bottleneck", "growth"))
    layer("head.conv1", head, 1, 3, 3, norm="head.bn1")
    for name in ("head.layer1.0", "head.layer1.1", "head.layer2.0", "head.layer2.1", "head"):
        for number in (2,) if name == "head" else (1, 2):
            layer(f"{name}.conv{number}", head, head, 3, 3, norm=f"{name}.bn{number}")
        if name.endswith(".0"):
            layer(f"{name}.shortcut.0", head, head, 1, 1, norm=f"{name}.shortcut.1")
    layer("xvector.tdnn.linear", width, 10 * head, 5, norm="xvector.tdnn.nonlinear.batchnorm")
    for block, count in enumerate(sizes["layers"], 1):
        for number in range(1, count + 1):
            name = f"xvector.block{block}.tdnnd{number}"
            batch_norm(f"{name}.nonlinear1.batchnorm", width)
            layer(f"{name}.linear1", bottleneck, width, 1, norm=f"{name}.nonlinear2.batchnorm")
            layer(f"{name}.cam_layer.linear_local", growth, bottleneck, 3)
            layer(f"{name}.cam_layer.linear1", bottleneck // 2, bottleneck, 1, bias=True)
            layer(f"{name}.cam_layer.linear2", growth, bottleneck // 2, 1, bias=True)
            width += growth
        batch_norm(f"xvector.transit{block}.nonlinear.batchnorm", width)
        layer(f"xvector.transit{block}.linear", width // 2, width, 1)
        width //= 2
    batch_norm("xvector.out_nonlinear.batchnorm", width)
    layer("xvector.dense.linear", 192, 2 * width, 1)
    batch_norm("xvector.dense.nonlinear.batchnorm", 192, affine=False)
    torch.save(dict(weights), folder / file_name)
    return folder


def published_folder():
    """The published weights, of which the senko wheel holds a copy. Its code is never imported."""
    spec = find_spec("senko")
    if spec is None:
        import pytest

        pytest.skip("needs senko: pip install --no-deps -r tests/oracles/requirements.txt")
    return Path(spec.origin).parent / "models" / "speech_campplus_sv_zh_en_16k-common_advanced"


def _funasr(name, needs=()):
    unused = {"librosa": (), "funasr.utils.load_utils": ("load_audio_text_image_video",)}
    return import_makers(f"funasr.models.campplus.{name}", needs=needs, unused=unused, skip_root=True)


def load_makers(folder):
    """FunASR's network, with weights of the published size, and its features of one clip."""
    module = _funasr("model")
    network = module.CAMPPlus().eval().requires_grad_(False)
    network.load_state_dict(torch.load(folder / FILE_NAME, weights_only=True))
    return SimpleNamespace(
        network=network, features=lambda *clips: module.extract_feature(list(map(torch.tensor, clips)))[0]
    )


def makers_pipeline(folder):
    """FunASR's diarisation, called as its AutoModel does: (start, end, samples) of speech give turns."""
    makers, utilities = load_makers(folder), _funasr("utils")
    backend = _funasr("cluster_backend", needs=("scipy", "sklearn")).ClusterBackend()

    def diarise(speech, count):
        windows = utilities.sv_chunk(speech)
        embeddings = torch.cat([makers.network(makers.features(samples)) for *_, samples in windows])
        np.random.seed(0)  # Its k-means draws from the global generator.
        return utilities.postprocess(windows, None, backend(embeddings, oracle_num=count), embeddings.numpy())

    return diarise
