"""The arguments and options that several commands share. Each command gives the default."""

import sys
from pathlib import Path
from typing import Annotated, Literal, cast, get_args

from typer import Argument, Option

from fangyan.errors import UsageError
from fangyan.jobs.engine import EngineName
from fangyan.jobs.job import Existing
from fangyan.models.catalogue import Hub
from fangyan.output.formats import DialectFormat, Format
from fangyan.output.writers import one_line
from fangyan.recognition.options import Channels, Device, HotwordMethod, Precision
from fangyan.text.script import Script


def choice(help: str) -> object:
    """An option whose values are those of its Literal type, in any letter case."""
    return Option(help=help, case_sensitive=False)


InputsArgument = Annotated[
    list[Path], Argument(help="Audio or video files, folders or manifests.", readable=False)
]
EncodingOption = Annotated[str, Option(help="The encoding of lists other than JSON, such as gb18030.")]
TierOption = Annotated[
    str | None,
    Option(
        metavar="NAME", help="The tier or column that holds the transcript. Separate several with commas."
    ),
]
ChannelsOption = Annotated[Channels, choice("Mix the channels, or take each apart.")]
TrackOption = Annotated[
    str | None,
    Option(
        metavar="N|all",
        help="Of a file with several audio tracks, counted from 0; by default, the Chinese or sounding one.",
    ),
]
RateOption = Annotated[
    int | None, Option(min=1, metavar="HZ", help="The sample rate of files that hold raw samples.")
]

ModelOption = Annotated[str, Option(help="A name from `fangyan models`, or a folder.")]
IdentifierOption = Annotated[
    list[Path] | None,
    Option(help="A folder from `fangyan train-identifier`, to name the dialect. Repeat it to fuse several."),
]
DeviceOption = Annotated[Device, choice("Where the model runs.")]
PrecisionOption = Annotated[Precision, choice("The arithmetic that the model runs in.")]
ThreadsOption = Annotated[int | None, Option(min=1, help="The number of CPU threads.")]
EngineOption = Annotated[
    EngineName, choice("Run in this process, or on Ray: on RAY_ADDRESS, else on this machine.")
]
WorkersOption = Annotated[int | None, Option(min=1, help="With --engine ray: by default, as many as fit.")]
HubOption = Annotated[Hub, choice("Where to download from; auto tries both.")]

DialectOption = Annotated[str | None, Option(help="Force this dialect, by label or Chinese name.")]
LanguageOption = Annotated[
    str, Option(help="A code such as zh, yue or en. auto: Chinese, unless it is clearly another language.")
]
PromptOption = Annotated[str | None, Option(help="Text that steers the model's spelling and style.")]
HotwordsOption = Annotated[Path | None, Option(help="A phrase a line, with an optional weight.")]
HotwordMethodOption = Annotated[
    list[str] | None,
    Option(
        metavar=f"[{'|'.join(get_args(HotwordMethod))}]",
        help="Repeat it for several; by default, all that the model supports.",
    ),
]
ScriptOption = Annotated[Script, choice("The characters to write.")]

_FORMAT_HELP = "By default, as -o's extension says, or text."
FormatOption = Annotated[
    list[str] | None, Option(metavar=f"[{'|'.join(get_args(Format))}]", help=_FORMAT_HELP)
]
DialectFormatOption = Annotated[
    list[str] | None, Option(metavar=f"[{'|'.join(get_args(DialectFormat))}]", help=_FORMAT_HELP)
]
OutputOption = Annotated[
    list[str] | None,
    Option(
        "--output",
        "-o",
        metavar="PATH",
        help="A file, or a folder for a format that writes several. Repeat it for several formats.",
    ),
]
SkipExistingOption = Annotated[
    bool, Option("--skip-existing", help="Keep the results that the output has, and do only the rest.")
]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace existing output.")]
QuietOption = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]


def hotword_methods(names: list[str] | None) -> tuple[HotwordMethod, ...]:
    """`Options` checks them."""
    return tuple(cast(HotwordMethod, name.lower()) for name in names or ())


def existing_choice(overwrite: bool, skip_existing: bool) -> Existing:
    if overwrite and skip_existing:
        raise UsageError("--overwrite replaces results and --skip-existing keeps them. Pass only one.")
    return "overwrite" if overwrite else "skip" if skip_existing else "refuse"


def track_choice(text: str | None) -> int | Literal["all"] | None:
    if text is None:
        return None
    if text.lower() == "all":
        return "all"
    if not text.isdecimal():
        raise UsageError(f"--track takes a track's number or all, not '{text}'.")
    return int(text)


def tell(message: str) -> None:
    """A one-line message on standard error."""
    print(f"fangyan: {one_line(message)}", file=sys.stderr)
