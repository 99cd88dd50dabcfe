"""Wilson and beta intervals for a binary response."""

import numpy as np
from scipy.special import betaincinv, ndtr

from ..arrays import Floats

_MIN_DIRECT_RESPONSES = 10
"""With fewer responses, an estimate depends mainly on the model."""


def is_binary(response: Floats) -> bool:
    return bool(np.isin(response, (0, 1)).all())


def apply_wilson_interval(
    total: dict[str, float],
    size: float,
    response_count: float,
    minimum: float = 0,
    maximum: float = np.inf,
    *,
    is_constant: bool = False,
) -> dict[str, float]:
    """Replace the t interval of a total over `size` units by Wilson's, clipped to [`minimum`, `maximum`].

    `is_constant` states that the estimate depends on `response_count` equal responses alone.
    """
    if not total["se"]:
        return total
    maximum = min(maximum, size)
    share, se = min(max(total["value"], minimum), maximum) / size, total["se"] / size
    # The effective sample size, with the proportion kept away from 0 and 1, where it would vanish.
    boundary_distance = min(max(min(share, 1 - share), se), 0.5)
    effective_size, squared_quantile = (
        boundary_distance * (1 - boundary_distance) / se**2,
        ((total["high"] - total["value"]) / total["se"]) ** 2,
    )
    if is_constant or (min(share, 1 - share) < se and response_count >= _MIN_DIRECT_RESPONSES):
        # Near 0 or 1, the effective size cannot exceed the number of responses.
        effective_size = min(effective_size, response_count)
    center = (effective_size * share + squared_quantile / 2) / (effective_size + squared_quantile)
    margin = (squared_quantile * (effective_size * share * (1 - share) + squared_quantile / 4)) ** 0.5 / (
        effective_size + squared_quantile
    )
    low, high = min(center - margin, share), max(center + margin, share)
    return {
        **total,
        "value": size * share,
        "low": max(size * low, minimum),
        "high": min(size * high, maximum),
    }


def apply_beta_interval(total: dict[str, float], minimum: float, maximum: float) -> dict[str, float]:
    """Replace the t interval of a predicted count by that of a beta distribution on [`minimum`, `maximum`].

    A shrunken prediction and its error are posterior moments, for which Wilson's lower limit is too high.
    """
    if not total["se"]:
        return total
    span = maximum - minimum
    share = min(max((total["value"] - minimum) / span, 1e-12), 1 - 1e-12)
    concentration = max(share * (1 - share) * (span / total["se"]) ** 2 - 1, 1e-3)
    tail = ndtr((total["value"] - total["high"]) / total["se"])
    low, high = betaincinv(share * concentration, (1 - share) * concentration, [tail, 1 - tail]).tolist()
    # The count is an integer, so a limit within half a member of a bound includes that bound.
    low, high = (round(limit) if min(limit, 1 - limit) * span < 0.5 else limit for limit in (low, high))
    return {**total, "low": minimum + span * min(low, share), "high": minimum + span * max(high, share)}
