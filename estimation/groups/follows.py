"""Who follows whom: the directed mixing matrix and its margins."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from ..results import Caveat, Estimate
from .difference_estimator import MIN_EDGES, DifferenceEstimator
from .quantities import append_difference

MAX_UNEXPLAINED_FRACTION = 0.25


def estimate_follows(
    estimator: DifferenceEstimator, level: float, compared: tuple[int, int] | None
) -> tuple[list[Estimate], list[Caveat]]:
    """Return shares of the follows within the domain, or nothing if the design samples no follows.

    `follow_share` is the share from `group` to `other`. `follows_given` and `follows_received` are its
    sums by row and by column.
    """
    if estimator.design.follow_weights is None:
        return [], []
    estimator = estimator.switch_to_follows()
    estimator.groups_lacking_edges = tuple(
        group for group in estimator.groups_lacking_edges if not _predicts_followers(estimator, group)
    )
    groups, intervals = estimator.labels.groups, estimator.correction.create_interval_estimator(level)
    totals = estimator.correction.estimate_edge_totals()[: len(groups), : len(groups)]
    shares = totals / totals.sum()

    def estimate_margin(quantity: str, axis: int) -> Iterator[Estimate]:
        margin = replace(shares, terms=shares.terms.sum(axis=axis))
        estimates = [intervals.estimate(quantity, margin[g], group=group) for g, group in enumerate(groups)]
        return append_difference(estimates, margin, intervals, compared)

    cells = (
        intervals.estimate("follow_share", shares[g, h], group=groups[g], other=groups[h])
        for g, h in product(range(len(groups)), repeat=2)
    )
    estimates = [*cells, *estimate_margin("follows_given", 1), *estimate_margin("follows_received", 0)]
    warnings = []
    if estimator.covers_edges and (lacking := estimator.groups_lacking_edges):
        message = (
            f"Too few labelled follows join two members of {', or of '.join(map(repr, lacking))} to "
            "estimate the follows among them. Draw more labels, with `favour` for a rare group."
        )
        warnings.append(Caveat("few_follows", message))
    return [estimator.withhold_unsupported(each) for each in estimates], warnings


def _predicts_followers(estimator: DifferenceEstimator, group: str) -> bool:
    """Return whether the followers' membership is nearly known, as it often is from their lists.

    Labelled pairs correct only the product of both endpoints' residuals, which is then negligible.
    """
    follows = estimator.correction.frame_edges
    weight = follows.weight * estimator.domain_mask[follows.units].all(axis=0)
    if np.count_nonzero(weight) < MIN_EDGES:
        return False
    membership = estimator.correction.membership[estimator.labels.groups.index(group), follows.units[0]]
    share, unexplained = np.average([membership, membership * (1 - membership)], axis=1, weights=weight)
    return bool(unexplained < MAX_UNEXPLAINED_FRACTION * share * (1 - share))
