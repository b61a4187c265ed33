import numpy as np

from tests.media import example_speech, write_media
from tests.serving.running import TRANSCRIBE


def test_a_sample_far_beyond_full_scale_is_the_uploads_fault(server, tmp_path):
    path = write_media(tmp_path / "a.wav", np.r_[example_speech(), 1e20], codec="pcm_f32le")
    answer = server.post(TRANSCRIBE, files={"file": path.read_bytes()})
    assert (answer.status_code, answer.json()["error"]["code"]) == (400, "invalid_audio")


def test_raw_samples_are_known_by_the_name_of_the_upload(server):
    answer = server.post(
        TRANSCRIBE, files={"file": ("call.pcm", (example_speech() * 32767).astype("<i2").tobytes())}
    )
    assert answer.status_code == 400
    assert "raw samples with no header" in answer.json()["error"]["message"]
