"""The models that a variable's classifier uses. The field names are part of the stored format."""

from msgspec import Struct

from ..storage import documents
from ..storage.base import Store

DEFAULT_EMBEDDING_COUNT = 20_000
DEFAULT_ANSWER_COUNT = 2_000


class LanguageModelSettings(Struct, frozen=True):
    url: str
    """Identifies cached answers. A request is sent only to a URL that the caller passes again."""
    model: str
    instructions: str
    groups: tuple[str, ...]
    """The columns of the answers."""

    @property
    def cache_key(self) -> str:
        return documents.encode_record(self).decode()


class EarlierScores(Struct, frozen=True):
    """The cached scores of an earlier study's classifier."""

    groups: tuple[str, ...]
    cache_key: str


class ScorerSettings(Struct, frozen=True, kw_only=True):
    embedding_model: str | None = None
    embedding_count: int = DEFAULT_EMBEDDING_COUNT
    language_model: LanguageModelSettings | None = None
    earlier: EarlierScores | None = None

    @property
    def uses_model(self) -> bool:
        return bool(self.embedding_model or self.language_model or self.earlier)


def load_scorer_settings(store: Store, variable: str) -> ScorerSettings:
    return documents.load_record(store, f"scorer/{variable}", ScorerSettings) or ScorerSettings()


def save_scorer_settings(store: Store, variable: str, settings: ScorerSettings) -> None:
    documents.save_record(store, f"scorer/{variable}", settings)
