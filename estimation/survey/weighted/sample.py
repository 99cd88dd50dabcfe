"""The weights and sampling stages that a table's design columns describe."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...arrays import Bools, Floats, Ints
from ...errors import InputError, NotEnoughDataError
from ...regression.expressions import Expression
from ...regression.model_frame import ModelFrame
from ..options import DesignColumns

_CERTAINTY_TOLERANCE = 1e-7


class Stage(NamedTuple):
    """One stage of sampling. The strata of a later stage are the units of the previous one."""

    units: Ints
    """Shape (rows,): each row's sampling unit."""
    strata: Ints
    """Shape (units,): each unit's stratum."""
    counts: Ints
    """Shape (strata,): the number of sampled units."""
    scales: Floats
    """Shape (strata,): the multiplier of the stratum's sum of squares in the variance."""


@dataclass(frozen=True, eq=False)
class ComplexSample:
    """The sampled rows of a stratified multistage design."""

    weights: Floats
    stages: tuple[Stage, ...]

    def select_rows(self, rows: Bools) -> ComplexSample:
        """Return a subpopulation. The other rows' units still count in the variance."""
        stages = tuple(stage._replace(units=stage.units[rows]) for stage in self.stages)
        return ComplexSample(self.weights[rows], stages)


def select_frame_rows(frame: ModelFrame, rows: Bools) -> ModelFrame:
    return frame if rows.all() else replace(frame, table=frame.table[rows])


def parse_weights(frame: ModelFrame, name: str, responded: Bools) -> Floats:
    """Return the weights in column `name`, with NaN where a nonrespondent has none."""
    weights = frame.evaluate_expression(Expression(name, (name,)), allow_missing=True)
    frame.reject_rows(
        np.isnan(weights) & responded, "missing_weight", f"{name!r} is empty, but the row has a response."
    )
    frame.reject_rows(
        weights < 0,
        "invalid_weight",
        lambda row: f"{name!r} is {weights[row]:g}. A weight cannot be negative.",
    )
    if not weights[responded].any():
        message = f"{name!r} is zero in every row with a response."
        raise InputError(message, code="invalid_weight", parameter="weights", value=name)
    given = weights[weights > 0]
    if given.min() < given.max() <= 1 and not np.isclose(given.sum(), [1, 100], rtol=0.02).any():
        raise InputError(
            f"{name!r} runs from {given.min():g} to {given.max():g}, like inclusion probabilities. `weights` "
            "takes their reciprocals, the number of population members that each row represents.",
            code="probabilities_as_weights",
            parameter="weights",
            value=name,
        )
    return weights


def encode_units(frame: ModelFrame, columns: DesignColumns) -> list[Ints]:
    """Return each row's stratum, then its cluster at each stage. Codes are nested in the previous ones."""
    strata = np.zeros(len(frame.table), np.intp)
    codes: list[Ints] = [strata if columns.strata is None else frame.encode_categories(columns.strata)[0]]
    for name in columns.clusters:
        clusters, categories = frame.encode_categories(name)
        codes.append(pd.factorize(codes[-1] * len(categories) + clusters)[0])
    return codes


def count_population_units(frame: ModelFrame, columns: DesignColumns) -> list[Floats]:
    """Return by stage, the last being the rows, the number of units in each row's stratum."""
    codes = [*encode_units(frame, columns), np.arange(len(frame.table))]
    return [
        np.bincount(_map_codes(units, strata, np.intp))[strata].astype(float)
        for strata, units in itertools.pairwise(codes)
    ]


def build_sample(
    frame: ModelFrame, columns: DesignColumns, weights: Floats | None, unit_counts: list[Floats] | None = None
) -> ComplexSample:
    """Return the design of the sampled rows in `frame`, with the variance of R's `survey::svydesign`.

    Args:
        frame: One row per sampled member.
        columns: The names of the design's columns.
        weights: By default, the inverse of the product of the stages' sampling fractions.
        unit_counts: By stage and row, the population sizes to use if `columns.fpc` is empty.

    Raises:
        InputError: A design column is incomplete or inconsistent.
        NotEnoughDataError: A stratum has one sampled unit, which was not taken with certainty.
    """
    row_count, codes = len(frame.table), encode_units(frame, columns)
    corrections = (
        [frame.evaluate_expression(Expression(name, (name,))) for name in columns.fpc] or unit_counts or []
    )
    are_counts = not columns.fpc or any((values > 1).any() for values in corrections)
    if not columns.clusters or len(corrections) > len(columns.clusters):
        codes.append(np.arange(row_count))
    stages: list[Stage] = []
    probabilities: Floats = np.ones(row_count)
    # A later stage adds variance only through the finite population correction of the earlier ones.
    for index, (strata, units) in enumerate(list(itertools.pairwise(codes))[: len(corrections) + 1]):
        unit_strata = _map_codes(units, strata, np.intp)
        counts = np.bincount(unit_strata)
        fractions: Floats = np.zeros(row_count)
        if index < len(corrections):
            fractions = counts[strata] / corrections[index].clip(1e-300) if are_counts else corrections[index]
        if index < len(columns.fpc):
            _check_fractions(frame, columns.fpc[index], corrections[index], fractions, strata, counts)
        remainders = 1 - _map_codes(strata, fractions, float)
        remainders[remainders < _CERTAINTY_TOLERANCE] = 0
        if index == 0 and (is_single := (counts == 1) & (remainders > 0)).any():
            raise _build_single_unit_error(frame, columns, strata, is_single)
        scales = remainders * np.maximum(counts, 1) / np.maximum(counts - 1, 1)
        stages.append(Stage(units, unit_strata, counts, scales * _map_codes(strata, probabilities, float)))
        if index < len(corrections):
            probabilities = probabilities * fractions
    return ComplexSample(1 / probabilities if weights is None else weights, tuple(stages))


def _map_codes(codes: Ints, values: Any, dtype: type) -> Any:
    """Return for each code the value of one of its rows."""
    result: Any = np.zeros(codes.max() + 1, dtype)
    result[codes] = values
    return result


def _check_fractions(
    frame: ModelFrame, name: str, values: Floats, fractions: Floats, strata: Ints, counts: Ints
) -> None:
    frame.reject_rows(
        (values <= 0) | (fractions > 1 + _CERTAINTY_TOLERANCE),
        "invalid_fpc",
        lambda row: (
            f"{name!r} is {values[row]:g}, but {counts[strata[row]]:,} units were sampled there. `fpc` takes "
            "the number of units in the population, or sampling fractions throughout."
        ),
    )
    expected = _map_codes(strata, values, float)[strata]
    frame.reject_rows(
        ~np.isclose(values, expected, rtol=1e-6, atol=0),
        "invalid_fpc",
        lambda row: (
            f"{name!r} is {values[row]:g}, but {expected[row]:g} elsewhere in the same stratum. "
            "Check `strata` and `fpc`."
        ),
    )


def _build_single_unit_error(
    frame: ModelFrame, columns: DesignColumns, strata: Ints, is_single: Bools
) -> NotEnoughDataError:
    unit = f"unit of {columns.clusters[0]!r}" if columns.clusters else "row"
    if columns.strata is None:
        message = f"The sample has one {unit}, and a variance needs two."
        return NotEnoughDataError(message, code="single_cluster_per_stratum", parameter="clusters")
    example = str(frame.get_column(columns.strata).iloc[int(np.argmax(is_single[strata]))])[:60]
    return NotEnoughDataError(
        f"{is_single.sum():,} of the {len(is_single):,} strata in {columns.strata!r}, such as {example!r}, "
        f"have one sampled {unit}, so their variance cannot be estimated. Merge them with similar strata, "
        "or omit `strata` and `fpc` for a conservative interval. If the unit was taken with certainty, "
        "state that in `fpc`.",
        code="single_cluster_per_stratum",
        parameter="strata",
        value=columns.strata,
    )
