"""A run from its recipe to its model: checks, data, training and the record."""

import hashlib
import json
from collections import Counter
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from fangyan.corpus.media import find_files
from fangyan.errors import ModelError
from fangyan.models.digests import file_digest
from fangyan.models.download import resolve
from fangyan.training.corpus import NO_LABEL, Corpus, seconds, shown_path, summarise
from fangyan.training.heard import read_heard, write_heard
from fangyan.training.loading import Loader
from fangyan.training.monitor import Monitor
from fangyan.training.processes import Processes
from fangyan.training.recipe import Recipe
from fangyan.training.sampling import Sampler
from fangyan.training.task import Task, TrainingData
from fangyan.training.tasks import open_start
from fangyan.training.trainer import Trainer
from fangyan.training.tuning import Tuning, check_parts
from fangyan.training.validation import Validator
from fangyan.training.workspace import State, Workspace

# These change where and how a run is computed but not what, so a run may resume with other values.
_NOT_IN_KEY: dict[str, Any] = {
    "model": True,
    "output": True,
    "runtime": True,
    "batch": {"accumulate"},
    "data": {"evaluation": True, "max_skipped": True}
    | {use: {"__all__": {"manifest", "converted"}} for use in ("train", "validation")},
}


def train(recipe: Recipe, *, overwrite: bool = False, quiet: bool = False, check: bool = False) -> Path:
    """Train, or go on from where the same run stopped. Returns the model's folder.

    With `check`, everything up to the first step is done, and nothing is written.
    """
    try:
        return _train(recipe, overwrite, quiet, check)
    except torch.OutOfMemoryError as error:
        raise ModelError(
            "The device ran out of memory. Raise batch.accumulate or set runtime.gradient_checkpointing, "
            "and run again: neither changes the update, and the run resumes."
        ) from error


def _train(recipe: Recipe, overwrite: bool, quiet: bool, check: bool) -> Path:
    processes = Processes(recipe.runtime)
    monitor, workspace = Monitor(processes.is_main, quiet), Workspace(recipe.output)
    base = None if recipe.model is None else resolve(recipe.model)
    workspace.check(base if isinstance(base, Path) else None, overwrite)
    corpus = Corpus.read(recipe, read_heard(base) if isinstance(base, Path) else ())
    task = _build(recipe, corpus, processes)
    validator = Validator(task, Loader(recipe, task.examples, processes.on_cuda), processes, recipe.batch)
    key = _key(recipe, corpus, task)
    if workspace.is_finished(key) and not overwrite:
        monitor.say(f"{recipe.output} already holds the model that this recipe trains.")
        return recipe.output

    with workspace.locked() if processes.is_main and not check else nullcontext():
        state = workspace.resume(key, overwrite)
        _keep_features(task, state)
        _drop_misfits(corpus, validator, state)
        sampler = Sampler(recipe, corpus.training, task.examples.max_seconds)
        steps = sampler.steps()
        tuning = Tuning(recipe, task, steps)
        trainer = Trainer(recipe, corpus, validator, tuning, workspace, monitor, state)
        _introduce(trainer, sampler, steps)
        if check:
            return recipe.output
        processes.accelerator.wait_for_everyone()
        if processes.is_main and not state.step:
            workspace.clear()
        with monitor.running(workspace.logs, state.step, steps):
            trainer.run(sampler, steps)
        _finish(trainer)
    return recipe.output


def _build(recipe: Recipe, corpus: Corpus, processes: Processes) -> Task:
    with processes.accelerator.local_main_process_first():  # One download for each machine.
        start = open_start(recipe)
    corpus.prepare(start.punctuation if recipe.text.punctuation is None else recipe.text.punctuation)
    torch.manual_seed(recipe.seed)
    task = start.build(
        TrainingData(*([each.clip for each in use] for use in (corpus.training, corpus.validation)))
    )
    check_parts(recipe, task.model)
    limit = task.examples.max_seconds
    corpus.drop(
        lambda clip: f"longer than {limit:g} s" if seconds(clip) > limit else task.examples.unfit(clip)
    )
    task.model.to(processes.device)
    return task


def _key(recipe: Recipe, corpus: Corpus, task: Task) -> str:
    settings = _plain(recipe.model_dump(exclude=_NOT_IN_KEY, exclude_defaults=True))
    sounds = (recipe.augmentation.noise, recipe.augmentation.reverberation)
    files = [path for each in sounds if each and each.folder for path in find_files(each.folder)]
    facts = [settings, corpus.digests, [file_digest(path) for path in (*task.base_files, *files)]]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def _plain(settings: object) -> Any:
    return json.loads(json.dumps(settings, default=shown_path))


def _keep_features(task: Task, state: State) -> None:
    """A run goes on with the features that it began with."""
    if state.step:
        task.dither = state.dither
    state.dither = task.dither


def _drop_misfits(corpus: Corpus, validator: Validator, state: State) -> None:
    if limit := corpus.recipe.data.max_loss:
        clips = [clip for each in corpus.training for clip in (each.clip, *each.copies)]
        if state.misfits is None:
            state.misfits = validator.misfits(clips, limit)
        misfits = {id(clips[place]) for place in state.misfits}
        corpus.drop(
            lambda clip: "text that does not align within data.max_loss" if id(clip) in misfits else None,
            validation=False,
        )


def _introduce(trainer: Trainer, sampler: Sampler, steps: int) -> None:
    corpus, say, processes = trainer.corpus, trainer.monitor.say, trainer.processes
    clips = Counter(each.clip.dialect for each in corpus.training)
    for dialect, count in clips.most_common():
        hours = sum(seconds(each.clip) for each in corpus.training if each.clip.dialect == dialect) / 3600
        share = sum(share for (_, label), share in sampler.shares.items() if label == dialect)
        say(f"{dialect or NO_LABEL}: {count} clips, {hours:.2f} h, {share:.0%} of the draws")
    if unheard := [
        each
        for each in trainer.task.speech_model(processes.placement).abilities.dialects
        if each not in clips
    ]:
        say(f"The data has no {', '.join(unheard)}. Add some, or the model may forget them.")
    if corpus.skipped:
        say(f"Skipping {len(corpus.skipped)} clips: {summarise(corpus.skipped)}.")
    if rows := max(map(len, trainer.task.new_rows.values()), default=0):
        say(f"The model gains {rows} tokens for new characters and labels.")
    total = sum(parameter.numel() for parameter in trainer.task.model.parameters())
    learning = sum(parameter.numel() for parameter in trainer.tuning.parameters.values())
    where = f"{processes.count} × {processes.device.type}" if processes.count > 1 else processes.device.type
    where += f" in {processes.precision}"
    say(f"Training {learning:,} of {total:,} parameters for {steps} steps, on {where}.")
    if trainer.state.step:
        say(f"Resuming from step {trainer.state.step}.")


def _finish(trainer: Trainer) -> None:
    recipe, state, monitor, task = trainer.recipe, trainer.state, trainer.monitor, trainer.task
    chosen = sorted(step for step, _ in state.checkpoints)
    known = {entry["step"]: entry["dialects"] for entry in state.history}
    scores = known.get(chosen[0], {}) if len(chosen) == 1 else trainer.score()
    trainer.processes.accelerator.wait_for_everyone()  # Until all have read the checkpoints.
    if not trainer.processes.is_main:
        return
    skipped = trainer.corpus.skipped + state.skipped
    base = {"model": recipe.model, "sha256": {path.name: file_digest(path) for path in task.base_files}}
    record = {
        "fangyan": version("fangyan"),
        "base": base if recipe.model else None,
        "data": trainer.corpus.describe(),
        "augmentation": recipe.augmentation.model_dump(exclude_none=True),
        "recipe": recipe.model_dump(exclude={"output"}),
        "precision": trainer.processes.precision,
        "steps": state.step,
        "averaged_steps": chosen,
        "skipped_clips": Counter(each.reason for each in skipped),
        "skipped_updates": state.skipped_updates,
        "validation": scores,
        "history": state.history,
        "speed": monitor.speed(),
    }

    def save(folder: Path) -> None:
        task.save(folder, _plain(record))
        write_heard(folder, trainer.corpus.heard())

    trainer.tuning.merge()
    trainer.workspace.publish(state.key, save)
    monitor.scores("Final model", scores)
    if skipped:
        path = trainer.workspace.list_skipped(skipped)
        monitor.say(f"Skipped {len(skipped)} clips, listed in {path}: {summarise(skipped)}.")
    if state.skipped_updates:
        monitor.say(f"Skipped {state.skipped_updates} updates that had no finite loss.")
    monitor.say(f"Saved the model of step {' + '.join(map(str, chosen))} in {recipe.output}.")
