"""The variance of the number of accounts in the sampled windows."""

import numpy as np

from ...arrays import Ints
from .selection import Windows

BANDWIDTH = 1.2
"""In mean distances between sampled windows. The weighted distance is then about that within a stratum."""


def estimate_count_variance(windows: Windows, counts: Ints) -> float:
    """Return the variance of the sum of `counts`, the accounts in each of the first windows.

    The density of accounts varies along the frame, and evenly spread windows cancel most of that. Windows
    in adjacent strata differ more than two in one stratum would, so the closest pairs get the most weight.
    """
    if len(counts) < 2:
        return 0.0
    positions = windows.compute_positions(np.arange(len(counts)))
    order, fraction = np.argsort(positions), len(counts) / windows.total
    weights = np.maximum(1 - np.diff(positions[order]) * fraction / BANDWIDTH, 1e-9)
    return float(len(counts) * (1 - fraction) * np.average(np.diff(counts[order]) ** 2 / 2, weights=weights))
