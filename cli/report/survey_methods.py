"""The methods section of a survey's report."""

from collections.abc import Iterator
from itertools import chain

from adjustedwalk.estimation.designs.random_walk.weights import BATCH_COUNT
from adjustedwalk.estimation.messages import format_count
from adjustedwalk.estimation.survey.results import SurveyEstimates
from adjustedwalk.estimation.version import __version__

from ..formatting import capitalize_first, format_level, format_name, isolate_text, join_phrases
from .document import Section
from .population import format_population
from .references import build_methods_section
from .survey_designs import describe_small_areas, describe_weighted_survey

MODEL_NAMES = {
    "standard": "standard",
    "multilevel": "multilevel",
    "cn": "contextual",
    "ar": "autocorrelation",
    "nd": "disturbance",
}
_DESCRIPTIONS = {
    "standard": "a linear regression with independent errors",
    "multilevel": "a multilevel model with nested random intercepts",
    "cn": "a contextual model that adds the covariates’ averages over each person’s ties",
    "ar": "a network autocorrelation model in which a response depends on those of the person’s ties",
    "nd": "a network disturbance model in which errors are correlated across ties",
}
_EXTENTS = {
    None: "No ties were used.",
    "full": "The whole network was known.",
    "ss": "Only the ties between respondents were known.",
    "ss+sr": "Only the respondents’ ties were known.",
}
_IMPUTATIONS = {
    "density": "the observed density",
    "logistic": "a logistic model of ties on the covariates",
    "known-degrees": "everyone’s known degree",
    "predicted-degrees": "degrees predicted from the covariates",
    "ergm": "the change statistics of a fitted exponential random graph model",
    "mcmc": "draws from a fitted exponential random graph model, given the known ties",
}


def build_survey_methods(result: SurveyEstimates) -> Section:
    if "variable" in result.details:
        sentences = _describe_label_survey(result)
    elif result.is_crawl:
        sentences = _describe_crawl_survey(result)
    elif "variance_method" in result.details:
        sentences = describe_small_areas(result)
    elif result.details["estimator"] == "predictive":
        sentences = _describe_table_survey(result)
    else:
        sentences = chain(describe_weighted_survey(result), _describe_imputation(result))
    wilson = " As the response is 0 or 1, they take Wilson’s form." * result.details["binary"]
    if "variance_method" in result.details and result.details["family"] == "binomial":
        wilson = " As the response is 0 or 1, the domains’ intervals are those of a beta distribution."
    return build_methods_section(
        [f"{' '.join(sentences)}{wilson} The analysis used adjustedwalk {__version__}."],
        list(_list_settings(result)),
    )


def _describe_imputation(result: SurveyEstimates) -> Iterator[str]:
    if result.imputation in _IMPUTATIONS:
        seed = f" (seed {result.details['seed']})" if result.imputation in ("ergm", "mcmc") else ""
        yield f"The unknown ties were imputed from {_IMPUTATIONS[result.imputation]}{seed}."


def _describe_table_survey(result: SurveyEstimates) -> Iterator[str]:
    is_logistic, descriptions = result.details["family"] == "binomial", dict(_DESCRIPTIONS)
    predictor = "an empirical best linear unbiased prediction of the others"
    if is_logistic:
        predictor, descriptions["standard"] = "the others’ predicted probabilities", "a logistic regression"
    yield (
        f"We estimated the total and the mean of {format_name(result.get('mean').column)} for "
        f"{result.size:,} people from {format_count(result.responses, 'response')}, by adding to the "
        f"observed responses {predictor} (Suesse and "
        f"Chambers, 2018), with the formula {isolate_text(result.formula)}."
    )
    if (domain := result.details["domain"]) and any(
        parameter.name.startswith(f"{domain}[") for parameter in result.parameters
    ):
        yield f"Each value of {format_name(domain)} had its own intercept."
    yield _EXTENTS[result.network]
    if any(parameter.name in ("no ties", "around(Intercept)") for parameter in result.parameters):
        yield "In the network models, people without ties had their own intercept."
    if result.imputation == "calibration":
        yield (
            "The other people’s averages over their ties were estimated from the sample, with no model of "
            "the network."
        )
    yield from _describe_imputation(result)
    if result.model == "auto":
        models = "; ".join(
            f"{descriptions[row.model]} (weight {row.weight:.2f})"
            for row in result.comparison
            if row.weight > 0
        )
        yield (
            "We fitted these models by maximum likelihood, and averaged their predictions with weights "
            f"from the BIC: {models}."
        )
    else:
        yield f"We fitted {descriptions[result.model]}, by maximum likelihood."
    if is_logistic:
        yield (
            "Each model is on the logit scale, with a prior worth one observation that keeps its "
            "coefficients finite."
        )
    sources = ["the prediction error", *["unequal residual variances"] * (not is_logistic)]
    sources += ["skewness"] * (not result.details["binary"])
    sources += ["shared errors within groups"] * bool(domain or result.details["levels"])
    sources += ["the uncertainty of the unknown ties"] * bool(result.imputation)
    sources += ["the disagreement between the models"] * (result.model == "auto")
    yield f"The {format_level(result.level)}s use Student’s t, and allow for {join_phrases(sources)}."


def _describe_walk_sample(result: SurveyEstimates) -> Iterator[str]:
    details, diagnostics = result.details, result.details["diagnostics"]
    yield (
        f"We studied {format_population(result)}, through a random walk of "
        f"{format_count(details['crawl']['steps'], 'step')} in "
        f"{format_count(diagnostics['chains'], 'chain')}, with a burn-in of "
        f"{format_count(diagnostics['burn_in'], 'move')} a chain. Of the {details['accounts']:,} visited "
        f"accounts, {result.responses:,} had a value of {format_name(result.get('mean').column)} and carried "
        "weight. Each visit was weighted by the inverse of the length of the account’s list (Volz and "
        "Heckathorn, 2008)."
    )


def _describe_uniform_sample(result: SurveyEstimates) -> Iterator[str]:
    yield (
        f"We studied {format_population(result)}, through a uniform sample from a frame. Of the "
        f"{result.details['accounts']:,} sampled accounts, which have equal weights, {result.responses:,} "
        f"had a value of {format_name(result.get('mean').column)}."
    )


def _describe_recruitment_sample(result: SurveyEstimates) -> Iterator[str]:
    diagnostics = result.details["diagnostics"]
    source = "Volz and Heckathorn, 2008" if diagnostics["estimator"] == "RDS-II" else "Gile, 2011"
    yield (
        f"We studied {format_population(result)}, through a respondent-driven sample from "
        f"{format_count(diagnostics['seeds'], 'seed')}, with {diagnostics['estimator']} weights ({source}). "
        f"Of its {result.details['accounts']:,} people, {result.responses:,} had a value of "
        f"{format_name(result.get('mean').column)}."
    )


def _describe_crawl_survey(result: SurveyEstimates) -> Iterator[str]:
    jackknife = "a jackknife that leaves out {} at a time".format
    describe_sample, length, variance_method = {
        "walk": (
            _describe_walk_sample,
            "that length",
            jackknife(f"one of {BATCH_COUNT} consecutive stretches of the walk"),
        ),
        "uniform": (_describe_uniform_sample, "the degree where known", jackknife("a part of the sample")),
        "recruitment": (
            _describe_recruitment_sample,
            "the reported degree",
            "the tree bootstrap (Baraff et al., 2016)",
        ),
    }[str(result.network)]
    yield from describe_sample(result)
    context = " and the covariates’ averages over each account’s list (Suesse and Chambers, 2018)"
    yield (
        f"A working model, fitted by weighted least squares, added to {isolate_text(result.formula)} the "
        f"logarithm of {length}{context * (result.model == 'cn')}. The estimate is the weighted mean of "
        "its predictions for all sampled accounts, corrected by the respondents’ weighted mean residual "
        "(Särndal et al., 1992). The standard model’s coefficients are those of the formula alone, from the "
        "weighted regression of these predictions on its terms."
    )
    if names := result.details.get("label_domains"):
        yield (
            f"Membership in the groups of {join_phrases(map(format_name, dict.fromkeys(names)))} was "
            "predicted and corrected by a random sample of labels, whose variance the intervals include."
        )
    yield from _describe_known_figures(result)
    yield (
        f"The {format_level(result.level)}s use Student’s t and {variance_method}, "
        "and include the variance due to nonresponse."
    )


def _describe_label_survey(result: SurveyEstimates) -> Iterator[str]:
    sample = {
        "walk": "a weighted random walk",
        "uniform": "a uniform sample from a frame",
        "recruitment": "a weighted respondent-driven sample",
    }[str(result.network)]
    yield (
        f"We studied {format_population(result)}, through {sample}. The response "
        f"{format_name(result.get('mean').column)} was predicted for every account, and corrected by the "
        f"errors of {result.responses:,} labelled accounts, each divided by its probability of being "
        "labelled (Särndal et al., 1992). The linear model’s coefficients have the same correction."
    )
    yield from _describe_known_figures(result)
    yield f"The {format_level(result.level)}s include the variance of the accounts and of the labels."


def _describe_known_figures(result: SurveyEstimates) -> Iterator[str]:
    if known := result.details.get("known_means"):
        yield (
            f"The weights were calibrated to the known mean{'s' * (len(known) > 1)} of "
            f"{join_phrases(map(format_name, known))}."
        )
    if result.size:
        yield f"Totals take the population’s size of {result.size:,} as known."


def _list_settings(result: SurveyEstimates) -> Iterator[tuple[str, str]]:
    details = result.details
    yield "Formula", isolate_text(result.formula)
    yield "Model asked for", details["requested_model"]
    if result.network:
        yield "Network", result.network + ", directed" * bool(details.get("directed"))
    if result.imputation:
        yield "Unknown ties", result.imputation
    for label, columns in (
        ("Levels", details.get("levels")),
        ("Clusters", details.get("clusters")),
        ("Finite population correction", details.get("fpc")),
    ):
        if columns:
            yield label, ", ".join(map(isolate_text, columns))
    for name in ("weights", "strata", "family", "domain", "degrees", "context", "ergm_terms", "seed"):
        if details.get(name) is not None:
            yield capitalize_first(name.replace("ergm_", "ERGM ")), isolate_text(details[name])
    yield "Confidence level", f"{result.level * 100:g}%"
