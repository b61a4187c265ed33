"""Failures, in the form that OpenAI's clients understand."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from fangyan.errors import AudioError, DataError, FangyanError, ModelError, UsageError

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 429: {"Retry-After": "1"}}
_TYPES = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error"}


class ApiError(FangyanError):
    """`code` is for programs, and `param` names the field at fault."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    @classmethod
    def of(cls, error: Exception) -> ApiError:
        match error:
            case ApiError():
                return error
            case AudioError():
                return cls(400, "invalid_audio", str(error))
            case UsageError() | DataError():
                return cls(400, "invalid_value", str(error))
            case HTTPException():
                return cls(error.status_code, "invalid_request", error.detail)
            case ModelError():
                return cls(500, "model_failed", str(error))
        logging.getLogger("fangyan").error("A request failed.", exc_info=error)
        return cls(500, "internal_error", "The server failed. Its log says why.")

    def body(self) -> dict[str, object]:
        kind = _TYPES.get(self.status, "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}

    def response(self) -> JSONResponse:
        return JSONResponse(self.body(), self.status, _HEADERS.get(self.status))


class ConcurrencyLimit:
    """A fixed number of places, with no waiting for one. For the event loop's thread only."""

    def __init__(self, count: int, holders: str) -> None:
        self._count, self._holders = count, holders
        self.taken = 0

    @contextmanager
    def take(self) -> Iterator[None]:
        if self.taken >= self._count:
            raise ApiError(
                429,
                "busy",
                f"The server is at its limit of {self._count} {self._holders}. Try again shortly.",
            )
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1
