import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from fangyan.cli.app import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Real speech and scoring data that may not be redistributed, in a folder beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FANGYAN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process; returns its status, out and err."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fangyan", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code or 0, out=out, err=err)

    return run
