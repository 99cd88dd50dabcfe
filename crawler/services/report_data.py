"""Computes every number in a study's report, without writing to the study."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from adjustedwalk.estimation.classification.quality import ClassifierQuality, evaluate_classifier
from adjustedwalk.estimation.errors import AdjustedWalkError, InputError, NotEnoughDataError
from adjustedwalk.estimation.groups.planning import Plan, plan_margin
from adjustedwalk.estimation.groups.running_estimates import RunningShares, compute_running_shares
from adjustedwalk.estimation.labels.frames import add_census_round
from adjustedwalk.estimation.results import MAIN_QUANTITIES, Caveat, Estimates

from ..labelling.summary import LabelSummary, summarize_labels
from ..labelling.variables import list_variable_names
from ..storage.base import Store
from .analysis import DEFAULT_CUTOFF, Analysis, Method
from .subgroups import omit_small_categories
lazy from ..io.tables import Table

_CURVE_CUTOFFS = (0.05, 0.1, 0.2, 0.5)
_ASSUMED_ERROR_RATES = (0.0, 0.02, 0.05, 0.1)


@dataclass(frozen=True, kw_only=True, eq=False)
class GroupResults:
    """The results for the groups of one label variable."""

    estimates: Estimates
    """With visibility at the requested cut-offs."""
    across_cutoffs: Estimates
    """With visibility at further cut-offs, for a curve."""
    simultaneous: Estimates
    """With intervals that hold for all the groups at once."""
    uncorrected: Estimates | None
    """None without scores, or if `estimates` are themselves uncorrected."""
    cross_table: Estimates | None = None
    """The shares by a column, or of a count, if requested."""
    by_error_rate: Mapping[float, Estimates]
    """By assumed fraction of wrong labels, for shares and homophily. Empty unless the method is "design"."""
    assumed_error_rate: float | None
    """The fraction of wrong labels that `estimates` assume, if one was given."""
    labelling: LabelSummary
    has_given_confusion: bool
    is_fully_labelled: bool
    """Every sampled account has a label, so the estimates use no classifier."""
    quality: ClassifierQuality | None
    """None if no account has both a label and a score."""
    plans: Sequence[Plan]
    """For each main quantity that has an interval, the plan that halves its widest margin."""
    running_shares: Sequence[RunningShares]

    @property
    def method(self) -> str:
        return self.estimates.details["method"]

    @property
    def names(self) -> list[str]:
        """The groups, in descending order of share."""
        return self.estimates.sort_groups()


@dataclass(frozen=True, kw_only=True, eq=False)
class ReportData:
    analysis: Analysis
    where: str | None
    known_size: int | None = None
    calibration_terms: tuple[str, ...] = ()
    descriptives: Estimates
    """Sizes and degrees."""
    groups: GroupResults | None
    """None until there are enough labels, or imported scores."""
    warnings: tuple[Caveat, ...]


def compute_report_data(
    store: Store,
    *,
    variable: str | None,
    method: Method | None,
    confusion: Table | None,
    where: str | None,
    rank: str | None,
    cutoffs: Sequence[float],
    level: float,
    reading: Mapping[str, str] | None,
    by: str | None = None,
    bins: Sequence[float] | None = None,
    weight_by: str | None = None,
    plain: bool = False,
    label_error: float | None = None,
    size: int | None = None,
    means: Mapping[str, float] | None = None,
    totals: Mapping[str, float] | None = None,
) -> ReportData:
    """Analyze a study. The arguments are those of `Study.estimate`.

    If `method` is None, use the best that the study supports, and warn of what a better one needs.
    """
    if confusion is not None and method not in (None, "matrix"):
        raise InputError(
            f"The {method} method uses no confusion matrix. Omit `method` or `confusion`.",
            code="unused_confusion",
            parameter="confusion",
        )
    analysis = Analysis(store, variable, store_scores=False)
    # The description of the design must match the weights of the estimates.
    analysis.snapshot = analysis.snapshot.assume_population_size(size)
    options: dict[str, Any] = {"where": where, "rank": rank, "level": level, "size": size}
    estimate = partial(
        analysis.estimate,
        cutoffs=cutoffs,
        plain=plain,
        label_error=label_error,
        means=means,
        totals=totals,
        reading=reading,
        **options,
    )
    result, table, warnings = None, None, []
    if by is not None or bins is not None or weight_by is not None:
        table_options: dict[str, Any] = {
            "by": by,
            "bins": bins,
            "weight_by": weight_by,
            "rank": None,
            "confusion": confusion,
        }
        table = estimate(method=method or "design", cutoffs=[DEFAULT_CUTOFF], **table_options)
        table = table if by is None else omit_small_categories(table, analysis.columns.get_column(by))
    if method or confusion is not None:
        result = estimate(method=method or "matrix", confusion=confusion)
    elif means or totals or label_error is not None:
        result = estimate(method="design")
    elif variable is None and not list_variable_names(store):
        message = "No account is labelled, so there are no group estimates. Begin with `Study.draw_labels()`."
        warnings.append(Caveat("no_labels", message))
    else:
        try:
            result = estimate(method="design")
        except NotEnoughDataError as error:
            warnings.append(Caveat("no_labels", str(error)))
            if analysis.scores and analysis.scores.scoring.origin == "file":
                result = estimate(method="uncorrected")

    groups = (
        None
        if result is None
        else _compute_group_results(analysis, result, estimate, confusion, where, label_error)
    )
    groups = groups and replace(groups, cross_table=table)
    by_group = groups is not None and groups.method == "design"
    descriptives = analysis.describe(by_group=by_group, tails_by_group=False, quantiles=(), **options)
    warnings += result.warnings if result else ()
    # The analyses check the same sample, with slightly different numbers.
    for other in filter(None, (table, descriptives)):
        codes = {warning.code for warning in warnings}
        warnings += [warning for warning in other.warnings if warning.code not in codes]
    return ReportData(
        analysis=analysis,
        where=where,
        known_size=size,
        calibration_terms=(*(means or ()), *(totals or ())),
        descriptives=descriptives,
        groups=groups,
        warnings=tuple(warnings),
    )


def estimate_simultaneous(result: Estimates, estimate: Callable[..., Estimates]) -> Estimates:
    """Return `result` with Bonferroni intervals over its groups. `estimate(level=...)` recomputes it."""
    group_count = len(result.details["groups"])
    if group_count <= 2 or result.details["method"] == "uncorrected":
        return result
    return estimate(level=1 - (1 - result.level) / group_count)


def _compute_group_results(
    analysis: Analysis,
    result: Estimates,
    estimate: Callable[..., Estimates],
    confusion: Table | None,
    where: str | None,
    label_error: float | None,
) -> GroupResults:
    snapshot, labels, scores, method = (
        analysis.snapshot,
        analysis.labels,
        analysis.scores,
        result.details["method"],
    )
    reestimate = partial(estimate, method=method, confusion=confusion)
    domain_mask, condition = analysis.columns.resolve_where(where)
    is_fully_labelled = (
        method == "design" and add_census_round(snapshot.design, labels, domain_mask) is not labels
    )
    membership, quality, uncorrected = None, None, None
    if is_fully_labelled:
        membership = 1.0 * (labels.codes[:, None] == np.arange(len(labels.groups)))
    elif scores:
        membership = scores.probabilities
        # Imported scores may cover too few of the sampled or labelled accounts.
        with suppress(NotEnoughDataError):
            quality = evaluate_classifier(snapshot.design, labels, membership)
        with suppress(NotEnoughDataError):
            if method != "uncorrected" and not condition:
                uncorrected = estimate(method="uncorrected", label_error=None, means=None, totals=None)
    unchanged_rate = None if result.details["label_errors"] else label_error or 0.0
    return GroupResults(
        estimates=result,
        across_cutoffs=reestimate(cutoffs=sorted({*result.list_cutoffs(), *_CURVE_CUTOFFS})),
        simultaneous=estimate_simultaneous(result, reestimate),
        uncorrected=uncorrected,
        by_error_rate={
            rate: result if rate == unchanged_rate else reestimate(label_error=rate, cutoffs=())
            for rate in (_ASSUMED_ERROR_RATES if method == "design" else ())
        },
        assumed_error_rate=label_error,
        labelling=summarize_labels(snapshot.store, analysis.variable),
        has_given_confusion=confusion is not None,
        is_fully_labelled=is_fully_labelled,
        quality=quality,
        plans=_plan_half_margins(result, analysis.request_count) if method == "design" else [],
        running_shares=(
            []
            if membership is None or condition
            else compute_running_shares(snapshot.design, membership, domain=domain_mask)
        ),
    )


def _plan_half_margins(result: Estimates, request_count: int) -> list[Plan]:
    plans = []
    for quantity in MAIN_QUANTITIES:
        widths = [(estimate.high or 0) - (estimate.low or 0) for estimate in result.select(quantity)]
        with suppress(AdjustedWalkError):
            plans.append(
                plan_margin(result, max(widths, default=0) / 4, requests=request_count, quantity=quantity)
            )
    return plans
