"""The tree bootstrap of Baraff, McCormick and Raftery (2016), PNAS 113(51), in closed form.

It resamples the seeds with replacement, then each one's recruits, and so on. By the law of total
variance, a total's bootstrap variance is the sum over respondents of the squared difference between
their subtree's total and the mean of their siblings' subtree totals. So no resample is drawn.

That sum counts a respondent once for every ancestor with siblings, so it overstates the variance by a
factor that grows with the number of waves. Weighting each group of siblings by its subtrees' fraction
of the sample removes the excess: with k recruits each, the weights times (k - 1) / k sum to 1 along
every path from a seed.
"""

import numpy as np
from scipy import sparse

from ...arrays import Floats
from .forest import RecruitmentForest

MAX_ERROR_COUNT = 1000
"""Further terms, those of the smallest subtrees, are added to these with random signs, which is unbiased."""


class TreeBootstrap:
    """Maps values by respondent to error terms, whose squares sum to the variance of their total.

    Args:
        forest: The recruitment trees.
        is_weighted: Whether to weight the groups of siblings, as the module describes.

    Attributes:
        relative_variance: The expected unweighted variance for independent values, divided by the true
            one. It is 0 for a single unbranched chain, and at least 1/2 with several seeds.
        degrees_of_freedom: Satterthwaite's, over the groups of siblings. Unweighted, they assume
            independent values. The weighted variance has no margin for dependence, so its degrees of
            freedom assume equal values within a subtree.
    """

    def __init__(self, forest: RecruitmentForest, is_weighted: bool = False) -> None:
        self._forest, count = forest, len(forest.recruiter)
        _, family, family_size = np.unique(forest.recruiter, return_inverse=True, return_counts=True)
        self._members = sparse.csr_array((np.ones(count), (np.arange(count), family)))
        self._averaging = sparse.diags_array(1 / family_size) @ self._members.T
        subtree_size = forest.sum_subtrees(np.ones(count))
        variance = np.bincount(family, subtree_size) * (1 - 1 / family_size)
        instability = variance**2 @ (1 / np.maximum(family_size - 1, 1))
        self.relative_variance = float(variance.sum() / count)
        family_weight: Floats = np.ones(len(family_size))
        if is_weighted:
            family_weight = np.bincount(family, subtree_size) / count
            second, fourth = (np.bincount(family, subtree_size**power) for power in (2, 4))
            variance = family_weight * second * (1 - 1 / family_size)
            instability = family_weight**2 @ (fourth * (1 - 2 / family_size) + (second / family_size) ** 2)
        self.degrees_of_freedom = float(variance.sum() ** 2 / instability) if variance.any() else 1.0

        siblings = np.flatnonzero(family_size[family] > 1)
        siblings = siblings[np.argsort(-subtree_size[siblings], kind="stable")]
        self.error_count = min(max(len(siblings), 1), MAX_ERROR_COUNT)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], len(siblings))
        scales = signs * np.sqrt(family_weight[family[siblings]])
        self._selection = sparse.csr_array(
            (scales, (np.arange(len(siblings)) % self.error_count, siblings)), shape=(self.error_count, count)
        )

    def compute_errors(self, values: Floats) -> Floats:
        """Return shape (error_count,) for `values` of shape (n,), or (error_count, k) for (n, k)."""
        return np.asarray(self._selection @ self._center_siblings(self._forest.sum_subtrees(values)))

    def compute_coefficients(self) -> Floats:
        """Return the matrix of `compute_errors`, of shape (error_count, n)."""
        selection = np.asarray(self._selection.T.toarray(), dtype=float)
        return self._forest.sum_ancestors(self._center_siblings(selection)).T

    def _center_siblings(self, values: Floats) -> Floats:
        return np.asarray(values - self._members @ (self._averaging @ values))
