"""Features from sentence embeddings and from a language model's answers. None of them uses a label."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from ..arrays import Floats, Ints
from ..designs.base import SamplingDesign
from .features import FeatureBlock, Features, ProfileEncoder, TokenizedProfiles

DIMENSION_COUNT = 128
REFERENCE_SIZE = 5_000
NEIGHBOUR_COUNT = 20
OWN_WEIGHT = 0.5
"""The weight of a text's own embedding, beside 1 for the mean of its nearest neighbours."""
FEEDBACK_SHARPNESS, MAX_FEEDBACK_SCORE = 2.0, 4.0
"""A text enters a group's centroid with the weight exp(sharpness * standardized similarity), capped."""
EVIDENCE_SLOPE = 1.5
"""The prior mean of the log odds for each unit of zero-shot evidence."""
EVIDENCE_WEIGHT = 0.35
"""Zero-shot evidence is also a feature of this scale, so that labels can cancel or reverse its slope."""
IMPUTATION_PENALTY, IMPUTATION_ITERATIONS = 1.0, 8
MAX_IMPUTATION_ROWS = 50_000
_SIMILARITY_CHUNK_SIZE = 2_000


@dataclass(frozen=True, eq=False)
class Embeddings:
    """The sentence embeddings of some accounts."""

    accounts: Ints
    """Distinct, in an order that does not depend on the labels."""
    vectors: Floats
    """Shape (accounts, dimensions), with rows of unit norm."""
    meanings: Floats
    """Shape (groups, dimensions): the embedding of each group's name and codebook meaning."""


def rank_accounts(design: SamplingDesign, seed: int = 0) -> Ints:
    """Return the accounts that can be labelled, in the order in which to spend an expensive model on them.

    Any prefix is a priority sample by weight in shares and tie shares (Duffield, Lund and Thorup 2007): all
    heavy accounts, and a probability sample of the rest.
    """
    importance = np.zeros(design.node_count)
    # A label draw uses either frame, depending on the number of labels.
    for frame in (design.select_frame(include_listed=False), design.select_frame()):
        for unit_weights in (frame.node_weights, frame.edge_weights):
            weight = np.abs(unit_weights.sum_by_node(design.node_count))
            importance += weight / max(weight.sum(), 1e-300)
    priority = importance / (1 - np.random.default_rng(seed).random(design.node_count))
    return frame.frame_nodes[np.argsort(-priority[frame.frame_nodes], kind="stable")]


def encode_embeddings(vectors: Floats, meanings: Floats) -> Features:
    """Return the features of `vectors`, with the prior log odds of each row of `meanings`.

    Unlabelled texts inform both. Each embedding is averaged with its nearest neighbours, and each meaning
    is replaced by the centroid of the texts most similar to it (pseudo-relevance feedback).
    """
    vectors, stride = vectors.astype(np.float32), -(-len(vectors) // REFERENCE_SIZE)
    centred = vectors - vectors.mean(axis=0)
    components = np.linalg.eigh(centred[::stride].T @ centred[::stride]).eigenvectors[:, -DIMENSION_COUNT:]
    reduced = centred @ components
    smoothed = _average_neighbours(reduced, reduced[::stride]) + OWN_WEIGHT * reduced
    smoothed -= smoothed.mean(axis=0)
    smoothed /= np.linalg.norm(smoothed) / np.sqrt(len(smoothed)) + 1e-6

    similarity = _standardize_columns(_contrast_columns(_standardize_columns(vectors @ meanings.T)))
    centroids = smoothed.T @ softmax(FEEDBACK_SHARPNESS * similarity.clip(max=MAX_FEEDBACK_SCORE), axis=0)
    # All groups share one scale, so the short centroid of a diffuse catch-all group has little weight.
    evidence = _contrast_columns(smoothed @ centroids)
    return _encode_evidence(evidence / (evidence.std() + 1e-6), smoothed)


class EmbeddingEncoder:
    """Encodes any account: from its embedding if it has one, and otherwise by a regression on its tokens.

    A labelled account is treated like any other, so the choice of embedded accounts cannot bias an estimate.
    """

    def __init__(
        self, embeddings: Embeddings, account_count: int, tokenize: Callable[[Ints], TokenizedProfiles]
    ) -> None:
        self._values = encode_embeddings(embeddings.vectors, embeddings.meanings).dense
        self._group_count = len(embeddings.meanings)
        self._row_by_account = np.full(account_count, -1)
        self._row_by_account[embeddings.accounts] = np.arange(len(embeddings.accounts))
        if len(embeddings.accounts) < account_count:
            profiles = tokenize(embeddings.accounts[:MAX_IMPUTATION_ROWS])
            self._encoder = ProfileEncoder(profiles, profiles.take(np.arange(0)))
            inputs = self._encoder.encode_sparse(profiles)
            self._coefficients = _solve_ridge(inputs, self._values[:MAX_IMPUTATION_ROWS])

    def encode(self, accounts: Ints, profiles: TokenizedProfiles) -> Features:
        rows = self._row_by_account[accounts]
        values = self._values[rows]
        if len(missing := np.flatnonzero(rows < 0)):
            values[missing] = self._encoder.encode_sparse(profiles.take(missing)) @ self._coefficients
        evidence = values[:, -self._group_count :] / EVIDENCE_WEIGHT
        return _encode_evidence(evidence, values[:, : -self._group_count])


def create_answer_block(accounts: Ints, answers: Floats, account_count: int) -> FeatureBlock:
    """Return the block of a language model's `answers`, probabilities of shape (accounts, groups).

    An account without an answer has no evidence: no answer is imputed from that of another account.
    """
    evidence = np.zeros((account_count, answers.shape[1]))
    evidence[accounts] = _contrast_columns(answers)
    is_answered = np.zeros((account_count, 1))
    is_answered[accounts] = EVIDENCE_WEIGHT
    return lambda rows: _encode_evidence(evidence[rows], is_answered[rows])


def _encode_evidence(evidence: Floats, other_features: Floats) -> Features:
    dense = np.hstack([other_features, EVIDENCE_WEIGHT * evidence], dtype=float)
    return Features(csr_array((len(dense), 0)), dense, EVIDENCE_SLOPE * evidence)


def _contrast_columns(values: Floats) -> Floats:
    """Return each column minus the mean of the other columns."""
    contrast: Floats = values - (values.sum(axis=1, keepdims=True) - values) / (values.shape[1] - 1)
    return contrast


def _standardize_columns(values: Floats) -> Floats:
    standardized: Floats = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-6)
    return standardized


def _average_neighbours(vectors: Floats, reference: Floats) -> Floats:
    """Return for each of `vectors` the mean of its nearest rows of `reference`, by cosine."""
    # In a small study, a fixed count would average across the groups.
    count = min(NEIGHBOUR_COUNT, 1 + len(reference) // 100)
    directions = reference / (np.linalg.norm(reference, axis=1, keepdims=True) + 1e-6)
    chunks = np.array_split(vectors, -(-len(vectors) // _SIMILARITY_CHUNK_SIZE))
    return np.vstack(
        [
            reference[np.argpartition(chunk @ directions.T, -count)[:, -count:]].mean(axis=1)
            for chunk in chunks
        ]
    )


def _solve_ridge(inputs: csr_array[np.float64], targets: Floats) -> Floats:
    """Regress all columns of `targets` at once, by conjugate gradients with a Jacobi preconditioner."""
    diagonal = (inputs.power(2).sum(axis=0) + IMPUTATION_PENALTY)[:, None]
    residual = inputs.T @ targets
    coefficients, direction, previous_norm = np.zeros_like(residual), np.zeros_like(residual), np.inf
    for _ in range(IMPUTATION_ITERATIONS):
        preconditioned = residual / diagonal
        norm = np.vdot(residual, preconditioned) + 1e-300
        direction, previous_norm = preconditioned + norm / previous_norm * direction, norm
        image = inputs.T @ (inputs @ direction) + IMPUTATION_PENALTY * direction
        step = norm / (np.vdot(direction, image) + 1e-300)
        coefficients += step * direction
        residual -= step * image
    return coefficients
