from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from fangyan.corpus.clip import Clip
from fangyan.corpus.overlap import shared_audio

CLIPS = st.lists(
    st.builds(
        lambda file, start, length, channel: Clip(
            "", Path(file), start=start, end=length and start + length, channel=channel
        ),
        st.sampled_from(["absent-a.wav", "absent-b.wav"]),
        st.integers(0, 12),
        st.none() | st.integers(1, 4),
        st.sampled_from([None, 0, 1]),
    ),
    max_size=10,
)


def overlap(one, other):
    same_channel = one.channel == other.channel or None in (one.channel, other.channel)
    same_time = max(one.start, other.start) < min(one.end or 99, other.end or 99)
    return one.audio == other.audio and same_channel and same_time


@given(CLIPS, CLIPS)
def test_agrees_with_comparing_every_pair(first, second):
    pairs = shared_audio(first, second)
    assert [clip for _, clip in pairs] == [clip for clip in second if any(overlap(c, clip) for c in first)]
    assert all(overlap(*pair) for pair in pairs)


def test_copies_are_found_by_content(write):
    original, copy, other = (Clip(name, write(name, data)) for name, data in zip("abc", "xxy", strict=True))
    assert shared_audio([original], [other, copy]) == [(original, copy)]
