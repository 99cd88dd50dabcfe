"""A uniform sample as arrays. Accounts are indexed from 0 to `account_count`."""

from dataclasses import dataclass, field

import numpy as np

from ...arrays import Bools, Floats, Ints
from .selection import Windows


@dataclass(frozen=True, kw_only=True, eq=False)
class ListSample:
    """The lists of one kind that were selected, and the edges among their selected entries.

    Attributes:
        owner: By list, a sampled account.
        probability: By list, from `ListAllocation`. A list with 0 counts only once the second pass covers it.
        length: By list, the number of entries that `select_entries` chose from; -1 if it was unreadable.
        selected_count: By list, the number of entries chosen, including those that proved not to be edges.
        edges: Shape (2, n): the owner and the entry, for each chosen entry that is an edge to an open
            account of the population.
        context: Shape (2, n): an account, sampled or not, and an entry of a list or page that was read for
            it. The pair need not be an edge, since it only informs the predictions of their groups.
        second_pass: The lists that the second pass read, for the first time or again. They are kept
            apart so that the sample can be restored to the stage of an earlier label draw.
    """

    owner: Ints
    probability: Floats
    length: Ints
    selected_count: Ints
    edges: Ints
    context: Ints = field(default_factory=lambda: np.zeros((2, 0), dtype=np.int32))
    second_pass: ListSample | None = None

    def select_stage(self, is_sampled: Bools, in_second_pass: Bools) -> ListSample:
        """Return the lists in effect. The masks are by account."""
        parts = [(self, is_sampled.copy())]
        if self.second_pass:
            parts[0][1][self.second_pass.owner] &= ~in_second_pass[self.second_pass.owner]
            parts.append((self.second_pass, in_second_pass))
        parts[0][1][self.owner] &= in_second_pass[self.owner] | (self.probability > 0)
        owner, probability, length, selected_count = (
            np.concatenate([getattr(part, name)[mask[part.owner]] for part, mask in parts])
            for name in ("owner", "probability", "length", "selected_count")
        )
        edges = [
            part.edges if mask[part.owner].all() else part.edges.compress(mask[part.edges[0]], axis=1)
            for part, mask in parts
        ]
        return ListSample(
            owner=owner,
            probability=np.where(in_second_pass[owner], 1.0, probability),
            length=length,
            selected_count=selected_count,
            edges=np.hstack(edges) if self.second_pass else edges[0],
            context=self.context,
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class UniformSample:
    """Records of later windows than `window_count` may be present, and are ignored.

    Attributes:
        window_count: The number of windows in complete rounds.
        second_pass_count: The number of windows, from the first, all of whose lists have been read.
        accounts: The open accounts that the windows contain, each once.
        window: For each of `accounts`, the index of its window in the order of sampling.
        tie_list_length: By account, sampled or not: its `lengths` value for the ties' `ListAllocation`.
        degree: By account: its exact number of ties, or NaN unless that is known without reading its list.
        follows: Lists of followed accounts, or None for an undirected source.
    """

    windows: Windows
    window_count: int
    second_pass_count: int = 0
    accounts: Ints
    window: Ints
    tie_list_length: Floats
    degree: Floats
    ties: ListSample
    follows: ListSample | None = None

    @property
    def account_count(self) -> int:
        return len(self.degree)
