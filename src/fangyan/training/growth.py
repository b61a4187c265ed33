"""Vocabularies and labels for a new model, and room in a trained one for new characters and dialects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from fangyan.errors import DataError, UsageError
from fangyan.models.dolphin import NO_REGION, PROMPT_BRACKETS, Dolphin
from fangyan.models.family import Family
from fangyan.models.firered import FireRed
from fangyan.models.whisper import Whisper
from fangyan.nn.config import ContextConfig
from fangyan.text.encoding import learn_pieces
from fangyan.text.vocabulary import ByteVocabulary, Vocabulary
from fangyan.training.recipe import Recipe
from fangyan.training.targets import TIME_TOKEN
from fangyan.training.task import Material

# The parameters that have a row for each token.
TABLES = (
    "decoder.embedding.weight",
    "decoder.output.weight",
    "decoder.output.bias",
    "ctc.weight",
    "ctc.bias",
    "context.embedding.weight",
)
_SPARE = "<DIALECT_RES_"
_SPARE_SLOTS = 80
_TIMES = [f"<{frame * Dolphin.frame_seconds:.2f}>" for frame in range(751)]


def hybrid_vocabulary(recipe: Recipe, material: Material) -> Vocabulary:
    """Dolphin's special tokens and spare dialect slots, a token for each character, and word pieces."""
    names = ["<blank>", "<unk>", "<sos>", "<eos>", "<asr>", "<zh>", "<en>", NO_REGION]
    names += [*(f"{_SPARE}{slot}>" for slot in range(_SPARE_SLOTS)), "<notimestamp>"]
    names += _TIMES if recipe.loss.timestamps else []
    names += PROMPT_BRACKETS if recipe.hotwords else []
    names += learn_pieces((clip.text or "" for clip in material.training), recipe.text.pieces)
    return Vocabulary([*names, *Vocabulary(names).missing(clip.text or "" for clip in material.validation)])


def with_labels(regions: Mapping[str, str], vocabulary: Vocabulary, labels: Sequence[str]) -> dict[str, str]:
    """The region table, with a spare slot for each label that it lacks."""
    new = [label for label in labels if label not in regions.values()]
    free = [name[1:-1] for name in vocabulary.names if name.startswith(_SPARE) and name[1:-1] not in regions]
    if len(new) > len(free):
        raise DataError(f"The data has {len(new)} new dialect labels, and the model room for {len(free)}.")
    return {**regions, **dict(zip(free, new, strict=False))}


def grown_family(family: Family, recipe: Recipe, material: Material) -> Family:
    """The family, able to write everything in the material. Every old token keeps its id."""
    if isinstance(family, Whisper):
        return _adapted_whisper(family, recipe, material)
    names = family.vocabulary.names
    missing = family.vocabulary.missing(
        clip.text or "" for clip in (*material.training, *material.validation)
    )
    if missing and not recipe.text.grow:
        raise UsageError(
            f"The model lacks {len(missing)} characters of the texts, such as {' '.join(missing[:20])}. "
            "Leave text.grow on to add them, or respell them with text.replace."
        )
    needs_times = recipe.loss.timestamps and not any(map(TIME_TOKEN.fullmatch, names))
    method = recipe.hotwords and recipe.hotwords.method
    brackets = PROMPT_BRACKETS if method == "prompt" and not family.takes_prompt else ()
    vocabulary = Vocabulary([*names, *missing, *(_TIMES if needs_times else []), *brackets])
    if method == "encoder" and len(vocabulary) > len(names):
        raise UsageError("A frozen model cannot learn new characters. Adapt it to this data first.")
    config = replace(family.config, decoder=replace(family.config.decoder, vocabulary=len(vocabulary)))
    if method == "encoder":
        config = replace(config, context=config.context or ContextConfig())
    if isinstance(family, Dolphin):
        labels = [] if method == "encoder" else material.labels
        return Dolphin(config, vocabulary, with_labels(family.regions, vocabulary, labels), family.dither)
    return FireRed(config, vocabulary)


def grown_state(state: Mapping[str, Tensor], size: int) -> dict[str, Tensor]:
    """A new row is the mean of the old ones. Its logit is then their mean too, so it never comes first."""
    tables = {name: state[name] for name in TABLES if name in state}
    return dict(state) | {
        name: torch.cat([rows, rows.mean(0).expand(size - len(rows), *rows.shape[1:])])
        for name, rows in tables.items()
    }


def unlearnt_tokens(old: Family, new: Family) -> list[int]:
    tokens = list(range(len(old.vocabulary), len(new.vocabulary)))
    if isinstance(old, Dolphin) and isinstance(new, Dolphin):
        tokens += [new.vocabulary.id(f"<{name}>") for name in new.regions if name not in old.regions]
    return tokens


def _adapted_whisper(family: Whisper, recipe: Recipe, material: Material) -> Whisper:
    """Bytes spell everything, but the search must no longer forbid a token that the targets use."""
    vocabulary, settings = family.vocabulary, family.settings
    assert isinstance(vocabulary, ByteVocabulary)
    texts = [vocabulary.encode(clip.text) for clip in material.training if clip.text]
    settings = replace(
        settings,
        suppressed=sorted(set(settings.suppressed).difference(*texts)),
        suppressed_first=sorted(set(settings.suppressed_first) - {tokens[0] for tokens in texts}),
        padding_seconds=recipe.padding_seconds or settings.padding_seconds,
    )
    return Whisper(family.config, vocabulary, settings)
