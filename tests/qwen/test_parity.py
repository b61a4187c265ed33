"""The original layout, beside the makers' package."""

from pathlib import Path

import numpy as np
import pytest
import torch

from fangyan.audio.decode import read_samples
from fangyan.options import Options
from tests.models.running import classified
from tests.oracles.qwen import ask_makers
from tests.training import toy

STEPS = 12
CONTEXTS = {"hotwords": "解放碑 New York 一二"}


def longest(tones):
    return max(toy.read_rows(tones.dev), key=lambda row: len(row["text"]))


@pytest.fixture(scope="module")
def answers(tiny, scripted, fluent, tones, speech, recognizer, tmp_path_factory):
    """By case: our model, the clip, and the makers' answer."""
    cases = {
        "stock": (tiny("qwen", shards=2), speech[:37001]),
        "baseline": (scripted("shan3xi"), speech[:48000]),
        "hotwords": (tiny("qwen", shards=2), speech[:16000]),
        # Without FlashAttention the makers' encoder ignores its 8 s windows.
        "long": (tiny("qwen", window=3000), np.resize(speech, 190_000)),
        "trained": (fluent, read_samples(Path(longest(tones)["audio"]))),
    }

    def openings(folder):
        replies = recognizer(folder).model.replies
        names = [
            each.title() if replies.target == "language" else f"Chinese {each}" for each in replies.labels
        ]
        return [f"language {name}<asr_text>" for name in names]

    questions = [
        (folder, samples, openings(folder), STEPS * 2, CONTEXTS.get(name, ""))
        for name, (folder, samples) in cases.items()
    ]
    given = ask_makers(tmp_path_factory.mktemp("makers"), questions)
    return {
        name: (recognizer(folder).model, samples, answer)
        for (name, (folder, samples)), answer in zip(cases.items(), given, strict=True)
    }


@pytest.mark.parametrize("case", ["stock", "baseline", "long", "trained", "hotwords"])
def test_label_probabilities_and_tokens_agree(answers, case):
    model, samples, makers = answers[case]
    before = model.prompt.with_context(CONTEXTS.get(case, ""))
    with torch.inference_mode():
        [decoded] = model.reply(
            model.encode([model.features(samples, False)]), [2 * STEPS], Options(), before, False
        )
    ours = decoded.dialect_probabilities
    expected = torch.tensor(makers["scores"]).log_softmax(0)
    assert np.log(list(ours.values())) == pytest.approx(expected.tolist(), abs=2e-3)
    assert makers["tokens"]
    assert list(decoded.hypothesis.tokens[:STEPS]) == makers["tokens"][:STEPS]


def test_the_makers_package_reads_what_was_trained_here(answers, tones):
    row = longest(tones)
    assert answers["trained"][2]["reply"] == f"language Chinese {row['dialect']}<asr_text>{row['text']}"


def test_a_model_that_the_makers_package_saved_opens(answers, recognizer):
    """As the organisers' checkpoint was saved, with one of the tied tables left out."""
    model, samples, makers = answers["stock"]
    copy = recognizer(makers["copy"]).model
    assert classified(copy, [samples], Options()) == classified(model, [samples], Options())
