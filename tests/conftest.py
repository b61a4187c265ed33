import os
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import settings

import fangyan
from fangyan.audio.decode import read_samples
from fangyan.cli.app import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

MARK_OF_FIXTURE = {"whisper": "network", "shared": "shared"}
MAY_SKIP_IN_CI = ("gpu", "network", "shared")


def pytest_itemcollected(item):
    for fixture, mark in MARK_OF_FIXTURE.items():
        if fixture in item.fixturenames:
            item.add_marker(mark)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Only the tests marked `gpu` see one. The others, and the commands that they start, expect the CPU."""
    with pytest.MonkeyPatch.context() as patch:
        if torch.cuda.is_available() and not item.get_closest_marker("gpu"):
            patch.setattr(torch.cuda, "is_available", lambda: False)
            patch.setenv("CUDA_VISIBLE_DEVICES", "-1")
        return (yield)


def _forbid_skip(report, node):
    """CI installs all that the other tests need, so a skip there means that something went untested."""
    is_excused = hasattr(report, "wasxfail") or any(map(node.get_closest_marker, MAY_SKIP_IN_CI))
    if report.skipped and os.environ.get("CI") == "true" and not is_excused:
        report.outcome = "failed"
        report.longrepr = (
            f"In CI, only tests marked {', '.join(MAY_SKIP_IN_CI)} may skip. {report.longrepr[2]}"
        )
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _forbid_skip((yield), item)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _forbid_skip((yield), collector)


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


@pytest.fixture(scope="session")
def example():
    """The bundled synthetic clip."""
    return Path(fangyan.__file__).parent / "data" / "example.flac"


@pytest.fixture(scope="session")
def speech(example):
    return read_samples(example)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """`tiny("dolphin", causal=True)` is a folder with a small random model in the published layout."""

    @cache
    def folder(family, **variant):
        writer = import_module(f"tests.oracles.{family}").write_checkpoint
        return writer(tmp_path_factory.mktemp(family), **variant)

    return folder


@pytest.fixture(scope="session")
def whisper():
    """`whisper("base")` is a recogniser with real weights, downloaded on first use."""

    @cache
    def recognizer(size, precision="auto"):
        return fangyan.load(f"whisper-{size}", device="cpu", precision=precision)

    return recognizer
