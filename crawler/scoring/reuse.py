"""Starting a label variable from the groups, the codebook and the classifier of an earlier study."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from adjustedwalk.estimation.classification.scoring import MAX_RIDGE_LABELS
from adjustedwalk.estimation.classification.transfer import transfer_scores
from adjustedwalk.estimation.errors import InputError, NotEnoughDataError
from adjustedwalk.estimation.inference.comparison import check_same_groups

from ..labelling.labels import load_labels
from ..labelling.variables import find_variable, load_variable, save_variable
from ..storage.base import Store
from ..storage.model_cache import ModelCache
from ..storage.snapshot import Snapshot
from .model_inputs import write_open_outputs
from .profiles import StoredProfileReader
from .settings import EarlierScores, load_scorer_settings, save_scorer_settings
from .training import compute_digest


def reuse_variable(earlier: Store, store: Store, variable: str | None) -> str:
    """Copy `variable` from `earlier`, store its classifier's scores as features, and return its name.

    No profile, id or label of `earlier` is copied. A codebook that the variable already has is kept.

    Raises:
        InputError: The studies are the same, or have different groups or no profile field in common.
        NotEnoughDataError: `earlier` has no labels.
    """
    if earlier.location == store.location:
        message = f"`earlier` is {store.location} itself; expected another study."
        raise InputError(message, code="same_study", parameter="earlier", value=earlier.location)
    source, target = Snapshot(earlier), Snapshot(store)
    definition = load_variable(earlier, variable)
    codes = load_labels(earlier, definition, source.account_count).codes
    if not len(labelled := np.flatnonzero(codes >= 0)):
        message = f"{earlier.location} has no label for {definition.name!r}, and so no classifier."
        raise NotEnoughDataError(message, code="no_labels", parameter="earlier", value=earlier.location)
    labelled = labelled[:: -(-len(labelled) // MAX_RIDGE_LABELS)]
    scores = transfer_scores(
        StoredProfileReader(earlier, range(source.account_count))(labelled),
        codes[labelled],
        StoredProfileReader(store, range(target.account_count)),
        pd.Index(source.ids)[labelled].get_indexer(pd.Index(target.ids)),
    )
    groups = definition.groups[: scores.shape[1]]
    outputs = {(serial, ""): row for serial, row in enumerate(scores[:, : len(groups)])}
    with store.transaction():
        own = find_variable(store, definition.name)
        check_same_groups(
            (store.location, earlier.location), own.groups or definition.groups, definition.groups
        )
        codebook = own.codebook if own.codebook.notes or own.codebook.meanings else definition.codebook
        save_variable(store, replace(own, groups=own.groups or definition.groups, codebook=codebook))
        reused = EarlierScores(groups, compute_digest(scores.tobytes()))
        (cache := ModelCache(store, reused.cache_key)).clear()
        write_open_outputs(store, cache, outputs)
        save_scorer_settings(store, own.name, replace(load_scorer_settings(store, own.name), earlier=reused))
    return own.name
