"""Scoring a study's accounts with the default classifier, a user's model or an imported table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from msgspec import structs

from adjustedwalk.estimation.classification.quality import ClassifierQuality, evaluate_classifier
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.labels.labels import Labels
from adjustedwalk.estimation.results import Caveat

from ..errors import StoreError
from ..io.tables import Table
from ..labelling.codebooks import CodebookLike
from ..labelling.definition import revise_variable, save_revised_variable
from ..labelling.erasure import mask_closed_scores
from ..labelling.labels import load_labels, mask_closed_accounts
from ..labelling.records import Variable
from ..labelling.variables import check_variable_typo, find_variable, load_variable, read_variable
from ..storage.base import Store
from ..storage.snapshot import Snapshot
from .model_features import ModelRequest, apply_model_request, check_answers
from .model_inputs import ScoringListener
from .score_import import infer_score_groups, read_scores
from .settings import load_scorer_settings, save_scorer_settings
from .training import (
    UNVERIFIED,
    Provenance,
    Scores,
    check_groups_unchanged,
    check_label_leakage,
    compute_digest,
    is_unverified,
    load_provenance,
    save_scores,
    train_scores,
)

_NO_GROUPS = Caveat(
    "no_groups",
    "The embeddings are stored, but there are no groups to score yet. Pass `codebook` or `groups`, here or "
    "to `Study.draw_labels()`.",
)


@dataclass(frozen=True, kw_only=True)
class Classification:
    """The result of `Study.classify`."""

    variable: str
    scored: int
    unscored: int
    """The number of open accounts that the imported table omits."""
    quality: ClassifierQuality | None
    """Measured on held-out labels. None if no scored account has a label, or the scores may contain them."""
    warnings: tuple[Caveat, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """Return the confusion matrix as rates, with the true group in the rows, and recall and precision."""
        if self.quality is None:
            return pd.DataFrame()
        groups = pd.Index(self.quality.groups)
        rates = pd.DataFrame(
            np.array(self.quality.confusion, float), index=groups.rename("true"), columns="as " + groups
        )
        return rates.assign(
            recall=np.array(self.quality.recall, float), precision=np.array(self.quality.precision, float)
        )

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(float_format="{:.3f}".format, na_rep="")


def classify_study(
    store: Store,
    *,
    variable: str | None = None,
    model: Any = None,
    scores: Table | None = None,
    groups: str | Iterable[object] | None = None,
    codebook: CodebookLike | None = None,
    models: ModelRequest,
    independent: bool = False,
    seed: int = 0,
    reading: Mapping[str, str] | None = None,
    listener: ScoringListener,
) -> Classification:
    """Train `model` (None selects the default classifier) or import `scores`, and store the result.

    Raises:
        InputError: `scores` is given with a model, or an argument is invalid.
        NotEnoughDataError: There are no labels to train on, and no pretrained model.
        SourceError: The language model's server fails.
        StoreError: Another process changed the groups, or stored a user's scores during training.
    """
    if scores is not None and (model is not None or models.names_model):
        raise InputError(
            "Pass `scores` or a model (`model`, `embedding_model`, `llm_model`), not both.",
            code="conflicting_arguments",
            parameter="model",
        )
    snapshot, original = Snapshot(store), find_variable(store, variable)
    name, initial_provenance = original.name, load_provenance(store, original.name)
    definition, warnings = revise_variable(store, original, groups, codebook), tuple[Caveat, ...]()
    if scores is not None and not definition.groups:
        definition = revise_variable(store, definition, infer_score_groups(scores, reading), None)
    if scores is None:
        if not definition.groups:
            check_variable_typo(store, name)
        initial_settings = load_scorer_settings(store, name)
        settings = apply_model_request(snapshot, definition, initial_settings, models, listener)
        warnings = check_answers(snapshot, settings)
        if not (settings.uses_model or initial_settings.uses_model):
            load_variable(store, variable)  # Raises for a variable that does not exist.
        with store.transaction():
            _save_definition(store, original, definition)
            if settings != initial_settings:
                save_scorer_settings(store, name, settings)
        original = definition
    labels = load_labels(store, definition, snapshot.design.node_count)
    if scores is None:
        if settings.uses_model and not definition.groups:
            return Classification(variable=name, scored=0, unscored=0, quality=None, warnings=(_NO_GROUPS,))
        result = train_scores(snapshot, name, labels, model=model, seed=seed)
    else:
        imported = read_scores(scores, snapshot.ids, labels.groups, reading)
        basis = compute_digest(imported.tobytes())
        provenance = Provenance(origin="file", basis=basis, draw_count=len(labels.draws))
        if initial_provenance.basis == basis:
            # The same scores cannot contain the labels that were drawn since their first import.
            provenance = initial_provenance
        result = Scores(mask_closed_scores(store, imported), provenance)
    if independent:
        result = replace(result, scoring=structs.replace(result.scoring, is_independent=True))
    summary = _summarize_scores(snapshot, name, labels, result)
    with store.transaction():
        _save_definition(store, original, definition)
        check_groups_unchanged(store, name, labels.groups)
        provenance = load_provenance(store, name)
        if scores is None and provenance != initial_provenance and provenance.origin != "default":
            raise StoreError(
                f"Another process stored scores for {name!r} during training, and they were kept. "
                "To replace them, run `Study.classify()` again.",
                code="concurrent_update",
            )
        save_scores(store, name, result)
    return replace(summary, warnings=(*warnings, *summary.warnings))


def _save_definition(store: Store, original: Variable, revised: Variable) -> None:
    """Apply the changes from `original` to `revised` to the stored variable, which may have new rounds."""
    current = read_variable(store, revised.name)
    groups = revised.groups if current.groups == original.groups != revised.groups else None
    codebook = revised.codebook if revised.codebook != original.codebook else None
    save_revised_variable(store, revise_variable(store, current, groups, codebook))


def _summarize_scores(snapshot: Snapshot, variable: str, labels: Labels, scores: Scores) -> Classification:
    is_scored = ~np.isnan(scores.probabilities[:, 0])
    has_group = (labels.codes >= 0) & (labels.codes < len(labels.groups))
    warning = check_label_leakage(snapshot, labels, scores)
    can_evaluate = warning is None and (is_scored & has_group).any()
    return Classification(
        variable=variable,
        scored=int(is_scored.sum()),
        unscored=int((~is_scored & ~mask_closed_accounts(snapshot.store, len(is_scored))).sum()),
        quality=evaluate_classifier(snapshot.design, labels, scores.probabilities) if can_evaluate else None,
        warnings=(warning,) if warning else (UNVERIFIED,) * is_unverified(labels, scores.scoring),
    )
