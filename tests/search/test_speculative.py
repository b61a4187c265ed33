from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import fangyan
from fangyan.search.beam import attention_beam
from fangyan.search.speculative import speculative_greedy

PREFIXES = [(2, 5, 10, 4, 109), (2, 106, 107, 5, 12, 4, 109)]


@pytest.fixture(scope="module")
def searches(tiny, speech):
    model = fangyan.load(tiny("dolphin"), device="cpu", precision="float32").model
    decoder, rules = model.network.decoder, replace(model.family.rules, width=1)
    states = model.encode([model.family.features(each, False) for each in (speech, speech[:30_000])])

    @torch.inference_mode()
    def run(drafts=None, limit=50):
        passes = []
        cache, limits = model.precompute_cross_kv(states), [limit] * 2
        with decoder.register_forward_hook(lambda *_: passes.append(1)):
            if drafts is None:
                return attention_beam(decoder, cache, PREFIXES, limits, rules), len(passes)
            return speculative_greedy(decoder, cache, PREFIXES, drafts, limits, rules), len(passes)

    return run


@settings(max_examples=25)
@given(st.randoms(), st.sampled_from([0, 0.2, 1]), st.sampled_from([3, 50]))
def test_any_draft_gives_the_greedy_result(searches, rng, wrong, limit):
    greedy, _ = searches(limit=limit)

    def spoilt(token):
        return rng.choice([[], [200], [token, 201]]) if rng.random() < wrong else [token]

    drafted, _ = searches([[each for token in one.tokens for each in spoilt(token)] for one in greedy], limit)
    assert [(each.tokens, each.stuck) for each in drafted] == [(each.tokens, each.stuck) for each in greedy]
    assert [each.score for each in drafted] == pytest.approx([each.score for each in greedy], abs=1e-3)


def test_a_right_draft_takes_one_pass_and_a_slip_one_more(searches):
    greedy, steps = searches()
    right = [each.tokens for each in greedy]
    assert searches(right)[1] == 1 < 4 < steps
    assert searches([(111, *each[1:]) for each in right])[1] == 2
