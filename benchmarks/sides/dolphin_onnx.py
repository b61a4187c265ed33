"""Dolphin's encoder and CTC head on ONNX Runtime in int8, decoded greedily."""

from itertools import groupby
from pathlib import Path

import kaldi_native_fbank as knf
import numpy as np
import onnxruntime

from benchmarks.sides import Runner
from benchmarks.steering import BLANK, steer_ctc
from benchmarks.wav import RATE, read_wav


def load(folder, threads):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(Path(folder, "int8.onnx"), settings, ["CPUExecutionProvider"])
    tokens = Path(folder, "units.txt").read_text(encoding="utf-8").split()[::2]
    options = knf.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80

    def one(path):
        filterbank = knf.OnlineFbank(options)
        filterbank.accept_waveform(RATE, read_wav(path) * 32768)
        features = np.stack([filterbank.get_frame(index) for index in range(filterbank.num_frames_ready)])
        (logits,) = session.run(None, {"features": features[None], "lengths": np.array([len(features)])})
        steer_ctc(logits)
        return "".join(tokens[token] for token, _ in groupby(logits[0].argmax(-1)) if token != BLANK)

    return Runner(one)
