"""The report's text and diagnostics for a respondent-driven sample."""

from collections.abc import Iterator, Mapping
from typing import Any

from adjustedwalk.crawler.services.report_data import GroupResults, ReportData
from adjustedwalk.estimation.designs.respondent_driven.design import ALL_TREES, RespondentDrivenDesign
from adjustedwalk.estimation.messages import format_count

from ..formatting import capitalize_first, format_estimate, format_percent, isolate_text
from ..plots.curves import plot_running_estimates
from .document import Block, FigureBlock, Paragraph, Section, Table
from .results import format_omitted_groups, get_plotted_groups

RECRUITMENT_COVERAGE = (
    "That is everyone whom further recruitment could reach, not only the respondents. An account below is "
    "a person, and a tie is a relationship along which a coupon could pass."
)
_MAX_PLOTTED_TREES = 30
_TITLE_BY_QUANTITY = {"rds_ii_share": "RDS-II", "rds_i_share": "RDS-I"}


def describe_recruitment_diagnostics(diagnostics: Mapping[str, Any]) -> Paragraph:
    return Paragraph(
        f"The largest recruitment tree has {format_percent(diagnostics['largest_tree'])} of the respondents. "
        "The estimates rely on recruitment having moved away from the seeds, and on its crossing between the "
        "parts of the population."
    )


class RespondentDrivenDescription:
    """Implements `DesignDescription`."""

    account_adjective = "recruited"
    coverage = RECRUITMENT_COVERAGE
    size_method = "The population’s size was supplied, and treated as exact."

    def __init__(self, data: ReportData, design: RespondentDrivenDesign) -> None:
        self._groups, self._size = data.groups, design.size
        self._diagnostics = data.descriptives.details["diagnostics"]
        self._has_alternatives = bool(data.groups and data.groups.estimates.select("rds_i_share"))
        correction = (
            ", with a finite population correction for each respondent, and with each group of siblings "
            "weighted by its subtrees’ fraction of the sample"
        ) * bool(design.size)
        self.variance_method = (
            "The sampling variance is that of the tree bootstrap (Baraff et al., 2016), computed in closed "
            f"form for the linearized estimate{correction}."
        )

    def list_facts(self) -> Iterator[tuple[str, str]]:
        for noun in ("respondent", "seed", "wave"):
            count = self._diagnostics[f"{noun}s"]
            yield f"{count:,}", noun + "s" * (count != 1)

    def describe_sampling(self) -> Iterator[str]:
        diagnostics = self._diagnostics
        yield (
            f"We analysed a respondent-driven sample of {diagnostics['respondents']:,} people, who were "
            f"recruited in up to {format_count(diagnostics['waves'], 'wave')} from "
            f"{format_count(diagnostics['seeds'], 'seed')}. Seeds were included."
        )
        if self._size:
            yield (
                "Each respondent was weighted by the inverse of their inclusion probability under successive "
                f"sampling (Gile, 2011) from a population of {self._size:,}, given their reported degree. "
                "Ties were estimated from the pairs of recruiter and recruit, each weighted by the recruit’s "
                "weight times degree, because only people not yet sampled can be recruited."
            )
        else:
            yield (
                "Each respondent was weighted by the inverse of their reported degree (RDS-II; Volz and "
                "Heckathorn, 2008), which assumes that the sample is a small part of the population. Ties "
                "were estimated from the pairs of recruiter and recruit, with equal weights."
            )
        if missing_count := diagnostics["missing_degrees"]:
            yield (
                f"For {format_count(missing_count, 'respondent')} with a missing or zero degree, the weight "
                "used the harmonic mean of the other degrees."
            )
        yield "This assumes that ties are mutual, degrees accurate, and recruits chosen at random among ties."
        if self._has_alternatives:
            others = " and RDS-II (Volz and Heckathorn, 2008)" if self._size else ""
            yield f"For comparison, we also give shares by RDS-I (Salganik and Heckathorn, 2004){others}."

    def list_settings(self) -> Iterator[tuple[str, str]]:
        yield "Weights", capitalize_first(self._diagnostics["estimator"])
        yield "Population size", f"{self._size:,}" if self._size else "Unknown"

    def build_diagnostics_section(self) -> Section:
        blocks: list[Block] = [describe_recruitment_diagnostics(self._diagnostics)]
        if groups := self._groups:
            blocks += self._build_figures(groups)
            if self._has_alternatives:
                blocks.append(self._build_estimator_table(groups))
        return Section("Recruitment", blocks)

    def _build_figures(self, groups: GroupResults) -> Iterator[FigureBlock]:
        overall = [trace for trace in groups.running_shares if trace.chain == ALL_TREES]
        trees = [trace for trace in groups.running_shares if trace.chain != ALL_TREES]
        trees = sorted(trees, key=lambda trace: -len(trace.steps))[:_MAX_PLOTTED_TREES]
        values = "labels" if groups.is_fully_labelled else "uncorrected scores"
        figures = [
            (
                "convergence",
                "Convergence: each group’s share as the sample grew",
                overall,
                ["All respondents"],
                f"The line is the weighted mean of the {values} so far, in order of wave. If it has not "
                "flattened, the estimate still depends on the seeds.",
            ),
            (
                "bottleneck",
                "Bottlenecks: each group’s share within each seed’s tree",
                trees if len(trees) > 1 else [],
                [f"Seed {trace.chain + 1}" for trace in trees],
                "Large trees that settle at different levels indicate communities that recruitment rarely "
                "crosses. Small trees vary by chance.",
            ),
        ]
        for name, title, traces, line_names, caption in figures:
            if traces:
                plot = plot_running_estimates(
                    traces,
                    groups.estimates,
                    get_plotted_groups(groups),
                    step_label="Respondents",
                    chain_names=line_names,
                    chain_noun="seed",
                )
                yield FigureBlock(name, title, plot, caption + format_omitted_groups(groups))

    def _build_estimator_table(self, groups: GroupResults) -> Table:
        titles = ({"share": "Successive sampling"} if self._size else {}) | _TITLE_BY_QUANTITY
        columns = [map(format_estimate, groups.estimates.select(each, groups.names)) for each in titles]
        return Table(
            "Shares by estimator",
            ["Group", *titles.values()],
            [list(row) for row in zip(map(isolate_text, groups.names), *columns, strict=True)],
            "The findings use the first. In a large part of a population, RDS-I and RDS-II understate "
            "groups with many ties."
            + " Their intervals are extended to contain that of successive sampling."
            * bool(self._size),
        )
