"""The steps of a walk that carry weight: burn-in and batches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Floats, Ints
from ...errors import NotEnoughDataError
from .walk import Walk, deduplicate_nodes
from .weights import BATCH_COUNT, BURN_IN

MIN_MOVES = 2 * BATCH_COUNT
MIXING_SEGMENT_COUNT = 2 * BATCH_COUNT
MAX_BURN_IN = 100
BURN_IN_FRACTION = 0.05
MULTI_CHAIN_BURN_IN_FRACTION = 0.3
"""Every chain repeats the bias of its start, so several chains discard more than one does."""


@dataclass(frozen=True, eq=False)
class WalkSample:
    """A prefix of each chain of `walk`: `step_counts` steps by chain, or by default all."""

    walk: Walk
    step_counts: Ints | None = None

    @cached_property
    def rows(self) -> Ints:
        """Indices of the walk's steps in the prefix, burn-in included."""
        walk = self.walk
        if self.step_counts is None:
            return np.arange(len(walk.account))
        limit = np.pad(self.step_counts, (0, max(0, walk.chain.max() + 1 - len(self.step_counts))))
        return np.flatnonzero(walk.number < limit[walk.chain])

    @cached_property
    def path(self) -> Ints:
        """The node at each of `rows`."""
        return self.walk.account[self.rows]

    @cached_property
    def burn_in(self) -> int:
        """The number of moves discarded from the start of each chain."""
        if self.walk.burn_in is not None:
            return self.walk.burn_in
        chain_count = int(np.count_nonzero(np.bincount(self.walk.chain[self.rows]))) or 1
        fraction = BURN_IN_FRACTION if chain_count == 1 else MULTI_CHAIN_BURN_IN_FRACTION
        return min(MAX_BURN_IN, int(fraction * self.walk.moved[self.rows].sum() / chain_count))

    @cached_property
    def batch(self) -> Ints:
        """The batch of each of `rows`, or BURN_IN. Raises NotEnoughDataError below MIN_MOVES."""
        moved, number = self.walk.moved[self.rows], self.walk.number[self.rows]
        moves = np.cumsum(moved)
        moves_in_chain: Ints = moves - np.maximum.accumulate(np.where(number == 0, moves, 0))
        kept = np.flatnonzero(moves_in_chain > self.burn_in)
        if (move_count := np.count_nonzero(moved[kept])) < MIN_MOVES:
            raise NotEnoughDataError(
                f"The walk has {move_count} moves after its burn-in, and needs at least {MIN_MOVES}. "
                + ("Crawl further, or lower `burn_in`." if self.walk.burn_in else "Crawl further."),
                code="walk_too_short",
            )
        batch = np.full(len(moved), BURN_IN, dtype=np.int8)
        batch[kept] = np.arange(len(kept)) * BATCH_COUNT // len(kept)
        return batch

    @cached_property
    def kept(self) -> Ints:
        """Indices of the walk's steps after the burn-in."""
        return np.compress(self.batch != BURN_IN, self.rows)

    @cached_property
    def kept_batch(self) -> Ints:
        """The batch of each of `kept`."""
        return np.compress(self.batch != BURN_IN, self.batch)

    @cached_property
    def kept_by_chain(self) -> list[Ints]:
        return np.split(self.kept, np.flatnonzero(np.diff(self.walk.chain[self.kept])) + 1)

    @cached_property
    def sampled_nodes(self) -> Ints:
        """The distinct nodes of `path`, in order of first visit."""
        if len(self.rows) == len(self.walk.account):
            return self.walk.visited
        return deduplicate_nodes(self.path, self.walk.account_count)

    @cached_property
    def kept_nodes(self) -> Ints:
        """The node at each of `kept`."""
        return self.walk.account[self.kept]

    @cached_property
    def kept_lengths(self) -> Ints:
        """The length of the list at each of `kept`."""
        return self.walk.length[self.kept_nodes]

    @cached_property
    def log_lengths(self) -> Floats:
        return np.log(self.kept_lengths)

    def compute_traces(self, variables: Floats | None) -> list[Floats]:
        """Return by kept step each row of `variables`, shape (k, node_count), with 0 for NaN."""
        if variables is None:
            return []
        # One estimate assesses the same array several times.
        cached_variables, traces = self._trace_cache[0]
        if variables is not cached_variables:
            traces = [row.take(self.kept_nodes) for row in variables]
            traces = [trace if np.isfinite(trace).all() else np.nan_to_num(trace) for trace in traces]
            self._trace_cache[0] = variables, traces
        return traces

    @cached_property
    def _trace_cache(self) -> list[tuple[Floats | None, list[Floats]]]:
        return [(None, [])]

    def compute_effective_steps(self, variables: Floats | None = None) -> float:
        """Return the smallest batch-means effective sample size among the log lengths and `variables`."""
        return self.find_min_effective_steps(self.compute_traces(variables))

    def find_min_effective_steps(self, traces: list[Floats]) -> float:
        """Return `compute_effective_steps` from the result of `compute_traces`."""
        return min([self._length_effective_steps, *map(_compute_effective_steps, traces)])

    @cached_property
    def _length_effective_steps(self) -> float:
        return _compute_effective_steps(self.log_lengths)


def _compute_effective_steps(trace: Floats) -> float:
    bounds = -(-np.arange(MIXING_SEGMENT_COUNT + 1) * len(trace) // MIXING_SEGMENT_COUNT)
    means = np.add.reduceat(trace, bounds[:-1], dtype=float) / np.diff(bounds)
    variance = means.var(ddof=1) / MIXING_SEGMENT_COUNT
    return min(float(len(trace)), float(trace.var() / variance) if variance > 1e-14 else np.inf)
