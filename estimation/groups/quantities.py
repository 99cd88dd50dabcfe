"""The reported quantities, from totals by group. Every method shares this step."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement
from typing import Any

from ..inference.intervals import PROPORTION, IntervalEstimator, Limits
from ..inference.linearization import LinearizedEstimate
from ..results import Estimate


@dataclass(frozen=True, eq=False)
class Totals:
    """Totals by group, each up to its own factor."""

    nodes: LinearizedEstimate
    edges: LinearizedEstimate
    """By group and group, symmetric: an edge between two groups gives half to each of its two cells."""
    top: Mapping[float, LinearizedEstimate]
    """By cutoff: the nodes above it."""
    ranked: LinearizedEstimate
    """The nodes that have a value to rank by."""
    ingroup_label_variance: Mapping[int, float] = field(default_factory=dict)
    """By index of a rare group: the label variance of its in-group share that the predictions imply."""


def compute_quantities(
    totals: Totals,
    groups: tuple[str, ...],
    intervals: IntervalEstimator,
    rank_name: str,
    compared: tuple[int, int] | None,
    domain_variance: float = 0.0,
) -> Iterator[Estimate]:
    """Yield shares, tie shares, homophily and visibility, and the differences of the `compared` groups.

    A share p has the model-based design variance `domain_variance` * p * (1 - p).
    """

    def estimate_by_group(
        quantity: str, values: LinearizedEstimate, limits: Limits = PROPORTION, **fields: Any
    ) -> Iterator[Estimate]:
        variance = domain_variance * (quantity == "share") * values.value * (1 - values.value)
        estimates = [
            intervals.estimate(
                quantity, values[g], limits, model_design_variance=variance[g], group=group, **fields
            )
            for g, group in enumerate(groups)
        ]
        return append_difference(estimates, values, intervals, compared)

    indices = range(len(groups))
    shares, edges = totals.nodes / totals.nodes.sum(), totals.edges / totals.edges.sum()
    ingroup = LinearizedEstimate.stack([edges[g, g] / edges[g].sum() for g in indices])
    yield from estimate_by_group("share", shares)
    floors = [totals.ingroup_label_variance.get(g, 0.0) for g in indices]
    for g, h in combinations_with_replacement(indices, 2):
        # The tie share within a group is its in-group share times its share of the endpoints.
        yield intervals.estimate(
            "tie_share",
            edges[g, h] * (1 if g == h else 2),
            model_label_variance=floors[g] * edges.value[g].sum() ** 2 * (g == h),
            group=groups[g],
            other=groups[h],
        )
    ingroup_estimates = [
        intervals.estimate("ingroup_share", ingroup[g], model_label_variance=floors[g], group=groups[g])
        for g in indices
    ]
    yield from append_difference(ingroup_estimates, ingroup, intervals, compared)
    homophily, estimates = zip(
        *(_estimate_homophily(ingroup[g], shares[g], intervals, groups[g], floors[g]) for g in indices),
        strict=True,
    )
    yield from append_difference(list(estimates), LinearizedEstimate.stack(homophily), intervals, compared)
    ranked = totals.ranked / totals.ranked.sum()
    for cutoff, top in totals.top.items():
        visibility = top / top.sum()
        yield from estimate_by_group("visibility", visibility, column=rank_name, at=cutoff)
        yield from estimate_by_group(
            "overrepresentation", visibility - ranked, None, column=rank_name, at=cutoff
        )


def append_difference(
    estimates: list[Estimate],
    values: LinearizedEstimate,
    intervals: IntervalEstimator,
    compared: tuple[int, int] | None,
) -> Iterator[Estimate]:
    """Yield the `estimates` by group, then the difference between the `compared` two."""
    yield from estimates
    if compared is not None:
        g, h = compared
        yield intervals.estimate_difference(estimates[g], estimates[h], (values[g], values[h]))


def _estimate_homophily(
    ingroup: LinearizedEstimate,
    share: LinearizedEstimate,
    intervals: IntervalEstimator,
    group: str,
    model_label_variance: float,
) -> tuple[LinearizedEstimate, Estimate]:
    """Return Coleman's index. It has a kink at 0, so its interval uses the in-group share's scale."""
    denominator = 1 - share if ingroup.value >= share.value else share
    index, scale, baseline = (ingroup - share) / denominator, float(denominator.value), float(share.value)
    rescaled = LinearizedEstimate.from_errors(ingroup.value, index.errors * scale)
    result = intervals.estimate("homophily", rescaled, model_label_variance=model_label_variance, group=group)
    if result.value is None or not 0 < baseline < 1:
        return index, replace(result.without_interval(), value=None)
    value, low, high = (
        None if each is None else (each - baseline) / (1 - baseline if each >= baseline else baseline)
        for each in (result.value, result.low, result.high)
    )
    se = result.se and result.se / scale
    return index, replace(
        result, value=value, se=se, low=low, high=high, effective_size=None, design_effect=None
    )
