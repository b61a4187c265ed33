from dataclasses import replace

import pytest
import torch

import fangyan
from fangyan.nn.cache import DecoderCache
from fangyan.search.beam import BeamRules, _Beam, attention_beam
from fangyan.search.hypothesis import Hypothesis
from fangyan.search.loops import is_looping
from fangyan.search.rescore import rescore


@pytest.fixture
def engine(tiny):
    with torch.inference_mode():
        yield fangyan.load(tiny("dolphin"), device="cpu", precision="float32").engine


def cache_for(engine, *clips):
    return engine.encode([engine.family.features(samples, False) for samples in clips])[1]


def plain_score(engine, samples, prefix, tokens):
    decoder = engine.network.decoder
    log_probs = decoder.output(decoder(torch.tensor([[*prefix, *tokens]]), cache_for(engine, samples)))[0]
    targets = [*tokens, engine.family.rules.end]
    return float(log_probs.log_softmax(-1)[len(prefix) - 1 :][range(len(targets)), targets].sum())


def test_rescoring_a_tree_equals_scoring_each_candidate(engine, speech):
    candidates = [(200, 201, 202), (200, 201), (200, 205, 202), (), (210,)]
    scores = {tokens: plain_score(engine, speech, (2, 5), tokens) for tokens in candidates}
    while scores:
        hypotheses = [Hypothesis(tokens, 0) for tokens in scores]
        [best] = rescore(engine.network.decoder, cache_for(engine, speech), [(2, 5)], [hypotheses], end=3)
        assert best.score == pytest.approx(max(scores.values()), abs=1e-3)
        del scores[best.tokens]


def test_beam_scores_are_true_with_unequal_prefixes_and_a_growing_cache(engine, speech, monkeypatch):
    monkeypatch.setattr(DecoderCache, "INITIAL_SLOTS", 1)
    clips, prefixes = [speech, speech[:30_000]], [(2, 5, 10, 4, 109), (2, 106, 107, 5, 12, 4, 109)]
    rules = replace(engine.family.rules, width=4)
    found = attention_beam(engine.network.decoder, cache_for(engine, *clips), prefixes, [50, 50], rules)
    for samples, prefix, best in zip(clips, prefixes, found, strict=True):
        assert best.tokens
        assert best.score == pytest.approx(plain_score(engine, samples, prefix, best.tokens), abs=1e-3)


@pytest.mark.parametrize(("least", "length"), [(2, 2), (3, 4)])
def test_an_ending_far_too_short_waits_for_a_leader_that_ranks_higher(least, length):
    rules = BeamRules(1, 0, length_divisor=float, refill=True, hasty=True, usual_least=lambda limit: least)
    beam = _Beam(rules, 50, False, None)
    # After two tokens, ending is a little likelier than going on.
    steps = iter([{5: -1, 6: -9}, {6: -1, 7: -9}, {0: -0.6, 7: -0.8}, {8: -0.1, 9: -9}, {0: -0.1, 9: -9}])
    while beam.result is None:
        offer = next(steps)
        beam.advance([list(offer.values())], [list(offer)], None)
    assert beam.result.tokens == (5, 6, 7, 8)[:length]


@pytest.mark.parametrize("search", ["ctc-greedy", "ctc-beam", "rescore", "attention"])
def test_the_unknown_symbol_is_never_chosen(engine, speech, search):
    unknown = engine.family.vocabulary.id("<unk>")
    engine.network.ctc.bias[unknown] += 30
    engine.network.decoder.output.bias[unknown] += 30
    [result] = engine.decode([speech], fangyan.Options(search=search))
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
