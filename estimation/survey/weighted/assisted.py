"""GREG estimates for a table with a row for everyone, under the working model with the lowest BIC."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats, Ints
from ...errors import InputError, NotEnoughDataError
from ...regression.least_squares import find_independent_columns
from ...results import Caveat
from ..imputation.variance import compute_imputation_variances
from ..isolates import add_isolate_terms, compute_isolate_variances
from ..models.logistic import shrink_response
from ..population import SurveyPopulation, build_membership
from ..results import Parameter
from .estimators import CalibratedEstimator, WeightedRegression
from .variance import DomainEstimates, DomainVariance
from .working_models import WorkingModel, WorkingModels


@dataclass(frozen=True, kw_only=True, eq=False)
class AssistedFit:
    model: str
    working: WorkingModel
    regression: WeightedRegression
    fitted: Floats
    """Shape (units,)."""
    mean: DomainEstimates
    added_variances: Floats
    """What imputed ties and unsampled isolates add to the variance of the mean, then of each domain's."""
    bic: float
    parameters: tuple[Parameter, ...]

    def estimate_domain_means(self, variance: DomainVariance, domains: Ints, sample: Ints) -> DomainEstimates:
        """Return each domain's mean prediction plus its respondents' weighted mean residual."""
        regression, weights, sizes = self.regression, variance.sample.weights, np.bincount(domains)
        shares = weights / variance.sum_by_domain(weights)[variance.domains]
        mean_residuals = variance.sum_by_domain(shares * regression.residuals)
        imbalance = 1 / sizes[domains]
        imbalance[sample] -= shares
        slopes = self.working.design * (imbalance * regression.family.variance(self.fitted))[:, None]
        means = variance.build_estimates(
            np.bincount(domains, self.fitted) / sizes + mean_residuals,
            shares * (regression.residuals - mean_residuals[variance.domains]),
            np.maximum(shares, regression.leverage),
            (regression.influence, build_membership(domains) @ slopes),
        )
        return replace(means, variances=means.variances + self.added_variances[1:])


def fit_assisted_models(
    population: SurveyPopulation,
    response: Floats,
    variance: DomainVariance,
    clusters: Ints | None,
    model: str,
) -> tuple[AssistedFit, list[AssistedFit], list[Caveat]]:
    """Return the reported fit, all fits with the standard model first, and warnings."""
    known, builder, warnings = population.known, WorkingModels(population, response, variance, clusters), []
    supported = ["standard", *(["multilevel"] if population.levels else [])]
    if known and (population.is_network_complete or (known.extent == "ss+sr" and not known.directed)):
        supported += ["cn"] if population.family == "binomial" else ["cn", "ar", "nd"]
        if known.extent == "ss+sr" and not known.directed and model not in ("standard", "multilevel"):
            builder.check_tie_balance()
    elif known:
        message = (
            "The network was ignored: with weights, it must hold all ties of every respondent, undirected."
        )
        warnings.append(Caveat("network_ignored", message))
    if model not in ("auto", *supported) and (known is None or model == "multilevel"):
        parameter = "levels" if model == "multilevel" else "edges"
        code = "missing_levels" if model == "multilevel" else "missing_ties"
        raise InputError(f"The {model} model requires `{parameter}`.", code=code, parameter=parameter)
    fits = []
    for name in supported if model == "auto" else [name for name in supported if name in ("standard", model)]:
        try:
            fits.append(_fit_working_model(name, builder.build_model(name), population, response, variance))
        except NotEnoughDataError as error:
            if name == "standard":
                raise
            if model != "auto" or error.code != "no_residual_correlation":
                warnings.append(Caveat("model_left_out", f"The {name} model was not used. {error}"))
    return min(fits, key=lambda fit: fit.bic) if model == "auto" else fits[-1], fits, warnings


def _compute_imputation_variances(working: WorkingModel, population: SurveyPopulation) -> Floats | float:
    """Return the variance that the nonrespondents' imputed ties add to each total."""
    if population.fill is None or working.averaged is None:
        return 0.0
    # Under AR, the indirect effects reach respondents too, so the residual correction removes them.
    return np.concatenate(
        [
            compute_imputation_variances(population, each, working.averaged)
            for each in population.iterate_targets()
        ]
    )


def _fit_working_model(
    model: str,
    working: WorkingModel,
    population: SurveyPopulation,
    response: Floats,
    variance: DomainVariance,
) -> AssistedFit:
    family = population.family
    weights, matrix = variance.sample.weights, working.design[population.sample]
    shares = weights / weights.sum()
    shrunk = shrink_response(response, weights) if family == "binomial" else None
    regression = WeightedRegression(matrix, working.names, response, weights, family, shrunk)
    fitted, means = regression.predict_means(working.design), working.design.mean(axis=0)
    if working.control is not None:
        matrix = np.column_stack([matrix, working.control[0]])
        means = np.append(means, working.control[1] / population.size)
    # One column is dropped for the intercept, which `size` calibrates.
    centered = matrix - shares @ matrix
    varying = np.flatnonzero(np.ptp(matrix, axis=0))
    kept = varying[find_independent_columns(centered[:, varying])]
    estimator = CalibratedEstimator(weights, population.size, (matrix[:, kept], means[kept]))
    correction = estimator.estimate_means(variance, regression.residuals)
    if family == "binomial":
        # Near separation the residuals understate the error, so the model's variance is a floor.
        variances = regression.family.variance(fitted[population.sample])
        expected = float(shares**2 @ variances)
        ratio = expected / float(np.square(shares * regression.residuals).sum())
        # Satterthwaite: a squared Bernoulli residual with mean v has the variance v(1 - 4v).
        df = 2 * expected**2 / float(shares**4 @ (variances * (1 - 4 * variances)) + 1e-300)
        correction = replace(
            correction,
            inflation=correction.inflation * max(ratio, 1),
            degrees_of_freedom=np.minimum(correction.degrees_of_freedom, max(df, 1)),
        )

    # The BIC of the pseudo-likelihood, scaled to Kish's effective sample size (Lumley and Scott, 2015).
    count = 1 / (shares @ shares)
    deviance = np.log(shares @ estimator.compute_residuals(regression.residuals) ** 2 + 1e-300)
    if family == "binomial":
        deviance -= np.log(shares @ regression.residuals**2) + 2 * shares @ np.log1p(
            -np.abs(regression.residuals)
        )
    parameters = tuple(
        replace(parameter, value=parameter.value + working.strength)
        if parameter.name == "lambda" and working.strength is not None
        else parameter
        for parameter in regression.iterate_parameters(model, variance)
    )
    added = compute_isolate_variances(model, add_isolate_terms(population), response, working.strength or 0.0)
    added += _compute_imputation_variances(working, population)
    added /= population.unit_counts**2
    return AssistedFit(
        model=model,
        working=working,
        regression=regression,
        fitted=fitted,
        mean=replace(
            correction, values=correction.values + fitted.mean(), variances=correction.variances + added[0]
        ),
        added_variances=added,
        bic=float(count * deviance + matrix.shape[1] * np.log(count)),
        parameters=parameters,
    )
