"""A variable's scores: training, provenance, staleness, and storing them without lost updates."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from msgspec import Struct, structs
lazy from sklearn.frozen import FrozenEstimator

from adjustedwalk.estimation.arrays import Floats
from adjustedwalk.estimation.errors import NotEnoughDataError
from adjustedwalk.estimation.labels.labels import SKIPPED, Labels
from adjustedwalk.estimation.results import Caveat
lazy from adjustedwalk.estimation.classification.leakage import MIN_VERIFYING_LABELS, detect_label_leakage
lazy from adjustedwalk.estimation.classification.scoring import score_accounts

from ..errors import StoreError
from ..labelling.erasure import mask_closed_scores
from ..labelling.labels import mask_closed_accounts
from ..labelling.variables import read_variable
from ..storage import documents
from ..storage.base import Store
from ..storage.snapshot import Snapshot
from .settings import load_scorer_settings
lazy from .embedding import load_embeddings
lazy from .model_features import load_answer_block, refresh_embeddings
lazy from .profiles import StoredProfileReader, apply_to_profiles

_OUTDATED = Caveat(
    "scores_outdated",
    "The labels or the crawl have changed since your model computed the scores. The estimates are valid, "
    "but classifying again with that model would narrow their intervals.",
)
UNVERIFIED = Caveat(
    "scores_unverified",
    "The scores were supplied after labels were drawn, and no test can exclude that they contain some of "
    "them, so the intervals also span those of the default classifier. If the scores never used these "
    "labels, classify again with `independent=True`.",
)


class Provenance(Struct, frozen=True, kw_only=True):
    """How the stored scores were computed. The field names are part of the stored format."""

    origin: Literal["default", "model", "file"]
    model: str = ""
    """The class name of a user's model."""
    embedding_model: str | None = None
    llm_model: str | None = None
    uses_earlier_study: bool = False
    seed: int = 0
    basis: str = ""
    """A digest of the training labels and the crawl's extent, or of the imported scores."""
    draw_count: int | None = None
    """For imported scores and pretrained models: the number of draws that preceded them, if known."""
    is_independent: bool = False
    """Whether the user declared that they never used the study's labels."""


@dataclass(frozen=True, eq=False)
class Scores:
    probabilities: Floats
    """Shape (accounts, groups), with NaN rows for unscored accounts. Independent of the labels."""
    scoring: Provenance
    warnings: tuple[Caveat, ...] = ()
    excluded: Floats | None = None
    """The stored scores, if they may contain the labels and the default classifier's replace them."""
    fallback: Floats | None = None
    """The default classifier's scores, if `probabilities` show no leakage but might contain labels."""

    @property
    def verified_probabilities(self) -> Floats:
        """The scores for an estimator that cannot widen its intervals to those of `fallback`."""
        return self.probabilities if self.fallback is None else self.fallback


def train_scores(
    snapshot: Snapshot, variable: str, labels: Labels, *, model: Any = None, seed: int = 0
) -> Scores:
    """Score every open account with `model`, or with the default classifier. Nothing is stored.

    The features include the cached outputs of the variable's embedding model and language model.
    """
    store, basis = snapshot.store, _compute_training_digest(snapshot, variable, labels)
    settings, definition = load_scorer_settings(store, variable), read_variable(store, variable)
    # Another process may have added a group since the labels were loaded.
    definition = structs.replace(definition, groups=labels.groups)
    embedding_model, language_model = settings.embedding_model, settings.language_model
    embeddings = load_embeddings(snapshot, definition, embedding_model) if embedding_model else None
    compute_scores = partial(
        score_accounts,
        labels=labels,
        design=snapshot.design,
        model=model,
        seed=seed,
        embeddings=embeddings,
        extra_blocks=[
            load_answer_block(snapshot, definition, each)
            for each in (language_model, settings.earlier)
            if each
        ],
    )
    if model is None:
        probabilities = apply_to_profiles(snapshot, compute_scores)
    else:
        # A user's model may name any field, so its columns must be complete from the start.
        probabilities = compute_scores(StoredProfileReader(store, range(snapshot.account_count)))
    provenance = Provenance(
        origin="default" if model is None else "model",
        model="" if model is None else type(model).__name__,
        embedding_model=embedding_model if embeddings else None,
        llm_model=language_model.model if language_model else None,
        uses_earlier_study=settings.earlier is not None,
        seed=seed,
        basis=basis,
        draw_count=len(labels.draws) if _is_pretrained(model) else None,
    )
    return Scores(mask_closed_scores(store, probabilities), provenance)


def get_current_scores(snapshot: Snapshot, variable: str, labels: Labels, *, keep: bool) -> Scores | None:
    """Return the stored scores, or retrain the default classifier if its scores are stale.

    With `keep`, retrained scores are stored unless another process changed the scores or groups meanwhile.
    A user's scores are never replaced. Returns None if there are no scores, and nothing to compute any from.
    """
    store = snapshot.store
    # A Neo4j read transaction sees later commits, so the provenance is read before and after the scores.
    while True:
        with store.transaction(write=False):
            provenance = load_provenance(store, variable)
            is_stale = provenance.origin != "file" and provenance.basis != _compute_training_digest(
                snapshot, variable, labels
            )
            stored = None if is_stale and provenance.origin == "default" else store.read_scores(variable)
            if stored is not None:
                check_groups_unchanged(store, variable, labels.groups)
            if provenance == load_provenance(store, variable):
                break
    if stored is not None:
        # An account that was seen later has no score, and a group that was added later has probability 0.
        stored = stored[: snapshot.design.node_count, : len(labels.groups)]
        probabilities = np.full((snapshot.design.node_count, len(labels.groups)), np.nan)
        probabilities[: len(stored)] = stored[:, :1] * 0
        probabilities[: len(stored), : stored.shape[1]] = stored
        scores = Scores(probabilities, provenance, (_OUTDATED,) if is_stale else ())
        if warning := check_label_leakage(snapshot, labels, scores):
            return replace(
                train_scores(snapshot, variable, labels), warnings=(warning,), excluded=probabilities
            )
        if is_unverified(labels, provenance):
            fallback = train_scores(snapshot, variable, labels).probabilities
            return replace(scores, warnings=(*scores.warnings, UNVERIFIED), fallback=fallback)
        return scores
    settings = load_scorer_settings(store, variable)
    if not ((labels.codes >= 0).any() or (settings.uses_model and labels.groups)):
        return None
    warnings = refresh_embeddings(snapshot, read_variable(store, variable), settings) if keep else ()
    try:
        scores = replace(train_scores(snapshot, variable, labels, seed=provenance.seed), warnings=warnings)
    except NotEnoughDataError:  # There is no label, and no profile has text to embed.
        return None
    if keep:
        with store.transaction():
            groups = read_variable(store, variable).groups
            if provenance == load_provenance(store, variable) and groups == labels.groups:
                return save_scores(store, variable, scores)
    return scores


def is_unverified(labels: Labels, provenance: Provenance) -> bool:
    """Return whether supplied scores could have seen a drawn label, and are not declared independent."""
    if provenance.is_independent or (provenance.draw_count is None and provenance.origin != "file"):
        return False
    return any((labels.codes[draw.drawn] >= 0).any() for draw in labels.draws[: provenance.draw_count])


def check_label_leakage(snapshot: Snapshot, labels: Labels, scores: Scores) -> Caveat | None:
    """Return a warning if imported or pretrained `scores` may contain `labels`, and so must not be used."""
    draw_count = scores.scoring.draw_count
    if draw_count is None and scores.scoring.origin != "file":
        return None
    draw_count = len(labels.draws) if draw_count is None else draw_count
    # A closed account has no score and can have no label, so it must not count as a difference.
    codes = np.where(mask_closed_accounts(snapshot.store, len(labels.codes)), SKIPPED, labels.codes)
    evidence = detect_label_leakage(
        snapshot.design, replace(labels, codes=codes), scores.probabilities, draw_count
    )
    if evidence is None:
        return None
    return Caveat(
        "scores_contain_labels",
        f"The supplied scores may have been computed from this study's labels. {evidence} Corrected "
        "estimates use the default classifier instead. Supply scores that never used these labels; or, if "
        f"the classifier makes no errors, verify it with a new draw of {MIN_VERIFYING_LABELS} labels.",
    )


def check_groups_unchanged(store: Store, variable: str, groups: tuple[str, ...]) -> None:
    """Raise StoreError unless score columns in the order of `groups` still fit the stored variable."""
    current = read_variable(store, variable).groups
    if current[: len(groups)] != groups:
        raise StoreError(
            f"Another process changed the groups of {variable!r} from {list(groups)} to {list(current)}. "
            "Nothing was stored; try again.",
            code="concurrent_update",
        )


def load_provenance(store: Store, variable: str) -> Provenance:
    return documents.load_record(store, f"scoring/{variable}", Provenance) or Provenance(origin="default")


def save_scores(store: Store, variable: str, scores: Scores) -> Scores:
    """Store `scores` without the accounts that were erased or closed meanwhile, and return the result."""
    with store.transaction():
        probabilities = mask_closed_scores(store, scores.probabilities)
        store.write_scores(variable, probabilities)
        documents.save_record(store, f"scoring/{variable}", scores.scoring)
    return replace(scores, probabilities=probabilities)


def compute_digest(*parts: bytes) -> str:
    return hashlib.blake2b(b"".join(parts), digest_size=16).hexdigest()


def _compute_training_digest(snapshot: Snapshot, variable: str, labels: Labels) -> str:
    extent = (labels.groups, len(labels.draws), snapshot.progress.fetched, len(snapshot.design.sampled_nodes))
    parts = [documents.encode_record(extent), labels.codes.astype("<i4").tobytes()]
    if (settings := load_scorer_settings(snapshot.store, variable)).uses_model:
        parts.append(documents.encode_record([settings, read_variable(snapshot.store, variable).codebook]))
    return compute_digest(*parts)


def _is_pretrained(model: Any) -> bool:
    """Return whether a part of `model` keeps its fitted state when cross-fitting copies it."""
    if not hasattr(model, "get_params"):
        return False
    return any(isinstance(part, FrozenEstimator) for part in [model, *model.get_params().values()])
