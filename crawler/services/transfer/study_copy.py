"""Copying a study between stores."""

from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Any

import numpy as np

from adjustedwalk.estimation.arrays import Ints
from adjustedwalk.estimation.designs.random_walk.transitions import Step

from ...models import Batch, StoredAccount, StoredList, StoredRound
from ...storage import documents
from ...storage.base import ListArrays, Store

BATCH_SIZE = 10_000
"""Records per write, small enough for a Neo4j server with a small heap."""


def copy_study(source: Store, target: Store) -> None:
    """Copy a snapshot of `source`, which may be under crawl, to `target` atomically.

    Raises:
        StoreError: `source` is missing or damaged, or `target` exists.
    """
    documents.load_settings(source)
    with target.begin_creation(), source.transaction(write=False):
        steps = source.read_steps()
        append_records(
            target,
            accounts=source.read_accounts(),
            lists=_iterate_lists(source.read_lists()),
            checks=source.read_checks(),
            ties=source.read_ties(),
            steps=(step for rows in _iterate_slices(len(steps.chain)) for step in steps.to_steps(rows)),
            rounds=source.read_rounds(),
            fetch_times=source.read_fetch_times().items(),
        )
        account_count = documents.load_progress(source).seen
        for name in source.list_documents():
            target.write_document(name, source.read_document(name) or b"")
        for variable in source.list_variables():
            for labels in batched(source.read_labels(variable).items(), BATCH_SIZE, strict=False):
                target.write_labels(variable, dict(labels))
            if (scores := source.read_scores(variable)) is not None:
                target.write_scores(variable, scores[:account_count])


def append_records(
    store: Store,
    *,
    accounts: Iterable[StoredAccount],
    lists: Iterable[StoredList],
    ties: Ints,
    steps: Iterable[Step],
    checks: Iterable[tuple[int, int, bool]] = (),
    rounds: Iterable[StoredRound] = (),
    fetch_times: Iterable[tuple[int, int]] = (),
) -> None:
    """Write a whole crawl in batches. The caller then writes the document "progress"."""
    records: dict[str, Iterable[Any]]
    records = {"accounts": accounts, "lists": lists, "checks": checks, "steps": steps}
    records |= {"rounds": rounds, "fetch_times": fetch_times}
    sizes = {"lists": BATCH_SIZE // 10, "rounds": 1}
    for field, rows in records.items():
        for chunk in batched(rows, sizes.get(field, BATCH_SIZE), strict=False):
            fields: dict[str, Any] = {field: list(chunk)}
            store.append_batch(Batch(**fields))
    for tie_rows in _iterate_slices(len(ties)):
        store.append_batch(Batch(ties=ties[tie_rows]))


def _iterate_slices(row_count: int) -> Iterator[slice]:
    return (slice(start, start + BATCH_SIZE) for start in range(0, row_count, BATCH_SIZE))


def _iterate_lists(lists: ListArrays) -> Iterator[StoredList]:
    entries = lists.entries.data
    columns = (lists.account, lists.length, np.cumsum(lists.length), lists.confirmed)
    for account, length, end, confirmed in zip(*(column.tolist() for column in columns), strict=True):
        yield StoredList(account, entries[end - length : end], confirmed, length)
