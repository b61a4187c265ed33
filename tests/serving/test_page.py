"""The page in the system's Chromium, whose microphone plays a file."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from fangyan.models.network_model import NetworkModel
from fangyan.options import Options
from tests.media import write_media
from tests.oracles import campplus
from tests.serving.running import serving

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
expect.set_options(timeout=30_000)

DROP = """([hex, name]) => {
  const bytes = hex.match(/../g).map((pair) => parseInt(pair, 16));
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.querySelector("#drop").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture(scope="module")
def browser(speech, tmp_path_factory):
    voice = write_media(tmp_path_factory.mktemp("microphone") / "voice.wav", speech, rate=48000)
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    with sync_playwright() as playwright:
        flags.append(f"--use-file-for-fake-audio-capture={voice}")
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def page(browser):
    with browser.new_context(locale="en-GB") as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


def test_a_file_is_transcribed_played_and_subtitled(page, server, model, two_parts, monkeypatch):
    expected, asked = model.transcribe(two_parts), []
    words = [word for segment in expected.segments for word in segment.words]
    page.on("request", lambda request: asked.append(request.url))
    page.goto(server.url)
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a file").click()
    chooser.value.set_files(two_parts)
    expect(page.locator(".word")).to_have_text([word.text for word in words])
    expect(page.locator("#transcript p > span")).to_have_text([each.text for each in expected.segments])
    share = round(100 * expected.dialect_probabilities[expected.dialect])
    expect(page.locator("#dialects li").first).to_contain_text(f"{expected.dialect}{share}%")

    page.locator(".word").nth(len(words) - 2).click()
    page.wait_for_function("() => document.querySelector('#player').played.length")
    assert page.evaluate("document.querySelector('#player').played.start(0)") == pytest.approx(
        words[-2].start, abs=0.05
    )

    for format in ("srt", "vtt"):
        with page.expect_download() as download:
            page.get_by_role("link", name=f"Download {format}").click()
        assert download.value.suggested_filename == f"two.{format}"
        assert download.value.path().read_bytes() == server.upload(two_parts, response_format=format).content

    seen, check = [], model.check
    monkeypatch.setattr(model, "check", lambda options: seen.append(options.hotwords) or check(options))
    page.get_by_label("Hotwords").fill("解放碑\n朝天门")
    page.get_by_role("button", name="中文").click()
    page.get_by_role("button", name="重新转写").click()
    expect(page.get_by_role("status")).to_have_text("点击任意字词，从该处播放。")
    expect(page.locator("#ignored")).to_have_text("模型写不出以下热词，已忽略：朝天门")
    assert [each.phrases for each in seen] == [("解放碑", "朝天门")]
    assert all(url.removeprefix("blob:").startswith((server.url, "data:")) for url in asked)


def test_dropped_files_and_their_text_stay_text(page, server, model, brief, monkeypatch):
    markup, decode = "<i>x</i>", NetworkModel.decode
    monkeypatch.setattr(
        NetworkModel,
        "decode",
        lambda *given: [replace(each, pieces=[markup.encode()], times=None) for each in decode(*given)],
    )
    page.goto(server.url)
    expect(page.get_by_role("button", name="Speak")).to_be_enabled()
    page.evaluate(DROP, [b"not audio".hex(), "bad.wav"])
    expect(page.get_by_role("alert")).to_contain_text("The file cannot be read.")
    page.evaluate(DROP, [brief.read_bytes().hex(), f"{markup}.wav"])
    expect(page.locator(".word")).to_have_text(markup)
    expect(page.locator("#name")).to_have_text(f"{markup}.wav")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_the_microphone_on_a_server_with_a_key(page, model):
    with serving(model, "s3cret/key") as server:
        page.goto(server.url)
        page.get_by_label("API key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("The key is wrong.")
        page.get_by_label("API key").fill("s3cret/key")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Speak").click()
        expect(page.locator("#transcript .partial span")).not_to_be_empty()  # Only speech gives text.
        page.get_by_role("button", name="Stop").click()
        expect(page.locator(".word").first).to_be_visible()
        expect(page.locator("#dialects li")).to_have_count(5)
        expect(page.get_by_role("link", name="Download SRT")).to_be_visible()
        expect(page.get_by_role("alert")).to_be_hidden()
        assert page.evaluate("document.querySelector('#player').duration") > 0.5


def test_a_page_from_another_origin_cannot_call(page, server, model):
    calls = """async (url) => {
      await fetch(`${url}/v1/audio/transcriptions`, { method: "POST", mode: "no-cors" });
      const socket = new WebSocket(`${url.replace("http", "ws")}/v1/audio/stream`);
      return new Promise((resolve) => (socket.onopen = socket.onerror = (event) => resolve(event.type)));
    }"""
    with serving(model) as other:
        page.goto(f"{other.url}/health")
        assert page.evaluate(calls, other.url) == "open"
        assert page.evaluate(calls, server.url) == "error"
    assert server.metric("fangyan_requests_total", status="403") == 1


def test_speakers_are_shown_when_asked_for(page, model, two_parts):
    with serving(model, served=Options(speaker_model=campplus.published_folder())) as server:
        page.goto(server.url)
        page.get_by_label("Tell speakers apart").check()
        expect(page.get_by_role("button", name="Choose a file")).to_be_enabled()
        page.locator("#file").set_input_files(two_parts)
        expect(page.locator("#transcript b").first).to_have_text("S1")
