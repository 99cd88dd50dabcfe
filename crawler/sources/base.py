"""The contract between a crawl and the network that it reads."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from msgspec import Struct

from adjustedwalk.estimation.errors import InputError

from ..errors import StopCrawl
from ..http.retry import RetryPolicy
from ..models import Profile
lazy from .frames import Frame


class Account(Struct, gc=False):
    """An account as a source reports it.

    Attributes:
        id: A permanent identifier, never a handle that can be reassigned.
        profile: Flat fields. Unknown ones are omitted.
        closed: Why the account is excluded: "gone", "private", "opted_out", "outside", "too_large" or
            "incomplete". It must depend on this account alone.
    """

    id: str
    profile: Profile = {}
    closed: str | None = None


class Listing(Struct, gc=False):
    """An account and its complete list.

    Attributes:
        account: The list's owner.
        entries: Any superset of its ties that depends on that account alone. The crawl drops duplicates
            and the owner.
        confirmed: Whether every entry is a tie. If not, the crawl calls `Source.check_ties`.
    """

    account: Account
    entries: Sequence[Account] = ()
    confirmed: bool = True


class AccountCounts(Struct, frozen=True):
    """A source's `total` of accounts, and how many are `connected` to a walk's starts. None is unknown."""

    total: int | None = None
    connected: int | None = None


@dataclass
class RequestCounter:
    """Counts requests, including retries, and enforces the study's request budget."""

    count: int = 0
    limit: int | None = None

    def record_request(self) -> None:
        """Count the request that is about to be sent, or raise StopCrawl if `limit` is reached."""
        if self.limit is not None and self.count >= self.limit:
            raise StopCrawl("the request budget is spent")
        self.count += 1


@dataclass(frozen=True, kw_only=True)
class CrawlContext:
    """The callbacks through which a source reaches the crawl.

    Attributes:
        counter: Records each request.
        report: Shows a message to the user.
        is_excluded: Whether no request may name the account with this id.
        get_known_ties: Returns a few recently confirmed ties, as pairs of ids.
    """

    counter: RequestCounter = field(default_factory=RequestCounter)
    report: Callable[[str], None] = lambda message: None
    is_excluded: Callable[[str], bool] = lambda account_id: False
    get_known_ties: Callable[[], Sequence[tuple[str, str]]] = tuple


class Source(ABC):
    """A network that is read one account at a time. A subclass must define only `fetch`.

    The crawl enters the source with `async with`, and several chains may call it concurrently. Raise
    `SourceError` for any failure that is not a fact about an account.

    Attributes:
        population: The accounts that can be reached, as a plural noun phrase for results.
        notice: Shown when a study first uses this source.
        chains: The default number of chains: enough to use the allowed rate.
        pair_batch: The maximum number of ids in one call of `check_ties`.
        lists_in_order: Whether a list's order is stable. Otherwise the crawl sorts it by id.
        counts_requests: Whether the source records its own requests. Otherwise each call counts as one.
        fingerprint: Identifies the network, so that a study can follow it to a new location and reject
            another network at the old one. It is read after entering.
        retry_policy: If set, the crawl validates responses against earlier ones, and retries with it.
        hidden_list_reason: The reason to close an account with a confirmed tie and an empty list.
        samples_frame_by_default: Whether a crawl without `start` is a uniform sample.
        id_description: What `is_valid_id` accepts, for error messages.
        has_fetch_times: Whether profiles change, so that the study records when it read each.
    """

    population = "open accounts"
    notice: str | None = None
    chains = 1
    pair_batch = 1
    lists_in_order = False
    counts_requests = False
    fingerprint: str | None = None
    retry_policy: RetryPolicy | None = None
    hidden_list_reason = "private"
    samples_frame_by_default = False
    id_description = "an id of this source"
    has_fetch_times = True

    @cached_property
    def crawl_context(self) -> CrawlContext:
        """The crawl assigns its own before it enters the source."""
        return CrawlContext()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        return None

    async def resolve(self, name: str) -> str:
        """Return the id of the start account that the user named, for example by its handle."""
        return name

    async def choose_start(self, seed: int) -> str:
        """Return the id of a start account when the user names none."""
        raise InputError(
            "This source cannot choose a start account: give `start`.",
            code="missing_start",
            parameter="start",
        )

    async def count_accounts(self, start_ids: Sequence[str]) -> AccountCounts:
        """Return the counts against which a walk's coverage is measured."""
        return AccountCounts()

    @abstractmethod
    async def fetch(self, account_id: str) -> Listing:
        """Return an account and its complete list, or the account with its reason for being closed."""

    async def check_ties(self, account_id: str, other_ids: Sequence[str]) -> Sequence[bool]:
        """Return whether each of `other_ids`, entries of the unconfirmed list of `account_id`, is a tie."""
        raise NotImplementedError("A source that returns unconfirmed lists must define check_ties.")

    def create_frame(self) -> Frame | None:
        """Return the numbering of all accounts that a uniform sample draws from, if there is one."""
        return None

    def is_valid_id(self, text: str) -> bool | None:
        """Return whether `text` can be an account's id, or None if only a request would tell."""
        return None

    def get_fetch_time(self, account_id: str) -> int | None:
        """Return when the profile that was just returned was read, in seconds since the epoch."""
        return int(time.time())

    def invalidate_cache(self, account_id: str) -> None:
        """Make the next call about `account_id` reach the server."""
        return

    async def verify_pair_checks(self) -> bool:
        """Wait until `check_ties` confirms a known tie, and return whether it did so at once."""
        return True
