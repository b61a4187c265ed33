"""Import the makers' packages without their unused dependencies, and without their side effects."""

import importlib
import logging
import os
import sys
import warnings
from contextlib import contextmanager
from importlib.util import find_spec
from types import ModuleType
from unittest.mock import patch

# torchaudio's compiled half needs CUDA libraries; its Kaldi filterbank is plain Python.
TORCHAUDIO_EXTENSION = {
    "_IS_TORCHAUDIO_EXT_AVAILABLE": False,
    "fail_if_no_align": lambda function: function,
    "_check_cuda_version": lambda: None,
}


def import_makers(name, *, needs, unused, skip_root=False):
    """Import a module. `unused` maps each module to stand in for to the names imported from it.

    With `skip_root`, the top package's own `__init__` is not run.
    """
    root = name.partition(".")[0]
    for package in (root, "torchaudio", *needs):
        if find_spec(package) is None:
            import pytest  # Only here, so that it adds nothing to a benchmarked process.

            pytest.skip(f"needs {package}: pip install --no-deps -r tests/oracles/requirements.txt")
    if name in sys.modules:
        return sys.modules[name]
    stand_ins = {module: dict.fromkeys(names) for module, names in unused.items()}
    if skip_root:
        stand_ins[root] = {"__path__": find_spec(root).submodule_search_locations}
    with _standing_in(stand_ins | {"torchaudio._extension": TORCHAUDIO_EXTENSION}), _settings_kept():
        return importlib.import_module(name)


@contextmanager
def _standing_in(stand_ins):
    def affected():
        return [name for name in sys.modules if name in stand_ins or name.partition(".")[0] == "torchaudio"]

    originals = {name: sys.modules.pop(name) for name in affected()}
    for name, attributes in stand_ins.items():
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(attributes)
    try:
        yield
    finally:
        for name in affected():
            del sys.modules[name]
        sys.modules.update(originals)


@contextmanager
def _settings_kept():
    """On import the makers configure logging, silence warnings and extend the module path."""
    root = logging.getLogger()
    level = root.level
    with (
        warnings.catch_warnings(action="ignore"),
        patch.dict(os.environ),
        patch.object(sys, "path", list(sys.path)),
        patch.object(root, "handlers", list(root.handlers)),
    ):
        try:
            yield
        finally:
            root.setLevel(level)
