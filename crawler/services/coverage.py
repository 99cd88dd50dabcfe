"""Checks a study's estimated population size against the sizes that are known."""

from dataclasses import replace

from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.inference.coverage import (
    describe_undercoverage,
    detect_undercoverage,
    estimate_coverage,
)
from adjustedwalk.estimation.inference.population_size import MAX_POPULATION_SIZE
from adjustedwalk.estimation.results import Caveat, Estimates

from ..arguments import require_integer
from ..models import FORGOTTEN
from ..sources.base import AccountCounts
from ..storage import documents
from ..storage.snapshot import Snapshot


def check_known_size(snapshot: Snapshot, size: int | None) -> None:
    """Raise `InputError` unless `size` is None or can be the size of the study's population."""
    require_integer("size", size, minimum=1)
    if size is None:
        return
    sampled_count = len(snapshot.design.sampled_nodes)
    if not sampled_count <= size <= MAX_POPULATION_SIZE:
        raise InputError(
            f"`size` must be between the {sampled_count:,} sampled accounts and {MAX_POPULATION_SIZE:,}.",
            code="out_of_range",
            parameter="size",
            value=size,
        )


def attach_coverage[Result: Estimates](result: Result, snapshot: Snapshot, size: int | None) -> Result:
    """Add `coverage` to the details, and withhold the intervals if much of the population was missed.

    The population has `size` accounts, or else those that the source says are connected to the start.
    """
    counts = _load_counts(snapshot)
    if not (known_size := size or counts.total):
        return result
    estimated_size, _ = snapshot.design.estimate_population_size()
    if estimated_size is None:
        return result
    coverage = estimate_coverage(estimated_size, known_size, result.level)
    result = replace(result, details={**result.details, "coverage": coverage})
    if warning := _check_target_size(snapshot, size, counts):
        return replace(result.without_intervals(), warnings=(warning, *result.warnings))
    if detect_undercoverage(estimated_size, known_size):
        warning = describe_undercoverage(estimated_size, known_size, is_target=False)
        return replace(result, warnings=(*result.warnings, warning))
    return result


def check_undercoverage(snapshot: Snapshot, size: int | None = None) -> Caveat | None:
    """Return a warning if the sample missed too much of its population to support any interval."""
    return _check_target_size(snapshot, size, _load_counts(snapshot))


def _check_target_size(snapshot: Snapshot, size: int | None, counts: AccountCounts) -> Caveat | None:
    # Closed accounts are not in the population, and can disconnect others from it.
    has_closed = any(count for reason, count in snapshot.progress.closed.items() if reason != FORGOTTEN)
    if target_size := size or (None if has_closed else counts.connected):
        estimated_size, _ = snapshot.design.estimate_population_size()
        if estimated_size and detect_undercoverage(estimated_size, target_size):
            return describe_undercoverage(estimated_size, target_size, is_target=True)
    return None


def _load_counts(snapshot: Snapshot) -> AccountCounts:
    return documents.load_record(snapshot.store, documents.ACCOUNT_COUNTS, AccountCounts) or AccountCounts()
