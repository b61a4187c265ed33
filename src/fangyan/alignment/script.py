"""From the text of a script to the lines that are each found in a recording, or not."""

import re
from dataclasses import dataclass

from fangyan.corpus.rows import numbered_lines
from fangyan.errors import UsageError
from fangyan.text.words import word_spans

_CLOSING = "”’」』）)\"'"
_SENTENCE_END = re.compile(
    rf"[。！？!?…]+[{_CLOSING}]*|(?<!\b[A-Z])(?<!\b[DMS][rst])(?<!\bMrs)\.[{_CLOSING}]*(?=\s+[^a-z\d\s])"
)
_CLAUSE_END = re.compile(r"[，；]|[,;] |(?<![!-~]) +")
# A line of more words than the number is cut at the marks.
_CUTS = ((30, _SENTENCE_END), (60, _CLAUSE_END))
# A phrase that ends in a verb of saying leads into a quotation, and is no name.
_LABEL = re.compile(
    r"(?:[^\W\d][\w\s·.-]{0,19}(?<![说說话話讲講道问問曰是])(?:：|:(?!\d|//))|【\w{1,20}】|\[\w{1,20}\])\s*(?=.*\w)"
)
_BRACKETED = re.compile(r"（[^（）]*）|\([^()]*\)|\[[^\[\]]*\]|【[^【】]*】|<[^<>]*>")
_CUE_HEADING = re.compile(r"^(?:\d+[ \t]*\n)?[\d:.,]+ +--> +[\d:.,]+.*$|\AWEBVTT\b.*$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Line:
    """A line of a script, or one sentence of a long line."""

    number: int  # Counted from 1.
    text: str
    label: str = ""  # The start of the text, if it looks like a speaker's name. It may yet be spoken.

    def optional_words(self) -> list[bool]:
        """For each word, whether it may well be unspoken, as a label and a direction in brackets are."""
        bracketed = {place for each in _BRACKETED.finditer(self.text) for place in range(*each.span())}
        optional = [start < len(self.label) or start in bracketed for start, _ in word_spans(self.text)]
        # A line that is all in brackets must be heard like any other.
        return [False] * len(optional) if all(optional) else optional


def parse_script(text: str) -> list[Line]:
    """The lines that have words. The numbers and times of a subtitle file's cues are left out."""
    if not isinstance(text, str):
        raise UsageError(f"The script must be given as its text, not as a {type(text).__name__}.")
    text = re.sub("\r\n?", "\n", text.removeprefix("\ufeff"))
    text = _CUE_HEADING.sub(lambda match: "\n" * match[0].count("\n"), text)
    lines = []
    for number, line in numbered_lines(text):
        for index, piece in enumerate(_cut(line)):
            label = None if index else _LABEL.match(piece)
            lines.append(Line(number, piece, label[0] if label else ""))
    if not lines:
        raise UsageError("The script has no words to align.")
    return lines


def _cut(line: str) -> list[str]:
    pieces = [line]
    for most, mark in _CUTS:
        pieces = [
            part for each in pieces for part in (_at(mark, each) if len(word_spans(each)) > most else [each])
        ]
    return [each.strip() for each in pieces if word_spans(each)]


def _at(mark: re.Pattern[str], text: str) -> list[str]:
    """The text cut after each mark. Marks with no word between them stay together."""
    parts, start = [""], 0
    for end in [*(match.end() for match in mark.finditer(text)), len(text)]:
        if word_spans(text[start:end]) and word_spans(parts[-1]):
            parts.append("")
        parts[-1] += text[start:end]
        start = end
    return parts
