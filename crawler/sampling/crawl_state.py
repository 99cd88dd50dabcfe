"""The in-memory state of a crawl, and the batch of it that is not yet stored."""

import asyncio
import math
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Final

import numpy as np
from msgspec.structs import replace

from adjustedwalk.estimation.arrays import Ints
from adjustedwalk.estimation.designs.random_walk.transitions import Step
from adjustedwalk.estimation.errors import InputError

from ..models import (
    FORGOTTEN,
    NOT_MUTUAL,
    REFUSALS,
    Batch,
    Profile,
    Progress,
    StoredAccount,
    StoredList,
    StoredRound,
)
from ..placeholder import is_placeholder, make_placeholder
from ..sources.base import Account, Listing
from ..storage import documents
from ..storage.base import Store
from .list_table import ListTable

NEEDS_LIST: Final = "needs_list"
NEEDS_CHECK: Final = "needs_check"

MAX_BATCH_ENTRIES = 30_000
"""List entries after which a batch is due, since a Neo4j transaction must fit in the server's heap."""
_RECENT_LIST_COUNT = 200
_IDEAL_CONTROL_LENGTH = 20
_KNOWN_TIE_COUNT = 5


class CrawlState:
    """All that has been read, indexed by account serial, so that no request is needed twice."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.lists = ListTable()
        self.unconfirmed: set[int] = set()
        """Accounts whose list may have entries that are not ties."""
        self.closed: dict[int, str] = {}
        self.checks: dict[tuple[int, int], bool] = {}
        self.progress = Progress()
        self.forgotten: set[int] = set()
        self._failing: set[int] = set()
        self.withdrawn: set[int] = set()
        """Accounts that opted out after their lists were read."""
        self._without_profile: set[int] = set()
        self._stale_serials: list[int] = []
        self._new_ties: list[tuple[int, int]] = []
        self._batch = Batch()
        self._batch_entry_count = 0
        self.batch_due = asyncio.Event()
        """Set when the batch should be written without waiting for the interval."""
        self.get_fetch_time: Callable[[str], int | None] | None = None
        """Returns when the profile with an id was read. None records no times."""
        self.read_profiles: Callable[[list[int]], list[Profile]] | None = None
        """Returns the profiles of serials. If set, `take_batch` calls it for all the new accounts."""

    @cached_property
    def serials(self) -> dict[str, int]:
        return {account_id: serial for serial, account_id in enumerate(self.ids)}

    @classmethod
    def load(cls, store: Store) -> CrawlState:
        state = cls()
        with store.transaction(write=False):
            state.progress = documents.load_progress(store)
            stored = store.read_lists()
            state.checks = {(first, second): is_tie for first, second, is_tie in store.read_checks()}
            state.ids = store.read_ids()
            state.closed = store.read_closed_reasons()
        state.forgotten = {
            serial for serial, account_id in enumerate(state.ids) if is_placeholder(account_id)
        }
        state.lists.load_lists(stored)
        state.unconfirmed = set(stored.account[~stored.confirmed].tolist())
        return state

    def check_transition(self, current: int, entry: int) -> str | None:
        """Return None if a move to `entry` is allowed, else a refusal, `NEEDS_CHECK` or `NEEDS_LIST`."""
        if entry in self.closed:
            return self.closed[entry]
        has_list = entry in self.lists
        if has_list and not self.lists.has_entry(entry, current):
            return NOT_MUTUAL
        if current in self.unconfirmed and (not has_list or entry in self.unconfirmed):
            is_tie = self.checks.get(_sort_pair(current, entry))
            if is_tie is None:
                if current in self.forgotten or entry in self.forgotten:
                    return FORGOTTEN
                return "incomplete" if current in self._failing or entry in self._failing else NEEDS_CHECK
            if not is_tie:
                return NOT_MUTUAL
        return None if has_list else NEEDS_LIST

    def needs_check(self, current: int, entry: int) -> bool:
        return self.check_transition(current, entry) is NEEDS_CHECK

    def infer_pair_check(self, current: int, entry: int) -> bool | None:
        """Return the recorded pair check, or a result that gives the same transition, or else None."""
        if (checked := self.checks.get(_sort_pair(current, entry))) is not None:
            return checked
        transition = self.check_transition(current, entry)
        # Only a fetch returns the reason for a closure; a denial would count it as not mutual.
        return None if transition is NEEDS_CHECK else transition in (None, NEEDS_LIST) or entry in self.closed

    def is_fetched(self, serial: int) -> bool:
        """Return whether the account's list or closure is known."""
        return serial in self.lists or serial in self.closed

    def is_requestable(self, serial: int) -> bool:
        """Return whether the account is open, and a request may name it."""
        return not any(
            serial in serials for serials in (self.closed, self.forgotten, self._failing, self.withdrawn)
        )

    def iterate_requestable(self) -> Iterator[int]:
        """Yield the serials that a request may name, newest first."""
        return filter(self.is_requestable, reversed(range(len(self.ids))))

    def is_excluded(self, account_id: str) -> bool:
        """Return whether the account was erased, or always fails in this run."""
        is_forgotten = bool(self.forgotten) and (
            is_placeholder(account_id) or make_placeholder(account_id) in self.serials
        )
        return is_forgotten or (bool(self._failing) and self.serials.get(account_id) in self._failing)

    def exclude_failing_account(self, account_id: str) -> None:
        """Close the account. If its list is already read, only refuse its unchecked pairs in this run."""
        if (serial := self.serials.get(account_id)) is None or serial not in self.lists:
            self.add_account(Account(account_id, closed="incomplete"))
        self._failing.add(self.serials[account_id])

    def select_controls(self, count: int, excluded_id: str | None = None) -> list[tuple[str, set[str]]]:
        """Return up to `count` recent lists as (id, entry ids): long enough to compare, and cheap to read."""
        serials = sorted(
            (serial for serial in self._iterate_recent_lists() if self.ids[serial] != excluded_id),
            key=lambda serial: abs(math.log((len(self.lists[serial]) + 1) / _IDEAL_CONTROL_LENGTH)),
        )
        controls = (
            (self.ids[serial], {self.ids[entry] for entry in filter(self.is_requestable, self.lists[serial])})
            for serial in serials
        )
        return list(islice((control for control in controls if control[1]), count))

    def get_known_ties(self) -> list[tuple[str, str]]:
        """Return a few recently confirmed ties as pairs of ids."""
        listed = (
            (serial, entry)
            for serial in self._iterate_recent_lists()
            if serial not in self.unconfirmed
            for entry in islice(filter(self.is_requestable, self.lists[serial]), 1)
        )
        checked = (
            pair
            for pair in reversed(self.checks)
            if self.checks[pair] and all(map(self.is_requestable, pair))
        )
        pairs = [*islice(checked, _KNOWN_TIE_COUNT), *islice(listed, _KNOWN_TIE_COUNT)]
        return [(self.ids[first], self.ids[second]) for first, second in pairs]

    def add_account(self, account: Account) -> int:
        """Return the account's serial, and record the account if it is new or has changed."""
        serial = self.serials.get(account.id)
        if serial is None and self.forgotten:
            serial = self.serials.get(make_placeholder(account.id))
        if serial is None:
            serial = self.serials[account.id] = len(self.ids)
            self.ids.append(account.id)
            self._batch.accounts.append(self._build_record(serial, account))
        elif (account.closed and serial not in self.closed) or (
            serial in self._without_profile and account.profile
        ):
            self._revise_account(serial, account)
        return serial

    def add_ids(self, account_ids: Iterable[str]) -> None:
        """Give the next serials to new, open accounts, whose profiles `read_profiles` will supply."""
        self.ids += account_ids
        self.__dict__.pop("serials", None)

    def refresh_profile(self, serial: int) -> None:
        """Replace a stored profile with that of `read_profiles`."""
        self._stale_serials.append(serial)

    def put_account(self, account: Account) -> int:
        """Like `add_account`, but replace any stored profile."""
        if (serial := self.serials.get(account.id)) is None:
            return self.add_account(account)
        self._revise_account(serial, account)
        return serial

    def record_listing(self, serial: int, listing: Listing, max_list: int, *, in_order: bool) -> None:
        entries_by_id = {entry.id: entry for entry in listing.entries}
        entries_by_id.pop(self.ids[serial], None)
        account = listing.account
        if len(entries_by_id) > max_list and not account.closed:
            account = replace(account, closed="too_large")
        if account.closed or account.profile:
            self._revise_account(serial, account)
        if serial in self.closed:
            self.progress.fetched += 1
            return
        entries = array("i")
        # Sorted by id, so that the path does not depend on the source's pagination.
        for entry_id in entries_by_id if in_order else sorted(entries_by_id):
            entry_serial = self.add_account(entry := entries_by_id[entry_id])
            # An entry that the list itself marks as closed would only add refused moves, and so variance.
            if not entry.closed:
                entries.append(entry_serial)
        self.record_entries(serial, entries, confirmed=listing.confirmed)

    def record_entries(self, serial: int, entries: array[int], *, confirmed: bool) -> None:
        """Record the list of an open account, as serials."""
        self.progress.fetched += 1
        if not confirmed:
            self.unconfirmed.add(serial)
        self.lists.add_list(serial, entries)
        self._batch.lists.append(StoredList(serial, entries, confirmed))
        self._batch_entry_count += len(entries)
        if self._batch_entry_count >= MAX_BATCH_ENTRIES:
            self.batch_due.set()

    def record_check(self, current: int, entry: int, is_tie: bool) -> None:
        # Another chain may have resolved the pair while this request was in flight.
        if not self.needs_check(current, entry):
            return
        pair = _sort_pair(current, entry)
        self.checks[pair] = is_tie
        self._batch.checks.append((*pair, is_tie))
        if is_tie:
            self._new_ties.append(pair)

    def record_step(self, step: Step) -> None:
        self._batch.steps.append(step)
        progress = self.progress
        progress.steps += 1
        if step.refusal is not None:
            progress.refusals[step.refusal] = progress.refusals.get(step.refusal, 0) + 1
        elif step.number:
            progress.moves += 1

    def record_round(self, record: StoredRound, new_ties: Sequence[tuple[int, int]]) -> None:
        self._batch.rounds.append(record)
        self._new_ties += new_ties
        progress = self.progress
        progress.steps = progress.fetched = progress.fetched + len(record.accounts)
        progress.windows = record.window_count
        progress.excluded = dict(Counter(progress.excluded) + Counter(record.excluded))

    def take_batch(self) -> Batch:
        """Return all that was recorded since the last call."""
        batch, self._batch = self._batch, Batch()
        self._batch_entry_count = 0
        self.batch_due.clear()
        batch.ties = self._take_ties(batch.lists)
        if self.read_profiles:
            first, stale_serials, self._stale_serials = self.progress.seen, self._stale_serials, []
            serials = [*range(first, len(self.ids)), *stale_serials]
            accounts = map(
                StoredAccount,
                serials,
                map(self.ids.__getitem__, serials),
                self.read_profiles(serials),
                strict=True,
            )
            batch.accounts = list(islice(accounts, len(self.ids) - first))
            batch.revised += accounts
        if self.get_fetch_time:
            batch.fetch_times = [
                (account.serial, seconds)
                for account in (*batch.accounts, *batch.revised)
                if account.profile and (seconds := self.get_fetch_time(account.id))
            ]
        self.progress.seen = len(self.ids)
        batch.progress = replace(
            self.progress, refusals=dict(self.progress.refusals), closed=dict(self.progress.closed)
        )
        return batch

    def _iterate_recent_lists(self) -> Iterator[int]:
        return islice(filter(self.is_requestable, reversed(self.lists)), _RECENT_LIST_COUNT)

    def _take_ties(self, new_lists: Sequence[StoredList]) -> Ints:
        """Return the ties between open accounts that no earlier batch had."""
        lists = [row for row in new_lists if row.confirmed]
        owners = np.repeat(
            np.array([row.account for row in lists], np.intc), [len(row.entries) for row in lists]
        )
        entries = np.frombuffer(b"".join([row.entries for row in lists]), np.intc)  # type: ignore[misc]
        is_new = self.lists.mark_first_mentions(owners, entries)
        # An earlier list has already given the tie, unless it was unconfirmed and the pair was not checked.
        for index in np.flatnonzero(~is_new).tolist() if self.unconfirmed else ():
            owner, entry = owners.item(index), entries.item(index)
            if entry in self.unconfirmed and _sort_pair(owner, entry) not in self.checks:
                is_new[index] = self.lists.has_entry(entry, owner)
        owners, entries = owners[is_new], entries[is_new]
        listed = np.column_stack([np.minimum(owners, entries), np.maximum(owners, entries)])
        ties = np.vstack([listed, np.array(self._new_ties, np.intc).reshape(-1, 2)])
        self._new_ties = []
        return ties[~np.isin(ties, list(self.closed)).any(axis=1)] if self.closed else ties

    def _revise_account(self, serial: int, account: Account) -> None:
        if serial not in self.forgotten and serial not in self.closed:
            self._without_profile.discard(serial)
            self._batch.revised.append(self._build_record(serial, account))

    def _build_record(self, serial: int, account: Account) -> StoredAccount:
        """Return the record to store, which for a closed account holds only its id."""
        if account.closed and account.closed not in REFUSALS:
            raise InputError(
                f"Account.closed must be one of {', '.join(REFUSALS)}, not {account.closed!r}.",
                code="invalid_closed_reason",
                value=account.closed,
            )
        if not account.closed:
            if not account.profile:
                self._without_profile.add(serial)
            return StoredAccount(serial, self.ids[serial], account.profile)
        # An account that closes after its list was read stays walkable, or earlier weights would be wrong.
        if serial not in self.lists:
            self.closed[serial] = account.closed
            self.progress.closed[account.closed] = self.progress.closed.get(account.closed, 0) + 1
        elif account.closed == "opted_out":
            self.withdrawn.add(serial)
        return StoredAccount(serial, self.ids[serial], {}, self.closed.get(serial))


def _sort_pair(first: int, second: int) -> tuple[int, int]:
    return (first, second) if first < second else (second, first)
