"""A slip in the command costs no download, and leaves no stray file."""

import pytest


@pytest.fixture
def nothing_cached(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for cache in ("HF_HUB_CACHE", "MODELSCOPE_CACHE"):
        monkeypatch.setenv(cache, str(tmp_path / cache))


def test_a_misspelt_recording_is_named_before_any_download(cli, nothing_cached):
    result = cli("transcribe", "cal.mp3")
    assert result.status == 1 and "cal.mp3 does not exist" in result.err


def test_a_label_that_dolphin_lacks_is_refused_before_any_download(cli, nothing_cached, example):
    result = cli("transcribe", example, "--dialect", "客家")
    assert result.status == 2 and "no label for kejia" in result.err


def test_a_dash_is_standard_output(cli, nothing_cached, example, tiny, tmp_path):
    result = cli("transcribe", example, "--model", tiny("dolphin"), "-o", "-")
    assert result.status == 0 and result.out.strip() and not any(tmp_path.iterdir())
