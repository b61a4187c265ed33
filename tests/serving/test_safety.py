import socket
import time

import pytest
from websockets.exceptions import InvalidStatus

from tests.media import silence, write_media
from tests.serving.running import IDENTIFY, TRANSCRIBE, refusal, serving, wait_until

KEY = "s3cret/key+="


@pytest.fixture(scope="module")
def locked(model):
    with serving(model, KEY) as caller:
        yield caller


@pytest.fixture(scope="module")
def strict(model):
    with serving(model, upload_megabytes=1, minutes=0.1, hotwords=2) as caller:
        yield caller


def handshake(server, **options):
    try:
        with server.socket(**options):
            return 101
    except InvalidStatus as error:
        return error.response.status_code


def test_a_key_guards_everything_but_the_page_and_health(locked, brief):
    right = {"Authorization": f"Bearer {KEY}"}
    for headers in (None, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer 钥".encode()}):
        assert refusal(locked.upload(brief, headers=headers)) == (401, "invalid_api_key")
    assert locked.upload(brief, IDENTIFY).status_code == 401
    paths = ["/v1/models", "/metrics", "/", "/page.js", "/health"]
    assert [locked.get(each).status_code for each in paths] == [401, 401, 200, 200, 200]
    assert locked.upload(brief, headers=right | {"Host": "asr.test"}).is_success
    assert handshake(locked) == handshake(locked, subprotocols=["fangyan", "key.00"]) == 401
    assert handshake(locked, additional_headers=right) == 101
    assert handshake(locked, subprotocols=["fangyan", f"key.{KEY.encode().hex()}"]) == 101


@pytest.mark.parametrize("origin", ["http://elsewhere.test", "http://127.0.0.1:1", "null"])
def test_other_origins_are_refused(server, locked, brief, origin):
    for each in (server, locked):
        headers = {"Authorization": f"Bearer {KEY}"}
        assert refusal(each.upload(brief, headers=headers | {"Origin": origin})) == (403, "wrong_origin")
        assert handshake(each, origin=origin, additional_headers=headers) == 403
        assert handshake(each, origin=each.url, additional_headers=headers) == 101


def test_a_site_that_resolves_to_loopback_is_refused(server):
    def status(host):
        return server.get("/v1/models", headers={"Host": host, "Origin": f"http://{host}"}).status_code

    assert {status(each) for each in ("rebound.test:8000", "127.0.0.1.test", "localhost.test")} == {403}
    assert {status(each) for each in ("localhost:8000", "127.0.0.1", "[::1]:8000")} == {200}
    assert server.get("/metrics", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403


def test_requests_cannot_name_files(server, brief):
    for fields in ({"file": str(brief)}, {"url": brief.as_uri()}):
        assert refusal(server.post(TRANSCRIBE, data=fields)) == (400, "missing_file")
        assert refusal(server.post(TRANSCRIBE, json=fields)) == (400, "missing_file")
    assert refusal(server.upload(brief, model=str(brief.parent))) == (404, "model_not_found")
    named = server.post(TRANSCRIBE, files={"file": (str(brief), b"no audio here")})
    assert refusal(named) == (400, "invalid_audio")


def test_a_path_as_hotwords_is_only_a_phrase(strict, brief, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "words.txt").write_text("一\n二\n三\n", encoding="utf-8")  # Too many, if it were read.
    assert strict.upload(brief, hotwords="words.txt").is_success


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile '{}'\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\n{}\n#EXT-X-ENDLIST\n",
    ],
)
def test_playlists_reach_neither_files_nor_urls(server, speech, tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    private = write_media(tmp_path / "private.ts", speech)
    with socket.create_server(("127.0.0.1", 0)) as trap:
        for target in (private.name, private, f"http://127.0.0.1:{trap.getsockname()[1]}/private.ts"):
            for name in ("list.m3u8", "list.wav"):
                response = server.post(TRANSCRIBE, files={"file": (name, playlist.format(target).encode())})
                assert refusal(response) == (400, "invalid_audio")
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()


def test_a_large_upload_is_refused_before_it_is_sent(strict):
    with strict.raw_upload(bytes(1_000_001), sent=0) as connection:
        assert connection.recv(99).startswith(b"HTTP/1.1 413")
    assert "limit of 1 MB" in strict.upload(bytes(3_000_000)).text


def test_an_upload_of_unstated_size_is_counted(strict):
    request = strict.build_request("POST", TRANSCRIBE, files={"file": bytes(1_000_001)})
    headers = {"Content-Type": request.headers["Content-Type"]}
    response = strict.post(TRANSCRIBE, content=iter([request.read()]), headers=headers)
    assert refusal(response) == (413, "upload_too_large")


@pytest.mark.parametrize("options", [{}, {"live": "1"}], ids=["stated", "unstated"])
def test_a_long_recording_is_refused(strict, tmp_path, options):
    turns = strict.metric("fangyan_batch_requests_count")
    response = strict.upload(write_media(tmp_path / "long.webm", silence(7), rate=48000, options=options))
    assert refusal(response) == (413, "audio_too_long") and "0.1 minutes" in response.text
    # Only a header that states no length costs the model's thread anything.
    wait_until(lambda: strict.metric("fangyan_batch_requests_count") - turns == len(options))


def test_too_many_hotwords_are_refused(strict, brief):
    assert strict.upload(brief, hotwords="解放碑\n朝天门").is_success
    assert refusal(strict.upload(brief, hotwords="解放碑、朝天门、洪崖洞")) == (400, "too_many_hotwords")
    assert refusal(strict.upload(brief, hotwords=list(map(str, range(300))))) == (400, "too_many_hotwords")


def test_a_forms_text_is_limited_in_all(server, brief):
    assert "2,000,000 bytes in all" in server.upload(brief, hotwords=["a" * 900_000] * 3).text


def test_a_stalled_or_dropped_upload_gives_up_its_place(model, brief):
    with serving(model, idle_seconds=0.3) as server:
        server.raw_upload(brief.read_bytes(), sent=999).close()
        with server.raw_upload(brief.read_bytes(), sent=999) as connection:
            assert connection.recv(99).startswith(b"HTTP/1.1 408")
        assert server.metric("fangyan_queued_requests") == 0
        assert server.metric("fangyan_requests_total", status="499") == 1


def test_unfinished_headers_do_not_hold_a_connection(model):
    request = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with serving(model, idle_seconds=0.3) as server:
        for answered, sent in [(0, b""), (0, request[:-2]), (1, request[:-2])]:
            with socket.create_connection((server.base_url.host, server.base_url.port), 4) as connection:
                for _ in range(answered):
                    connection.sendall(request)
                    while not connection.recv(999).endswith(b"}"):
                        pass
                connection.sendall(sent)
                assert connection.recv(99) == b""


def test_an_answer_may_take_longer_than_the_idle_limit(model, brief, monkeypatch):
    decode_batch = model.decode_batch
    monkeypatch.setattr(model, "decode_batch", lambda *arguments: time.sleep(0.9) or decode_batch(*arguments))
    with serving(model, idle_seconds=0.3) as server:
        assert server.upload(brief).json()["text"]


@pytest.mark.parametrize("kind", ["multipart/form-data", "multipart/form-data; boundary=b"])
def test_a_broken_form_is_the_callers_fault(server, kind):
    assert server.post(TRANSCRIBE, content=b"junk", headers={"Content-Type": kind}).status_code == 400
