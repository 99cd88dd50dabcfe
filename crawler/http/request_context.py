"""Attributes a failed request to the account that it concerns."""

from contextvars import ContextVar

from ..errors import SourceError

REQUEST_ACCOUNT: ContextVar[str | None] = ContextVar("request_account", default=None)
"""The id of the account that the current request concerns. Set it with `with REQUEST_ACCOUNT.set(id)`."""


class RequestFailedError(SourceError):
    """A reachable server failed one request. The cause may be the server or the account `account_id`."""

    def __init__(self, message: str, *, code: str) -> None:
        super().__init__(message, code=code)
        self.account_id = REQUEST_ACCOUNT.get()
