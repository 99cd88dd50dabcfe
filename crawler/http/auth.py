"""Token authentication. Tokens are read from the environment, and each is bound to one host."""

import os
from dataclasses import dataclass, field

from yarl import URL

from adjustedwalk.estimation.errors import InputError

from .urls import is_loopback


@dataclass(frozen=True)
class Credential:
    """The environment variable that holds a token and the header that carries it, never the token."""

    variable: str
    header: str = "Authorization"
    prefix: str = "Bearer "
    required: bool = field(default=False, kw_only=True)

    @classmethod
    def for_host(cls, url: URL) -> Credential:
        """Name the variable after the host, so that one server's token is never sent to another."""
        host = (url.raw_host or "").upper().replace("-", "__").replace(".", "_").replace(":", "_")
        return cls(f"ADJUSTEDWALK_TOKEN_{host}")

    def read_token(self, url: URL) -> str:
        """Return the token for `url`, or "" if an optional one is not set.

        Raises:
            InputError: The token is required and missing, is malformed, or would be sent unencrypted.
        """
        token = os.environ.get(self.variable, "").strip()
        if not token and self.required:
            raise InputError(
                f"{url.host} requires a token: set the environment variable {self.variable}.",
                code="missing_token",
            )
        if not (token.isascii() and token.isprintable()):
            raise InputError(f"{self.variable} must hold printable ASCII only.", code="invalid_token")
        if token and url.scheme != "https" and not is_loopback(url):
            raise InputError(
                f"The token in {self.variable} would be sent unencrypted: use an https URL.",
                code="insecure_token",
            )
        return token
