"""transformers in float32, beam 5: the reference for Whisper's memory."""

from pathlib import Path

import torch
from tokenizers import Tokenizer

from benchmarks.sides import Runner
from benchmarks.wav import read_wav
from tests.oracles import whisper


def load(folder, threads):
    torch.set_num_threads(threads)
    oracle, tokenizer = whisper.load(folder), Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
    return Runner(lambda path: tokenizer.decode(oracle.search(read_wav(path))))
