"""Real Whisper weights on synthetic speech, and random Dolphin and FireRed weights."""

import random
from itertools import pairwise

import numpy as np
import pytest
import torch

import fangyan
from fangyan.models.dolphin import PROMPT_BRACKETS
from fangyan.models.family import Request
from fangyan.nn.context import NO_PHRASE
from fangyan.recognition.decoding import decode
from fangyan.search.ctc import ctc_prefix_beam
from fangyan.text.normalise import normalise
from tests.media import silence, write_media
from tests.models.running import encoded
from tests.oracles import dolphin
from tests.oracles.vocabulary import CHARACTERS

SENTENCE = "今天天气很好我们一起去公园散步"
RESPELT = SENTENCE.replace("公园", "宫园")


def load(folder):
    return fangyan.load(folder, device="cpu", precision="float32")


def unspoken(count):
    rng, others = random.Random(0), sorted(set(CHARACTERS) - set(SENTENCE))
    return ["".join(rng.choices(others, k=rng.randint(2, 5))) for _ in range(count)]


def test_h1_a_hotword_applies_alone_in_a_batch_on_long_audio_and_in_a_stream(
    whisper, speech, example, tmp_path
):
    recognizer, hotwords = whisper("small"), fangyan.Hotwords.of({"宮園": 100})  # In the other script.
    long = write_media(tmp_path / "long.wav", [np.concatenate([speech, silence(28), speech])])
    results = recognizer.transcribe_many([example, long], hotwords=hotwords)
    assert [normalise(each.text) for each in results] == [RESPELT, 2 * RESPELT]
    stream = recognizer.stream(hotwords=hotwords)
    updates = [*stream.push(speech), *stream.finish()]
    assert normalise("".join(each.text for each in updates if each.final)) == RESPELT


def test_h4_a_long_list_adds_nothing_and_swallows_nothing(whisper, speech):
    hotwords = [*unspoken(10_000), "天气很好", "今天"]
    assert normalise(whisper("small").transcribe(speech, 16_000, hotwords=hotwords).text) == SENTENCE


def test_a3_silence_stays_empty(whisper):
    assert whisper("small").transcribe(silence(3), 16_000, hotwords={"解放碑": 100}).text == ""


@torch.inference_mode()
def rival(recognizer, speech, search=None):
    """A phrase that the model finds possible but does not write."""
    model = recognizer.model
    family, decoder = model.family, model.network.decoder
    [plain] = decode(model, [speech], fangyan.Options(search=search))
    [states], cache = encoded(model, [family.features(speech, False)])
    if (search or family.default_search) == "attention":
        first = plain.hypothesis.tokens[0]
        [opening] = family.build_prefix(decoder, cache, [Request(speech)])
        cache.length = 0
        logits = decoder.output(decoder(torch.tensor([[*opening.tokens, first]]), cache))[0, -1]
        others = [(first, token) for token in logits.topk(5).indices.tolist()]
    else:
        others = [each.tokens for each in ctc_prefix_beam(model.ctc_log_probs(states), 10)]
    pairs = (b"".join(map(family.vocabulary.spell, pair)) for each in others for pair in pairwise(each))
    return next(
        pair.decode() for pair in pairs if len(pair.decode()) == 2 and pair not in b"".join(plain.pieces)
    )


@pytest.mark.parametrize(
    ("family", "search"),
    [("dolphin", None), ("dolphin", "ctc-greedy"), ("dolphin", "attention"), ("firered", None)],
)
def test_a_weighty_phrase_is_written_by_every_search(tiny, speech, family, search):
    recognizer = load(tiny(family))
    phrase = rival(recognizer, speech, search)
    options = {"search": search, "detect_speech": False, "hotwords": {phrase: 100}}
    assert phrase in recognizer.transcribe(speech, 16_000, **options).text


def test_h2_a_phrase_that_cannot_be_written_is_named_and_the_others_apply(tiny, speech, caplog):
    recognizer = load(tiny("dolphin"))
    phrase = rival(recognizer, speech)
    options = {"detect_speech": False, "hotwords": fangyan.Hotwords.of({"饕餮山": 1, "廣州": 1, phrase: 100})}
    assert all(phrase in recognizer.transcribe(speech, 16_000, **options).text for _ in range(2))
    [message] = caplog.messages
    assert "饕餮山 (no 餮饕)" in message and "州" not in message


def test_the_command_reads_a_list_and_refuses_a_method_that_the_model_lacks(
    cli, tiny, example, speech, tmp_path
):
    phrase = rival(load(tiny("dolphin")), speech)
    (tmp_path / "list.txt").write_text(f"{phrase} 100\n", "utf-8")
    command = ["transcribe", example, "--model", tiny("dolphin"), "--no-detect-speech"]
    command += ["--precision", "float32", "--hotwords", tmp_path / "list.txt"]
    assert phrase in cli(*command).out
    refused = cli(*command, "--hotword-method", "encoder")
    assert refused.status == 2 and "graph" in refused.err


PHRASES = [[200, 201, 202], [150], [170, 171]]


@torch.inference_mode()
def test_encoder_biasing_equals_the_makers(tiny, speech):
    folder = tiny("dolphin", hotword_module=True)
    oracle, module = dolphin.load(folder), load(folder).model.network.context
    from dolphin.hotword import apply_deep_biasing

    states = oracle.encode(speech)[None]
    theirs, _ = apply_deep_biasing(states, None, oracle.model.context_module, PHRASES, deep_biasing_score=0.5)
    ours = module(states, module.embed([NO_PHRASE, *PHRASES]))
    assert (ours - theirs).abs().max() < 1e-4 < 0.1 < (ours - states).abs().max()


@pytest.mark.parametrize("methods", [("encoder",), ("prompt",), ("encoder", "prompt")])
def test_biased_rescoring_gives_the_makers_tokens_and_score(tiny, speech, methods):
    folder = tiny("dolphin", hotword_module=True, prompt=True)
    oracle, model = dolphin.load(folder), load(folder).model
    vocabulary = model.family.vocabulary
    [plain] = decode(model, [speech], fangyan.Options())
    hotwords = [rival(load(folder), speech)]
    phrase = vocabulary.encode(hotwords[0])
    [ours] = decode(model, [speech], fangyan.Options(hotwords=hotwords, hotword_methods=methods))
    assert abs(ours.hypothesis.score - plain.hypothesis.score) > 0.01
    switches = {"use_deep_biasing": "encoder" in methods, "use_prompt_hotword": "prompt" in methods}
    assert list(ours.hypothesis.tokens) == oracle.search(speech, hotwords=[phrase], **switches)
    if methods == ("prompt",):
        opening, closing = map(vocabulary.id, PROMPT_BRACKETS)
        prefix = [2, opening, *phrase, closing, 5, vocabulary.id(f"<{ours.region}>"), 4, 109]
        log_probs = oracle.decoder_log_probs(speech, [*prefix, *ours.hypothesis.tokens])[len(prefix) - 1 :]
        expected = log_probs[range(len(log_probs)), [*ours.hypothesis.tokens, 3]].sum()
        assert ours.hypothesis.score == pytest.approx(float(expected), abs=1e-3)
