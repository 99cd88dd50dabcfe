"""The result of fitting one survey model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, stdtrit

from ...arrays import Floats
from ...results import Caveat
from ..results import Parameter


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit:
    """A fitted model. Arrays of totals hold the population first, then each domain."""

    model: str
    parameters: tuple[Parameter, ...]
    predictions: Floats
    """Shape (units,). A respondent's prediction is the response."""
    residuals: Floats
    """Shape (responses,): the errors that the model treats as independent."""
    totals: Floats
    plug_in_variances: Floats
    """Variances that treat the imputed ties and the variance parameters as known."""
    variances: Floats
    degrees_of_freedom: int
    """The number of responses minus the number of parameters."""
    log_likelihood: float
    variance_degrees_of_freedom: Floats | float = np.inf
    """Satterthwaite degrees of freedom of `variances`."""
    skewness: Floats | float = 0.0
    """Skewness of the estimator of each total."""
    family: str = "gaussian"
    warnings: tuple[Caveat, ...] = ()

    @property
    def interval_degrees_of_freedom(self) -> Floats:
        return np.full(len(self.totals), float(self.degrees_of_freedom)).clip(
            max=self.variance_degrees_of_freedom
        )

    def compute_margins(self, level: float = 0.95) -> Floats:
        """Return the half-width of each total's symmetric t interval."""
        return np.asarray(
            stdtrit(self.interval_degrees_of_freedom, (1 + level) / 2) * np.sqrt(self.variances)
        )


def build_parameters(
    model: str, names: Sequence[str], values: Floats, variances: Floats
) -> tuple[Parameter, ...]:
    """Return named estimates. A NaN variance gives no standard error."""
    return tuple(
        Parameter(model, name, float(value), None if np.isnan(variance) else float(variance) ** 0.5)
        for name, value, variance in zip(names, values, variances, strict=True)
    )


def compute_truncated_mean(estimate: Floats, se: Floats) -> Floats:
    """Return the mean of a normal distribution truncated at zero: a variance's posterior mean."""
    return np.asarray(estimate + se * np.sqrt(2 / np.pi) / erfcx(-estimate / se / np.sqrt(2)))
