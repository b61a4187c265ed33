import pytest

from fangyan.corpus.hotwords import Hotwords
from fangyan.errors import UsageError
from fangyan.models.qwen import model as model_module
from fangyan.models.qwen.checkpoint import QwenCheckpoint
from fangyan.models.qwen.context import Context
from fangyan.options import Options
from fangyan.recognition.decoding import decode
from fangyan.search.hypothesis import Hypothesis

PLACES = ["解放碑", "洪崖洞", "磁器口", "New York"]


@pytest.mark.parametrize(
    ("plain", "prompted", "kept"),
    [
        ("我们明天去借方杯。", "我们明天去解放碑。", True),
        ("解放杯", "解放碑", True),
        ("解放杯，红崖洞都去过", "解放碑、洪崖洞都去過", True),
        ("他住在 new folk", "他住在 New York", True),
        ("今天天气很好", "今天天汽很好", False),  # No hotword, so the list has no say.
        ("你好吗", "解放碑", False),
        ("今天天气很好", "解放碑 洪崖洞 磁器口 New York", False),
        ("今天天气很好", "今天天气很好。解放碑", False),
        ("今天天气很好我们一起出去玩", "今天天气很好我解放碑洪崖洞", False),
        ("去解放杯然后坐地铁回家吃晚饭再看电影", "去解放碑", False),
    ],
)
def test_a_hotword_stands_only_where_there_was_speech_for_it(tiny, plain, prompted, kept):
    assert Context(QwenCheckpoint(tiny("qwen")).prompt, PLACES).improves(plain, prompted) == kept


@pytest.mark.parametrize(
    ("with_list", "text"), [("我们去解放碑", "我们去解放碑"), (" ".join(PLACES), "我们去解放杯")]
)
def test_the_list_is_heeded_but_never_recited(scripted, recognizer, speech, monkeypatch, with_list, text):
    model = recognizer(scripted("shan3xi"))
    prompt, replies, lengths = model.model.prompt, iter(["我们去解放杯", with_list]), []

    def search(decoder, cache, *others):
        lengths.extend(cache.memory_lengths)
        return [Hypothesis(prompt.encode(next(replies)), 0.0)]

    monkeypatch.setattr(model_module, "attention_beam", search)
    transcript = model.transcribe(
        speech[:32_000], 16000, detect_speech=False, hotwords=Hotwords.of(PLACES), punctuation="off"
    )
    assert (transcript.text, transcript.dialect) == (text, "shan3xi")
    assert lengths[1] - lengths[0] == len(prompt.encode(" ".join(PLACES)))


def test_a_model_that_always_writes_a_hotword_has_none_for_silence(scripted, recognizer, speech):
    model = recognizer(scripted("silence", ("o", "k", "<|im_end|>"))).model
    assert decode(model, [speech], Options(hotwords=Hotwords.of(["ok"])))[0].pieces == []


def test_a_list_that_does_not_fit_is_refused(tiny, recognizer, example):
    phrases = Hotwords.of([f"{number:07}" for number in range(1000)])
    with pytest.raises(UsageError, match="1024 tokens of hotwords, which hold the first 128 of these 1000"):
        recognizer(tiny("qwen")).transcribe(example, hotwords=phrases)
