"""Taylor linearization variances and intervals under a stratified multistage design.

Särndal, Swensson and Wretman (1992), Model Assisted Survey Sampling, chapters 4 to 7. The standard errors are
those of R's survey package. The intervals add corrections for few or unequal clusters, and for skewness.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtrit

from ...arrays import Floats, Ints
from ...inference.proportions import apply_wilson_interval
from ...inference.skewness import compute_skewed_limits, estimate_sum_skewness
from ..population import build_membership
from .sample import ComplexSample, Stage

_MAX_LEVERAGE = 0.75
"""Fay and Graubard's (2001) bound, which keeps one dominant cluster from making the interval infinite."""


class _StageCells:
    """The nonempty cells of one stage's table of units by domains. Costs do not grow with empty cells."""

    def __init__(self, stage: Stage, domains: Ints, domain_count: int) -> None:
        self._stage, self._domain_count = stage, domain_count
        self._cells: Ints | None = None
        self.units, self.domains = stage.units, domains
        if (np.diff(stage.units) <= 0).any():
            self._cells, keys = pd.factorize(stage.units * domain_count + domains)
            self.units, self.domains = np.divmod(keys, domain_count)
        self.strata = stage.strata[self.units]
        self._blocks, keys = pd.factorize(self.strata * domain_count + self.domains)
        self._block_strata, self._block_domains = np.divmod(keys, domain_count)
        # A later stage's single unit is left uncentered, which overstates its variance.
        self._inverse_counts = (stage.counts > 1) / stage.counts
        self._empty_counts = stage.counts[self._block_strata] - np.bincount(self._blocks)

    def sum_by_cell(self, values: Floats) -> Floats:
        return values if self._cells is None else np.bincount(self._cells, values)

    def sum_by_domain(self, cell_values: Floats) -> Floats:
        return np.bincount(self.domains, cell_values, self._domain_count)

    def compute_deviations(self, totals: Floats) -> tuple[Floats, Floats]:
        """Return the cells' scaled deviations from their stratum's mean, and each domain's variance."""
        means = np.bincount(self._blocks, totals) * self._inverse_counts[self._block_strata]
        deviations = (totals - means[self._blocks]) * np.sqrt(self._stage.scales)[self.strata]
        empty_squares = self._stage.scales[self._block_strata] * self._empty_counts * means**2
        return deviations, self.sum_by_domain(deviations**2) + np.bincount(
            self._block_domains, empty_squares, self._domain_count
        )

    def compute_shared_variances(self, totals: Floats, scores: Floats, loadings: Floats) -> Floats:
        """Return the variance that `scores @ loadings.T` adds to that of the cells' `totals`."""
        stage, unit_count = self._stage, len(self._stage.strata)
        sums = np.column_stack([np.bincount(stage.units, score, unit_count) for score in scores.T])
        sums -= (build_membership(stage.strata) @ sums * self._inverse_counts[:, None])[stage.strata]
        scaled = sums * stage.scales[stage.strata, None]
        cells = csr_array((totals, (self.domains, self.units)), shape=(self._domain_count, unit_count))
        return np.asarray(((2 * (cells @ scaled) + loadings @ (sums.T @ scaled)) * loadings).sum(axis=1))


@dataclass(frozen=True, kw_only=True, eq=False)
class DomainEstimates:
    """One estimate per domain. Each array has shape (domains,)."""

    values: Floats
    variances: Floats
    """NaN where the domain lies within one sampled unit."""
    inflation: Floats
    """The factor by which the intervals multiply `variances`."""
    degrees_of_freedom: Floats
    correlated_degrees_of_freedom: Floats
    """The degrees of freedom if the errors within a cluster are equal, not independent."""
    skewness: Floats
    effective_counts: Floats
    """Kish's effective number of first-stage units, or 0 if all were taken with certainty."""

    def scale_values(self, factors: Floats | float) -> DomainEstimates:
        return replace(self, values=self.values * factors, variances=self.variances * np.square(factors))

    def iterate_fields(self, level: float, maxima: Floats | None = None) -> Iterator[dict[str, Any]]:
        """Yield each value, standard error and limits. `maxima` bounds the values of a binary response."""
        degrees_of_freedom = self.degrees_of_freedom, self.correlated_degrees_of_freedom
        quantiles = stdtrit(np.array(degrees_of_freedom), (1 + level) / 2) * np.sqrt(self.inflation)
        columns = self.values, np.sqrt(self.variances), *quantiles, self.skewness, self.effective_counts
        for index, row in enumerate(np.column_stack(columns).tolist()):
            value, se, quantile, correlated_quantile, skewness, count = row
            if np.isnan(value) or np.isnan(se):
                yield {"value": None if np.isnan(value) else value}
                continue
            low, high = compute_skewed_limits(value, se, quantile, skewness if maxima is None else 0)
            if maxima is None:
                low, high = (
                    min(low, value - correlated_quantile * se),
                    max(high, value + correlated_quantile * se),
                )
            fields = {"value": value, "se": se, "low": low, "high": high}
            if maxima is None or not count:
                yield fields
            elif se > 1e-9 * (maximum := float(maxima[index])):
                yield apply_wilson_interval(fields, maximum, count)
            else:
                # Equal responses have no variance, but Wilson's interval at the effective size has a width.
                margin = maximum * quantile**2 / (count + quantile**2)
                yield fields | {
                    "se": 0.0,
                    "low": max(value - margin, 0),
                    "high": min(value + margin, maximum),
                }


class DomainVariance:
    """The sampling variance of linearized statistics in disjoint domains.

    Args:
        sample: The respondents.
        domains: Shape (rows,): each respondent's domain code. By default there is one domain.
        domain_count: The number of domains, including those without respondents.
    """

    def __init__(self, sample: ComplexSample, domains: Ints | None = None, domain_count: int = 1) -> None:
        self.sample, self.domain_count = sample, domain_count
        self.domains = np.zeros(len(sample.weights), np.intp) if domains is None else domains
        self._stages = [_StageCells(stage, self.domains, domain_count) for stage in sample.stages]
        self._effective_counts, self._unit_counts = self._count_units(is_correlated=False)
        self._correlated_counts = self._count_units(is_correlated=True)[0]

    def _count_units(self, is_correlated: bool) -> tuple[Floats, Floats]:
        """Return each domain's Satterthwaite degrees of freedom, and its number of sampled units.

        The errors within a unit are taken as equal if `is_correlated`, and otherwise as independent.
        """
        weights = self.sample.weights / self.sample.weights.max()
        totals, squares, unit_counts = np.zeros((3, self.domain_count))
        for stage, cells in zip(self.sample.stages, self._stages, strict=True):
            corrections = (stage.counts / np.maximum(stage.counts - 1, 1))[cells.strata]
            sizes = cells.sum_by_cell(weights) ** 2 if is_correlated else cells.sum_by_cell(weights**2)
            contributions = stage.scales[cells.strata] / corrections * sizes
            # A later stage counts only where all earlier units were taken with certainty.
            is_first = totals == 0
            totals += is_first * cells.sum_by_domain(contributions)
            squares += is_first * cells.sum_by_domain(contributions**2 * corrections)
            unit_counts += is_first * cells.sum_by_domain(np.sign(contributions))
        return totals**2 / np.maximum(squares, 1e-300), unit_counts

    def sum_by_domain(self, values: Floats) -> Floats:
        return np.bincount(self.domains, values, self.domain_count)

    def compute_variances(self, influence: Floats, shared: tuple[Floats, Floats] | None = None) -> Floats:
        """Return the variance of each domain's sum of `influence`.

        `shared` holds (rows, terms) scores and (domains, terms) loadings. Their product is the influence
        that every row has on a domain through regression coefficients.
        """
        variances = np.zeros(self.domain_count)
        for cells in self._stages:
            totals = cells.sum_by_cell(influence)
            variances += cells.compute_deviations(totals)[1]
            variances += cells.compute_shared_variances(totals, *shared) if shared else 0
        return np.maximum(variances, 0)

    def build_estimates(
        self,
        values: Floats,
        influence: Floats,
        leverage: Floats | None,
        shared: tuple[Floats, Floats] | None = None,
    ) -> DomainEstimates:
        """Return `values` with their uncertainty.

        `leverage` is each row's weight in its own fitted value, or None if `values` are totals.
        """
        if shared and self.domain_count == 1:
            influence, shared = influence + shared[0] @ shared[1][0], None
        cells, inflation = self._stages[0], np.ones(self.domain_count)
        deviations, _ = cells.compute_deviations(cells.sum_by_cell(influence))
        if leverage is None:
            # Unequal cluster sizes skew a total, which Hall's transformation of the cluster totals corrects.
            terms, term_domains, correlated_counts = deviations, cells.domains, self._effective_counts
        else:
            # A heavy cluster has leverage on a mean and dominates its variance (Bell and McCaffrey, 2002).
            terms, term_domains, correlated_counts = influence, self.domains, self._correlated_counts
            complements = 1 - np.minimum(cells.sum_by_cell(leverage), _MAX_LEVERAGE)
            inflation = cells.sum_by_domain(deviations**2 / complements) / np.maximum(
                cells.sum_by_domain(deviations**2), 1e-300
            )
            inflation *= 1 - 1 / max(len(self.sample.stages[0].strata), 2)
        counts = np.bincount(term_domains, minlength=self.domain_count)
        groups = np.split(
            terms[np.argsort(term_domains.astype(np.min_scalar_type(self.domain_count)), kind="stable")],
            counts.cumsum()[:-1],
        )
        return DomainEstimates(
            values=np.where(counts > 0, values, np.nan),
            variances=np.where(self._unit_counts == 1, np.nan, self.compute_variances(influence, shared)),
            inflation=np.maximum(inflation, 1),
            degrees_of_freedom=np.minimum(self._effective_counts, self._unit_counts - 1).clip(1),
            correlated_degrees_of_freedom=np.minimum(correlated_counts, self._unit_counts - 1).clip(1),
            skewness=np.array([estimate_sum_skewness(group) if len(group) else 0 for group in groups]),
            effective_counts=self._effective_counts,
        )
