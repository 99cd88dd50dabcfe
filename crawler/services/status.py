"""A study's settings, totals and labelling progress. Its cost does not depend on the size of the crawl."""

from dataclasses import dataclass
from typing import Any

import msgspec

from adjustedwalk.estimation.results import JSON_FORMAT

from ..labelling.summary import LabelSummary, summarize_labels
from ..labelling.variables import list_variable_names, read_variable
from ..models import Progress, Settings
from ..storage import documents
from ..storage.base import Store
from .next_command import suggest_next_command


@dataclass(frozen=True, kw_only=True)
class Status:
    """The state of a study."""

    location: str
    settings: Settings
    progress: Progress
    variables: tuple[LabelSummary, ...]
    next_command: tuple[str, ...]
    """The arguments of the suggested next command."""

    def to_dict(self) -> dict[str, Any]:
        """Return the versioned JSON form."""
        return {"format": JSON_FORMAT, **msgspec.to_builtins(self)}


def get_status(store: Store) -> Status:
    """Return a consistent view of the study, also while it is being crawled."""
    settings = documents.load_settings(store)
    with store.transaction(write=False):
        progress = documents.load_progress(store)
        variables = tuple(
            summarize_labels(store, read_variable(store, name)) for name in list_variable_names(store)
        )
    return Status(
        location=store.location,
        settings=settings,
        progress=progress,
        variables=variables,
        next_command=suggest_next_command(store.location, settings, progress, variables),
    )
