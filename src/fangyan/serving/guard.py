"""Who may call: checked before any route, and before any of a body is read."""

import secrets
from dataclasses import dataclass

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from fangyan.serving.address import is_loopback
from fangyan.serving.errors import ApiError

KEY_PROTOCOL = "key."  # A browser cannot give a WebSocket headers, but can offer subprotocols.


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    api_key: str | None
    open_paths: frozenset[str]  # They hold nothing private and start no work.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(HTTPConnection(scope))
        await (refusal.response() if refusal else self.app)(scope, receive, send)

    def _refusal(self, connection: HTTPConnection) -> ApiError | None:
        headers = connection.headers
        host = headers.get("host", "").lower()
        # A site can point its own name at 127.0.0.1, and is then of the same origin as this server.
        if not self.api_key and not is_loopback(_without_port(host)):
            return ApiError(403, "wrong_host", "Without an API key, call this server localhost or 127.0.0.1.")
        if connection.scope["path"] in self.open_paths:
            return None
        foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if foreign or headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return ApiError(403, "wrong_origin", "Pages from other origins cannot call this server.")
        if self.api_key and not _holds_key(connection, self.api_key):
            return ApiError(
                401, "invalid_api_key", "Send this server's API key as 'Authorization: Bearer KEY'."
            )
        return None


def _without_port(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _holds_key(connection: HTTPConnection, key: str) -> bool:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    offers = [(each, KEY_PROTOCOL + key.encode().hex()) for each in connection.scope.get("subprotocols", ())]
    if scheme.lower() == "bearer":
        offers.append((token.strip(), key))
    return any(secrets.compare_digest(offer.encode(), right.encode()) for offer, right in offers)
