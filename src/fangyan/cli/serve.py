"""`fangyan serve`."""

import signal
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

import fangyan
from fangyan.cli.options import (
    IdentifierOption,
    ModelOption,
    tell,
    with_flags,
)
from fangyan.corpus.hotwords import MAX_PHRASES
from fangyan.errors import FangyanError
from fangyan.finishing.stages import finishing_stages
from fangyan.models.catalogue import DEFAULT_MODEL, Entry
from fangyan.models.download import resolve
from fangyan.options import LoadOptions, Options, select
from fangyan.serving.address import listen, url_of
from fangyan.serving.limits import Limits

_EXTRA = ("fastapi", "prometheus_client", "python_multipart", "uvicorn", "websockets")


@with_flags(served=select(Options, "punctuation", "speaker_model"), loading=select(LoadOptions))
def serve(
    model: ModelOption = DEFAULT_MODEL,
    identifier: IdentifierOption = None,
    name: Annotated[str | None, Option(help="What clients call the model, such as whisper-1.")] = None,
    host: Annotated[str, Option(help="Any address but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    api_key: Annotated[
        str | None, Option(envvar="FANGYAN_API_KEY", help="The key that callers must send.")
    ] = None,
    max_upload_mb: Annotated[int, Option(min=1, help="The size of a request.")] = Limits.upload_megabytes,
    max_minutes: Annotated[float, Option(min=0.01, help="The length of a recording.")] = Limits.minutes,
    max_hotwords: Annotated[
        int, Option(min=0, max=MAX_PHRASES, help="Hotwords in a request.")
    ] = Limits.hotwords,
    max_queue: Annotated[int, Option(min=1, help="Requests in progress at once.")] = Limits.queue,
    max_streams: Annotated[int, Option(min=0, help="Live streams at once.")] = Limits.streams,
    idle_seconds: Annotated[
        float, Option(min=0.1, help="How long an upload or a stream may send nothing.")
    ] = Limits.idle_seconds,
    *,
    served: Options,
    loading: LoadOptions,
) -> None:
    """Serve an OpenAI-compatible API, live recognition and a web page."""
    if missing := [each for each in _EXTRA if find_spec(each) is None]:
        raise FangyanError(f"Serving needs {', '.join(missing)}. In fangyan's folder: pip install '.[serve]'")
    limits = Limits(max_upload_mb, max_minutes, max_hotwords, max_queue, max_streams, idle_seconds)
    source = resolve(model)
    # A wrong address or a busy port is refused now, not after a long download.
    with listen(host, port, api_key) as listener:
        from fangyan.serving.server import Server

        fangyan.tune_process()
        recognizer = fangyan.load(model, identifier=identifier, **vars(loading))
        # Callers see this name, so it is never a whole path.
        name = name or (source.name if isinstance(source, Entry) else Path(model).resolve().name)
        recognizer.name = recognizer.identifier.name = name
        finishing_stages(served, hub=loading.hub)  # A wrong model is refused now, not at the first request.
        server = Server(recognizer, listener, api_key, limits, served)

        def stop(*_: object) -> None:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            server.stop()
            tell("Stopping once the requests in progress are answered. Press Ctrl-C again to stop now.")

        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGTERM, stop)
        tell(f"Serving {name} at {url_of(listener)}")
        server.run()
