"""The node of a private Ray cluster."""

import sys
from contextlib import suppress
from typing import Any

from ray._private.node import Node
from ray._private.parameter import RayParams

_ROW_STORE_BYTES = 512 << 20  # Only rows pass through Ray's store: workers read audio themselves.


class HeadNode(Node):
    """What `ray.init` would start, without the dashboard's process.

    Even with no dashboard and no usage statistics, that process asks three cloud metadata addresses where it
    is. No setting stops it, and Ray Data does not need it.
    """

    def __init__(self, cpus: int | None) -> None:
        settings = RayParams(num_cpus=cpus, object_store_memory=_ROW_STORE_BYTES, include_dashboard=False)
        _allow_more_open_files()
        # The reaper ends the cluster if this process is killed.
        super().__init__(settings, head=True, shutdown_at_exit=False, spawn_reaper=True)

    def start_api_server(self, **settings: Any) -> None:
        pass

    def stop(self) -> None:
        self.destroy_external_storage()
        self.kill_all_processes(check_alive=False, allow_graceful=True)


def _allow_more_open_files() -> None:
    """Ray's servers inherit the limit, and hold several sockets for each worker."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))
