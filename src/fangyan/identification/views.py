"""Views of a segment of speech: the same words, as if from another speaker through another channel.

The changes are drawn without regard to the label, so they leave the dialect as the one steady cue.
"""

import hashlib
from fractions import Fraction

import av
import numpy as np
import torch

from fangyan.audio import SAMPLE_RATE, Samples, effects
from fangyan.audio.convert import resample
from fangyan.audio.segmenter import LEAST_SAMPLES

_CROP_SECONDS = (2.5, 6.0)
_PITCH = 1.4  # At most, up or down: most of the way between men and women.
_TEMPO = 1.3
_FORMANTS_PER_PITCH = 0.35  # As an exponent: vocal tracts differ less than vocal folds.
_TONE_HERTZ = (0, 150, 300, 600, 1200, 2400, 4000, 6000, 8000)
_TONE_DECIBELS = 5.0  # The deviation of the gain at each of those.
_GRAIN = 512
_ENVELOPE_TERMS = 26  # Of the cepstrum: fewer samples than the period of a high voice.


def draw_view(samples: Samples, number: int, crop: bool = True) -> Samples:
    """A crop, so that length is no cue, changed in the order that sound travels."""
    # Seeded by the sound, so that neither a clip's name nor its place among others changes its views.
    rng = np.random.default_rng([number, *hashlib.sha256(samples.tobytes()).digest()[:8]])
    size = round(rng.uniform(*_CROP_SECONDS) * SAMPLE_RATE)
    start = rng.integers(max(1, len(samples) - size))
    view = samples[start : start + size] if crop else samples
    if rng.random() < 0.75:
        pitch = _PITCH ** rng.uniform(-1, 1)
        formants = pitch**_FORMANTS_PER_PITCH * rng.uniform(0.95, 1.05)
        view = change_voice(view, pitch, formants, tempo=_TEMPO ** rng.uniform(-1, 1))
    if rng.random() < 0.35:
        view = effects.reverberate(view, effects.room_response(rng.uniform(0.15, 0.7), rng))
    if rng.random() < 0.6:
        noise = effects.coloured_noise(len(view), rng.uniform(0, 2), rng)
        view = effects.add_noise(view, noise, snr_db=rng.uniform(8, 35))
    view = _at_peak(_microphone(view, rng), 0.5)
    if rng.random() < 0.12:
        view = effects.telephone(view)
    if rng.random() < 0.25:
        view = through_codec(view, "libopus", bit_rate=int(rng.integers(8000, 24000)))
    # A faster tempo must not leave less than an encoder's first frame.
    return np.pad(_at_peak(view, 10 ** rng.uniform(-1.5, 0)), (0, max(0, LEAST_SAMPLES - len(view))))


def reversed_view(samples: Samples) -> Samples:
    """Played backwards, speech keeps its voice and its channel but is in no dialect."""
    return samples[: round(_CROP_SECONDS[1] * SAMPLE_RATE)][::-1].copy()


def change_voice(samples: Samples, pitch: float, formants: float, tempo: float) -> Samples:
    """Each factor acts alone. Playing faster raises all three, so the other two are then corrected."""
    faster = effects.change_speed(samples, pitch)
    return _move_formants(_change_tempo(faster, tempo / pitch), formants / pitch)


def through_codec(samples: Samples, codec: str, bit_rate: int) -> Samples:
    encoder = av.CodecContext.create(codec, "w")
    assert isinstance(encoder, av.AudioCodecContext) and encoder.codec.audio_formats
    encoder.sample_rate, encoder.layout, encoder.bit_rate = SAMPLE_RATE, "mono", bit_rate
    encoder.format, encoder.time_base = encoder.codec.audio_formats[0], Fraction(1, SAMPLE_RATE)
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    packets = encoder.encode(frame) + encoder.encode(None)
    decoder = av.CodecContext.create(codec.removeprefix("lib").removesuffix("lame"), "r")
    assert isinstance(decoder, av.AudioCodecContext)
    decoder.sample_rate, decoder.layout, decoder.extradata = SAMPLE_RATE, "mono", encoder.extradata
    frames = [frame for packet in packets for frame in decoder.decode(packet)]
    floats = av.AudioResampler("flt")  # Some decoders give integers.
    decoded = np.concatenate(
        [each.to_ndarray() for frame in frames for each in floats.resample(frame)], axis=1
    )
    return np.concatenate(list(resample([decoded], frames[0].sample_rate)), axis=1)[0, : len(samples)]


def _change_tempo(samples: Samples, factor: float) -> Samples:
    """Overlaps grains, each taken from near its place where it best continues the one before."""
    hop = _GRAIN // 2
    count = int(len(samples) / factor / hop) + 1
    source = np.pad(samples, (hop // 2, 4 * _GRAIN))
    window = np.hanning(_GRAIN + 1)[:-1].astype(np.float32)
    result = np.zeros((count + 1) * hop, np.float32)
    taken = 0
    for index in range(count):
        first = round(index * hop * factor)
        sequel = source[taken + hop : taken + hop + _GRAIN]
        taken = first + int(np.correlate(source[first : first + hop + _GRAIN], sequel).argmax())
        result[index * hop : index * hop + _GRAIN] += source[taken : taken + _GRAIN] * window
    return result


def _move_formants(samples: Samples, factor: float) -> Samples:
    window = torch.hann_window(_GRAIN)
    spectrum = torch.stft(torch.from_numpy(samples), _GRAIN, window=window, return_complex=True)
    cepstrum = torch.fft.irfft(spectrum.abs().clamp_min(1e-5).log(), dim=0)
    cepstrum[_ENVELOPE_TERMS : 1 - _ENVELOPE_TERMS] = 0
    envelope = torch.fft.rfft(cepstrum, dim=0).real
    origins = (torch.arange(len(envelope)) / factor).round().long().clamp_max(len(envelope) - 1)
    gains = (envelope[origins] - envelope).clamp(-3, 3).exp()
    return torch.istft(spectrum * gains, _GRAIN, window=window, length=len(samples)).numpy()


def _microphone(samples: Samples, rng: np.random.Generator) -> Samples:
    """An uneven response, which often lacks the bass or the top as well."""
    size = effects.fft_size(len(samples))
    hertz = np.fft.rfftfreq(size, 1 / SAMPLE_RATE).clip(min=1)
    gains = 10 ** (np.interp(hertz, _TONE_HERTZ, rng.normal(0, _TONE_DECIBELS, len(_TONE_HERTZ))) / 20)
    if rng.random() < 0.4:
        gains /= 1 + (rng.uniform(50, 300) / hertz) ** 4
    if rng.random() < 0.35:
        gains /= 1 + (hertz / rng.uniform(3400, 7800)) ** 40
    return np.fft.irfft(np.fft.rfft(samples, size) * gains)[: len(samples)].astype(np.float32)


def _at_peak(samples: Samples, peak: float) -> Samples:
    return (samples * (peak / max(float(np.abs(samples).max()), 1e-9))).astype(np.float32)
