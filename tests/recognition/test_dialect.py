import numpy as np
import pytest
import torch

import fangyan
from fangyan.dialects import CHALLENGE_LABELS


@pytest.fixture
def leaning(tiny):
    """A Dolphin whose region step gives exactly these probabilities."""

    def build(language="zh", **regions):
        recognizer = fangyan.load(tiny("dolphin"), device="cpu", precision="float32")
        vocabulary = recognizer.model.family.vocabulary

        def steer(_, inputs, logits):
            logits[..., 5:36] = -30
            logits[..., vocabulary.id(f"<{language}>")] = 0
            for region, probability in regions.items():
                logits[..., vocabulary.id(f"<{region}>")] = torch.tensor(probability).log()

        recognizer.model.network.decoder.output.register_forward_hook(steer)
        return recognizer

    return build


def test_tokens_of_one_label_pool_their_probability(leaning, example):
    transcript = leaning(SICHUAN=0.4, JILIN=0.35, LIAONING=0.25).transcribe(example)
    assert transcript.dialect == transcript.segments[0].dialect == "dongbei"
    assert transcript.segments[0].region == "SICHUAN"
    assert transcript.dialect_probabilities["dongbei"] == pytest.approx(0.6)
    assert sum(transcript.dialect_probabilities.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("region", "label"), [("CN", "mandarin"), ("YUNNAN", "yunnan"), ("SHAANXI", "shan3xi")]
)
def test_regions_have_their_labels(leaning, example, region, label):
    assert leaning(**{region: 1.0}).transcribe(example).dialect == label


def test_forcing_a_pooled_label_takes_its_likeliest_token(leaning, example):
    transcript = leaning(SICHUAN=0.9, WENZHOU=0.06, WU=0.04).transcribe(example, dialect="吴语")
    assert (transcript.dialect, transcript.segments[0].region) == ("wuyu", "WENZHOU")


def test_english_has_no_dialect(leaning, example):
    transcript = leaning("en", CN=1.0).transcribe(example)
    assert transcript.text and transcript.dialect is None


def test_a_label_that_the_model_lacks_is_refused(tiny, example):
    with pytest.raises(fangyan.UsageError, match="no label for kejia"):
        fangyan.load(tiny("dolphin")).transcribe(example, dialect="kejia")
    with pytest.raises(fangyan.UsageError, match="no dialect labels"):
        fangyan.load(tiny("firered")).transcribe(example, dialect="sichuan")
    with pytest.raises(fangyan.UsageError, match=r"no label for sichuan\. It has cantonese"):
        fangyan.load(tiny("whisper")).transcribe(example, dialect="sichuan")


def test_the_encoder_runs_once(leaning, example):
    recognizer, calls = leaning(CN=1.0), []
    recognizer.model.network.encoder.register_forward_hook(lambda *_: calls.append(1))
    assert recognizer.transcribe(example).segments[0].words
    assert len(calls) == 1


@pytest.mark.parametrize("seconds", [0, 0.02, 3, 40])
def test_the_challenge_labels_even_silence(leaning, seconds):
    silence = np.zeros(int(seconds * 16_000), np.float32)
    transcript = leaning("en", CN=0.9, HENAN=0.1).transcribe(silence, 16_000, challenge=True)
    assert transcript.dialect == "henan"
    assert set(transcript.dialect_probabilities) <= set(CHALLENGE_LABELS)
