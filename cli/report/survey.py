"""The report of a survey."""

from collections.abc import Iterator, Sequence
from math import inf

from adjustedwalk.estimation.messages import format_count
from adjustedwalk.estimation.results import Estimate
from adjustedwalk.estimation.survey.results import Comparison, SurveyEstimates

from ..findings import Finding, format_notice, is_above
from ..formatting import (
    MISSING_VALUE,
    capitalize_first,
    count_significant_decimals,
    format_estimate,
    format_fixed,
    format_level,
    format_name,
    format_percent,
    format_point,
    format_range,
    format_value,
    has_interval,
    isolate_text,
)
from ..hints import rewrite_keywords
from ..plots.intervals import IntervalPanel, plot_intervals
from ..survey import describe_design, describe_gain
from .document import Block, FigureBlock, Paragraph, Report, Section, Table
from .population import build_population_section, format_population
from .random_walk import WALK_COVERAGE, describe_walk_diagnostics
from .respondent_driven import RECRUITMENT_COVERAGE, describe_recruitment_diagnostics
from .results import format_withheld_note
from .survey_methods import MODEL_NAMES, build_survey_methods
from .uniform import UNIFORM_COVERAGE, describe_uniform_diagnostics

_MIN_DOMAIN_SIZE = 5
"""The estimate for a smaller domain would nearly disclose its members' answers."""
_MAX_PLOTTED_DOMAINS = 25
_SAMPLE_TEXTS: dict[str | None, tuple[str, str]] = {
    "walk": ("accounts visited", WALK_COVERAGE),
    "uniform": ("accounts sampled", UNIFORM_COVERAGE),
    "recruitment": ("people recruited", RECRUITMENT_COVERAGE),
}
"""By kind of study: the label of its sample size, and the sentence on what it can reach."""


def survey_report(result: SurveyEstimates, *, title: str | None = None) -> Report:
    """Build a survey's findings, tables, plots and methods. The report names no person.

    The plots are `models` and `domains`, which shows the 25 most precise. Domains of fewer than five people
    are omitted.

    Args:
        result: The result of `survey_table` or `Study.survey`.
        title: The report's heading.
    """
    is_crawl, means = result.is_crawl, _select_domain_means(result)
    facts = [(f"{result.responses:,}", "responses")]
    if is_crawl:
        facts.append((f"{result.details['accounts']:,}", _SAMPLE_TEXTS[result.network][0]))
    if result.size:
        facts.append((f"{result.size:,}", "in the population"))
    sections = [
        build_population_section(result, _SAMPLE_TEXTS[result.network][1])
        if is_crawl
        else Section("Population", [_describe_population(result)]),
        Section("Estimates", list(_build_estimate_blocks(result, means))),
        Section("Models", list(_build_model_blocks(result, _find_omitted_domains(result, means)))),
        *([_build_sample_section(result)] if is_crawl else []),
        build_survey_methods(result),
    ]
    assumed = "Unknown ties were filled in under an assumption, and the intervals hold only if it does. "
    return Report(
        title=title or f"Survey estimates of {isolate_text(result.get('mean').column)}",
        subtitle=f"Population: {format_population(result)}.",
        facts=facts,
        notice=(
            assumed * any(warning.code == "fill_assumed" for warning in result.warnings)
            + format_notice(result.warnings)
        ).strip(),
        findings=list(_list_findings(result, means)),
        warnings=result.warnings,
        sections=sections,
    )


def _build_sample_section(result: SurveyEstimates) -> Section:
    if result.network == "uniform":
        return Section("Sample", [describe_uniform_diagnostics(result.details["diagnostics"])])
    if result.network == "recruitment":
        return Section("Recruitment", [describe_recruitment_diagnostics(result.details["diagnostics"])])
    return Section("Walk", [describe_walk_diagnostics(result.details["diagnostics"])])


def _select_domain_means(result: SurveyEstimates) -> list[Estimate]:
    """Return the means of the domains that are large enough to show. A crawl withholds small ones."""
    means = [mean for mean in result.select("mean") if mean.group is not None and mean.value is not None]
    if result.is_crawl:
        return means
    # A direct estimate describes the domain's respondents alone.
    counts = result.details.get("domain_responses") or result.details.get("domain_sizes", {})
    return [estimate for estimate in means if counts[estimate.group] >= _MIN_DOMAIN_SIZE]


def _find_omitted_domains(result: SurveyEstimates, means: Sequence[Estimate]) -> set[str | None]:
    return {estimate.group for estimate in result} - {None, *(estimate.group for estimate in means)}


def _list_findings(result: SurveyEstimates, means: Sequence[Estimate]) -> Iterator[Finding]:
    for estimate in (estimate for estimate in result if estimate.group is None):
        subject = f"The {estimate.quantity} of {format_name(estimate.column)}"
        if estimate.value is None:
            yield Finding(f"{subject} cannot be estimated.")
        elif not has_interval(estimate):
            headline = f"{subject} is about {format_value(estimate, estimate.value)}."
            yield Finding(headline, "That estimate has no interval, and may be far from the truth.")
        elif estimate.se:
            limits = f"The {format_level(result.level)} is {format_range(estimate)}."
            yield Finding(f"{subject} is about {format_value(estimate, estimate.value)}.", limits)
        else:
            yield Finding(f"{subject} is {estimate.value:,.10g}.", "It has no sampling error.")
    if len(means) > 1:
        lowest, highest = (pick(means, key=lambda estimate: estimate.value or 0) for pick in (min, max))
        conclusion = (
            "Their intervals do not overlap, but the extremes of many estimates tend to overstate a "
            "difference."
            if is_above(highest, lowest)
            else "The intervals establish no difference between them."
        )
        yield Finding(
            f"By {format_name(result.details['domain'])}, the estimated means run from "
            f"{format_value(lowest, lowest.value)} to {format_value(highest, highest.value)}.",
            f"The lowest is {format_estimate(lowest)} for {format_name(lowest.group)}, and the highest "
            f"{format_estimate(highest)} for {format_name(highest.group)}. {conclusion}",
        )
    if (gain := describe_gain(result)) and result.gain is not None and result.estimates[0].se:
        model_estimate = _convert_to_estimate(result.comparison[0], result)
        equivalent = f" The gain is like having {result.gain:.1f} times the responses." * (
            result.gain >= 1.05
        )
        yield Finding(
            gain,
            f"That simpler method would put the {model_estimate.quantity} at "
            f"{format_estimate(model_estimate)}.{equivalent}",
        )


def _describe_population(result: SurveyEstimates) -> Paragraph:
    if design := describe_design(result):
        return Paragraph(
            f"The results describe {isolate_text(result.population)}, from {result.responses:,} responses "
            f"({design}). They hold if the design describes how the sample was drawn, and if nonresponse is "
            "unrelated to the answer."
        )
    return Paragraph(
        f"The results describe {result.population}, of whom {result.responses:,} "
        f"({format_percent(result.responses / (result.size or 1), 1)}) responded. The others’ responses "
        "were predicted. They say nothing of anyone outside that population, and hold only if the "
        "respondents differ from the others in no way that bears on the response and that the model leaves "
        "out."
    )


def _build_estimate_blocks(result: SurveyEstimates, means: Sequence[Estimate]) -> Iterator[Block]:
    interval, domain = format_level(result.level), result.details["domain"]
    omitted_domains = _find_omitted_domains(result, means)
    rows: list[list[str]] = []
    for quantity in dict.fromkeys(estimate.quantity for estimate in result):
        rows += [[capitalize_first(quantity)]] * bool(means)
        section = [
            estimate
            for estimate in result
            if estimate.quantity == quantity and estimate.group not in omitted_domains
        ]
        decimals = max(map(count_significant_decimals, filter(has_interval, section)), default=0)
        for estimate in section:
            name = (
                isolate_text(estimate.group)
                if estimate.group is not None
                else "Everyone"
                if means
                else capitalize_first(quantity)
            )
            rows.append([name, *_format_cells(estimate, decimals)])
    note = format_withheld_note([estimate for estimate in result if estimate.group not in omitted_domains])
    note += (
        f"Left out as too small to show: {format_count(len(omitted_domains), 'domain')}."
        if omitted_domains
        else ""
    )
    if means:
        plotted = (
            means
            if len(means) <= _MAX_PLOTTED_DOMAINS
            else sorted(means, key=lambda estimate: inf if estimate.se is None else estimate.se)[
                :_MAX_PLOTTED_DOMAINS
            ]
        )
        plotted = sorted(plotted, key=lambda estimate: -(estimate.value or 0))
        overall = result.get("mean")
        panel = IntervalPanel(
            f"Mean of {overall.column}",
            [str(estimate.group) for estimate in plotted],
            {"Corrected": plotted},
            reference=overall.value,
        )
        omitted_note = f" These are the {len(plotted)} most precise of {len(means):,}." * (
            len(plotted) < len(means)
        )
        yield FigureBlock(
            "domains",
            f"Means by {format_name(domain)}, with {interval}s",
            plot_intervals([panel]),
            f"The vertical line is the mean of everyone.{omitted_note}",
        )
    header = [isolate_text(domain) if means else "Quantity", "Estimate", interval, "Standard error"]
    yield Table(f"Estimates of {format_name(result.get('mean').column)}", header, rows, note)


def _build_model_blocks(result: SurveyEstimates, omitted_domains: set[str | None]) -> Iterator[Block]:
    interval, reported = format_level(result.level), result.estimates[0]
    if len(result.comparison) > 1 and reported.se:
        model_estimates = [_convert_to_estimate(row, result) for row in result.comparison]
        names = [capitalize_first(MODEL_NAMES.get(row.model, row.model)) for row in result.comparison]
        panel = IntervalPanel(
            f"{capitalize_first(reported.quantity)} of {reported.column}",
            [*names, "Reported"],
            {"Corrected": [*model_estimates, reported]},
            reference=reported.value,
        )
        yield FigureBlock(
            "models", f"Each model’s own {reported.quantity}, with its {interval}", plot_intervals([panel])
        )
        decimals, has_bic = (
            count_significant_decimals(reported),
            any(row.bic is not None for row in result.comparison),
        )
        yield Table(
            "The models compared",
            [
                "Model",
                capitalize_first(reported.quantity),
                interval,
                "Standard error",
                "Gain",
                "Weight",
                *["BIC"] * has_bic,
            ],
            [
                [
                    name,
                    *_format_cells(model_estimate, decimals),
                    format_fixed(row.gain, 2),
                    format_percent(row.weight),
                    *[format_fixed(row.bic, 1)] * has_bic,
                ]
                for name, model_estimate, row in zip(names, model_estimates, result.comparison, strict=True)
            ],
            (
                "The gain is the variance in the first row over the model’s own. The weight is the model’s "
                "part in the reported estimates."
            )
            + " A lower BIC is a better fit for the number of parameters." * has_bic,
        )
        for name, row in zip(names, result.comparison, strict=True):
            yield from (
                Paragraph(f"{name}: {rewrite_keywords(warning.message)}", is_note=True)
                for warning in row.warnings
                if warning not in result.warnings
            )
    rows: list[list[str]] = []
    hidden = {f"{result.details['domain']}[{domain}]" for domain in omitted_domains}
    for model in dict.fromkeys(parameter.model for parameter in result.parameters):
        rows.append([f"{capitalize_first(MODEL_NAMES.get(model, model))} model"])
        rows += [
            [
                isolate_text(parameter.name),
                _format_significant(parameter.value, 4),
                _format_significant(parameter.se, 3),
            ]
            for parameter in result.parameters
            if parameter.model == model and parameter.name not in hidden
        ]
    note = f"A parameter on its bound, or on a flat likelihood, has no standard error ({MISSING_VALUE})."
    unknown = any(parameter.se is None for parameter in result.parameters)
    yield Table("Parameters", ["Parameter", "Estimate", "Standard error"], rows, note * unknown)


def _convert_to_estimate(row: Comparison, result: SurveyEstimates) -> Estimate:
    quantity = result.estimates[0].quantity
    return Estimate(
        quantity=quantity, method=row.model, value=row.value, se=row.se, low=row.low, high=row.high
    )


def _format_cells(estimate: Estimate, decimals: int) -> list[str]:
    return [
        format_point(estimate, decimals),
        format_range(estimate, decimals),
        format_fixed(estimate.se, decimals),
    ]


def _format_significant(value: float | None, count: int) -> str:
    return MISSING_VALUE if value is None else f"{float(f'{value:.{count}g}'):,.12g}".replace("-", "−")
