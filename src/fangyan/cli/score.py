"""`fangyan score`."""

import gc
import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from fangyan.cli.options import TierOption
from fangyan.corpus.hotwords import Hotwords
from fangyan.errors import UsageError
from fangyan.files import check_output, staged
from fangyan.output.sink import write_utf8


def score(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="[REFERENCE] HYPOTHESES...",
            help="A reference manifest, then each system's results or submission folder. "
            "Files that hold both sides, as the baseline's predictions do, need no reference.",
        ),
    ],
    official: Annotated[
        bool, typer.Option("--official", help="Follow the ChinaVoices organisers' script exactly.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write the analysis as one web page.")
    ] = None,
    hotwords: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also measure these phrases, and the other text apart."),
    ] = None,
    encoding: Annotated[str, typer.Option(help="The text encoding of the files.")] = "utf-8",
    tier: TierOption = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing report.")] = False,
) -> None:
    """Measure character error rate and dialect accuracy, and rank systems."""
    if report:
        # The suffix also keeps the report off the lists inside a folder that is being scored.
        if report.suffix.lower() not in (".html", ".htm"):
            raise UsageError(f"--report writes a web page: name a file ending in .html, not {report}.")
        check_output(report, files, overwrite)

    # Both save time: the matrices are too small for threads, and rows hold no cycles to collect.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        from fangyan.scoring import score_files
        from fangyan.scoring.terminal import render_text

        phrases = Hotwords.read(hotwords, encoding).phrases if hotwords else None
        evaluation = score_files(*files, official=official, encoding=encoding, tier=tier, hotwords=phrases)
    finally:
        gc.freeze()
        gc.enable()

    if report:
        from fangyan.scoring.report import render_report

        with staged(report) as temporary:
            temporary.write_text(render_report(evaluation), encoding="utf-8", errors="backslashreplace")
        print(f"Wrote {report}", file=sys.stderr)
    write_utf8(sys.stdout)
    print(json.dumps(evaluation.to_dict(), indent=1) if as_json else render_text(evaluation))
