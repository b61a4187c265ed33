"""Changes of channel that an identifier's training views never make."""

import numpy as np
import torch

from fangyan.audio import SAMPLE_RATE, effects
from fangyan.identification.views import through_codec


def clipped_mp3(samples, others):
    """Too loud for the microphone, then sent at 16 kbit/s."""
    return through_codec((samples * (4 / np.abs(samples).max())).clip(-1, 1) * 0.8, "libmp3lame", 16_000)


def babble(samples, others):
    """Other people talking, 10 dB below."""
    crowd = sum(np.resize(other / other.std(), len(samples)) for other in others)
    return effects.add_noise(samples, crowd, snr_db=10)


def speakerphone(samples, others):
    """An echo and mains hum, then a phone's noise gate and gain control."""
    time = np.arange(len(samples), dtype=np.float32) / SAMPLE_RATE
    hum = sum(np.sin(2 * np.pi * 50 * harmonic * time) / harmonic for harmonic in range(1, 12, 2))
    heard = effects.add_noise(samples + 0.4 * np.pad(samples, (1100, 0))[: len(samples)], hum, snr_db=15)
    window = torch.hann_window(512)
    spectrum = torch.stft(torch.from_numpy(heard).float(), 512, window=window, return_complex=True)
    floor = spectrum.abs().quantile(0.4, dim=1, keepdim=True)
    spectrum *= (1 - 1.5 * floor / spectrum.abs().clamp_min(1e-9)).clamp_min(0.02)
    level = spectrum.abs().square().mean(0).sqrt()
    spectrum /= (level + 0.05 * level.max()).sqrt()
    gated = torch.istft(spectrum, 512, window=window, length=len(samples)).numpy()
    return gated * (0.7 / np.abs(gated).max())


CHANNELS = {"clipped MP3": clipped_mp3, "babble": babble, "speakerphone": speakerphone}


def changed_clips(speech, labels, per_label):
    """For each channel, (index, samples) for `per_label` clips of each label. Babble mixes every label."""
    members = {label: np.flatnonzero(np.array(labels) == label) for label in sorted(set(labels))}
    rng = np.random.default_rng(0)
    chosen = [index for group in members.values() for index in rng.permutation(group)[:per_label].tolist()]
    crowds = {index: [speech[rng.choice(group)] for group in members.values()] for index in chosen}
    return {
        name: [(index, change(speech[index], crowds[index]).astype(np.float32)) for index in chosen]
        for name, change in CHANNELS.items()
    }
