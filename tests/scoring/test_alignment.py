import random

from hypothesis import given
from hypothesis import strategies as st

from fangyan.scoring.alignment import Step, align, count_edits

texts = st.text("甲乙丙", max_size=12) | st.text("甲乙丙丁", min_size=55, max_size=70)


def by_full_table(reference, hypothesis):
    cells = {(0, 0): (0, None)}
    for i in range(len(reference) + 1):
        for j in range(len(hypothesis) + 1):
            moves = []
            if i:
                moves.append((cells[i - 1, j][0] + 1, (1, 0)))
            if j:
                moves.append((cells[i, j - 1][0] + 1, (0, 1)))
            if i and j:
                moves.append((cells[i - 1, j - 1][0] + (reference[i - 1] != hypothesis[j - 1]), (1, 1)))
            if moves:
                cells[i, j] = min(moves, key=lambda move: move[0])
    steps, i, j = [], len(reference), len(hypothesis)
    while i or j:
        up, left = cells[i, j][1]
        i, j = i - up, j - left
        steps.insert(0, Step(reference[i] if up else None, hypothesis[j] if left else None))
    return steps


def edits_of(steps):
    return [sum(step.kind == kind for step in steps) for kind in ("substitution", "deletion", "insertion")]


@given(texts, texts)
def test_alignment_follows_the_tie_rule(reference, hypothesis):
    assert align(reference, hypothesis) == by_full_table(reference, hypothesis)


@given(texts, texts)
def test_alignment_spells_both_sides_and_costs_the_same_backwards(reference, hypothesis):
    steps = align(reference, hypothesis)
    assert "".join(step.reference or "" for step in steps) == reference
    assert "".join(step.hypothesis or "" for step in steps) == hypothesis
    assert sum(edits_of(steps)) == sum(edits_of(align(hypothesis, reference)))


def test_batches_count_what_single_alignments_do():
    rng = random.Random(0)
    lengths = [0, 1, 2, 3, 5, 8, 13, 63, 64, 65, 128, 129]
    pairs = [
        (
            rng.choices(["甲", "乙", "OK"], k=rng.choice(lengths)),
            "".join(rng.choices("甲乙", k=rng.choice(lengths))),
        )
        for _ in range(2000)
    ]
    assert count_edits(pairs).tolist() == [edits_of(align(*pair)) for pair in pairs]


def test_long_texts_are_aligned_whole():
    reference = "".join(map(chr, range(0x4E00, 0x4E00 + 10_000)))
    hypothesis = reference[:100] + "x" + reference[101:5000] + reference[5002:] + "yyy"
    assert count_edits([(reference, hypothesis)]).tolist() == [[1, 2, 3]]
