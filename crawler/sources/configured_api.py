"""A source for any JSON API, configured by a TOML description."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from yarl import URL

from adjustedwalk.estimation.errors import InputError

from ..errors import SourceError
from ..http.auth import Credential
from ..http.responses import HttpResponse, NotFoundError, UnexpectedResponseError, parse_no_content
from ..http.urls import escape_component, parse_api_url
from ..models import SourceSpec
from .api_config import PLACEHOLDER, Endpoint, read_api_config
from .base import Account, Listing
from .follows import FollowSource, build_profile
from .frames import CursorFrame, Frame, FrameRecord, ListFrame, RangeFrame
from .github import GITHUB_API, accepts_github_token
from .pagination import Page
from .validation import Side


class _NumericCursor(NamedTuple):
    """The cursor of a list that is paged by number or by offset."""

    page: int
    offset: int


class ConfiguredApiSource(FollowSource):
    rate = 2.0
    has_hidden_lists = True

    def __init__(self, spec: SourceSpec) -> None:
        self._config = config = read_api_config(Path(spec.location))
        self.pair_cost = 1.0 if config.pair else None
        super().__init__(parse_api_url(spec.api_url or config.url), spec)
        self.rate = spec.rate or config.rate or self.rate
        self.chains, self.page_size = config.chains, config.paging.size or spec.max_list
        self.is_directed, self.has_complete_entries = config.ties is None, config.whole_entries
        self.samples_frame_by_default = config.frame is not None
        if config.auth:
            if config.auth.variable == "GITHUB_TOKEN" and not accepts_github_token(self.root):
                raise InputError(
                    f"GITHUB_TOKEN is sent to {GITHUB_API.host} only, not to {self.root.host}.",
                    code="insecure_token",
                )
            self.credential = Credential(
                config.auth.variable, config.auth.header, config.auth.prefix, required=True
            )
        accounts = config.population or f"open accounts of {self.root.host}"
        self.population = accounts if config.ties else self.format_population(accounts)

    async def resolve(self, name: str) -> str:
        if self._config.lookup is None:
            return name
        try:
            account = await self._request_account(self._config.lookup, {"name": name})
        except NotFoundError:
            raise InputError(
                f"{self.root.host} has no account {name!r}.",
                code="unknown_start",
                parameter="start",
                value=name,
            ) from None
        return account.id

    async def read_account(self, account_id: str) -> Account:
        if self._config.account is None:
            return Account(account_id)
        account = await self._request_account(self._config.account, {"id": account_id})
        # Where logins serve as ids, a renamed account redirects to a profile with another id.
        return account if account.id == account_id else Account(account_id, closed="gone")

    async def read_accounts(self, account_ids: Sequence[str]) -> list[Account]:
        if self._config.account is None:
            raise InputError(
                "A uniform sample reads profiles by id, so the description needs an [account] table.",
                code="missing_account_endpoint",
                parameter="source",
            )
        return await super().read_accounts(account_ids)

    def create_frame(self) -> Frame | None:
        if (frame := self._config.frame) is None:
            return None
        if frame.path:
            return CursorFrame(self, partial(self._read_ids, Endpoint(frame.path, frame.at)))
        if frame.last is not None:
            return RangeFrame(frame.first, frame.last)
        return ListFrame(sorted(set(map(str, frame.ids or ()))), Path(self.spec.location).name)

    async def read_ties(self, account: Account) -> Listing:
        if self._config.ties is None:
            return await super().read_ties(account)
        return Listing(account, list((await self.read_list(account, "following")).values()))

    async def read_page(self, account: Account, side: Side, cursor: Any) -> Page:
        endpoint: Endpoint = self._config.ties or getattr(self._config, side)
        paging = self._config.paging
        path = _format_path(endpoint, _get_placeholder_values(account))
        if paging.by in _NumericCursor._fields:
            cursor = cursor or _NumericCursor(paging.first, 0)
        if cursor is not None and not isinstance(cursor, URL):
            value = escape_component(
                str(getattr(cursor, paging.by) if isinstance(cursor, _NumericCursor) else cursor)
            )
            path += f"{'&' if '?' in path else '?'}{paging.parameter or paging.by}={value}"
        target = cursor if isinstance(cursor, URL) else path
        page = await self.client.get(target, partial(self._parse_page, endpoint, cursor))
        if self._config.whole_entries and self._config.account:
            self.account_cache.update({entry.id: entry for entry in page.entries})
        return page

    async def check_follow(self, follower_id: str, followed_id: str) -> bool:
        pair = self._config.pair
        if pair is None:
            return await super().check_follow(follower_id, followed_id)
        values: dict[str, str] = {}
        for end, account_id in (("follower", follower_id), ("followed", followed_id)):
            account = (
                await self.get_account(account_id) if f"{end}.handle" in pair.path else Account(account_id)
            )
            if account.closed:
                return False
            values |= {f"{end}.{key}": value for key, value in _get_placeholder_values(account).items()}
        return await self.client.get(
            _format_path(pair, values), partial(_parse_boolean, pair.at) if pair.at else parse_no_content
        )

    def is_not_found(self, response: HttpResponse) -> bool:
        return (
            super().is_not_found(response)
            if self._config.missing is None
            else response.status in self._config.missing
        )

    async def _request_account(self, endpoint: Endpoint, values: dict[str, str]) -> Account:
        def parse(response: HttpResponse) -> Account:
            body = response.json()
            parent_path, _, last_key = endpoint.at.rpartition(".")
            if last_key == "0" and _get_by_path(body, parent_path) == []:
                raise NotFoundError
            return self._convert_account(_get_by_path(body, endpoint.at))

        return await self.client.get(_format_path(endpoint, values), parse)

    async def _read_ids(self, endpoint: Endpoint, after: int, count: int) -> list[FrameRecord]:
        def parse(response: HttpResponse) -> list[FrameRecord]:
            ids = [entry.id for entry in self._parse_entries(endpoint, response.json())]
            if not all(map(str.isdecimal, ids)):
                raise UnexpectedResponseError("listed ids that are not numbers: check [frame]")
            return [(int(account_id), account_id) for account_id in ids]

        return await self.client.get(_format_path(endpoint, {"after": str(after)}), parse)

    def _parse_entries(self, endpoint: Endpoint, body: object) -> list[Account]:
        items = _get_by_path(body, endpoint.at)
        if not isinstance(items, list):
            raise UnexpectedResponseError(
                f"sent no list at {endpoint.at or 'the top'!r}: check 'at' in the description"
            )
        return [self._convert_account(item) for item in items]

    def _parse_page(self, endpoint: Endpoint, cursor: Any, response: HttpResponse) -> Page:
        body, paging = response.json(), self._config.paging
        entries = self._parse_entries(endpoint, body)
        total_header = response.headers.get("X-Total-Count", "")
        total = int(total_header) if total_header.isdecimal() else None
        next_cursor: _NumericCursor | URL | str | None = None
        if isinstance(cursor, _NumericCursor):
            # A short page does not end the list, since the server may have clamped the page size.
            offset = cursor.offset + len(entries)
            if response.get_next_link() or (entries and offset != total):
                next_cursor = _NumericCursor(cursor.page + 1, offset)
        elif paging.by == "link":
            next_cursor = response.get_next_link()
        elif paging.by == "cursor":
            next_cursor = _parse_cursor(_get_by_path(body, paging.cursor))
        if cursor is None and next_cursor is None and (total or 0) > len(entries) >= self.page_size:
            raise SourceError(
                f"{self.root.host} sent {len(entries)} of {total} entries and no next page: "
                'check [paging] in the description, and try by = "page".',
                code="truncated_lists",
            )
        return Page(entries, next_cursor, total)

    def _convert_account(self, item: object) -> Account:
        fields = self._config.fields
        account_id = _get_by_path(item, fields["id"]) if isinstance(item, dict) else item
        if isinstance(account_id, bool) or not isinstance(account_id, str | int) or account_id == "":
            raise UnexpectedResponseError(
                f"sent an account with no id at {fields['id']!r}: check 'at' and [fields]"
            )
        for rule in self._config.closed:
            field_value = _get_by_path(item, rule.field)
            if any(
                value in rule.values
                for value in (field_value if isinstance(field_value, list) else [field_value])
            ):
                return Account(str(account_id), closed=rule.reason)
        values = {name: _get_by_path(item, path) for name, path in fields.items() if name != "id"}
        return Account(str(account_id), build_profile(**values))


def _get_by_path(value: object, path: str) -> Any:
    """Follow a dotted path. A number indexes a list, and a name is looked up in each of its items."""
    for key in filter(None, path.split(".")):
        if isinstance(value, list) and key.isdecimal():
            value = value[int(key)] if int(key) < len(value) else None
        elif isinstance(value, list):
            value = [_get_by_path(item, key) for item in value]
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def _parse_cursor(value: object) -> URL | str | None:
    """APIs end a list with a missing, empty or zero cursor, and some give the next page's URL."""
    if not value or value == "0":
        return None
    return URL(value) if isinstance(value, str) and value.startswith(("http://", "https://")) else str(value)


def _parse_boolean(at: str, response: HttpResponse) -> bool:
    result = _get_by_path(response.json(), at)
    if not isinstance(result, bool):
        raise UnexpectedResponseError(
            f"sent neither true nor false at {at!r}: check [pair] in the description"
        )
    return result


def _get_placeholder_values(account: Account) -> dict[str, str]:
    handle = account.profile.get("handle")
    return {"id": account.id} if handle is None else {"id": account.id, "handle": str(handle)}


def _format_path(endpoint: Endpoint, values: dict[str, str]) -> str:
    try:
        return PLACEHOLDER.sub(lambda match: escape_component(values[match[1]]), endpoint.path)
    except KeyError:
        raise SourceError(
            f"An account has no handle for {endpoint.path}: check [fields].", code="missing_handle"
        ) from None
