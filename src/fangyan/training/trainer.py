"""The training loop, for one process or many."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from fangyan.errors import ModelError
from fangyan.training.corpus import Corpus, Skipped
from fangyan.training.loading import Loaded
from fangyan.training.monitor import Monitor
from fangyan.training.recipe import Recipe
from fangyan.training.sampling import Draw, into_parts
from fangyan.training.tuning import Tuning
from fangyan.training.validation import Scores, Validator, mean_loss
from fangyan.training.workspace import State, Workspace

_MOST_FAILURES = 25  # In a row. float16 needs up to 16 at the start, to find its loss scale.
_SHARED, _OWN = 1, 2  # Streams of random numbers; the sampler has stream 0.


@dataclass
class Trainer:
    recipe: Recipe
    corpus: Corpus
    validator: Validator
    tuning: Tuning
    workspace: Workspace
    monitor: Monitor
    state: State

    def __post_init__(self) -> None:
        self.task, self.processes = self.validator.task, self.validator.processes

    def run(self, batches: Iterable[list[Draw]], steps: int) -> None:
        """Train up to `steps`, and leave the average of the chosen checkpoints in the model."""
        state, monitor = self.state, self.monitor
        if state.step:
            self._restore()
        elif self.recipe.model is not None:
            self._validate()
        passes = self.validator.loader.load(self._own_parts(islice(batches, state.step, steps)))
        while state.step < steps:
            with monitor.timing("waiting"):
                parts = list(islice(passes, self.recipe.batch.accumulate))
            with monitor.timing("learning"):
                values = self._update(parts)
            state.step += 1
            monitor.step(state.step, values)
            if state.step % self.recipe.checkpoints.every == 0 or state.step == steps:
                self._checkpoint()
        if state.skipped_updates == steps:
            raise ModelError("No update could be made: every batch was unreadable or had no finite loss.")
        self._load_weights(self.workspace.average([step for step, _ in state.checkpoints]))

    def score(self) -> Scores:
        scores, skipped = self.validator.score([each.clip for each in self.corpus.validation])
        self._note(skipped)
        return scores

    def _own_parts(self, batches: Iterable[list[Draw]]) -> Iterator[list[Draw]]:
        count, rank = self.processes.count, self.processes.rank
        for batch in batches:
            yield from into_parts(batch, count * self.recipe.batch.accumulate)[rank::count]

    def _update(self, parts: Sequence[Loaded]) -> dict[str, float]:
        processes, scaler, optimizer = self.processes, self.processes.scaler, self.tuning.optimizer
        learning = self.tuning.begin(self.state.step)
        tokens = processes.total(sum(part.tokens for part in parts))
        sums = self._backward(parts, tokens)
        skipped = [each for part in parts for each in part.skipped]
        reports = processes.gather([(sums, skipped)])
        self._note([each for _, skipped in reports for each in skipped])
        totals: Counter[str] = Counter()
        for sums, _ in reports:
            totals.update(sums)

        for parameter in learning:
            parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        processes.add_up([parameter.grad for parameter in learning if parameter.grad is not None])
        scaler.scale(torch.zeros((), device=processes.device))  # Readies it in a process that had no batch.
        scaler.unscale_(optimizer)
        norm = float(torch.nn.utils.clip_grad_norm_(learning, self.recipe.optimizer.clip, foreach=True))
        is_sound = tokens > 0 and math.isfinite(norm) and math.isfinite(totals["loss"])
        if is_sound:
            optimizer.step()
        scaler.update()
        optimizer.zero_grad()
        self._count_update(is_sound)
        if not is_sound:
            return {}
        rate = max(group["lr"] for group in optimizer.param_groups)
        return {name: total / tokens for name, total in totals.items()} | {
            "gradient_norm": norm,
            "rate": rate,
        }

    def _backward(self, parts: Sequence[Loaded], tokens: float) -> dict[str, float]:
        """Dividing by the tokens of the whole update makes its parts add up to one large batch."""
        processes, seed, step = self.processes, self.recipe.seed, self.state.step
        if not self.task.model.training:
            self.task.model.train()
        sums: dict[str, Tensor] = {}
        for index, part in enumerate(parts):
            if part.batch is None:
                continue
            place = index * processes.count + processes.rank
            torch.manual_seed(int(np.random.default_rng([seed, _OWN, step, place]).integers(1 << 63)))
            with processes.autocast():
                rng = np.random.default_rng([seed, _SHARED, step])
                losses = self.task.losses(processes.move(part.batch), rng)
            processes.scaler.scale(losses["loss"].sum() / tokens).backward()
            sums = {name: sums.get(name, 0) + each.detach().sum() for name, each in losses.items()}
            self.monitor.count(audio=sum(part.seconds), padded=max(part.seconds) * len(part.seconds))
        return {name: float(total) for name, total in sums.items()}

    def _count_update(self, is_sound: bool) -> None:
        state = self.state
        state.skipped_updates += not is_sound
        state.failures_in_a_row = 0 if is_sound else state.failures_in_a_row + 1
        if state.failures_in_a_row >= _MOST_FAILURES:
            raise self._diverged(f"the loss was not finite in {_MOST_FAILURES} updates in a row")

    def _diverged(self, how: str) -> ModelError:
        return ModelError(
            f"Training diverged at step {self.state.step}: {how}. Nothing since the last checkpoint was "
            "saved. Lower optimizer.rate, or use a wider runtime.precision."
        )

    def _note(self, skipped: Sequence[Skipped]) -> None:
        if new := [each for each in dict.fromkeys(skipped) if each not in self.state.skipped]:
            self.state.skipped += new
            corpus = self.corpus
            total = len(corpus.training) + len(corpus.validation) + len(corpus.skipped)
            corpus.check_losses(corpus.skipped + self.state.skipped, total)

    def _validate(self) -> float | None:
        step, scores = self.state.step, self.score()
        loss = mean_loss(scores)
        if loss is not None and not math.isfinite(loss):
            raise self._diverged("the validation loss is not finite")
        self.monitor.scores(f"Step {step}", scores, step)
        self.state.history += [{"step": step, "dialects": scores}] if scores else []
        return loss

    def _checkpoint(self) -> None:
        state, settings, weights = self.state, self.recipe.checkpoints, self.tuning.parameters
        tensors: dict[str, Tensor] = dict(weights)
        for name, parameter in weights.items():
            moments = self.tuning.optimizer.state.get(parameter, {})
            tensors |= {f"{name}/{key}": value for key, value in moments.items()}
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise self._diverged("some weights are not finite")
        ranked = [*state.checkpoints, (state.step, self._validate())]
        ranked.sort(key=lambda each: ((each[1] or 0) if settings.choose == "best" else 0, -each[0]))
        state.checkpoints = ranked[: settings.average]
        state.scaler = self.processes.scaler.state_dict()
        if self.processes.is_main:
            self.workspace.save(state, tensors, weights)
            self.workspace.list_skipped(self.corpus.skipped + state.skipped)
        self.processes.accelerator.wait_for_everyone()

    def _restore(self) -> None:
        tensors = self.workspace.tensors()
        self._load_weights(tensors)
        for key, value in tensors.items():
            name, _, moment = key.partition("/")
            if moment:
                parameter = self.tuning.parameters[name]
                self.tuning.optimizer.state[parameter][moment] = value.to(parameter.device, copy=True)
        if self.state.scaler:
            self.processes.scaler.load_state_dict(self.state.scaler)

    @torch.no_grad()
    def _load_weights(self, tensors: dict[str, Tensor]) -> None:
        for name, parameter in self.tuning.parameters.items():
            parameter.copy_(tensors[name])
