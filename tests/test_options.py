"""An option is defined once, and reaches every interface."""

import os
import subprocess
import sys
from dataclasses import fields

import pytest

import fangyan
from fangyan.options import Keywords, Options
from fangyan.serving.fields import Live, Transcription
from fangyan.serving.limits import Limits

NAMES = [each.name for each in fields(Options)]


def test_python_types_and_documents_every_option():
    assert list(Keywords.__annotations__) == NAMES
    assert all(f"  {name}=" in fangyan.Recognizer.transcribe.__doc__ for name in NAMES)


@pytest.mark.parametrize("command", ["transcribe", "stream"])
def test_the_commands_offer_the_searches(cli, command):
    assert "--search" in cli(command, "--help").out
    assert cli(command, "a.wav", "--beam", "99").err == "fangyan: The beam must be from 1 to 64, not 99.\n"


@pytest.mark.parametrize(("form", "needed"), [(Transcription, {}), (Live, {"sample_rate": 8000})])
def test_the_server_offers_the_searches(form, needed):
    options = form.read({"search": "CTC-Beam", "beam": "3", **needed}, "model").options(Limits(), Options())
    assert (options.search, options.beam) == ("ctc-beam", 3)


def test_the_challenge_preset_is_made_of_other_options():
    options = Options(challenge=True).with_preset()
    assert (options.challenge, options.detect_speech, options.language) == (False, False, "zh")
    assert len(options.labels) == 16


def test_labels_limit_the_dialect(tiny, speech):
    found = fangyan.load(tiny("dolphin")).identify(speech, 16_000, labels=["四川", "Henan"])
    assert set(found.dialect_probabilities) == {"sichuan", "henan"}


def test_the_library_leaves_the_environment_as_it_was(tiny, example):
    script = (
        "import os, sys, torch, fangyan; before = dict(os.environ); "
        "fangyan.load(sys.argv[1], device='cpu').transcribe(sys.argv[2]); "
        "print(dict(os.environ) == before); fangyan.tune_process(); print(dict(os.environ) == before)"
    )
    clean = {name: value for name, value in os.environ.items() if "CACHE_CAPACITY" not in name}
    done = subprocess.run(
        [sys.executable, "-c", script, tiny("dolphin"), example], env=clean, capture_output=True, text=True
    )
    assert done.stdout.split() == ["True", "False"], done.stderr
