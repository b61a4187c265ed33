"""`fangyan transcribe`."""

from dataclasses import replace

from fangyan.cli.names import check_names
from fangyan.cli.options import HotwordsOption, IdentifierOption, InputsArgument, ModelOption, with_flags
from fangyan.cli.running import RunOptions, run_job
from fangyan.corpus.hotwords import Hotwords
from fangyan.identification.labels import forced_and_identified
from fangyan.jobs.spec import JobSpec
from fangyan.models.catalogue import DEFAULT_MODEL
from fangyan.options import LoadOptions, Options, select


@with_flags(
    run=select(RunOptions),
    options=select(Options, without=["hotwords", "words", "challenge"]),
    loading=select(LoadOptions),
)
def transcribe(
    inputs: InputsArgument,
    model: ModelOption = DEFAULT_MODEL,
    identifier: IdentifierOption = None,
    hotwords: HotwordsOption = None,
    *,
    run: RunOptions,
    options: Options,
    loading: LoadOptions,
) -> None:
    """Write down what was said, and name the dialect if the model can."""
    options = replace(
        options,
        words=any(target.format.needs_words for target in run.targets),
        hotwords=Hotwords.read(hotwords, run.encoding) if hotwords else None,
    )
    check_names(model, options.dialect)
    if options.dialect and identifier:
        raise forced_and_identified()
    run_job(JobSpec((model,), tuple(identifier or ()), options, loading), inputs, run, hotwords)
