import shutil
import sys

import numpy as np
import pytest

from fangyan.audio import SAMPLE_RATE
from fangyan.audio.decode import read_samples
from fangyan.corpus.manifest import read_manifest

pytest.importorskip("pypinyin")

from recipes.tutorial import synthesise

needs_espeak = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs the espeak-ng program")


def test_sets_share_no_sentence_and_only_names_holds_hotwords():
    sets, hotwords = synthesise.choose_sentences({"train": 300, "dev": 30, "test": 30, "names": 30}, seed=0)
    assert len({text for sentences in sets.values() for text in sentences}) == 390
    assert len(set(hotwords)) == synthesise.HOTWORDS
    for name, sentences in sets.items():
        assert {any(word in text for word in hotwords) for text in sentences} == {name == "names"}


def test_held_out_voices_are_not_trained_on():
    train, dev, test = (set(synthesise.VOICES[name].split()) for name in ("train", "dev", "test"))
    assert len(train | dev | test) == len(train) + len(dev) + len(test)


def test_the_invented_accent_is_mandarin_with_its_sound_changes():
    language, words = synthesise.espeak_input("你去上海请假", "mandarin")
    assert words == "ni3 qu4 shang4 hai3 qing3 jia4"
    assert synthesise.espeak_input("你去上海请假", "invented") == (language, "li3 qu2 sang2 hai3 kin3 gia2")


@needs_espeak
def test_every_sentence_is_read_in_each_variety(tmp_path):
    synthesise.synthesise(tmp_path, {"train": 2, "names": 1}, seed=0, jobs=2)
    clips = read_manifest(tmp_path / "train.jsonl")
    texts = {clip.text for clip in clips}
    assert len(clips) == 3 * len(texts) == 6
    assert {(clip.text, clip.dialect) for clip in clips} == {
        (text, variety) for text in texts for variety in synthesise.VARIETIES
    }
    for clip in clips:
        samples = read_samples(clip.audio)
        assert len(samples) == round(clip.duration * SAMPLE_RATE)
        assert 2 < len(clip.text) / clip.duration < 7
        assert 0.1 < np.abs(samples).max() < 0.95
        again = synthesise.speak(synthesise.Reading(clip.key, clip.text, clip.dialect, clip.speaker), seed=0)
        assert np.array_equal(again / 32768, samples)


@needs_espeak
def test_an_existing_folder_is_left_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["synthesise.py", str(tmp_path)])
    with pytest.raises(SystemExit):
        synthesise.main()
    assert "exists" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
