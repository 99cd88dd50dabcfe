"""Derives the list that the walk draws from, given a platform's lists of follows and followers."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import batched
from typing import Any, Literal, NamedTuple

from cachetools import LRUCache
from yarl import URL

from ..http.request_context import REQUEST_ACCOUNT, RequestFailedError
from ..http.responses import NotFoundError
from ..models import Profile, SourceSpec
from .api import ApiSource
from .base import Account, Listing
from .pagination import AccountClosedError, Page
from .validation import ListReader, Side, get_count, wait_until_consistent

_MAX_CACHED_ACCOUNTS = 100_000
_MAX_CACHED_ENTRIES = 200_000
_MAX_COUNT = 2**53
_TYPICAL_PAGE_COUNT = 5


class MutualFollowStrategy(NamedTuple):
    """The list to read first, and how to find the mutual follows in it."""

    first_side: Side
    method: Literal["intersect", "check_all", "check_on_demand"]


class FollowSource(ApiSource):
    """Chooses the cheapest valid list for each account, from that account's counts alone.

    A platform defines `read_account` and `read_page`, and `check_follow` or `check_ties` if it has a pair
    check.

    Attributes:
        page_size: The number of entries on a full page.
        pair_cost: Requests per pair check, or None if a check must read the other account's follows.
        has_hidden_lists: Whether an empty list beside a positive count means a private account.
        max_extra_requests: What an exact list may cost beyond the shorter list. It saves later pair checks
            and their variance. The defaults minimised the error in benchmarks/few_requests.py.
        profile_batch: The maximum number of ids in one call of `read_accounts`.
        has_complete_entries: Whether list entries are complete profiles.
        has_entry_bios: Whether they have bios, even if they are not complete.
        is_directed: Whether the lists are follows. Otherwise "following" lists the ties.
        caches_following: Whether a list of follows is kept for a second use.
        account_cache: Complete profiles by id. A platform whose list entries are complete adds them.
    """

    page_size = 100
    pair_cost: float | None = None
    has_hidden_lists = False
    profile_batch = 1
    has_complete_entries = False
    has_entry_bios = False
    is_directed = True

    def __init__(self, root: URL, spec: SourceSpec) -> None:
        super().__init__(root, spec)
        self.max_extra_requests = 12 if self.pair_cost is None else 4
        # Without a pair endpoint, a pair check reads the list that the next fetch needs.
        self.caches_following = self.pair_cost is None
        self.account_cache: LRUCache[str, Account] = LRUCache(_MAX_CACHED_ACCOUNTS)
        self._listed_sides: LRUCache[str, Side] = LRUCache(_MAX_CACHED_ACCOUNTS)
        self._following_cache: LRUCache[str, dict[str, Account]] = LRUCache(
            _MAX_CACHED_ENTRIES, getsizeof=lambda entries: len(entries) + 1
        )
        self._list_reader = ListReader(self, self.read_page, self.get_account)

    @abstractmethod
    async def read_account(self, account_id: str) -> Account:
        """Return the profile, with `followers` and `following` if known, or raise `NotFoundError`."""

    @abstractmethod
    async def read_page(self, account: Account, side: Side, cursor: Any) -> Page:
        """Return one page of a list, or raise `NotFoundError`. The first page's `cursor` is None."""

    async def read_accounts(self, account_ids: Sequence[str]) -> list[Account]:
        """Return the profile of each id, closed as "gone" if there is none."""
        accounts = {account_id: Account(account_id, closed="gone") for account_id in account_ids}
        for account_id in account_ids:
            with suppress(NotFoundError):
                accounts[account_id] = await self.get_account(account_id)
        return list(accounts.values())

    def cache_batch(self, account_ids: Sequence[str], found: Sequence[Account]) -> list[Account]:
        """Return the result of `read_accounts`, given a response that omits missing accounts."""
        accounts = {account.id: account for account in found}
        self.account_cache.update(accounts)
        return [accounts.get(account_id) or Account(account_id, closed="gone") for account_id in account_ids]

    async def check_follow(self, follower_id: str, followed_id: str) -> bool:
        follower = await self.get_account(follower_id)
        return not follower.closed and followed_id in await self.read_list(follower, "following")

    async def fetch(self, account_id: str) -> Listing:
        try:
            account = await self.get_account(account_id)
            if account.closed:
                raise AccountClosedError(account.closed)
            return await self.read_ties(account)
        except NotFoundError:
            return Listing(Account(account_id, closed="gone"))
        except AccountClosedError as error:
            return Listing(Account(account_id, closed=error.reason))

    async def check_ties(self, account_id: str, other_ids: Sequence[str]) -> Sequence[bool]:
        return [await self._check_mutual_follow(account_id, other_id) for other_id in other_ids]

    def invalidate_cache(self, account_id: str) -> None:
        self.account_cache.pop(account_id, None)
        self._following_cache.pop(account_id, None)

    async def verify_pair_checks(self) -> bool:
        async def check_known_ties() -> bool:
            known_ties = self.crawl_context.get_known_ties() if self.spec.ties == "mutual" else ()
            for account_id, other_id in known_ties:
                self._following_cache.pop(other_id, None)
                try:
                    if all(await self.check_ties(account_id, [other_id])):
                        return True
                except RequestFailedError:
                    continue
            return not known_ties

        return await wait_until_consistent(self, check_known_ties, "denies ties that it confirmed earlier")

    async def get_account(self, account_id: str) -> Account:
        if account_id not in self.account_cache:
            self.account_cache[account_id] = await self.read_account(account_id)
        return self.account_cache[account_id]

    def format_population(self, accounts: str) -> str:
        """Append the definition of a tie to the noun phrase `accounts`."""
        return (
            f"{accounts}, tied by {'mutual follows' if self.spec.ties == 'mutual' else 'follows either way'}"
        )

    def choose_strategy(self, account: Account) -> MutualFollowStrategy:
        following, followers = get_count(account, "following"), get_count(account, "followers")
        if following is None or followers is None:
            return MutualFollowStrategy("following", "intersect")
        side: Side = "following" if following <= followers else "followers"
        shorter, longer = sorted((following, followers))
        intersect_cost = math.ceil(longer / self.page_size)
        if self.pair_cost is not None:
            check_cost = math.ceil(shorter * self.pair_cost)
        elif side == "following":
            check_cost = shorter * _TYPICAL_PAGE_COUNT
        else:
            return MutualFollowStrategy(side, "intersect")
        if longer <= self.spec.max_list and intersect_cost <= check_cost:
            exact, cost = MutualFollowStrategy(side, "intersect"), intersect_cost
        else:
            exact, cost = MutualFollowStrategy(side, "check_all"), check_cost
        is_affordable = self.spec.exact_degrees or cost <= self.max_extra_requests
        return exact if is_affordable else MutualFollowStrategy(side, "check_on_demand")

    async def read_ties(self, account: Account) -> Listing:
        """Return the listing of an open account, or raise `AccountClosedError` or `NotFoundError`."""
        if self.spec.ties == "either":
            self._require_size_limit(account, "following", "followers")
            entries = await self.read_list(account, "following") | await self.read_list(account, "followers")
            if not entries:
                return self._create_empty_listing(account, "following", "followers")
            return Listing(account, list(entries.values()))
        side, method = self.choose_strategy(account)
        other_side: Side = "followers" if side == "following" else "following"
        if method == "intersect":
            self._require_size_limit(account, other_side)
        candidates = list((await self.read_list(account, side)).values())
        if not candidates:
            return self._create_empty_listing(account, side)
        if method == "intersect":
            if not (others := await self.read_list(account, other_side)):
                return self._create_empty_listing(account, other_side)
            return Listing(account, [entry for entry in candidates if entry.id in others])
        self._listed_sides[account.id] = side
        if method == "check_all":
            return Listing(account, await self.filter_mutual_follows(account, candidates))
        return Listing(account, candidates, confirmed=False)

    async def read_list(self, account: Account, side: Side) -> dict[str, Account]:
        if side == "following" and account.id in self._following_cache:
            return self._following_cache[account.id]
        self._require_size_limit(account, side)
        entries = await self._list_reader.read_list(account, side, self.page_size)
        if self.caches_following and side == "following" and len(entries) < _MAX_CACHED_ENTRIES:
            self._following_cache[account.id] = entries
        return entries

    def get_cached_following(self, account_id: str) -> list[Account]:
        """Return the accounts that one follows if they are cached, or else none."""
        return list(self._following_cache.get(account_id, {}).values())

    async def filter_mutual_follows(self, account: Account, candidates: Sequence[Account]) -> list[Account]:
        is_excluded = self.crawl_context.is_excluded
        candidates = [entry for entry in candidates if not (entry.closed or is_excluded(entry.id))]
        while True:
            results: list[bool] = []
            for batch in batched(candidates, self.pair_batch, strict=False):
                results += await self.check_ties(account.id, [entry.id for entry in batch])
            # A late positive result shows that the endpoint worked to the end.
            if not results or any(results[-10 * self.pair_batch :]) or await self.verify_pair_checks():
                return [entry for entry, is_tie in zip(candidates, results, strict=True) if is_tie]

    async def _check_mutual_follow(self, account_id: str, other_id: str) -> bool:
        # After a resume the counts may have changed, so the listed side is unknown: check both directions.
        listed_side = "following" if self.pair_cost is None else self._listed_sides.get(account_id)
        try:
            with REQUEST_ACCOUNT.set(other_id):
                return (listed_side == "followers" or await self.check_follow(other_id, account_id)) and (
                    listed_side == "following" or await self.check_follow(account_id, other_id)
                )
        except NotFoundError, AccountClosedError:
            return False

    def _require_size_limit(self, account: Account, *sides: Side) -> None:
        if any((get_count(account, side) or 0) > self.spec.max_list for side in sides):
            raise AccountClosedError("too_large")

    def _create_empty_listing(self, account: Account, *empty_sides: Side) -> Listing:
        if self.has_hidden_lists and any(get_count(account, side) for side in empty_sides):
            raise AccountClosedError("private")
        return Listing(account)


def build_profile(**fields: object) -> Profile:
    """Keep the scalar values. Empty text and negative counts, which mean hidden, stay unknown."""
    profile: Profile = {}
    if "created" in fields:
        fields["created"] = _parse_date(fields["created"])
    for name, value in fields.items():
        if isinstance(value, str):
            if value:
                profile[name] = value.encode(errors="replace").decode()
        elif isinstance(value, int | float) and abs(value) < _MAX_COUNT:
            is_hidden_count = value < 0 and name in ("followers", "following", "posts")
            if not is_hidden_count:
                profile[name] = value
    return profile


def _parse_date(value: object) -> str | None:
    """Return the UTC date of an ISO 8601 or epoch time. APIs send year 1 or 1970 for an unknown one."""
    try:
        moment = (
            datetime.fromtimestamp(value, UTC)
            if isinstance(value, int | float)
            else datetime.fromisoformat(str(value))
        )
        date = (moment.astimezone(UTC) if moment.tzinfo else moment).date()
    except ValueError, OverflowError, OSError:
        return None
    return date.isoformat() if date.year > 1970 else None
