"""Nested random intercepts, such as districts within wards, fitted by maximum likelihood."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.sparse.linalg import splu

from ...arrays import Floats, Ints
from ...regression.least_squares import fit_least_squares
from ...results import Caveat
from ..population import SurveyPopulation
from .fit import Fit, build_parameters

_MAX_VARIANCE_RATIO = 1e8
_BATCH_SIZE = 64
_OPTIMIZER_SETTINGS: dict[str, Any] = {
    "method": "L-BFGS-B",
    "jac": "3-point",
    "options": {"ftol": 1e-14, "gtol": 1e-7},
}


class MixedModelEquations:
    """Henderson's equations at given ratios of each level's variance to the residual variance."""

    def __init__(self, population: SurveyPopulation, response: Floats) -> None:
        self.population, self.response = population, response
        rows = np.arange(population.size)
        # With the smallest units first, nested levels factorize without fill-in.
        units = [csr_array((np.ones(len(rows)), (rows, unit))) for _, unit in population.levels]
        self.level = np.repeat(np.arange(len(units)), [unit.shape[1] for unit in units])[::-1]
        self.membership = sparse.hstack(units, format="csr")[:, ::-1]
        self.set_weights(response, np.ones(len(response)))

    def set_weights(self, response: Floats, weights: Floats) -> None:
        """Use `response` with the precisions `weights`, as in an iteration of a logistic fit."""
        roots, sample = np.sqrt(weights)[:, None], self.population.sample
        self.sampled = csr_array(self.membership[sample].multiply(roots))
        self.counts = (self.sampled.T @ self.sampled).tocsc()
        self.data = np.column_stack([self.population.design[sample], response]) * roots

    def solve_equations(self, ratios: Floats) -> None:
        self.roots = np.sqrt(ratios)[self.level, None]
        scaling = sparse.diags_array(self.roots[:, 0])
        equations = (scaling @ self.counts @ scaling + sparse.eye_array(len(self.level))).tocsc()
        self.factor = splu(equations, permc_spec="NATURAL", diag_pivot_thresh=0)
        standardized = self.factor.solve(self.roots * (self.sampled.T @ self.data))
        self._standardized, self.effects = standardized, self.roots * standardized
        self.fit = fit_least_squares(np.vstack([self.data - self.sampled @ self.effects, standardized]))
        self.log_determinant = float(np.log(self.factor.U.diagonal()).sum())

    def compute_log_likelihood(self, ratios: Floats, restricted: bool = False) -> float:
        self.solve_equations(ratios)
        count, log_determinant = len(self.response), self.log_determinant
        if restricted:
            count -= len(self.fit.coefficients)
            log_determinant -= np.linalg.slogdet(self.fit.unscaled_covariance)[1]
        return self.fit.compute_log_likelihood(count, log_determinant)

    def estimate_ratios(self, restricted: bool) -> Floats:
        """Return the variance ratios by ML or, if `restricted`, by REML."""
        start = np.full(len(self.population.levels), np.expm1(0.3))
        return _minimize_loss(
            lambda ratios: -self.compute_log_likelihood(ratios, restricted), start, _MAX_VARIANCE_RATIO
        )

    def estimate_variances(self, start: Floats, maximum: float) -> Floats:
        """Return the levels' variances by REML, for a known residual variance of 1."""

        def compute_loss(variances: Floats) -> float:
            self.solve_equations(variances)
            fixed_term = np.linalg.slogdet(self.fit.unscaled_covariance)[1]
            return float(self.fit.residual_sum_of_squares + self.log_determinant - fixed_term)

        return _minimize_loss(compute_loss, start, maximum)

    def compute_effect_penalty(self) -> float:
        """Return the sum of the squared standardized random effects."""
        return float(np.square(self._standardized @ np.append(-self.fit.coefficients, 1)).sum())

    def compute_total_variances(self, ratios: Floats, slopes: Floats | None = None) -> Floats:
        """Return each total's mean squared error in units of the residual variance.

        For a logistic model, `slopes` holds each unit's p(1 - p).
        """
        self.solve_equations(ratios)
        targets = self.population.targets
        targets = targets if slopes is None else csr_array(targets.multiply(slopes))
        by_unit = targets @ self.membership
        imbalance = targets @ self.population.design - by_unit @ self.effects[:, :-1]
        variances = targets.sum(axis=1) + (imbalance @ self.fit.unscaled_covariance * imbalance).sum(axis=1)
        for start in range(0, len(variances), _BATCH_SIZE):
            batch = self.roots * by_unit[start : start + _BATCH_SIZE].toarray().T
            variances[start : start + _BATCH_SIZE] += (batch * self.factor.solve(batch)).sum(axis=0)
        return np.asarray(variances)

    def compute_fitted_values(self, rows: Ints | None = None) -> Floats:
        coefficients, design, membership = self.fit.coefficients, self.population.design, self.membership
        if rows is not None:
            design, membership = design[rows], membership[rows]
        return np.asarray(design @ coefficients + membership @ (self.effects @ np.append(-coefficients, 1)))

    def predict_responses(self) -> Floats:
        predictions = self.compute_fitted_values()
        predictions[self.population.sample] = self.response
        return predictions


def _minimize_loss(compute_loss: Callable[[Floats], float], start: Floats, maximum: float) -> Floats:
    def compute_log_scale_loss(log_ratios: Floats) -> float:
        return compute_loss(np.expm1(log_ratios))

    # On the log1p scale, small ratios can reach zero and large ones stay well conditioned.
    solution = minimize(
        compute_log_scale_loss,
        np.log1p(start),
        bounds=[(0, np.log1p(maximum))] * len(start),
        **_OPTIMIZER_SETTINGS,
    )
    return np.asarray(np.expm1(solution.x))


def fit_multilevel(population: SurveyPopulation, response: Floats) -> Fit:
    names = [name for name, _ in population.levels]
    model, count = MixedModelEquations(population, response), len(response)
    ratios = model.estimate_ratios(restricted=False)
    covariance, total_slopes, variance_slopes, warnings = _compute_ratio_uncertainty(model, ratios, names)

    degrees_of_freedom = count - len(population.terms) - len(names)
    # ML underestimates the variance between few units, so the intervals use REML where it is larger.
    reml_ratios = model.estimate_ratios(restricted=True)
    reml_errors = model.compute_total_variances(reml_ratios)
    reml_variances = reml_errors * model.fit.residual_sum_of_squares / degrees_of_freedom
    # Satterthwaite: each level's share of the variance has that level's degrees of freedom.
    inverse_df = np.zeros(len(reml_errors))
    for index, (_, units) in enumerate(population.levels):
        remaining = model.compute_total_variances(np.where(np.arange(len(names)) == index, 0, reml_ratios))
        share = (reml_errors - remaining) / np.maximum(reml_errors, 1e-300)
        inverse_df += share**2 / population.compute_group_moments(units).degrees_of_freedom

    log_likelihood = model.compute_log_likelihood(ratios)
    fit, predictions = model.fit, model.predict_responses()
    variance = fit.residual_sum_of_squares / count
    plug_in = fit.residual_sum_of_squares / degrees_of_freedom * model.compute_total_variances(ratios)
    components = variance * np.append(1, ratios)
    component_variances = 2 * components**2 / count + ((covariance @ variance_slopes) * variance_slopes).sum(
        axis=0
    )
    component_variances[1:][covariance.diagonal() == 0] = np.nan
    return Fit(
        model="multilevel",
        parameters=build_parameters(
            "multilevel",
            [*population.terms, "sigma2", *(f"variance({name})" for name in names)],
            np.append(fit.coefficients, components),
            np.append(variance * fit.unscaled_covariance.diagonal(), component_variances),
        ),
        predictions=predictions,
        residuals=response - model.compute_fitted_values(population.sample),
        totals=population.compute_totals(predictions),
        plug_in_variances=plug_in,
        variance_degrees_of_freedom=1 / np.maximum(inverse_df, 1e-300),
        variances=np.maximum(plug_in, reml_variances)
        + 2 * ((covariance @ total_slopes) * total_slopes).sum(axis=0),
        degrees_of_freedom=degrees_of_freedom,
        log_likelihood=log_likelihood,
        warnings=tuple(warnings),
    )


def _compute_ratio_uncertainty(
    model: MixedModelEquations, ratios: Floats, names: list[str]
) -> tuple[Floats, Floats, Floats, list[Caveat]]:
    """Return the ratios' covariance, the gradients of totals and variance components, and warnings."""
    is_interior = (ratios > 1e-6) & (ratios < _MAX_VARIANCE_RATIO / 2)
    steps = np.diag(1e-2 * ratios)[is_interior]
    sizes = steps.sum(axis=1)
    information = np.array(
        [
            [
                sum(
                    -a * b * model.compute_log_likelihood(ratios + a * first_step + b * second_step)
                    for a in (-1, 1)
                    for b in (-1, 1)
                )
            ]
            for first_step in steps
            for second_step in steps
        ]
    ).reshape(len(steps), len(steps)) / (4 * np.outer(sizes, sizes))
    warnings = [
        Caveat(
            "parameter_on_bound",
            f"The variance between units of {name!r} is on its bound. Do not interpret it.",
        )
        for name, interior in zip(names, is_interior, strict=True)
        if not interior
    ]
    covariance = np.zeros((len(ratios), len(ratios)))
    if (np.linalg.eigvalsh(information * np.outer(sizes, sizes)) > 1e-10).all():
        covariance[np.ix_(is_interior, is_interior)] = np.linalg.inv(information)
    else:
        message = "The variance components are not separately identified. Use fewer `levels`."
        warnings.append(Caveat("flat_likelihood", message))

    def compute_outcomes(values: Floats) -> Floats:
        model.solve_equations(values)
        components = model.fit.residual_sum_of_squares / len(model.response) * np.append(1, values)
        return np.append(components, model.population.compute_totals(model.predict_responses()))

    slopes = np.zeros((len(ratios), len(compute_outcomes(ratios))))
    for index, step, size in zip(np.flatnonzero(is_interior), steps, sizes, strict=True):
        slopes[index] = (compute_outcomes(ratios + step) - compute_outcomes(ratios - step)) / (2 * size)
    return covariance, slopes[:, len(ratios) + 1 :], slopes[:, : len(ratios) + 1], warnings
