"""AR and ND predictions from the sample covariance, in five solves.

The covariance determines only the weights, so approximating it leaves the predictor unbiased and its variance
exact.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from ...arrays import Floats
from ...regression.least_squares import fit_least_squares
from ..population import SurveyPopulation
from .likelihood import CovarianceLikelihood
from .series import InverseExpansion, solve_undirected

_MAX_EXACT_SIZE = 20_000
_COARSE_TOLERANCE = 1e-3


class CovariancePredictor:
    """Equivalent to `PrecisionPredictor`, at a cost that does not depend on the maximum degree."""

    def __init__(
        self,
        population: SurveyPopulation,
        likelihood: CovarianceLikelihood,
        response: Floats,
        strength: float,
        is_lag_model: bool,
    ) -> None:
        self._population, self._strength, self._lagged = population, strength, is_lag_model
        # Only the AR mean needs full accuracy; other errors are small relative to the standard error.
        self._coarse_expansion = (
            replace(likelihood.expansion, tolerance=_COARSE_TOLERANCE)
            if population.size > _MAX_EXACT_SIZE
            else likelihood.expansion
        )
        self._factor = likelihood.factorize_covariance(strength)
        self._design = likelihood.compute_mean_design(strength, is_lag_model)
        self.fit = fit_least_squares(
            solve_triangular(self._factor, np.column_stack([self._design, response]), lower=True)
        )

        residuals = self._solve_covariance(response[:, None] - self._design @ self.fit.coefficients[:, None])
        mean = population.design @ self.fit.coefficients
        right_hand_sides = np.hstack([population.unsampled, self._pad_to_population(residuals)])
        backward = self._solve_system(self._coarse_expansion, right_hand_sides, transposed=True)
        self._population_solutions = (
            backward[:, :1],
            self._solve_system(self._coarse_expansion, backward[:, :1]),
        )
        self.predictions: Floats = (
            self._solve_system(likelihood.expansion, backward[:, 1:] + mean[:, None])[:, 0]
            if is_lag_model
            else self._solve_system(self._coarse_expansion, backward[:, 1:])[:, 0] + mean
        )
        self.predictions[population.sample] = response

    def compute_influences(self) -> Iterator[Floats]:
        """Yield, per batch of totals, the derivative of the prediction error in each unit's error term."""
        population, (backward, forward) = self._population, self._population_solutions
        for index, target in enumerate(population.iterate_targets()):
            if index:
                backward = self._solve_system(self._coarse_expansion, target, transposed=True)
                forward = self._solve_system(self._coarse_expansion, backward)
            weights = self._solve_covariance(forward[population.sample])
            imbalance = (
                population.design.T @ (backward if self._lagged else target) - self._design.T @ weights
            )
            weights += self._solve_covariance(self._design @ (self.fit.unscaled_covariance @ imbalance))
            padded = self._pad_to_population(weights)
            yield self._solve_system(self._coarse_expansion, padded, transposed=True) - backward

    def _solve_system(self, expansion: InverseExpansion, columns: Floats, transposed: bool = False) -> Floats:
        ties = self._population.ties
        if expansion.chebyshev and ties.blocks is None and len(columns) > _MAX_EXACT_SIZE:
            return solve_undirected(ties, self._strength, columns, expansion.tolerance, transposed=transposed)
        return expansion.apply_inverse(
            ties.averaging.transposed if transposed else ties.averaging, self._strength, columns
        )

    def _solve_covariance(self, columns: Floats) -> Floats:
        return np.asarray(cho_solve((self._factor, True), columns, check_finite=False))

    def _pad_to_population(self, columns: Floats) -> Floats:
        padded = np.zeros((self._population.size, columns.shape[1]))
        padded[self._population.sample] = columns
        return padded
