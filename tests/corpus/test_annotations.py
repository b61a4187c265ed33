import pytest
from praatio import textgrid
from pympi.Elan import Eaf

from fangyan.corpus.manifest import read_manifest


def described(clips):
    return [(clip.start, clip.end, clip.text, clip.speaker) for clip in clips]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_textgrid_gives_utterances_and_not_their_analysis(write, tmp_path, form, encoding):
    audio = write("talk.flac")
    grid = textgrid.Textgrid()
    for name, entries in {
        "words": [(1, 1.5, "你"), (1.5, 2, "好")],
        "A": [(1, 2, '你"好"')],
        "B": [(1.5, 3, "再见")],
        "dialect": [(1, 2, "吴语")],
    }.items():
        grid.addTier(textgrid.IntervalTier(name, entries, 0, 4))
    path = tmp_path / "talk.TextGrid"
    grid.save(str(path), form, includeBlankSpaces=True)
    path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    clips = read_manifest(path)
    assert described(clips) == [(1, 2, '你"好"', None), (1.5, 3, "再见", None)]
    assert [(clip.audio, clip.dialect, clip.extra["tier"]) for clip in clips] == [
        (audio, "wuyu", "A"),
        (audio, None, "B"),
    ]
    assert read_manifest(tmp_path) == clips


def test_elan_follows_its_media_link_and_transcript_tiers(write, tmp_path):
    audio = write("media/long talk.wav")
    document = Eaf()
    document.add_linked_file("file:///C:/old/long%20talk.wav", "./media/long%20talk.wav", "audio/x-wav")
    document.add_linguistic_type("child", "Symbolic_Association", timealignable=False)
    document.add_tier("ref@A", part="A")
    document.add_annotation("ref@A", 500, 2000, "001")
    for tier, text in (("ft@A", "hello"), ("tx@A", "你好")):
        document.add_tier(tier, "child", parent="ref@A", part="A")
        document.add_ref_annotation(tier, "ref@A", 1000, text)
    document.add_tier("B", part="B")
    document.add_annotation("B", 2000, 3000, "再见")
    document.add_annotation("B", 3000, 4000, " ")
    document.to_file(str(tmp_path / "talk.eaf"))
    clips = read_manifest(tmp_path / "talk.eaf")
    assert described(clips) == [(0.5, 2, "你好", "A"), (2, 3, "再见", "B")]
    assert (clips[0].audio, clips[0].extra["ft@A"]) == (audio, "hello")
