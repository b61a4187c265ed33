"""A recogniser whose "recordings" are text files with a segment on each line.

A line that says `damage` cannot be read, and one that says `no-text` or `not-speech` is a gap.
"""

from pathlib import Path

from fangyan.errors import UsageError
from fangyan.output.transcript import Transcript
from fangyan.results import Gap, Segment, Word
from fangyan.text.words import word_spans


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, "utf-8")


def read(name):
    return Path(name).read_text("utf-8")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def spoken(text, start=0.0, step=0.2, channel=None, speaker=None):
    """A segment whose words follow one another evenly. A `|` in the text stands for a pause of a second."""
    words = []
    for pauses, part in enumerate(text.split("|")):
        for first, last in word_spans(part):
            begin = start + pauses + len(words) * step
            words.append(Word(part[first:last], round(begin, 4), round(begin + step, 4), 1.0))
    return Segment(start, words[-1].end, channel, text.replace("|", ""), words=(*words,), speaker=speaker)


class FakeRecognizer:
    name = "fake"
    dialects = ()

    def __init__(self):
        self.loads = []
        self.heard = []
        self.identifier = self
        self.after_segment = lambda: None

    def load(self, model, **settings):
        self.loads.append((model, settings))
        return self

    def check(self, options):
        if options.search == "ctc-beam":
            raise UsageError("fake has no CTC head.")

    def run(self, clips, options, saved):
        self.options = options
        return ((clip, result) for clip in clips for result in self.results(clip))

    def results(self, clip):
        self.heard.append(clip.key)
        if not clip.audio.exists():
            yield Transcript(clip.key, str(clip.audio), self.name, None, "", error="no such file")
            return
        lines = clip.audio.read_text("utf-8").splitlines()
        dialect = next(iter(self.dialects), None)
        segments, gaps, error = [], [], None
        for index, line in enumerate(lines):
            start, end = index * 6.0, index * 6.0 + 1
            if line == "damage":
                error = "the audio is corrupt"
                break
            if line in ("no-text", "not-speech"):
                gaps.append(Gap(start, end, None, line))
                continue
            segments.append(Segment(start, end, None, line, dialect, words=(Word(line, start, end, 0.5),)))
            yield segments[-1]
            self.after_segment()
        probabilities = dialect and {dialect: 1.0}
        text = "".join(segment.text for segment in segments)
        yield Transcript(
            clip.key,
            str(clip.audio),
            self.name,
            9.0,
            text,
            dialect,
            probabilities,
            (*segments,),
            error,
            (*gaps,),
            clip.start,
            clip.end,
            clip.channel,
        )
