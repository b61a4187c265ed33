"""Identifying with a model's own labels."""

import json

import numpy as np
import pytest
import torch

import fangyan
from benchmarks.wav import write_wav
from fangyan.nn.decoder import Decoder
from tests.models.running import classified, encoded
from tests.oracles import firered_lid
from tests.oracles.fbank import kaldi_fbank


@pytest.fixture(scope="module")
def clips(speech):
    noisy = speech + np.random.default_rng(0).normal(0, 1e-3, len(speech)).astype(np.float32)
    return [noisy, *(noisy[start : start + 9_000 + start // 4] for start in range(0, 70_000, 10_000))]


@torch.inference_mode()
def test_firered_lid_matches_the_makers(tiny, clips):
    oracle = firered_lid.load(tiny("firered_lid"))
    model = fangyan.load(tiny("firered_lid"), device="cpu", precision="float32").model
    tokens = [firered_lid.TOKENS.index(name) for name in ("<sos>", "zh")]
    [states], cache = encoded(model, [kaldi_fbank(clips[0])])
    logits = model.network.decoder.output(model.network.decoder(torch.tensor([tokens]), cache))[0]
    assert (states - oracle.encode(clips[0])).abs().max() < 1e-3
    assert (logits.log_softmax(-1) - oracle.decoder_log_probs(clips[0], tokens)).abs().max() < 1e-3

    expected = list(map(oracle.label, clips))
    assert len(set(expected)) > 1
    assert [each.region for each in classified(model, clips, fangyan.Options())] == expected


def test_another_language_has_no_dialect_except_in_the_challenge(tiny, example):
    model = fangyan.load(tiny("firered_lid", language="en"), precision="float32")
    result = model.identify(example)
    assert (result.dialect, result.segments[0].region) == (None, "en")
    assert model.identify(example, challenge=True).dialect in ("cantonese", "changsha", "minnan", "wuyu")


def test_groups_keep_their_names_and_missing_labels_are_told(cli, tiny, example):
    done = cli("identify", example, "--model", tiny("firered_lid"), "--format", "jsonl")
    row = json.loads(done.out)
    assert done.status == 0
    assert {"xinan", "north", "cantonese", "wuyu"} < row["dialect_probabilities"].keys()
    assert row["text"] is None and row["segments"][0]["text"] is None
    assert "can never give these labels: anhui, chaoshan, dongbei" in done.err and "cantonese" not in done.err


def test_dolphin_gives_the_label_of_its_transcript_in_one_decoder_pass(tiny, example, calls):
    model = fangyan.load(tiny("dolphin"), precision="float32")
    expected, passes = model.transcribe(example), calls(Decoder)
    assert model.identify(example).dialect_probabilities == pytest.approx(expected.dialect_probabilities)
    assert len(passes) == 1


def test_qwen_names_the_dialect(tiny, example):
    result = fangyan.load(tiny("qwen"), precision="float32").identify(example)
    assert result.dialect_probabilities.keys() == {"chinese", "cantonese"} and result.text == ""


def test_silence_has_no_dialect_and_a_bad_file_spares_the_rest(cli, tiny, example, tmp_path):
    write_wav(tmp_path / "quiet.wav", np.zeros(16_000))
    done = cli("identify", tmp_path / "quiet.wav", tmp_path / "gone.wav", example, "--model", tiny("dolphin"))
    quiet, gone, spoken = (line.split("\t") for line in done.out.splitlines())
    assert done.status == 1 and "gone" in done.err
    assert quiet[1:] == gone[1:] == ["", ""] and 0 < float(spoken[2]) <= 1


def test_the_challenge_format_writes_labels_only(cli, tiny, example, tmp_path):
    assert (
        cli("identify", example, "--model", tiny("dolphin"), "--format", "challenge", "-o", tmp_path).status
        == 0
    )
    assert [path.name for path in tmp_path.iterdir()] == ["lid.jsonl"]
    assert json.loads((tmp_path / "lid.jsonl").read_text("utf-8")).keys() == {"key", "dialect"}


def test_models_refuse_what_they_cannot_do(cli, tiny, example):
    for command, model, message in [
        ("identify", "whisper-large-v3-turbo", "has no dialect labels"),
        ("identify", tiny("firered"), "has no dialect labels"),
        ("transcribe", "firered-lid", "writes no text"),
        ("transcribe", tiny("firered_lid"), "writes no text"),
    ]:
        done = cli(command, example, "--model", model, "--precision", "float32")
        assert (done.status, done.out) == (2, "") and message in done.err
