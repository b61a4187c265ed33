"""Compare layers, encoders and back ends on speech unlike the training clips.

    python -m benchmarks.identification clips.jsonl --model whisper-small --second whisper-tiny

The clips are cut in two, and each half is scored by an identifier trained on the other. One label
(--probe) is cut by `origin`, the others by speaker where they have several. Held-out clips are also scored
through channels that training never saw.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.channels import changed_clips
from fangyan.corpus.manifest import read_manifest
from fangyan.identification.back_ends import linear_training, neural_training
from fangyan.identification.back_ends.linear import Linear
from fangyan.identification.back_ends.neural import Neural
from fangyan.identification.examples import Kind, read_segments
from fangyan.identification.folds import assign_folds
from fangyan.identification.material import Material
from fangyan.identification.settings import Settings
from fangyan.identification.training import gather, open_extractors
from fangyan.runtime.placement import choose_placement

BACK_ENDS = {"linear": (linear_training.fit, Linear), "neural": (neural_training.fit, Neural)}
CHANGED_PER_LABEL = 12


class Bench:
    def __init__(self, clips):
        self.clips, self._placement = clips, choose_placement("auto", "auto")
        stretches = [read_segments(clip) for clip in clips]
        changed = changed_clips(
            [each[0] for each in stretches], [clip.dialect for clip in clips], CHANGED_PER_LABEL
        )
        self.trials = [("clean", index, each) for index, each in enumerate(stretches)]
        self.trials += [(name, index, [each]) for name, pairs in changed.items() for index, each in pairs]
        self._materials, self._heard = {}, {}

    def right(self, held_out, models, settings, views=True):
        """Whether each trial of the clips `held_out` is answered rightly, by its number."""
        whole = self._material(tuple(models), settings.back_end)
        cached = [each for each in whole.cached if each.clip.key not in held_out]
        if not views:
            counts = [each.kinds.count(Kind.CLEAN) for each in cached]
            cached = [
                replace(each, kinds=each.kinds[:count], seconds=each.seconds[:count])
                for each, count in zip(cached, counts, strict=True)
            ]
        material = Material(
            cached, assign_folds([each.clip for each in cached], "speaker", 5), whole.extractors
        )
        fit, trained = BACK_ENDS[settings.back_end]
        fitted = fit(material, settings, lambda items, title: items)
        classifier, found = trained(fitted.tensors), {}
        for number, (_, index, speech) in enumerate(self.trials):
            if self.clips[index].key in held_out:
                heard = [
                    [steps[[at - 1 for at in layers]].float() for steps in self._heard[model][number]]
                    for model, layers in zip(models, fitted.layers, strict=True)
                ]
                with torch.no_grad():
                    probabilities = classifier.scores(list(zip(*heard, strict=True))).softmax(-1).cpu()
                best = (torch.tensor([float(len(each)) for each in speech]) @ probabilities).argmax()
                found[number] = material.labels[best] == self.clips[index].dialect
        return found

    def depth(self, model):
        return len(self._material((model,), "linear").extractors[0].source.layers)

    def _material(self, models, back_end):
        if (models, back_end) not in self._materials:
            extractors = open_extractors(models, Settings(back_end), self._placement)
            self._materials[models, back_end] = gather(self.clips, extractors, Settings())[0]
            for model, extractor in zip(models, extractors, strict=True):
                if model not in self._heard:
                    layers = range(1, len(extractor.encoder.blocks) + 1)
                    self._heard[model] = [
                        [
                            torch.stack([each[at] for at in layers]).half()
                            for each in extractor.encoder.hear(speech, layers)
                        ]
                        for _, _, speech in self.trials
                    ]
        return self._materials[models, back_end]


def first_half(clips, probe):
    keys = set()
    for label in sorted({clip.dialect for clip in clips}):
        members = [clip for clip in clips if clip.dialect == label]
        groups = [clip.extra["origin"] if label == probe else clip.speaker for clip in members]
        if len(set(groups)) == 1:
            groups = [clip.key for clip in members]
        chosen = [group for group, _ in Counter(groups).most_common()][: 1 if label == probe else None : 2]
        keys |= {clip.key for clip, group in zip(members, groups, strict=True) if group in chosen}
    return keys


def print_row(name, bench, right, first, probe):
    kinds = np.array([kind for kind, _, _ in bench.trials])
    indices = np.array([index for _, index, _ in bench.trials])
    labels = np.array([bench.clips[index].dialect for index in indices])
    clean = kinds == "clean"
    macro = np.mean([right[clean & (labels == label)].mean() for label in set(labels)])
    masks = [clean, clean & (labels == probe), *(kinds == kind for kind in dict.fromkeys(kinds[~clean]))]
    extra = np.bincount(indices, first.astype(int) - right)
    draws = np.random.default_rng(0).integers(len(extra), size=(10_000, len(extra)))
    low, high = np.percentile(extra[draws].sum(1), [2.5, 97.5])
    cells = [name, f"{100 * macro:.1f}", *(f"{(~right[mask]).sum()}/{mask.sum()}" for mask in masks)]
    print("|", " | ".join([*cells, f"{extra.sum():+.0f} ({low:+.0f} to {high:+.0f})"]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--model", default="whisper-small")
    parser.add_argument("--second", default="whisper-tiny", help="the other encoder, for the row with two")
    parser.add_argument("--probe", default="cantonese", help="a label with clips of several origins")
    arguments = parser.parse_args()
    bench, model, probe = Bench(read_manifest(arguments.manifest)), arguments.model, arguments.probe
    half = first_half(bench.clips, probe)

    def both_halves(models, settings, views=True):
        other = {clip.key for clip in bench.clips} - half
        found = bench.right(half, models, settings, views) | bench.right(other, models, settings, views)
        return np.array([found[number] for number in range(len(bench.trials))])

    members = [clip for clip in bench.clips if clip.dialect == probe]
    for origin in sorted({clip.extra["origin"] for clip in members}):
        keys = {clip.key for clip in members if clip.extra["origin"] == origin}
        found = [
            right
            for number, right in bench.right(keys, [model], Settings()).items()
            if number < len(bench.clips)
        ]
        print(f"{probe} without {origin}: {sum(found)} of {len(found)} right", flush=True)

    channels = " | ".join(dict.fromkeys(kind for kind, _, _ in bench.trials[len(bench.clips) :]))
    print(f"\n| system | macro | errors | {probe} | {channels} | all errors beside the first (95%, paired) |")
    default = both_halves([model], Settings())
    print_row("several layers (the default)", bench, default, default, probe)
    depth = bench.depth(model)
    singles = {at: both_halves([model], Settings(layers=[[at]])) for at in range(depth // 2 + 1, depth + 1)}
    best = max(singles, key=lambda at: singles[at].sum())
    print_row(f"best layer, in hindsight ({best})", bench, singles[best], default, probe)
    print_row("last layer", bench, singles[depth], default, probe)
    print_row("no views", bench, both_halves([model], Settings(), views=False), default, probe)
    print_row("neural back end", bench, both_halves([model], Settings("neural")), default, probe)
    print_row(
        f"with {arguments.second} too",
        bench,
        both_halves([model, arguments.second], Settings()),
        default,
        probe,
    )


if __name__ == "__main__":
    main()
