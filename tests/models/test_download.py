"""The real hub clients against mock hubs on loopback. They read settings on import, hence the subprocess."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from fangyan.cli.models import models
from fangyan.models.catalogue import CATALOGUE, HELPERS

MODEL = "dolphin-cn-small"
WEIGHTS = "small.cn.pt"
FILES = {"train.yaml": b"a: 1", "units.txt": b"x 0", WEIGHTS: bytes(range(256)) * 40}
DIGESTS = dict.fromkeys(FILES) | {WEIGHTS: hashlib.sha256(FILES[WEIGHTS]).hexdigest()}

LOCATE = f"""
import json, sys, time
from dataclasses import replace
from fangyan.errors import ModelError
from fangyan.models.catalogue import CATALOGUE
from fangyan.models.download import locate

def stay_on_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise SystemExit(f"left loopback for {{arguments[0]}}")

sys.addaudithook(stay_on_loopback)
time.sleep = lambda seconds: None
CATALOGUE["{MODEL}"] = replace(CATALOGUE["{MODEL}"], **json.loads(sys.argv[2]))
try:
    print(locate(sys.argv[3], sys.argv[1]))
except ModelError as error:
    print(error)
    sys.exit(1)
print("clients:", *sorted({{"huggingface_hub", "modelscope_hub", "torch"}} & set(sys.modules)))
"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, url = self.server, urlsplit(self.path)
        name = parse_qs(url.query).get("FilePath", [url.path.rpartition("/")[2]])[0]
        hub.asked.append(name)
        if hub.fault == "stall":
            hub.stopping.wait()
        elif hub.fault == "refuse":
            self.send_error(403)
        elif url.path.endswith((f"/models/{hub.repository}", f"/{hub.repository}/repo/files")):
            names = [*FILES, "modeling.py"]
            listing = {"id": hub.repository, "siblings": [{"rfilename": each} for each in names]}
            listing |= {"Code": 200, "Success": True, "Data": {"Files": [{"Path": each} for each in names]}}
            self.send_file(json.dumps(listing).encode(), None)
        elif f"/{hub.repository}/" not in url.path:
            self.send_error(hub.absent)
        elif hub.history and "/commits/" in url.path:
            facts = {"authors": [], "date": "2026-01-01T00:00:00.000Z", "title": "", "message": ""}
            self.send_file(json.dumps([{"id": each} | facts for each in hub.history]).encode(), None)
        elif name not in FILES:
            self.send_error(404)
        elif hub.history:
            self.send_revision(url.path.split("/")[-2], name)
        else:
            self.send_file(FILES[name], hub.fault if name == WEIGHTS else None)

    do_HEAD = do_GET

    def send_revision(self, revision, name):
        history = self.server.history
        commit = next(iter(history)) if revision == "main" else revision
        if commit in history:
            self.send_file(history[commit] if name == WEIGHTS else FILES[name], None, commit)
        else:
            self.send_error(404)

    def send_file(self, body, fault, commit="c" * 40):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", commit)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write({None: body, "corrupt": body[::-1]}.get(fault, body[: len(body) // 2]))

    def log_message(self, *arguments):
        pass


def mock_hub(repository):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.repository, hub.fault, hub.asked, hub.stopping = repository, None, [], threading.Event()
        hub.absent, hub.history = 404, {}  # The history gives each commit's weights, newest first.
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        yield hub
        hub.stopping.set()
        hub.shutdown()


@pytest.fixture
def huggingface():
    yield from mock_hub("DataoceanAI1/dolphi-cn-dialect-small")


@pytest.fixture
def modelscope():
    yield from mock_hub("DataoceanAI/dolphi-cn-dialect-small")  # The second spelling.


@pytest.fixture
def locate(huggingface, modelscope, tmp_path):
    def run(hub="auto", entry=None, model=MODEL, **settings):
        environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "HOME": str(tmp_path),
            "HF_ENDPOINT": f"http://127.0.0.1:{huggingface.server_port}",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "MODELSCOPE_ENDPOINT": f"http://127.0.0.1:{modelscope.server_port}",
            "MODELSCOPE_DOWNLOAD_MAX_RETRIES": "0",
        }
        command = [sys.executable, "-c", LOCATE, hub, json.dumps({"files": DIGESTS} | (entry or {})), model]
        done = subprocess.run(
            command, env=environment | settings, capture_output=True, text=True, timeout=120
        )
        assert "Traceback" not in done.stderr
        return done

    return run


def contents(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return {path.name: path.read_bytes() for path in Path(done.stdout.splitlines()[0]).iterdir()}


@pytest.mark.parametrize("hub", ["huggingface", "modelscope"])
def test_only_needed_files_are_fetched_and_then_no_hub_is_needed(hub, locate, huggingface, modelscope):
    assert contents(locate(hub)) == FILES
    used, unused = (huggingface, modelscope) if hub == "huggingface" else (modelscope, huggingface)
    assert set(used.asked) == set(FILES)
    used.asked.clear()
    again = locate()
    assert contents(again) == FILES
    assert again.stdout.endswith("clients:\n")
    assert used.asked == unused.asked == []


@pytest.mark.parametrize("revision", ["a" * 40, None, "f" * 40], ids=["known", "unknown", "gone"])
def test_weights_that_have_been_replaced_are_found_in_the_history(locate, huggingface, revision):
    huggingface.history = {"c" * 40: b"newest", "b" * 40: b"newer", "a" * 40: FILES[WEIGHTS]}
    assert contents(locate("huggingface", {"revision": revision})) == FILES


def test_modelscope_may_give_any_answer_for_a_wrong_name_and_its_own_copy_of_the_units(locate, modelscope):
    modelscope.absent = 400
    entry = {"files": DIGESTS | {"units.txt": "0" * 64}}
    done = locate("auto", entry)
    assert contents(done) == FILES and "modelscope" in done.stdout.splitlines()[0]


def test_an_unreachable_hub_gives_way_to_the_other(locate, huggingface):
    huggingface.shutdown()
    huggingface.socket.close()
    assert contents(locate()) == FILES


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("refuse", "refused (HTTP 403)"),
        ("stall", "timed out"),
        ("drop", "transfer failed"),
        ("corrupt", "not the published file"),
    ],
)
def test_a_failing_hub_is_named_and_leaves_no_model(fault, cause, locate, huggingface, modelscope):
    huggingface.fault = modelscope.fault = fault
    patience = {"HF_HUB_ETAG_TIMEOUT": "1", "MODELSCOPE_DOWNLOAD_TIMEOUT": "1"} if fault == "stall" else {}
    failed = locate(**patience)
    assert failed.returncode == 1
    _, first, second, *advice = failed.stdout.splitlines()
    assert "Hugging Face" in first and cause in first
    assert "ModelScope" in second and cause in second
    assert "run the command again" in advice[0] and "--model" in advice[1]
    if fault in ("refuse", "stall"):
        assert len(huggingface.asked) == 1  # Neither retried for minutes, nor asked under other spellings.
        return
    assert "is not cached" in locate(HF_HUB_OFFLINE="1").stdout
    huggingface.fault = modelscope.fault = None
    assert contents(locate("modelscope" if fault == "drop" else "auto")) == FILES


def test_a_model_on_neither_hub_suggests_the_other(locate, modelscope):
    modelscope.repository = "someone/else"
    message = locate("modelscope").stdout
    assert "HTTP 404" in message and "--hub huggingface" in message


def test_models_shows_what_is_cached(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("MODELSCOPE_CACHE", str(tmp_path))
    monkeypatch.setitem(CATALOGUE, MODEL, replace(CATALOGUE[MODEL], files=DIGESTS))
    folder = tmp_path / "models--DataoceanAI1--dolphi-cn-dialect-small" / "snapshots" / "abc"
    folder.mkdir(parents=True)
    for name, body in FILES.items():
        (folder / name).write_bytes(body)

    def rows():
        models()
        return {line.split()[0]: line for line in capsys.readouterr().out.splitlines()[1:]}

    listed = rows()
    assert list(listed) == [*CATALOGUE, *HELPERS]
    assert [name for name, line in listed.items() if " yes " in line] == [MODEL]
    assert "dialect" in listed[MODEL] and "dialect" not in listed["whisper-small"]
    (folder / WEIGHTS).write_bytes(FILES[WEIGHTS][:100])
    assert " no " in rows()[MODEL]


@pytest.mark.parametrize("hub", ["huggingface", "modelscope"])
def test_a_repository_gives_its_data_once_and_never_its_code(hub, locate, huggingface, modelscope):
    huggingface.repository = modelscope.repository = "someone/tuned"
    assert contents(locate(hub, model="someone/tuned")) == FILES
    assert "modeling.py" not in huggingface.asked + modelscope.asked
    assert contents(locate(model="someone/tuned", HF_HUB_OFFLINE="1")) == FILES
    missing = locate(model="someone/absent")
    assert missing.returncode == 1 and "did not find" in missing.stdout
