"""Format 2: add checksums to the stored data."""

from collections.abc import Callable
from typing import Any
from zlib import crc32
lazy import sqlite3

from ..serialization import ScoreChunk, compute_score_checksum
from ..sqlite import checksums

_COLUMNS = ("steps", "lists", "entries", "checks", "ties")


def apply_sqlite(connection: sqlite3.Connection) -> None:
    execute = connection.execute
    connection.create_function("crc32", 2, crc32, deterministic=True)
    assignments = []
    for column in ("id", "closed", "profile"):
        execute(f"ALTER TABLE accounts ADD COLUMN {column}_checksum INTEGER NOT NULL DEFAULT 0")
        assignments.append(f"{column}_checksum = crc32(CAST(coalesce({column}, '') AS BLOB), serial)")
    execute(f"UPDATE accounts SET {', '.join(assignments)}")

    values = dict.fromkeys(_COLUMNS, 0)
    for chunks in execute(f"SELECT {', '.join(_COLUMNS)} FROM batches ORDER BY number"):
        for column, chunk in zip(_COLUMNS, chunks, strict=True):
            values[column] = crc32(chunk, values[column])
    values["account_count"] = execute("SELECT count(*) FROM accounts").fetchone()[0]
    values["closed"] = checksums.sum_row_checksums(execute(checksums.CLOSED_QUERY))
    for name, body in execute("SELECT name, CAST(body AS BLOB) FROM documents"):
        values[f"document/{name}"] = checksums.compute_document_checksum(body)
    for (variable,) in execute("SELECT variable FROM labels UNION SELECT variable FROM scores"):
        values[f"labels/{variable}"] = checksums.sum_row_checksums(execute(checksums.LABEL_QUERY, [variable]))
        score_rows = execute(checksums.SCORE_QUERY, [variable])
        values[f"scores/{variable}"] = compute_score_checksum(map(ScoreChunk._make, score_rows))
    execute("CREATE TABLE checksums (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID")
    connection.executemany("INSERT INTO checksums VALUES (?, ?)", values.items())


def apply_neo4j(run_query: Callable[..., list[list[Any]]]) -> None:
    for column in _COLUMNS:
        query = "MATCH (b:Batch {study: $study}) WHERE b.number > 0 RETURN b[$column] ORDER BY b.number"
        data = b"".join(chunk or b"" for (chunk,) in run_query(query, column=column))
        run_query("MATCH (s:Study {study: $study}) SET s += $row", row={f"checksum:{column}": crc32(data)})
    for variable, rows in run_query(
        """MATCH (v:Variable {study: $study})-[:SCORES]->(chunk) WITH v, chunk ORDER BY chunk.piece
        RETURN v.name, collect([chunk.width, chunk.data])"""
    ):
        run_query(
            "MATCH (v:Variable {study: $study, name: $variable}) SET v.scoreChecksum = $checksum",
            variable=variable,
            checksum=compute_score_checksum(map(ScoreChunk._make, rows)),
        )
