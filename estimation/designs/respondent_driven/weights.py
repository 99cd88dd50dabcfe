"""Missing degrees, and inclusion probabilities under successive sampling (Gile 2011, JASA 106(493))."""

import numpy as np
from scipy.optimize import brentq

from ...arrays import Floats


def impute_degrees(degrees: Floats) -> Floats:
    """Replace NaN with the harmonic mean of the other degrees, which gives the mean RDS-II weight."""
    return np.where(np.isnan(degrees), 1 / np.nanmean(1 / degrees), degrees)


def solve_inclusion_probabilities(degrees: Floats, size: int) -> Floats:
    """Return each respondent's probability in a population of `size`, which exceeds `len(degrees)`.

    Sampling without replacement in proportion to degree takes the first arrivals of exponential clocks
    with the degrees as rates. The last arrival time t varies little, so the probability is close to
    1 - exp(-t * degree). Gile's iteration, which simulates these probabilities, has its fixed point
    where their inverses sum to `size`.
    """

    def compute_probabilities(log_time: float) -> Floats:
        return np.asarray(-np.expm1(-np.exp(log_time) * degrees), dtype=float)

    # The bracket follows from 1 / x < 1 / (1 - exp(-x)) < 1 + 1 / x.
    low, high = np.log((1 / degrees).sum() / np.array([2 * size, (size - len(degrees)) / 2]))
    return compute_probabilities(brentq(lambda x: (1 / compute_probabilities(x)).sum() - size, low, high))
