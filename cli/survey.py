"""Terminal tables of survey estimates."""

import math

lazy from adjustedwalk.estimation.results import Estimate
lazy from adjustedwalk.estimation.survey.results import Comparison, SurveyEstimates

from .terminal import show_json, show_line, show_table, show_warnings

_NETWORK_DESCRIPTIONS = {
    None: "no ties",
    "full": "the whole network",
    "ss": "the ties among them",
    "ss+sr": "all of their ties",
    "walk": "the walk's weights",
    "uniform": "the uniform sample's weights",
    "recruitment": "the respondent-driven sample's weights",
}


def show_survey(result: SurveyEstimates, *, json: bool) -> None:
    if json:
        show_json(result.to_dict())
    else:
        _show_tables(result)
    show_warnings(result.warnings)


def describe_gain(result: SurveyEstimates) -> str | None:
    """Return a sentence on the variance reduction from the network or, for a crawl, from the model."""
    if result.gain is None or len(result.comparison) < 2:
        return None
    baseline = "the weighted mean of the responses" if result.is_crawl else "the standard model"
    if result.gain < 1.05:
        return f"The estimate is no more precise than that of {baseline}."
    return f"The variance is {1 - 1 / result.gain:.0%} below that of {baseline}."


def describe_design(result: SurveyEstimates) -> str | None:
    """Return the counts of strata and clusters and the source of the weights, for a design-based estimate."""
    details = result.details
    if "stratum_count" not in details:
        return None
    parts = [f"{details['stratum_count']:,} strata"] * (details["stratum_count"] > 1)
    parts += [f"{details['first_stage_unit_count']:,} clusters"] * bool(details["clusters"])
    is_derived = details["has_population_correction"] and parts
    parts.append(
        "given weights"
        if details["weights"]
        else "weights from the sampling fractions"
        if is_derived
        else "equal weights"
    )
    return ", ".join(parts + ["calibrated"] * (details["estimator"] != "weighted"))


def _show_tables(result: SurveyEstimates) -> None:
    imputation = f" ({result.imputation} for the rest)" if result.imputation else ""
    show_line(f"Population: {result.population}.")
    show_line(
        f"{result.formula}, from {result.responses:,} responses and "
        f"{_NETWORK_DESCRIPTIONS[result.network]}{imputation}."
    )
    if design := describe_design(result):
        show_line(f"Design: {design}.")
    show_line()
    interval_header = ["se", f"{result.level * 100:g}% interval"]
    show_table(
        ["quantity", result.details["domain"] or "of", "estimate", *interval_header],
        [
            [row.quantity, "everyone" if row.group is None else row.group, *_format_interval(row)]
            for row in result
        ],
        text_columns=2,
    )
    if len(result.comparison) > 1:
        show_line()
        show_table(
            ["model", result.estimates[0].quantity, *interval_header, "gain", "BIC", "weight"],
            [
                [
                    row.model,
                    *_format_interval(row),
                    _format_fixed(row.gain, 2),
                    _format_fixed(row.bic, 1),
                    _format_fixed(row.weight, 2),
                ]
                for row in result.comparison
            ],
        )
    if sentence := describe_gain(result):
        show_line(sentence)
    show_line()
    models = {
        result.details["requested_model"],
        *(row.model for row in result.comparison if row.weight >= 0.05),
    }
    shown = [p for p in result.parameters if p.model in models or result.is_crawl]
    if not shown:
        return
    if result.is_crawl:
        show_line(f"Design-weighted coefficients; the standard model is {result.formula}.")
    elif result.details["domain_intercepts"]:
        show_line(f"Parameters of {result.formula} with an intercept for each {result.details['domain']}.")
    if result.details.get("family") == "binomial":
        show_line("The parameters are on the logit scale.")
    show_table(
        ["model", "parameter", "estimate", "se"],
        [[p.model, p.name, f"{p.value:.5g}", "-" if p.se is None else f"{p.se:.3g}"] for p in shown],
        text_columns=2,
    )


def _format_interval(row: Estimate | Comparison) -> list[str]:
    """Return the value, standard error and interval, rounded to three digits of the standard error."""
    if row.value is None:
        return ["-", "-", "none"]
    if row.se is None or row.low is None or row.high is None:
        return [f"{row.value:z,.2g}", "-", "none"]
    if not row.se:
        return [f"{row.value:z,.10g}", "0", "none"]
    decimals = 2 - math.floor(math.log10(row.se))
    value, se, low, high = (
        _format_fixed(number, decimals) for number in (row.value, row.se, row.low, row.high)
    )
    return [value, se, f"{low} to {high}"]


def _format_fixed(value: float | None, decimals: int) -> str:
    return "-" if value is None else f"{round(value, decimals):z,.{max(decimals, 0)}f}"
