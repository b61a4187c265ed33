"""wav2vec2 on real weights and real speech: agreement with transformers, the cost of int8, and hotwords.

python -m benchmarks.wav2vec2 FOLDER --hotwords Diane Sheila Texas
"""

import argparse
from pathlib import Path

import torch

import fangyan
from fangyan.audio.decode import read_samples
from fangyan.models.registry import locate_model
from fangyan.runtime.int8 import Int8Linear
from fangyan.scoring.alignment import count_edits
from tests.oracles import wav2vec2


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="English recordings of at most 30 s, in FLAC.")
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--hotwords", nargs="*", default=[])
    arguments = parser.parse_args()
    exact, rounded = (fangyan.load(arguments.model, precision=each) for each in ("float32", "int8"))
    kinds = [type(each) for each in rounded.model.network.modules()]
    print(f"{kinds.count(Int8Linear)} layers in int8, {kinds.count(torch.nn.Linear)} in float32")
    changed = total = 0
    for path in sorted(arguments.folder.glob("*.flac")):
        samples, model = read_samples(path), exact.model
        ours = model.network.ctc(model.encode([model.features(samples, False)])[0]).log_softmax(-1)
        difference = (ours - wav2vec2.log_probs(locate_model(arguments.model), samples)).abs().max()
        one, other = (each.transcribe(path).text for each in (exact, rounded))
        edits = int(count_edits([(one, other)]).sum())
        changed, total = changed + edits, total + len(one)
        print(f"{path.name}: log-probabilities within {difference:.1e}; int8 changes {edits} of {len(one)}")
        if (
            arguments.hotwords
            and (biased := rounded.transcribe(path, hotwords=arguments.hotwords).text) != other
        ):
            print(f"  plain:    {other}\n  hotwords: {biased}")
    print(f"int8 changes {changed} of {total} characters ({changed / total:.2%})")


if __name__ == "__main__":
    main()
