"""The network models as working models of a generalized regression (GREG) estimator.

Each model supplies columns that are known for every member and do not depend on that member's own selection.
The estimator is then consistent under the design, and the model determines only its variance.
Imputed ties are the exception: they differ between respondents and others, so their assumption must hold.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtr

from ...arrays import Floats, Ints
from ...errors import NotEnoughDataError
from ...regression.least_squares import append_columns, find_independent_columns
from ..isolates import add_isolate_terms
from ..models.calibration import compute_control
from ..models.linear import build_contextual_design
from ..network_extent import BALANCE_SIGNIFICANCE, build_imbalance_error
from ..population import SurveyPopulation
from .estimators import WeightedRegression
from .variance import DomainVariance
lazy from ..models.series import InverseExpansion

_MAX_STRENGTH = 0.95
_MAX_ITERATIONS = 30


@dataclass(frozen=True, eq=False)
class WorkingModel:
    design: Floats
    """Shape (units, terms), spanning the constant."""
    names: tuple[str, ...]
    control: tuple[Floats, float] | None = None
    """A further column that is known for respondents only, and its population total."""
    strength: float | None = None
    """For AR, the lambda from which the coefficient named "lambda" is the Gauss-Newton step."""
    averaged: Floats | None = None
    """Shape (units,): the values whose tie average enters the mean."""


class WorkingModels:
    """Builds the working models of one population.

    Args:
        population: Everyone's covariates and ties.
        response: In the order of `population.sample`.
        variance: The respondents' design.
        clusters: Everyone's first-stage unit, or None if the table does not give it.
    """

    def __init__(
        self, population: SurveyPopulation, response: Floats, variance: DomainVariance, clusters: Ints | None
    ) -> None:
        self._population = population.add_terms(np.ones((population.size, 1)), ("Intercept",))
        self._response, self._variance, self._clusters = response, variance, clusters
        self._is_clustered = clusters is None or clusters.max() + 1 < population.size
        self._with_isolates = add_isolate_terms(self._population)

    def build_model(self, model: str) -> WorkingModel:
        """Return the working model. Raises `NotEnoughDataError` if it adds nothing to the standard model."""
        standard = WorkingModel(self._population.design, self._population.terms)
        match model:
            case "standard":
                return standard
            case "multilevel":
                extended = standard
                for name, units in self._population.levels:
                    extended = self._add_residual_average(extended, f"residual({name})", units)
                return self._require_added_terms(extended, standard, "share a unit of `levels`")
            case "nd":
                extended = self._add_residual_average(standard, "around(residual)", None)
                return self._require_added_terms(extended, standard, "are tied")
        context, design, names, _ = build_contextual_design(self._with_isolates)
        effect = context @ self._fit_regression(design, names).coefficients[-context.shape[1] :]
        if self._population.is_network_complete:
            working = (
                WorkingModel(design, names, averaged=effect) if model == "cn" else self._fit_autocorrelation()
            )
        else:
            control = compute_control(self._with_isolates, effect, downweight_hubs=not self._is_clustered)
            working = replace(standard, control=control)
        return working if model == "cn" else self._add_residual_average(working, "around(residual)", None)

    def check_tie_balance(self) -> None:
        """Refuse undirected `ss+sr` ties whose weighted covariate differences do not sum to zero."""
        population, sample = self._population, self._variance.sample
        without_degrees = replace(population, known=replace(population.network, degrees=None))
        degrees_of_freedom = max(len(sample.stages[0].strata) - len(sample.stages[0].counts), 1)
        context, names = population.contextual
        for name, values in zip(names, context.T, strict=True):
            control, _ = compute_control(without_degrees, values, downweight_hubs=not self._is_clustered)
            influence = sample.weights * control
            se = self._variance.compute_variances(influence)[0] ** 0.5
            if se > 1e-9 * np.abs(influence).sum() and (
                2 * stdtr(degrees_of_freedom, -abs(influence.sum()) / se) < BALANCE_SIGNIFICANCE / len(names)
            ):
                raise build_imbalance_error(name, float(influence.sum()))

    def _fit_regression(self, design: Floats, names: tuple[str, ...]) -> WeightedRegression:
        weights = self._variance.sample.weights
        return WeightedRegression(design[self._population.sample], names, self._response, weights, "gaussian")

    def _fit_autocorrelation(self) -> WorkingModel:
        """Fit the mean D^-1 X beta by weighted Gauss-Newton. The columns are its Jacobian."""
        population = self._with_isolates
        averaging, names = population.ties.averaging, (*population.terms, "lambda")
        expansion = InverseExpansion(chebyshev=not population.network.directed, tolerance=1e-6)
        strength, filtered = 0.0, population.design
        for iteration in range(_MAX_ITERATIONS):
            mean = filtered @ self._fit_regression(filtered, population.terms).coefficients
            slope = expansion.apply_inverse(averaging, strength, averaging @ mean[:, None])
            jacobian = np.hstack([filtered, slope])
            if len(find_independent_columns(jacobian[population.sample])) < len(names):
                message = (
                    "The ar model requires a covariate whose tie average is not collinear with the formula."
                )
                raise NotEnoughDataError(message, code="missing_context", parameter="formula")
            step = self._fit_regression(jacobian, names).coefficients[-1]
            # Halving the distance to the bound prevents overshooting where the mean is strongly nonlinear.
            step = np.clip(step, (-_MAX_STRENGTH - strength) / 2, (_MAX_STRENGTH - strength) / 2)
            if abs(step) < 1e-3 or iteration == _MAX_ITERATIONS - 1:
                break
            strength += float(step)
            filtered = expansion.apply_inverse(averaging, strength, population.design)
        # Without isolates the filtered intercept is constant, up to rounding error.
        for column in jacobian.T:
            if np.ptp(column) < 1e-9 * abs(column[0]):
                column[:] = column[0]
        return WorkingModel(jacobian, names, strength=strength, averaged=strength * mean)

    def _add_residual_average(self, working: WorkingModel, name: str, units: Ints | None) -> WorkingModel:
        """Add the mean residual of the respondents in other clusters who share `units` or, if None, a tie."""
        if (clusters := self._clusters) is None:
            return working
        population = self._population
        values = np.zeros((population.size, 2))
        values[population.sample, 0] = self._fit_regression(working.design, working.names).residuals
        values[population.sample, 1] = 1
        if units is None:
            ties = population.network.ties[:, population.sample].tocoo()
            strengths = (
                ties.data / ties.data.mean() * (clusters[ties.row] != clusters[population.sample][ties.col])
            )
            sums = csr_array((strengths, (ties.row, ties.col)), shape=ties.shape) @ values[population.sample]
        else:
            cells = np.unique(units * population.size + clusters, return_inverse=True)[1]
            sums = np.column_stack(
                [np.bincount(units, value)[units] - np.bincount(cells, value)[cells] for value in values.T]
            )
        # The prior mean of zero counts as one respondent, which also defines the average of none.
        column = sums[:, :1] / (sums[:, 1:] + 1)
        design, names = append_columns(working.design, working.names, column, (name,), population.sample)
        # Leaving out a member's own residual induces a negative slope, which predicts nothing for others.
        if names == working.names or self._fit_regression(design, names).coefficients[-1] <= 0:
            return working
        return replace(working, design=design, names=names)

    def _require_added_terms(
        self, extended: WorkingModel, standard: WorkingModel, relation: str
    ) -> WorkingModel:
        if extended is standard:
            cause = (
                "It requires `clusters` in every row."
                if self._clusters is None
                else f"Respondents who {relation} have no correlated residuals across sampling units."
            )
            raise NotEnoughDataError(cause, code="no_residual_correlation", parameter="model")
        return extended
