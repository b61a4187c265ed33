import tracemalloc

import pytest
import torch

from fangyan import Hotwords
from fangyan.hotwords.compiled import CompiledHotwords
from fangyan.search.context import ContextGraph, Spellings
from fangyan.text.vocabulary import Vocabulary

VOCABULARY = Vocabulary(["<blank>", *"天气35.é", "▁wifi", "▁xbox", "▁c", "▁é", "ing"])
SPELLINGS = Spellings([VOCABULARY.spell(token) for token in range(len(VOCABULARY))])


def compiled(*phrases):
    return CompiledHotwords(Hotwords.of(phrases), VOCABULARY, SPELLINGS)


def earns(hotwords, text):
    return hotwords.whole_graph.read(VOCABULARY.encode(text)).earned > 0


@pytest.mark.parametrize(
    ("phrase", "text"),
    [("天-气", "天气"), ("《天氣》.", "天气"), ("Wi-Fi", "wifi"), ("É", "é"), ("3.5", "3.5")],
)
def test_punctuation_and_letter_case_are_ignored(phrase, text):
    hotwords = compiled(phrase)
    assert earns(hotwords, text) and not hotwords.unwritten


@pytest.mark.parametrize(("phrase", "text"), [("C#", "c"), ("3.5", "35"), ("3:5", "35"), ("35%", "35")])
def test_a_mark_that_makes_another_word_is_kept(phrase, text):
    assert not earns(compiled(phrase), text)


def test_each_word_is_judged_by_its_own_pieces(caplog):
    hotwords = compiled("Xbox", "ox", "ing", "天气")
    assert hotwords.unwritten == ("ox", "ing")
    assert "ox (no ox), ing (no such word)" in caplog.text
    assert {each.text for each in hotwords.shortlist(torch.zeros(9, len(VOCABULARY)))} == {"Xbox", "天气"}


def test_long_phrases_are_not_copied_for_each_of_their_beginnings():
    graph = ContextGraph({f"天{number:04}{'气' * 59}".encode(): 1 for number in range(2000)}, SPELLINGS)
    tracemalloc.start()
    tokens, _ = graph.arcs(b"")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert tokens.tolist() == VOCABULARY.encode("天") and peak < 100_000
