"""The fraction of a population of known size that a sample represents."""

from ..results import Caveat, PopulationCoverage
from .population_size import PopulationSize

MIN_COVERAGE = 0.75
"""Below this, the part that was missed can move a share by more than 0.25, which no interval allows for."""
TEST_LEVEL = 0.99
"""Two-sided, so a nominal 0.5% of sound samples have an upper limit below their true coverage."""


def estimate_coverage(size: PopulationSize, known_size: float, level: float) -> PopulationCoverage:
    """Return the estimated size over `known_size`, capped at 1, with its interval."""
    total = size.estimate_total("design", level)
    value, low, high = (min((each or 0) / known_size, 1) for each in (total.value, total.low, total.high))
    return PopulationCoverage(size=round(known_size), value=value, low=low, high=high)


def detect_undercoverage(size: PopulationSize, known_size: float) -> bool:
    """Return whether the sample represents significantly less than MIN_COVERAGE of `known_size`."""
    return estimate_coverage(size, known_size, TEST_LEVEL)["high"] < MIN_COVERAGE


def detect_overcoverage(size: PopulationSize, known_size: float) -> bool:
    """Return whether `known_size` is significantly less than MIN_COVERAGE of what the sample represents."""
    return known_size < MIN_COVERAGE * (size.estimate_total("design", TEST_LEVEL).low or 0)


def describe_undercoverage(size: PopulationSize, known_size: float, *, is_target: bool) -> Caveat:
    """Return the warning. `is_target` says that the results were meant to describe all of `known_size`."""
    extent = f"The sample represents about {size.value / known_size:.0%} of the {known_size:,.0f} accounts"
    remedy = "Where there is a frame, use `design='uniform'`"
    if is_target:
        return Caveat(
            "population_not_covered",
            f"{extent} in the population. The rest may differ, so no interval is given. {remedy}; "
            "otherwise crawl further, or add a `start` in the part that was missed.",
        )
    return Caveat(
        "partial_coverage", f"{extent} of the source, and the results describe that part only. {remedy}."
    )
