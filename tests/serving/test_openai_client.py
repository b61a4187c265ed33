import httpx2
import openai
import pytest
from openai.types.audio import TranscriptionWord

from tests.media import silence, write_media
from tests.serving.running import IDENTIFY, TRANSCRIBE, refusal


@pytest.fixture(scope="module")
def client(server):
    with httpx2.Client(trust_env=False) as http:
        yield openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0, http_client=http)


@pytest.fixture(scope="module")
def transcribe(client, two_parts):
    return lambda **fields: client.audio.transcriptions.create(
        **{"model": "tiny", "file": two_parts} | fields
    )


@pytest.fixture(scope="module")
def expected(model, two_parts):
    transcript = model.transcribe(two_parts)
    assert len(transcript.segments) == 2
    return transcript


def test_the_model_is_listed(client, model):
    [listed] = client.models.list()
    assert listed.id == client.models.retrieve("tiny").id == "tiny"
    assert tuple(listed.dialects) == model.dialects and listed.dialects["sichuan"] == "四川"


def test_json_has_the_text_and_the_dialect(transcribe, expected):
    answer = transcribe(language="zh-CN", temperature=0.2, prompt="上一句。")
    assert (answer.text, answer.dialect) == (expected.text, expected.dialect)
    assert answer.dialect_probabilities == pytest.approx(expected.dialect_probabilities, abs=1e-4)


@pytest.mark.parametrize("format", ["text", "srt", "vtt"])
def test_plain_formats_are_those_of_the_command_line(transcribe, cli, tiny, two_parts, format):
    options = ["--model", tiny("dolphin", causal=True), "--precision", "float32", "--format", format]
    assert transcribe(response_format=format) == cli("transcribe", two_parts, *options).out != ""


def test_verbose_json_times_segments_and_words(transcribe, expected):
    answer = transcribe(response_format="verbose_json", timestamp_granularities=["word", "segment"])
    assert (answer.text, answer.duration) == (expected.text, expected.duration)
    assert [(each.start, each.end, each.text) for each in answer.segments] == [
        (each.start, each.end, each.text) for each in expected.segments
    ]
    assert isinstance(answer.words[0], TranscriptionWord)
    assert [(each.word, each.start, each.end) for each in answer.words] == [
        (each.text, each.start, each.end) for segment in expected.segments for each in segment.words
    ]
    assert transcribe(response_format="verbose_json").words is None


def test_a_dialect_can_be_forced_by_its_chinese_name(transcribe, model, two_parts):
    answer = transcribe(extra_body={"dialect": "四川话"})
    assert (answer.dialect, answer.text) == ("sichuan", model.transcribe(two_parts, dialect="sichuan").text)


def test_hotwords_arrive_however_they_are_sent(transcribe, server, two_parts, model, monkeypatch):
    seen, decode_batch = [], model.decode_batch
    monkeypatch.setattr(
        model, "decode_batch", lambda steps, options: seen.append(options) or decode_batch(steps, options)
    )
    transcribe(extra_body={"hotwords": "解放碑\r\n朝天门,2"})
    transcribe(extra_body={"hotwords": ["解放碑", "朝天门,2"]})
    assert transcribe(keywords=["解放碑", "朝天门,2"]).ignored_hotwords == ["朝天门"]  # It has no 朝.
    saved = "\ufeff解放碑\r朝天门,2".encode()
    assert server.post(TRANSCRIBE, files={"file": two_parts.read_bytes(), "hotwords": saved}).is_success
    [hotwords] = {options.hotwords for options in seen}  # One object, so compiled once.
    assert (len(seen), hotwords.phrases, hotwords.weights) == (4, ("解放碑", "朝天门"), (1, 2))


@pytest.mark.parametrize("file_name", ["words.txt", None])
def test_hotwords_in_another_encoding_are_refused(server, brief, file_name):
    form = {"file": brief.read_bytes(), "hotwords": (file_name, "解放碑".encode("gbk"))}
    assert "'hotwords' is not UTF-8" in server.post(TRANSCRIBE, files=form).json()["error"]["message"]


def test_the_client_may_list_as_many_hotwords_as_the_limit_says(transcribe):
    phrases = [f"饕餮{number}号" for number in range(10_000)]
    assert transcribe(extra_body={"hotwords": phrases}).ignored_hotwords == phrases


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"model": "whisper-1"}, openai.NotFoundError, "Ask for 'tiny'"),
        ({"language": "de"}, openai.BadRequestError, "cannot write the language"),
        ({"response_format": "diarized_json"}, openai.BadRequestError, "verbose_json"),
        ({"timestamp_granularities": ["word"]}, openai.BadRequestError, "need response_format"),
        ({"stream": True}, openai.BadRequestError, "WebSocket"),
        ({"extra_body": {"dialect": "sichuang"}}, openai.BadRequestError, "Did you mean sichuan"),
        ({"extra_body": {"hotword": "解放碑"}}, openai.BadRequestError, "Did you mean hotwords"),
        ({"extra_body": {"hotwords": "解放碑,0"}}, openai.BadRequestError, "line 1"),
        ({"extra_body": {"hotwords": {"解放碑": 2}}}, openai.BadRequestError, "not a mapping"),
        ({"file": b""}, openai.BadRequestError, "the recording: the file is empty"),
        ({"file": b"not audio" * 99}, openai.BadRequestError, "is not audio"),
    ],
)
def test_refusals_become_the_clients_errors(transcribe, fields, error, message):
    with pytest.raises(error, match=message):
        transcribe(**fields)


def test_a_truncated_file_is_an_error_and_not_half_an_answer(server, two_parts):
    response = server.upload(two_parts.read_bytes()[:100_000])
    assert refusal(response) == (400, "invalid_audio") and "truncated after 3.1 s" in response.text


@pytest.mark.parametrize("suffix", [".mp3", ".m4a", ".webm", ".aac"])
def test_formats_are_known_without_a_file_name(server, model, speech, tmp_path, suffix):
    path = write_media(tmp_path / f"clip{suffix}", speech[:30_000], rate=48000)
    assert server.upload(path).json()["text"] == model.transcribe(path).text != ""


def test_silence_in_a_file_too_large_for_memory(server, tmp_path):
    answer = server.upload(write_media(tmp_path / "silence.wav", silence(40))).json()
    assert (answer["text"], answer["dialect"], answer["usage"]["seconds"]) == ("", None, 40)


def test_identification_gives_the_command_lines_row(server, model, two_parts):
    row, expected = server.upload(two_parts, IDENTIFY).json(), model.identify(two_parts)
    assert (row["model"], row["text"], row["dialect"]) == ("tiny", None, expected.dialect)
    assert row["dialect_probabilities"] == pytest.approx(expected.dialect_probabilities, abs=1e-4)
    assert [each["start"] for each in row["segments"]] == [each.start for each in expected.segments]


def test_health_and_metrics(server, brief):
    assert server.get("/health").json() == {"status": "ok"}

    def read():
        answered = server.metric("fangyan_requests_total", route=TRANSCRIBE, status="200")
        return answered, server.metric("fangyan_audio_seconds_total")

    before = read()
    server.upload(brief)
    assert [now - then for now, then in zip(read(), before, strict=True)] == pytest.approx([1, 1.875])
    assert refusal(server.get("/nowhere")) == (404, "invalid_request")
    assert server.metric("fangyan_request_seconds_count", route="other") > 0
    assert "nowhere" not in server.get("/metrics").text


def test_a_list_of_values_keeps_them_all(transcribe):
    fields = {"speakers": ["甲", "乙"], "channels": "split", "labels": ["sichuan"], "punctuation": False}
    answer = transcribe(extra_body=fields)
    assert (list(answer.speakers), answer.dialect) == (["甲"], "sichuan")
