"""Advanced SubStation Alpha (ASS) output, with a style for each speaker."""

from itertools import cycle

from fangyan.output.cues import Cue
from fangyan.output.style import timestamp
from fangyan.output.subtitles import SubtitleWriter, VoicedCue

# Players do not agree on any escape for {codes} and \N, so their full-width forms are written.
_TEXT_LOOKALIKES = str.maketrans("{}\\", "｛｝＼")
# A comma would end the field, and players drop the stars that begin a style's name.
_NAME_LOOKALIKES = str.maketrans(",*", "，＊")
_DEFAULT_STYLE = "Default"
# Blue, green, red: white, yellow, cyan, green, pink and orange.
_COLOURS = ("FFFFFF", "66FFFF", "FFFF66", "99FF99", "E0B0FF", "66C0FF")

_HEADER = """\
[Script Info]
ScriptType: v4.00+
PlayResX: 1920
PlayResY: 1080
WrapStyle: 0
ScaledBorderAndShadow: yes

[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, SecondaryColour, OutlineColour, BackColour, Bold, Italic, \
Underline, StrikeOut, ScaleX, ScaleY, Spacing, Angle, BorderStyle, Outline, Shadow, Alignment, MarginL, \
MarginR, MarginV, Encoding
{styles}
[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
"""
_STYLE = "Style: {},Arial,64,&H00{},&H000000FF,&H00000000,&H00000000,0,0,0,0,100,100,0,0,1,3,0,2,60,60,54,1\n"


class AssWriter(SubtitleWriter):
    _is_streamed = False

    def _header(self, cues: list[VoicedCue]) -> str:
        names = dict.fromkeys(_name(each.speaker, each.channel) or _DEFAULT_STYLE for each in cues)
        colours = {_DEFAULT_STYLE: _COLOURS[0]} | dict(zip(names, cycle(_COLOURS)))
        return _HEADER.format(styles="".join(_STYLE.format(*each) for each in colours.items()))

    def _block(self, cue: Cue, speaker: str, channel: str) -> str:
        name = _name(speaker, channel)
        text = r"\N".join(line.translate(_TEXT_LOOKALIKES) for line in cue.lines)
        start, end = (timestamp(each).removeprefix("0")[:-1] for each in (cue.start, cue.end))
        return f"Dialogue: 0,{start},{end},{name or _DEFAULT_STYLE},{name},0,0,0,,{text}\n"


def _name(speaker: str, channel: str) -> str:
    return (speaker or channel).translate(_NAME_LOOKALIKES)
