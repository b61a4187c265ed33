import json

import numpy as np
import pytest
import torch

import fangyan
from fangyan.corpus.hotwords import Hotwords
from fangyan.dialects import CHALLENGE_LABELS
from fangyan.errors import ModelError, UsageError
from fangyan.models.interface import DialectResult
from fangyan.models.qwen import model as model_module
from fangyan.options import Options
from fangyan.recognition.decoding import decode
from fangyan.search.loops import is_looping
from tests.media import write_media
from tests.models.running import classified, placed

OK = ("o", "k", "<|im_end|>")


@pytest.fixture
def clips(speech, monkeypatch):
    monkeypatch.setattr(model_module, "_TOKENS_PER_SECOND", 4)  # Random weights seldom end a text.
    return [speech[:1600], speech[:40000], speech[5000:21000], speech[9000:30011]]


@pytest.fixture(scope="module")
def word(speech, tmp_path_factory):
    """So short that "ok" can be all that was said."""
    return write_media(tmp_path_factory.mktemp("word") / "word.wav", speech[:14_000])


def test_the_baseline_is_known_by_what_it_writes(scripted, recognizer, word):
    model = recognizer(scripted("shan3xi", OK))
    transcript = model.transcribe(word)
    assert model.dialects == CHALLENGE_LABELS
    assert (transcript.dialect, transcript.text) == ("shan3xi", "ok")
    assert transcript.dialect_probabilities["shan3xi"] > 0.99
    assert sum(transcript.dialect_probabilities.values()) == pytest.approx(1, abs=1e-4)
    assert transcript.segments[0].words == ()


@pytest.mark.parametrize(("language", "in_challenge"), [("chinese", None), ("cantonese", "cantonese")])
def test_a_stock_model_gets_no_label_that_it_never_learnt(scripted, recognizer, word, language, in_challenge):
    model = recognizer(scripted(language, OK))
    assert model.dialects == ("chinese", "cantonese")
    assert model.transcribe(word).dialect == language
    transcript = model.transcribe(word, challenge=True)
    assert (transcript.dialect, transcript.text) == (in_challenge, "ok")
    with pytest.raises(UsageError, match="no label for sichuan"):
        model.transcribe(word, dialect="sichuan")


def test_the_models_verdict_of_silence_holds_unless_a_dialect_is_forced(scripted, recognizer, word):
    model = recognizer(scripted("silence", OK))
    assert model.transcribe(word).segments == ()
    assert model.transcribe(word, dialect="粤语").text == "ok"


def test_a_forced_label_is_fed_to_the_model(scripted, recognizer, clips):
    model = recognizer(scripted("shan3xi")).model
    own, same, other = (
        decode(model, clips[1:2], Options(dialect=label))[0] for label in (None, "shan3xi", "wuhan")
    )
    assert own == same
    assert other.hypothesis != own.hypothesis


@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_a_clip_gives_the_same_alone_and_in_a_batch(scripted, recognizer, clips, precision):
    model = recognizer(scripted("shan3xi"), precision).model
    together = decode(model, clips, Options())
    alone = [decode(model, [clip], Options())[0] for clip in clips]
    assert [each.pieces for each in together] == [each.pieces for each in alone]
    assert len({each.hypothesis.tokens for each in together}) == len(clips)
    assert classified(model, clips, Options()) == [
        DialectResult(each.dialect_probabilities) for each in alone
    ]


@pytest.mark.parametrize(("opening", "challenge"), [("silence", False), ("chinese", True)])
def test_no_dialect_is_named_where_transcribing_gives_none(scripted, recognizer, clips, opening, challenge):
    model = recognizer(scripted(opening, OK)).model
    assert classified(model, clips[:1], Options(challenge=challenge)) == [DialectResult(None)]


def test_hotwords_cost_no_second_encoder_pass(scripted, recognizer, clips):
    model, passes = recognizer(scripted("chinese", ("o", "k", "<|im_end|>"))).model, []
    with model.network.model.audio_tower.register_forward_hook(lambda *_: passes.append(1)):
        results = decode(model, clips, Options(hotwords=Hotwords.of(["ok"])))
    assert len(passes) == len(clips) and {each.text for each in results} == {"ok"}


def test_padding_as_on_a_gpu_changes_nothing(tiny, recognizer, clips):
    model = recognizer(tiny("qwen")).model
    padding = placed(model, pads=True)
    for padded, plain in zip(decode(padding, clips, Options()), decode(model, clips, Options()), strict=True):
        assert padded.pieces == plain.pieces
        assert padded.hypothesis.score == pytest.approx(plain.hypothesis.score, abs=1e-3)
        assert padded.dialect_probabilities == pytest.approx(plain.dialect_probabilities, abs=1e-4)


def test_a_loop_is_broken(scripted, recognizer, speech):
    model = recognizer(scripted("chinese", ("h", "a", "h"))).model
    [decoded] = decode(model, [speech[:8000]], Options())
    tokens = decoded.hypothesis.tokens
    assert b"".join(decoded.pieces).startswith(b"haha")
    assert not any(is_looping(tokens[:end]) for end in range(len(tokens) + 1))


def test_overflow_is_an_error_and_not_text(scripted, recognizer, speech):
    model = recognizer(scripted("chinese", OK))
    hook = model.model.network.lm_head.register_forward_hook(lambda *call: call[-1] * torch.inf)
    with hook, pytest.raises(ModelError, match="overflowed"):
        model.transcribe(np.asarray(speech), 16000)


def test_searches_that_it_lacks_are_refused(scripted, recognizer, example):
    model = recognizer(scripted("chinese", OK))
    with pytest.raises(UsageError, match="greedily"):
        model.transcribe(example, beam=4)
    with pytest.raises(UsageError, match="no rescore search"):
        model.transcribe(example, search="rescore")


def test_the_command_transcribes_in_its_default_precision(scripted, cli, word):
    result = cli("transcribe", word, "--model", scripted("shan3xi", OK), "--format", "jsonl")
    row = json.loads(result.out)
    assert (result.status, row["dialect"], row["text"]) == (0, "shan3xi", "ok")


def test_another_language_is_written_after_its_own_opening(scripted, recognizer, clips, monkeypatch):
    monkeypatch.setattr(model_module, "LANGUAGE_NAMES", {"xx": "wu"})  # A name that the tokenizer holds.
    model = fangyan.load(scripted("other", OK), precision="float32").model
    [heard], [forced] = (decode(model, clips[1:2], Options(language=each)) for each in ("auto", "zh"))
    assert (heard.language, heard.text, heard.dialect_probabilities) == ("xx", "ok", None)
    assert forced.language in ("zh", "yue") and forced.dialect_probabilities


def test_a_prompt_reaches_the_model(scripted, recognizer, clips):
    model = recognizer(scripted("shan3xi")).model
    [plain], [steered] = (decode(model, clips[1:2], Options(prompt=each)) for each in (None, "一二三"))
    assert steered.prompt == "一二三" and steered.hypothesis != plain.hypothesis
