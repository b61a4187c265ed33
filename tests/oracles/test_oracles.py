"""Parity tests prove little unless the generated models behave as these tests say."""

import logging
import sys

import numpy as np
import pytest

from tests.oracles import dolphin, firered, whisper


@pytest.fixture(scope="module")
def clips():
    """Noise that swells and fades like syllables."""
    noise = np.random.default_rng(0).normal(size=(3, 32000))
    return [
        (0.1 * row * np.sin(np.arange(32000) / period) ** 2).astype(np.float32)
        for row, period in zip(noise, (700, 1100, 1500), strict=True)
    ]


def assert_short_and_varied(results):
    assert all(6 <= len(set(tokens)) == len(tokens) <= 8 for tokens in results)
    assert len({tuple(tokens) for tokens in results}) > 1


@pytest.mark.parametrize("flags", [{}, {"causal": True, "prompt": True, "hotword_module": True}])
def test_dolphin_names_a_region_and_stops_by_itself(tmp_path, clips, flags):
    oracle = dolphin.load(dolphin.write_checkpoint(tmp_path, **flags))
    assert_short_and_varied([oracle.search(clip, "attention") for clip in clips])
    for clip in clips:
        assert oracle.region(clip) in dolphin.REGIONS
        assert oracle.decoder_log_probs(clip, [dolphin.SOS]).argmax() == dolphin.ZH
        assert 0.5 < (oracle.ctc_log_probs(clip).argmax(-1) == 0).float().mean() < 1


def test_firered_stops_by_itself(tmp_path, clips):
    oracle = firered.load(firered.write_checkpoint(tmp_path))
    results = [oracle.search(clip) for clip in clips]
    assert_short_and_varied(results)
    best = oracle.decoder_log_probs(clips[0], [firered.SOS, *results[0]]).topk(3).indices
    assert all(token in row for token, row in zip([*results[0], firered.EOS], best, strict=True))


@pytest.mark.parametrize("bands", [80, 128])
def test_whisper_stops_by_itself(tmp_path, clips, bands):
    oracle = whisper.load(whisper.write_checkpoint(tmp_path, bands=bands))
    assert_short_and_varied([oracle.search(clip, "greedy") for clip in clips])


def test_importing_the_makers_leaves_no_stand_ins():
    dolphin.import_package(), firered.import_package()
    assert not {"modelscope", "pydub", "torchaudio._extension"} & set(sys.modules)
    assert logging.getLogger().level == logging.WARNING
