"""Variance adjustments for heteroscedastic, clustered or skewed residuals.

All adjustments use the standard model's expansion weights, which approximate those of every model.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Floats, Ints
from ..inference.skewness import estimate_sum_skewness
from .models.fit import Fit, compute_truncated_mean
from .population import SurveyPopulation, build_membership


class VarianceInflation:
    """Adjusts the fits of one population."""

    def __init__(self, population: SurveyPopulation) -> None:
        self._population = population
        self._basis, triangle = population.sample_qr
        unsampled_totals = population.targets @ population.design
        self._loadings = np.linalg.solve(triangle.T, unsampled_totals.T)
        """`basis @ loadings` is the number of nonrespondents that each respondent represents, per total."""

    def inflate_variances(self, fit: Fit) -> Fit:
        """Return `fit` with inflated variances, their degrees of freedom, and each total's skewness."""
        if not fit.variances.any():
            return fit
        population = self._population
        groupings = [] if fit.model == "multilevel" else [units for _, units in population.levels]
        groupings += population.omitted_groups
        if population.domain is not None and not (fit.model == "multilevel" and self._is_domain_a_level()):
            groupings.append(population.domain)
        ratio, ratio_df, skewness = self._summarize_residuals(fit.residuals).T
        # A logistic model's variances already follow its mean.
        variances = fit.variances * np.maximum(ratio, 1) ** (fit.family == "gaussian")
        group_variances, group_df = np.zeros_like(variances), np.ones_like(variances)
        for groups in groupings:
            # Groupings overlap, so only the largest contribution counts.
            candidate, candidate_df = self._estimate_group_variances(fit.residuals, groups)
            group_df = np.where(candidate > group_variances, candidate_df, group_df)
            group_variances = np.maximum(group_variances, candidate)
        # Satterthwaite's approximation, applied to the added components.
        instability = (variances - fit.variances) ** 2 / ratio_df + group_variances**2 / group_df
        variances = variances + group_variances + (population.mean_bias * population.unsampled_counts) ** 2
        inverse_df = np.divide(instability, variances**2, out=np.zeros_like(variances), where=variances > 0)
        inverse_df = np.maximum(inverse_df + 1 / fit.variance_degrees_of_freedom, 1e-300)
        return replace(
            fit, variances=variances, variance_degrees_of_freedom=1 / inverse_df, skewness=skewness
        )

    def _is_domain_a_level(self) -> bool:
        domain = self._population.domain
        assert domain is not None
        return any(
            units.max() == domain.max() == len(np.unique(units * len(units) + domain)) - 1
            for _, units in self._population.levels
        )

    def _summarize_residuals(self, residuals: Floats) -> Floats:
        """Return (totals, 3): weighted over unweighted mean squared residual, its df, and the skewness."""
        complement = 1 - (self._basis**2).sum(axis=1)
        # A respondent with leverage 1 has no informative residual.
        informative = complement > 1e-6
        squares = np.ones(len(residuals))
        squares[informative] = residuals[informative] ** 2 / complement[informative]
        squares[informative] /= squares[informative].mean()
        pooled_skewness = estimate_sum_skewness(residuals) * len(residuals) ** 0.5
        rows = []
        for loadings in self._loadings.T:
            expansion = self._basis @ loadings
            weights = np.abs(expansion) * (1 + np.abs(expansion)) + 1e-100
            weights /= weights.sum()
            # A small domain's own residuals rarely show the skewness that the pooled residuals do.
            pooled = pooled_skewness * (expansion**3).sum() / (expansion @ expansion + 1e-100) ** 1.5
            skewness = max(estimate_sum_skewness(expansion * residuals), pooled, key=abs)
            rows.append((weights @ squares, max(1 / float(weights @ weights) - 1, 1), skewness))
        return np.array(rows)

    def _estimate_group_variances(self, residuals: Floats, groups: Ints) -> tuple[Floats, float]:
        """Return the variance that a random effect of `groups` adds to each total (MINQUE), and its df."""
        moments, loadings = self._population.compute_group_moments(groups), self._loadings
        if moments.is_confounded:
            return np.zeros(loadings.shape[1]), 1.0
        residual_df, sum_of_squares = len(residuals) - len(loadings), residuals @ residuals
        variance, sums = sum_of_squares / residual_df, np.bincount(groups[self._population.sample], residuals)
        information = max(moments.square_trace - moments.trace**2 / residual_df, 1e-6)
        estimate = (sums @ sums - moments.trace * variance) / information
        # The mean of the estimate truncated at zero: a small sample cannot establish a zero variance.
        between = float(compute_truncated_mean(estimate, variance * np.sqrt(2 / information)))
        between = min(between, float(sum_of_squares / moments.trace))

        counts = self._population.targets @ build_membership(groups).T
        cross_terms = (counts @ moments.overlap).T
        unsampled_pairs = counts.power(2).sum(axis=1) - counts.sum(axis=1)
        # Sum, over pairs of units in one group, the product of their coefficients in the total's error.
        gram = moments.overlap.T @ moments.overlap
        pairs = (loadings * (gram @ loadings - loadings - 2 * cross_terms)).sum(axis=0) + unsampled_pairs
        return between * np.maximum(pairs, 0), moments.degrees_of_freedom
