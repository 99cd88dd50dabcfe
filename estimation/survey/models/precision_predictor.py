"""The best linear unbiased predictor under D y = design @ coefficients + independent errors.

D = I - strength * W is sparse, so one iterative solve with D'D predicts the missing responses. A strength of
zero gives the standard and contextual models.
"""

from collections.abc import Iterator

import numpy as np

from ...arrays import Floats
from ...errors import NotEnoughDataError
from ...regression.least_squares import fit_least_squares
from ..population import SurveyPopulation

_MAX_ITERATIONS = 5000


class PrecisionPredictor:
    """The fit at a fixed strength, which applies to y (AR) if `is_lag_model`, else to the errors (ND)."""

    def __init__(
        self,
        population: SurveyPopulation,
        design: Floats,
        response: Floats,
        strength: float = 0.0,
        is_lag_model: bool = False,
    ) -> None:
        self._population, self._strength = population, strength
        observed = np.zeros(population.size)
        observed[population.sample] = response
        data = np.column_stack(
            [design if is_lag_model else self._apply_filter(design), self._apply_filter(observed)]
        )
        # The population total shares this solve.
        right_hand_sides = np.column_stack([self._apply_filter(data, transposed=True), population.unsampled])
        solved = self._solve_system(right_hand_sides)
        self._prediction_design, self._population_solution = solved[:, :-2], solved[:, -1:]
        self._whitened = data - self._apply_filter(solved[:, :-1])
        self.fit = fit_least_squares(self._whitened if strength else self._whitened[population.sample])
        self.predictions: Floats = observed - solved[:, -2] + self._prediction_design @ self.fit.coefficients

    def compute_influences(self) -> Iterator[Floats]:
        """Yield, per batch of totals, the derivative of the prediction error in each unit's error term."""
        for index, target in enumerate(self._population.iterate_targets()):
            solved = self._solve_system(target) if index else self._population_solution
            coefficient_influence = self._whitened[:, :-1] @ (
                self.fit.unscaled_covariance @ (self._prediction_design.T @ target)
            )
            yield coefficient_influence - self._apply_filter(solved)

    def _apply_filter(self, columns: Floats, transposed: bool = False) -> Floats:
        if not self._strength:
            return columns
        averaging = self._population.ties.averaging
        product = (averaging.transposed if transposed else averaging) @ columns
        product *= -self._strength
        product += columns
        return product

    def _solve_system(self, right_hand_sides: Floats) -> Floats:
        """Solve the unsampled block of D'D for all columns by conjugate gradients."""
        unsampled = self._population.unsampled
        residual = right_hand_sides * unsampled
        if not self._strength or not unsampled.any():
            return residual
        explicit = self._population.ties.averaging.explicit
        column_squares = np.bincount(explicit.indices, explicit.data**2, minlength=len(unsampled))
        # Jacobi preconditioning keeps hubs from slowing convergence.
        scale = unsampled / np.sqrt(1 + self._strength**2 * column_squares[:, None])
        scale = np.repeat(scale, right_hand_sides.shape[1], axis=1)
        residual *= scale
        solution, direction = np.zeros_like(residual), residual.copy()
        squares = np.einsum("ij,ij->j", residual, residual)
        threshold = squares * (1e-24 if len(unsampled) < 1000 else 1e-14)
        for _ in range(_MAX_ITERATIONS):
            if (squares <= threshold).all():
                return solution * scale
            image = self._apply_filter(self._apply_filter(direction * scale), transposed=True)
            image *= scale
            step = squares / np.maximum(np.einsum("ij,ij->j", direction, image), 1e-300)
            solution += step * direction
            image *= step
            residual -= image
            previous_squares, squares = squares, np.einsum("ij,ij->j", residual, residual)
            direction *= squares / np.maximum(previous_squares, 1e-300)
            direction += residual
        raise NotEnoughDataError(
            f'Conjugate gradients did not converge at lambda = {self._strength:.3f}. Use `model="cn"`.',
            code="not_converged",
        )
