"""The library's warnings, shown as the command line's own messages."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fangyan
from fangyan.cli.options import tell


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and logging.lastResort:  # A traceback needs its lines.
            logging.lastResort.handle(record)
        else:
            tell(record.getMessage())


@contextmanager
def warnings_as_messages() -> Iterator[None]:
    """Covers both `logging` and `warnings`. What other packages warn of keeps its usual form."""
    logger, handler = logging.getLogger("fangyan"), _MessageHandler(logging.WARNING)
    show_others = warnings.showwarning

    def show(
        message: Warning | str, category: type[Warning], filename: str, *rest: Any, **named: Any
    ) -> None:
        package = Path(fangyan.__file__).parent
        if category.__module__.startswith("fangyan.") or Path(filename).is_relative_to(package):
            tell(str(message))
        else:
            show_others(message, category, filename, *rest, **named)

    logger.addHandler(handler)
    warnings.showwarning = show
    try:
        yield
    finally:
        warnings.showwarning = show_others
        logger.removeHandler(handler)
