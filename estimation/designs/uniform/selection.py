"""The uniform design's sampling rule. It does no I/O, so the live crawl and the simulations share it.

A frame numbers its accounts from 0, with any gaps. A sampler repeats one round until a budget is spent:

1. Read the next few `Windows`, and the profiles of the accounts in them.
2. For each kind of list, get probabilities from its `ListAllocation`, and read those of `select_lists`.
3. In each list take `select_entries`, check that they are ties if necessary, and read their profiles.
4. Read one page of follows for the accounts of `select_context_accounts`. It only informs predictions.

Only complete rounds count, so the sample is valid wherever it stops. When no window is left, a second pass
over the windows, in the same order, reads the remaining lists.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ...arrays import Bools, Floats, Ints

type ListKind = Literal["ties", "follows"]

REQUEST_BUDGETS = {
    "all": {"ties": 3.5, "follows": 0.8, "accounts": 1.2, "endpoints": 1.7},
    "share": {"ties": 0.2, "follows": 0.05, "accounts": 2.5, "endpoints": 0.0},
}
"""By target, the requests per request for windows and their profiles: for each kind of list, and for the
context pages of other sampled accounts and of the far endpoints of ties. They affect precision only."""
ENTRY_LIMITS: dict[ListKind, int] = {"ties": 30, "follows": 12}
"""The entries to select from one list, where checks and profiles are batched and cost requests."""
CONTEXT_LIMIT = 150
"""The further entries to keep from one list, if they come with their profiles."""
SHARE_EXPONENT = 0.5
"""A tie is divided between its endpoints in inverse proportion to this power of their list lengths."""
_BINS_PER_OCTAVE = 4
_ROTATION_STREAM, _SPLIT_STREAM, _LIST_STREAM, _ENTRY_STREAM = range(4)


@dataclass(frozen=True)
class Windows:
    """The numbers below `frame_size` in windows of `width`, in a random order that depends on `seed`.

    Any first n windows are evenly spread, and contain each number with probability n / `total`. A frame
    that can be read by single numbers, such as a list of ids, has a `width` of 1.
    """

    frame_size: int
    width: int
    seed: int

    @property
    def total(self) -> int:
        return -(-self.frame_size // self.width)

    def get_ranges(self, first: int, count: int) -> list[range]:
        """Return the numbers in each of `count` windows from index `first`, or in as many as remain."""
        starts = self.compute_positions(np.arange(first, min(first + count, self.total))) * self.width
        return [range(start, min(start + self.width, self.frame_size)) for start in starts.tolist()]

    def compute_positions(self, indices: Ints) -> Ints:
        """Return the position of each window, by a scrambled van der Corput sequence (Owen 1995).

        Successive indices alternate between the two halves of a range, and so on within each half.
        """
        low, _ = self._split_ranges(indices, self.total.bit_length())
        # Halves can differ in size by 1. A rotation makes the probabilities exactly equal.
        offset = np.random.default_rng([self.seed, _ROTATION_STREAM]).integers(max(self.total, 1))
        return (low + offset) % max(self.total, 1)

    def _split_ranges(self, indices: Ints, split_count: int) -> tuple[Ints, Ints]:
        """Return the start and size of each index's range after `split_count` halvings."""
        if not split_count:
            return np.zeros(len(indices), dtype=np.int64), np.full(len(indices), self.total)
        depth = split_count - 1
        # The earlier halvings depend on an index's lowest `depth` bits only, so many indices share them.
        if len(indices) > (parent_count := 1 << depth):
            parents = indices & (parent_count - 1)
            low, size = (each[parents] for each in self._split_ranges(np.arange(parent_count), depth))
        else:
            low, size = self._split_ranges(indices, depth)
        is_odd = indices >> depth & 1 == 1
        half = np.where(is_odd, size // 2, size - size // 2)
        is_upper = is_odd ^ (_hash_to_uniform(low, self.seed, _SPLIT_STREAM, depth) < 0.5)
        return low + is_upper * (size - half), half


@dataclass
class ListAllocation:
    """Sets the probabilities of one kind of list so that they spend `budget` in expectation.

    `budget` is from `REQUEST_BUDGETS`. Store the other fields with each round, to resume with the same
    probabilities.
    """

    budget: float
    base_requests: float = 0.0
    cost_by_bin: dict[int, float] = field(default_factory=dict)
    """The summed cost of all lists so far, by the rounded logarithm of their size measure."""

    def add_round(self, lengths: Floats, costs: Floats, base_requests: float) -> Floats:
        """Return each account's probability: proportional to length / sqrt(cost), and at most 1.

        Args:
            lengths: By account of the round, the length of its list according to its profile. A list
                with 0 is never read, and one with NaN always is.
            costs: By account, the expected requests for the list, its checks and its entries' profiles.
            base_requests: The round's requests for windows and profiles, without retries.
        """
        measure = lengths / np.sqrt(np.maximum(costs, 1e-3))
        bins = np.rint(_BINS_PER_OCTAVE * np.log2(measure[measure > 0])).astype(int)
        for index, cost in zip(bins.tolist(), costs[measure > 0].tolist(), strict=True):
            self.cost_by_bin[index] = self.cost_by_bin.get(index, 0.0) + cost
        self.base_requests += base_requests
        probability: Floats = np.fmin(1.0, self._solve_scale() * measure)
        return probability

    def _solve_scale(self) -> float:
        """Return the scale at which all lists so far would have cost their budget."""
        bins = sorted(self.cost_by_bin, reverse=True)
        if not bins:
            return 1.0
        measure = 2.0 ** (np.array(bins) / _BINS_PER_OCTAVE)
        cost = np.array([self.cost_by_bin[index] for index in bins])
        # The expected cost is piecewise linear in the scale, with a knot where each bin becomes certain.
        uncertain = np.cumsum((measure * cost)[::-1])[::-1] - measure * cost
        knots = np.append(0, np.cumsum(cost) + uncertain / measure)
        budget = self.budget * max(self.base_requests, 1.0)
        # Beyond the last knot every list is certain, whatever the rounding of its bin.
        return float(np.interp(budget, knots, np.append(0, 1 / measure), right=2 / measure[-1]))


def select_lists(seed: int, numbers: Ints, probabilities: Floats) -> Bools:
    """Return whether to read the list of each account, given its number in the frame (Poisson sampling).

    Both kinds share the random numbers, so that one list often serves both.
    """
    return _hash_to_uniform(numbers, seed, _LIST_STREAM) < probabilities


def select_entries(seed: int, number: int, length: int, limit: int | None) -> Ints:
    """Return the sorted indices of a simple random sample of `limit` entries, or of all of them.

    `number` is the owner's number in the frame. A smaller `limit` selects a subset of a larger one's.
    """
    indices = np.arange(length)
    if limit is None or length <= limit:
        return indices
    return np.sort(np.argpartition(_hash_to_uniform(indices, seed, _ENTRY_STREAM, number), limit)[:limit])


def select_context_accounts(priorities: Floats, request_count: float) -> Ints:
    """Return the indices of the `request_count` highest positive `priorities`.

    The selection affects no weight, so it need not be random.
    """
    indices = np.argsort(-priorities, kind="stable")[: round(request_count)]
    return indices[priorities[indices] > 0]


def compute_tie_fractions(lengths: Floats, edges: Ints) -> Floats:
    """Return the fraction of each tie that counts at its first endpoint. `edges` index the list `lengths`.

    An endpoint whose list has length 0 is never read, so the whole tie counts at the other.
    """
    share = np.where(lengths == 0, 0, np.maximum(lengths, 1) ** -SHARE_EXPONENT)
    fraction: Floats = share[edges[0]]
    total = share[edges[1]]
    total += fraction
    is_defined = total > 0
    np.divide(fraction, total, out=fraction, where=is_defined)
    fraction[~is_defined] = 0.5
    return fraction


def _hash_to_uniform(numbers: Ints, *key: int) -> Floats:
    """Return an independent uniform variate for each of `numbers`: that output of a SplitMix64 stream."""
    state = np.random.SeedSequence(key).generate_state(1, np.uint64)
    bits = state + numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(multiplier)
    uniform: Floats = ((bits ^ bits >> np.uint64(31)) >> np.uint64(11)) / 2.0**53
    return uniform
