"""Diagnostics of a uniform sample."""

import numpy as np

from ...inference.weights import UnitWeights
from ...results import Caveat
from ..base import Diagnostics
from .sample import ListSample, UniformSample

MIN_WINDOWS = 10
"""With fewer windows that contain an account, the variance has under 5 degrees of freedom."""
MIN_EFFECTIVE_LISTS = 20
MAX_UNREADABLE_FRACTION = 0.05


def diagnose_sample(sample: UniformSample, lists: ListSample, ties: UnitWeights) -> Diagnostics:
    """Check the numbers of windows and lists. `lists` and `ties` are those in effect."""
    window = sample.window[sample.window < sample.window_count]
    list_weight = np.nan_to_num(sample.tie_list_length[lists.owner], nan=1.0) / lists.probability
    unreadable_fraction = float(list_weight @ (lists.length < 0) / (list_weight.sum() or 1))
    owner_weight = np.bincount(ties.units[0], ties.weight)
    effective_lists = float(owner_weight.sum() ** 2 / (owner_weight @ owner_weight or 1))
    details = {
        "windows": sample.window_count,
        "sampled_accounts": len(window),
        "lists": len(lists.owner),
        "ties": len(ties.weight),
        "effective_lists": effective_lists,
        "unreadable_fraction": unreadable_fraction,
    }
    warnings, is_partial = [], sample.window_count < sample.windows.total
    occupied_count = np.count_nonzero(np.bincount(window))
    if has_few_windows := is_partial and occupied_count < MIN_WINDOWS:
        message = (
            f"The accounts come from {occupied_count} windows of the frame, and an interval needs "
            f"{MIN_WINDOWS}. Crawl further."
        )
        warnings.append(Caveat("few_windows", message))
    elif is_partial and effective_lists < MIN_EFFECTIVE_LISTS:
        message = (
            f"The sampled ties are equivalent to those of {effective_lists:.0f} accounts, so the intervals "
            "for ties, homophily and mean degree may be too narrow. Crawl further."
        )
        warnings.append(Caveat("few_lists", message))
    if unreadable_fraction > MAX_UNREADABLE_FRACTION:
        message = (
            f"About {unreadable_fraction:.0%} of the list entries are in lists that could not be read, so "
            "those accounts' ties are undercounted. Report this with any result about ties."
        )
        warnings.append(Caveat("unreadable_lists", message))
    return Diagnostics(details, tuple(warnings), supports_intervals=not has_few_windows)
