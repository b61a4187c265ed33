"""Joining the Ray cluster that RAY_ADDRESS names, or starting a private one on this machine."""

import logging
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from unittest.mock import patch

from fangyan.errors import FangyanError, UsageError

THREADS = 2  # For each worker, by default: with one, a node would hold a model for every core.
_ROW_STORE_BYTES = 512 << 20  # Only rows pass through Ray's store: workers read audio themselves.


def is_private() -> bool:
    return os.environ.get("RAY_ADDRESS", "") in ("", "local")


@contextmanager
def connected(cpus: int | None) -> Iterator[None]:
    """A private cluster offers `cpus`, or by default all that this machine has.

    Inside the block, `sys.stdout` is standard error.
    """
    if not all(map(find_spec, ("ray", "pyarrow", "pandas"))):
        raise UsageError("--engine ray needs Ray Data. In fangyan's folder: pip install '.[ray]'")
    settings = {"RAY_USAGE_STATS_ENABLED": "0"}
    if is_private():
        settings |= {
            # Despite its name, on every system this keeps a node's servers on loopback.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            # Other users of this machine can reach loopback, and a cluster runs whatever it is sent.
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run`, Ray would copy the working folder.
        }
    # Ray reads some settings as it is imported, and reports a dead worker on standard output.
    with patch.dict(os.environ, settings), redirect_stdout(sys.stderr):
        import ray
        import ray.data

        try:
            _start(cpus)
            # Ray Data logs its plans and its stack traces to the terminal, and to its own files as well.
            for handler in logging.getLogger("ray.data").handlers:
                if handler.name == "console":
                    handler.setLevel(logging.CRITICAL)
            yield
        finally:
            ray.shutdown()


def _start(cpus: int | None) -> None:
    import ray
    from ray._private.node import Node

    try:
        if not is_private():
            ray.init(logging_level=logging.ERROR, log_to_driver=False)
            return
        # Even with no dashboard and no usage statistics, Ray starts the dashboard's process, which asks three
        # cloud metadata addresses where it is. No setting stops that, and Ray Data does not need the process.
        with patch.object(Node, "start_api_server"):
            ray.init(
                "local",
                num_cpus=cpus,
                object_store_memory=_ROW_STORE_BYTES,
                include_dashboard=False,
                logging_level=logging.ERROR,
                log_to_driver=False,
            )
    except (ValueError, RuntimeError, OSError, ray.exceptions.RayError) as error:
        step = "start a Ray cluster" if is_private() else "join the Ray cluster that RAY_ADDRESS names"
        raise FangyanError(f"Cannot {step}: {error}") from error
