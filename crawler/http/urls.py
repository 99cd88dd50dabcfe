"""Validation and escaping of URLs."""

from ipaddress import ip_address
from urllib.parse import quote

from yarl import URL

from adjustedwalk.estimation.errors import InputError


def parse_api_url(text: str) -> URL:
    """Return the root URL of an API, with https as the default scheme.

    Raises:
        InputError: `text` is not an HTTP URL, or has a part that may be secret. The study stores it.
    """
    try:
        url = URL(text if "://" in text else f"https://{text}")
    except ValueError:
        raise InputError("The API's address is not a valid URL.", code="invalid_url") from None
    if url.user or url.password or url.query_string:
        raise InputError(
            "The API's URL must not contain a password or a query, since the study stores it. "
            "Tokens are read from the environment.",
            code="secret_in_url",
        )
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError(
            f"The API's URL must begin with http:// or https:// and a host, not {text!r}.",
            code="invalid_url",
            value=text,
        )
    return url.with_fragment(None)


def is_loopback(url: URL) -> bool:
    try:
        return ip_address(url.host or "").is_loopback
    except ValueError:
        return url.host == "localhost"


def escape_component(text: str) -> str:
    """Percent-encode `text` as one path segment or query value, including "." and ".."."""
    return quote(text, safe="", errors="replace") if text.strip(".") else "%2E" * len(text)
