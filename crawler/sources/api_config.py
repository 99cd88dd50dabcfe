"""The TOML description of an API: its schema and validation."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from adjustedwalk.estimation.errors import InputError

MAX_CONFIG_BYTES = 2**16
PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_Path = Annotated[str, Meta(pattern=r"^/[!-~]*$")]
_Identifier = Annotated[str, Meta(pattern=r"^[\w.-]+$")]


class _Table(Struct, forbid_unknown_fields=True, frozen=True):
    """A TOML table in which an unknown key is an error."""


class Auth(_Table, frozen=True):
    """The token is read from the environment `variable`, and sent in `header` after `prefix`."""

    variable: _Identifier
    header: _Identifier = "Authorization"
    prefix: Annotated[str, Meta(pattern=r"^[ -~]*$")] = "Bearer "


class Endpoint(_Table, frozen=True):
    """A GET request, whose `path` is relative to the description's `url`."""

    path: _Path
    at: str = ""
    """The dotted path of the account, the entries or the result. The default is the whole body."""


class Paging(_Table, frozen=True):
    """The pagination of lists.

    Attributes:
        by: "cursor" continues from the value or URL at `cursor`, until that is missing, empty or 0.
            "link" follows the `next` of the Link header. "page" counts pages and "offset" entries, until
            an empty page or `X-Total-Count` entries. "none" reads one page.
        parameter: The query parameter. The default is the value of `by`.
        cursor: The dotted path of the next cursor.
        first: The number of the first page.
        size: The length of a full page. Required unless `by` is "none".
    """

    by: Literal["cursor", "link", "page", "offset", "none"]
    parameter: _Identifier | None = None
    cursor: str = "cursor"
    first: int = 1
    size: Annotated[int, Meta(ge=1)] | None = None


class ClosedRule(_Table, frozen=True):
    """Closes an account for `reason` if the dotted path `field` has one of `values`, by default true."""

    field: str
    values: list[str | int | bool] = msgspec.field(default_factory=lambda: [True])
    reason: Literal["gone", "private", "opted_out", "outside"] = "opted_out"


class FrameConfig(_Table, frozen=True):
    """The sampling frame: exactly one of `last`, `ids` and `path`.

    Attributes:
        first: The lowest id of a range of integer ids.
        last: The highest id of that range. Each unused id costs two requests.
        ids: The ids themselves. For a long list, pass a file as the crawl's `frame`.
        path: An endpoint that lists the accounts with integer ids above `{after}`, in increasing order.
        at: The dotted path of that list in the response.
    """

    first: Annotated[int, Meta(ge=0)] = 1
    last: Annotated[int, Meta(lt=2**62)] | None = None
    ids: Annotated[list[str | int], Meta(min_length=1)] | None = None
    path: _Path | None = None
    at: str = ""


class ApiConfig(_Table, frozen=True):
    """The keys of a TOML description. The file may have 64 KiB, and an unknown key is an error.

    A path into a response is dotted: a number indexes a list (`data.0`), and a name maps over one
    (`labels.val`).

    Attributes:
        url: The root of every endpoint's `path`. `api_url` replaces it.
        fields: The path of each field to store. `id` is required. `handle`, `name`, `text`, `url`,
            `followers`, `following` and `created` (ISO 8601 or epoch seconds) have fixed meanings.
        paging: How lists are paginated.
        population: The accounts that can be reached, as a plural noun phrase for results.
        rate: The maximum requests per second (default 2).
        chains: The default number of chains.
        auth: Where the token comes from, and how it is sent.
        account: Returns the account `{id}`. Without its counts, both lists are always read.
        lookup: Returns the account `{name}`, as given in `start`. Without it, a start is an id.
        ties: Replaces `following` and `followers` where ties have no direction.
        following: Returns a list of accounts or of bare ids. Its path uses `{id}`, or `{handle}` if
            there is an `account` endpoint.
        followers: Like `following`.
        pair: Returns whether `{follower.id}` follows `{followed.id}`; `.handle` works too. The result is
            the boolean at `at`. Without `at`, an empty success means yes and a `missing` status no.
        frame: With `account`, allows a uniform sample.
        closed: The rules that exclude an account, such as the platform's opt-out signal.
        whole_entries: Whether list entries are complete profiles, which saves a request per account.
        missing: The statuses that mean "no such account" with any body. The default is 404 and 410 with
            a JSON body, because a proxy also returns 404 during an outage.
    """

    url: str
    fields: dict[str, str]
    paging: Paging
    population: str | None = None
    rate: Annotated[float, Meta(gt=0)] | None = None
    chains: Annotated[int, Meta(ge=1)] = 2
    auth: Auth | None = None
    account: Endpoint | None = None
    lookup: Endpoint | None = None
    ties: Endpoint | None = None
    following: Endpoint | None = None
    followers: Endpoint | None = None
    pair: Endpoint | None = None
    frame: FrameConfig | None = None
    closed: list[ClosedRule] = []
    whole_entries: bool = False
    missing: list[Annotated[int, Meta(ge=400, lt=500)]] | None = None


def read_api_config(path: Path) -> ApiConfig:
    """Read and validate a TOML description, or raise an InputError that names the invalid key."""
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise ValueError(f"the file is too large: the limit is {MAX_CONFIG_BYTES >> 10} KiB")
        config = msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), ApiConfig)
        _validate_config(config)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        cause = "TOML must be encoded in UTF-8" if isinstance(error, UnicodeDecodeError) else str(error)
        # Backticks are reserved for library keywords.
        message = f"{path.name}: {cause}.".replace("`$.", "`").replace("`", "'")
        raise InputError(message, code="invalid_api_config", parameter="source", value=str(path)) from None
    return config


def _validate_config(config: ApiConfig) -> None:
    if "id" not in config.fields:
        raise ValueError("[fields] must give the path of 'id'")
    if config.paging.size is None and config.paging.by != "none":
        raise ValueError("[paging] must give the 'size' of a full page")
    sides = [side for side in (config.following, config.followers) if side]
    if len(sides) != (0 if config.ties else 2):
        raise ValueError("give either [ties], or both [following] and [followers]")
    if frame := config.frame:
        if [frame.last, frame.ids, frame.path].count(None) != 2:
            raise ValueError("[frame] must give exactly one of 'last', 'ids' and 'path'")
        if frame.last is not None and frame.last < frame.first:
            raise ValueError(f"[frame] has 'last' {frame.last}; expected at least 'first', {frame.first}")
        if frame.path and set(PLACEHOLDER.findall(frame.path)) != {"after"}:
            raise ValueError("the path of [frame] must use {after}, and nothing else")
    has_handles = config.account is not None and "handle" in config.fields
    keys = ("id", "handle") if has_handles else ("id",)
    pair_keys = [f"{end}.{key}" for end in ("follower", "followed") for key in keys]
    allowed = {"account": ["id"], "lookup": ["name"], "pair": pair_keys}
    for table in ("account", "lookup", "ties", "following", "followers", "pair"):
        if endpoint := getattr(config, table):
            allowed_names, used_names = allowed.get(table, keys), set(PLACEHOLDER.findall(endpoint.path))
            if len(used_names) < (2 if table == "pair" else 1) or not used_names <= set(allowed_names):
                choices = ", ".join(f"{{{name}}}" for name in allowed_names)
                raise ValueError(f"the path of [{table}] must name its account, and may use only {choices}")
