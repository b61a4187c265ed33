"""Where the server listens. Importing this needs neither torch nor the extra."""

import socket
from ipaddress import ip_address

from fangyan.errors import FangyanError, UsageError


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def listen(host: str, port: int, api_key: str | None) -> socket.socket:
    if api_key and not (api_key.isascii() and api_key.isprintable() and " " not in api_key):
        raise UsageError("An API key travels in a header, so it must be ASCII with no spaces.")
    if not api_key and not is_loopback(host):
        raise UsageError(
            f"Other machines could reach '{host}', so it needs an API key: set FANGYAN_API_KEY or --api-key."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise FangyanError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    # Connections inherit this. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
