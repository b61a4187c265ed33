"""Greedy attention search with and without a CTC draft, one clip at a time: the search alone is timed.

python -m benchmarks.drafts MODEL --manifest clips.jsonl --clips 300
"""

import argparse
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import torch

import fangyan
from benchmarks.clips import choose_clips
from fangyan.models.family import Request
from fangyan.search.beam import attention_beam
from fangyan.search.ctc import ctc_greedy
from fangyan.search.speculative import speculative_greedy
from tests.models.running import encoded


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--manifest", type=Path, required=True)
    parser.add_argument("--clips", type=int)
    arguments = parser.parse_args()

    model = fangyan.load(arguments.model, device="cpu").model
    family, decoder = model.family, model.network.decoder
    rules, totals = replace(family.rules, width=1), Counter()
    for _, samples in choose_clips(arguments.manifest, None, arguments.clips):
        [states], cache = encoded(model, [family.features(samples, False)])
        prefixes, limits = [family.build_prefix(decoder, cache, [Request(samples)])[0].tokens], [len(states)]
        posteriors = model.ctc_log_probs(states)  # Character times need them in either case.
        start = time.perf_counter()
        [plain] = attention_beam(decoder, cache, prefixes, limits, rules)
        middle = time.perf_counter()
        draft = ctc_greedy(posteriors).tokens
        [drafted] = speculative_greedy(decoder, cache, prefixes, [draft], limits, rules)
        totals.update(plain=middle - start, drafted=time.perf_counter() - middle)
        totals.update(clips=1, same=plain.tokens == drafted.tokens, right=draft == drafted.tokens)
    print(
        f"{totals['same']} of {totals['clips']} are the same, {totals['right']} as drafted; "
        f"step by step {totals['plain']:.2f} s, "
        f"drafted {totals['drafted']:.2f} s: {totals['plain'] / totals['drafted']:.1f}×"
    )


if __name__ == "__main__":
    main()
