"""Random models, changed so that int8 harms them in ways that no layer's usual error shows."""

import math

import numpy as np
import pytest
import torch

import fangyan
from fangyan.audio import effects
from fangyan.models.checkpoint import save_stored
from fangyan.models.example import calibration_clips, example_speech
from fangyan.runtime import calibration
from fangyan.runtime.calibration import Outputs, disagreement
from fangyan.runtime.int8 import Int8Linear
from fangyan.runtime.kernels import best_kernel

pytestmark = pytest.mark.skipif(not best_kernel(), reason="int8 needs an x86 processor with AVX2")

FAMILIES = ["dolphin", "firered", "whisper", "qwen"]
HUGE = 2.0**12


@torch.inference_mode()
def outputs(model, samples, tokens):
    return model.outputs(samples, *tokens)


def tokens_of(model):
    """What a probe feeds the decoder, in a tuple that is empty for a model with a fixed text."""
    return model.probes([example_speech()])[0].args[1:]


class Model:
    def __init__(self, family, source, scratch):
        self.family, self.source, self.scratch = family, source, scratch
        self.model = fangyan.load(source, device="cpu", precision="float32").model
        self.network, self.tokens = self.model.network, tokens_of(self.model)

    def feed_forward(self):
        """The names of the two layers of the encoder's last feed-forward module."""
        if self.family == "qwen":
            return "model.audio_tower.layers.0.fc1", "model.audio_tower.layers.0.fc2"
        module = "feed_forward" if self.family == "whisper" else "after"
        return f"encoder.blocks.1.{module}.up", f"encoder.blocks.1.{module}.down"

    def normed_layers(self):
        """Each layer that reads a norm, with that norm: in the encoder, and in Qwen's language model."""
        if self.family == "qwen":
            for block in self.network.model.audio_tower.layers:
                yield block.self_attn_layer_norm, block.self_attn.q_proj
                yield block.self_attn_layer_norm, block.self_attn.k_proj
                yield block.self_attn_layer_norm, block.self_attn.v_proj
            for block in self.network.model.language_model.layers:
                attention, mlp = block.self_attn, block.mlp
                for layer in (attention.q_proj, attention.k_proj, attention.v_proj):
                    yield block.input_layernorm, layer
                for layer in (mlp.gate_proj, mlp.up_proj):
                    yield block.post_attention_layernorm, layer
            return
        for module in self.network.encoder.modules():
            if layer := getattr(module, "up", None) or getattr(module, "qkv", None):
                yield module.norm, layer

    def inputs(self, layer, samples):
        seen = []
        with layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].flatten(0, -2))):
            outputs(self.model, samples, self.tokens)
        return seen[-1].clone()

    def save(self):
        folder = self.scratch / "model"
        folder.mkdir()
        if self.family == "qwen":
            from fangyan.models.qwen.checkpoint import QwenCheckpoint

            QwenCheckpoint(self.source).save_adapted(
                folder, self.network.state_dict(), self.model.replies, {}
            )
        else:
            save_stored(folder, self.model.family, self.network.state_dict(), {})
        return folder


@pytest.fixture
def model(tiny, tmp_path):
    with torch.no_grad():
        yield lambda family: Model(family, tiny(family), tmp_path)


@pytest.fixture
def judge(tmp_path, monkeypatch):
    def judge(folder, samples, **limits):
        """How far int8 is from float32 on some speech, and the names of the layers that are in int8."""
        with monkeypatch.context() as patch:
            patch.setenv("FANGYAN_CACHE", str(tmp_path / f"cache{len(limits)}"))
            for name, limit in limits.items():
                patch.setattr(calibration, name, limit)
            rounded = fangyan.load(folder, device="cpu", precision="int8").model
        exact = fangyan.load(folder, device="cpu", precision="float32").model
        names = {name for name, each in rounded.network.named_modules() if isinstance(each, Int8Linear)}
        tokens = tokens_of(exact)
        return disagreement(outputs(rounded, samples, tokens), outputs(exact, samples, tokens)), names

    return judge


USUAL_ERRORS_ONLY = {"MAX_ROW_ERROR": math.inf, "disagreement": lambda found, exact: 0}


def other_speech(speech):
    return effects.change_speed(speech, 0.97)


def fire_on(model, direction, threshold):
    """A hidden unit that nothing reads becomes huge where the input passes a threshold in some direction."""
    up, down = map(model.network.get_submodule, model.feed_forward())
    up.weight[0], up.bias[0] = HUGE * direction, -HUGE * threshold
    down.weight[:, 0] = 0
    down.weight *= 4


@pytest.mark.parametrize("family", FAMILIES)
def test_outliers_in_rare_frames(model, judge, speech, family):
    model = model(family)
    up, down = model.feed_forward()
    layer = model.network.get_submodule(up)
    direction = layer.weight[1].clone()
    fire_on(model, direction, (model.inputs(layer, speech)[:290] @ direction).quantile(0.92))
    folder = model.save()

    harm, unguarded = judge(folder, other_speech(speech), **USUAL_ERRORS_ONLY)
    assert harm > 1.2 and down in unguarded
    harm, guarded = judge(folder, other_speech(speech))
    assert harm < 1 and unguarded - guarded == {down}
    # The end-to-end comparison finds it too, at the price of the layer's neighbours.
    harm, guarded = judge(folder, other_speech(speech), MAX_ROW_ERROR=math.inf)
    assert harm < 1 and down not in guarded and len(unguarded - guarded) <= 6


def test_outliers_that_only_the_telephone_brings(model, judge, speech):
    model = model("dolphin")
    up, down = model.feed_forward()
    layer = model.network.get_submodule(up)
    clean, narrow = (model.inputs(layer, clip) for clip in calibration_clips())
    direction = torch.linalg.solve(
        torch.cat([clean, narrow]).T.cov() + 1e-3 * torch.eye(64), narrow.mean(0) - clean.mean(0)
    )
    fire_on(model, direction, (clean @ direction).max() + 0.1)
    folder = model.save()
    call = effects.telephone(
        effects.add_noise(speech, effects.coloured_noise(len(speech), 1, np.random.default_rng(1)), 20)
    )
    assert judge(folder, speech, **USUAL_ERRORS_ONLY)[0] < 1 < judge(folder, call, **USUAL_ERRORS_ONLY)[0]
    harm, guarded = judge(folder, call)
    assert harm < 1 and down not in guarded


@pytest.mark.parametrize(("family", "gain"), [("dolphin", 2), ("firered", 2), ("whisper", 8), ("qwen", 3)])
def test_errors_that_add_up(model, judge, speech, family, gain):
    model = model(family)
    for norm, layer in model.normed_layers():
        # Large weights for an input that is always zero coarsen the others, to just within a layer's limit.
        for each in norm.parameters():
            each[0] = 0
        layer.weight *= gain
        inputs = model.inputs(layer, speech)
        varying = ((inputs - inputs.mean(0)) @ layer.weight.T).norm(dim=1)
        error_per_step = (inputs.norm(dim=1) / varying).quantile(0.75) * math.sqrt(layer.out_features / 12)
        layer.weight[:, 0] = 0.065 / error_per_step * best_kernel().weight_limit
    folder = model.save()

    harm, unguarded = judge(folder, other_speech(speech), **USUAL_ERRORS_ONLY)
    after, guarded = judge(folder, other_speech(speech))
    assert harm > 1.2
    assert after < 1 and len(unguarded) / 2 < len(guarded) < len(unguarded)


def test_a_stray_frame_is_allowed_only_where_no_ctc_head_reads_it():
    generator = torch.Generator().manual_seed(0)
    frames, logits = torch.randn(2, 100, 64, generator=generator)
    moved = frames.index_copy(0, torch.tensor([7]), -frames[7:8])
    assert disagreement(Outputs(moved, logits), Outputs(frames, logits)) == 0
    assert disagreement(Outputs(moved, logits, logits), Outputs(frames, logits, logits)) > 1
    assert disagreement(Outputs(frames, logits * math.nan), Outputs(frames, logits)) > 1
