"""Regression on a study's profile columns and label variables."""

from dataclasses import replace

from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.groups.regression import estimate_regression, parse_formula
from adjustedwalk.estimation.labels.labels import LabelVariable
from adjustedwalk.estimation.regression.results import Regression

from ..storage.base import Store
from ..storage.snapshot import Snapshot
from .label_columns import LabelColumns
from .population import attach_population


def regress_study(
    store: Store, formula: str, *, family: str, where: str | None, level: float, plain: bool = False
) -> Regression:
    """Fit `formula` to the study. See `Study.regress`."""
    columns = LabelColumns(Snapshot(store))
    return regress_columns(columns, formula, family=family, where=where, level=level, plain=plain)


def regress_columns(
    label_columns: LabelColumns, formula: str, *, family: str, where: str | None, level: float, plain: bool
) -> Regression:
    """As `regress_study`, for a study that is already loaded."""
    snapshot, names = label_columns.snapshot, parse_formula(formula).columns
    label_columns.load_columns(names, where)
    values = {name: label_columns.get_column(name) for name in names}
    variables = {name: each for name, each in values.items() if isinstance(each, LabelVariable)}
    if len(set(variables.values())) < len(variables):
        message = f"The formula spells one label variable in two ways, among {list(variables)}. Use one."
        raise InputError(message, code="invalid_formula", parameter="formula", value=formula)
    domain, condition = label_columns.resolve_where(where)
    if condition:
        condition = condition.align_variables(*variables.values())
        variables |= {each.name: each for each in condition.variables[len(variables) :]}
    result = estimate_regression(
        snapshot.design.disable_pooling() if plain else snapshot.design,
        formula,
        {name: each for name, each in values.items() if name not in variables},
        variables,
        family=family,
        domain=domain,
        condition=condition.mask if condition else None,
        level=level,
    )
    return attach_population(
        replace(result, warnings=(*result.warnings, *label_columns.warnings)), snapshot, where
    )
