import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fangyan.hotwords import sounds
from fangyan.hotwords.filtering import PhraseFilter
from fangyan.hotwords.sounds import SoundIndex
from fangyan.search.context import ContextGraph, Match, Spellings
from fangyan.search.ctc import ctc_prefix_beam

CHARACTERS = " 甲乙丙"
SPELLINGS = Spellings([each.strip().encode() for each in CHARACTERS])
texts = st.text("甲乙丙", min_size=1, max_size=4)


def graph_of(bonuses, spellings=SPELLINGS):
    return ContextGraph({text.encode(): bonus for text, bonus in bonuses.items()}, spellings)


def tokens(text):
    return tuple(map(CHARACTERS.index, text))


def earned(bonuses, text):
    ending = ([each for each in bonuses if text[:end].endswith(each)] for end in range(len(text) + 1))
    return sum(bonuses[max(found, key=len)] for found in ending if found)


@given(st.dictionaries(texts, st.integers(1, 9), min_size=1), st.text("甲乙丙", max_size=12), st.randoms())
def test_every_occurrence_is_found_wherever_tokens_are_cut(bonuses, text, rng):
    spelt = text.encode()
    cuts = sorted({0, len(spelt), *(rng.randrange(len(spelt) + 1) for _ in range(8))})
    pieces = [spelt[start:end] for start, end in itertools.pairwise(cuts)]
    assert graph_of(bonuses, Spellings(pieces)).read(range(len(pieces))).earned == earned(bonuses, text)


@given(st.dictionaries(texts, st.integers(1, 9), min_size=1), st.sets(texts), st.integers(0, 6))
def test_arcs_are_the_tokens_that_carry_a_phrase_on(bonuses, words, length):
    pieces = sorted({word.encode()[cut] for word in words for cut in (slice(None), slice(2), slice(2, None))})
    phrases = [each.encode() for each in bonuses]
    node = phrases[0][:length]
    onward = [index for index, piece in enumerate(pieces) if any(p.startswith(node + piece) for p in phrases)]
    assert graph_of(bonuses, Spellings(pieces)).arcs(node)[0].tolist() == onward


def test_a_phrase_that_no_token_begins_leaves_the_ctc_search_as_it_was():
    log_probs = torch.tensor([[-9.0, 0, -9, -9]]).log_softmax(-1)
    assert ctc_prefix_beam(log_probs, 2, graph_of({"é": 4}))[0].tokens == tokens("甲")


def test_h3_a_stutter_still_matches_and_a_failed_match_gives_its_bonus_back():
    graph = graph_of({"甲乙丙": 6})
    assert graph.read(tokens("甲乙甲甲乙丙")).held == 6
    assert graph.read(tokens("甲乙")) == Match("甲乙".encode(), 0, 4)
    assert graph.read(tokens("甲乙乙")).held == 0


def test_latin_phrases_ignore_case_and_spaces_but_are_not_found_inside_a_word():
    graph = graph_of({"openai": 5, "ai": 1}, Spellings([b" Open", b" AI", b" said", b" air", b" AI."]))
    assert [graph.read(each).earned for each in ([0, 1], [1], [2], [3], [4])] == [5, 1, 0, 0, 1]


@given(st.integers(0, 10_000), st.dictionaries(texts, st.integers(1, 5), min_size=1, max_size=3))
def test_a_wide_ctc_beam_keeps_true_scores_and_ranks_with_bonuses(seed, bonuses):
    log_probs = (2 * torch.randn(4, 4, generator=torch.Generator().manual_seed(seed))).log_softmax(-1)
    plain = {each.tokens: each.score for each in ctc_prefix_beam(log_probs, 200)}
    biased = ctc_prefix_beam(log_probs, 200, graph_of(bonuses))
    assert {each.tokens: each.score for each in biased} == pytest.approx(plain, abs=1e-6)
    assert [each.bonus for each in biased] == [
        earned(bonuses, "".join(CHARACTERS[token] for token in each.tokens)) for each in biased
    ]
    assert biased[0].total == max(each.total for each in biased)


def test_a_narrow_ctc_beam_finds_a_token_that_only_its_bonus_lifts():
    log_probs = torch.tensor([[-9.0, 0, -9, -9], [-9, -1, 0, -2]]).log_softmax(-1)
    assert ctc_prefix_beam(log_probs, 2)[0].tokens == tokens("甲乙")
    assert ctc_prefix_beam(log_probs, 2, graph_of({"甲丙": 4}))[0].tokens == tokens("甲丙")


def test_the_filter_wants_tokens_present_in_order_and_close_together():
    log_probs = torch.full((100, 6), -20.0)
    log_probs[:, 0] = 0
    log_probs[[10, 15, 20, 90], [1, 2, 3, 4]] = torch.tensor([-0.1, -0.1, -1.0, -0.1])
    phrases = [(1, 2, 3), (3, 2), (1, 5), (3, 4), (1, 2), (4,), (1, 1)]
    sieve = PhraseFilter(phrases, [-5.0] * len(phrases))
    assert sieve.survivors(log_probs, 10) == [5, 4, 0]
    assert sieve.survivors(log_probs, 1) == [5]
    assert sieve.survivors(log_probs[:1], 10) == PhraseFilter([], []).survivors(log_probs, 10) == []


@pytest.mark.parametrize("block", [2, 100])
def test_sounds_allow_for_tones_accents_and_second_readings(monkeypatch, block):
    monkeypatch.setattr(sounds, "_BLOCK", block)
    index = SoundIndex(["临界点", "重庆", "剽窃", "天气"], [0.3] * 4)
    found = {(each.phrase, each.start): round(each.distance, 1) for each in index.find("零界点在虫情a嫖妾")}
    assert found == {(0, 0): 0.2, (1, 4): 0, (2, 7): 0}
