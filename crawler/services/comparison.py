"""Differences between two studies, with checks that they are comparable and independently sampled."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from adjustedwalk.estimation.arrays import Ints
from adjustedwalk.estimation.errors import AdjustedWalkError, InputError
from adjustedwalk.estimation.inference.comparison import StudyComparison, check_same_groups, compare_estimates
from adjustedwalk.estimation.regression.results import Regression
from adjustedwalk.estimation.results import Caveat, Estimates

from ..labelling.variables import list_variable_names, load_variable
from ..storage.base import Store
from ..storage.snapshot import Snapshot
from .analysis import Analysis
from .regression import regress_study

_RUN_LENGTH = 8
"""Independent samples almost never share this many consecutive accounts."""
_SHARED_FRACTION = 0.1


def compare_studies(
    stores: tuple[Store, Store],
    *,
    variable: str | None,
    columns: str | Sequence[str],
    formula: str | None,
    family: str,
    where: str | None,
    rank: str | None,
    cutoffs: Sequence[float],
    level: float,
) -> StudyComparison:
    """Analyze two studies in the same way, and subtract the results. See `Study.compare`."""
    if formula is not None and (columns or variable or rank or list(cutoffs) != [0.2]):
        message = "`formula` names its own variables, so omit `columns`, `variable`, `rank` and `cutoffs`."
        raise InputError(message, code="conflicting_arguments", parameter="formula", value=formula)
    if formula is None and family != "gaussian":
        raise InputError("`family` needs `formula`.", code="missing_argument", parameter="formula")

    def analyze_study(store: Store) -> Estimates:
        if formula is not None:
            return regress_study(store, formula, family=family, where=where, level=level)
        analysis = Analysis(store, variable)
        if columns or (variable is None and not any(map(list_variable_names, stores))):
            return analysis.describe(columns, where=where, rank=rank, level=level)
        return analysis.estimate(where=where, rank=rank, cutoffs=cutoffs, level=level)

    names, results = (stores[0].location, stores[1].location), []
    for store in stores:
        try:
            results.append(analyze_study(store))
        except AdjustedWalkError as error:
            if store.location not in str(error):
                error.args = (f"In {store.location}: {error}",)
            raise
    warnings = list(_check_variables(stores, results))
    comparison = compare_estimates(*results, names=names)
    snapshots = [Snapshot(store) for store in stores]
    if (fraction := measure_shared_fraction(*snapshots)) >= _SHARED_FRACTION:
        if not any(abs(each.value or 0) > 1e-6 * (each.se or 0) for each in comparison):
            raise InputError(
                f"{names[0]} and {names[1]} hold the same sample and give the same estimates, so there is "
                "nothing to compare. Crawl the other date or platform into a new study.",
                code="same_study",
                parameter="other",
                value=names[1],
            )
        message = (
            f"The studies share {fraction:.0%} of the smaller sample, as copies or crawls with one seed do. "
            "Their errors partly cancel, so the intervals are wider than necessary. If one study continues "
            "the other, both describe the same population, and every true difference is 0."
        )
        warnings.append(Caveat("shared_sample", message))
    populations = [snapshot.describe_population() for snapshot in snapshots]
    if populations[0] != populations[1]:
        message = (
            f"The populations are defined differently: {populations[0]}; and {populations[1]}. "
            "A difference may reflect the definitions alone."
        )
        warnings.append(Caveat("different_populations", message))
    first, second = (
        {(each.quantity, each.column, getattr(each, "term", None)) for each in result} for result in results
    )
    if unmatched := sorted({str(term or column) for _, column, term in first ^ second if term or column}):
        message = (
            f"Only one study has estimates for {', '.join(map(repr, unmatched))}, so they are not compared. "
            "To compare visibility, give both the same `rank`."
        )
        warnings.append(Caveat("unmatched_estimates", message))
    return replace(comparison, warnings=(*warnings, *comparison.warnings))


def measure_shared_fraction(first: Snapshot, second: Snapshot) -> float:
    """Return the fraction of the smaller sample's runs of consecutive accounts that the other also has."""
    smaller, larger = sorted(map(_hash_runs, (first, second)), key=len)
    return float(pd.Series(smaller).isin(larger).mean())


def _hash_runs(snapshot: Snapshot) -> Ints:
    accounts = snapshot.design.base_weights.units[0]
    hashes = pd.util.hash_array(np.array(snapshot.ids, dtype=object)[accounts], categorize=False)
    runs = sliding_window_view(hashes, min(_RUN_LENGTH, len(hashes)))
    return runs @ np.arange(1, 2 * runs.shape[1], 2, dtype=np.uint64)


def _check_variables(stores: tuple[Store, Store], results: list[Estimates]) -> Iterator[Caveat]:
    """Raise InputError if the groups or reference categories differ, and warn of different codebooks."""
    names = stores[0].location, stores[1].location
    for pair in zip(*map(_list_variables, results), strict=False):
        first, second = map(load_variable, stores, pair, strict=True)
        check_same_groups(names, first.groups, second.groups)
        if first.codebook != second.codebook:
            yield Caveat(
                "different_codebooks",
                f"The codebooks of {first.name!r} differ, so a difference may reflect the labelling. "
                "To start a study from the codebook of another, pass `earlier` to `Study.classify()`.",
            )
    match results:
        case [Regression(references=own) as fit, Regression(references=other) as other_fit]:
            if changed := [name for name in own if own[name] != other.get(name)] or (
                [fit.response] * (fit.response != other_fit.response)
            ):
                raise InputError(
                    f"The studies' models use different categories of {changed[0]!r} as the reference. Name "
                    "one that both have, as in 'C(column, ref=category)' or 'column[category]'.",
                    code="different_references",
                    parameter="formula",
                    value=changed[0],
                )


def _list_variables(result: Estimates) -> Sequence[str]:
    if isinstance(result, Regression):
        return result.variables
    return [result.details["variable"]] if "variable" in result.details else []
