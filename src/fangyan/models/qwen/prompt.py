"""The tokens around the audio, and the ways in which a model begins its reply."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from transformers import Qwen2Tokenizer

from fangyan.text.vocabulary import ByteVocabulary

Tokens = tuple[int, ...]


class Prompt:
    def __init__(self, folder: Path, size: int) -> None:
        self.vocabulary = ByteVocabulary(folder, size)
        rules, own = Qwen2Tokenizer().backend_tokenizer, self.vocabulary.tokenizer
        own.normalizer, own.pre_tokenizer = rules.normalizer, rules.pre_tokenizer  # Qwen's way to split text.
        named, text = self.vocabulary.id, self.encode
        begin, self.end, self.text_tag = named("<|im_start|>"), named("<|im_end|>"), named("<asr_text>")
        self.ends = (self.end, named(ByteVocabulary.END))
        next_turn = (self.end, *text("\n"), begin)
        self._begin, self._user_turn = begin, (*next_turn, *text("user\n"), named("<|audio_start|>"))
        self.before_audio = self.with_context("")
        self.after_audio = (named("<|audio_end|>"), *next_turn, *text("assistant\n"))

    def encode(self, text: str) -> Tokens:
        return tuple(self.vocabulary.encode(text))

    def with_context(self, context: str) -> Tokens:
        """What goes before the audio when the system turn holds a text."""
        return (self._begin, *self.encode(f"system\n{context}"), *self._user_turn)

    def opening(self, language: str) -> Tokens:
        return (*self.encode(f"language {language}"), self.text_tag)


@dataclass(frozen=True)
class Replies:
    """What a model was taught to write."""

    # language: `language Cantonese<asr_text>TEXT`. joint: `language Chinese wuhan<asr_text>TEXT`.
    # label: the label's place in `labels`, and nothing more.
    target: Literal["language", "joint", "label"]
    labels: Sequence[str]

    def opening(self, prompt: Prompt, label: str) -> Tokens:
        if self.target == "label":
            return (*prompt.encode(str(self.labels.index(label))), prompt.end)
        return prompt.opening(label.title() if self.target == "language" else f"Chinese {label}")


# To the stock models every dialect but one is "Chinese", so that word must not be taken for Mandarin.
STOCK = Replies("language", ("chinese", "cantonese"))
