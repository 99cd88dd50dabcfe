"""A random walk and the lists that it read, as arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array

from ...arrays import Bools, Floats, Ints


@dataclass(frozen=True, kw_only=True, eq=False)
class Walk:
    """Steps ordered by chain and then by number, burn-in included.

    Accounts are indexed in the order in which responses arrived, so no result may depend on the
    indices. `visited` gives an order that depends on the path alone.
    """

    chain: Ints
    number: Ints
    """The step's index in its chain. Step 0 is the start."""
    account: Ints
    """The chain's position after the step."""
    other: Ints
    """The previous position after a move, the refused entry after a stay, and -1 at a start."""
    moved: Bools
    length: Ints
    """By account: the length of its list, or 0 where the list was not read."""
    lists: csr_array[np.bool_]
    """Row u marks the entries of u's list. All rows are empty in a walk imported without lists."""
    confirmed: Bools
    """By account: every entry of its list is a tie, unless that entry proves to be closed."""
    burn_in: int | None = None
    """The number of moves to discard from the start of each chain. None selects the default."""

    @property
    def account_count(self) -> int:
        """The number of accounts that were visited or listed."""
        return len(self.length)

    @cached_property
    def weight(self) -> Floats:
        """By step: the inverse of the list's length, to which the stationary probability is proportional."""
        return 1.0 / self.length[self.account]

    @cached_property
    def visited(self) -> Ints:
        """The distinct visited accounts, in order of first visit."""
        return deduplicate_nodes(self.account, self.account_count)


def deduplicate_nodes(nodes: Ints, node_count: int) -> Ints:
    """Return the distinct `nodes` in order of first occurrence, without sorting all of them."""
    first = np.full(node_count, len(nodes))
    np.minimum.at(first, nodes, np.arange(len(nodes)))
    return np.take(nodes, np.sort(first[first < len(nodes)]))
