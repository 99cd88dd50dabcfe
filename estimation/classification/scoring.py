"""Scores for every known account, none of which depends on the account's own label."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack
lazy from sklearn.compose import ColumnTransformer
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.pipeline import Pipeline
lazy from sklearn.utils import get_tags

from ..arrays import Floats, Ints
from ..designs.base import SamplingDesign
from ..errors import InputError, NotEnoughDataError
from ..labels.labels import Labels
from .embeddings import EmbeddingEncoder, Embeddings
from .features import FeatureBlock, Features, ProfileEncoder, TokenizedProfiles, concatenate_features
from .kernel_logistic import KernelLogisticScorer
from .leakage import compute_shift_p_value
from .ridge import RidgeScorer
from .scorer import HeldOutScorer
lazy from .cross_fitting import CrossFittedScorer

type ProfileReader = Callable[[Ints], pd.DataFrame]
"""Maps account indices to their profiles, with the same columns and types in every call."""

REFERENCE_SIZE = 5_000
CHUNK_SIZE = 10_000
MAX_RIDGE_LABELS = 3_000
"""Kernel ridge takes cubic time in the labels, so logistic regression replaces it above this count."""
TOPIC_WEIGHT = 0.3
"""The scale of the token topics beside embeddings, which carry most of the same information."""
MODEL_LEAKAGE_LEVEL = 1e-4
"""Lower than for imported scores, because folds share training data and so their scores are correlated."""


def score_accounts(
    profiles: pd.DataFrame | ProfileReader | TokenizedProfiles,
    labels: Labels,
    design: SamplingDesign,
    *,
    model: Any = None,
    seed: int = 0,
    embeddings: Embeddings | None = None,
    extra_blocks: Sequence[FeatureBlock] = (),
    features: FeatureBlock | None = None,
) -> Floats:
    """Train a scorer on `labels`, and score all accounts in chunks of `CHUNK_SIZE`.

    No score depends on the account's own label, or on that of an account drawn with it as a tie.

    Args:
        profiles: One row for each account, or a reader of rows. Non-numeric columns are treated as text.
            `TokenizedProfiles` save time in repeated calls, but cannot serve a model of raw profiles.
        model: Any `Scorer` or scikit-learn classifier, which is cross-fitted. None selects
            `KernelLogisticScorer` if the features have a prior, and otherwise `RidgeScorer`.
        embeddings: Sentence embeddings of some or all accounts. They give a prior.
        extra_blocks: Features to append to those of the profiles.
        features: From `precompute_features`. They replace `embeddings` and `extra_blocks`.

    Returns:
        Shape (accounts, groups). A row sums to 1 minus the probability of "cannot tell".

    Raises:
        NotEnoughDataError: No account is labelled, and there is no prior.
        InputError: The lengths differ, or `model` cannot be fitted or was trained on these labels before.
    """
    account_count = design.node_count
    profile_count = account_count if callable(profiles) else len(profiles)
    if not profile_count == len(labels.codes) == account_count:
        raise InputError(
            f"Got {profile_count:,} profiles and {len(labels.codes):,} label codes; expected one of each "
            f"for {account_count:,} accounts.",
            code="length_mismatch",
        )
    read_profiles = _make_profile_reader(profiles)
    labelled = _sort_labelled_accounts(read_profiles, labels)
    # A token of one labelled profile has no effect on the default scorer's held-out scores, but under a
    # model such as naive Bayes it would shift the scores of labelled accounts alone.
    vocabulary_accounts = labelled if model is None else labelled[:0]
    features = features or create_feature_block(
        profiles, design, vocabulary_accounts, embeddings=embeddings, extra_blocks=extra_blocks, seed=seed
    )
    codes, classes = np.unique(labels.codes[labelled], return_inverse=True)
    uses_kernel = model is None and len(labelled) <= MAX_RIDGE_LABELS
    scorer: HeldOutScorer[Any]
    read_inputs: Callable[[Ints], Any] = features
    if uses_kernel and features(np.arange(1)).prior is not None:
        classes = labels.codes[labelled].astype(np.intp)
        codes = np.arange(max(len(labels.groups), int(classes.max(initial=0)) + 1))
        scorer = KernelLogisticScorer(len(codes))
    elif not len(labelled):
        raise NotEnoughDataError(
            "No account is labelled. Draw a sample with `Study.draw_labels()` and import its labels.",
            code="no_labels",
        )
    elif uses_kernel:
        scorer = RidgeScorer()
    else:
        base_model = LogisticRegression(max_iter=1000) if model is None else model
        read_inputs = _make_input_reader(base_model, read_profiles, features)
        scorer = CrossFittedScorer(base_model, seed)
    scorer.fit(read_inputs(labelled), classes, find_partners(labels, labelled))

    chunks = np.array_split(np.arange(account_count), -(-account_count // CHUNK_SIZE))
    scores = np.zeros((account_count, len(labels.groups) + 1))
    if model is not None and isinstance(scorer, CrossFittedScorer):
        single_copy = np.empty((account_count, len(codes)))
        for chunk in chunks:
            scores[np.ix_(chunk, codes)], single_copy[chunk] = scorer.predict_mean_and_single(
                read_inputs(chunk)
            )
        single_copy[labelled] = scorer.held_out
        _check_model_leakage(design, labels, single_copy)
    else:
        for chunk in chunks:
            scores[np.ix_(chunk, codes)] = scorer.predict_proba(read_inputs(chunk))
    scores[np.ix_(labelled, codes)] = scorer.held_out
    return scores[:, :-1]


def create_feature_block(
    profiles: pd.DataFrame | ProfileReader | TokenizedProfiles,
    design: SamplingDesign,
    vocabulary_accounts: Ints,
    *,
    embeddings: Embeddings | None = None,
    extra_blocks: Sequence[FeatureBlock] = (),
    seed: int = 0,
) -> FeatureBlock:
    """Return the features that `score_accounts` uses. All tokens of `vocabulary_accounts` have a column."""

    def tokenize_accounts(accounts: Ints) -> TokenizedProfiles:
        if isinstance(profiles, TokenizedProfiles):
            return profiles.take(accounts)
        return TokenizedProfiles.from_profiles(_make_profile_reader(profiles)(accounts))

    reference = tokenize_accounts(_select_reference(design))
    encoder, embedding_encoder = ProfileEncoder(reference, tokenize_accounts(vocabulary_accounts), seed), None
    if embeddings is not None:
        embedding_encoder = EmbeddingEncoder(embeddings, design.node_count, tokenize_accounts)

    def encode_accounts(accounts: Ints) -> Features:
        tokens = tokenize_accounts(accounts)
        parts = [encoder.encode(tokens)]
        if embedding_encoder is not None:
            parts[0].dense[:] *= TOPIC_WEIGHT
            parts.append(embedding_encoder.encode(accounts, tokens))
        return concatenate_features([*parts, *(block(accounts) for block in extra_blocks)])

    return encode_accounts


def precompute_features(
    profiles: pd.DataFrame | TokenizedProfiles,
    design: SamplingDesign,
    *,
    embeddings: Embeddings | None = None,
    seed: int = 0,
) -> FeatureBlock:
    """Return features held in memory, for repeated fits in a simulation.

    Every token has a column, so the randomized topics differ slightly from those of `score_accounts`.
    """
    accounts = np.arange(design.node_count)
    features = create_feature_block(profiles, design, accounts, embeddings=embeddings, seed=seed)(accounts)
    return lambda rows: features if np.array_equal(rows, accounts) else features.take(rows)


def find_partners(labels: Labels, labelled: Ints) -> Ints:
    """For each of `labelled`, return the index of the account drawn with it as a tie, or else its own."""
    index_by_account = np.full(len(labels.codes), -1)
    index_by_account[labelled] = partners = np.arange(len(labelled))
    for draw in labels.draws:
        starts = np.flatnonzero(np.diff(draw.times[:-1]) == 0)
        for first, second in index_by_account[draw.drawn[np.column_stack([starts, starts + 1])]]:
            if min(first, second) >= 0 and partners[first] == first and partners[second] == second:
                partners[first], partners[second] = second, first
    return partners


def _check_model_leakage(design: SamplingDesign, labels: Labels, scores: Floats) -> None:
    if (p_value := compute_shift_p_value(design, labels, scores)) < MODEL_LEAKAGE_LEVEL:
        raise InputError(
            f"`model` scores the labelled accounts differently from the rest (p = {p_value:.0e}), even when "
            "their labels are held out, so a part of it was trained on them before. Pass an unfitted model.",
            code="scores_contain_labels",
            parameter="model",
        )


def _make_profile_reader(profiles: pd.DataFrame | ProfileReader | TokenizedProfiles) -> ProfileReader:
    if isinstance(profiles, TokenizedProfiles):
        return lambda accounts: pd.DataFrame(index=accounts)
    return profiles.take if isinstance(profiles, pd.DataFrame) else profiles


def _make_input_reader(
    model: Any, read_profiles: ProfileReader, features: FeatureBlock
) -> Callable[..., Any]:
    """Select the input by the model's first step: the profile table, its joined text, or the features."""
    can_predict = hasattr(model, "predict_proba") or hasattr(model, "predict")
    if isinstance(model, type) or not (can_predict and hasattr(model, "fit")):
        raise InputError(
            f"`model` is {model!r:.60}; expected a scikit-learn classifier such as LinearSVC(), or an object "
            "with the methods fit and predict_proba.",
            code="invalid_model",
            parameter="model",
            value=model,
        )
    step = model
    while isinstance(step, Pipeline) or getattr(step, "estimator", None) is not None:
        step = step.steps[0][1] if isinstance(step, Pipeline) else step.estimator
    tags = get_tags(step).input_tags if hasattr(step, "__sklearn_tags__") else None

    def read_texts(accounts: Ints) -> list[str]:
        texts = read_profiles(accounts).select_dtypes(exclude=["number", "bool"]).astype("str").fillna("")
        return [" ".join(row) for row in texts.to_numpy()]

    def read_matrix(accounts: Ints) -> Any:
        encoded = features(accounts)
        if tags and tags.positive_only:
            return encoded.sparse
        if tags and not tags.sparse:
            return encoded.dense
        return csr_array(hstack([encoded.sparse, csr_array(encoded.dense)], format="csr"))

    if isinstance(step, ColumnTransformer):
        return read_profiles
    return read_texts if hasattr(step, "build_analyzer") else read_matrix


def _sort_labelled_accounts(read_profiles: ProfileReader, labels: Labels) -> Ints:
    """Return the labelled accounts in an order that does not depend on their indices."""
    queued = pd.unique(np.concatenate([np.empty(0, dtype=np.int64), *(draw.queue for draw in labels.draws)]))
    undrawn = np.setdiff1d(np.flatnonzero(labels.codes >= 0), queued)
    if len(undrawn) and len((table := read_profiles(undrawn)).columns):
        table = table.sort_index(axis="columns", key=lambda names: names.astype("str"))
        hashes = pd.util.hash_pandas_object(table.astype("str"), index=False).to_numpy()
        undrawn = undrawn[np.lexsort((labels.codes[undrawn], hashes))]
    return np.concatenate([queued[labels.codes[queued] >= 0], undrawn])


def _select_reference(design: SamplingDesign) -> Ints:
    """Select the accounts that fit the encoder: sampled ones, and the entries of the shortest lists."""
    sampled = design.sampled_nodes[:: -(-len(design.sampled_nodes) // REFERENCE_SIZE)]
    lengths = np.diff(design.adjacency.indptr)[sampled]
    order = np.argsort(lengths, kind="stable")
    listed = design.adjacency[sampled[order[lengths[order].cumsum() <= REFERENCE_SIZE]]].indices
    return np.asarray(pd.unique(np.concatenate([sampled, listed])))
