"""The network as a platform would show it, with the account faults and data faults applied."""

import dataclasses
import zlib
from datetime import date, timedelta
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from adjustedwalk.estimation.graphs.network import Network

from ..models import Profile
from ..sources.memory import MemorySource
from ..sources.validation import Side
from .config import ACCOUNT_FAULTS, MockConfig
from .frame import MockFrame, mark_group

_FAULTY_ACCOUNT_FRACTION = 0.03
_PAIRS_PER_BLOCK = 30
_CLAMPED_PAGE_SIZE = 17
_LAUNCH_DATE = date(2023, 1, 1)
_SIGN_UP_DAYS = 1000


class FailingAccountError(Exception):
    """The request names an account for which the server always fails."""


class MockPlatformState:
    """Accounts are addressed by their row index. Hidden columns are dropped, so none can be served."""

    def __init__(self, network: Network, config: MockConfig) -> None:
        self._network = dataclasses.replace(network, hidden=network.hidden[[]])
        self._is_member = mark_group(network)
        self.config = config
        self.ids: list[str] = network.ids.tolist()
        generator = np.random.default_rng(config.seed)
        buckets = (generator.random(len(self.ids)) / _FAULTY_ACCOUNT_FRACTION).astype(int)
        self.account_faults = {
            int(index): fault
            for bucket, fault in enumerate(ACCOUNT_FAULTS)
            if fault in config.faults
            for index in np.flatnonzero(buckets == bucket)
        }
        """The fault of each account that has one."""
        self._inflation = generator.exponential(0.2, (len(self.ids), 2))
        self.data_fault: str | None = None
        self._views: dict[str, MemorySource] = {}

    def get_view(self, ties: Literal["mutual", "either"] = "mutual") -> MemorySource:
        if ties not in self._views:
            self._views[ties] = MemorySource(self._network, ties=ties)
        return self._views[ties]

    def find_index(self, account_id: str) -> int | None:
        """Return None for an unknown or deleted account. A deleted one remains in other lists."""
        index = self.get_view().get_index(account_id)
        if index is None or self.account_faults.get(index) == "deleted" or self.data_fault == "not-found":
            return None
        self._raise_if_failing(index)
        return index

    @cached_property
    def frame(self) -> MockFrame:
        return MockFrame(self._is_member, self.config.seed)

    def get_frame_page(self, after: int, count: int, *, updates: bool = True) -> list[tuple[int, int]]:
        """Return records of `frame`, with the page size clamped and the data faults applied."""
        if count < 1:
            raise ValueError("count out of range")
        page = self.frame.list_records(after, self._clamp_page_size(count), updates=updates)
        if self.data_fault == "truncated-lists":
            return page[: len(page) // 2]
        return [] if self.data_fault == "empty-lists" else page

    def get_creation_time(self, index: int, profile: Profile) -> str:
        """Return the column `created`, or else a time that increases with the account's number."""
        sign_up_date = _LAUNCH_DATE + timedelta(_SIGN_UP_DAYS * index // len(self.ids))
        return str(profile.get("created", f"{sign_up_date}T12:00:00Z"))

    def get_profiles(self, indices: list[int]) -> list[Profile]:
        accounts = self.get_view().get_accounts(indices)
        return [
            {} if self.account_faults.get(index) == "bare-entries" else account.profile
            for index, account in zip(indices, accounts, strict=True)
        ]

    def count_follows(self, index: int, side: Side) -> int:
        count = len(self._get_row(index, side))
        if "inflated-counts" in self.config.faults:
            return count + int((count + 5) * self._inflation[index, int(side == "followers")])
        return count

    def has_follow(self, follower: int, followed: int) -> bool:
        """Return whether a follow record exists, as it still does after a block or a deletion."""
        self._raise_if_failing(follower, followed)
        if self.data_fault in ("denied-pairs", "not-found"):
            return False
        if follower == followed:
            return self._follows_itself(follower)
        return followed in self._get_row(follower, "following")

    def is_blocked(self, first: int, second: int) -> bool:
        pair = f"{self.config.seed} {min(first, second)} {max(first, second)}"
        return "blocks" in self.config.faults and zlib.crc32(pair.encode()) % _PAIRS_PER_BLOCK == 0

    def get_list(self, index: int, side: Side) -> list[int]:
        return self.apply_list_faults(index, self._get_row(index, side).tolist())

    def apply_list_faults(self, index: int, entries: list[int]) -> list[int]:
        if self.account_faults.get(index) == "hidden-lists" or self.data_fault == "empty-lists":
            return []
        if self.data_fault == "truncated-lists":
            return entries[: len(entries) // 2]
        if "blocks" in self.config.faults:
            entries = [entry for entry in entries if not self.is_blocked(index, entry)]
        return [index, *entries] if self._follows_itself(index) else entries

    def get_cursor_page(
        self, index: int, entries: list[int], cursor: str | None, size: int
    ) -> tuple[list[int], str | None]:
        """Return one page and an opaque cursor, or raise ValueError for an invalid cursor."""
        faults, size = self.config.faults, self._clamp_page_size(size)
        offset, after_empty = divmod(int(cursor or "0", 16), 2)
        if self.account_faults.get(index) == "stuck-cursor":
            return entries[: len(entries) // 2][:size], "00"
        if "empty-pages" in faults and not after_empty and (index + offset) % 5 == 0:
            return [], f"{2 * offset + 1:x}"
        end = offset + size
        return entries[offset:end], f"{2 * end:x}" if self._has_next_page(entries, end) else None

    def get_numbered_page(
        self, index: int, entries: list[int], page: int, size: int
    ) -> tuple[list[int], int | None]:
        """Return the 1-based `page` and the next page's number."""
        size = self._clamp_page_size(size)
        if self.account_faults.get(index) == "stuck-cursor":
            return entries[: len(entries) // 2][:size], 2
        padded = "empty-pages" in self.config.faults and index % 5 == 0
        if padded and page % 2:
            return [], page + 1
        end = size * (page // 2 if padded else page)
        return entries[end - size : end], page + 1 if self._has_next_page(entries, end) else None

    def _has_next_page(self, entries: list[int], end: int) -> bool:
        return end < len(entries) and self.data_fault != "no-next-page"

    def _raise_if_failing(self, *indices: int) -> None:
        if any(self.account_faults.get(index) == "failing-accounts" for index in indices):
            raise FailingAccountError

    def _clamp_page_size(self, size: int) -> int:
        max_size = _CLAMPED_PAGE_SIZE if "clamped-pages" in self.config.faults else size
        return min(size, max_size, self.config.page_size or size)

    def _follows_itself(self, index: int) -> bool:
        return "self-follows" in self.config.faults and index % 4 == 1

    def _get_row(self, index: int, side: Side) -> np.ndarray:
        matrix = self._network.follows if side == "following" else self._followers
        return matrix.indices[matrix.indptr[index] : matrix.indptr[index + 1]]

    @cached_property
    def _followers(self) -> csr_array[np.bool_]:
        follows = self._network.follows
        return csr_array(follows.T) if self._network.directed else follows
