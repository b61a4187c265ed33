"""Joining the Ray cluster that RAY_ADDRESS names, or starting a private one on this machine."""

import logging
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from importlib.util import find_spec

from fangyan.environment import temporary_environment
from fangyan.errors import FangyanError, UsageError

THREADS = 2  # For each worker, by default: with one, a node would hold a model for every core.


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
    with temporary_environment(settings), redirect_stdout(sys.stderr), ExitStack() as undo:
        import ray
        import ray.data

        from fangyan.jobs.head_node import HeadNode

        logging.getLogger("ray").setLevel(logging.ERROR)
        try:
            address = None
            if is_private():
                undo.callback((node := HeadNode(cpus)).stop)
                address = node.address
            undo.callback(ray.shutdown)
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ValueError, RuntimeError, OSError, ray.exceptions.RayError) as error:
            step = "start a Ray cluster" if is_private() else "join the Ray cluster that RAY_ADDRESS names"
            raise FangyanError(f"Cannot {step}: {error}") from error
        # Ray Data logs its plans and its stack traces to the terminal, and to its own files as well.
        for handler in logging.getLogger("ray.data").handlers:
            if handler.name == "console":
                handler.setLevel(logging.CRITICAL)
        yield
