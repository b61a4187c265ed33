"""Compare fangyan in float32 with the makers' code, at full size, on real clips.

python -m benchmarks.parity firered-asr2-aed --manifest clips.jsonl --cache /tmp/models
"""

import argparse
from pathlib import Path

import fangyan
from benchmarks.clips import choose_clips
from benchmarks.lineups import LINEUPS
from fangyan.models.download import locate
from tests.oracles import dolphin, firered, whisper
from tests.oracles.compare import differences, our_tokens

ORACLES = {"dolphin-cn-small": dolphin, "firered-asr2-aed": firered, "whisper-small": whisper}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", choices=ORACLES)
    parser.add_argument("--manifest", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True, help="folder for generated models")
    parser.add_argument("--clips", type=int, default=2)
    arguments = parser.parse_args()

    folder = locate(LINEUPS[arguments.model](arguments.cache.resolve(), False).sides["fangyan"].model)
    model = fangyan.load(folder, device="cpu", precision="float32").model
    oracle = ORACLES[arguments.model].load(folder)
    for clip, samples in choose_clips(arguments.manifest, ["mandarin"], arguments.clips):
        [tokens] = our_tokens(model, [samples], full_window=True)
        found = ", ".join(
            f"{name} {value:.1e}" for name, value in differences(model, oracle, samples).items()
        )
        verdict = "the same" if tokens == oracle.search(samples) else "DIFFERENT"
        print(f"{clip.key}: {len(tokens)} tokens, {verdict}; largest differences: {found}", flush=True)


if __name__ == "__main__":
    main()
