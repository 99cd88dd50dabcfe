"""Shares of accounts or of a count, with intervals that allow for the count's heavy tail.

A few accounts can hold most of a count. Their errors then dominate, and the usual variance estimate misses
them if they are unlabelled, or happen to be in one group. Each variance therefore has a model-based floor.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Bools, Floats
from ..errors import InputError
from ..inference.linearization import LinearizedEstimate
from ..results import Caveat, Estimate
from .joint_estimator import JointEstimator

MIN_EFFECTIVE_ACCOUNTS = 10
"""Kish's effective size, with the count as the weight, below which an interval is withheld."""
_TAIL_ACCOUNTS = 50
"""The number of largest accounts that the warning suggests excluding."""


class ShareEstimator:
    """Ratios of sums of cells. A cell is one class of `estimator` within one of `parts`, masks by node.

    `known` marks the nodes that have the values needed. `weight_by` is a count's name and values by node.

    Attributes:
        totals, label_counts: By part and class.
        warnings: `heavy_tail`, once an interval has been withheld for that reason.

    Raises:
        InputError: The count is negative somewhere, or positive nowhere.
    """

    def __init__(
        self,
        estimator: JointEstimator,
        parts: Sequence[Bools],
        known: Bools,
        weight_by: tuple[str, Floats] | None,
        level: float,
    ) -> None:
        design, frame, correction = estimator.design, estimator.frame, estimator.correction
        self._weight_by, self.warnings = weight_by, list[Caveat]()
        self._unknown_fraction = 0.0 if design.is_census else 1 - design.known_fraction
        counts = estimator.domain_mask * known * 1.0
        if weight_by:
            counts = np.where(counts > 0, weight_by[1], 0)
            if counts.min() < 0 or not counts[design.sampled_nodes].any():
                raise InputError(
                    f"The column {weight_by[0]!r} ranges from {counts.min():g} to {counts.max():g}; "
                    "`weight_by` expects values of at least 0, some of them positive.",
                    code="invalid_weight_column",
                    parameter="weight_by",
                    value=weight_by[0],
                )
            self._tail_start = np.sort(counts)[-min(_TAIL_ACCOUNTS, int(np.count_nonzero(counts)))]
            counts /= counts[design.sampled_nodes].mean()
        self.intervals = correction.create_interval_estimator(level)
        labelled, probability = estimator.sample.accounts, estimator.sample.probability
        self.is_fully_labelled = bool((probability[labelled] == 1).all())
        membership = correction.membership
        # The squared label error: observed where a node is labelled, and otherwise predicted.
        label_noise = (correction.compute_indicators() - membership) ** 2 + membership * (1 - membership)
        statistics, totals = [], []
        for part in parts:
            values = design.mask_unknown(known, counts * part)
            totals.append(correction.estimate_node_totals(values))
            weights = frame.weight_values(values, for_labels=True)
            weight, current = weights.sum_by_node(len(known)), design.weight_values(values, for_labels=True)
            label_weight = weight[labelled] / probability[labelled]
            statistics.append(
                [
                    estimator.label_indicators @ (part & estimator.domain_mask)[labelled],
                    membership[:, labelled] @ label_weight,
                    membership[:, labelled] @ (label_weight**2 * (1 - probability[labelled])),
                    label_noise @ weight**2,
                    membership[:, current.units[0]] @ current.exclusive_weight**2,
                    membership[:, current.units[0]] @ current.weight**2,
                ]
            )
        self.totals = LinearizedEstimate.stack(totals)
        self.label_counts, *self._label_moments, self._label_variance, self._unshared, self._squares = (
            np.swapaxes(statistics, 0, 1)
        )

    def estimate_share(
        self, numerator: Bools, denominator: Bools, **fields: Any
    ) -> tuple[Estimate, LinearizedEstimate]:
        """Return the share of the cells `numerator` among the cells `denominator`, both by part and class."""
        total = self.totals[denominator].sum()
        share = self.totals[numerator].sum() / total
        if not np.isfinite(share.value):
            return self.intervals.estimate("share", share, **fields), share
        value, squared_total = float(np.clip(share.value, 0, 1)), float(total.value) ** 2
        first, second = (each[denominator].sum() for each in self._label_moments)
        # The effect of one misclassified label. A share of whole parts needs no label.
        needs_labels = (numerator != numerator[:, :1])[denominator].any() or not denominator[:, :2].all()
        label_floor = (second / max(first, 1e-100) ** 2) ** 2 * needs_labels
        unshared, concentration = (
            each[denominator].sum() / squared_total for each in (self._unshared, self._squares)
        )
        relative_variance = max(unshared, concentration * self._unknown_fraction)
        if self._weight_by and needs_labels:
            label_floor = self._label_variance[numerator].sum() / squared_total
        estimate = replace(self.intervals, label_weight=label_floor**0.5, counts_nodes=False).estimate(
            "share", share, model_design_variance=relative_variance * value * (1 - value), **fields
        )
        if self._weight_by and self._unknown_fraction and concentration > 1 / MIN_EFFECTIVE_ACCOUNTS:
            message = (
                f"A few accounts hold most of {self._weight_by[0]!r}, so some shares have no interval. "
                "Enlarge the sample, or exclude them with "
                f'`where="{self._weight_by[0]} <= {self._tail_start:.12g}"`.'
            )
            self.warnings = [Caveat("heavy_tail", message)]
            estimate = estimate.without_interval()
        return estimate, share
