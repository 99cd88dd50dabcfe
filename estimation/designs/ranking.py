"""Weighted quantiles of a variable: which nodes are in the top part of the population."""

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..errors import NotEnoughDataError
from ..results import Caveat
from .base import SamplingDesign


class Ranking:
    """The weighted distribution of `rank`, by default the degree. Arrays are by node.

    `factor` multiplies the weights. It is the corrected indicator of a domain that labels define.

    Attributes:
        is_ranked: 1 for a node of the domain that has a value, otherwise 0, or NaN for a listed node.
        warnings: `missing_values`, if a sampled node of the domain has no value.
    """

    def __init__(
        self,
        design: SamplingDesign,
        rank: Floats | None,
        domain_mask: Bools,
        name: str = "degree",
        factor: Floats | None = None,
    ) -> None:
        self._values = design.degrees if rank is None else rank
        known = ~np.isnan(self._values)
        self.is_ranked = design.mask_unknown(known, domain_mask * 1.0)
        self.warnings = check_missing_values(design, domain_mask, known, name)
        weights = design.select_node_weights(self.is_ranked)
        weights = weights if factor is None else weights.multiply(factor[weights.units[0]])
        self._nodes = weights.units[0]
        values, is_ranked = self._weighted = self._values[self._nodes], self.is_ranked[self._nodes]
        self._levels, weight = sum_by_level(values[is_ranked == 1], weights.weight[is_ranked == 1])
        if not weight.sum() > 0:
            raise NotEnoughDataError(
                f"No crawled account has a value in {name!r} to rank by. Choose another column with `rank`.",
                code="empty_ranking",
                parameter="rank",
                value=name,
            )
        self._mass = weight / weight.sum()
        self._mass_above = 1 - np.cumsum(self._mass)

    def compute_top_indicator(self, cutoff: float, nodes: Ints | None = None) -> Floats:
        """Return 1 in the top `cutoff` of the population, 0 below it, and a fraction at the quantile.

        The result is by node, or for each of `nodes`.
        """
        index = int(np.argmax(self._mass_above < min(cutoff, 1 - 1e-9)))
        fraction = min(1.0, (cutoff - self._mass_above[index]) / max(self._mass[index], 1e-300))
        level = self._levels[index]
        values, is_ranked = self._values, self.is_ranked
        if nodes is not None:
            values, is_ranked = (
                self._weighted if np.array_equal(nodes, self._nodes) else (values[nodes], is_ranked[nodes])
            )
        indicator: Floats = fraction * (values == level)
        indicator += values > level
        indicator *= is_ranked
        return indicator


def sum_by_level(values: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Return the sorted distinct `values`, and the total `weight` of each."""
    if len(values) and values.min() >= 0 and values.max() < len(values):
        # Degrees are small integers, which need no sorting.
        integers = values.astype(np.int64)
        if (integers == values).all():
            occurring = np.flatnonzero(np.bincount(integers))
            return occurring.astype(float), np.bincount(integers, weight)[occurring]
    levels, index = np.unique(values, return_inverse=True)
    return levels, np.bincount(index, weight, len(levels))


def check_missing_values(design: SamplingDesign, domain_mask: Bools, known: Bools, name: str) -> list[Caveat]:
    """Return a warning if a sampled node of the domain is not `known` in the column `name`."""
    sampled = design.sampled_nodes[domain_mask[design.sampled_nodes]]
    if not (missing_count := np.count_nonzero(~known[sampled])):
        return []
    message = (
        f"{missing_count:,} of the {len(sampled):,} crawled accounts have no value in {name!r}. "
        "Its results describe the accounts that have one."
    )
    return [Caveat("missing_values", message)]
