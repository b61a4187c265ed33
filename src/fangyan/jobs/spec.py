"""What is to be done with each clip, in a form that can be sent to another machine."""

import hashlib
import json
from dataclasses import asdict, dataclass, fields
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import fangyan
from fangyan.corpus.media import MEDIA_SUFFIXES, is_hidden
from fangyan.identification.stored import identifier_files
from fangyan.models.catalogue import Entry
from fangyan.models.digests import file_digest
from fangyan.models.download import cached_folder, resolve
from fangyan.options import LoadOptions, Options

if TYPE_CHECKING:
    from fangyan.api.identifier import Identifier
    from fangyan.api.recognizer import Recognizer

# Results, logs and recordings are often kept beside a model, and come and go while it stays the same.
_NOT_MODEL_SUFFIXES = MEDIA_SUFFIXES | {".jsonl", ".srt", ".vtt", ".html", ".md", ".log", ".out", ".err"}

_FORMAT_1_RELEASE = "0.1.0"
_FORMAT_1_OPTIONS = [each.name for each in fields(Options)[:11]]  # Later options follow these.


@dataclass(frozen=True)
class JobSpec:
    models: tuple[str, ...]  # One, unless they say where the encoders of `identifiers` are.
    identifiers: tuple[Path, ...]
    options: Options
    loading: LoadOptions
    outputs: tuple[Path, ...] = ()
    dialects_only: bool = False
    views: int = 0

    def load(self) -> Recognizer | Identifier:
        fangyan.tune_process()
        where = vars(self.loading)
        if not self.dialects_only:
            return fangyan.load(self.models[0], identifier=self.identifiers or None, **where)
        if self.identifiers:
            return fangyan.load_identifier(self.identifiers, models=self.models, views=self.views, **where)
        return fangyan.load(self.models[0], **where).identifier

    def fingerprint(self) -> str:
        """A digest of everything but the audio that decides a result. The models must have been fetched.

        After a space comes the digest that a format-1 journal has for the same spec, if it can have one.
        """
        from fangyan.runtime.placement import choose_placement

        placement = choose_placement(self.loading.device, self.loading.precision)
        models = [(model, self._model_digests(model)) for model in self.models]
        identifiers = [(str(path), file_digest(path)) for path in identifier_files(self.identifiers)]
        setting = (self.dialects_only, self.views, placement.device.type, placement.precision)
        options = asdict(self.options)
        current = digest_of(version("fangyan"), models, identifiers, options, setting)
        earlier = {name: options[name] for name in _FORMAT_1_OPTIONS}
        # Its results have no added marks, and are kept so whether or not the rest get them.
        if options not in (asdict(Options(punctuation=each)) | earlier for each in ("on", "off")):
            return current
        models = [(model, digests | _format_1_extras(model)) for model, digests in models]
        return f"{current} {digest_of(_FORMAT_1_RELEASE, models, identifiers, earlier, setting)}"

    def _model_digests(self, model: str) -> dict[str, str]:
        source = resolve(model)
        if isinstance(source, Entry):
            folder = cached_folder(source)
            files = [folder / name for name in source.files] if folder else []
        else:
            outputs = {output.resolve() for output in self.outputs}
            files = [
                file for file in source.iterdir() if _may_be_model(file) and file.resolve() not in outputs
            ]
        return {file.name: file_digest(file) for file in files}


def digest_of(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _format_1_extras(model: str) -> dict[str, str]:
    """Format 1 also counted a file that came with each Dolphin, and that is no longer downloaded."""
    folder = cached_folder(source) if isinstance(source := resolve(model), Entry) else None
    return {file.name: file_digest(file) for file in folder.glob("global_cmvn")} if folder else {}


def _may_be_model(file: Path) -> bool:
    return file.is_file() and not is_hidden(file.name) and file.suffix.lower() not in _NOT_MODEL_SUFFIXES
