"""The report's text and diagnostics for a uniform sample."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from adjustedwalk.crawler.services.report_data import ReportData
from adjustedwalk.estimation.designs.uniform.design import REPLICATE_COUNT, UniformDesign
from adjustedwalk.estimation.messages import format_count

from ..formatting import format_percent
from .document import Paragraph, Section
from .population import describe_source

UNIFORM_COVERAGE = (
    "That is every open account in the sampling frame, not only those sampled. Accounts without ties count."
)


def describe_uniform_diagnostics(diagnostics: Mapping[str, Any]) -> Paragraph:
    return Paragraph(
        f"The {diagnostics['sampled_accounts']:,} sampled accounts have equal weights, and are "
        f"{100 * diagnostics['known_share']:.3g}% of the population in expectation. Of these, "
        f"{diagnostics['lists']:,} had their lists read. These gave "
        f"{format_count(diagnostics['ties'], 'tie')}, and by their weights are equivalent to "
        f"{diagnostics['effective_lists']:,.0f} equal lists. "
        f"Lists that could not be read hold about {format_percent(diagnostics['unreadable_fraction'], 1)} "
        "of all entries."
    )


class UniformDescription:
    """Implements `DesignDescription`."""

    account_adjective = "sampled"
    coverage = UNIFORM_COVERAGE
    variance_method = (
        "The sampling variance was estimated from differences between neighbouring parts of the frame "
        f"(collapsed strata; Wolter, 2007), combined into at most {REPLICATE_COUNT} replicate groups."
    )
    size_method = "The population’s size is the number of sampled accounts over their inclusion probability."

    def __init__(self, data: ReportData, design: UniformDesign) -> None:
        self._snapshot, self._design = data.analysis.snapshot, design
        self._diagnostics = data.descriptives.details["diagnostics"]
        self._is_plain = data.groups is None or data.groups.estimates.details["diagnostics"]["plain"]

    def list_facts(self) -> Iterator[tuple[str, str]]:
        yield f"{self._design.sample_size:,}", "accounts sampled uniformly"
        yield f"{self._diagnostics['lists']:,}", "lists read"
        yield f"{self._snapshot.progress.requests:,}", "requests"

    def describe_sampling(self) -> Iterator[str]:
        settings, sample = self._snapshot.settings, self._design.sample
        windows = sample.windows
        unit = "entries" if windows.width == 1 else f"windows of {windows.width:,} consecutive entries"
        yield (
            f"We sampled accounts of {describe_source(settings)} from a frame of {windows.frame_size:,} "
            f"entries, by a stratified random sample of {sample.window_count:,} of its {windows.total:,} "
            f"{unit} with seed {settings.seed}. Every account had the same inclusion probability, and the "
            f"sample holds {format_count(self._design.sample_size, 'open account')}, at a cost of "
            f"{format_count(self._snapshot.progress.requests, 'request')}."
        )
        ties = self._design.tie_lists
        selection = (
            "" if (ties.probability == 1).all() else ", drawn with probabilities that rose with length"
        )
        subsample = " From a long list we took a random subset of the entries."
        yield (
            f"We read the lists of {self._diagnostics['lists']:,} of them{selection}."
            + subsample * bool((ties.selected_count < ties.length).any())
        )
        yield (
            "Each tie was weighted by the inverse of its probability, times a fraction that divides it "
            "between its two accounts in favour of the one with the shorter list (the weight share method; "
            "Lavallée, 2007)."
        )
        if self._design.symmetric_edge_weights and not self._is_plain:
            yield (
                "Since each tie is in both accounts’ lists, the difference between a group’s weight among "
                "owners and among entries served as a control variate for tie shares and homophily."
            )
        if len(np.setdiff1d(sample.ties.context[0], ties.owner)):
            yield "For further accounts we read one page of follows, only to predict their groups."
        if follows := self._design.follow_weights:
            yield (
                f"Directed follows come from a second sample of lists, with {len(follows.weight):,} follows, "
                "each weighted by the inverse of its probability."
            )

    def list_settings(self) -> Iterator[tuple[str, str]]:
        settings = self._snapshot.settings
        yield "Design", f"Uniform, seed {settings.seed}"
        if settings.source and self._design.sample.windows.width > 1:
            yield "Size cap on lists", f"{settings.source.max_list:,} entries"

    def build_diagnostics_section(self) -> Section:
        return Section("Sample", [describe_uniform_diagnostics(self._diagnostics)])
