"""Turning classes of options into a command's flags, and the arguments that several commands share."""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import Field
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_origin

from typer import Argument, Option

from fangyan.options import choices_of
from fangyan.output.style import one_line

_FLAGS = {"hotword_methods": ["--hotword-method"], "output": ["--output", "-o"], "quiet": ["--quiet", "-q"]}


def choice(help: str) -> object:
    """An option whose values are those of its Literal type, in any letter case."""
    return Option(help=help, case_sensitive=False)


InputsArgument = Annotated[
    list[Path], Argument(help="Audio or video files, folders or manifests.", readable=False)
]
ModelOption = Annotated[str, Option(help="A name from `fangyan models`, a hub repository's id, or a folder.")]
IdentifierOption = Annotated[
    list[Path] | None,
    Option(help="A folder from `fangyan train-identifier`, to name the dialect. Repeat it to fuse several."),
]
HotwordsOption = Annotated[Path | None, Option(help="A file with a phrase a line, and optional weights.")]
EncodingOption = Annotated[str, Option(help="The encoding of lists other than JSON, such as gb18030.")]
TierOption = Annotated[
    str | None,
    Option(
        metavar="NAME", help="The tier or column that holds the transcript. Separate several with commas."
    ),
]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace existing output.")]
QuietOption = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]


def with_flags(**groups: Sequence[Field[Any]]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command a flag for each of some fields. Its parameter of that name gets their dataclass."""

    def expand(command: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(command).parameters
        kept = [each for name, each in own.items() if name not in groups]
        signature = inspect.Signature([*kept, *(_flag(each) for group in groups.values() for each in group)])

        @wraps(command)
        def run(*arguments: Any, **keywords: Any) -> None:
            values = signature.bind(*arguments, **keywords).arguments
            for name, group in groups.items():
                given = {each.name: values.pop(each.name, None) for each in group}
                values[name] = own[name].annotation(
                    **{key: given[key] for key in given if given[key] is not None}
                )
            command(**values)

        run.__signature__ = signature  # type: ignore[attr-defined]
        run.__annotations__ = {name: each.annotation for name, each in signature.parameters.items()}
        return run

    return expand


def _flag(field: Field[Any]) -> inspect.Parameter:
    kind: Any = field.type
    names, metavar, default = _FLAGS.get(field.name, []), field.metadata["metavar"], field.default
    if get_origin(kind) is tuple:  # The flag is repeated.
        metavar = metavar or f"[{'|'.join(choices_of(kind))}]"
        kind, default = list[str] | None, None
    elif metavar and "|" in metavar:  # A word or a number, which the options' class tells apart.
        kind = str | None
    elif default is False:
        names = names or [f"--{field.name.replace('_', '-')}"]
    help, panel = field.metadata["help"], field.metadata["group"]
    flag = Option(*names, help=help, metavar=metavar, case_sensitive=False, rich_help_panel=panel)
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, flag]
    )


def tell(message: str) -> None:
    """A one-line message on standard error."""
    print(f"fangyan: {one_line(message)}", file=sys.stderr)
