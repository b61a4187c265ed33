"""Kaldi's filterbank, from the library that FireRed's makers use."""

import kaldi_native_fbank
import numpy as np
import torch


def kaldi_fbank(samples):
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither = 0
    options.mel_opts.num_bins = 80
    bank = kaldi_native_fbank.OnlineFbank(options)
    bank.accept_waveform(16000, (samples * 32768).tolist())
    return torch.tensor(np.array([bank.get_frame(index) for index in range(bank.num_frames_ready)]))
