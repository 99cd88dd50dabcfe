"""The methods text of design-based and small-area survey estimates."""

from collections.abc import Iterator

from adjustedwalk.estimation.messages import format_count
from adjustedwalk.estimation.survey.results import SurveyEstimates

from ..formatting import format_level, format_name, isolate_text, join_phrases
from ..survey import describe_design

_ADDED_TERMS = {
    "standard": "",
    "multilevel": ", with the mean residual of respondents in the same unit",
    "cn": ", with the covariates’ averages over each person’s ties",
    "ar": ", with the mean of a network autocorrelation model",
    "nd": ", with the mean residual of tied respondents",
}


def describe_weighted_survey(result: SurveyEstimates) -> Iterator[str]:
    details = result.details
    regression = "logistic" if details["family"] == "binomial" else "linear"
    yield (
        f"We estimated {format_name(result.get('mean').column)} from "
        f"{format_count(result.responses, 'response')} under the sampling design ({describe_design(result)})."
    )
    if details["estimator"] == "assisted":
        added = _ADDED_TERMS[result.model]
        if result.imputation == "calibration":
            added = ", with a sum over each respondent’s ties whose population total is known"
        yield (
            f"The estimator is generalized regression (Särndal et al., 1992) for all {result.size:,} people: "
            "the mean prediction of a working model, corrected by the respondents’ weighted mean residual. "
            f"That model is the weighted {regression} regression {isolate_text(result.formula)}{added}."
        )
        if details["requested_model"] == "auto" and len(result.comparison) > 1:
            yield f"It had the lowest BIC of {len(result.comparison)} working models."
    else:
        yield "Means are weighted means, and any totals are weighted sums (Särndal et al., 1992)."
        known = [f"the population’s size of {result.size:,}"] if result.size else []
        known += [f"the known mean of {format_name(term)}" for term in details["known_means"]]
        if known:
            yield f"The weights were linearly calibrated to {join_phrases(known)}."
        yield (
            f"The parameters are those of the weighted {regression} regression "
            f"{isolate_text(result.formula)}."
        )
    has_correction = details["has_population_correction"]
    yield (
        f"Standard errors are by Taylor linearization, {'with' if has_correction else 'without'} a finite "
        f"population correction. The {format_level(result.level)}s use Student’s t with Satterthwaite’s "
        "degrees of freedom, and allow for the leverage of heavily weighted "
        f"units{'' if details['binary'] else ' and for skewness'}."
    )


def describe_small_areas(result: SurveyEstimates) -> Iterator[str]:
    details = result.details
    is_logistic = details["family"] == "binomial"
    model = "a logistic model" if is_logistic else "the nested-error linear model (Battese et al., 1988)"
    has_context = any(parameter.name.startswith("around(") for parameter in result.parameters)
    yield (
        f"We estimated {format_name(result.get('mean').column)} in each {format_name(details['domain'])} "
        f"from {format_count(result.responses, 'response')}, by empirical best prediction under {model}, "
        "with the formula "
        f"{isolate_text(result.formula)}{', the covariates’ averages over ties' * has_context} and a random "
        f"intercept per domain. Its variance was estimated by {details['variance_method'].upper()}."
    )
    if details["estimator"] == "small_area":
        yield "The domains’ sizes and covariate means were taken as known."
    if details["weights"]:
        yield "The coefficients and the domains’ means use the sampling weights (You and Rao, 2002)."
    error = (
        "The random intercepts were integrated out by a Gaussian approximation."
        if is_logistic
        else "Standard errors are roots of the second-order mean squared error (Prasad and Rao, 1990)."
    )
    yield f"{error} The {format_level(result.level)}s use Student’s t, and hold on average over domains."
