"""The response vector and design matrix of a formula over a data frame."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Bools, Floats, Ints
from ..errors import InputError, NotEnoughDataError
from .columns import Factor, plan_columns
from .expressions import Expression
from .formula import Formula
from .least_squares import MIN_RESIDUAL_DEGREES_OF_FREEDOM


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """A data frame whose accessors validate cells, and raise `InputError` naming the first invalid row."""

    table: pd.DataFrame
    format_row: Callable[[Hashable], str] = "Row {}".format
    """Describes a row in messages, given its index label."""

    def reject_rows(self, invalid: Any, code: str, cause: str | Callable[[int], str]) -> None:
        """Raise if the mask `invalid` selects any row. A callable `cause` receives its position."""
        if len(rows := np.flatnonzero(invalid)):
            others = f" {len(rows) - 1:,} other rows have the same error." if len(rows) > 1 else ""
            location = self.format_row(self.table.index[rows[0]])
            raise InputError(f"{location}: {cause(rows[0]) if callable(cause) else cause}{others}", code=code)

    def get_column(self, name: str) -> pd.Series[Any]:
        if list(self.table.columns).count(name) != 1:
            available = ", ".join(repr(str(column)[:60]) for column in self.table.columns[:20])
            message = f"There is no single column {name!r} among {available}."
            raise InputError(message, code="unknown_column", value=name)
        column = self.table[name].infer_objects()
        # Missing values give a Boolean column the object dtype.
        return column.astype("boolean") if pd.api.types.infer_dtype(column) == "boolean" else column

    def parse_numbers(self, name: str, hint: str = "") -> Floats:
        """Return a column as floats, with NaN for empty cells."""
        column = self.get_column(name)
        values = coerce_numbers(column)
        self.reject_rows(
            (np.isnan(values) & column.notna().to_numpy()) | np.isinf(values),
            "invalid_number",
            lambda row: f"{str(column.iloc[row])[:60]!r} in {name!r} is not a number.{hint}",
        )
        return values

    def encode_categories(self, name: str) -> tuple[Ints, list[str]]:
        """Return each row's category code, and the sorted category names."""
        column = self.get_column(name)
        self._reject_missing(name, column.isna())
        codes, categories = pd.factorize(column.astype(str) if column.dtype == object else column, sort=True)
        return codes, [str(category) for category in categories]

    def evaluate_expression(self, expression: Expression, *, allow_missing: bool = False) -> Floats:
        """Return the finite value of `expression` in each row."""
        if expression.category is not None:
            name = expression.columns[0]
            is_missing = self.get_column(name).isna().to_numpy()
            self._reject_missing(name, is_missing & (not allow_missing))
            codes, levels = ModelFrame(self.table.loc[~is_missing, [name]]).encode_categories(name)
            indicator = np.full(len(is_missing), np.nan)
            indicator[~is_missing] = codes == _find_category(name, levels, expression.category)
            return indicator
        columns = [self.parse_numbers(name) for name in expression.columns]
        if not allow_missing:
            for name, column in zip(expression.columns, columns, strict=True):
                self._reject_missing(name, np.isnan(column))
        values = expression.compute_values(columns)
        self.reject_rows(
            ~(np.abs(values) < 1e100) & ~np.isnan(columns).any(axis=0),
            "non_finite_value",
            lambda row: f"{expression.text} is not finite, or exceeds 1e100, at {columns[0][row]:g}.",
        )
        return values

    def evaluate_response(self, formula: Formula) -> tuple[str, Floats]:
        """Return the response's name and its values, with NaN where it is missing."""
        assert formula.response is not None
        name = formula.response.text
        if set(formula.covariates) >= set(formula.response_columns):
            message = f"{formula.response.columns[0]!r} appears on both sides of the formula."
            raise InputError(message, code="invalid_formula", parameter="formula")
        values = self.evaluate_expression(formula.response, allow_missing=True)
        if np.isnan(values).all():
            raise NotEnoughDataError(f"No row has a value of {name!r}.", code="too_few_responses", value=name)
        return name, values

    def build_design(self, formula: Formula, observed: Bools | None = None) -> tuple[Floats, tuple[str, ...]]:
        """Return the (rows, coefficients) design matrix and its column names.

        Every category must occur in the `observed` rows, if given.
        """
        factors = [self.encode_factor(factor) for factor in formula.factors]
        columns = plan_columns(formula, factors, len(self.table))
        for factor in factors:
            # With more categories than this, `check_estimable` gives the clearer message.
            if (
                observed is not None
                and 0 < len(factor.levels) <= observed.sum() - MIN_RESIDUAL_DEGREES_OF_FREEDOM
            ):
                self._reject_unobserved(factor, observed)
        design = np.empty((len(self.table), len(columns)))
        for index, column in enumerate(columns):
            design[:, index] = column.compute_values([factor.values for factor in factors])
        return design, tuple(column.name for column in columns)

    def encode_factor(self, expression: Expression) -> Factor:
        """Return the numbers of `expression`, or its category codes with the reference category first."""
        name = expression.text
        if not (expression.categorical or (expression.is_column and self.is_categorical(name))):
            return Factor(expression, self.evaluate_expression(expression))
        codes, levels = self.encode_categories(name)
        if expression.category is not None:
            reference = _find_category(name, levels, expression.category)
            codes = np.where(codes == reference, 0, codes + (codes < reference))
            levels.insert(0, levels.pop(reference))
        return Factor(expression, codes, tuple(levels))

    def _reject_unobserved(self, factor: Factor, observed: Bools) -> None:
        name, codes, categories = factor.expression.text, factor.values, factor.levels
        self.reject_rows(
            ~np.isin(codes, codes[observed]),
            "unobserved_category",
            lambda row: (
                f"{name!r} is {categories[codes[row]][:60]!r}, a category without responses, so its effect "
                "is unknown. Merge it with another."
            ),
        )

    def _reject_missing(self, name: str, missing: Any) -> None:
        self.reject_rows(missing, "missing_value", f"{name!r} is empty, but every row needs a value.")

    def is_categorical(self, name: str) -> bool:
        """Return whether a column holds categories. A mostly numeric column with a typo is rejected."""
        column = self.get_column(name)
        if column.dtype.kind in "biuf":
            return False
        if not isinstance(column.dtype, pd.CategoricalDtype):
            distinct = pd.Series(column.dropna().unique())
            if 0.5 < np.isfinite(coerce_numbers(distinct)).sum() / max(len(distinct), 1) < 1:
                quoted = name if name.isidentifier() else f"`{name}`"
                self.parse_numbers(name, f" If it holds categories, write C({quoted}).")
        return True


def _find_category(name: str, levels: list[str], category: str) -> int:
    """Return the index of `category`. An exact match precedes a caseless one."""
    for candidates, key in (
        (levels, category),
        ([level.casefold() for level in levels], category.casefold()),
    ):
        if key in candidates:
            return candidates.index(key)
    available = ", ".join(repr(level[:60]) for level in levels[:20])
    message = f"{name!r} has no category {category!r}; expected one of {available}."
    raise InputError(message, code="unknown_category", parameter="formula", value=f"{name}[{category}]")


def coerce_numbers(column: pd.Series[Any]) -> Floats:
    """Return `column` as floats, with NaN for every cell that is not a number."""
    if column.dtype.kind not in "biuf":
        column = pd.to_numeric(column.astype(str), errors="coerce")
    return column.to_numpy(dtype=float, na_value=np.nan)
