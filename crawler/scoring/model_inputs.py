"""What an embedding model and a language model share: their input texts, cache writes and progress."""

import logging
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

lazy from adjustedwalk.estimation.classification.embeddings import rank_accounts

from ..labelling.labels import find_unlabellable, is_labellable
from ..labelling.sheets import sort_profile_fields
from ..models import Profile
from ..storage.base import Store
from ..storage.model_cache import NO_ACCOUNT, ModelCache
from ..storage.snapshot import Snapshot

MAX_FIELD_CHARACTERS = 1_000
_IDENTIFYING_FIELDS = ("handle", "url")
_URL_OR_DATE_PATTERN = re.compile(r"https?://\S+|\d{4}-\d\d-\d\d\S*")


class ScoringListener:
    """Receives the progress and messages of `Study.classify`. This base class only logs the messages."""

    def progress(self, title: str, done_count: int, total_count: int) -> None:
        """Called before a model starts, and after each write of its outputs."""

    def message(self, text: str) -> None:
        """Called for a pause, and to say what is sent to which host before it is sent."""
        logging.getLogger("adjustedwalk").warning("%s", text)


def select_text_fields(snapshot: Snapshot, count: int) -> dict[int, dict[str, str]]:
    """Return by serial the text fields of the `count` most important open accounts that have any."""

    def generate_fields() -> Iterator[tuple[int, dict[str, str]]]:
        for account in snapshot.store.read_accounts(rank_accounts(snapshot.design).tolist()):
            if is_labellable(account) and (fields := _extract_text_fields(account.profile)):
                yield account.serial, fields

    return dict(islice(generate_fields(), count))


def write_open_outputs(store: Store, cache: ModelCache, outputs: Mapping[tuple[int, str], Any]) -> None:
    """Cache `outputs`, except those of accounts that were erased or closed while the model ran."""
    with store.transaction():
        closed_serials = find_unlabellable(store, {serial for serial, _ in outputs} - {NO_ACCOUNT})
        cache.write_outputs({key: output for key, output in outputs.items() if key[0] not in closed_serials})


def _extract_text_fields(profile: Profile) -> dict[str, str]:
    return {
        name: text
        for name in sort_profile_fields([profile])
        if name not in _IDENTIFYING_FIELDS
        and isinstance(value := profile[name], str)
        and (text := value.strip()[:MAX_FIELD_CHARACTERS])
        and not _URL_OR_DATE_PATTERN.fullmatch(text)
    }
