"""Running a loaded model below the public interface."""

from copy import copy
from dataclasses import replace

from fangyan.identification.ensemble import OwnLabels


def encoded(model, features):
    """Each clip's encoder output, and an empty KV cache over them all."""
    states = model.encode(features)
    return states, model.precompute_cross_kv(states)


def placed(model, **changes):
    other = copy(model)
    other.placement = replace(model.placement, **changes)
    return other


def classified(model, clips, options):
    return OwnLabels(model).classify_dialects(clips, options.with_preset())
