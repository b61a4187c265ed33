"""Batching, precision and the guards, on tiny random models."""

from dataclasses import replace

import pytest
import torch

import fangyan
from fangyan.recognition import pipeline
from fangyan.recognition.decoding import decode
from fangyan.runtime import graphs
from fangyan.runtime.placement import choose_placement
from tests.media import write_media
from tests.models.running import encoded, placed

FAMILIES = ["dolphin", "firered", "whisper"]


@pytest.fixture(scope="module")
def clips(speech):
    return [speech[:20_000], speech, speech[9_000:50_123], speech[40_000:41_600]]


@pytest.mark.parametrize("precision", ["auto", "float32"])
@pytest.mark.parametrize(
    ("family", "search"), [*((family, None) for family in FAMILIES), ("dolphin", "attention")]
)
def test_t1_a_clip_is_the_same_alone_and_in_a_batch(tiny, clips, family, search, precision):
    model, options = (
        fangyan.load(tiny(family), device="cpu", precision=precision).model,
        fangyan.Options(search=search),
    )
    for samples, together in zip(clips, decode(model, clips, options), strict=True):
        [alone] = decode(model, [samples], options)
        assert together.hypothesis.tokens == alone.hypothesis.tokens
        assert together.hypothesis.score == pytest.approx(alone.hypothesis.score, abs=1e-3)


@pytest.mark.parametrize(("family", "variant"), [*((f, {}) for f in FAMILIES), ("dolphin", {"causal": True})])
def test_padded_batches_as_on_cuda_equal_single_clips(tiny, clips, family, variant):
    model = fangyan.load(tiny(family, **variant), device="cpu", precision="float32").model
    if family == "whisper":
        model.family.settings = replace(model.family.settings, padding_seconds=2)
    padding = placed(model, pads=True, accelerated=True)
    options = fangyan.Options()
    for padded, plain in zip(decode(padding, clips, options), decode(model, clips, options), strict=True):
        assert padded.hypothesis.tokens == plain.hypothesis.tokens
        assert padded.hypothesis.score == pytest.approx(plain.hypothesis.score, abs=1e-3)
        assert [time.start for time in padded.times or ()] == [time.start for time in plain.times or ()]


def test_fixed_steps_and_reading_ahead_change_no_result(tiny, speech, tmp_path, monkeypatch):
    monkeypatch.setattr(graphs, "_STEPS_AHEAD", 3)
    monkeypatch.setattr(pipeline.ReadAhead.fills, "__defaults__", (1,))
    plain = fangyan.load(tiny("firered"), device="cpu", precision="float32")
    ahead = fangyan.Recognizer(plain.name, placed(plain.model, pads=True, accelerated=True, batch_clips=6))
    paths = [write_media(tmp_path / f"{size}.wav", [speech[: 9000 * size]]) for size in range(2, 11)]
    paths.insert(3, tmp_path / "missing.wav")
    one, other = ([(row.text, row.error) for row in each.transcribe_many(paths)] for each in (plain, ahead))
    assert one == other and len(set(one)) > 4


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("family", FAMILIES)
def test_half_precision_runs_close_to_float32(tiny, speech, family, precision):
    recognizers = [fangyan.load(tiny(family), precision=each) for each in (precision, "float32")]
    half, full = (
        encoded(each.model, [each.model.family.features(speech, False)])[0][0] for each in recognizers
    )
    assert half.dtype == getattr(torch, precision)
    assert (half.float() - full).norm() / full.norm() < 0.1
    assert recognizers[0].transcribe(speech, 16_000).segments[0].words


@pytest.mark.parametrize("family", FAMILIES)
def test_t7_overflow_is_an_error(tiny, example, family):
    recognizer = fangyan.load(tiny(family), precision="float16")
    recognizer.model.network.encoder.stem.second.weight.mul_(1e6)
    with pytest.raises(fangyan.ModelError, match="overflowed in float16"):
        recognizer.transcribe(example)


def test_t7_an_overflow_spares_the_rest_of_the_batch(tiny, tmp_path, speech, example):
    recognizer = fangyan.load(tiny("firered"), device="cpu")
    short = write_media(tmp_path / "short.wav", speech[:30_000])
    expected = recognizer.transcribe(short).text
    recognizer.model.network.encoder.register_forward_hook(
        lambda _, inputs, output: (output[0] * (torch.inf if output[0].shape[1] > 100 else 1), output[1])
    )
    failed, spared = recognizer.transcribe_many([example, short])
    assert "overflowed" in failed.error and not failed.text
    assert (spared.error, spared.text) == (None, expected)


@pytest.mark.parametrize("period", [1, 5])
@pytest.mark.parametrize("family", ["firered", "whisper"])
def test_t4_a_stuck_decoder_is_stopped_and_tried_again(tiny, speech, family, period):
    model = fangyan.load(tiny(family), device="cpu").model
    phrase = [token for token in range(300, 400) if token not in model.family.rules.suppressed][:period]
    steps = []

    def stick(_, inputs, logits):
        logits[..., model.family.rules.end] = logits.max() + 5
        logits[..., phrase[len(steps) % period]] = logits.max() + 50
        steps.append(1)

    model.network.decoder.output.register_forward_hook(stick)
    [result] = decode(model, [speech], fangyan.Options(words=False))
    assert 0 < len(result.hypothesis.tokens) < 12
    assert 20 <= len(steps) < 50


def test_a_search_that_the_model_lacks_is_refused(tiny, example):
    with pytest.raises(fangyan.UsageError, match="no ctc-greedy search"):
        fangyan.load(tiny("whisper")).transcribe(example, search="ctc-greedy")


def test_cuda_defaults_to_half_precision_and_padded_batches(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 5))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (16 << 30, 16 << 30))
    placement = choose_placement("auto", "auto")
    assert (placement.device.type, placement.dtype, placement.pads) == ("cuda", torch.float16, True)
