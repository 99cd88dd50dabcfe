"""Replays a uniform sample offline: the rounds that the original had completed within a budget."""

import asyncio
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np
from msgspec.structs import replace

from ...models import Settings, StoredRound
from ...storage import documents
from ...storage.base import Store
from ..fetcher import Fetcher
from ..replay import ReplaySource
from .state import SampleState


class UniformReplaySampler:
    """A `Sampler` that counts the original's requests, so that a smaller budget gives a valid prefix."""

    def __init__(self, fetcher: Fetcher, settings: Settings) -> None:
        assert isinstance(fetcher.source, ReplaySource)
        self._source, self._crawl_state, self._budget = fetcher.source, fetcher.state, settings.budget
        self._state = SampleState(fetcher.state)
        self._documents: dict[str, object] = {}
        # An erasure can add a placeholder to either study, so their serials may differ.
        self._serials = np.empty(len(self._source.accounts), dtype=np.int32)
        self._mapped_count = 0

    async def start(self, names: Sequence[str]) -> None:
        self._documents[documents.FRAME] = self._source.frame_extent

    def resume(self, store: Store) -> None:
        for record in store.read_rounds():
            self._state.restore_round(record)

    async def run(self) -> str:
        counter, budget = self._source.crawl_context.counter, self._budget
        for record in islice(self._source.rounds, self._state.round_count, None):
            if budget.requests is not None and record.request_count > budget.requests:
                return "the request budget is spent"
            if len(record.accounts) and self._crawl_state.progress.fetched >= (budget.accounts or np.inf):
                return "the account budget is spent"
            counter.count = record.request_count
            self._state.record_round(self._copy_round(record))
            await asyncio.sleep(0)
        return "the replayed study has no further accounts"

    def take_documents(self) -> Mapping[str, object]:
        pending, self._documents = self._documents, {}
        return pending

    def _copy_round(self, record: StoredRound) -> StoredRound:
        serials, new_serials = self._serials, slice(self._mapped_count, record.account_count)
        serials[new_serials] = list(map(self._crawl_state.add_account, self._source.accounts[new_serials]))
        self._mapped_count = record.account_count
        lists = {
            kind: replace(
                sample,
                owner=serials[sample.owner],
                edges=serials[sample.edges],
                context=serials[sample.context],
            )
            for kind, sample in record.lists.items()
        }
        return replace(record, accounts=serials[record.accounts], added=serials[record.added], lists=lists)
