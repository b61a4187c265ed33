import pytest

from fangyan.dialects import CHALLENGE_LABELS, canonical_label, chinese_name, require_label
from fangyan.errors import UsageError


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("山西", "shan1xi"),
        ("陕西话", "shan3xi"),
        (" Sichuan ", "sichuan"),
        ("粵語", "cantonese"),
        ("Xiamen", "xiamen"),
    ],
)
def test_names_become_labels(name, label):
    assert canonical_label(name) == label


def test_every_challenge_label_has_a_chinese_name_that_leads_back():
    assert len(CHALLENGE_LABELS) == 16
    assert tuple(canonical_label(chinese_name(label)) for label in CHALLENGE_LABELS) == CHALLENGE_LABELS


@pytest.mark.parametrize(("name", "message"), [("shanxi", "ambiguous"), ("sichaun", "Did you mean sichuan")])
def test_t5_a_doubtful_name_is_refused(name, message):
    with pytest.raises(UsageError, match=message):
        require_label(name, CHALLENGE_LABELS, "a model")
