import pickle
import wave

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from fangyan.audio.features import fbank, log_mel
from fangyan.errors import DataError
from fangyan.training.augment import Augmentation, Augmenter, coloured_noise, room_response

RATE = 16000
ALWAYS = {"probability": 1}
EVERYTHING = {"speed": [0.9, 1.1], "noise": ALWAYS, "reverberation": ALWAYS, "telephone": ALWAYS}


def tone(hertz, seconds=1.0, level=0.1):
    return (level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * RATE)) / RATE)).astype(np.float32)


def augment(samples, seed=0, **settings):
    return Augmenter(Augmentation(**settings)).waveform(samples, np.random.default_rng(seed))


def mask(features, seed=0, **settings):
    return Augmenter(Augmentation(spec_augment=settings)).features(features, np.random.default_rng(seed))


def decibels(samples):
    return 10 * np.log10(np.square(samples).mean() + 1e-20)


def pitch(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples)


def write_wav(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())


def test_everything_is_off_by_default():
    samples = tone(440)
    features = fbank(samples)
    assert augment(samples) is samples
    assert Augmenter(Augmentation()).features(features, np.random.default_rng(0)) is features


def test_result_depends_on_the_seed_alone_and_spares_the_input():
    samples = tone(440)
    in_worker = pickle.loads(pickle.dumps(Augmenter(Augmentation(**EVERYTHING))))
    first = augment(samples, 1, **EVERYTHING)
    assert np.array_equal(first, in_worker.waveform(samples, np.random.default_rng(1)))
    assert not np.array_equal(first, augment(samples, 2, **EVERYTHING))
    assert np.array_equal(samples, tone(440))


@pytest.mark.parametrize("count", [0, 1, 7, 401, 16001])
@pytest.mark.parametrize("level", [0, 1])
def test_short_silent_and_loud_clips_stay_valid(count, level):
    changed = augment(np.full(count, level, np.float32), **EVERYTHING)
    assert changed.dtype == np.float32
    assert (np.abs(changed) <= 1).all()
    assert level or not changed.any()


@pytest.mark.parametrize("factor", [0.9, 1.0, 1.1])
def test_speed_moves_length_and_pitch_together(factor):
    changed = augment(tone(1000), speed=[factor])
    assert len(changed) == pytest.approx(RATE / factor, abs=2)
    assert pitch(changed) == pytest.approx(1000 * factor, abs=2)


def test_noise_has_the_asked_ratio_and_frequency():
    samples = tone(440, 0.2)
    noisy = augment(samples, noise={"probability": 1, "snr_db": (12, 12)})
    assert decibels(samples) - decibels(noisy - samples) == pytest.approx(12, abs=0.01)
    changed = sum(augment(samples, seed, noise={"probability": 0.25}) is not samples for seed in range(200))
    assert 30 < changed < 70


@pytest.mark.parametrize("slope", [0, 1, 2])
def test_noise_falls_three_decibels_an_octave_for_each_unit_of_slope(slope):
    spectrum = np.abs(np.fft.rfft(coloured_noise(RATE, slope, np.random.default_rng(0))))
    assert decibels(spectrum[1000:2000]) - decibels(spectrum[2000:4000]) == pytest.approx(3 * slope, abs=0.6)


def test_noise_comes_from_anywhere_in_the_users_files(tmp_path):
    write_wav(tmp_path / "hum.WAV", np.concatenate([tone(2000, 3), tone(3000, 3)]))
    samples, noise = tone(440, 0.5), {"probability": 1, "folder": tmp_path}
    assert {round(pitch(augment(samples, seed, noise=noise) - samples), -2) for seed in range(8)} == {
        2000,
        3000,
    }


def test_a_short_noise_file_is_repeated(tmp_path):
    write_wav(tmp_path / "hum.wav", tone(2000, 0.1))
    added = augment(tone(440), noise={"probability": 1, "folder": tmp_path}) - tone(440)
    assert decibels(added[-1600:]) == pytest.approx(decibels(added[:1600]), abs=0.1)


def test_a_generated_room_decays_at_the_asked_rate():
    response = room_response(0.5, np.random.default_rng(0))
    assert decibels(response[1:1000]) - decibels(response[4001:5000]) == pytest.approx(30, abs=1)


def test_a_recorded_room_adds_its_echo_but_no_delay_or_gain(tmp_path):
    response, click = np.zeros(2000), np.zeros(RATE, np.float32)
    response[[300, 1100]], click[5000] = (0.8, 0.4), 0.5
    write_wav(tmp_path / "room.wav", response)
    wet = augment(click, reverberation={"probability": 1, "folder": tmp_path})
    assert list(np.flatnonzero(np.abs(wet) > 0.01)) == [5000, 5800]
    assert wet[5800] / wet[5000] == pytest.approx(0.5, abs=0.001)
    assert decibels(wet) == pytest.approx(decibels(click), abs=0.01)


def test_telephone_keeps_its_band_with_mu_law_noise_and_drops_the_rest():
    for level in (0.05, 0.5):  # Mu-law's signal-to-noise ratio hardly depends on the level.
        samples = tone(1013, level=level)
        assert 30 < decibels(samples) - decibels(augment(samples, telephone=ALWAYS) - samples) < 42
    for hertz in (100, 5000):
        assert decibels(augment(tone(hertz), telephone=ALWAYS)) < decibels(tone(hertz)) - 30


def test_masks_are_neutral_and_bounded():
    features = torch.randn(100, 80, generator=torch.Generator().manual_seed(0)) + 15
    original, hidden = features.clone(), []
    for seed in range(30):
        masked = mask(features, seed, max_frames=50, max_share=0.2, max_bands=5)
        changed = masked != features
        assert (masked[changed] - 15).abs().max() < 0.5
        hidden.append((int(changed.all(1).sum()), int(changed[:-1].all(0).sum())))
    frames, bands = np.max(hidden, axis=0)
    assert 10 < frames <= 20
    assert 5 < bands <= 10
    assert torch.equal(features, original)


def test_masks_fall_on_the_speech_and_leave_whispers_padding():
    speech = np.random.default_rng(0).normal(0, 0.1, RATE).astype(np.float32)
    features = log_mel(np.pad(speech, (0, 9 * RATE)), 80)
    masked = mask(features)
    assert torch.equal(masked[105:], features[105:])
    assert (masked != features).all(1).any()


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"nosie": {}}, "nosie"),
        ({"noise": {"snr": 5}}, "snr"),
        ({"noise": {"snr_db": (20, 5)}}, "lower bound first"),
        ({"telephone": {"probability": 20}}, "probability"),
        ({"speed": [90, 110]}, "speed"),
    ],
)
def test_bad_settings_are_named(settings, named):
    with pytest.raises(ValidationError, match=named):
        Augmentation(**settings)


def test_a_missing_or_empty_folder_is_refused_at_once(tmp_path):
    with pytest.raises(DataError, match="no recordings"):
        Augmenter(Augmentation(noise={"folder": tmp_path}))
    with pytest.raises(DataError, match="absent"):
        Augmenter(Augmentation(reverberation={"folder": tmp_path / "absent"}))
