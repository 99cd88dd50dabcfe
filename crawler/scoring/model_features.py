"""Selecting a variable's embedding model and language model, and loading their outputs as features."""

import os
from dataclasses import dataclass

from msgspec.structs import replace
lazy import numpy as np

from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.results import Caveat
lazy from adjustedwalk.estimation.classification.embeddings import create_answer_block
lazy from adjustedwalk.estimation.classification.features import FeatureBlock

from ..arguments import require_integer
from ..labelling.records import Variable
from ..storage.model_cache import ModelCache
from ..storage.snapshot import Snapshot
from .model_inputs import ScoringListener, select_text_fields
from .settings import DEFAULT_ANSWER_COUNT, EarlierScores, LanguageModelSettings, ScorerSettings
lazy from .embedding import resolve_model_name, update_embeddings
lazy from .language_model import create_settings, update_answers

NO_MODEL = "none"


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    """The arguments of `Study.classify` that concern pretrained models. None keeps the stored choice."""

    embedding_model: str | os.PathLike[str] | None = None
    embedding_count: int | None = None
    llm_url: str | None = None
    llm_model: str | None = None
    count: int | None = None
    jobs: int | None = None

    def __post_init__(self) -> None:
        require_integer("embedding_count", self.embedding_count, minimum=1)
        require_integer("count", self.count, minimum=1)
        if self.jobs != -1:
            require_integer("jobs", self.jobs, minimum=1)
        if (self.llm_url is not None or self.count or self.llm_model not in (None, NO_MODEL)) and not (
            self.llm_url and self.llm_model
        ):
            raise InputError(
                "A language model needs both `llm_url`, such as http://localhost:8080/v1, and `llm_model`. "
                "`count` is its budget of accounts.",
                code="missing_argument",
                parameter="llm_model" if self.llm_url else "llm_url",
            )

    @property
    def names_model(self) -> bool:
        return bool(self.embedding_model or self.llm_model)


def apply_model_request(
    snapshot: Snapshot,
    variable: Variable,
    settings: ScorerSettings,
    request: ModelRequest,
    listener: ScoringListener,
) -> ScorerSettings:
    """Run the requested and stored models to fill the cache, and return the settings to store."""
    if request.embedding_model is not None:
        name = None if request.embedding_model == NO_MODEL else resolve_model_name(request.embedding_model)
        settings = replace(settings, embedding_model=name)
    if request.embedding_count and not settings.embedding_model:
        message = "`embedding_count` needs `embedding_model`."
        raise InputError(message, code="missing_argument", parameter="embedding_model")
    settings = replace(settings, embedding_count=int(request.embedding_count or settings.embedding_count))
    if request.llm_url and request.llm_model:
        settings = replace(
            settings, language_model=create_settings(variable, request.llm_url, request.llm_model)
        )
    elif request.llm_model == NO_MODEL:
        settings = replace(settings, language_model=None)
    if settings.uses_model and request.names_model and not select_text_fields(snapshot, 1):
        raise InputError(
            "No profile has a text field for a pretrained model to read. Classify without one.",
            code="no_profile_text",
            parameter="embedding_model" if request.embedding_model else "llm_model",
        )
    if model_name := settings.embedding_model:
        count, jobs = settings.embedding_count, request.jobs
        update_embeddings(snapshot, variable, model_name, count, download=True, jobs=jobs, listener=listener)
    if request.llm_url and settings.language_model:
        update_answers(snapshot, settings.language_model, request.count or DEFAULT_ANSWER_COUNT, listener)
    return settings


class _RefreshListener(ScoringListener):
    """Explains the delay in a command that has no progress display."""

    def progress(self, title: str, done_count: int, total_count: int) -> None:
        if total_count and not done_count:
            self.message(f"{title} that the crawl has added.")


def refresh_embeddings(
    snapshot: Snapshot, variable: Variable, settings: ScorerSettings
) -> tuple[Caveat, ...]:
    """Embed new accounts and meanings if the model is on this machine, and otherwise return a warning."""
    try:
        if model_name := settings.embedding_model:
            count, listener = settings.embedding_count, _RefreshListener()
            update_embeddings(snapshot, variable, model_name, count, download=False, listener=listener)
    except InputError:
        message = (
            f"Some profiles or groups have no embedding, and {settings.embedding_model} is not available on "
            "this machine. The estimates are valid, but `Study.classify()` would narrow their intervals."
        )
        return (Caveat("embeddings_outdated", message),)
    return ()


def load_answer_block(
    snapshot: Snapshot, variable: Variable, settings: LanguageModelSettings | EarlierScores
) -> FeatureBlock:
    """Return the cached answers as features. A group that was added since has probability 0."""
    account_count = snapshot.design.node_count
    accounts, answers = ModelCache(snapshot.store, settings.cache_key).get_account_outputs(account_count)
    projection = np.equal.outer(settings.groups, variable.groups)
    return create_answer_block(accounts, answers.reshape(-1, len(projection)) @ projection, account_count)


def check_answers(snapshot: Snapshot, settings: ScorerSettings) -> tuple[Caveat, ...]:
    """Return a warning for replies that name no group."""
    if settings.language_model is None:
        return ()
    cache = ModelCache(snapshot.store, settings.language_model.cache_key)
    is_unusable = ~cache.get_account_outputs(snapshot.design.node_count)[1].any(axis=1)
    message = (
        f"For {is_unusable.sum():,} of {len(is_unusable):,} accounts, the server failed or its reply named "
        "no group. They are scored from their other features. If they are many, use a stronger `llm_model`."
    )
    return (Caveat("unusable_answers", message),) if is_unusable.any() else ()
