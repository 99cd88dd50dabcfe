"""A formula evaluated for every account under every combination of the classes of its label variables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..arrays import Floats
from ..errors import InputError
from .columns import DesignColumn, Factor, format_term, plan_columns
from .expressions import Expression
from .formula import Formula
from .model_frame import ModelFrame, coerce_numbers

RESIDUAL_CATEGORIES = ("other", "others")
"""A group with such a name is the default reference."""

type FactorValues = list[NDArray[Any]]


class Contrast(NamedTuple):
    """An average marginal effect is the mean of `(prediction at high - prediction at low) / step`."""

    name: str
    low: FactorValues
    high: FactorValues
    step: Floats | float = 1.0


@dataclass(frozen=True, eq=False)
class ClassModel:
    """Arrays broadcast to the shape (class_count, account_count).

    `classes` has a row for each combination and a column for each label variable. `accounts` has the
    other columns. Neither has missing values.
    """

    formula: Formula
    classes: pd.DataFrame
    accounts: pd.DataFrame

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.classes), len(self.accounts)

    @cached_property
    def factors(self) -> list[Factor]:
        return [self._encode(each) for each in self.formula.factors]

    @cached_property
    def columns(self) -> list[DesignColumn]:
        for factor in (each for each in self.factors if len(each.levels) == 1):
            name = factor.expression.text
            message = f"The term {name!r} is {factor.levels[0][:60]!r} for every selected account. Drop it."
            raise InputError(message, code="collinear_term", parameter="formula", value=name)
        return plan_columns(self.formula, self.factors, len(self.classes) * len(self.accounts))

    @cached_property
    def response(self) -> Factor:
        """The numeric response. Two categories give the indicator of the one that is not the reference."""
        assert self.formula.response is not None
        factor = self._encode(self.formula.response)
        if not factor.levels:
            return factor
        name, levels = factor.expression.text, factor.levels
        if len(levels) == 2:
            return Factor(replace(factor.expression, text=format_term(factor, 1)), 1.0 * factor.values)
        if np.isfinite(numbers := coerce_numbers(pd.Series(levels))).all():
            return Factor(factor.expression, numbers[factor.values])
        raise InputError(
            f"The response {name!r} has {len(levels):,} categories; expected numbers or two categories. "
            f"Model one at a time, as in '{name}[{levels[-1][:60]}] ~ ...'.",
            code="categorical_response",
            parameter="formula",
            value=name,
        )

    @cached_property
    def offset(self) -> Floats:
        return np.zeros(1) if self.formula.offset is None else self._encode(self.formula.offset).values

    def build_design(self) -> Floats:
        """Return shape (class_count * account_count, column_count)."""
        design = np.empty((len(self.columns), *self.shape))
        for target, column in zip(design, self.columns, strict=True):
            target[:] = column.compute_values([factor.values for factor in self.factors])
        return design.reshape(len(design), -1).T

    def compute_predictor(self, coefficients: Floats, values: FactorValues) -> Floats:
        """Return the linear predictor if the factors had `values`."""
        terms = [
            x * column.compute_values(values) for column, x in zip(self.columns, coefficients, strict=True)
        ]
        # The smaller arrays are added first, so that few sums have the full shape.
        return np.broadcast_to(sum(sorted([self.offset, *terms], key=np.size)), self.shape)

    def sum_columns(self, weights: Floats, values: FactorValues) -> Floats:
        """Return the sum of each column times `weights`, if the factors had `values`."""
        columns = (np.broadcast_to(column.compute_values(values), self.shape) for column in self.columns)
        return np.array([np.einsum("kn,kn->", weights, each) for each in columns])

    def iterate_contrasts(self) -> Iterator[Contrast]:
        """Yield each category against its reference, each indicator's 1 against 0, and each number's slope.

        The slope is per unit of the term, such as `log(x)`, unless other terms use the same column.
        """
        values = [factor.values for factor in self.factors]

        def substitute(changes: Mapping[int, Any]) -> FactorValues:
            return [np.asarray(changes.get(index, each)) for index, each in enumerate(values)]

        users = {
            name: [index for index, factor in enumerate(self.factors) if name in factor.expression.columns]
            for name in self.formula.covariates
        }
        shared = set()
        for index, factor in enumerate(self.factors):
            related = {other for name in factor.expression.columns for other in users[name]}
            if factor.expression.category is not None and not factor.levels:
                # The indicators of one column exclude each other.
                if all(self.factors[other].expression.text.endswith("]") for other in related):
                    low = dict.fromkeys(related, 0.0)
                    yield Contrast(factor.expression.text, substitute(low), substitute(low | {index: 1.0}))
            elif len(related) > 1:
                shared |= set(factor.expression.columns)
            elif factor.levels or _is_binary(factor.values):
                for level in range(1, len(factor.levels) or 2):
                    name = format_term(factor, level if factor.levels else None)
                    yield Contrast(name, substitute({index: 0}), substitute({index: level}))
            else:
                step = 1e-4 * float(factor.values.std())
                low_values, high_values = (substitute({index: factor.values + x * step}) for x in (-0.5, 0.5))
                yield Contrast(factor.expression.text, low_values, high_values, step)
        for name in (name for name in users if name in shared and name in self.accounts):
            factors = {index: self.factors[index] for index in users[name]}
            column = coerce_numbers(self.accounts[name])
            is_step = (
                each.levels or (_is_binary(each.values) and each.expression.tree) for each in factors.values()
            )
            if any(is_step):
                continue
            steps = 1e-4 * np.minimum(np.abs(column), column.std()) + 1e-9 * column.std()
            low_values, high_values = (
                substitute({i: self._evaluate_at(f.expression, name, at) for i, f in factors.items()})
                for at in ((column * 0, column * 0 + 1) if _is_binary(column) else (column, column + steps))
            )
            yield Contrast(name, low_values, high_values, 1.0 if _is_binary(column) else steps)

    def _evaluate_at(self, expression: Expression, name: str, values: Floats) -> Floats:
        return expression.compute_values(
            [values if each == name else coerce_numbers(self.accounts[each]) for each in expression.columns]
        )

    def _encode(self, expression: Expression) -> Factor:
        is_label = [name in self.classes for name in expression.columns]
        if not any(is_label):
            return ModelFrame(self.accounts, lambda _: "An account").encode_factor(expression)
        if not all(is_label):
            raise InputError(
                f"{expression.text!r} mixes a label variable and a profile column in one calculation. "
                "Write an interaction instead, such as 'group:x'.",
                code="invalid_formula",
                parameter="formula",
                value=expression.text,
            )
        if expression.is_column:
            reference = choose_reference(list(self.classes[expression.text]))
            expression = replace(expression, categorical=True, category=reference)
        factor = ModelFrame(self.classes, lambda _: "A group").encode_factor(expression)
        return replace(factor, values=factor.values[:, None])


def choose_reference(groups: Sequence[str]) -> str:
    """Return the group that is called "other", or else the first in alphabetical order, as R does."""
    return min(groups, key=lambda group: (group.casefold() not in RESIDUAL_CATEGORIES, group))


def _is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())
