"""What the stored rounds of a uniform sample imply for the next one."""

from array import array
from bisect import bisect_left
from collections import defaultdict

from adjustedwalk.estimation.designs.uniform.selection import ListAllocation, ListKind

from ...models import StoredRound
from ..crawl_state import CrawlState


class SampleState:
    """The position of a uniform sample. `record_round` and `restore_round` advance it alike.

    Attributes:
        complete_serials: The accounts whose complete profile is stored. The others were only listed.
        unread: By window, the (serial, kind) of each list that is not yet read in full.
    """

    def __init__(self, crawl_state: CrawlState) -> None:
        self._crawl_state = crawl_state
        self.round_count = self.window_count = self.second_pass_count = 0
        self.sampled_serials: set[int] = set()
        self.complete_serials: set[int] = set()
        self.unread: dict[int, list[tuple[int, ListKind]]] = defaultdict(list)
        self._allocations: dict[str, tuple[float, dict[int, float]]] = {}
        self._sorted_ties: dict[int, array[int]] = {}

    def copy_allocation(self, kind: ListKind, budget: float) -> ListAllocation:
        base_requests, cost_by_bin = self._allocations.get(kind, (0.0, {}))
        return ListAllocation(budget, base_requests, dict(cost_by_bin))

    def record_round(self, record: StoredRound) -> None:
        """Add a complete round to the next batch, with the ties that no earlier round found."""
        self._crawl_state.record_round(record, self.restore_round(record))

    def restore_round(self, record: StoredRound) -> list[tuple[int, int]]:
        """Advance past `record`, and return its new ties as (smaller serial, larger serial)."""
        self.round_count += 1
        self.window_count, self.second_pass_count = record.window_count, record.second_pass_count
        self._allocations |= record.allocations
        self.sampled_serials.update(record.accounts.tolist())
        self.complete_serials.update(record.added.tolist())
        kinds: tuple[ListKind, ...] = ("ties", "follows")
        for kind in kinds:
            if lists := record.lists.get(kind):
                serials, windows = (
                    record.accounts[lists.unread].tolist(),
                    record.windows[lists.unread].tolist(),
                )
                for serial, window in zip(serials, windows, strict=True):
                    self.unread[window].append((serial, kind))
        entries_by_owner = defaultdict(list)
        for owner, entry in zip(*record.lists["ties"].edges.tolist(), strict=True):
            entries_by_owner[owner].append(entry)
        new_ties = []
        for owner, entries in entries_by_owner.items():
            earlier = set(self._sorted_ties.get(owner, ()))
            new_ties += [
                (owner, entry) if owner < entry else (entry, owner)
                for entry in entries
                if entry not in earlier and not self._has_tie(entry, owner)
            ]
            self._sorted_ties[owner] = array("i", sorted(earlier.union(entries)))
        return new_ties

    def _has_tie(self, owner: int, entry: int) -> bool:
        entries = self._sorted_ties.get(owner, ())
        index = bisect_left(entries, entry)
        return index < len(entries) and entries[index] == entry
