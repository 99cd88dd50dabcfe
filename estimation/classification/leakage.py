"""Detection of label leakage: scores that were computed from the labels that should correct them.

Such scores look more accurate on the labelled accounts than they are elsewhere, which biases the
estimates and narrows their intervals.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
lazy from scipy.special import betainc

from ..arrays import Bools, Floats, Ints
from ..designs.base import SamplingDesign
from ..labels.inclusion import Inclusion
from ..labels.labels import SKIPPED, Labels
from ..results import Estimate, Estimates

SHIFT_LEVEL = 0.005
ERROR_FREE_PREFIX_LEVEL = 0.001
"""The two significance levels sum to less than 1% of false positives."""
MIN_VERIFYING_LABELS = 100
"""No error in this many independent labels bounds the error rate by 3%, with 95% confidence."""
CONFIDENCE_QUANTILES = (0.5, 0.9, 0.99)


def detect_label_leakage(
    design: SamplingDesign, labels: Labels, scores: Floats, earlier_draw_count: int
) -> str | None:
    """Describe the evidence that external `scores` depend on `labels`, or return None if there is none.

    Args:
        scores: Shape (accounts, groups), with NaN rows for unscored accounts.
        earlier_draw_count: The number of draws that preceded the scores. Later draws cannot have leaked.
    """
    earlier_draws, later_draws = labels.draws[:earlier_draw_count], labels.draws[earlier_draw_count:]
    if (labels.draws and not earlier_draws) or (labels.codes[design.sampled_nodes] >= 0).all():
        # Scores that precede every draw are independent of it, and a census does not rely on scores.
        return None
    is_comparable = ~np.isnan(scores[:, 0]) & (labels.codes >= 0) & (labels.codes < len(labels.groups))

    def select_comparable(queues: list[Ints]) -> Ints:
        accounts: Ints = np.concatenate([np.empty(0, np.int64), *queues])
        accounts = accounts[is_comparable[accounts]]
        return accounts[np.sort(np.unique(accounts, return_index=True)[1])]

    earlier = select_comparable([draw.queue for draw in earlier_draws] or [np.flatnonzero(is_comparable)])
    later = np.setdiff1d(select_comparable([draw.queue for draw in later_draws]), earlier)
    accounts = np.concatenate([earlier, later])
    is_error = scores[accounts].argmax(axis=1) != labels.codes[accounts]
    # In draw order, an error-free prefix is the trace of training on the labels that existed at the time.
    prefix_length = int(np.append(is_error[: len(earlier)], True).argmax())
    is_exact = prefix_length == len(earlier) and len(np.unique(labels.codes[earlier])) > 1
    if is_exact and len(later) < MIN_VERIFYING_LABELS:
        return f"They match {prefix_length:,} labels without one error, as a copy of the labels would."
    if labels.draws and _compute_prefix_p_value(prefix_length, is_error) < ERROR_FREE_PREFIX_LEVEL:
        return f"They match the first {prefix_length:,} labels without one error, but not the later ones."
    if (p_value := compute_shift_p_value(design, labels, scores)) < SHIFT_LEVEL:
        return f"Their distribution differs between labelled and other accounts (p = {p_value:.0e})."
    return None


def widen_intervals(result: Estimates, fallback: Estimates) -> Estimates:
    """Return `result` with intervals that span those of `fallback`, whose scores cannot contain labels.

    No narrower interval is valid for every leak: leaked labels hide a classifier's bias, and then only the
    labels bound it, to within about the width of `fallback`.
    """

    def widen_interval(estimate: Estimate) -> Estimate:
        other = fallback.get_counterpart(estimate)
        if estimate.low is None or estimate.high is None or other.low is None or other.high is None:
            return estimate.without_interval()
        return replace(
            max(estimate, other, key=lambda each: each.se or 0),
            method=estimate.method,
            value=estimate.value,
            low=min(estimate.low, other.low),
            high=max(estimate.high, other.high),
        )

    return replace(result, estimates=tuple(map(widen_interval, result)))


def compute_shift_p_value(design: SamplingDesign, labels: Labels, scores: Floats) -> float:
    """Test that the label sample is a probability sample of `scores`, shape (accounts, classes).

    Under that hypothesis the sample mean of any function of the scores estimates its mean weighted by
    inclusion probability. Each function is compared by a binomial test at the effective sample size
    (Korn and Graubard 1998). Returns the smallest p-value, with a Bonferroni correction.
    """
    inclusion = Inclusion(design, labels)
    frame = np.flatnonzero(
        (inclusion.probability > 0) & (inclusion.probability < 1) & (labels.codes != SKIPPED)
    )
    in_frame = np.isin(inclusion.accounts, frame)
    if not in_frame.any():
        return 1.0
    sample, clusters = np.searchsorted(frame, inclusion.accounts[in_frame]), inclusion.cluster[in_frame]
    weights = inclusion.probability[frame] / inclusion.probability[frame].sum()
    variance_weights = weights * (1 - inclusion.probability[frame])

    p_values = []
    for values in _compute_test_functions(scores[frame], weights):
        expected, observed = float(weights @ values), float(values[sample].mean())
        if np.ptp(values) < 1e-9 or not 1e-9 < expected < 1 - 1e-9:
            continue
        # The two endpoints of a drawn tie enter the sample together, which adds their covariance.
        residuals = values[sample] - observed
        covariance = max(float((np.bincount(clusters, residuals) ** 2).sum() - residuals @ residuals), 0)
        variance = float(variance_weights @ (values - expected) ** 2 + covariance / len(sample)) / len(sample)
        effective_size = expected * (1 - expected) / variance
        if observed < expected:
            expected, observed = 1 - expected, 1 - observed
        successes = observed * effective_size
        p_values.append(2 * float(betainc(successes, effective_size - successes + 1, expected)))
    return min(min(p_values, default=1.0) * max(len(p_values), 1), 1.0)


def _compute_test_functions(scores: Floats, weights: Floats) -> Iterator[Floats]:
    """Yield functions into [0, 1] that leakage shifts: coverage, class shares and confidence."""
    is_scored = ~np.isnan(scores[:, 0])
    scores = np.nan_to_num(scores).clip(0, 1)
    yield is_scored * 1.0
    # With two classes, the first column is determined by the second.
    yield from scores.T[int(scores.shape[1] == 2) :]
    confidence = scores.max(axis=1).round(9)
    yield confidence
    quantiles = np.quantile(confidence, CONFIDENCE_QUANTILES, weights=weights, method="inverted_cdf")
    for threshold in np.unique([*quantiles, confidence.max()]):
        yield (confidence >= threshold) * 1.0


def _compute_prefix_p_value(prefix_length: int, is_error: Bools) -> float:
    """Return the probability that a random order of these errors has none in the prefix."""
    return float(np.prod(1 - is_error.sum() / (len(is_error) - np.arange(prefix_length))))
