import pytest
from praatio import textgrid
from pympi.Elan import Eaf

from fangyan.corpus.manifest import read_manifest
from fangyan.errors import DataError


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
    clips = read_manifest(path, tier="a,B")
    assert described(clips) == [(1, 2, '你"好"', None), (1.5, 3, "再见", None)]
    assert [(clip.audio, clip.dialect, clip.extra["tier"]) for clip in clips] == [
        (audio, "wuyu", "A"),
        (audio, None, "B"),
    ]
    assert read_manifest(tmp_path, tier="A, b") == clips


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
    clips = read_manifest(tmp_path / "talk.eaf", tier="tx,B")
    assert described(clips) == [(0.5, 2, "你好", "A"), (2, 3, "再见", "B")]
    assert (clips[0].audio, clips[0].extra["ft@A"]) == (audio, "hello")


def write_grid(path, tiers):
    path.parent.mkdir(exist_ok=True)
    grid = textgrid.Textgrid()
    for name, entries in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, entries, 0, 4))
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)
    return path


def write_elan(path, tiers, media=()):
    """Each tier is its attributes, then annotations: (id, start, end, text) or (id, parent's id, text)."""
    body = ""
    for attributes, *annotations in tiers:
        body += f'<TIER LINGUISTIC_TYPE_REF="default-lt" {attributes}>'
        for name, *place, text in annotations:
            kind, link = "REF", 'ANNOTATION_REF="{}"'
            if len(place) == 2:
                kind, link = "ALIGNABLE", 'TIME_SLOT_REF1="ts{}" TIME_SLOT_REF2="ts{}"'
            body += f'<ANNOTATION><{kind}_ANNOTATION ANNOTATION_ID="a{name}" {link.format(*place)}>'
            body += f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></{kind}_ANNOTATION></ANNOTATION>"
        body += "</TIER>"
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="ts{each}" TIME_VALUE="{each}000"/>' for each in range(5))
    header = "".join(f"<MEDIA_DESCRIPTOR {each}/>" for each in media)
    path.write_text(
        '<ANNOTATION_DOCUMENT VERSION="3.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" '
        f'xsi:noNamespaceSchemaLocation="EAFv3.0.xsd"><HEADER>{header}</HEADER>'
        f"<TIME_ORDER>{slots}</TIME_ORDER>{body}</ANNOTATION_DOCUMENT>",
        "utf-8",
    )
    return path


@pytest.mark.parametrize(
    "tiers",
    [
        pytest.param(
            [
                ('TIER_ID="Text@A"', (1, 1, 3, "侬好")),
                ('TIER_ID="wd" PARENT_REF="Text@A"', (2, 1, 2, "侬"), (3, 2, 3, "好")),
                ('TIER_ID="ge" PARENT_REF="wd"', (4, "a2", "2SG"), (5, "a3", "good")),
            ],
            id="glosses of timed words",
        ),
        pytest.param(
            [
                ('TIER_ID="seg"', (1, 1, 3, "001"), (2, 3, 4, "002")),
                ('TIER_ID="tx" PARENT_REF="seg"', (3, "a1", "侬好")),
            ],
            id="numbered, and not all transcribed yet",
        ),
        pytest.param(
            [
                ('TIER_ID="interlinear-text-title-en"', (1, 0, 4, "A story")),
                ('TIER_ID="A_phrase-segnum-en"', (2, 1, 3, "1")),
                ('TIER_ID="A_phrase-gls-en" PARENT_REF="A_phrase-segnum-en"', (3, "a2", "Hello")),
                ('TIER_ID="A_phrase-txt-wuu" PARENT_REF="A_phrase-segnum-en"', (4, "a2", "侬好")),
            ],
            id="from FLEx",
        ),
        pytest.param(
            [('TIER_ID="default"',), ('TIER_ID="瑞安话"', (2, 1, 3, "侬好"))], id="the only one used"
        ),
        pytest.param(
            [('TIER_ID="备注"', (1, 0, 4, "有风")), ('TIER_ID="转写"', (2, 1, 3, "侬好"))], id="beside notes"
        ),
    ],
)
def test_elan_gives_the_transcript_of_usual_tier_layouts(tmp_path, tiers):
    assert described(read_manifest(write_elan(tmp_path / "talk.eaf", tiers))) == [(1, 3, "侬好", None)]


SPOKEN = (1, 1, 3, "侬好")


@pytest.mark.parametrize(
    ("tiers", "choice"),
    [
        ([('TIER_ID="普通话"', (2, 0, 3, "你好")), ('TIER_ID="瑞安话"', SPOKEN)], "瑞安话"),
        ([('TIER_ID="国语"', (2, 1, 2, "你好")), ('TIER_ID="瑞安话"', SPOKEN)], "瑞安话"),
        ([('TIER_ID="方言"', SPOKEN), ('TIER_ID="译文"', (2, 1, 3, "你好"))], "方言"),
        ([('TIER_ID="方言"', SPOKEN), ('TIER_ID="文本"', (2, 1, 3, "你好"))], "方言"),
        ([('TIER_ID="ipa"', SPOKEN), ('TIER_ID="Chinese text" PARENT_REF="ipa"', (2, "a1", "你好"))], "IPA"),
        ([('TIER_ID="no"', (1, 1, 3, "001")), ('TIER_ID="ipa" PARENT_REF="no"', (2, "a1", "侬好"))], "ipa"),
        ([('TIER_ID="transcript"', SPOKEN), ('TIER_ID="text"', (2, 1, 3, "你好"))], "transcript"),
        ([('TIER_ID="tx"', SPOKEN), ('TIER_ID="B"', (2, 3, 4, "再会"))], "tx"),
    ],
)
def test_a_doubtful_transcript_is_asked_for_and_can_be_named(tmp_path, tiers, choice):
    path = write_elan(tmp_path / "talk.eaf", tiers)
    with pytest.raises(DataError, match=f"(?i)Its tiers are .*'{choice}'.*--tier"):
        read_manifest(path)
    with pytest.raises(DataError, match="no tier is named 'other'"):
        read_manifest(path, tier="other")
    [clip] = read_manifest(path, tier=choice)
    assert (clip.start, clip.end, clip.text, clip.dialect) == (1, 3, "侬好", None)


@pytest.mark.parametrize(
    "tiers",
    [
        [('TIER_ID="ref"', (1, 1, 3, "001")), ('TIER_ID="tx" PARENT_REF="ref"', (2, "a1", ""))],
        [
            ('TIER_ID="Transcription"', (1, 1, 3, "")),
            ('TIER_ID="en" PARENT_REF="Transcription"', (2, "a1", "Hi")),
        ],
        [('TIER_ID="瑞安话"',), ('TIER_ID="国语"', (1, 1, 3, "你好"))],
        [('TIER_ID="Free Translation"', (1, 1, 3, "Hi"))],
    ],
)
def test_nothing_stands_in_for_an_unwritten_transcript(tmp_path, tiers):
    with pytest.raises(DataError, match=r"Its tiers are .*--tier"):
        read_manifest(write_elan(tmp_path / "talk.eaf", tiers))


@pytest.mark.parametrize("name", ["Reference", "编号", "id", "Glosses", "Eng", "注释", "key@A"])
def test_a_lone_tier_of_something_else_is_asked_about(tmp_path, name):
    with pytest.raises(DataError, match="--tier"):
        read_manifest(write_elan(tmp_path / "talk.eaf", [(f'TIER_ID="{name}"', SPOKEN)]))


def test_a_lone_tier_of_an_unknown_name_is_mentioned_once(tmp_path, caplog):
    for name in "ab":
        write_elan(tmp_path / f"{name}.eaf", [('TIER_ID="Übersetzung"', SPOKEN)])
    assert read_manifest(tmp_path, tier="Übersetzung") == read_manifest(tmp_path)
    [message] = caplog.messages
    assert "and 1 more: the tier 'Übersetzung' is read as the transcript" in message


@pytest.mark.parametrize(
    ("other", "is_told"),
    [
        (('TIER_ID="调查人普通话" PARTICIPANT="B"', (2, 1, 2, "你好")), True),
        (('TIER_ID="调查人普通话"', (2, 3, 4, "你好")), True),
        (('TIER_ID="普通话" PARTICIPANT="A"', (2, 1, 3, "你好")), False),
        (('TIER_ID="words"', (2, 1, 2, "侬"), (3, 2, 3, "好")), False),
        (('TIER_ID="notes"', (2, 0, 1, "有风")), False),
    ],
)
def test_a_tier_that_may_be_other_speech_does_not_vanish(tmp_path, caplog, other, is_told):
    path = write_elan(tmp_path / "talk.eaf", [('TIER_ID="tx" PARTICIPANT="A"', SPOKEN), other])
    assert (len(read_manifest(path)), "is not read" in caplog.text) == (1, is_told)


def test_a_folder_names_its_untranscribed_files(cli, tmp_path):
    write_elan(tmp_path / "done.eaf", [('TIER_ID="tx"', SPOKEN)])
    write_elan(
        tmp_path / "later.eaf", [('TIER_ID="ref"', (1, 1, 3, "001")), ('TIER_ID="tx" PARENT_REF="ref"',)]
    )
    result = cli("data", "convert", tmp_path, "-o", "-")
    assert (result.out.count("\n"), "侬好" in result.out, "later.eaf" in result.err) == (1, True, True)


def test_each_speaker_has_a_tier(tmp_path):
    tiers = [
        ('TIER_ID="ipa@A" PARTICIPANT="A"', (1, 1, 3, "ŋa")),
        ('TIER_ID="ipa@B" PARTICIPANT="B"', (2, 2, 3, "ȵi")),
    ]
    expected = [(1, 3, "ŋa", "A"), (2, 3, "ȵi", "B")]
    assert described(read_manifest(write_elan(tmp_path / "talk.eaf", tiers))) == expected
    noted = write_elan(tmp_path / "noted.eaf", [*tiers, ('TIER_ID="notes"', (3, 0, 4, "windy"))])
    assert described(read_manifest(noted, tier="ipa")) == expected
    grid = write_grid(tmp_path / "turns.TextGrid", {"老王": [(0, 2, "好")], "老李": [(2, 4, "是")]})
    assert [clip.text for clip in read_manifest(grid)] == ["好", "是"]


@pytest.mark.parametrize(
    "annotations",
    [
        pytest.param([(1, 0, 1, "一"), (2, 1, 2, "二"), (3, 2, 3, "三")], id="in a chain"),
        pytest.param([(3, 2, 3, "三"), (1, 0, 1, "一"), (2, 1, 2, "二")], id="stored out of order"),
        pytest.param([(1, 0, 1, "一 二"), (2, 2, 3, "三")], id="with slots of their own"),
    ],
)
def test_unaligned_annotations_are_merged_over_their_aligned_span(tmp_path, annotations):
    path = write_elan(tmp_path / "talk.eaf", [('TIER_ID="tx"', *annotations, (4, 3, 4, "四"))])
    text = path.read_text("utf-8").replace(' TIME_VALUE="1000"', "").replace(' TIME_VALUE="2000"', "")
    path.write_text(text, "utf-8")
    assert described(read_manifest(path)) == [(0, 3, "一 二 三", None), (3, 4, "四", None)]
    path.write_text(text.replace(' TIME_VALUE="4000"', ""), "utf-8")
    with pytest.raises(DataError, match="has no time"):
        read_manifest(path)


@pytest.mark.parametrize(("present", "start"), [("ZOOM 1.wav", 1.25), ("camera.mp4", 8), ("talk.flac", 1.25)])
def test_moved_media_is_found_and_its_own_offset_applies(write, tmp_path, present, start):
    media = [
        'MEDIA_URL="file:///D:/field/camera.mp4" MIME_TYPE="video/mp4" TIME_ORIGIN="7000"',
        'MEDIA_URL="file:///D:/field/ZOOM 1.wav" MIME_TYPE="audio/x-wav" TIME_ORIGIN="250"',
    ]
    audio = write(present)
    [clip] = read_manifest(write_elan(tmp_path / "talk.eaf", [('TIER_ID="tx"', (1, 1, 2, "好"))], media))
    assert (clip.key, clip.audio, clip.start, clip.end) == ("talk_00001000_00002000", audio, start, start + 1)


def test_marked_pauses_are_not_speech(tmp_path):
    entries = [(0, 1, "sil"), (1, 2, "侬好"), (2, 3, "sp1"), (3, 4, "#")]
    clips = read_manifest(write_grid(tmp_path / "talk.TextGrid", {"text": entries}))
    assert described(clips) == [(1, 2, "侬好", None)]


def test_a_textgrid_beside_its_elan_file_is_not_read_twice(tmp_path, caplog):
    write_elan(tmp_path / "talk.eaf", [('TIER_ID="tx"', (1, 1, 2, "侬好"))])
    write_grid(tmp_path / "talk.TextGrid", {"tx": [(1, 2, "侬好")]})
    assert [clip.key for clip in read_manifest(tmp_path)] == ["talk_00001000_00002000"]
    assert "talk.TextGrid" in caplog.text
