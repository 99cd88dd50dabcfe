"""Sizes, the degree distribution and profile columns, overall and by group."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from ..arrays import Bools, Floats
from ..designs.base import SamplingDesign
from ..designs.ranking import check_missing_values
from ..errors import InputError
from ..inference.adjustments import predict_exclusive_variance, predict_total_variance
from ..inference.intervals import POSITIVE, PROPORTION, IntervalEstimator, Limits
from ..inference.linearization import LinearizedEstimate
from ..labels.conditions import LabelCondition
from ..labels.labels import Labels
from ..results import Caveat, Estimate, Estimates
from .categories import compute_known_weights, encode_categories, is_numeric
from .diagnostics import FEW_ACCOUNTS, MIN_ACCOUNTS, NO_VARIATION, diagnose_labels
from .difference_estimator import DifferenceEstimator
from .estimate import estimate_mean_degree, resolve_comparison, resolve_domain
from .joint_estimator import create_estimator
from .quantiles import SPARSE_TAIL, Distribution
from .quantities import append_difference
from .sizes import estimate_sizes

MAX_QUANTILES = 100
DEGREE_THRESHOLDS = np.outer(10.0 ** np.arange(12), [1, 2, 5]).ravel()


def describe_accounts(
    design: SamplingDesign,
    labels: Labels | None = None,
    scores: Floats | None = None,
    *,
    columns: Mapping[str, Any] | None = None,
    degrees: bool = False,
    tails_by_group: bool = True,
    size: bool = False,
    known_size: int | None = None,
    rank: Floats | None = None,
    rank_name: str = "degree",
    compare: tuple[str, str] | None = None,
    domain: Bools | None = None,
    condition: LabelCondition | None = None,
    quantiles: Sequence[float] = (),
    level: float = 0.95,
) -> Estimates:
    """Estimate ratios of weighted totals for everyone and, with `labels`, for each group.

    Args:
        columns: Values by node, missing where unknown. A numeric column gives a `mean`, and any other a
            `category_share` for each category, among the accounts that have a value.
        degrees: Add `mean_degree`, and `degree_at_least`: the share of accounts whose degree, or `rank`,
            is at least 2, 5, 10, 20 and so on.
        tails_by_group: Whether each group gets its own `degree_at_least`.
        quantiles: Probabilities. Adds a `quantile` at each, of every numeric column and of the degrees.

    The other arguments and the exceptions are those of `estimate_groups`.
    """
    if compare is not None and labels is None:
        message = "Comparing two groups needs labels. Draw some with `Study.draw_labels()`."
        raise InputError(message, code="no_labels", parameter="compare", value=compare)
    if len(quantiles) > MAX_QUANTILES or not all(0 < each < 1 for each in quantiles):
        raise InputError(
            f"`quantiles` takes at most {MAX_QUANTILES} fractions between 0 and 1, such as 0.5 for the "
            f"median; got {', '.join(map(str, quantiles))}.",
            code="invalid_quantile",
            parameter="quantiles",
            value=list(quantiles),
        )
    describer = _Describer(design, labels, scores, compare, domain, condition, quantiles, level)
    frame, estimator = describer.frame, describer.estimator
    diagnostics = frame.diagnose(describer.domain_mask, describer.membership)
    estimates, warnings = (
        estimate_sizes(frame, describer.domain_mask, estimator, "design", level, known_size)
        if size
        else ([], [])
    )
    if degrees:
        estimates += describer.describe_degrees(rank, rank_name, tails_by_group=tails_by_group)
    for name, values in (columns or {}).items():
        estimates += describer.describe_column(name, pd.Series(values))
    warnings += [*dict.fromkeys(describer.warnings), *(diagnose_labels(estimator) if estimator else ())]
    return Estimates(
        estimates=diagnostics.apply(estimates),
        warnings=(*diagnostics.warnings, *warnings),
        level=level,
        details={"diagnostics": diagnostics.details},
    )


class _Denominator(NamedTuple):
    """What all means over the nodes that have a value share."""

    total: LinearizedEstimate
    """By class, if there is an estimator."""
    indicator: Floats
    """By node: 1 if it is in the domain and has a value, and otherwise as in `mask_unknown`."""
    design: SamplingDesign
    exclusive_indicator: Floats
    """`indicator` of the `exclusive_nodes` of `design`."""
    exclusive_membership: Floats
    """By class, of the same nodes. Without an estimator, one class holds them all."""

    def predict_variances(self, numerator: Floats, means: Floats) -> list[float]:
        """Return by class the model-based design variance of the mean of `numerator`, which is by node."""
        weights, fraction = self.design.node_weights, self.design.known_fraction
        values, totals = numerator.take(weights.exclusive_nodes), np.ravel(self.total.value)
        return [
            predict_exclusive_variance(
                weights, membership * (values - mean * self.exclusive_indicator) ** 2, fraction
            )
            / max(float(total), 1e-12) ** 2
            for membership, mean, total in zip(
                self.exclusive_membership, np.ravel(means), totals, strict=True
            )
        ]


class _Describer:
    """Estimates means over one domain, and collects their warnings."""

    def __init__(
        self,
        design: SamplingDesign,
        labels: Labels | None,
        scores: Floats | None,
        compare: tuple[str, str] | None,
        domain: Bools | None,
        condition: LabelCondition | None,
        quantiles: Sequence[float],
        level: float,
    ) -> None:
        self.domain_mask, self.frame = resolve_domain(design, domain), design.select_frame(domain)
        self._scores, self._condition, self._quantiles, self._level = scores, condition, quantiles, level
        self._compared = resolve_comparison(compare, labels.groups if labels else ())
        self.estimator = (
            create_estimator(self.frame, labels, scores, domain, condition, with_edges=False)
            if labels
            else None
        )
        self.membership = self.estimator.correction.membership if self.estimator else None
        self.warnings: list[Caveat] = []
        self._denominators: dict[tuple[DifferenceEstimator | None, bytes], _Denominator] = {}
        self._get_intervals = cache(lambda estimator: estimator.correction.create_interval_estimator(level))

    def describe_column(self, name: str, values: pd.Series[Any]) -> Iterator[Estimate]:
        if len(values) != self.frame.node_count:
            message = (
                f"The column {name!r} has {len(values):,} values for {self.frame.node_count:,} accounts."
            )
            raise InputError(message, code="shape_mismatch", parameter="columns", value=name)
        if is_numeric(values):
            yield from self._describe_numbers(name, values.to_numpy(dtype=float, na_value=np.nan))
            return
        _, codes, categories = encode_categories(self.frame, name, values, self.domain_mask)
        known = self._check_known(name, codes >= 0)
        for code, category in enumerate(categories):
            yield from self._estimate_shares("category_share", codes == code, known, name, category)

    def describe_degrees(self, rank: Floats | None, name: str, *, tails_by_group: bool) -> Iterator[Estimate]:
        frame, estimator = self.frame, self.estimator
        if self._condition is None:
            yield estimate_mean_degree(frame, self.domain_mask, self.membership, "design", self._level)
        if estimator is not None:
            degrees = frame.estimate_node_degrees()
            if not np.array_equal(degrees, frame.degrees, equal_nan=True):
                estimator = create_estimator(
                    frame,
                    estimator.labels,
                    self._scores,
                    self.domain_mask,
                    self._condition,
                    plain=True,
                    with_edges=False,
                )
            known = ~np.isnan(degrees)
            yield from self._estimate_group_means(
                estimator, "mean_degree", self._mask_values(degrees, known), known, POSITIVE
            )
        values = frame.degrees if rank is None else rank
        known = self._check_known(name, ~np.isnan(values))
        yield from self._estimate_quantiles(name, values, known)
        observed = values[frame.sampled_nodes][(known & self.domain_mask)[frame.sampled_nodes]]
        is_inside = (observed.min() < DEGREE_THRESHOLDS) & (observed.max() >= DEGREE_THRESHOLDS)
        for threshold in DEGREE_THRESHOLDS[is_inside].tolist():
            yield from self._estimate_shares(
                "degree_at_least", values >= threshold, known, name, threshold, by_group=tails_by_group
            )

    def _check_known(self, name: str, known: Bools) -> Bools:
        if not (known & self.domain_mask)[self.frame.sampled_nodes].any():
            message = f"No sampled account has a value in {name!r}. Choose another column."
            raise InputError(message, code="empty_column", parameter="columns", value=name)
        self.warnings += check_missing_values(self.frame, self.domain_mask, known, name)
        return known

    def _describe_numbers(self, name: str, values: Floats) -> Iterator[Estimate]:
        known = self._check_known(name, np.isfinite(values))
        # Rescaling to [0, 1] avoids overflow, and keeps a small variance from vanishing beside a large mean.
        origin = float(values[known].min())
        scale = float(values[known].max()) - origin or 1.0
        limits = (-origin / scale, np.inf) if origin >= 0 else None
        for each in self._estimate_means(
            "mean", (values - origin) / scale, known, (known,), limits, column=name
        ):
            offset = 0.0 if each.other else origin / scale
            value, low, high = (
                None if x is None else (x + offset) * scale for x in (each.value, each.low, each.high)
            )
            yield replace(each, value=value, se=each.se and each.se * scale, low=low, high=high)
        yield from self._estimate_quantiles(name, values, known)

    def _estimate_quantiles(self, name: str, values: Floats, known: Bools) -> Iterator[Estimate]:
        if not self._quantiles:
            return
        frame, estimator = self.frame, self.estimator

        def estimate_cumulative(classes: slice | None, threshold: float) -> LinearizedEstimate:
            numerator = self._mask_values(values <= threshold, known)
            if estimator is None or classes is None:
                return frame.estimate_node_total(numerator) / overall_total
            return estimator.correction.estimate_node_totals(numerator, classes).sum() / totals[classes].sum()

        def create_distribution(weight: Floats, membership: Floats | float, total: Floats) -> Distribution:
            squares = membership * self._get_denominator(None, known).indicator
            variance = predict_total_variance(frame.node_weights, squares, frame.known_fraction)
            return Distribution(values, weight, variance / max(float(total.sum()), 1e-12) ** 2)

        # Each row: a group or None, its classes in the correction, its distribution and its intervals.
        rows: list[tuple[str | None, slice | None, Distribution, IntervalEstimator]] = []
        if self._condition is None:
            overall_total = self._get_denominator(None, known).total
            distribution = create_distribution(
                compute_known_weights(frame, known, self.domain_mask), 1, overall_total.value
            )
            intervals = frame.create_interval_estimator("design", self._level, variables=self.membership)
            rows.append((None, None, distribution, intervals))
        if estimator is not None:
            totals = self._get_denominator(estimator, known).total
            weights = estimator.correction.compute_indicators()
            weights *= compute_known_weights(estimator.frame, known, self.domain_mask)
            intervals = self._get_intervals(estimator)
            subsets: dict[str | None, slice] = {None: slice(None)} if self._condition else {}
            subsets |= {group: slice(g, g + 1) for g, group in enumerate(estimator.labels.groups)}
            for group, classes in subsets.items():
                membership = estimator.correction.membership[classes].sum(axis=0)
                distribution = create_distribution(
                    weights[classes].sum(axis=0), membership, totals.value[classes]
                )
                rows.append((group, classes, distribution, intervals))
        for probability in self._quantiles:
            (overall, _), *by_group = (
                distribution.estimate_quantile(
                    probability, partial(estimate_cumulative, classes), intervals, group=group, column=name
                )
                for group, classes, distribution, intervals in rows
            )
            estimates = [overall]
            if estimator is not None:
                quantiles = LinearizedEstimate.stack([linearized for _, linearized in by_group])
                compared = append_difference(
                    [each for each, _ in by_group], quantiles, intervals, self._compared
                )
                estimates += map(estimator.withhold_unsupported, compared)
            if any(each.value is not None and each.low is None for each in estimates):
                self.warnings.append(SPARSE_TAIL)
            yield from estimates

    def _estimate_shares(
        self,
        quantity: str,
        selected: Bools,
        known: Bools,
        column: str,
        at: str | float,
        *,
        by_group: bool = True,
    ) -> list[Estimate]:
        return self._estimate_means(
            quantity,
            selected,
            known,
            (selected, ~selected),
            PROPORTION,
            by_group=by_group,
            column=column,
            at=at,
        )

    def _estimate_means(
        self,
        quantity: str,
        values: Floats | Bools,
        known: Bools,
        subsets: tuple[Bools, ...],
        limits: Limits,
        *,
        by_group: bool = True,
        **fields: Any,
    ) -> list[Estimate]:
        """Return the overall and group means. Intervals need MIN_ACCOUNTS in each of `subsets`."""
        frame, numerator = self.frame, self._mask_values(values, known)
        denominator = self._get_denominator(None, known)
        mean = frame.estimate_node_total(numerator) / denominator.total
        (variance,) = denominator.predict_variances(numerator, mean.value)
        intervals = frame.create_interval_estimator("design", self._level, variables=numerator[None])
        overall = intervals.estimate(quantity, mean, limits, model_design_variance=variance, **fields)
        estimates = [] if self._condition else [overall]
        if self.estimator is not None and (by_group or self._condition):
            estimates += self._estimate_group_means(
                self.estimator, quantity, numerator, known, limits, **fields
            )
        included, nodes = denominator.indicator == 1, frame.node_weights.units[0]
        min_count = min(np.count_nonzero((each & included).take(nodes)) for each in subsets)
        if min_count < MIN_ACCOUNTS and not frame.is_census:
            # Every degree distribution has a sparse tail, which needs no warning.
            if quantity != "degree_at_least":
                self.warnings.append(FEW_ACCOUNTS)
            return [each.without_interval() for each in estimates]
        lacks_interval = any(each.value is not None and each.low is None for each in estimates)
        if lacks_interval and quantity != "degree_at_least":
            self.warnings.append(NO_VARIATION)
        return estimates

    def _estimate_group_means(
        self,
        estimator: DifferenceEstimator,
        quantity: str,
        numerator: Floats,
        known: Bools,
        limits: Limits,
        **fields: Any,
    ) -> Iterator[Estimate]:
        denominator, intervals = self._get_denominator(estimator, known), self._get_intervals(estimator)
        sums, totals = estimator.correction.estimate_node_totals(numerator), denominator.total
        means = sums / totals
        if estimator.is_conditional:
            yield intervals.estimate(quantity, sums.sum() / totals.sum(), limits, **fields)
        variances = denominator.predict_variances(numerator, means.value)
        estimates = [
            intervals.estimate(
                quantity, means[index], limits, model_design_variance=variances[index], group=group, **fields
            )
            for index, group in enumerate(estimator.labels.groups)
        ]
        yield from map(
            estimator.withhold_unsupported, append_difference(estimates, means, intervals, self._compared)
        )

    def _get_denominator(self, estimator: DifferenceEstimator | None, known: Bools) -> _Denominator:
        if (key := (estimator, known.tobytes())) not in self._denominators:
            indicator = self.frame.mask_unknown(known, self.domain_mask * 1.0)
            design = estimator.design if estimator else self.frame
            nodes = design.node_weights.exclusive_nodes
            if estimator:
                total = estimator.correction.estimate_node_totals(indicator)
                membership = estimator.correction.membership.take(nodes, axis=1)
            else:
                total, membership = design.estimate_node_total(indicator), np.ones((1, 1))
            self._denominators[key] = _Denominator(total, indicator, design, indicator[nodes], membership)
        return self._denominators[key]

    def _mask_values(self, values: Floats | Bools, known: Bools) -> Floats:
        """Return by node the terms of a mean's numerator."""
        in_domain = values if self.domain_mask.all() else np.where(self.domain_mask, values, 0.0)
        return self.frame.mask_unknown(known, in_domain)
