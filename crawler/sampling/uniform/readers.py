"""Profiles, list lengths and lists, in the way that is cheapest for each kind of source."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from adjustedwalk.estimation.designs.uniform.selection import ENTRY_LIMITS, ListKind

from ...http.responses import NotFoundError
from ...sources.base import Account, Listing
from ...sources.follows import FollowSource
from ...sources.frames import Frame, ListFrame
from ...sources.memory import MemorySource
from ...sources.pagination import AccountClosedError
from ...sources.validation import Side, get_count
from ..fetcher import Fetcher

_UNBATCHED_ENTRY_LIMIT = 10
"""The entries to select from one list, where each costs a request."""
_MAX_CACHED_ENTRIES = 1_000_000


class MeasuredAccount(NamedTuple):
    """An account with the lengths of its lists, which are NaN if unknown and 0 if over the size limit."""

    account: Account
    tie_length: float = 0.0
    follow_length: float = 0.0
    degree: float = math.nan

    def get_length(self, kind: ListKind) -> float:
        return self.tie_length if kind == "ties" else self.follow_length


class AccountReader(ABC):
    """The uniform sampler's view of a source.

    Attributes:
        kinds: The kinds of list that the source has.
        batch_size: The maximum number of ids in one call of `read_accounts`.
        account_cost: The requests for one profile.
        has_context_pages: Whether `read_context_page` is worth a request.
    """

    kinds: tuple[ListKind, ...] = ("ties",)
    batch_size = 1
    account_cost = 1.0
    has_context_pages = False

    @abstractmethod
    async def read_accounts(self, account_ids: Sequence[str]) -> list[MeasuredAccount]:
        """Return one result for each id, closed as "gone" if there is no such account."""

    async def read_entry_accounts(self, account_ids: Sequence[str]) -> list[MeasuredAccount]:
        """Like `read_accounts`, for the entries of a list that was just read."""
        return await self.read_accounts(account_ids)

    @abstractmethod
    async def read_list(self, account: Account, kind: ListKind) -> Listing:
        """Return the complete list, or a closed account if it cannot be read."""

    async def filter_ties(self, account: Account, entries: Sequence[Account]) -> Sequence[Account]:
        """Return the ties among some entries of an unconfirmed list."""
        raise NotImplementedError

    def get_context(self, listing: Listing) -> Sequence[Account]:
        """Return list entries, already read, whose profiles help to predict the owner's group."""
        return ()

    async def read_context_page(self, account: Account) -> Sequence[Account]:
        """Return such entries from one request, for an account whose list is not read."""
        raise NotImplementedError

    @abstractmethod
    def get_entry_limit(self, kind: ListKind) -> int | None:
        """Return the number of entries to select from one list, or None for all."""

    @abstractmethod
    def estimate_cost(self, measured: MeasuredAccount, kind: ListKind) -> float:
        """Return the expected requests for a list, its checks and its entries' profiles."""


def create_reader(fetcher: Fetcher, frame: Frame) -> AccountReader:
    if isinstance(fetcher.source, MemorySource):
        return MemoryReader(fetcher.source, frame)
    if isinstance(fetcher.source, FollowSource):
        return FollowReader(fetcher.source)
    return ListingReader(fetcher, frame)


class MemoryReader(AccountReader):
    """Counts one request for an account with its lists and their profiles, as a walk does."""

    batch_size = 100

    def __init__(self, source: MemorySource, frame: Frame) -> None:
        self._source = source
        self._frame = frame
        self.kinds = ("ties", "follows") if source.is_directed else ("ties",)

    async def read_accounts(self, account_ids: Sequence[str]) -> list[MeasuredAccount]:
        for _ in account_ids:
            self._source.crawl_context.counter.record_request()
        return await self.read_entry_accounts(account_ids)

    async def read_entry_accounts(self, account_ids: Sequence[str]) -> list[MeasuredAccount]:
        indices = list(map(self._source.get_index, account_ids))
        profiles = iter(
            self._source.read_profiles(np.array([each for each in indices if each is not None], int))
        )
        return [
            MeasuredAccount(Account(account_id, closed="gone"))
            if index is None
            else self._measure_account(Account(account_id, next(profiles)), index)
            for account_id, index in zip(account_ids, indices, strict=True)
        ]

    async def read_list(self, account: Account, kind: ListKind) -> Listing:
        """The entries have no profiles: all are selected, and `read_entry_accounts` reads the new ones."""
        source, index = self._source, self._source.get_index(account.id)
        assert index is not None
        entries = source.get_neighbours(index, follows=kind == "follows")
        return Listing(account, [Account(source.ids[entry]) for entry in entries])

    def get_entry_limit(self, kind: ListKind) -> None:
        return None

    def estimate_cost(self, measured: MeasuredAccount, kind: ListKind) -> float:
        return 0.0

    def _measure_account(self, account: Account, index: int) -> MeasuredAccount:
        source, frame = self._source, self._frame
        degree, follow_count = source.count_neighbours(index)
        if not (isinstance(frame, ListFrame) and frame.is_whole):
            degree = sum(frame.contains(source.ids[tie]) for tie in source.get_neighbours(index))
        return MeasuredAccount(account, degree, follow_count, degree)


class ListingReader(AccountReader):
    """For a source that has only `fetch`: each profile costs a request, and comes with its list."""

    def __init__(self, fetcher: Fetcher, frame: Frame) -> None:
        self._fetcher = fetcher
        self._source = fetcher.source
        self._frame = frame
        self._listings: LRUCache[str, Listing] = LRUCache(
            _MAX_CACHED_ENTRIES, getsizeof=lambda listing: min(len(listing.entries) + 1, _MAX_CACHED_ENTRIES)
        )

    async def read_accounts(self, account_ids: Sequence[str]) -> list[MeasuredAccount]:
        return [self._measure_listing(await self._fetch_listing(account_id)) for account_id in account_ids]

    async def read_list(self, account: Account, kind: ListKind) -> Listing:
        return self._listings.get(account.id) or await self._fetch_listing(account.id)

    async def filter_ties(self, account: Account, entries: Sequence[Account]) -> Sequence[Account]:
        ties = []
        for batch in batched(entries, self._source.pair_batch, strict=False):
            check = partial(self._source.check_ties, account.id, [entry.id for entry in batch])
            results = await self._fetcher.call_source(check)
            ties += [entry for entry, is_tie in zip(batch, results, strict=True) if is_tie]
        return ties

    def get_entry_limit(self, kind: ListKind) -> int:
        return _UNBATCHED_ENTRY_LIMIT

    def estimate_cost(self, measured: MeasuredAccount, kind: ListKind) -> float:
        return min(measured.tie_length, _UNBATCHED_ENTRY_LIMIT)

    async def _fetch_listing(self, account_id: str) -> Listing:
        listing = await self._fetcher.call_source(partial(self._source.fetch, account_id))
        owner = Account(account_id, listing.account.profile, listing.account.closed)
        self._listings[account_id] = listing = Listing(owner, listing.entries, listing.confirmed)
        return listing

    def _measure_listing(self, listing: Listing) -> MeasuredAccount:
        entry_ids = {entry.id for entry in listing.entries if not entry.closed} - {listing.account.id}
        length = sum(map(self._frame.contains, entry_ids))
        return MeasuredAccount(listing.account, length, degree=length if listing.confirmed else math.nan)


class FollowReader(AccountReader):
    """For a platform, whose profiles state what their lists will cost."""

    def __init__(self, source: FollowSource) -> None:
        self._source = source
        self.kinds = ("ties", "follows") if source.is_directed else ("ties",)
        self.batch_size, self.account_cost = source.profile_batch, 1 / source.profile_batch
        self._entry_cost = 0.0 if source.has_complete_entries else self.account_cost
        self.has_context_pages = source.has_complete_entries or source.has_entry_bios
        source.caches_following = True
        if source.pair_cost is not None:
            # An exact list is worth what it saves in checks of the selected entries.
            source.max_extra_requests = math.ceil(self.get_entry_limit("ties") * source.pair_cost)

    async def read_accounts(self, account_ids: Sequence[str]) -> list[MeasuredAccount]:
        return list(map(self._measure_account, await self._source.read_accounts(account_ids)))

    async def read_list(self, account: Account, kind: ListKind) -> Listing:
        if kind == "ties":
            return await self._source.fetch(account.id)
        try:
            return Listing(account, list((await self._source.read_list(account, "following")).values()))
        except NotFoundError:
            return Listing(Account(account.id, closed="gone"))
        except AccountClosedError as error:
            return Listing(Account(account.id, closed=error.reason))

    async def filter_ties(self, account: Account, entries: Sequence[Account]) -> Sequence[Account]:
        return await self._source.filter_mutual_follows(account, entries)

    def get_context(self, listing: Listing) -> Sequence[Account]:
        return self._source.get_cached_following(listing.account.id) or listing.entries

    async def read_context_page(self, account: Account) -> Sequence[Account]:
        try:
            return (await self._source.read_page(account, "following", None)).entries
        except NotFoundError, AccountClosedError:
            return ()

    def get_entry_limit(self, kind: ListKind) -> int:
        has_unbatched_checks = kind == "ties" and self._source.pair_batch == 1
        is_unbatched = has_unbatched_checks or self._entry_cost == 1
        return min(ENTRY_LIMITS[kind], _UNBATCHED_ENTRY_LIMIT) if is_unbatched else ENTRY_LIMITS[kind]

    def estimate_cost(self, measured: MeasuredAccount, kind: ListKind) -> float:
        source, length = self._source, measured.get_length(kind)
        if not length > 0:
            return 1.0
        selected_count = min(length, self.get_entry_limit(kind))
        cost = math.ceil(length / source.page_size) + selected_count * self._entry_cost
        if kind == "follows" or not source.is_directed:
            return cost
        if source.spec.ties == "either":
            return cost + 1
        longer = max(get_count(measured.account, side) or 0 for side in ("following", "followers"))
        check_cost = math.ceil(selected_count * (source.pair_cost or 1))
        return cost + min(math.ceil(longer / source.page_size), check_cost)

    def _measure_account(self, account: Account) -> MeasuredAccount:
        source = self._source

        def measure_sides(*sides: Side) -> list[float]:
            counts = [math.nan if (count := get_count(account, side)) is None else count for side in sides]
            return [0.0] if any(count > source.spec.max_list for count in counts) else counts

        (follow_length,) = measure_sides("following")
        if not source.is_directed:
            return MeasuredAccount(account, follow_length)
        if source.spec.ties == "either":
            return MeasuredAccount(account, sum(measure_sides("following", "followers")), follow_length)
        side, method = source.choose_strategy(account)
        counts = measure_sides("following", "followers") if method == "intersect" else measure_sides(side)
        return MeasuredAccount(account, math.nan if math.isnan(sum(counts)) else min(counts), follow_length)
