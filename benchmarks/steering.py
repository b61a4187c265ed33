"""Makes random weights do a trained model's amount of work.

Each function overwrites the logits that a real layer has just computed, the same way on every side.
"""

import numpy as np

CHARACTERS_PER_FRAME = 4 * 0.04  # Four a second, in frames of 40 ms.
MAX_FRAMES = 800
UNCERTAIN_EVERY = 6  # Characters.
RIVALS = 12  # More than a beam holds.
CHARACTER_IDS = np.arange(120, 300)  # Chinese characters in every generated vocabulary.
BLANK, FLOOR = 0, -18.0

_random = np.random.default_rng(0)
# For each frame or decoder step: candidate characters, best first, and their log-probabilities.
_candidates = np.stack([_random.choice(CHARACTER_IDS, RIVALS, replace=False) for _ in range(MAX_FRAMES)])
_unlikely = -np.sort(_random.uniform(7, 13, (MAX_FRAMES, RIVALS)))


def _character_scores(number: int) -> np.ndarray:
    uncertain = number % UNCERTAIN_EVERY == UNCERTAIN_EVERY // 2
    leaders = np.log([0.6, 0.3, 0.08] if uncertain else [0.99, 0.004, 0.001])
    return np.concatenate([leaders, _unlikely[number, len(leaders) :]])


def _ctc_scores() -> tuple[np.ndarray, np.ndarray]:
    characters, blank = _unlikely.copy(), np.zeros(MAX_FRAMES)
    for number in range(int(MAX_FRAMES * CHARACTERS_PER_FRAME)):
        frame = int((number + 0.5) / CHARACTERS_PER_FRAME)
        characters[frame], blank[frame] = _character_scores(number), np.log(0.004)
    return characters, blank


_ctc_characters, _ctc_blank = _ctc_scores()


def steer_ctc(logits: np.ndarray) -> None:
    """Make (..., frames, vocabulary) mostly blank, with a spike for each character."""
    frames = logits.shape[-2]
    logits[...] = FLOOR
    logits[..., BLANK] = _ctc_blank[:frames]
    logits[..., np.arange(frames)[:, None], _candidates[:frames]] = _ctc_characters[:frames]


def steer_step(logits: np.ndarray, step: int, frames: list[int], end: int) -> None:
    """Make (clips, rows, vocabulary) say a character, or `end` once a clip's `frames` are used up."""
    logits[...] = FLOOR
    logits[..., _candidates[step]] = _character_scores(step)
    for clip, count in zip(logits, frames, strict=True):
        clip[:, end] = 50 if step >= round(count * CHARACTERS_PER_FRAME) else -50
