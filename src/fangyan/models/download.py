"""From a model's name to a folder of checked files.

Files live in the hubs' own caches, so other tools share them. Those caches are read directly: a cached model
needs no network and does not wait for a client to be imported.
"""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from fangyan.environment import temporary_environment
from fangyan.errors import ModelError, UsageError, suggest
from fangyan.models.catalogue import HELPERS, Entry, find_entry
from fangyan.models.digests import file_digest
from fangyan.models.repositories import is_repository, remember_files, repository_entry, with_files
from fangyan.options import Hub

_HUB_NAMES: dict[Hub, str] = {"huggingface": "Hugging Face", "modelscope": "ModelScope"}
# Hugging Face answers 401 for a repository that does not exist.
_ABSENT_STATUSES = (401, 404)
_MOST_COMMITS = 50  # To look through for weights that have been replaced.
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)
_MODELSCOPE_DEFAULTS = {
    # Left alone, the client waits six minutes on a stalled hub, and gives up a slow transfer after an hour.
    "MODELSCOPE_DOWNLOAD_TIMEOUT": "15",
    "MODELSCOPE_DOWNLOAD_MAX_RETRIES": "2",
    "MODELSCOPE_DOWNLOAD_TOTAL_TIMEOUT": "86400",
    # It would also ask a cloud metadata address which region this machine is in.
    "MODELSCOPE_DOWNLOAD_INTRA_CLOUD": "false",
}


def locate(model: str | Path, hub: Hub = "auto", check: Callable[[Path], None] | None = None) -> Path:
    """The folder that holds a published model, fetched if need be, or the user's own folder.

    A catalogue name always means the published model: write `./whisper-small` for a folder of that name.
    `check` is given a config.json before the weights are fetched, and may raise `UsageError`.
    """
    source = resolve(model)
    if isinstance(source, Path):
        return source
    return cached_folder(source) or _download(source, hub, check)


def locate_helper(model: str, ability: str, hub: Hub) -> Path:
    """The folder or file of a model that finishes transcripts: one of `HELPERS`, or the user's own."""
    known = {name: each for name, each in HELPERS.items() if ability in each.abilities}
    if entry := known.get(model.lower()):
        return cached_folder(entry) or _download(entry, hub, None)
    if model and (path := Path(os.path.expanduser(model))).exists():  # noqa: PTH111
        return path
    raise UsageError(f"'{model}' is neither a model for {ability} nor a folder. {suggest(model, known)}")


def resolve(model: str | Path) -> Entry | Path:
    """The published model or the folder that `model` means. Nothing is fetched."""
    path = Path(os.path.expanduser(model))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if isinstance(model, str) and is_repository(model):
        return repository_entry(model)
    try:
        if isinstance(model, str):
            return find_entry(model)
    except UsageError:
        if not model or not path.exists():
            raise
    if path.is_dir():
        return path
    if path.exists():
        raise UsageError(f"{path} is a file. Name the folder that holds the model's files.")
    raise UsageError(f"There is no model folder at {path}.")


def model_name(model: str | Path) -> str:
    return source.name if isinstance(source := resolve(model), Entry) else str(model)


def cached_folder(entry: Entry) -> Path | None:
    """A folder in either hub's cache with every file of the model intact."""
    for hub, repositories in entry.repositories.items():
        for repository in repositories:
            for folder in _snapshots(hub, repository):
                if _is_complete(entry, hub, folder):
                    return folder
    return None


def _is_complete(entry: Entry, hub: Hub, folder: Path) -> bool:
    return bool(entry.files) and all(
        _is_intact(folder / name, digest) for name, digest in entry.digests(hub).items()
    )


def _is_intact(path: Path, digest: str | None) -> bool:
    return path.is_file() and path.stat().st_size > 0 and (digest is None or file_digest(path) == digest)


def _cache_root(hub: Hub) -> Path:
    setting = os.environ.get
    if hub == "modelscope":
        return Path(setting("MODELSCOPE_CACHE") or "~/.cache/modelscope").expanduser()
    home = setting("HF_HOME") or f"{setting('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    root = setting("HF_HUB_CACHE") or setting("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    return Path(os.path.expandvars(root)).expanduser()


def _snapshot_root(hub: Hub, repository: str) -> Path:
    prefix = "models/" if hub == "modelscope" else "models--"
    return _cache_root(hub) / f"{prefix}{repository.replace('/', '--')}" / "snapshots"


def _snapshots(hub: Hub, repository: str) -> list[Path]:
    """The cached revisions of a repository, newest first."""
    return sorted(_snapshot_root(hub, repository).glob("*/"), key=os.path.getmtime, reverse=True)


def _download(entry: Entry, choice: Hub, check: Callable[[Path], None] | None) -> Path:
    if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
        raise ModelError(f"{entry.name} is not cached, and HF_HUB_OFFLINE is set. Unset it to download.")
    causes: dict[Hub, str] = {}
    # A model that only one hub has is fetched from there.
    for hub in [choice] if choice in entry.repositories else entry.repositories:
        for repository in entry.repositories[hub]:
            try:
                if entry.family:
                    return _fetch_repository(entry, hub, repository)
                listed = with_files(entry, _list_files(hub, repository))
                folder = _fetch_repository(listed, hub, repository, check)
                remember_files(listed)
                return folder
            except UsageError:
                raise
            except Exception as error:  # The clients raise their HTTP libraries' errors beside their own.
                _raise_if_disk_error(error, entry, hub)
                is_absent = _http_status(error) in _ABSENT_STATUSES
                if hub not in causes or not is_absent:
                    causes[hub] = _describe(error)
                # Another spelling would meet the same fault, unless this is how ModelScope refuses a name.
                if _timed_out(error) or (hub == "huggingface" and not is_absent):
                    break
    raise ModelError(_failure_message(entry, causes))


def _fetch_repository(
    entry: Entry, hub: Hub, repository: str, check: Callable[[Path], None] | None = None
) -> Path:
    fetch: Callable[..., Path] = _from_modelscope
    if hub == "huggingface":
        fetch = partial(_from_huggingface, revision=_find_revision(entry, repository))
    for name, digest in entry.digests(hub).items():
        copies = [folder / name for folder in _snapshots(hub, repository)]
        damaged = any(copy.exists() and not _is_intact(copy, digest) for copy in copies)
        path = fetch(repository, name, force=damaged)
        if not _is_intact(path, digest):
            raise ModelError(f"{path} is not the published file: it was damaged or has been replaced")
        if check and name == "config.json" and not {"train.yaml", "cmvn.ark"} & {*entry.files}:
            check(path)
    if not _is_complete(entry, hub, path.parent):
        raise ModelError("the repository changed during the download")
    return path.parent


def _find_revision(entry: Entry, repository: str) -> str:
    """The revision on Hugging Face that holds the known weights, which its makers may since have replaced.

    These requests are made once each: a download retries an unreachable hub for minutes.
    """
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, list_repo_commits
    from huggingface_hub.errors import HfHubHTTPError

    name, digest = list(entry.files.items())[-1]

    def digest_at(revision: str) -> str | None:
        """The hub tags a large file with its SHA-256."""
        try:
            return get_hf_file_metadata(hf_hub_url(repository, name, revision=revision)).etag
        except HfHubHTTPError as error:
            if _http_status(error) not in _ABSENT_STATUSES:
                raise
            return None

    # A mirror, or a repository whose history was rewritten, may lack the known revision.
    if entry.revision and digest_at(entry.revision):
        return entry.revision
    if digest_at("main") != digest and digest:
        with suppress(HfHubHTTPError):
            commits = (commit.commit_id for commit in list_repo_commits(repository)[:_MOST_COMMITS])
            return next((commit for commit in commits if digest_at(commit) == digest), "main")
    return "main"


def _from_huggingface(repository: str, name: str, force: bool, revision: str) -> Path:
    from huggingface_hub import hf_hub_download

    cache = _cache_root("huggingface")
    return Path(hf_hub_download(repository, name, revision=revision, cache_dir=cache, force_download=force))


def _from_modelscope(repository: str, name: str, force: bool) -> Path:
    folder = _snapshot_root("modelscope", repository) / "master"
    with _modelscope() as client:
        return client.download_file(repository, "model", name, local_dir=folder, force=force)


def _list_files(hub: Hub, repository: str) -> list[str]:
    if hub == "modelscope":
        with _modelscope() as client:
            return [each.path for each in client.list_repo_files(repository, "model", recursive=False)]
    from huggingface_hub import constants, model_info

    return [
        each.rfilename
        for each in model_info(repository, timeout=constants.HF_HUB_ETAG_TIMEOUT).siblings or ()
    ]


@contextmanager
def _modelscope() -> Iterator[Any]:
    """The client reads its settings from the environment, some of them as it is imported."""
    with temporary_environment(
        {key: os.environ.get(key, value) for key, value in _MODELSCOPE_DEFAULTS.items()}
    ):
        from modelscope_hub import HubApi

        yield HubApi()


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _http_status(error: Exception) -> int | None:
    statuses = (getattr(getattr(link, "response", link), "status_code", None) for link in _chain(error))
    return next(filter(None, statuses), None)


def _timed_out(error: Exception) -> bool:
    return any(isinstance(link, TimeoutError) for link in _chain(error))


def _raise_if_disk_error(error: Exception, entry: Entry, hub: Hub) -> None:
    for link in _chain(error):
        if isinstance(link, OSError) and link.errno in _DISK_ERRORS:
            setting = "HF_HUB_CACHE" if hub == "huggingface" else "MODELSCOPE_CACHE"
            raise ModelError(
                f"Cannot save {entry.name} in {_cache_root(hub)}: {link.strerror}. "
                f"Set {setting} to a writable folder with {entry.megabytes or 'enough'} MB free."
            ) from error


def _describe(error: Exception) -> str:
    if isinstance(error, ModelError):
        return str(error)
    if status := _http_status(error):
        outcome = "did not find or would not give the model" if status in _ABSENT_STATUSES else "refused"
        return f"the hub {outcome} (HTTP {status})"
    links = list(_chain(error))
    if _timed_out(error):
        return "the hub stopped answering (timed out)"
    return (
        f"the connection or transfer failed ({' '.join(str(links[-1]).split()) or type(links[-1]).__name__})"
    )


def _failure_message(entry: Entry, causes: dict[Hub, str]) -> str:
    untried = [f"try --hub {hub}" for hub in entry.repositories if hub not in causes]
    files, repository = ", ".join(entry.files) or "the files", entry.repositories[next(iter(causes))][0]
    flag = {"campplus": "--speaker-model", "firered-punc": "--punctuation"}.get(entry.name, "--model")
    steps = ["Check the connection and run the command again", *untried, "set HF_ENDPOINT to a mirror"]
    return "\n".join(
        [
            f"Could not download {entry.name}.",
            *(f"  {_HUB_NAMES[hub]}: {cause}." for hub, cause in causes.items()),
            f"{', or '.join(steps)}.",
            f"Or put {files} from {repository} in a folder, and pass that folder as {flag}.",
        ]
    )
