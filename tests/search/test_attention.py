from dataclasses import replace

import pytest
import torch

import fangyan
from fangyan.nn.cache import KVCache
from fangyan.recognition.decoding import decode
from fangyan.search.beam import BeamRules, _Beam, attention_beam
from fangyan.search.hypothesis import Hypothesis
from fangyan.search.loops import is_looping
from fangyan.search.rescore import rescore
from tests.models.running import encoded


@pytest.fixture
def model(tiny):
    with torch.inference_mode():
        yield fangyan.load(tiny("dolphin"), device="cpu", precision="float32").model


def cache_for(model, *clips):
    return encoded(model, [model.family.features(samples, False) for samples in clips])[1]


def plain_score(model, samples, prefix, tokens):
    decoder = model.network.decoder
    log_probs = decoder.output(decoder(torch.tensor([[*prefix, *tokens]]), cache_for(model, samples)))[0]
    targets = [*tokens, model.family.rules.end]
    return float(log_probs.log_softmax(-1)[len(prefix) - 1 :][range(len(targets)), targets].sum())


def test_rescoring_a_tree_equals_scoring_each_candidate(model, speech):
    candidates = [(200, 201, 202), (200, 201), (200, 205, 202), (), (210,)]
    scores = {tokens: plain_score(model, speech, (2, 5), tokens) for tokens in candidates}
    while scores:
        hypotheses = [Hypothesis(tokens, 0) for tokens in scores]
        [best] = rescore(model.network.decoder, cache_for(model, speech), [(2, 5)], [hypotheses], end=3)
        assert best.score == pytest.approx(max(scores.values()), abs=1e-3)
        del scores[best.tokens]


def test_beam_scores_are_true_with_unequal_prefixes_and_a_growing_cache(model, speech, monkeypatch):
    monkeypatch.setattr(KVCache, "INITIAL_SLOTS", 1)
    clips, prefixes = [speech, speech[:30_000]], [(2, 5, 10, 4, 109), (2, 106, 107, 5, 12, 4, 109)]
    rules = replace(model.family.rules, width=4)
    found = attention_beam(model.network.decoder, cache_for(model, *clips), prefixes, [50, 50], rules)
    for samples, prefix, best in zip(clips, prefixes, found, strict=True):
        assert best.tokens
        assert best.score == pytest.approx(plain_score(model, samples, prefix, best.tokens), abs=1e-3)


@pytest.mark.parametrize(("least", "length"), [(2, 2), (3, 4)])
def test_an_ending_far_too_short_waits_for_a_leader_that_ranks_higher(least, length):
    rules = BeamRules(
        1, 0, length_penalty=float, refill=True, early_stopping=True, min_length=lambda limit: least
    )
    beam = _Beam(rules, 50, False, None)
    # After two tokens, ending is a little likelier than going on.
    steps = iter([{5: -1, 6: -9}, {6: -1, 7: -9}, {0: -0.6, 7: -0.8}, {8: -0.1, 9: -9}, {0: -0.1, 9: -9}])
    while beam.result is None:
        offer = next(steps)
        beam.advance([list(offer.values())], [list(offer)], None)
    assert beam.result.tokens == (5, 6, 7, 8)[:length]


@pytest.mark.parametrize("search", ["ctc-greedy", "ctc-beam", "rescore", "attention"])
def test_the_unknown_symbol_is_never_chosen(model, speech, search):
    unknown = model.family.vocabulary.id("<unk>")
    model.network.ctc.bias[unknown] += 30
    model.network.decoder.output.bias[unknown] += 30
    [result] = decode(model, [speech], fangyan.Options(search=search))
    assert result.hypothesis.tokens and unknown not in result.hypothesis.tokens


@pytest.mark.parametrize(
    ("text", "looping"),
    [
        ("哈" * 12, False),
        ("一三八零零零零零零零零", False),
        ("我觉得我觉得我觉得", False),
        ("好" + "哈" * 20, True),
        ("谢谢大家收看" * 4, True),
    ],
)
def test_loops_are_told_from_repetition_in_speech(text, looping):
    assert is_looping(list(text)) == looping
