"""Checksums of the SQLite tables, and the queries whose rows they cover.

The `checksums` table has one value for each packed column, document, and variable's labels or scores. It
detects lost rows as well as altered ones. Accounts are read in subsets, so each row has its own checksums.
"""

from collections.abc import Iterable
from typing import Any
from zlib import crc32

CLOSED_QUERY = "SELECT serial, closed FROM accounts WHERE closed IS NOT NULL"
LABEL_QUERY = "SELECT account, label, answers FROM labels WHERE variable = ?"
SCORE_QUERY = (
    "SELECT CAST(width AS INTEGER), CAST(data AS BLOB) FROM scores WHERE variable = ? ORDER BY piece"
)


def compute_document_checksum(body: bytes | None) -> int:
    """Return a checksum that is 0 only for an absent document."""
    return 0 if body is None else 1 + crc32(body)


def sum_row_checksums(rows: Iterable[tuple[Any, ...]]) -> int:
    """Return a checksum that is additive, so that a write updates it from the changed rows alone."""
    return sum(1 + crc32("\x1f".join(map(str, row)).encode()) for row in rows)
