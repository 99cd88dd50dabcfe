"""The parts of a study's report that depend on how its accounts were sampled."""

from collections.abc import Iterator
from typing import Protocol

from adjustedwalk.crawler.services.report_data import ReportData
from adjustedwalk.estimation.designs.respondent_driven.design import RespondentDrivenDesign
from adjustedwalk.estimation.designs.uniform.design import UniformDesign

from .document import Section
from .random_walk import RandomWalkDescription
from .respondent_driven import RespondentDrivenDescription
from .uniform import UniformDescription


class DesignDescription(Protocol):
    """One sampling design's text and diagnostics. No other part of the report knows the design."""

    account_adjective: str
    """What the design did to a sampled account, such as "visited"."""
    coverage: str
    """A sentence on which accounts the design can and cannot reach."""
    variance_method: str
    """A sentence on how the sampling variance was estimated."""
    size_method: str
    """A sentence on how the population's size was estimated."""

    def list_facts(self) -> Iterator[tuple[str, str]]:
        """Yield (number, what it counts) for the head of the page."""

    def describe_sampling(self) -> Iterator[str]:
        """Yield the sentences of the methods on sampling and weighting."""

    def list_settings(self) -> Iterator[tuple[str, str]]:
        """Yield (name, value) for each of the design's settings."""

    def build_diagnostics_section(self) -> Section: ...


def describe_design(data: ReportData) -> DesignDescription:
    if isinstance(design := data.analysis.snapshot.design, UniformDesign):
        return UniformDescription(data, design)
    if isinstance(design, RespondentDrivenDesign):
        return RespondentDrivenDescription(data, design)
    return RandomWalkDescription(data)
