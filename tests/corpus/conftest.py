import json
import wave

import numpy as np
import pytest


@pytest.fixture
def write(tmp_path):
    """Write text, bytes or a list of JSON rows under the test's folder."""

    def write(name, content=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            content = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def noise(write):
    """Write a WAV file whose samples depend on the seed."""

    def noise(name, seconds=1.0, seed=0):
        path = write(name)
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            samples = np.random.default_rng(seed).integers(-3000, 3000, int(seconds * 16000), dtype="<i2")
            file.writeframes(samples.tobytes())
        return path

    return noise
