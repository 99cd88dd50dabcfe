"""A respondent-driven sample as a sampling design."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...inference.linearization import LinearizedEstimate
from ...inference.population_size import PopulationSize
from ...inference.weights import SHARED, ReplicateWeights, UnitWeights
from ...results import Caveat, Estimate
from ..base import ChainTrace, Diagnostics, SamplingDesign
from .diagnostics import diagnose_recruitment
from .forest import RecruitmentForest
from .transitions import estimate_equilibrium_shares
from .tree_bootstrap import TreeBootstrap
from .weights import impute_degrees, solve_inclusion_probabilities

ALL_TREES = -1
"""The `chain` of the trace that has every respondent."""


@dataclass(frozen=True, eq=False)
class RespondentDrivenDesign(SamplingDesign):
    """Gile's successive sampling weights if `size` is known, and otherwise RDS-II (1 / degree).

    The nodes are the respondents, and the edges are the pairs of recruiter and recruit. The variance is
    the tree bootstrap's, of the linearized estimate. See `SamplingDesign` for the members.

    Attributes:
        reported_degrees: By respondent: at least 1, or NaN where missing. At least one is not missing.
        size: The population size, which exceeds the number of respondents.
    """

    forest: RecruitmentForest
    reported_degrees: Floats
    size: int | None = None

    @property
    def degrees(self) -> Floats:
        return self.reported_degrees

    @cached_property
    def bootstrap(self) -> TreeBootstrap:
        """Without a size it stays unweighted: its excess is the margin for RDS-II's unknown bias."""
        return TreeBootstrap(self.forest, is_weighted=self.size is not None)

    @property
    def error_factors(self) -> Floats:
        return np.ones(self.bootstrap.error_count)

    @property
    def replicate_count(self) -> int:
        """Subtrees overlap, so no respondent belongs to one replicate group. 1 is the minimum."""
        return 1

    @property
    def degrees_of_freedom(self) -> float:
        return self.bootstrap.degrees_of_freedom

    @cached_property
    def node_weights(self) -> UnitWeights:
        def compute_errors(values: Floats) -> Floats:
            residuals = self._error_weight * (values - self._centering_weight @ values)
            # The sample size is fixed, so the size of a resampled tree must not count as error.
            return self.bootstrap.compute_errors(residuals - residuals.mean())

        return _create_unit_weights(np.arange(self.node_count)[None], self._weight, compute_errors)

    @cached_property
    def edge_weights(self) -> UnitWeights:
        """Only the unsampled can be recruited, so a tie leads to a recruit with a probability
        proportional to its inclusion probability over its degree. Under RDS-II that is constant.
        """
        recruits = self.forest.pairs[1]
        weight = (self._weight * self._imputed_degrees)[recruits]

        def compute_errors(values: Floats) -> Floats:
            residuals = np.zeros(self.node_count)
            residuals[recruits] = weight * (values - weight @ values / (weight.sum() or 1))
            return self.bootstrap.compute_errors(residuals)

        return _create_unit_weights(self.forest.pairs, weight, compute_errors)

    def compute_replicate_weights(self, nodes: Ints) -> ReplicateWeights:
        """Return one replicate for each error term: the weights, perturbed along it. Each row sums to 1."""
        change = self.bootstrap.compute_coefficients()
        change = (change - change.mean(axis=1, keepdims=True)) * self._error_weight
        change -= np.outer(change.sum(axis=1), self._centering_weight)
        # No weight changes by more than half.
        scale = 2 * float(np.abs(change / self._weight).max()) or 1.0
        weights = np.vstack([self._weight, self._weight - change / scale])[:, nodes]
        weights /= weights.sum(axis=1, keepdims=True)
        return ReplicateWeights(weights=weights, scale=scale, error_factors=self.error_factors)

    def estimate_population_size(self) -> tuple[PopulationSize | None, list[Caveat]]:
        if self.size is not None:
            return PopulationSize(value=self.size, minimum=self.node_count), []
        message = (
            "The population size is unknown, so the weights are RDS-II's, which are biased if the sample is "
            "over about a tenth of the population. For successive sampling, give `size` on import."
        )
        return None, [Caveat("size_unknown", message)]

    def estimate_alternative_shares(
        self, codes: Ints, groups: Sequence[str], domain_mask: Bools, level: float
    ) -> list[Estimate]:
        """Return RDS-I and RDS-II shares, among the respondents whose code is an index of `groups`.

        Both are biased when the sample is a large part of the population. With a size, their intervals
        therefore extend to contain that of successive sampling.
        """
        membership = 1.0 * (codes[:, None] == np.arange(len(groups)))
        unsized = replace(self, size=None)
        value, influence = estimate_equilibrium_shares(
            self.forest.pairs, membership, self._imputed_degrees, domain_mask
        )
        shares = {
            "rds_i_share": LinearizedEstimate.from_errors(
                value, unsized.bootstrap.compute_errors(influence).T
            ),
            "rds_ii_share": unsized._estimate_shares(membership, domain_mask),
        }
        intervals = unsized.create_interval_estimator("design", level)
        reference = self._estimate_shares(membership, domain_mask)
        reference_intervals = self.create_interval_estimator("design", level)
        estimates, observed = [], np.flatnonzero(shares["rds_ii_share"].value > 0).tolist()
        for (quantity, share), index in product(shares.items(), observed):
            estimate = intervals.estimate(quantity, share[index], group=groups[index])
            if self.size is not None:
                estimate = _extend_interval(estimate, reference_intervals.estimate("share", reference[index]))
            estimates.append(estimate)
        return estimates

    def _estimate_shares(self, membership: Floats, domain_mask: Bools) -> LinearizedEstimate:
        totals = LinearizedEstimate.stack(
            [self.estimate_node_total(column * domain_mask) for column in membership.T]
        )
        return totals / totals.sum()

    def list_chain_traces(self) -> list[ChainTrace]:
        """Return all respondents as the chain ALL_TREES, then each tree. The order is by wave, then index."""
        order = np.argsort(self.forest.wave, kind="stable")
        tree = self.forest.tree[order]
        ranks_by_tree = np.split(np.argsort(tree, kind="stable"), np.cumsum(np.bincount(tree))[:-1])
        return [
            ChainTrace(chain, ranks + 1, order[ranks], self._weight[order[ranks]])
            for chain, ranks in enumerate([np.arange(len(order)), *ranks_by_tree], ALL_TREES)
        ]

    def diagnose(self, domain_mask: Bools, variables: Floats | None = None) -> Diagnostics:
        result = diagnose_recruitment(
            self.forest, self.degrees, self.bootstrap, self.node_weights, self._probability, variables
        )
        estimator = "RDS-II" if self.size is None else "successive sampling"
        details = {"estimator": estimator, "sampling_fraction": self.node_count / (self.size or np.inf)}
        return replace(result, details=super().diagnose(domain_mask).details | details | result.details)

    @cached_property
    def _imputed_degrees(self) -> Floats:
        return impute_degrees(self.degrees)

    @cached_property
    def _probability(self) -> Floats:
        """By respondent. Without a size, the sample is taken to be a negligible part of the population."""
        if self.size is None:
            return np.zeros(self.node_count)
        return solve_inclusion_probabilities(self._imputed_degrees, self.size)

    @cached_property
    def _weight(self) -> Floats:
        return 1 / (self._imputed_degrees if self.size is None else self._probability)

    @cached_property
    def _error_weight(self) -> Floats:
        """The weight times the finite population correction."""
        return self._weight * np.sqrt(1 - self._probability)

    @cached_property
    def _centering_weight(self) -> Floats:
        """The weights are scaled to a fixed sum. This is each one's part in a change of that sum."""
        derivative = self._imputed_degrees * self._error_weight**2
        return np.asarray(derivative / derivative.sum(), dtype=float)


def _extend_interval(estimate: Estimate, other: Estimate) -> Estimate:
    if estimate.low is None or estimate.high is None or other.low is None or other.high is None:
        return estimate
    return replace(estimate, low=min(estimate.low, other.low), high=max(estimate.high, other.high))


def _create_unit_weights(
    units: Ints, weight: Floats, compute_errors: Callable[[Floats], Floats]
) -> UnitWeights:
    return UnitWeights(
        units=units,
        weight=weight,
        replicate=np.full(len(weight), SHARED),
        exclusive_weight=np.zeros(len(weight)),
        compute_errors=compute_errors,
    )
