"""Reads and writes of a SQLite study. Every read is verified against a checksum."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from zlib import crc32

import msgspec
from msgspec.json import Decoder, decode

from adjustedwalk.estimation.arrays import Floats

from ...models import Batch, Label, Profile, StoredAccount
from ...placeholder import PLACEHOLDER_PREFIX
from ..documents import PROGRESS, encode_record
from ..serialization import PackedBatch, ScoreChunk, compute_score_checksum, pack_batch, pack_scores
from .checksums import CLOSED_QUERY, LABEL_QUERY, SCORE_QUERY, compute_document_checksum, sum_row_checksums
from .lifecycle import SqliteLifecycle

_IN_JSON_ARRAY = "IN (SELECT value FROM json_each(?))"


class SqliteStore(SqliteLifecycle):
    def _fetch_rows(self, query: str, *parameters: object) -> list[Any]:
        with self.transaction(write=False):
            return self._database.execute(query, parameters).fetchall()

    def _read_checksum(self, name: str) -> int:
        rows = self._fetch_rows("SELECT CAST(value AS INTEGER) FROM checksums WHERE name = ?", name)
        return (rows[0][0] or 0) if rows else 0

    def _write_checksums(self, values: Mapping[str, int]) -> None:
        self._database.executemany("REPLACE INTO checksums VALUES (?, ?)", values.items())

    def _increment_checksum(self, name: str, increment: int) -> None:
        if increment:
            self._write_checksums({name: self._read_checksum(name) + increment})

    def _list_verified_names(self, query: str, prefixes: tuple[str, ...], description: str) -> list[str]:
        with self.transaction(write=False):
            names = {name for (name,) in self._fetch_rows(query)}
            keys = [str(key) for (key,) in self._fetch_rows("SELECT name FROM checksums WHERE value")]
        expected = {key.partition("/")[2] for key in keys if key.startswith(prefixes)}
        self._require_intact(names == expected, description)
        return sorted(names)

    def read_document(self, name: str) -> bytes | None:
        with self.transaction(write=False):
            rows = self._fetch_rows("SELECT CAST(body AS BLOB) FROM documents WHERE name = ?", name)
            checksum = self._read_checksum(f"document/{name}")
        body: bytes | None = rows[0][0] if rows else None
        self._require_intact(compute_document_checksum(body) == checksum, f"document {name!r}")
        return body

    def write_document(self, name: str, body: bytes) -> None:
        with self.transaction():
            self._database.execute("REPLACE INTO documents VALUES (?, CAST(? AS TEXT))", (name, body))
            self._write_checksums({f"document/{name}": compute_document_checksum(body)})

    def list_documents(self) -> list[str]:
        return self._list_verified_names("SELECT name FROM documents", ("document/",), "document names")

    def _write_batch(self, batch: Batch, report: Callable[[str], None] | None) -> None:
        with self.transaction():
            serials, ids = [row.serial for row in batch.accounts], [row.id for row in batch.accounts]
            id_checksums = map(crc32, map(str.encode, ids), serials, strict=True)
            self._database.executemany(
                """INSERT INTO accounts
                (serial, closed, profile, closed_checksum, profile_checksum, id, id_checksum)
                VALUES (?, nullif(?, ''), CAST(? AS TEXT), ?, ?, ?, ?)""",
                zip(*_encode_accounts(batch.accounts), ids, id_checksums, strict=True),
            )
            self._increment_checksum("account_count", len(batch.accounts))
            self._increment_checksum("closed", _sum_closed_checksums(batch.accounts))
            self._update_accounts(batch.revised)
            if any(packed := pack_batch(batch)):
                columns, markers = ", ".join(PackedBatch._fields), ", ".join("?" * len(packed))
                self._database.execute(f"INSERT INTO batches ({columns}) VALUES ({markers})", packed)
                self._write_checksums(self._extend_checksums(packed))
            self.write_document(PROGRESS, encode_record(batch.progress))

    def _update_accounts(self, accounts: Iterable[StoredAccount]) -> None:
        latest = {account.serial: account for account in accounts}
        previous = self._fetch_rows(f"{CLOSED_QUERY} AND serial {_IN_JSON_ARRAY}", _encode_json(list(latest)))
        self._database.executemany(
            """UPDATE accounts SET closed = nullif(?2, ''), profile = CAST(?3 AS TEXT),
            closed_checksum = ?4, profile_checksum = ?5 WHERE serial = ?1""",
            zip(*_encode_accounts(list(latest.values())), strict=True),
        )
        self._increment_checksum(
            "closed", _sum_closed_checksums(latest.values()) - sum_row_checksums(previous)
        )

    def _replace_account(self, account: StoredAccount) -> None:
        for variable in self.list_variables():
            self.write_labels(variable, {account.serial: None})
        self._update_accounts([account])
        self._database.execute(
            "UPDATE accounts SET id = ?, id_checksum = ? WHERE serial = ?",
            (account.id, crc32(account.id.encode(), account.serial), account.serial),
        )

    def _read_column_chunks(self, column: str) -> Iterable[bytes]:
        rows = self._fetch_rows(f"SELECT CAST({column} AS BLOB) FROM batches ORDER BY number")
        return (chunk or b"" for (chunk,) in rows)

    def _count_accounts(self) -> int:
        account_count = self._read_checksum("account_count")
        rows = self._fetch_rows("SELECT coalesce(max(serial) + 1, 0) FROM accounts")
        self._require_intact(rows == [(account_count,)], "account count")
        return account_count

    def _read_account_columns(self, serials: Sequence[int], *columns: str) -> list[list[bytes]]:
        """Return the verified UTF-8 values of each column, in the order of `serials`."""
        if isinstance(serials, range):
            source = "accounts WHERE serial >= ? AND serial < ?"
            parameters: tuple[object, ...] = (serials.start, serials.stop)
        else:
            source = "json_each(?) AS selected CROSS JOIN accounts ON serial = selected.value"
            parameters = (_encode_json(serials),)
        # One concatenated value transfers much faster than many rows. UTF-8 never contains the byte 0xFF.
        aggregates = ", ".join(
            f"CAST(group_concat(coalesce(accounts.{column}, ''), x'ff') AS BLOB), sum({column}_checksum)"
            for column in columns
        )
        (row,) = self._fetch_rows(f"SELECT {aggregates} FROM {source}", *parameters)
        value_lists = [(data or b"").split(b"\xff") for data in row[::2]]
        for values, checksum in zip(value_lists, row[1::2], strict=True):
            self._require_intact(len(values) == len(serials), "account count")
            self._require_intact(sum(map(crc32, values, serials, strict=True)) == checksum, "accounts")
        return value_lists

    def _read_account_page(self, serials: Sequence[int]) -> list[StoredAccount]:
        ids, profiles, reasons = self._read_account_columns(serials, "id", "profile", "closed")
        closed = [reason.decode() if reason else None for reason in reasons]
        decoded = Decoder(Profile).decode_lines(b"\n".join(profiles))
        return list(map(StoredAccount, serials, map(bytes.decode, ids), decoded, closed, strict=True))

    def _read_profile_page(self, serials: Sequence[int]) -> bytes:
        return b"\n".join(*self._read_account_columns(serials, "profile"))

    def read_erased_serials(self) -> list[int]:
        query = "SELECT serial FROM accounts WHERE id GLOB ? ORDER BY serial"
        return [serial for (serial,) in self._fetch_rows(query, f"{PLACEHOLDER_PREFIX}*")]

    def _read_id_page(self, serials: range) -> list[str]:
        return list(map(bytes.decode, self._read_account_columns(serials, "id")[0]))

    def _read_field_page(self, field: str, serials: range) -> list[object]:
        # SQLite's JSON paths cannot express every name, and its output drops digits of a double.
        field_type = msgspec.defstruct("Field", [("value", Any, None)], rename={"value": field}, gc=False)
        rows: list[Any] = Decoder(field_type).decode_lines(self._read_profile_page(serials))
        return [row.value for row in rows]

    def read_closed_reasons(self) -> dict[int, str]:
        return dict(self._fetch_verified_rows("closed", f"{CLOSED_QUERY} ORDER BY serial"))

    def _fetch_verified_rows(self, checksum_name: str, query: str, *parameters: object) -> list[Any]:
        with self.transaction(write=False):
            rows = self._fetch_rows(query, *parameters)
            is_intact = sum_row_checksums(rows) == self._read_checksum(checksum_name)
        self._require_intact(is_intact, f"records {checksum_name!r}")
        return rows

    def list_variables(self) -> list[str]:
        query = "SELECT variable FROM labels UNION SELECT variable FROM scores"
        return self._list_verified_names(query, ("labels/", "scores/"), "variable names")

    def read_labels(self, variable: str) -> dict[int, Label]:
        rows = self._fetch_verified_rows(f"labels/{variable}", f"{LABEL_QUERY} ORDER BY account", variable)
        return {serial: Label(group, decode(answers)) for serial, group, answers in rows}

    def write_labels(self, variable: str, labels: Mapping[int, Label | None]) -> None:
        rows = [
            (int(serial), label.group, _encode_json(label.answers))
            for serial, label in labels.items()
            if label is not None
        ]
        with self.transaction():
            deleted_rows = self._fetch_rows(
                f"DELETE FROM labels WHERE variable = ? AND account {_IN_JSON_ARRAY} "
                "RETURNING account, label, answers",
                variable,
                _encode_json(self._validate_serials(labels)),
            )
            self._database.executemany(
                "INSERT INTO labels VALUES (?, ?, ?, ?)", [(variable, *row) for row in rows]
            )
            increment = sum_row_checksums(rows) - sum_row_checksums(deleted_rows)
            self._increment_checksum(f"labels/{variable}", increment)

    def _read_score_chunks(self, variable: str) -> tuple[list[ScoreChunk], int]:
        chunks = [
            ScoreChunk(width or 0, data or b"") for width, data in self._fetch_rows(SCORE_QUERY, variable)
        ]
        return chunks, self._read_checksum(f"scores/{variable}")

    def _write_score_chunks(self, variable: str, chunks: list[ScoreChunk]) -> None:
        self._database.execute("DELETE FROM scores WHERE variable = ?", [variable])
        self._database.executemany(
            "INSERT INTO scores VALUES (?, ?, ?, ?)",
            [(variable, index, *chunk) for index, chunk in enumerate(chunks)],
        )
        self._write_checksums({f"scores/{variable}": compute_score_checksum(chunks)})

    def write_scores(self, variable: str, scores: Floats) -> None:
        with self.transaction():
            self._write_score_chunks(variable, pack_scores(scores))


def _encode_json(value: object) -> str:
    return encode_record(value).decode()


def _encode_accounts(accounts: Sequence[StoredAccount]) -> list[Iterable[object]]:
    """Return the columns serial, closed, profile, closed_checksum and profile_checksum.

    They hold no None or bytes, for each of which sqlite3 would search for an adapter.
    """
    serials, reasons = [row.serial for row in accounts], [row.closed or "" for row in accounts]
    profiles = list(map(encode_record, [row.profile for row in accounts]))
    return [
        serials,
        reasons,
        map(bytearray, profiles),
        map(crc32, map(str.encode, reasons), serials, strict=True),
        map(crc32, profiles, serials, strict=True),
    ]


def _sum_closed_checksums(accounts: Iterable[StoredAccount]) -> int:
    return sum_row_checksums((row.serial, row.closed) for row in accounts if row.closed is not None)
