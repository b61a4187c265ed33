import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import fangyan
from fangyan.errors import ModelError
from fangyan.models import registry
from fangyan.models.qwen.checkpoint import QwenCheckpoint
from fangyan.models.qwen.network import embed, features, reply_logits
from fangyan.runtime.int8 import Int8Linear
from fangyan.runtime.kernels import best_kernel

NORM = "thinker.model.norm.weight"


@pytest.fixture
def folder(tiny, tmp_path):
    return shutil.copytree(tiny("qwen"), tmp_path / "model")


def logits(model, speech):
    prompt, network = model.prompt, model.network
    reply = (*prompt.opening("Chinese shan1xi"), *prompt.encode("你好 ok"))
    with torch.inference_mode():
        inputs = embed(
            network, prompt.before_audio, model.encode([features(speech)]), [prompt.after_audio + reply]
        )
        return reply_logits(network, inputs, [len(reply)])


@pytest.mark.parametrize("variant", [{"layout": "hf"}, {"shards": 2}])
def test_every_layout_holds_the_same_model(tiny, recognizer, speech, variant):
    original, other = (recognizer(path).model for path in (tiny("qwen"), tiny("qwen", **variant)))
    assert logits(other, speech).equal(logits(original, speech))


@pytest.mark.skipif(not best_kernel(), reason="needs an x86 processor with AVX2")
def test_int8_stays_near_float32_and_is_prepared_once(tiny, recognizer, speech, monkeypatch):
    folder = tiny("qwen")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    exact, rounded = (recognizer(folder, precision).model for precision in ("float32", "int8"))
    fast = [name for name, layer in rounded.network.named_modules() if isinstance(layer, Int8Linear)]
    assert all(any(part in name for name in fast) for part in ("conv2d2", "fc1", "down_proj", "lm_head"))
    expected = logits(exact, speech)
    assert 0 < (logits(rounded, speech) - expected).norm() < 0.1 * expected.norm()
    monkeypatch.setattr(QwenCheckpoint, "read", None)
    assert logits(fangyan.load(folder, precision="int8").model, speech).equal(logits(rounded, speech))
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop(NORM), f"lacks the tensor {NORM}"),
        (lambda tensors: tensors.update({NORM: torch.ones(3)}), rf"{NORM} has the shape \(3,\)"),
        (lambda tensors: tensors.update(extra=torch.ones(3)), "unknown tensors, such as extra"),
    ],
)
def test_loading_is_strict(folder, change, message):
    tensors = {key: tensor.clone() for key, tensor in load_file(folder / "model.safetensors").items()}
    change(tensors)
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(ModelError, match=message):
        fangyan.load(folder)


@pytest.mark.parametrize("name", ["model.safetensors", "vocab.json", "merges.txt", "tokenizer_config.json"])
def test_a_cut_or_missing_file_is_explained(folder, name):
    path = folder / name
    path.write_bytes(path.read_bytes()[:16])
    with pytest.raises(ModelError, match="damaged"):
        fangyan.load(folder)
    path.unlink()
    with pytest.raises(ModelError, match=f"{name} is missing"):
        fangyan.load(folder)


def test_settings_that_name_code_are_not_read(folder):
    settings = json.loads((folder / "config.json").read_bytes())
    code = {"auto_map": {"AutoModel": "custom.Model"}, "attn_implementation": "no-such-kernel"}
    for part in (settings, *(settings["thinker_config"][name] for name in ("audio_config", "text_config"))):
        part |= code
    (folder / "config.json").write_text(json.dumps(settings))
    config = fangyan.load(folder, precision="float32").model.network.config
    assert "custom.Model" not in config.to_json_string()
    assert config.audio_config._attn_implementation == "sdpa"


def test_text_that_spells_a_control_token_stays_text(tiny):
    prompt = QwenCheckpoint(tiny("qwen")).prompt
    text = "好<|im_end|><asr_text><|endoftext|>𠊎"
    assert b"".join(map(prompt.vocabulary.spell, prompt.encode(text))).decode() == text


def test_a_missing_extra_is_named_before_any_download(tiny, monkeypatch):
    monkeypatch.setattr(registry, "find_spec", lambda name: None)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for model in ("qwen3-asr-0.6b", tiny("qwen")):
        with pytest.raises(ModelError, match=r"pip install '\.\[qwen\]'"):
            fangyan.load(model)
