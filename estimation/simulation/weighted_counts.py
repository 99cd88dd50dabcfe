"""Weighted counts, for the ground truth and for samples that are not walks.

This shares no code with the estimators, so that it can check them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from ..arrays import Floats, Ints
from ..results import Estimate


@dataclass(frozen=True, eq=False)
class WeightedSample:
    """Accounts, each with its weight and degree, and ties as rows of two accounts. Both may repeat."""

    accounts: Ints
    weights: Floats
    degrees: Ints
    ties: Ints

    def resample(self, generator: np.random.Generator) -> WeightedSample:
        """Return an importance resample, whose unweighted degrees estimate the degree distribution."""
        count = len(self.accounts)
        indices = generator.choice(count, count, p=self.weights / self.weights.sum())
        return replace(
            self, accounts=self.accounts[indices], weights=np.ones(count), degrees=self.degrees[indices]
        )


@dataclass(frozen=True, eq=False)
class GroupCounts:
    """The groups' shares among accounts, among tie endpoints, and among the top accounts by degree."""

    shares: Floats
    mixing: Floats
    """Symmetric, and summing to 1."""
    top: Mapping[float, Floats]
    """By cut-off."""

    def correct_misclassification(self, confusion: Floats) -> GroupCounts:
        """Correct for misclassification, given the row-normalised confusion matrix [true, predicted]."""
        inverse = np.linalg.inv(confusion)
        top = {cutoff: shares @ inverse for cutoff, shares in self.top.items()}
        return GroupCounts(self.shares @ inverse, inverse.T @ self.mixing @ inverse, top)

    def to_estimates(self, groups: Sequence[str], method: str) -> list[Estimate]:
        with np.errstate(divide="ignore", invalid="ignore"):
            within = self.mixing.diagonal() / self.mixing.sum(axis=1)
            excess = within - self.shares
            homophily = excess / np.where(excess >= 0, 1 - self.shares, self.shares)

        def make_estimate(
            quantity: str, value: float, g: int, h: int | None = None, at: float | None = None
        ) -> Estimate:
            return Estimate(
                quantity=quantity,
                group=groups[g],
                other=None if h is None else groups[h],
                column=None if at is None else "degree",
                at=at,
                method=method,
                value=float(value) if np.isfinite(value) else None,
            )

        estimates = [make_estimate("share", value, g) for g, value in enumerate(self.shares)]
        for g, h in combinations_with_replacement(range(len(groups)), 2):
            estimates.append(make_estimate("tie_share", self.mixing[g, h] * (1 if g == h else 2), g, h))
        estimates += [make_estimate("ingroup_share", value, g) for g, value in enumerate(within)]
        estimates += [make_estimate("homophily", value, g) for g, value in enumerate(homophily)]
        for cutoff, shares in self.top.items():
            estimates += [make_estimate("visibility", value, g, at=cutoff) for g, value in enumerate(shares)]
        return estimates


def count_groups(
    sample: WeightedSample, codes: Ints, groups: int, cutoffs: Sequence[float] = (0.2,)
) -> GroupCounts:
    """Count a sample, given each account's group. With no weight or no ties, the shares are NaN."""

    def compute_shares(cells: Ints, weights: Floats | None, count: int) -> Floats:
        totals = np.bincount(cells, weights, count)
        return totals / (totals.sum() or np.nan)

    account_codes, endpoint_codes = codes[sample.accounts], codes[sample.ties]
    mixing = compute_shares(endpoint_codes[:, 0] * groups + endpoint_codes[:, 1], None, groups**2).reshape(
        groups, groups
    )
    top = {
        cutoff: compute_shares(account_codes, sample.weights * compute_top_membership(sample, cutoff), groups)
        for cutoff in cutoffs
    }
    return GroupCounts(compute_shares(account_codes, sample.weights, groups), (mixing + mixing.T) / 2, top)


def compute_top_membership(sample: WeightedSample, cutoff: float) -> Floats:
    """Return each account's membership of the top `cutoff` by degree, fractional at the threshold."""
    weight_by_degree = np.bincount(sample.degrees, sample.weights)
    weight_in_top = weight_by_degree.cumsum() - (1 - cutoff) * weight_by_degree.sum()
    return np.asarray(np.clip(weight_in_top[sample.degrees] / weight_by_degree[sample.degrees], 0, 1))
