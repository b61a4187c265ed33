"""CAM++ against its makers' code, and the embeddings of a VAD segment."""

import hashlib
import json
from itertools import groupby, pairwise

import numpy as np
import pytest
import torch

from fangyan.audio.decode import read_samples
from fangyan.audio.effects import telephone
from fangyan.audio.speech import SpeechSegmenter, speech_probabilities
from fangyan.errors import ModelError
from fangyan.finishing.speakers import Voices, find_turns, load_speaker_model
from fangyan.finishing.speakers.embedding import speaker_features
from fangyan.finishing.speakers.voices import unit_length
from tests.oracles import campplus

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def model(tiny):
    return load_speaker_model(tiny("campplus"), CPU)


@pytest.fixture(scope="module")
def published():
    return load_speaker_model(campplus.published_folder(), CPU)


def embed(model, samples, offset=0.0):
    return model.embed(samples, speech_probabilities(samples), offset)


def test_the_weights_under_test_are_the_published_ones():
    content = (campplus.published_folder() / campplus.FILE_NAME).read_bytes()
    assert hashlib.sha256(content).hexdigest() == campplus.PUBLISHED_SHA256


def test_random_weights_have_the_published_layout(tmp_path):
    folders = campplus.write_checkpoint(tmp_path, sizes=campplus.PUBLISHED), campplus.published_folder()
    ours, theirs = (torch.load(folder / campplus.FILE_NAME, weights_only=True) for folder in folders)
    assert {key: each.shape for key, each in ours.items()} == {
        key: each.shape for key, each in theirs.items()
    }


def test_packed_chunks_equal_the_makers_network_on_each_alone(published, speech):
    makers = campplus.load_makers(campplus.published_folder())
    # Even and odd numbers of frames, a very short clip, and one that spans two of the mask's segments.
    clips = [speech[start:][:length] for start, length in [(8000, 16240), (9000, 2500), (0, 40000)]]
    clips = [clip * (0.05 / clip.std()) for clip in clips]
    expected = torch.cat([makers.network(makers.features(clip)) for clip in clips])
    found = published.network([speaker_features(clip) for clip in clips])
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=0)


def test_either_published_name_loads_from_a_folder_or_as_a_file(model, speech, tmp_path):
    campplus.write_checkpoint(tmp_path, "campplus_cn_common.bin")
    for path in tmp_path, tmp_path / "campplus_cn_common.bin":
        assert embed(load_speaker_model(path, CPU), speech).to_json() == embed(model, speech).to_json()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.clear(), "does not hold the weights of CAM"),
        (lambda state: state.pop("head.bn2.running_var"), "lacks the tensor head.bn2.running_var"),
        (lambda state: state.update(extra=torch.ones(1)), "unknown tensors, such as extra"),
        (lambda state: state.update({"head.conv2.weight": torch.ones(4, 4, 5, 5)}), "do not fit"),
        (lambda state: state.update({"head.bn1.bias": torch.ones(3)}), "do not fit"),
        (lambda state: state.update(hook=eval), "refused"),
    ],
)
def test_other_files_are_refused(tiny, tmp_path, change, message):
    state = torch.load(tiny("campplus") / campplus.FILE_NAME, weights_only=True)
    change(state)
    torch.save(state, tmp_path / campplus.FILE_NAME)
    with pytest.raises(ModelError, match=message):
        load_speaker_model(tmp_path, CPU)


def test_a_folder_without_weights_is_told_what_to_hold(tmp_path):
    with pytest.raises(ModelError, match=r"campplus_cn_en_common\.pt or campplus_cn_common\.bin"):
        load_speaker_model(tmp_path, CPU)


def test_windows_tile_the_speech_and_skip_its_pauses(model):
    probabilities = np.zeros(250, np.float32)
    probabilities[11:150] = probabilities[201:225] = 1
    noise = np.random.default_rng(0).normal(0, 0.1, 250 * 512).astype(np.float32)
    noise[39000:41000] *= 0.01
    voices = model.embed(noise, probabilities, 100.0)
    breaks = [(end, start) for (_, end), (start, _) in pairwise(voices.times.tolist()) if start != end]
    assert (voices.times[0, 0], breaks, voices.times[-1, 1]) == (100.32, [(104.8, 106.4)], 107.2)
    assert voices.durations.max() < 0.4 and voices.chunk_durations.max() < 1.61
    assert np.abs(voices.times[voices.chunk_starts, 0] - 102.5).min() < 0.05  # A chunk ends at the dip.


def test_the_level_does_not_matter(model, speech):
    loud, quiet = (model.embed(speech * gain, speech_probabilities(speech), 0) for gain in (1, 2**-10))
    assert loud.to_json() == quiet.to_json()


def test_a_telephone_line_is_noticed(model, speech):
    assert [embed(model, each).is_narrowband for each in (speech, telephone(speech))] == [False, True]


@pytest.mark.parametrize(("samples", "probability"), [(0, 1), (300, 1), (1500, 1), (16000, 0)])
def test_too_little_speech_gives_no_turns(model, samples, probability):
    voices = model.embed(np.zeros(samples, np.float32), np.full(-(-samples // 512), probability), 0)
    assert find_turns([Voices.from_json(voices.to_json())], None) == []


def test_voices_survive_json_exactly(model, speech):
    voices = embed(model, telephone(speech), 35999.123)
    again = Voices.from_json(json.loads(json.dumps(voices.to_json())))
    for name in Voices.__slots__:
        np.testing.assert_array_equal(getattr(again, name), getattr(voices, name), strict=True)


@pytest.mark.gpu
def test_a_gpu_gives_the_same_embeddings(model, tiny, speech):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    found, expected = (
        embed(load_speaker_model(tiny("campplus"), torch.device("cuda")), speech),
        embed(model, speech),
    )
    assert (unit_length(found.embeddings) * unit_length(expected.embeddings)).sum(axis=1).min() > 0.99


@pytest.mark.parametrize(
    ("name", "count"), [("call-mono.wav", 2), ("../../speech/cantonese/cantonese_wsyue_026.flac", 1)]
)
def test_real_speakers_are_counted_and_take_turns(published, shared, name, count):
    segmenter = SpeechSegmenter(30)
    spans = segmenter.push(read_samples(shared / "failing/recordings" / name)) + segmenter.finish()
    turns = find_turns([published.embed(s.samples, s.probabilities, s.start / 16000) for s in spans], None)
    order = [speaker for speaker, _ in groupby(turn.speaker for turn in turns)]
    assert order == ([0, 1] * 6 if count == 2 else [0])
