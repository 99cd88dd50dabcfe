"""Each chain's running estimate, for convergence plots."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..designs.base import SamplingDesign


@dataclass(frozen=True, kw_only=True, eq=False)
class RunningShares:
    """One chain's weighted mean of the classifier's scores, after its burn-in and without correction."""

    chain: int
    steps: Ints
    """The step numbers at which the mean was taken."""
    shares: Floats
    """Shape (steps, groups)."""


def compute_running_shares(
    design: SamplingDesign, scores: Floats, *, domain: Bools | None = None, point_count: int = 200
) -> list[RunningShares]:
    """Return each chain's shares at up to `point_count` steps. `scores` is (node_count, group_count)."""
    included = ~np.isnan(scores[:, 0]) & (True if domain is None else domain)
    results = []
    for trace in design.list_chain_traces():
        if len(rows := np.flatnonzero(included[trace.nodes])):
            points = np.unique(np.linspace(0, len(rows) - 1, point_count).astype(int))
            totals = np.cumsum(scores.take(trace.nodes[rows], axis=0) * trace.weight[rows, None], axis=0)[
                points
            ]
            shares = totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-300)
            results.append(RunningShares(chain=trace.chain, steps=trace.steps[rows[points]], shares=shares))
    return results
