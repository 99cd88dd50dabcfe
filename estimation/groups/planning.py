"""Sample size planning: the further requests and labels that a target margin of error needs."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..arrays import Bools, Floats
from ..designs.base import SamplingDesign
from ..errors import InputError, NotEnoughDataError
from ..labels.labels import Labels
from ..results import Estimate, Estimates
from .difference_estimator import DifferenceEstimator

LABEL_COST = 10.0
MAX_GROWTH = 1e6
NEW_FRAME_LABEL_RATIO = 0.5
"""The new part of a longer crawl needs labels of its own: up to this multiple of the present count."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The cheapest way to reach a margin of error, which is half the width of an interval."""

    limiting: Estimate
    """The estimate with the widest margin."""
    margin: float
    """The current margin."""
    wanted: float
    """The target margin."""
    more_requests: int
    more_labels: int
    """To be drawn after the further crawl. Both are 0 if the target has been reached."""
    growth: float
    """The factor by which the crawl must grow."""
    labels_alone: int | None
    """The further labels that suffice without a further crawl, or None if no number does."""
    margin_with_double_requests: float
    margin_with_double_labels: float
    buys_more: Literal["requests", "labels"]
    """Which of the two narrows the margin faster now, at equal cost."""


def plan_margin(
    estimates: Estimates,
    margin: float,
    *,
    requests: int,
    quantity: str = "share",
    group: str | None = None,
    label_cost: float = LABEL_COST,
) -> Plan:
    """Plan for `quantity` to reach `margin` in every group, or in `group`.

    Args:
        estimates: From the design method.
        requests: The cost of the crawl so far.
        label_cost: The cost of one label, in requests.

    Raises:
        InputError: An argument is invalid, or `margin` is out of reach.
        NotEnoughDataError: No matching estimate has an interval.
    """
    for name, value in (("margin", margin), ("label_cost", label_cost)):
        if not 0 < value < math.inf:
            raise InputError(
                f"`{name}` must be above 0, not {value:g}.",
                code=f"invalid_{name}",
                parameter=name,
                value=value,
            )
    matching = [
        each for each in estimates if each.quantity == quantity and group in (None, each.group, each.other)
    ]
    if not matching:
        names = ", ".join(dict.fromkeys(each.quantity for each in estimates))
        message = (
            f"There is no estimate of {quantity!r}{f' for {group!r}' if group else ''}. Quantities: {names}."
        )
        raise InputError(message, code="unknown_quantity", parameter="quantity", value=quantity)
    if not (usable := [each for each in matching if each.se is not None]):
        message = (
            f"No estimate of {quantity!r} has an interval to plan from. Label more, or enlarge the sample."
        )
        raise NotEnoughDataError(message, code="no_interval", parameter="quantity", value=quantity)
    if margin >= 1 and quantity not in ("mean_degree", "size"):
        message = f"The margin of {quantity} is a fraction, such as 0.02 for two points, not {margin:g}."
        raise InputError(message, code="invalid_margin", parameter="margin", value=margin)
    label_count, requests = max(estimates.details["labels"], 1), max(requests, 1)
    diagnostics = estimates.details["diagnostics"]
    decay, frame_size = diagnostics["decay"], max(diagnostics["known_accounts"], label_count)
    margins = np.array([_get_margin(each) for each in usable])
    label_terms = margins**2 * [each.label_variance or 0.0 for each in usable]
    design_terms = np.maximum(margins**2 - label_terms, 0)

    growth = np.geomspace(1, MAX_GROWTH, 2000)
    frame_sizes = frame_size * np.minimum(growth, 1 / max(diagnostics["known_share"], 1e-9))
    # A label term is unit_term * (1 / label_count - 1 / frame_size), so it vanishes when all are labelled.
    unit_terms = label_terms / max(1 / label_count - 1 / frame_size, 0.1 / label_count)
    fraction = diagnostics.get("sampling_fraction", 0.0)

    def scale_design_variance(factor: Any) -> Any:
        """The sample's growth also shrinks the finite population correction, if the design has one."""
        return np.maximum(1 - fraction * factor, 0) / (1 - fraction) / factor**decay

    allowance = margin**2 - design_terms[:, None] * scale_design_variance(growth)
    required = 1 / (np.maximum(allowance, 0) / np.maximum(unit_terms[:, None], 1e-200) + 1 / frame_sizes)
    label_growth = np.maximum(
        np.where(allowance > 0, required, np.inf).max(axis=0) / label_count,
        np.minimum(
            1 + NEW_FRAME_LABEL_RATIO * (1 - 1 / growth) * label_terms.any(), frame_sizes / label_count
        ),
    )
    cost = requests * growth + label_cost * label_count * label_growth
    cheapest, widest = int(cost.argmin()), int(margins.argmax())
    if np.isinf(cost[cheapest]):
        message = (
            f"A margin of {margin:g} needs over {MAX_GROWTH:,.0f} times this sample. Choose a wider one."
        )
        raise InputError(message, code="unreachable_margin", parameter="margin", value=margin)
    design_term, label_term = design_terms[widest], label_terms[widest]
    return Plan(
        limiting=usable[widest],
        margin=float(margins[widest]),
        wanted=margin,
        more_requests=math.ceil(requests * (growth[cheapest] - 1)),
        more_labels=math.ceil(label_count * (label_growth[cheapest] - 1)),
        growth=float(growth[cheapest]),
        labels_alone=None if np.isinf(label_growth[0]) else math.ceil(label_count * (label_growth[0] - 1)),
        margin_with_double_requests=math.sqrt(design_term * scale_design_variance(2) + label_term),
        margin_with_double_labels=math.sqrt(
            design_term + max(label_term - unit_terms[widest] / label_count / 2, 0)
        ),
        buys_more="requests"
        if decay * design_term * label_cost * label_count >= label_term * requests
        else "labels",
    )


def compute_current_margin(
    design: SamplingDesign,
    labels: Labels,
    scores: Floats | None = None,
    *,
    domain: Bools | None = None,
    level: float = 0.95,
) -> float | None:
    """Return the widest margin among the groups' shares, or None if none has an interval."""
    try:
        estimates = estimate_shares(design, labels, scores, domain=domain, level=level)
    except NotEnoughDataError:
        return None
    return max((_get_margin(each) for each in estimates if each.se is not None), default=None)


def estimate_shares(
    design: SamplingDesign,
    labels: Labels,
    scores: Floats | None,
    *,
    domain: Bools | None = None,
    level: float = 0.95,
) -> tuple[Estimate, ...]:
    """Return the groups' shares alone, which is much quicker than `estimate_groups`."""
    estimator = DifferenceEstimator(design, labels, scores, domain=domain)
    diagnostics = estimator.design.diagnose(estimator.domain_mask, estimator.correction.membership)
    totals, intervals = (
        estimator.node_totals[: len(labels.groups)],
        estimator.correction.create_interval_estimator(level),
    )
    shares = totals / totals.sum()
    return diagnostics.apply(
        estimator.withhold_unsupported(intervals.estimate("share", shares[index], group=group))
        for index, group in enumerate(labels.groups)
    )


def _get_margin(estimate: Estimate) -> float:
    return ((estimate.high or 0.0) - (estimate.low or 0.0)) / 2
