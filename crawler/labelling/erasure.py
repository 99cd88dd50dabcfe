"""Removal of the labels and scores of closed and erased accounts."""

import numpy as np

from adjustedwalk.estimation.arrays import Floats

from ..storage.base import Store
from ..storage.model_cache import erase_cached_outputs
from .labels import mask_closed_accounts


def mask_closed_scores(store: Store, scores: Floats) -> Floats:
    """Return `scores` (accounts, groups) with NaN rows for closed and erased accounts."""
    return np.where(mask_closed_accounts(store, len(scores))[:, None], np.nan, scores)


def clear_closed_accounts(store: Store) -> None:
    """Delete the labels, scores and cached model outputs of accounts that the crawl has found closed."""
    with store.transaction():
        erase_cached_outputs(store, store.read_closed_reasons())
        for variable in store.list_variables():
            closed_serials = store.read_labels(variable).keys() & store.read_closed_reasons()
            store.write_labels(variable, dict.fromkeys(closed_serials))
            if (scores := store.read_scores(variable)) is not None:
                masked_scores = mask_closed_scores(store, scores)
                if not np.array_equal(masked_scores, scores, equal_nan=True):
                    store.write_scores(variable, masked_scores)
