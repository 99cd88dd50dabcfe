"""Describes a study's population and source without identifying any account, path or URL."""

import re

from adjustedwalk.crawler.models import PLATFORMS, Settings
from adjustedwalk.estimation.results import Estimates

from ..formatting import MISSING_VALUE, capitalize_first, format_coverage, format_percent, isolate_text
from .document import Paragraph, Section, Table

_PLATFORM_NAMES = dict(zip(PLATFORMS, ("Bluesky", "Mastodon", "GitHub"), strict=True))
_IDENTIFYING_COLUMN = re.compile(
    r"(?<![^\W_])(?:id|did|handle|(?:user|screen|display)?name|login|url|e?mail)(?![^\W_])", re.I
)


def redact_condition(condition: str) -> str:
    """Return `condition`, or a substitute if it tests a column that could identify an account."""
    if _IDENTIFYING_COLUMN.search(condition):
        return "a condition on names or addresses holds"
    return isolate_text(condition)


def describe_source(settings: Settings) -> str:
    if settings.source is None:
        return "a sample collected with other software"
    location = settings.source.location
    if location in _PLATFORM_NAMES:
        return f"the {_PLATFORM_NAMES[location]} API"
    if location.startswith(("http://", "https://")) or location.endswith(".toml"):
        return "a web API"
    return "a stored network" if location else "the network"


def format_population(result: Estimates) -> str:
    population, separator, condition = result.population.partition(", where ")
    if population.count(",") == 1:
        population = population.replace(", connected to", " connected to")
    return population + (separator + redact_condition(condition) if separator else "")


def build_population_section(result: Estimates, coverage: str) -> Section:
    """`coverage` is the design's sentence on which accounts it can reach."""
    text = f"The results describe {format_population(result)}. {coverage}"
    if covered := result.details.get("coverage"):
        text += f" {format_coverage(covered)}"
    if ", where " in result.population:
        text += " A tie counts only if both its accounts meet the condition."
    if not (exclusions := result.details["left_out"]):
        return Section("Population", [Paragraph(f"{text} No account that was reached was left out.")])
    column_count = 4 if any(exclusion["refused_moves"] for exclusion in exclusions) else 2
    table = Table(
        "Accounts and ties that were left out",
        ["Accounts", "Found", "Moves refused", "Weight of those steps"][:column_count],
        [
            [
                capitalize_first(exclusion["description"]),
                f"{exclusion['accounts']:,}" if exclusion["accounts"] else MISSING_VALUE,
                f"{exclusion['refused_moves']:,}",
                format_percent(exclusion["weighted_share"], 1),
            ][:column_count]
            for exclusion in exclusions
        ],
        "These are counts from the crawl, not estimates for the network. The weights of the remaining "
        "accounts allow for them.",
    )
    return Section("Population", [Paragraph(text), table])
