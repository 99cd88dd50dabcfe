"""The local accounts of one Mastodon instance."""

import html
import re
from collections.abc import Sequence

from msgspec import Struct
from yarl import URL

from adjustedwalk.estimation.errors import InputError

from ..http.auth import Credential
from ..http.responses import HttpResponse, NotFoundError
from ..http.urls import escape_component, parse_api_url
from ..models import SourceSpec
from .base import Account, AccountCounts
from .follows import FollowSource, build_profile
from .pagination import Page
from .validation import Side

# The server generates a bio's markup and escapes every angle bracket in the user's text.
_LINE_BREAK_PATTERN = re.compile(r"<br\s*/?>|</p>")
_TAG_PATTERN = re.compile(r"<[^<>]*>")
_OPT_OUT_PATTERN = re.compile(r"#no(bots?|index|search|archive)\b", re.IGNORECASE)
_NOINDEX_EXPLANATION = (
    "noindex is honoured as an opt-out. An administrator can make it the default, and the API does not "
    "show who set it"
)
_MIN_NOINDEX_REPORT_COUNT = 3


class _PleromaSettings(Struct):
    """Pleroma and Akkoma hide each list and each count separately. A hidden count is sent as 0."""

    hide_followers: bool | None = None
    hide_follows: bool | None = None
    hide_followers_count: bool | None = None
    hide_follows_count: bool | None = None


class _Account(Struct):
    id: str
    acct: str
    display_name: str | None = None
    note: str | None = None
    url: str | None = None
    followers_count: int | None = None
    following_count: int | None = None
    statuses_count: int | None = None
    created_at: str | None = None
    suspended: bool | None = None
    moved: dict[str, object] | None = None
    hide_collections: bool | None = None
    noindex: bool | None = None
    pleroma: _PleromaSettings | None = None


class _InstanceStatistics(Struct):
    user_count: int


class _Instance(Struct):
    stats: _InstanceStatistics


class MastodonSource(FollowSource):
    """An instance knows only part of a remote account's follows, so remote accounts are excluded."""

    rate = 2.0
    chains = 2
    page_size = 80
    has_hidden_lists = True
    has_complete_entries = True

    def __init__(self, spec: SourceSpec) -> None:
        if not spec.api_url:
            raise InputError(
                "Name the Mastodon instance, as in `api_url='https://mastodon.example'`.",
                code="missing_api_url",
                parameter="api_url",
            )
        super().__init__(parse_api_url(spec.api_url), spec)
        self.credential = Credential.for_host(self.root)
        self.population = self.format_population(
            f"local accounts of the Mastodon instance {self.root.host} that show their follows "
            "and have not opted out"
        )
        self._local_count = self._noindex_count = 0
        self._has_reported_noindex = False

    async def resolve(self, name: str) -> str:
        acct = name.strip().removeprefix(f"{self.root.origin()}/").removeprefix("@")
        try:
            path = f"/api/v1/accounts/lookup?acct={escape_component(acct)}"
            user = await self.client.get(path, lambda response: response.decode(_Account))
        except NotFoundError:
            if acct.isdecimal():
                return acct
            raise InputError(
                f"{self.root.host} has no account {name!r}.",
                code="unknown_start",
                parameter="start",
                value=name,
            ) from None
        if user.noindex:
            raise InputError(
                f"Cannot start at {name!r}, which has opted out: {_NOINDEX_EXPLANATION}.",
                code="closed_start",
                parameter="start",
                value=name,
            )
        self.account_cache[user.id] = _convert_account(user)
        return user.id

    async def count_accounts(self, start_ids: Sequence[str]) -> AccountCounts:
        instance = await self.client.get("/api/v1/instance", lambda response: response.decode(_Instance))
        return AccountCounts(instance.stats.user_count)

    async def read_account(self, account_id: str) -> Account:
        path = f"/api/v1/accounts/{escape_component(account_id)}"
        return await self.client.get(path, lambda response: _convert_account(response.decode(_Account)))

    async def read_page(self, account: Account, side: Side, cursor: URL | None) -> Page:
        path = f"/api/v1/accounts/{escape_component(account.id)}/{side}?limit={self.page_size}"
        page = await self.client.get(cursor or path, self._parse_page)
        self.account_cache.update({entry.id: entry for entry in page.entries if not entry.closed})
        return page

    def _parse_page(self, response: HttpResponse) -> Page:
        users = response.decode(list[_Account])
        self._local_count += sum("@" not in user.acct for user in users)
        self._noindex_count += sum(bool(user.noindex) for user in users)
        is_majority = self._noindex_count >= max(_MIN_NOINDEX_REPORT_COUNT, self._local_count / 2)
        if is_majority and not self._has_reported_noindex:
            self._has_reported_noindex = True
            self.crawl_context.report(
                f"{self._noindex_count} of {self._local_count} listed local accounts are excluded: "
                f"{_NOINDEX_EXPLANATION}. The results describe only accounts that allow indexing."
            )
        return Page([_convert_account(user) for user in users], response.get_next_link())


def _convert_account(user: _Account) -> Account:
    if "@" in user.acct:
        return Account(user.id, closed="outside")
    if user.suspended or user.moved:
        return Account(user.id, closed="gone")
    settings = user.pleroma or _PleromaSettings()
    if user.hide_collections or settings.hide_followers or settings.hide_follows:
        return Account(user.id, closed="private")
    text = html.unescape(_TAG_PATTERN.sub("", _LINE_BREAK_PATTERN.sub("\n", user.note or ""))).strip()
    if user.noindex or _OPT_OUT_PATTERN.search(text):
        return Account(user.id, closed="opted_out")
    fields = build_profile(
        handle=user.acct,
        name=user.display_name,
        text=text,
        url=user.url,
        followers=(user.followers_count or None) if settings.hide_followers_count else user.followers_count,
        following=(user.following_count or None) if settings.hide_follows_count else user.following_count,
        posts=user.statuses_count,
        created=user.created_at,
    )
    return Account(user.id, fields)
