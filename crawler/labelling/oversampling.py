"""Oversampling of accounts that are likely to belong to a rare group."""

import numpy as np
import pandas as pd

from adjustedwalk.estimation.arrays import Floats
from adjustedwalk.estimation.errors import InputError

from ..storage.snapshot import Snapshot
from .groups import resolve_group
from .records import Variable

_SCORE_PREFIX = "score:"
_EXTRA_WEIGHT = 0.5
"""The total weight added to favoured accounts, relative to 1 for all accounts: a third of the labels."""
_MAX_GAIN = 25


def compute_oversampling_factors(
    snapshot: Snapshot, variable: Variable, scores: Floats | None, favour: str
) -> Floats:
    """Return each account's sampling rate multiplier, for comma-separated keywords or "score:GROUP"."""
    if not favour.startswith(_SCORE_PREFIX):
        relevance = _match_keywords(snapshot, favour)
    elif scores is None:
        message = "There are no scores to favour yet. Run `Study.classify()` first."
        raise InputError(message, code="no_scores", parameter="favour", value=favour)
    else:
        group = resolve_group(favour.removeprefix(_SCORE_PREFIX), variable.groups, "favour")
        relevance = np.nan_to_num(scores[:, variable.groups.index(group)])
    factors: Floats = 1 + relevance * np.clip(
        _EXTRA_WEIGHT / max(float(relevance.mean()), 1e-9), 1, _MAX_GAIN
    )
    return factors


def _match_keywords(snapshot: Snapshot, favour: str) -> Floats:
    keywords = [word.strip() for word in favour.split(",") if word.strip()]
    match_mask = np.zeros(snapshot.design.node_count, dtype=bool)
    text_columns: pd.DataFrame = snapshot.read_profiles().select_dtypes("str")
    for _, column in text_columns.items():
        for keyword in keywords:
            match_mask |= column.str.contains(keyword, case=False, regex=False, na=False).to_numpy()
    if not match_mask.any():
        raise InputError(
            f'No profile contains {favour!r}. Try other keywords, or `favour="{_SCORE_PREFIX}GROUP"`.',
            code="no_keyword_match",
            parameter="favour",
            value=favour,
        )
    return match_mask.astype(float)
