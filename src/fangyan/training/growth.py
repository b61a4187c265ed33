"""Vocabularies and labels for a new model, and room in a trained one for new characters and dialects."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from fangyan.errors import UsageError
from fangyan.models.dolphin import NO_REGION, PROMPT_BRACKETS, SPARE_REGION, TIME_TOKEN, Dolphin
from fangyan.models.family import Adaptation, Family
from fangyan.nn.config import ContextConfig
from fangyan.text.encoding import learn_pieces
from fangyan.text.vocabulary import Vocabulary
from fangyan.training.recipe import Recipe
from fangyan.training.task import TrainingData

# The parameters that have a row for each token.
TABLES = (
    "decoder.embedding.weight",
    "decoder.output.weight",
    "decoder.output.bias",
    "ctc.weight",
    "ctc.bias",
    "context.embedding.weight",
)
_SPARE_SLOTS = 80
_TIMES = [f"<{frame * Dolphin.frame_seconds:.2f}>" for frame in range(751)]


def hybrid_vocabulary(recipe: Recipe, data: TrainingData) -> Vocabulary:
    """Dolphin's special tokens and spare dialect slots, a token for each character, and word pieces."""
    names = ["<blank>", "<unk>", "<sos>", "<eos>", "<asr>", "<zh>", "<en>", NO_REGION]
    names += [*(f"{SPARE_REGION}{slot}>" for slot in range(_SPARE_SLOTS)), "<notimestamp>"]
    names += _TIMES if recipe.loss.timestamps else []
    names += PROMPT_BRACKETS if recipe.hotwords else []
    names += learn_pieces((clip.text or "" for clip in data.training), recipe.text.pieces)
    return Vocabulary([*names, *Vocabulary(names).missing(clip.text or "" for clip in data.validation)])


def grown_family(family: Family, recipe: Recipe, data: TrainingData) -> Family:
    """The family, able to write everything in the data. Every old token keeps its id."""
    names = family.vocabulary.names
    missing = family.vocabulary.missing(clip.text or "" for clip in (*data.training, *data.validation))
    if missing and not recipe.text.grow:
        raise UsageError(
            f"The model lacks {len(missing)} characters of the texts, such as {' '.join(missing[:20])}. "
            "Leave text.grow on to add them, or respell them with text.replace."
        )
    needs_times = recipe.loss.timestamps and not any(map(TIME_TOKEN.fullmatch, names))
    method = recipe.hotwords and recipe.hotwords.method
    brackets = PROMPT_BRACKETS if method == "prompt" and not family.takes_hotword_prompt else ()
    vocabulary = family.vocabulary.extended([*missing, *(_TIMES if needs_times else []), *brackets])
    if method == "encoder" and len(vocabulary) > len(names):
        raise UsageError("A frozen model cannot learn new characters. Adapt it to this data first.")
    config = family.config.with_vocabulary(len(vocabulary))
    if method == "encoder":
        config = replace(config, context=config.context or ContextConfig())
    texts, labels = (
        [clip.text for clip in data.training if clip.text],
        [] if method == "encoder" else data.labels,
    )
    return family.adapted(Adaptation(config, vocabulary, labels, texts, recipe.padding_seconds))


def grown_state(state: Mapping[str, Tensor], size: int) -> dict[str, Tensor]:
    """A new row is the mean of the old ones. Its logit is then their mean too, so it never comes first."""
    tables = {name: state[name] for name in TABLES if name in state}
    return dict(state) | {
        name: torch.cat([rows, rows.mean(0).expand(size - len(rows), *rows.shape[1:])])
        for name, rows in tables.items()
    }


def unlearnt_tokens(old: Family, new: Family) -> list[int]:
    return [
        *range(len(old.vocabulary), len(new.vocabulary)),
        *(each for each in new.label_tokens if each not in old.label_tokens),
    ]
