import numpy as np
import pytest

import fangyan
from tests.media import silence


@pytest.fixture(scope="session")
def folder(tiny):
    return tiny("dolphin", causal=True)


@pytest.fixture(scope="session")
def live(folder):
    """A small streaming model with random weights, in float32."""
    return fangyan.load(folder, device="cpu", precision="float32")


@pytest.fixture(scope="session")
def talk(speech):
    """Two utterances."""
    return np.concatenate([silence(1), speech, silence(1.5), speech[:30_000], silence(1.2)])
