"""FireRedLID's own code with its defaults: beam 3 for two steps."""

import torch

from benchmarks.sides import Runner, in_batches
from tests.oracles import firered_lid


def load(folder, threads):
    torch.set_num_threads(threads)
    identifier = firered_lid.load_identifier(folder)

    def batch(paths):
        labels = [result["lang"] for result in identifier.process(paths, paths)]
        assert len(labels) == len(paths) and all(labels)  # It turns its failures into empty answers.
        return labels

    return Runner(lambda path: batch([path])[0], in_batches(batch))
