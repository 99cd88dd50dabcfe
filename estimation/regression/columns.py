"""The columns of a design matrix, as products of factors.

formulaic chooses the columns that encode categories and interactions, but it evaluates factors as
Python. It therefore receives only generated placeholders, never a user's column name or cell.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..arrays import Floats
from ..errors import InputError
from .expressions import Expression
from .formula import Formula

MAX_COLUMNS = 500
MAX_CELLS = 100_000_000


@dataclass(frozen=True, eq=False)
class Factor:
    """An evaluated expression. Its `values` are numbers, or indices into `levels` if it has any."""

    expression: Expression
    values: NDArray[Any]
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class DesignColumn:
    """A product with one entry for each of `parts`: a factor's index, and a level's index or None."""

    name: str
    parts: tuple[tuple[int, int | None], ...]

    def compute_values(self, values: Sequence[NDArray[Any]]) -> Floats:
        """Return the product, given each factor's values. Their shapes need only broadcast."""
        parts = (values[index] if level is None else values[index] == level for index, level in self.parts)
        return np.asarray(math.prod(parts, start=1.0))


def plan_columns(formula: Formula, factors: Sequence[Factor], row_count: int) -> list[DesignColumn]:
    """Return the columns for `factors`, which are in the order of `formula.factors`.

    Raises:
        InputError: The matrix would be too large.
    """
    indices = {(f.text, f.categorical): index for index, f in enumerate(formula.factors)}
    terms = [[indices[f.text, f.categorical] for f in term] for term in formula.terms]
    widths = [math.prod(len(factors[index].levels) or 1 for index in term) for term in terms]
    if sum(widths) > min(MAX_COLUMNS, MAX_CELLS / row_count):
        widest = ":".join(f.text for f in formula.terms[widths.index(max(widths))])
        raise InputError(
            f"The formula has {sum(widths):,} columns, {max(widths):,} of them for {widest!r}. "
            f"The limit is {MAX_COLUMNS} columns and {MAX_CELLS:,} cells. Merge some categories.",
            code="design_too_large",
            parameter="formula",
            value=widest,
        )
    text = " + ".join(["0", *(":".join(f"v{index}" for index in term) or "1" for term in terms)])
    columns = []
    for placeholder in _list_placeholders(text, tuple(len(factor.levels) for factor in factors)):
        matches = re.findall(r"v(\d+)(?:\[(?:T\.)?(\d+)\])?", placeholder)
        parts = tuple((int(index), int(level) if level else None) for index, level in matches)
        name = ":".join(format_term(factors[index], level) for index, level in parts)
        columns.append(DesignColumn(name or placeholder, parts))
    return columns


@lru_cache
def _list_placeholders(text: str, level_counts: tuple[int, ...]) -> tuple[str, ...]:
    """Return the column names of the formula `text` over `v0`, `v1`, ..., where a number has 0 levels."""
    placeholders = {
        f"v{index}": pd.Categorical([0], pd.RangeIndex(count)) if count else [1.0]
        for index, count in enumerate(level_counts)
    }
    matrix = formulaic.model_matrix(text, pd.DataFrame(placeholders, [0]), output="numpy", context={})
    return tuple(matrix.model_spec.column_names)


def format_term(factor: Factor, level: int | None) -> str:
    return factor.expression.text + ("" if level is None else f"[{factor.levels[level]}]")
