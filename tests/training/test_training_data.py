import shutil
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fangyan.corpus.clip import Clip
from fangyan.errors import DataError, ModelError
from fangyan.models.registry import open_checkpoint
from fangyan.text.encoding import learn_pieces
from fangyan.text.vocabulary import Vocabulary
from fangyan.text.words import spell_out
from fangyan.training.corpus import Corpus, Recording, shown_path
from fangyan.training.loading import Loader
from fangyan.training.recipe import Recipe, Text
from fangyan.training.recipe_file import read_recipe
from fangyan.training.sampling import Draw, Sampler
from fangyan.training.task import TrainingData
from fangyan.training.tasks import open_start
from fangyan.training.transcripts import clean_transcript
from tests.training import toy


def sampler(sizes, sets=("a",), **settings):
    """`sizes` counts the clips of each (set, dialect)."""
    rng = np.random.default_rng(0)
    recordings = [
        Recording(
            Clip(f"{cell}{n}", None, "", cell[1], str(n % 3), min(rng.lognormal(1.4, 0.6), 30)), cell[0]
        )
        for cell, size in sizes.items()
        for n in range(size)
    ]
    recipe = Recipe(**{"network": {}, "output": "unused", "data": {"train": sets}, "epochs": 1} | settings)
    return Sampler(recipe, recordings, 30)


def heard(plan, batches):
    return [clip for batch in islice(plan, batches) for draw in batch for clip in draw.clips]


@pytest.mark.parametrize(
    ("settings", "share"),
    [
        ({}, 0.1),
        ({"sampling": {"temperature": 0.5}}, 0.25),
        ({"sampling": {"temperature": 0, "by": "dataset"}}, 0.5),
        ({"sampling": {"oversample": {"客家话": 6}}}, 0.4),
        ({"sets": ["a", {"manifest": "b", "share": 0.7}]}, 0.7),
    ],
)
def test_each_dialect_gets_its_share(settings, share):
    plan = sampler({(0, "wuyu"): 360, (1, "kejia"): 40}, **{"sets": ["a", "b"]} | settings)
    drawn = Counter(clip.dialect for clip in heard(plan, plan.steps()))
    assert drawn["kejia"] / drawn.total() == pytest.approx(share, abs=0.005)


def test_an_epoch_hears_each_clip_once_in_batches_with_little_padding():
    plan = sampler(
        {(0, None): 3000}, augmentation={"speed": [0.9, 1, 1.1]}, batch={"seconds": 100, "clips": 40}
    )
    assert Counter(Counter(clip.key for clip in heard(plan, plan.steps())).values()) == {1: 3000}
    lengths = [[draw.seconds for draw in batch] for batch in islice(plan, plan.steps())]
    assert all(sum(each) <= 100 and len(each) <= 40 and max(each) <= 30 for each in lengths)
    assert sum(map(sum, lengths)) / sum(max(each) * len(each) for each in lengths) > 0.95


def test_only_short_clips_of_one_dialect_and_speaker_are_joined():
    plan = sampler({(0, "wuyu"): 200, (0, "kejia"): 200}, sampling={"join": {"up_to": 9}})
    joined = [draw for batch in islice(plan, plan.steps()) for draw in batch if len(draw.clips) > 1]
    assert len(joined) > 20
    for draw in joined:
        assert len({(clip.dialect, clip.speaker) for clip in draw.clips}) == 1
        assert draw.seconds <= 9 and max(clip.duration for clip in draw.clips) < 4


def test_a_draw_is_joined_sped_up_and_cut_as_planned(tmp_path, tones):
    recipe = read_recipe(toy.write_recipe(tmp_path, tones.train))
    corpus = Corpus.read(recipe)
    corpus.prepare(punctuation=False)
    clips = tuple(each.clip for each in corpus.training[:2])
    task, draw = open_start(recipe).build(TrainingData(clips, [])), Draw(clips, seed=1, speed=1.1, cut=0.1)
    [loaded] = Loader(recipe, task.examples, on_cuda=False).load([[draw]])
    assert loaded.seconds == [pytest.approx(draw.seconds, abs=0.001)]
    assert loaded.batch["text"][0].tolist() == task.family.vocabulary.encode(clips[0].text + clips[1].text)


@pytest.mark.parametrize("use", ["validation", "evaluation"])
def test_audio_shared_with_a_held_out_set_is_refused(trained, tones, tmp_path, use):
    copy = shutil.copy(toy.read_rows(tones.train)[3]["audio"], tmp_path / "renamed.wav")
    held_out = toy.write_rows(tmp_path / "test.jsonl", [{"key": "renamed", "audio": copy, "text": "一"}])
    with pytest.raises(DataError, match=f"shares audio with 1 {use} clips.*train3.*renamed"):
        trained(data={use: held_out})


def test_converted_copies_stand_in_for_training_clips_only(tones, tmp_path):
    def corpus(original):
        row = {"key": "copy", "audio": "copy.wav", "original": original}
        train = {"manifest": tones.train, "converted": toy.write_rows(tmp_path / "copies.jsonl", [row])}
        return Corpus.read(read_recipe(toy.write_recipe(tmp_path, train, sampling={"converted": 1})))

    toy.write_wav(tmp_path / "copy.wav", toy.sound("一二", None, np.random.default_rng(0)))
    with pytest.raises(DataError, match="is no copy of a clip in"):
        corpus("dev0")
    data = corpus("train0")
    data.prepare(punctuation=False)
    clips = {clip.key: clip for clip in heard(Sampler(data.recipe, data.training, 30), 4)}
    assert "train0" not in clips and clips["copy"].text == toy.read_rows(tones.train)[0]["text"]


def test_a_recorded_path_does_not_name_the_account(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert shown_path(tmp_path / "train.jsonl") == "train.jsonl"
    assert shown_path(tmp_path / "client" / "kejia" / "train.jsonl") == "kejia/train.jsonl"


def test_bad_clips_are_skipped_counted_and_listed(trained, fluent, tones, tmp_path):
    good = toy.read_rows(tones.train)
    audio = Path(good[0]["audio"])
    (tmp_path / "noise.wav").write_text("no audio")
    toy.write_wav(tmp_path / "blip.wav", np.zeros(100))
    bad = {
        "absent": ({"audio": "absent.wav"}, "missing or unreadable audio"),
        "noise": ({"audio": "noise.wav"}, "missing or unreadable audio"),
        "channel": ({"channel": 3}, "damaged audio"),
        "blip": ({"audio": "blip.wav"}, "shorter than 0.2 s"),
        "silent": ({"text": "[noise]"}, "no text"),
        "crowded": ({"text": "一二" * 30}, "more text than the audio can hold"),
        "wrong": (
            {"text": "".join(set(toy.CHARACTERS) - set(good[0]["text"]))},
            "text that does not align within data.max_loss",
        ),
    }
    rows = [{"key": key, "audio": audio, "text": "一"} | row for key, (row, _) in bad.items()]
    manifest = toy.write_rows(tmp_path / "mixed.jsonl", good + rows)
    folder = trained(train=manifest, model=fluent, steps=5, data={"max_loss": 3.5, "max_skipped": 0.3})
    listed = {row["key"]: row["reason"] for row in toy.read_rows(folder / "training" / "skipped.jsonl")}
    assert listed == {key: reason for key, (_, reason) in bad.items()}
    assert toy.record(folder)["skipped_clips"] == Counter(listed.values())
    shared = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert bytes(tmp_path.parent) not in shared
    with pytest.raises(
        DataError, match=r"clips cannot be used: missing or unreadable audio \(2, such as absent"
    ):
        trained("strict", manifest, data={"max_skipped": 0.05})


@pytest.mark.parametrize(
    ("text", "settings", "punctuation", "clean"),
    [
        ("我 們 用 ＡＰＰ，[NOISE]好！", {}, False, "我們用app好"),
        ("我 們 用ＡＰＰ，[NOISE]好!", {"script": "simplified"}, True, "我们用APP，好！"),
        ("是 3.5, OK? 对.", {}, True, "是 3.5, OK? 对。"),
        ("啥子啥", {"replace": {"啥": "什么", "啥子": "啥"}}, False, "啥什么"),
        ("<unk>。", {}, True, ""),
    ],
)
def test_transcripts_get_one_spelling(text, settings, punctuation, clean):
    assert clean_transcript(text, Text(**settings), punctuation) == clean


@given(
    st.lists(st.sampled_from(["我", "𠊎", "们", " hello ", " OK ", " phones ", " tsia̍h ", " 3.5 ", " 4g "]))
)
def test_tokens_spell_the_text_that_they_encode(words):
    text = clean_transcript("".join(words), Text(), punctuation=False)
    known = ["<blank>", "我", "▁HELLO", "▁PHONE", "S", "O"]
    vocabulary = Vocabulary([*known, *Vocabulary(known).missing([text])])
    assert spell_out([vocabulary.spell(token) for token in vocabulary.encode(text)])[0].lower() == text


def test_a_new_vocabulary_has_characters_and_learnt_pieces_and_no_unknown_token():
    vocabulary = Vocabulary(["<unk>", *learn_pieces(["我们hello", "hello我们", "help"], 50)])
    assert [vocabulary.names[token] for token in vocabulary.encode("我们hello")] == ["我", "们", "▁hello"]
    with pytest.raises(ModelError, match="lacks '你'"):
        vocabulary.encode("你")


def test_whisper_text_is_encoded_by_its_own_merges_and_never_as_a_special_token(tiny):
    vocabulary = open_checkpoint(tiny("whisper")).family.vocabulary
    assert [vocabulary.spell(token).decode() for token in vocabulary.encode("我们 hello")] == [
        "我们",
        " hello",
    ]
    assert b"".join(map(vocabulary.spell, vocabulary.encode("𠊎<|zh|>"))).decode() == "𠊎<|zh|>"
