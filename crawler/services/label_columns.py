"""A study's label variables, looked up by name as if they were profile columns."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
lazy import pandas as pd

from adjustedwalk.estimation.arrays import Bools, Floats
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.groups.joint_estimator import check_variable_count
from adjustedwalk.estimation.labels.conditions import LabelCondition
from adjustedwalk.estimation.labels.labels import Labels, LabelVariable
from adjustedwalk.estimation.results import Caveat

from ..labelling.groups import normalize_name
from ..labelling.labels import load_labels
from ..labelling.records import Variable
from ..labelling.summary import summarize_labels
from ..labelling.variables import list_variable_names, load_variable
from ..scoring import training as scoring
from ..storage.snapshot import Snapshot
lazy from ..filters import parse_filter

LABEL_PREFIX = "label_"


class LabelColumns:
    """Loads each label variable of `snapshot` once, and trains its classifier if that is out of date."""

    def __init__(self, snapshot: Snapshot, *, store_scores: bool = True) -> None:
        self.snapshot, self._store_scores = snapshot, store_scores
        self._variables: dict[str, LabelVariable] = {}
        self._warnings: dict[str, tuple[Caveat, ...]] = {}

    @cached_property
    def names(self) -> list[str]:
        return list_variable_names(self.snapshot.store)

    @property
    def warnings(self) -> tuple[Caveat, ...]:
        """The warnings about the scores and the disputed labels of every variable loaded so far."""
        return tuple(warning for warnings in self._warnings.values() for warning in warnings)

    def load_columns(self, names: Iterable[str | None], where: str | None) -> Mapping[str, pd.Series]:
        """Apply `Snapshot.load_columns` to `names` and the columns of `where`."""
        clauses = [] if where is None else parse_filter(where)
        return self.snapshot.load_columns([*names, *(clause.column for clause in clauses)])

    def find_variable(self, name: str) -> LabelVariable | None:
        """Return the label variable `name` or `label_NAME`, or None. A profile column takes precedence."""
        spellings = {
            normalize_name(prefix + each): each for prefix in (LABEL_PREFIX, "") for each in self.names
        }
        if (match := spellings.get(normalize_name(name))) is None:
            return None
        with suppress(InputError):
            self.snapshot.get_column(name)
            return None
        return self.load_variable(match)

    def load_variable(self, name: str | None) -> LabelVariable:
        """Return the variable that `load_variable` selects."""
        store = self.snapshot.store
        variable = load_variable(store, name)
        if (name := variable.name) not in self._variables:
            labels = load_labels(store, variable, self.snapshot.design.node_count)
            scores = scoring.get_current_scores(self.snapshot, name, labels, keep=self._store_scores)
            probabilities = scores.verified_probabilities if scores else None
            self._variables[name] = self.create_variable(variable, labels, probabilities)
            disputes = summarize_labels(store, variable).warnings()
            self._warnings[name] = (*(scores.warnings if scores else ()), *disputes)
        return self._variables[name]

    def create_variable(self, variable: Variable, labels: Labels, scores: Floats | None) -> LabelVariable:
        """Without draws of its own, `variable` takes those of another whose drawn accounts it all labels."""
        store, source = self.snapshot.store, variable
        for name in [] if variable.rounds else self.names:
            if (other := load_variable(store, name)).rounds:
                other_labels = load_labels(store, other, len(labels.codes))
                drawn = np.concatenate([draw.drawn for draw in other_labels.draws])
                if (labels.codes[drawn[other_labels.codes[drawn] >= 0]] >= 0).all():
                    labels, source = replace(labels, draws=other_labels.draws), other
                    break
        return LabelVariable(variable.name, labels, scores, tuple(each.design.seed for each in source.rounds))

    def get_warnings(self, variable: LabelVariable) -> tuple[Caveat, ...]:
        """Return the `warnings` of one variable."""
        return self._warnings[variable.name]

    def get_column(self, name: str) -> LabelVariable | pd.Series:
        """Return the label variable or the profile column `name`. Raises InputError if there is neither."""
        try:
            return self.find_variable(name) or self.snapshot.get_column(name)
        except InputError as error:
            if error.code != "unknown_column" or not self.names:
                raise
            message = f"{error} The label variables are: {', '.join(self.names)}."
            raise InputError(message, code=error.code, value=name) from None

    def resolve_where(self, where: str | None) -> tuple[Bools | None, LabelCondition | None]:
        """Return the accounts that can meet `where`, and how that depends on label variables, if it does.

        "Cannot tell" is a missing value, which fails every comparison.
        """
        variables: dict[str, LabelVariable] = {}
        self.load_columns([], where)
        for clause in [] if where is None else parse_filter(where):
            if isinstance(column := self.get_column(clause.column), LabelVariable):
                variables[clause.column] = column
                for operand in [] if clause.symbol == "contains" else clause.operands:
                    if operand.lower() not in map(str.lower, groups := column.labels.groups):
                        message = (
                            f"{operand!r} is not a group of {column.name!r}: {', '.join(map(repr, groups))}."
                        )
                        raise InputError(message, code="unknown_group", parameter="where", value=operand)
        if where is None or not variables:
            return self.snapshot.compute_domain_mask(where), None
        distinct, count = tuple(dict.fromkeys(variables.values())), self.snapshot.account_count
        check_variable_count(distinct)
        mask = np.zeros((*(len(each.labels.groups) + 1 for each in distinct), count), dtype=bool)
        for codes in np.ndindex(mask.shape[:-1]):
            values = {
                each: (*each.labels.groups, None)[code] for each, code in zip(distinct, codes, strict=True)
            }
            mask[codes] = self.snapshot.evaluate_condition(
                where, {name: values[each] for name, each in variables.items()}
            )
        domain = self.snapshot.check_domain(mask.reshape(-1, count).any(axis=0), where)
        return None if domain.all() else domain, LabelCondition(distinct, mask)
