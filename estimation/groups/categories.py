"""A column as a few categories: its most frequent values, or ranges of a number."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from ..arrays import Bools, Floats, Ints
from ..designs.base import SamplingDesign
from ..errors import InputError

MAX_CATEGORIES = 20
OTHER_CATEGORIES = "(all others)"
BIN_COUNT = 4
MAX_UNBINNED_VALUES = 8


class Categories(NamedTuple):
    """`codes` is by node: an index into `names`, or -1 for a missing value."""

    column: str
    codes: Ints
    names: Sequence[str]


def is_numeric(values: pd.Series[Any]) -> bool:
    return pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)


def compute_known_weights(design: SamplingDesign, known: Bools, domain_mask: Bools) -> Floats:
    """Return by node the widest weights for a variable that is `known`, and 0 outside the domain."""
    weights = design.select_node_weights(design.mask_unknown(known, domain_mask * 1.0))
    return weights.sum_by_node(len(known)) * (domain_mask & known)


def encode_categories(
    design: SamplingDesign,
    column: str,
    values: pd.Series[Any],
    domain_mask: Bools,
    bins: Sequence[float] | None = None,
) -> Categories:
    """Return text by descending frequency, or numbers in ranges that `bins`, or rounded quartiles, divide.

    Raises:
        InputError: `bins` is given for text, or is not 1 to MAX_CATEGORIES - 1 finite numbers.
    """
    if bins is not None and not (
        is_numeric(values) and 0 < len(bins) < MAX_CATEGORIES and np.isfinite(bins).all()
    ):
        raise InputError(
            f"`bins` takes 1 to {MAX_CATEGORIES - 1} finite numbers and requires a numeric column; got "
            f"{list(bins)} for {column!r}.",
            code="invalid_bins",
            parameter="bins",
            value=list(bins),
        )
    if is_numeric(values):
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
        weight = compute_known_weights(design, np.isfinite(numbers), domain_mask)
        return Categories(column, *_bin_numbers(numbers, weight, bins))
    codes, names = pd.factorize(values.astype("str").where(values.notna()).replace("", None), sort=True)
    known = codes >= 0
    totals = np.bincount(codes[known], compute_known_weights(design, known, domain_mask)[known], len(names))
    largest = np.argsort(-totals, kind="stable")[: min(MAX_CATEGORIES, np.count_nonzero(totals))]
    new_codes = np.append(np.full(len(names), len(largest)), -1)
    new_codes[largest] = np.arange(len(largest))
    others = [OTHER_CATEGORIES] if np.count_nonzero(totals) > MAX_CATEGORIES else []
    return Categories(column, new_codes[codes], [*map(str, names[largest]), *others])


def _bin_numbers(numbers: Floats, weight: Floats, bins: Sequence[float] | None) -> tuple[Ints, list[str]]:
    observed = numbers[weight > 0]
    if bins is None and len(levels := np.unique(observed)) <= MAX_UNBINNED_VALUES:
        edges, names = levels[1:], list(map(_format_edge, levels))
    else:
        if bins is None:
            probabilities = np.arange(BIN_COUNT + 1) / BIN_COUNT
            quantiles = np.quantile(
                observed, probabilities, weights=weight[weight > 0], method="inverted_cdf"
            )
            # A quartile at the minimum, as in a count that is mostly 0, moves to the next value.
            inner = np.maximum(quantiles[1:-1], levels[1])
            gaps = np.diff(np.unique([levels[0], *inner, levels[-1]]))
            # Each edge is rounded to the leading digit of its distance from the nearest other.
            inner, index = np.unique(inner), np.arange(len(np.unique(inner)))
            nearest = np.minimum(gaps[index], gaps[np.minimum(index + 1, len(gaps) - 1)])
            bins = [
                round(edge, -int(np.floor(np.log10(gap))))
                for edge, gap in zip(inner.tolist(), nearest, strict=True)
            ]
        edges = np.unique(bins)
        texts = list(map(_format_edge, edges))
        names = [
            f"under {texts[0]}",
            *(f"{low} to under {high}" for low, high in pairwise(texts)),
            f"{texts[-1]} or more",
        ]
    return np.where(np.isfinite(numbers), np.searchsorted(edges, numbers, side="right"), -1), names


def _format_edge(value: float) -> str:
    return f"{value:z.12g}"
