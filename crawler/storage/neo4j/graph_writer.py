"""Adds the accounts, ties and steps of a batch to the graph."""

import secrets
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adjustedwalk.estimation.designs.random_walk.transitions import NO_ACCOUNT, Step

from ...models import Batch
from ..documents import encode_record
from ..errors import make_damage_error
from .schema import STEP_WEIGHT, build_account_properties, build_field_properties

# Each account is matched once and referenced by its index in `nodes`. Columns decode faster than rows.
_APPEND_BATCH = """
CALL () {
    UNWIND range(0, size($existing) - 1) AS i MATCH (a) WHERE elementId(a) = $existing[i]
    WITH a ORDER BY i RETURN collect(a) AS existing
}
CALL () {
    UNWIND range(0, size($serials) - 1) AS i
    CREATE (a:Account {study: $study, serial: $serials[i], id: $ids[i], profile: $profiles[i]})
    SET a += $fields[i]
    WITH a ORDER BY i RETURN collect(a) AS new
}
WITH existing + new AS nodes
CALL (nodes) {
    UNWIND range(0, size($owners) - 1) AS i WITH nodes[$owners[i]] AS a, i SET a.listLength = $lengths[i]
}
CALL (nodes) {
    UNWIND range(0, size($ties[0]) - 1) AS i WITH nodes[$ties[0][i]] AS a, nodes[$ties[1][i]] AS b
    CREATE (a)-[:TIE]->(b)
}
CALL (nodes) {
    UNWIND range(0, size($steps[0]) - 1) AS i WITH nodes[$steps[0][i]] AS a, nodes[$steps[1][i]] AS b, i
    CREATE (a)-[:STEP {
        chain: $chains[i], number: $numbers[i], refusal: $refusals[i], refused: $refused[i],
        burnIn: false, weight: STEP_WEIGHT
    }]->(b)
}
RETURN [a IN nodes[size($existing)..] | elementId(a)]
""".replace("STEP_WEIGHT", STEP_WEIGHT)
_FIND_ELEMENT_IDS = """
UNWIND $serials AS serial MATCH (a:Account {study: $study, serial: serial})
WITH a ORDER BY serial RETURN collect(elementId(a))
"""
_REVISE_ACCOUNTS = """
UNWIND $rows AS row
MATCH (a:Account {study: $study, serial: row.serial})
WITH a, row, a.closedInBatch AS closedEarlier, [
    key IN keys(a) WHERE NOT (key IN $kept OR key =~ '(?s)(label|sample):.*'
        OR (row.closed IS NULL AND key =~ '(?s)(score|weight|inclusion):.*'))
] AS stale
FOREACH (key IN stale | REMOVE a[key])
SET a += row
SET a.closedInBatch = CASE WHEN row.closed IS NOT NULL THEN coalesce(closedEarlier, row.closedInBatch) END
WITH a WHERE a.closed IS NOT NULL
MATCH (a)-[tie:TIE]-() DELETE tie
"""


class GraphWriter:
    """Writes consecutive batches, and caches element ids, which find a node faster than the index does.

    The cache is valid while the Study node's `writer` is `token`. Accounts are deleted only with their study,
    and the id of one that was rolled back is overwritten when this writer creates its serial again.
    """

    def __init__(self, location: str, study: str, run_query: Callable[..., list[list[Any]]]) -> None:
        self.token = secrets.token_hex(8)
        self._location, self._study, self._run_query = location, study, run_query
        self._element_ids: list[str | None] = []

    def write_batch(self, batch: Batch, number: int, account_count: int) -> None:
        """Write `batch` in the open transaction. `account_count` includes its accounts."""
        self._element_ids += [None] * (account_count - len(self._element_ids))
        self._append_records(batch, number)
        if batch.revised:
            latest = {account.serial: account for account in batch.revised}.values()
            rows = [build_account_properties(self._study, account, number) for account in latest]
            self._run_query(_REVISE_ACCOUNTS, rows=rows, kept=["study", "serial", "listLength"])

    def _append_records(self, batch: Batch, number: int) -> None:
        step_columns = list(zip(*map(_build_step_row, batch.steps), strict=True)) or [()] * 6
        sources, targets, *step_properties = step_columns
        serials = [account.serial for account in batch.accounts]
        references = {
            "owners": np.array([row.account for row in batch.lists], int),
            "ties": np.array(batch.ties, int).reshape(-1, 2).T,
            "steps": np.array([sources, targets], int),
        }
        existing = np.setdiff1d(np.concatenate(list(references.values()), axis=None), serials)
        # New serials exceed all stored ones, so `nodes` is sorted by serial.
        node_serials = np.concatenate([existing, np.array(serials, int)])
        if not len(node_serials):
            return
        ((new_ids,),) = self._run_query(
            _APPEND_BATCH,
            existing=self._resolve_element_ids(existing.tolist()),
            serials=serials,
            ids=[account.id for account in batch.accounts],
            profiles=[encode_record(account.profile).decode() for account in batch.accounts],
            fields=[build_field_properties(account, number) for account in batch.accounts],
            lengths=[row.length or len(row.entries) for row in batch.lists],
            **{name: np.searchsorted(node_serials, values).tolist() for name, values in references.items()},
            **dict(zip(("chains", "numbers", "refusals", "refused"), step_properties, strict=True)),
        )
        self._cache_element_ids(serials, new_ids)

    def _resolve_element_ids(self, serials: Sequence[int]) -> list[str | None]:
        """Return the element ids of the sorted `serials`."""
        if unknown := [serial for serial in serials if self._element_ids[serial] is None]:
            self._cache_element_ids(unknown, self._run_query(_FIND_ELEMENT_IDS, serials=unknown)[0][0])
        return [self._element_ids[serial] for serial in serials]

    def _cache_element_ids(self, serials: Sequence[int], element_ids: Sequence[str]) -> None:
        if len(element_ids) != len(serials):
            raise make_damage_error(self._location, "a batch refers to a missing account")
        for serial, element_id in zip(serials, element_ids, strict=True):
            self._element_ids[serial] = element_id


def _build_step_row(step: Step) -> tuple[int, int, int, int, str | None, int | None]:
    """Return (source, target, chain, number, refusal, refused). A start or a stay is a self-loop."""
    chain, number, account, other, refusal = step
    if refusal is None:
        return account if other == NO_ACCOUNT else other, account, chain, number, None, None
    return account, account, chain, number, refusal, None if other == NO_ACCOUNT else other
