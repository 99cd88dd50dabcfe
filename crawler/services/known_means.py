"""The values by account of the terms whose population means the user knows."""

import re
from collections.abc import Mapping

import numpy as np

from adjustedwalk.estimation.arrays import Floats
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.groups.known_means import KnownMean
lazy from adjustedwalk.estimation.regression.expressions import Expression
lazy from adjustedwalk.estimation.survey.design_based import AuxiliaryTotals

from ..storage.snapshot import Snapshot
from .coverage import check_known_size

_CATEGORY = re.compile(r"(.+?)\[(.+)\]")


def resolve_known_means(
    snapshot: Snapshot,
    method: str,
    size: int | None,
    means: Mapping[str, float] | None,
    totals: Mapping[str, float] | None,
) -> dict[str, KnownMean]:
    """Evaluate terms such as days, client[web] and log1p(posts).

    Raises:
        InputError: A figure is invalid, or a term is unknown, not numeric or missing for a sampled account.
    """
    check_known_size(snapshot, size)
    if not (means or totals):
        return {}
    if method != "design":
        message = f"The {method} method cannot use `means` or `totals`. Use `method='design'`."
        raise InputError(message, code="inapplicable_option", parameter="method", value=method)
    known = {}
    auxiliary = AuxiliaryTotals(size=size, means=means or {}, totals=totals or {})
    is_erased = np.isin(np.arange(snapshot.account_count), snapshot.store.read_erased_serials())
    for term, mean in auxiliary.known_means.items():
        # An erased account keeps its weight. At the mean, it moves the calibration in neither direction.
        values = np.where(is_erased, mean, _evaluate_term(snapshot, term))
        if missing_count := np.count_nonzero(~np.isfinite(values[snapshot.design.sampled_nodes])):
            raise InputError(
                f"{term!r} is missing or infinite for {missing_count:,} sampled accounts, so the sample "
                "cannot be calibrated to it. Remove it from `means`.",
                code="missing_values",
                parameter="means",
                value=term,
            )
        known[term] = KnownMean(mean, np.where(np.isfinite(values), values, np.nan))
    return known


def _evaluate_term(snapshot: Snapshot, term: str) -> Floats:
    if match := _CATEGORY.fullmatch(term):
        column = snapshot.get_column(match[1])
        return np.where(column.isna(), np.nan, column.astype("str").str.casefold() == match[2].casefold())
    expression = Expression.parse(term)
    columns = [snapshot.get_column(name) for name in expression.columns]
    for column in columns:
        if column.dtype.kind not in "biuf":
            raise InputError(
                f"{column.name!r} is not numeric. Give a category's share, as {column.name}[VALUE].",
                code="non_numeric_term",
                parameter="means",
                value=term,
            )
    return expression.compute_values([column.to_numpy(dtype=float, na_value=np.nan) for column in columns])
