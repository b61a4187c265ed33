"""The layouts in which people publish fine-tuned Whispers."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import fangyan
from fangyan.models.checkpoint import save_stored
from fangyan.models.family import Request
from fangyan.models.registry import open_checkpoint
from fangyan.recognition.decoding import decode


@pytest.fixture
def folder(tiny, tmp_path):
    return shutil.copytree(tiny("whisper"), tmp_path / "model")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def older_tokenizer(folder):
    whole = json.loads((folder / "tokenizer.json").read_bytes())
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.json").write_text(json.dumps(whole["model"]["vocab"]))
    merges = "".join(f"{left} {right}\n" for left, right in whole["model"]["merges"])
    (folder / "merges.txt").write_text(f"#version: 0.2\n{merges}", "utf-8")
    added = {each["content"]: each["id"] for each in whole["added_tokens"]}
    (folder / "added_tokens.json").write_text(json.dumps(added))


def no_generation_settings(folder):
    edit(folder / "config.json", **json.loads((folder / "generation_config.json").read_bytes()))
    (folder / "generation_config.json").unlink()


def take_weights(folder):
    state = {key: each.clone() for key, each in load_file(folder / "model.safetensors").items()}
    (folder / "model.safetensors").unlink()
    return state


def pickled(folder):
    state = take_weights(folder)
    torch.save(
        state | {"proj_out.weight": state["model.decoder.embed_tokens.weight"]}, folder / "pytorch_model.bin"
    )


def sharded(folder):
    state = take_weights(folder)
    shards = {key: f"model-{1 + number % 2}-of-2.safetensors" for number, key in enumerate(state)}
    for name in set(shards.values()):
        save_file({key: state[key] for key in state if shards[key] == name}, folder / name)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))


@pytest.mark.parametrize("change", [older_tokenizer, no_generation_settings, pickled, sharded])
def test_every_layout_gives_the_same_result_and_can_be_stored(tiny, folder, speech, tmp_path, change):
    def heard(path):
        model = fangyan.load(path, precision="float32").model
        return decode(model, [speech[:16_000]], fangyan.Options(language="zh", prompt="你好", beam=1))

    change(folder)
    checkpoint = open_checkpoint(folder)
    save_stored(tmp_path / "stored", checkpoint.family, checkpoint.read(), {})
    assert heard(folder) == heard(tmp_path / "stored") == heard(tiny("whisper"))


@pytest.mark.parametrize(
    ("settings", "asked", "tokens"),
    [
        ({"language": "japanese"}, "auto", "ja transcribe"),
        ({"language": "<|ja|>"}, "zh", "zh transcribe"),
        ({"language": "chinese"}, "yue", "zh transcribe"),
        ({"forced": "de"}, "auto", "de transcribe"),
        ({"is_multilingual": False}, "auto", ""),
    ],
)
def test_a_fine_tuned_model_keeps_its_language(folder, speech, settings, asked, tokens):
    if "forced" in settings:
        settings = {"forced_decoder_ids": [[1, open_checkpoint(folder).family.vocabulary.id("<|de|>")]]}
    edit(folder / "generation_config.json", **settings)
    family = open_checkpoint(folder).family
    [prefix] = family.build_prefix(None, None, [Request(speech, language=asked)])
    assert [family.vocabulary.names[each][2:-2] for each in prefix.tokens[1:-1]] == tokens.split()
