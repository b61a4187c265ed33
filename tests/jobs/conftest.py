import pytest

import fangyan
from fangyan.dialects import CHALLENGE_LABELS
from tests.output.fake_recognizer import FakeRecognizer, write


@pytest.fixture
def fake(monkeypatch, tmp_path):
    recognizer = FakeRecognizer()
    recognizer.dialects = CHALLENGE_LABELS
    monkeypatch.setitem(vars(fangyan), "load", recognizer.load)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)  # CUDA does not survive a fork.
    monkeypatch.chdir(tmp_path)
    files = {"in/a.wav": "你好\n再见", "in/b.wav": "要得", "in/c.wav": "巴适", "model/weights.pt": "1"}
    for name, text in (files | {"hot.txt": "解放碑"}).items():
        write(name, text)
    return recognizer


@pytest.fixture
def interrupt(cli, fake):
    """Runs a command until it is in the middle of clip c."""

    def stop():
        if fake.heard[-1] == "c":
            raise KeyboardInterrupt

    def run(*arguments):
        fake.after_segment = stop
        assert cli(*arguments).status == 130
        fake.after_segment, fake.heard = lambda: None, []

    return run
