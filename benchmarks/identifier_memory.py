"""The peak memory and time of training the linear back end on many clips' features, which are random.

python -m benchmarks.identifier_memory --clips 50000 --layers 16 --width 1280
"""

import argparse
import resource
import time
from pathlib import Path
from types import SimpleNamespace

import torch

from fangyan.corpus.clip import Clip
from fangyan.dialects import CHALLENGE_LABELS
from fangyan.identification.back_ends.linear_training import fit
from fangyan.identification.examples import Kind
from fangyan.identification.folds import assign_folds
from fangyan.identification.material import Material
from fangyan.identification.settings import Settings
from fangyan.identification.stored import Source


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clips", type=int, default=50_000)
    parser.add_argument("--layers", type=int, default=16)
    parser.add_argument("--width", type=int, default=1280)
    arguments = parser.parse_args()
    shape, count = (arguments.layers, arguments.width), len(CHALLENGE_LABELS)
    centres, noise = (
        0.05 * torch.randn(count, *shape),
        torch.randn(len(Kind) * arguments.layers * arguments.width + 10**7),
    )

    def cached(number):
        def read(encoder, examples):
            start = int(torch.randint(10**7, ()))
            return list(
                (noise[start:][: len(noise) - 10**7].view(-1, *shape) + centres[number % count]).half()
            )

        clip = Clip(str(number), Path(), dialect=CHALLENGE_LABELS[number % count], speaker=str(number % 800))
        return SimpleNamespace(clip=clip, kinds=list(Kind), seconds=[4.0] * len(Kind), read=read)

    started = time.process_time()
    clips = [cached(number) for number in range(arguments.clips)]
    extractor = SimpleNamespace(source=Source("random", "", tuple(range(1, arguments.layers + 1))))
    material = Material(clips, assign_folds([each.clip for each in clips], "speaker", 5), [extractor])
    answers = fit(material, Settings(), lambda items, title: items).answers
    right = sum(clips[index].clip.dialect == answer for index, answer in answers.items())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{peak:.2f} GB, {time.process_time() - started:.0f} s; {right} of {len(clips)} right")


if __name__ == "__main__":
    main()
