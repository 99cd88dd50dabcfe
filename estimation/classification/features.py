"""Features of accounts, composed in blocks, and the default block of profile tokens and numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import qr, svd
from scipy.sparse import csr_array, hstack

from ..arrays import Floats, Ints
from .tokenizer import HASH_BUCKETS, tokenize_texts

SPLINE_KNOTS = np.linspace(0, 1, 5)
NUMERIC_WEIGHT = 0.35
TOPIC_COUNT = 32


@dataclass(frozen=True, eq=False)
class Features:
    """One row for each account. Either part may have no columns."""

    sparse: csr_array[np.float64]
    """Non-negative, such as weighted tokens."""
    dense: Floats
    """Of any sign, such as topics or embeddings."""
    prior: Floats | None = None
    """Shape (accounts, groups): the log odds that a codebook suggests before any label."""

    def take(self, rows: Ints) -> Features:
        return Features(self.sparse[rows], self.dense[rows], None if self.prior is None else self.prior[rows])


type FeatureBlock = Callable[[Ints], Features]
"""Maps account indices to features, without using labels. Rows of about unit norm suit the ridge penalty."""


def concatenate_features(parts: Sequence[Features]) -> Features:
    """Return the columns of all `parts`, and the sum of their priors."""
    if len(parts) == 1:
        return parts[0]
    priors = [part.prior for part in parts if part.prior is not None]
    return Features(
        csr_array(hstack([part.sparse for part in parts], format="csr")),
        np.hstack([part.dense for part in parts]),
        np.sum(priors, axis=0) if priors else None,
    )


@dataclass(frozen=True, eq=False)
class TokenizedProfiles:
    """Profiles split into tokens and numbers. Each row depends only on its own profile."""

    tokens: tuple[csr_array[np.float32], ...]
    """For each text or categorical column: token indicators, shape (accounts, HASH_BUCKETS)."""
    numbers: Floats
    """Shape (accounts, numeric columns), with NaN for a missing value."""

    @classmethod
    def from_profiles(cls, profiles: pd.DataFrame) -> Self:
        tokens, numbers = [], [np.empty((len(profiles.index), 0))]
        for name in sorted(profiles.columns, key=str):
            column = profiles[name]
            if pd.api.types.is_numeric_dtype(column):
                values = column.to_numpy(dtype=float, na_value=np.nan)
                numbers.append(np.where(np.isfinite(values), values, np.nan)[:, None])
            else:
                codes, texts = pd.factorize(column.astype("str").fillna(""))
                tokens.append(tokenize_texts(texts.tolist())[codes])
        return cls(tuple(tokens), np.hstack(numbers))

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, accounts: Ints) -> TokenizedProfiles:
        return TokenizedProfiles(tuple(column[accounts] for column in self.tokens), self.numbers[accounts])


class ProfileEncoder:
    """An unsupervised encoder, fitted to `reference` profiles. `labelled` only extends the vocabulary.

    A text column becomes a TF-IDF vector of unit norm. A number becomes linear splines of its rank, which
    ignore units and outliers. The dense topics are the leading singular vectors of both, through which a
    label generalizes to tokens that its profile lacks.
    """

    def __init__(self, reference: TokenizedProfiles, labelled: TokenizedProfiles, seed: int = 0) -> None:
        self._vocabularies = []
        for reference_tokens, labelled_tokens in zip(reference.tokens, labelled.tokens, strict=True):
            counts = np.bincount(reference_tokens.indices, minlength=HASH_BUCKETS)
            # Any other token occurs in neither a labelled profile nor two reference profiles.
            in_vocabulary = counts > 1
            in_vocabulary[labelled_tokens.indices] = True
            buckets = np.flatnonzero(in_vocabulary)
            column_by_bucket = np.full(HASH_BUCKETS, len(buckets), dtype=np.int32)
            column_by_bucket[buckets] = np.arange(len(buckets))
            idf = 1 + np.log((1 + len(reference)) / (1 + np.append(counts[buckets].clip(1), 1)))
            self._vocabularies.append((column_by_bucket, idf))
        self._sorted_numbers = [np.sort(values[~np.isnan(values)]) for values in reference.numbers.T]
        self._components = _compute_topics(self.encode_sparse(reference), seed)

    def encode(self, profiles: TokenizedProfiles) -> Features:
        sparse = self.encode_sparse(profiles)
        topics = sparse @ self._components
        topics /= np.sqrt(np.einsum("ij,ij->i", topics, topics) + 1e-6)[:, None]
        return Features(sparse, topics)

    def encode_sparse(self, profiles: TokenizedProfiles) -> csr_array[np.float64]:
        # One zero column keeps the matrix valid for profiles without any field.
        parts = [csr_array((len(profiles), 1))]
        for tokens, (column_by_bucket, idf) in zip(profiles.tokens, self._vocabularies, strict=True):
            columns, shape = column_by_bucket[tokens.indices], (len(profiles), len(idf))
            part = csr_array((idf[columns] ** 2, columns, tokens.indptr.astype(np.int32)), shape=shape)
            norms = np.sqrt(part @ np.ones(len(idf)))
            # The last column holds the out-of-vocabulary tokens, which count only towards the norm.
            part.data = np.append(idf[:-1], 0)[columns] / norms.repeat(np.diff(part.indptr))
            part.eliminate_zeros()
            parts.append(part)
        for values, reference in zip(profiles.numbers.T, self._sorted_numbers, strict=True):
            rank = (reference.searchsorted(values) + reference.searchsorted(values, "right")) / 2
            splines = np.maximum(0, 1 - 2 * np.abs(rank[:, None] / max(len(reference), 1) - SPLINE_KNOTS))
            missing = np.isnan(values)[:, None]
            parts.append(csr_array(NUMERIC_WEIGHT * np.hstack([splines * ~missing, missing])))
        return csr_array(hstack(parts, format="csr"))


def _compute_topics(matrix: csr_array[np.float64], seed: int) -> Floats:
    """Return the leading right singular vectors as columns, by a randomized SVD with one power iteration.

    This is scikit-learn's `randomized_svd`, whose import takes longer than scoring a study of the usual size.
    """
    # The random projection acts on tokens, so the account order has no effect.
    projection = np.random.RandomState(seed % 2**32).normal(size=(matrix.shape[1], TOPIC_COUNT))
    basis, _ = qr(matrix @ (matrix.T @ (matrix @ projection)), mode="economic")
    _, singular_values, components = svd(basis.T @ matrix, full_matrices=False)
    return np.ascontiguousarray(components[singular_values > 1e-6].T)
