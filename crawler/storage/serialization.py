"""The binary encoding of bulk data, shared by both backends.

Each batch appends one chunk of little-endian int32 rows to each column, so a write never modifies stored
data, a read is a concatenation, and a column's CRC-32 is updated incrementally.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple
from zlib import crc32

import msgspec
import numpy as np
lazy import pandas as pd

from adjustedwalk.estimation.arrays import Floats, Ints
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.graphs.edge_keys import decode_edge_keys, encode_edge_keys

from ..models import REFUSALS, Batch, StoredAccount
from .base import ListArrays, StepArrays
from .documents import encode_record

REASONS = tuple(REFUSALS)
"""A refusal is stored as its index in this tuple, so the order is part of the format."""
SCORE_CHUNK_ROWS = 16_384

_CODE_BY_REASON = {None: -1} | {reason: code for code, reason in enumerate(REASONS)}
_INT32 = np.dtype("<i4")
_INT64 = np.dtype("<i8")
_FLOAT64 = np.dtype("<f8")
_NEVER_MISSING_TYPES = frozenset([str, int, bool])


class PackedBatch(NamedTuple):
    """One chunk of each column. The field names are the stored column names."""

    steps: bytes
    """Rows of (chain, number, account, other, refusal)."""
    lists: bytes
    """Rows of (account, length, confirmed)."""
    entries: bytes
    """The concatenated entries of those lists."""
    checks: bytes
    """Rows of (smaller, larger, is_tie)."""
    ties: bytes
    """Rows of (smaller, larger)."""
    rounds: bytes
    """One line of JSON for each `StoredRound`."""
    fetch_times: bytes
    """Int64 rows of (account, seconds since the epoch)."""


class ScoreChunk(NamedTuple):
    """The scores of up to `SCORE_CHUNK_ROWS` accounts, as row-major float64."""

    group_count: int
    data: bytes


def drop_missing_values(accounts: list[StoredAccount]) -> list[StoredAccount]:
    """Return `accounts` with profiles of built-in scalars, without None, NaN, NA or infinite values."""
    values = chain.from_iterable(account.profile.values() for account in accounts)
    return (
        accounts
        if _NEVER_MISSING_TYPES.issuperset(map(type, values))
        else list(map(_clean_profile, accounts))
    )


def _clean_profile(account: StoredAccount) -> StoredAccount:
    if _NEVER_MISSING_TYPES.issuperset(map(type, account.profile.values())):
        return account
    fields: dict[str, Any] = account.profile
    profile = {}
    for name, raw_value in fields.items():
        value = raw_value.item() if isinstance(raw_value, np.generic) else raw_value
        if isinstance(value, list | tuple | set | dict | np.ndarray):
            raise InputError(
                f"The field {name!r} of {account.id!r} holds a {type(value).__name__}; "
                "expected a string, a number or a boolean.",
                code="invalid_profile_value",
            )
        if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
            profile[name] = value
        elif not (value is None or isinstance(value, float) or pd.isna(value)):
            profile[name] = msgspec.to_builtins(value, enc_hook=str)
    return StoredAccount(account.serial, account.id, profile, account.closed)


def pack_batch(batch: Batch) -> PackedBatch:
    return PackedBatch(
        steps=_pack_rows((*step[:4], _CODE_BY_REASON[step.refusal]) for step in batch.steps),
        lists=_pack_rows((row.account, row.length or len(row.entries), row.confirmed) for row in batch.lists),
        entries=b"".join(np.asarray(row.entries, _INT32).tobytes() for row in batch.lists),
        checks=_pack_rows(batch.checks),
        ties=np.asarray(batch.ties, _INT32).tobytes(),
        rounds=b"".join(encode_record(record) + b"\n" for record in batch.rounds),
        fetch_times=np.array(batch.fetch_times, _INT64).tobytes(),
    )


def unpack_steps(data: bytes) -> StepArrays:
    rows = np.frombuffer(data, _INT32).reshape(-1, 5)
    # Each chain's steps arrive in order, so a stable sort of their keys merges a few sorted runs.
    order = np.argsort(rows[:, 0].astype(np.int64) << 32 | rows[:, 1], kind="stable")
    chains, number, account, other, refusal = rows.take(order, axis=0).T.astype(np.int64, order="C")
    return StepArrays(chains, number, account, other, refusal, REASONS)


def unpack_lists(list_data: bytes, entry_data: bytes) -> ListArrays:
    account, length, confirmed = _unpack_rows(list_data, 3).T
    order = np.argsort(account)
    entries = np.frombuffer(entry_data, _INT32)
    if len(entries):
        if length.sum() != len(entries):
            raise ValueError(f"the lists have {len(entries):,} entries; expected {length.sum():,}")
        # Modulo 2**32, the sum of an offset and an index is the entry's index in the stored order.
        offsets = (np.cumsum(length)[order] - np.cumsum(length[order])).astype(np.uint32)
        indices = np.repeat(offsets, length[order])
        indices += np.arange(len(entries), dtype=np.uint32)
        entries = entries[indices]
    return ListArrays(account[order], length[order], confirmed[order].astype(bool), entries)


def unpack_checks(data: bytes) -> list[tuple[int, int, bool]]:
    rows = _unpack_rows(data, 3)
    smaller, larger, is_tie = rows[np.lexsort(rows.T[::-1])].T
    return list(zip(smaller.tolist(), larger.tolist(), is_tie.astype(bool).tolist(), strict=True))


def unpack_ties(data: bytes, closed_serials: Sequence[int]) -> Ints:
    rows = np.frombuffer(data, _INT32).reshape(-1, 2)
    if closed_serials:
        rows = rows[~np.isin(rows, closed_serials).any(axis=1)]
    return decode_edge_keys(np.sort(encode_edge_keys(rows)))


def unpack_fetch_times(data: bytes) -> dict[int, int]:
    serials, seconds = np.frombuffer(data, _INT64).reshape(-1, 2).T.tolist()
    return dict(zip(serials, seconds, strict=True))


def pack_scores(scores: Floats) -> list[ScoreChunk]:
    return [
        ScoreChunk(scores.shape[1], scores[start : start + SCORE_CHUNK_ROWS].astype(_FLOAT64).tobytes())
        for start in range(0, max(len(scores), 1), SCORE_CHUNK_ROWS)
    ]


def unpack_scores(chunks: Sequence[ScoreChunk]) -> Floats:
    data = bytearray().join(chunk.data for chunk in chunks)
    return np.frombuffer(data, _FLOAT64).reshape(-1, chunks[0].group_count)


def compute_score_checksum(chunks: Iterable[ScoreChunk]) -> int:
    """Return a checksum of the chunks' data, widths and order, which is 0 only if there are none."""
    return sum(1 + crc32(chunk.data, index << 16 ^ chunk.group_count) for index, chunk in enumerate(chunks))


def convert_to_floats(values: Iterable[object]) -> Floats:
    """Return `values` as floats, with NaN for non-numbers and for integers beyond Neo4j's 64 bits."""
    numbers = [
        value if type(value) is float or (type(value) is int and abs(value) < 2**63) else None
        for value in values
    ]
    return np.array(numbers, dtype=float)


def _pack_rows(rows: Iterable[Sequence[int]]) -> bytes:
    return np.fromiter(chain.from_iterable(rows), _INT32).tobytes()


def _unpack_rows(data: bytes, width: int) -> Ints:
    return np.frombuffer(data, _INT32).reshape(-1, width).astype(np.int64)
