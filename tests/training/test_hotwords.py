import numpy as np
import pytest

import fangyan
from fangyan.errors import UsageError
from fangyan.training.phrase_lists import PhraseLists
from fangyan.training.recipe import HotwordTraining
from tests.training import toy


def test_the_encoder_module_learns_with_everything_else_frozen(trained, fluent, tones):
    folder = trained(model=fluent, hotwords={"method": "encoder"})
    before, after = toy.weights(fluent), toy.weights(folder)
    assert all(after[name].equal(tensor) for name, tensor in before.items())
    assert after["context.mix.weight"].abs().sum() > 0
    recognizer, row = fangyan.load(folder, device="cpu"), toy.read_rows(tones.dev)[0]
    assert recognizer.model.abilities.hotword_methods == ("graph", "encoder")
    options = {"detect_speech": False, "search": "ctc-beam", "hotwords": [row["text"]]}
    assert recognizer.transcribe(row["audio"], punctuation="off", **options).text == row["text"]


def test_a_published_module_is_trained_further(trained, tiny):
    base = tiny("dolphin", hotword_module=True)
    before, after = toy.weights(base), toy.weights(trained(model=base, hotwords={"method": "encoder"}))
    assert {name.split(".")[0] for name in before if not after[name].equal(before[name])} == {"context"}


def test_prompt_training_gives_a_model_its_brackets(trained, fluent):
    for folder in (
        trained("a", model=fluent, hotwords={"method": "prompt"}),
        trained("b", hotwords={"method": "prompt"}),
    ):
        assert fangyan.load(folder, device="cpu").model.abilities.hotword_methods == ("graph", "prompt")


def test_other_families_are_refused(trained, tiny):
    with pytest.raises(UsageError, match="Dolphin models only"):
        trained(model=tiny("firered"), hotwords={"method": "prompt"})


def test_lists_hold_true_phrases_respellings_and_distractors():
    lists = PhraseLists(HotwordTraining(method="prompt"), ["我是张明", "我是章铭", "今天下雨"])
    draws = [lists.draw("我是张明", np.random.default_rng(seed)) for seed in range(200)]
    assert any(not phrases for _, phrases in draws)
    assert sum(any(phrase in text for phrase in phrases) for text, phrases in draws) > 120
    assert any(phrase in "今天下雨" for _, phrases in draws for phrase in phrases)
    respelt = [(text, phrases) for text, phrases in draws if text != "我是张明"]
    assert {text for text, _ in respelt} == {"我是章明", "我是张铭", "我是章铭"}
    assert all(any(each in text and each not in "我是张明" for each in phrases) for text, phrases in respelt)


def test_a_name_follows_its_listed_spelling_and_a_common_word_does_not():
    texts = [f"夏天见{name}" for name in ("张明", "章铭", "下雨", "李华")]
    lists = PhraseLists(HotwordTraining(method="prompt"), texts)
    draws = [lists.draw(texts[0], np.random.default_rng(seed)) for seed in range(200)]
    assert {text[:3] for text, _ in draws} == {"夏天见"}
    assert any("下天" in phrases for _, phrases in draws)
    assert any("章铭" in text and "章铭" in phrases for text, phrases in draws)
