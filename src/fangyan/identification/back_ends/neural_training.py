"""Training the neural head, on cached steps or through encoders whose top layers learn too."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from fangyan.errors import ModelError
from fangyan.identification.back_ends.neural import Branch, Head
from fangyan.identification.back_ends.objectives import LabelledBatch, Objective
from fangyan.identification.encoders import Steps, hear
from fangyan.identification.examples import Kind, make_examples, read_segments
from fangyan.identification.material import Fitted, Material, Track
from fangyan.identification.settings import NeuralSettings, Settings
from fangyan.text.normalise import tokenise

_WIDTH = 192
_BATCH = 32
_LEAST_STEPS_PER_EPOCH = 10
_SAMPLE = 256  # Examples from which feature statistics and acoustic units are taken.
_ENCODER_RATE = 0.02  # Of the head's.


class _Frozen:
    """Steps from the cache."""

    def __init__(self, material: Material) -> None:
        self._material = material
        self.tuned: dict[str, Tensor] = {}

    def steps(self, rows: Tensor) -> list[Steps]:
        material = self._material
        return [
            [
                material.cached[clip].read(encoder, [number])[0].to(extractor.placement.device)
                for encoder, extractor in enumerate(material.extractors)
            ]
            for clip, number in zip(material.clip[rows].tolist(), material.number[rows].tolist(), strict=True)
        ]


class _Unfrozen(_Frozen):
    """Steps from fresh copies of the encoders, in float32."""

    def __init__(self, material: Material, count: int) -> None:
        super().__init__(material)
        self._encoders = [
            each.load(replace(each.placement, precision="float32")) for each in material.extractors
        ]
        for number, (encoder, extractor) in enumerate(zip(self._encoders, material.extractors, strict=True)):
            top = max(extractor.source.layers)
            for index in range(top - count, top):
                for name, parameter in encoder.encoder_blocks[index].named_parameters():
                    parameter.data = parameter.data.clone()  # It may be mapped from the model's file.
                    self.tuned[f"{number}.encoder.blocks.{index}.{name}"] = parameter.requires_grad_()

    def steps(self, rows: Tensor) -> list[Steps]:
        material, speech = self._material, []
        for clip, number in zip(material.clip[rows].tolist(), material.number[rows].tolist(), strict=True):
            cached = material.cached[clip]
            examples = make_examples(read_segments(cached.clip), cached.kinds.count(Kind.CHANGED))
            speech.append(examples[number][1]())
        heard = []
        for encoder, extractor in zip(self._encoders, material.extractors, strict=True):
            layers = extractor.source.layers
            heard.append([torch.stack([each[at] for at in layers]) for each in hear(encoder, speech, layers)])
        return list(zip(*heard, strict=True))


def fit(material: Material, settings: Settings, track: Track) -> Fitted:
    """Trains twice: without the first fold, to calibrate and report, and then on everything."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        head, source = _train(material, material.fold != 0, settings.neural, track, "Training without a fold")
        held_out = ((material.fold == 0) & material.spoken).nonzero()[:, 0]
        with torch.no_grad():
            scores = torch.cat([head(source.steps(rows))[0].cpu() for rows in held_out.split(_BATCH)])
        del head, source
        [factor] = material.calibrate([scores], held_out)
        head, source = _train(material, material.fold >= 0, settings.neural, track, "Training on all clips")
    tensors = {
        name: tensor * float(factor) if name.startswith("output.") else tensor
        for name, tensor in head.state_dict().items()
    }
    notes = []
    for number, extractor in enumerate(material.extractors):
        shares = tensors[f"branches.{number}.layer_logits"].softmax(0).tolist()
        pairs = (
            f"{layer} ({share:.2f})" for layer, share in zip(extractor.source.layers, shares, strict=True)
        )
        notes.append(f"{extractor.source.model}: layers and their weights: {', '.join(pairs)}.")
    layers = [extractor.source.layers for extractor in material.extractors]
    return Fitted(tensors, layers, material.answers(scores * factor, held_out), notes, source.tuned)


def _train(
    material: Material, allowed: Tensor, settings: NeuralSettings, track: Track, title: str
) -> tuple[Head, _Frozen]:
    rows, weights = allowed.nonzero()[:, 0], material.weights(allowed)
    device = material.extractors[0].placement.device
    sample = _Frozen(material).steps(rows[weights.multinomial(min(_SAMPLE, len(rows)))])
    head = Head([_branch(each) for each in zip(*sample, strict=True)], len(material.labels)).to(device)
    transcripts, characters = _transcripts(material)
    objective = Objective(head, material.labels, characters, sample, settings).to(device)
    source = _Unfrozen(material, settings.unfreeze) if settings.unfreeze else _Frozen(material)

    rates = [settings.rate, settings.rate * _ENCODER_RATE]
    groups: list[list[Tensor]] = [[*objective.parameters()], [*source.tuned.values()]]
    optimizer = torch.optim.AdamW([{"params": group} for group in groups], weight_decay=0.05)
    total = settings.epochs * max(_LEAST_STEPS_PER_EPOCH, math.ceil(len(rows) / _BATCH))
    for step in track(range(total), title):
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * min(10 * (step + 1) / total, 1) * (1 + math.cos(math.pi * step / total)) / 2
        chosen = rows[weights.multinomial(min(_BATCH, len(rows)), replacement=True)]
        places = zip(material.clip[chosen].tolist(), material.number[chosen].tolist(), strict=True)
        batch = LabelledBatch(
            source.steps(chosen),
            material.label[chosen].to(device),
            material.spoken[chosen].to(device),
            [() if number else transcripts[clip] for clip, number in places],
        )
        loss = torch.stack(list(objective(batch).values())).sum()
        if not loss.isfinite():
            raise ModelError("Training diverged. Lower --rate.")
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_([each for group in groups for each in group], 5.0)
        optimizer.step()
    return head.eval(), source


def _branch(segments: Sequence[Tensor]) -> Branch:
    deviation, mean = torch.std_mean(torch.cat(list(segments), dim=1).float(), dim=1)
    return Branch(mean, deviation.clamp_min(1e-3), _WIDTH)


def _transcripts(material: Material) -> tuple[list[list[int]], int]:
    """The tokens of each clip that is one segment, which is then its first example; and how many differ."""
    texts = (each.clip.text or "" if each.kinds.count(Kind.CLEAN) == 1 else "" for each in material.cached)
    ids: dict[str, int] = {}
    transcripts = [[ids.setdefault(token, len(ids) + 1) for token in tokens] for tokens in tokenise(texts)]
    return transcripts, len(ids)
