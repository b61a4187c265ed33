import numpy as np
import pytest

import fangyan
from tests.media import silence, write_media
from tests.serving.running import serving


@pytest.fixture(scope="session")
def model(tiny):
    """A small streaming model with random weights."""
    recognizer = fangyan.load(tiny("dolphin", causal=True), device="cpu", precision="float32")
    recognizer.name = recognizer.identifier.name = "tiny"
    return recognizer


@pytest.fixture(scope="module")
def server(model):
    with serving(model) as caller:
        yield caller


@pytest.fixture(scope="session")
def brief(speech, tmp_path_factory):
    return write_media(tmp_path_factory.mktemp("brief") / "brief.wav", speech[:30_000])


@pytest.fixture(scope="session")
def two_parts(speech, tmp_path_factory):
    samples = np.concatenate([speech[:30_000], silence(2), speech[45_000:]])
    return write_media(tmp_path_factory.mktemp("two") / "two.wav", samples)
