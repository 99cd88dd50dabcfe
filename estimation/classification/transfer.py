"""The default classifier, trained on the labelled profiles of one study and applied to another."""

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from ..errors import InputError
from .features import ProfileEncoder, TokenizedProfiles
from .ridge import RidgeScorer
from .scoring import CHUNK_SIZE, REFERENCE_SIZE, ProfileReader


def transfer_scores(
    training: pd.DataFrame, codes: Ints, read_profiles: ProfileReader, training_row: Ints
) -> Floats:
    """Return shape (accounts, codes.max() + 1), from the fields that both sets of profiles have.

    Args:
        training: The earlier study's labelled profiles, whose classes are `codes`.
        training_row: By account, its row of `training`, or -1. Such an account is scored without that
            label: a draw with the same seed would select it again, and then find no error.

    Raises:
        InputError: The profiles have no field of the same name and type.
    """
    accounts = np.arange(len(training_row))
    reference = read_profiles(accounts[:: -(-len(accounts) // REFERENCE_SIZE)])
    if not (fields := [name for name in training if training[name].dtype == reference.dtypes.get(name)]):
        raise InputError(
            f"The studies' profiles have no field in common: {list(training)} and {list(reference)}. "
            "Pass the earlier `codebook` instead.",
            code="no_common_fields",
            parameter="earlier",
        )
    labelled = TokenizedProfiles.from_profiles(training[fields])
    encoder = ProfileEncoder(TokenizedProfiles.from_profiles(reference[fields]), labelled)
    observed_codes, classes = np.unique(codes, return_inverse=True)
    scorer = RidgeScorer()
    scorer.fit(encoder.encode(labelled), classes)
    scores = np.zeros((len(accounts), observed_codes[-1] + 1))
    for chunk in np.array_split(accounts, -(-len(accounts) // CHUNK_SIZE)):
        features = encoder.encode(TokenizedProfiles.from_profiles(read_profiles(chunk)[fields]))
        scores[np.ix_(chunk, observed_codes)] = scorer.predict_proba(features)
    repeated = np.flatnonzero(training_row >= 0)
    scores[np.ix_(repeated, observed_codes)] = scorer.held_out[training_row[repeated]]
    return scores
