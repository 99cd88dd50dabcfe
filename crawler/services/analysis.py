"""Estimates, descriptives and sample size plans for one label variable of a study."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from adjustedwalk.estimation.arrays import Floats
from adjustedwalk.estimation.errors import InputError, NotEnoughDataError
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.groups.planning import LABEL_COST, Plan, plan_margin
from adjustedwalk.estimation.labels.labels import Labels, LabelVariable
from adjustedwalk.estimation.labels.outcomes import assume_error_rate
from adjustedwalk.estimation.results import Caveat, Estimates
lazy from adjustedwalk.estimation.classification.leakage import widen_intervals
lazy from adjustedwalk.estimation.groups.cross_table import estimate_cross_table

from ..labelling.groups import resolve_group
from ..labelling.labels import load_labels
from ..labelling.records import Variable
from ..labelling.summary import summarize_labels
from ..labelling.variables import load_variable
from ..scoring import training as scoring
from ..storage.base import Store
from ..storage.snapshot import Snapshot
from .analysis_properties import publish_design, publish_variable
from .coverage import check_known_size
from .known_means import resolve_known_means
from .label_columns import LabelColumns
from .population import attach_population
lazy from ..io.tables import Table
lazy from ..scoring.confusion_import import estimate_predicted_shares, read_confusion
lazy from .subgroups import describe_columns, resolve_categories, resolve_counts

type Method = Literal["design", "matrix", "uncorrected"]
DEFAULT_CUTOFF = 0.2


class Analysis:
    """One snapshot of a study, shared by any number of estimates.

    Its methods take the keywords of the `Study` methods of the same names, except `variable`.
    With `store_scores=False`, nothing is written to the study, even if the classifier must be trained.
    """

    def __init__(self, store: Store, variable: str | None = None, *, store_scores: bool = True) -> None:
        self.snapshot = Snapshot(store)
        self.columns = LabelColumns(self.snapshot, store_scores=store_scores)
        self._variable_name = variable
        self._store_scores = store_scores

    @cached_property
    def variable(self) -> Variable:
        return load_variable(self.snapshot.store, self._variable_name)

    @cached_property
    def labels(self) -> Labels:
        # Load the variable first, so that no draw refers to a later stage of the crawl than the design.
        return load_labels(self.snapshot.store, self.variable, self.snapshot.design.node_count)

    @cached_property
    def scores(self) -> scoring.Scores | None:
        return scoring.get_current_scores(
            self.snapshot, self.variable.name, self.labels, keep=self._store_scores
        )

    def estimate(
        self,
        *,
        method: Method = "design",
        confusion: Table | None = None,
        where: str | None = None,
        by: str | None = None,
        bins: Sequence[float] | None = None,
        weight_by: str | None = None,
        rank: str | None = None,
        cutoffs: Sequence[float] = (DEFAULT_CUTOFF,),
        compare: str | Sequence[str] | None = None,
        level: float = 0.95,
        plain: bool = False,
        label_error: float | None = None,
        size: int | None = None,
        means: Mapping[str, float] | None = None,
        totals: Mapping[str, float] | None = None,
        reading: Mapping[str, str] | None = None,
    ) -> Estimates:
        """Estimate the group quantities. See `Study.estimate`."""
        snapshot, labels, confusion_matrix = self.snapshot.assume_population_size(size), self.labels, None
        self.columns.load_columns([by, weight_by, rank], where)
        known_means = resolve_known_means(snapshot, method, size, means, totals)
        arguments = self._resolve_arguments(where, compare)
        is_table = by is not None or weight_by is not None or bins is not None
        has_other_method = method != "design" or confusion is not None
        if has_other_method and (is_table or arguments["condition"]):
            raise InputError(
                '`by`, `weight_by` and a label variable in `where` require `method="design"`.',
                code="conflicting_arguments",
                parameter="method",
                value=method,
            )
        if is_table and (rank is not None or np.ravel(cutoffs).tolist() != [DEFAULT_CUTOFF]):
            raise InputError(
                "With `by` or `weight_by` there is no visibility estimate, so omit `rank` and `cutoffs`.",
                code="conflicting_arguments",
                parameter="cutoffs" if rank is None else "rank",
                value=cutoffs if rank is None else rank,
            )
        variable = self._create_variable(assume_error_rate(labels, label_error, method))
        if is_table:
            result = estimate_cross_table(
                snapshot.design,
                variable,
                resolve_categories(self.columns, snapshot.design, by, bins, arguments["domain"]),
                weight_by=resolve_counts(self.columns, weight_by),
                level=level,
                plain=plain,
                known_means=known_means,
                **arguments,
            )
            return attach_population(self._attach_variable(result), snapshot, where, size)
        if arguments["condition"]:
            arguments["condition"] = arguments["condition"].align_variables(variable)
            if len(arguments["condition"].list_selected_groups()) < 2:
                message = (
                    f"`where` leaves one group of {variable.name!r}. To describe it, use `Study.describe()`."
                )
                raise InputError(message, code="single_group", parameter="where", value=where)
        probabilities = self.scores.probabilities if self.scores else None
        if (
            self.scores
            and self.scores.excluded is not None
            and (confusion is not None or method == "uncorrected")
        ):
            # These estimates use no labels, and a supplied matrix describes the supplied scores.
            probabilities = self.scores.excluded
        warnings: tuple[Caveat, ...] = ()
        if confusion is not None:
            shares = estimate_predicted_shares(snapshot.design, probabilities)
            confusion_matrix, warnings = read_confusion(confusion, labels.groups, reading, shares)
        rank_name, ranks = snapshot.resolve_ranking(rank)
        estimate = partial(
            estimate_groups,
            snapshot.design,
            variable.labels,
            rank=ranks,
            rank_name=rank_name,
            method=method,
            confusion=confusion_matrix,
            cutoffs=cutoffs,
            level=level,
            plain=plain,
            size=method == "design",
            known_size=size,
            known_means=known_means,
            **arguments,
        )
        result = estimate(scores=probabilities)
        if self.scores and self.scores.fallback is not None and confusion is None and method != "uncorrected":
            result = widen_intervals(result, estimate(scores=self.scores.fallback, method="design"))
        result = replace(result, warnings=(*result.warnings, *warnings))
        return attach_population(self._attach_variable(result), snapshot, where, size)

    def describe(
        self,
        columns: str | Sequence[str] = (),
        *,
        where: str | None = None,
        rank: str | None = None,
        compare: str | Sequence[str] | None = None,
        quantiles: Sequence[float] | None = None,
        level: float = 0.95,
        size: int | None = None,
        by_group: bool = True,
        tails_by_group: bool = True,
    ) -> Estimates:
        """Estimate descriptive statistics. See `Study.describe`, and `Study.estimate` for `size`.

        `by_group=False` ignores the labels. `tails_by_group=False` omits each group's `degree_at_least`.
        """
        snapshot = self.snapshot.assume_population_size(size)
        check_known_size(snapshot, size)
        names = [columns] if isinstance(columns, str) else columns
        self.columns.load_columns([*names, rank], where)
        rank_name, ranks = snapshot.resolve_ranking(rank)
        describe = partial(
            describe_columns,
            snapshot.design,
            list(map(self.columns.get_column, names)),
            rank=ranks,
            rank_name=rank_name,
            quantiles=quantiles,
            tails_by_group=tails_by_group,
            known_size=size,
            level=level,
            **self._resolve_arguments(where, compare),
        )
        requires_groups = bool(self._variable_name or compare)
        if by_group and (requires_groups or len(self.columns.names) == 1):
            try:
                result = self._attach_variable(describe(variable=self._create_variable(self.labels)))
                return attach_population(result, snapshot, where, size)
            except NotEnoughDataError:
                if requires_groups:
                    raise
        result = describe(variable=None)
        result = replace(result, warnings=(*result.warnings, *self.columns.warnings))
        if self._store_scores:
            publish_design(self.snapshot)
        return attach_population(result, snapshot, where, size)

    def plan(
        self,
        margin: float,
        *,
        quantity: str = "share",
        group: str | None = None,
        label_cost: float = LABEL_COST,
        where: str | None = None,
        level: float = 0.95,
    ) -> Plan:
        """Plan the requests and labels that reach `margin`. See `Study.plan`."""
        group_name = None if group is None else resolve_group(group, self.variable.groups, "group")
        estimates, requests = self.estimate(where=where, level=level), self.request_count
        return plan_margin(
            estimates, margin, requests=requests, quantity=quantity, group=group_name, label_cost=label_cost
        )

    @property
    def request_count(self) -> int:
        """The cost of the sample. An imported sample made no requests, so each account counts as one."""
        return self.snapshot.progress.requests or self.snapshot.progress.fetched

    @property
    def _probabilities(self) -> Floats | None:
        return self.scores.verified_probabilities if self.scores else None

    def _create_variable(self, labels: Labels) -> LabelVariable:
        return self.columns.create_variable(self.variable, labels, self._probabilities)

    def _resolve_arguments(self, where: str | None, compare: str | Sequence[str] | None) -> dict[str, Any]:
        pair = None
        if compare is not None:
            names = compare.split(",") if isinstance(compare, str) else compare
            pair = tuple(resolve_group(name, self.variable.groups, "compare") for name in names)
            if len(pair) != 2:
                raise InputError(
                    f"`compare` takes two groups, such as A,B, not {compare!r}.",
                    code="invalid_comparison",
                    parameter="compare",
                    value=compare,
                )
        domain, condition = self.columns.resolve_where(where)
        return {"domain": domain, "condition": condition, "compare": pair}

    def _attach_variable(self, result: Estimates) -> Estimates:
        if self._store_scores:
            publish_variable(self.snapshot, self.variable.name, self.labels, self._probabilities)
        disputes = summarize_labels(self.snapshot.store, self.variable).warnings()
        warnings = (*(self.scores.warnings if self.scores else ()), *disputes, *self.columns.warnings)
        return replace(
            result,
            warnings=(*result.warnings, *dict.fromkeys(warnings)),
            details={"variable": self.variable.name, **result.details},
        )
