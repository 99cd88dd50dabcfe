"""Group shares within the categories of a column, and shares of a count such as posts."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ..arrays import Bools, Floats
from ..designs.base import SamplingDesign
from ..designs.ranking import check_missing_values
from ..errors import InputError
from ..inference.independence import compute_independence_test
from ..inference.linearization import LinearizedEstimate
from ..labels.conditions import LabelCondition
from ..labels.labels import LabelVariable
from ..results import Caveat, Estimate, Estimates, IndependenceTest
from .categories import Categories
from .diagnostics import MIN_GROUP_LABELS, diagnose_labels
from .estimate import resolve_comparison, resolve_domain
from .joint_estimator import JointEstimator
from .known_means import CalibratedCorrection, KnownMean
from .quantities import append_difference
from .weighted_shares import ShareEstimator


def estimate_cross_table(
    design: SamplingDesign,
    variable: LabelVariable,
    by: LabelVariable | Categories | None = None,
    *,
    weight_by: tuple[str, Floats] | None = None,
    domain: Bools | None = None,
    condition: LabelCondition | None = None,
    compare: tuple[str, str] | None = None,
    level: float = 0.95,
    plain: bool = False,
    known_means: Mapping[str, KnownMean] | None = None,
) -> Estimates:
    """Estimate each group's `share`, overall and within each category of `by`.

    With `by`, it adds `cell_share`, the joint distribution; `category_share`, overall and within each
    group; and a test of independence. Nodes with a missing value or "cannot tell" are excluded.

    Args:
        weight_by: A column's name and its values by node. Shares are then of its total, not of accounts.

    The other arguments and the exceptions are those of `estimate_groups`.
    """
    domain_mask, groups = resolve_domain(design, domain), variable.labels.groups
    compared, variables = resolve_comparison(compare, groups), [variable]
    if isinstance(by, LabelVariable):
        if by.name == variable.name:
            message = f"{by.name!r} is the estimated variable, so it cannot define the categories too."
            raise InputError(message, code="same_variable", parameter="by", value=by.name)
        variables.append(by)
    condition = condition and condition.align_variables(*variables)
    estimator = JointEstimator(
        design,
        condition.variables if condition else variables,
        domain=domain,
        condition=condition.mask if condition else None,
        crossed=len(variables) > 1,
        plain=plain,
    )
    conflicts = []
    if known_means:
        estimator.correction = calibrated = CalibratedCorrection(estimator.correction, known_means)
        conflicts = calibrated.warnings
    table = _Table(estimator, by, weight_by, level)
    estimates = [] if by is None else list(table.estimate_by_category(compared))
    diagnostics = estimator.design.diagnose(domain_mask, estimator.correction.membership)
    if conflicts:
        diagnostics = replace(
            diagnostics, warnings=(*diagnostics.warnings, *conflicts), supports_intervals=False
        )
    test = table.test_independence() if diagnostics.supports_intervals else None
    return Estimates(
        estimates=diagnostics.apply([*table.estimate_group_shares(None, compared), *estimates]),
        warnings=(*diagnostics.warnings, *diagnose_labels(estimator.margins[0]), *table.list_warnings()),
        level=level,
        details={
            "method": "design",
            "groups": list(groups),
            "labels": int(estimator.label_counts.sum()),
            "label_errors": estimator.outcomes.error_rates,
            "diagnostics": diagnostics.details,
            "by": table.column,
            "weight_by": weight_by and weight_by[0],
            "independence": test,
        },
    )


class _Table:
    """A cell is one class of the estimator, within one part of the nodes."""

    def __init__(
        self,
        estimator: JointEstimator,
        by: LabelVariable | Categories | None,
        weight_by: tuple[str, Floats] | None,
        level: float,
    ) -> None:
        self._groups, design = estimator.labels.groups, estimator.design
        self._weight_name = weight_by[0] if weight_by else None
        known, self._warnings = np.ones(design.node_count, dtype=bool), list[Caveat]()
        columns = {by.column: by.codes >= 0} if isinstance(by, Categories) else {}
        for name, has_value in (
            columns | ({weight_by[0]: np.isfinite(weight_by[1])} if weight_by else {})
        ).items():
            self._warnings += check_missing_values(design, estimator.domain_mask, has_value, name)
            known &= has_value
        self.column, self._names, parts = None, [""], [known]
        self._class_index = np.arange(len(self._groups))[:, None]
        if isinstance(by, Categories):
            self.column, self._names = by.column, list(by.names)
            parts = [known & (by.codes == code) for code in range(len(by.names))]
        elif by is not None:
            self.column, self._names = by.name, list(by.labels.groups)
            self._class_index = self._class_index * len(estimator.margins[1].predicted) + np.arange(
                len(self._names)
            )
        self._class_index, self._part_index = np.broadcast_arrays(self._class_index, np.arange(len(parts)))
        self._shares = ShareEstimator(estimator, parts, known, weight_by, level)
        self._label_counts = self._shares.label_counts[self._part_index, self._class_index]
        self._is_sparse = (self._label_counts.sum(axis=0) < MIN_GROUP_LABELS) & (
            not self._shares.is_fully_labelled
        )
        self._is_sparse |= ~self._label_counts.any(axis=0)

    def estimate_group_shares(
        self, category: int | None, compared: tuple[int, int] | None
    ) -> Iterator[Estimate]:
        """Yield each group's share within `category`, or within all."""
        within = slice(None) if category is None else slice(category, category + 1)
        fields = {"column": self._weight_name}
        if category is not None:
            fields = {"column": self.column, "at": self._names[category]}
        estimates, shares = zip(
            *(
                self._estimate_ratio("share", (g, within), (slice(None), within), group=group, **fields)
                for g, group in enumerate(self._groups)
            ),
            strict=True,
        )
        if category is not None and self._is_sparse[category]:
            estimates = tuple(replace(each.without_interval(), value=None) for each in estimates)
        return append_difference(
            list(estimates), LinearizedEstimate.stack(shares), self._shares.intervals, compared
        )

    def estimate_by_category(self, compared: tuple[int, int] | None) -> Iterator[Estimate]:
        everything = slice(None)
        for c in range(len(self._names)):
            yield from self.estimate_group_shares(c, compared)
        for c, name in enumerate(self._names):
            fields = {"column": self.column, "at": name}
            yield self._estimate_ratio("category_share", (everything, c), everything, **fields)[0]
            estimates, shares = zip(
                *(
                    self._estimate_ratio("category_share", (g, c), g, group=group, **fields)
                    for g, group in enumerate(self._groups)
                ),
                strict=True,
            )
            yield from append_difference(
                list(estimates), LinearizedEstimate.stack(shares), self._shares.intervals, compared
            )
        for (c, name), (g, group) in product(enumerate(self._names), enumerate(self._groups)):
            estimate = self._estimate_ratio(
                "cell_share", (g, c), everything, group=group, column=self.column, at=name
            )[0]
            yield replace(estimate.without_interval(), value=None) if self._is_sparse[c] else estimate

    def test_independence(self) -> IndependenceTest | None:
        """Test the groups and categories that have enough labels, unless a heavy tail prevents it."""
        is_tested = self._label_counts.sum(axis=1) >= (
            1 if self._shares.is_fully_labelled else MIN_GROUP_LABELS
        )
        cells = np.ix_(is_tested, ~self._is_sparse)
        if self._shares.warnings or not self._class_index[cells].size:
            return None
        totals = self._shares.totals[self._part_index[cells], self._class_index[cells]]
        return compute_independence_test(totals, self._shares.intervals)

    def list_warnings(self) -> list[Caveat]:
        warnings = [*self._warnings, *self._shares.warnings]
        if self.column and self._is_sparse.any():
            names = ", ".join(repr(self._names[c]) for c in np.flatnonzero(self._is_sparse))
            message = (
                f"These categories of {self.column!r} have fewer than {MIN_GROUP_LABELS} drawn labels, so "
                f"they have no group shares and are not tested: {names}. Draw more labels among them."
            )
            warnings.append(Caveat("sparse_categories", message))
        return warnings

    def _estimate_ratio(
        self, quantity: str, numerator: Any, denominator: Any, **fields: Any
    ) -> tuple[Estimate, LinearizedEstimate]:
        """Return the ratio of two sets of cells, each an index into the table of groups by categories."""
        masks = np.zeros((2, *self._shares.label_counts.shape), dtype=bool)
        for mask, cells in zip(masks, (numerator, denominator), strict=True):
            mask[self._part_index[cells], self._class_index[cells]] = True
        estimate, share = self._shares.estimate_share(*masks, **fields)
        estimate, counts = replace(estimate, quantity=quantity), self._label_counts.sum(axis=1)
        group = fields.get("group")
        if group is not None and (not counts[self._groups.index(group)] or np.count_nonzero(counts) < 2):
            estimate = replace(estimate.without_interval(), value=None)
        return estimate, share
