"""Passes without learning: each dialect's loss and errors, and the clips whose text does not fit."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from fangyan.corpus.clip import Clip
from fangyan.identification.ensemble import OwnLabels
from fangyan.models.interface import Decoded, DialectResult
from fangyan.options import Options
from fangyan.recognition.decoding import decode
from fangyan.scoring.alignment import count_edits
from fangyan.text.normalise import tokenise
from fangyan.training.corpus import NO_LABEL, Skipped, seconds
from fangyan.training.loading import Loaded, Loader
from fangyan.training.processes import Processes
from fangyan.training.recipe import BatchSettings
from fangyan.training.sampling import Draw, into_batches
from fangyan.training.task import Task

Scores = dict[str, dict[str, float]]  # By dialect: loss, and cer and accuracy in percent where they apply.


@dataclass(frozen=True)
class Validator:
    task: Task
    loader: Loader
    processes: Processes
    batch: BatchSettings

    def score(self, clips: Sequence[Clip]) -> tuple[Scores, list[Skipped]]:
        """Decodes with the quickest search, so `transcribe` usually does a little better."""
        model = self.task.speech_model(self.processes.placement)
        searches = model.abilities.searches
        options = Options(search="ctc-greedy" if "ctc-greedy" in searches else None, beam=1, words=False)
        rows, skipped = [], []
        for loaded, losses in self._losses(clips):
            skipped += loaded.skipped
            with self.processes.autocast():
                results: Sequence[Decoded | DialectResult] = (
                    decode(model, loaded.samples, options)
                    if searches
                    else OwnLabels(model).classify_dialects(loaded.samples, options)
                )
            for draw, (loss, tokens), result in zip(loaded.draws, losses, results, strict=True):
                [clip] = draw.clips
                said, heard = tokenise([clip.text or "", result.text if isinstance(result, Decoded) else ""])
                row = {"loss": loss, "tokens": tokens, "units": len(said) if searches else 0}
                row["errors"] = int(count_edits([(said, heard)]).sum()) if said else 0
                if clip.dialect and model.abilities.dialects:
                    chances = result.dialect_probabilities or {}
                    named = max(chances, key=chances.__getitem__, default=None)
                    row |= {"labelled": 1, "named": named == clip.dialect}
                rows.append((clip.dialect or NO_LABEL, row))
        sums: dict[str, Counter[str]] = defaultdict(Counter)
        for dialect, row in self.processes.gather(rows):
            sums[dialect].update(row)
        return {dialect: _rates(sums[dialect]) for dialect in sorted(sums)}, self.processes.gather(skipped)

    def misfits(self, clips: Sequence[Clip], limit: float) -> list[int]:
        """The places of the clips whose loss a token is over the limit."""
        places = {id(clip): place for place, clip in enumerate(clips)}
        found = [
            places[id(draw.clips[0])]
            for loaded, losses in self._losses(clips)
            for draw, (loss, tokens) in zip(loaded.draws, losses, strict=True)
            if not loss <= limit * tokens
        ]
        return sorted(self.processes.gather(found))

    def _losses(self, clips: Sequence[Clip]) -> Iterator[tuple[Loaded, list[tuple[float, float]]]]:
        processes = self.processes
        parts = processes.count * self.batch.accumulate
        limits = BatchSettings(
            seconds=self.batch.seconds / parts, clips=self.batch.clips and -(-self.batch.clips // parts)
        )
        batches = into_batches([Draw((clip,)) for clip in sorted(clips, key=seconds)], limits)
        self.task.model.eval()
        for loaded in self.loader.load(batches[processes.rank :: processes.count], in_workers=False):
            if loaded.batch is None:
                yield loaded, []
                continue
            with torch.no_grad(), processes.autocast():
                losses = self.task.losses(processes.move(loaded.batch), None)["loss"]
            yield loaded, list(zip(losses.tolist(), loaded.batch["tokens"].tolist(), strict=True))


def mean_loss(scores: Scores) -> float | None:
    """Every dialect counts alike, so that a small one cannot be given up unnoticed."""
    return sum(each["loss"] for each in scores.values()) / len(scores) if scores else None


def _rates(sums: Counter[str]) -> dict[str, float]:
    rates = {"loss": sums["loss"] / sums["tokens"]}
    if sums["units"]:
        rates["cer"] = 100 * sums["errors"] / sums["units"]
    if sums["labelled"]:
        rates["accuracy"] = 100 * sums["named"] / sums["labelled"]
    return rates
