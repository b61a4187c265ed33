"""fangyan naming the dialect, through its public interface."""

import fangyan
from benchmarks.sides import Runner


def load(model, threads):
    identifier = fangyan.load(model, device="cpu", threads=threads).identifier
    return Runner(
        lambda path: _label(identifier.identify(path)),
        lambda paths: [_label(each) for each in identifier.identify_many(paths)],
    )


def _label(result):
    [segment] = result.segments
    return segment.region
