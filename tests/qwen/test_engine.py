import json
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch

from fangyan.dialects import CHALLENGE_LABELS
from fangyan.errors import ModelError, UsageError
from fangyan.hotwords.phrases import Hotwords
from fangyan.qwen import engine as engine_module
from fangyan.recognition.decoded import Named
from fangyan.recognition.options import Options
from fangyan.search.loops import is_looping
from tests.media import write_media

OK = ("o", "k", "<|im_end|>")


@pytest.fixture
def clips(speech, monkeypatch):
    monkeypatch.setattr(engine_module, "_TOKENS_PER_SECOND", 4)  # Random weights seldom end a text.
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
    engine = recognizer(scripted("shan3xi")).engine
    own, same, other = (
        engine.decode(clips[1:2], Options(dialect=label))[0] for label in (None, "shan3xi", "wuhan")
    )
    assert own == same
    assert other.hypothesis != own.hypothesis


@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_a_clip_gives_the_same_alone_and_in_a_batch(scripted, recognizer, clips, precision):
    engine = recognizer(scripted("shan3xi"), precision).engine
    together = engine.decode(clips, Options())
    alone = [engine.decode([clip], Options())[0] for clip in clips]
    assert [each.pieces for each in together] == [each.pieces for each in alone]
    assert len({each.hypothesis.tokens for each in together}) == len(clips)
    assert engine.name_dialects(clips, Options()) == [Named(each.dialect_probabilities) for each in alone]


@pytest.mark.parametrize(("opening", "challenge"), [("silence", False), ("chinese", True)])
def test_no_dialect_is_named_where_transcribing_gives_none(scripted, recognizer, clips, opening, challenge):
    engine = recognizer(scripted(opening, OK)).engine
    assert engine.name_dialects(clips[:1], Options(challenge=challenge)) == [Named(None)]


def test_a_watcher_sees_each_stretch_encoded_once(scripted, recognizer, clips):
    engine, seen = recognizer(scripted("chinese", ("h", "a", "h"))).engine, []

    @contextmanager
    def watch(indices):
        with engine.network.model.audio_tower.register_forward_hook(lambda *_: seen.extend(indices)):
            yield

    engine.decode(clips, Options(hotwords=Hotwords.of(["ha"])), watch)
    assert sorted(seen) == [0, 1, 2, 3]


def test_padding_as_on_a_gpu_changes_nothing(tiny, recognizer, clips):
    engine = recognizer(tiny("qwen")).engine
    padding = replace(engine, placement=replace(engine.placement, pads=True))
    for padded, plain in zip(padding.decode(clips, Options()), engine.decode(clips, Options()), strict=True):
        assert padded.pieces == plain.pieces
        assert padded.hypothesis.score == pytest.approx(plain.hypothesis.score, abs=1e-3)
        assert padded.dialect_probabilities == pytest.approx(plain.dialect_probabilities, abs=1e-4)


def test_a_loop_is_broken(scripted, recognizer, speech):
    engine = recognizer(scripted("chinese", ("h", "a", "h"))).engine
    [decoded] = engine.decode([speech[:8000]], Options())
    tokens = decoded.hypothesis.tokens
    assert b"".join(decoded.pieces).startswith(b"haha")
    assert not any(is_looping(tokens[:end]) for end in range(len(tokens) + 1))


def test_overflow_is_an_error_and_not_text(scripted, recognizer, speech):
    model = recognizer(scripted("chinese", OK))
    hook = model.engine.network.lm_head.register_forward_hook(lambda *call: call[-1] * torch.inf)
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
    monkeypatch.setattr(engine_module, "LANGUAGE_NAMES", {"xx": "wu"})  # A name that the tokenizer holds.
    engine = replace(recognizer(scripted("other", OK)).engine)
    [heard], [forced] = (engine.decode(clips[1:2], Options(language=each)) for each in ("auto", "zh"))
    assert (heard.language, heard.text, heard.dialect_probabilities) == ("xx", "ok", None)
    assert forced.language in ("zh", "yue") and forced.dialect_probabilities


def test_a_prompt_reaches_the_model(scripted, recognizer, clips):
    engine = recognizer(scripted("shan3xi")).engine
    [plain], [steered] = (engine.decode(clips[1:2], Options(prompt=each)) for each in (None, "一二三"))
    assert steered.prompt == "一二三" and steered.hypothesis != plain.hypothesis
