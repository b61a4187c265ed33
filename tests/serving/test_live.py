import json

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed

from tests.media import silence
from tests.serving.running import serving, until_last, wait_until

END = '{"type": "end"}'


def pcm(*pieces):
    return (np.concatenate(pieces) * 32767).astype("<i2").tobytes()


def finals(messages):
    return [(each["start"], each["text"], each["dialect"]) for each in messages if each["type"] == "final"]


def expected_finals(model, data, **options):
    stream = model.stream(**options)
    updates = stream.push(data) + stream.finish()
    return [(each.start, each.text, each.dialect) for each in updates if each.final]


def close_code(websocket):
    with pytest.raises(ConnectionClosed):
        websocket.recv(30)
    return websocket.close_code


def test_partial_results_come_before_the_audio_ends(server, model, speech):
    data = pcm(speech)
    with server.live() as websocket:
        assert json.loads(websocket.recv(30)) == {"type": "ready", "ignored_hotwords": []}
        websocket.send(data[:100_001])
        assert json.loads(websocket.recv(30))["type"] == "partial"
        websocket.send(data[100_001:])
        websocket.send(END)
        messages = until_last(websocket)
        assert close_code(websocket) == 1000
    assert finals(messages) == expected_finals(model, data) != []
    assert messages[-2]["words"] and messages[-1] == {"type": "done"}


def test_streams_get_their_own_results_however_fast_they_send(server, model, speech):
    one, other = pcm(speech[:30_000]), pcm(silence(25), silence(25), speech[45_000:])
    with server.live() as first, server.live(dialect="吴语", hotwords=["解放碑"]) as second:
        for websocket, data in ((second, other), (first, one)):
            for at in range(0, len(data), 800_000):
                websocket.send(data[at : at + 800_000])
            websocket.send(END)
        heard = finals(until_last(first)), finals(until_last(second))
    assert heard[0] == expected_finals(model, one) != []
    assert heard[1] == expected_finals(model, other, dialect="wuyu", hotwords=["解放碑"]) != []


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        ([b"\0\0"], "first message"),
        (["[]"], "first message"),
        (["{}"], "sample_rate: Field required"),
        (['{"sample_rate": 3}'], "sample rate must be"),
        (['{"sample_rate": 16000, "dialect": "shanxi"}'], "ambiguous"),
        ([json.dumps({"sample_rate": 16000, "dialect": "川" * 60})], "Unknown dialect"),
        (['{"sample_rate": 16000}', b"RIFF0000WAVE"], "WAV file"),
        (['{"sample_rate": 16000}', "stop"], "binary messages"),
    ],
)
def test_mistakes_are_named(server, sent, message):
    with server.socket() as websocket:
        for each in sent:
            websocket.send(each)
        told = until_last(websocket)[-1]["error"]["message"]
        assert message in told and close_code(websocket) == 1008
        assert websocket.close_reason and told.startswith(websocket.close_reason)


def test_an_idle_stream_is_closed_with_its_last_words(model, speech):
    data = pcm(speech[:30_000])
    with serving(model, idle_seconds=1) as server, server.live() as websocket:
        websocket.send(data)
        messages = until_last(websocket)
    assert finals(messages) == expected_finals(model, data) != []
    assert messages[-1]["error"]["code"] == "idle"


def test_streams_are_limited_and_hanging_up_frees_a_place(model, speech):
    with serving(model, streams=1) as server:
        with server.live() as first:
            first.recv(30)
            with server.socket() as second:
                assert until_last(second)[-1]["error"]["code"] == "busy"
                assert close_code(second) == 1013
            first.send(pcm(speech))
        wait_until(lambda: server.metric("fangyan_open_streams") == 0)
        with server.live() as third:
            assert json.loads(third.recv(30)) == {"type": "ready", "ignored_hotwords": []}
