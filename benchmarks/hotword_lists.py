"""Hotword lists made from reference texts by fixed rules, without seeing any model's output."""

import random
from collections import defaultdict
from functools import cache

import jieba
from pypinyin import lazy_pinyin


@cache
def frequencies():
    jieba.setLogLevel("WARNING")
    jieba.initialize()
    return {word: count for word, count in jieba.dt.FREQ.items() if count and min(word) >= "一"}


def rarest_word(text):
    """Of the words of two or more characters, the one that is least common in jieba's dictionary."""
    words = [word for word in jieba.cut(text) if len(word) > 1]
    return min(words, key=lambda word: (frequencies().get(word, 0), -len(word)), default=None)


def middle_phrase(text):
    """Four characters from the middle, whatever words they cut."""
    return text[len(text) // 2 - 2 :][:4] if len(text) >= 6 else None


RULES = {"rarest-word": rarest_word, "middle": middle_phrase}


@cache
def _homophones(alphabet):
    by_sound = defaultdict(list)
    for character in alphabet or (
        word for word, count in frequencies().items() if len(word) == 1 and count > 300
    ):
        by_sound[lazy_pinyin(character)[0]].append(character)
    return by_sound


def near_homophone(word, rng, alphabet=""):
    """The word with one character changed for another that has its syllable, in any tone."""
    place = rng.randrange(len(word))
    others = [each for each in _homophones(alphabet)[lazy_pinyin(word)[place]] if each != word[place]]
    return word[:place] + rng.choice(others or [word[place]]) + word[place + 1 :]


def distractors(texts, hotwords, count, alphabet="", seed=0):
    """Phrases in no text: near-homophones of each hotword and of as many other words, then dictionary words.

    With an `alphabet`, they are made of its characters alone, so that a small model can write them all.
    """
    rng, spoken = random.Random(seed), "\n".join(texts)
    others = sorted({word for text in texts for word in jieba.cut(text) if len(word) > 1} - set(hotwords))
    twins = [near_homophone(word, rng, alphabet) for word in (*hotwords, *rng.sample(others, len(hotwords)))]
    if alphabet:
        words = ["".join(rng.choices(alphabet, k=rng.randint(2, 4))) for _ in range(2 * count)]
    else:
        words = [word for word, seen in frequencies().items() if 2 <= len(word) <= 4 and seen >= 20]
        words = rng.sample(words, 2 * count)
    return [word for word in dict.fromkeys([*twins, *words]) if word not in spoken][:count]
