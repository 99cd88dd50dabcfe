"""Tests of whether two parts of a walk sample the same region of the network.

If they do, the steps of one reach the nodes that the other observed as often as its own later steps do.
"""

import numpy as np
from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import connected_components

from ...arrays import Floats, Ints
from ...errors import NotEnoughDataError
from .sample import WalkSample
from .walk import Walk

MIN_Z_SCORE = 3.0
MIN_OVERLAP_RATIO = 0.1
"""Two chains are separated if their overlap is under this fraction of their overlap with themselves."""
MIN_EXPECTED_OVERLAP = 30
"""In steps. A Poisson count with this mean is under MIN_OVERLAP_RATIO of it with probability 5e-11."""


def check_chains_connected(sample: WalkSample) -> None:
    """Raise NotEnoughDataError if chains from different starts are confined to separate regions.

    Each region's weight would then be set by the choice of starts, and not by its size.
    """
    walk, chains = sample.walk, sample.kept_by_chain
    starts = walk.account[[rows[0] - walk.number[rows[0]] for rows in chains]]
    if len(np.unique(starts)) < 2:
        return

    def count_visits(segments: list[Ints]) -> csr_array[np.float64]:
        chain = np.repeat(np.arange(len(segments)), [len(rows) for rows in segments])
        cells = (chain, walk.account[np.concatenate(segments)])
        return csr_array((np.ones(len(chain)), cells), shape=(len(segments), walk.account_count))

    # The middle fifth is omitted, so that the two segments do not overlap merely by being adjacent.
    early = count_visits([rows[: len(rows) * 2 // 5] for rows in chains])
    late = count_visits([rows[len(rows) * 3 // 5 :] for rows in chains])
    overlap = ((early + early @ walk.lists).sign() @ late.T).toarray()
    step_counts: Floats = late.sum(axis=1)
    expected = np.outer(overlap.diagonal() / step_counts, step_counts)
    overlap, expected = overlap + overlap.T, expected + expected.T
    separated = (expected >= MIN_EXPECTED_OVERLAP) & (overlap < MIN_OVERLAP_RATIO * expected)
    region_count, _ = connected_components(~separated | (starts == starts[:, None]), directed=False)
    if region_count > 1:
        raise NotEnoughDataError(
            f"The {len(chains)} chains are confined to {region_count} separate regions of the network, so "
            "their weights reflect the choice of `start` and not the regions' sizes. If ties join the "
            "regions, crawl further until the chains meet; otherwise crawl each start as its own study.",
            code="disconnected_chains",
            parameter="start",
        )


def estimate_unrepresented_fraction(walk: Walk, step_counts: Ints) -> float:
    """Return the fraction of `walk` in regions that its first `step_counts` steps would not have reached."""
    prefix_length = np.pad(step_counts, (0, max(0, walk.chain.max() + 1 - len(step_counts))))[walk.chain]
    # The gaps keep the three segments from overlapping merely by being adjacent.
    position = walk.number / np.maximum(prefix_length, 0.5)
    first, second, later = (
        walk.account[rows] for rows in (position < 0.45, (position > 0.55) & (position < 1), position > 1.1)
    )
    if not (len(second) and len(later)):
        return 0.0

    def mark_observed(nodes: Ints) -> Floats:
        observed = np.zeros(walk.account_count)
        observed[nodes] = observed[walk.lists[np.unique(nodes)].indices] = 1
        return observed

    by_first, by_second = mark_observed(first), mark_observed(second)
    within, after = (
        np.append(by_first[second], by_second[first]),
        np.append(by_first[later], by_second[later]),
    )
    se = np.sqrt(within.var() / len(within) + after.var() / len(later))
    if within.mean() - after.mean() <= MIN_Z_SCORE * se:
        return 0.0
    return float((1 - after.mean() / within.mean()) * (1 - step_counts.sum() / len(walk.account)))
