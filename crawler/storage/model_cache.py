"""A study's cache of model outputs by account, such as embeddings. It is stored as documents."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from itertools import batched
from typing import Any

import numpy as np
from msgspec import Struct

from adjustedwalk.estimation.arrays import Floats, Ints

from . import documents
from .base import Store

NO_ACCOUNT = -1
"""The serial of an input that belongs to no account, such as a group's meaning."""
CHUNK_ROWS = 1_000
_PREFIX = "model-cache/"


class _Row(Struct, array_like=True, gc=False):
    serial: int
    digest: bytes
    """Of the model's input, so that a revised profile is a cache miss."""
    output: bytes
    """Little-endian 16-bit floats."""


class ModelCache:
    """The outputs of the one model and prompt that `key` identifies, as loaded at construction."""

    def __init__(self, store: Store, key: str) -> None:
        self._store, self._prefix = store, f"{_PREFIX}{_compute_digest(key).hex()}/"
        self._outputs = {
            (row.serial, row.digest): row.output
            for name in _list_chunks(store, self._prefix)
            for row in _load_chunk(store, name)
        }

    def get_output(self, serial: int, text: str) -> Floats | None:
        output = self._outputs.get((serial, _compute_digest(text)))
        return None if output is None else np.frombuffer(output, "<f2").astype(np.float32)

    def find_missing(self, inputs: Iterable[tuple[int, str]]) -> list[tuple[int, str]]:
        """Return the pairs of serial and text that have no output."""
        return [
            (serial, text) for serial, text in inputs if (serial, _compute_digest(text)) not in self._outputs
        ]

    def get_account_outputs(self, account_count: int) -> tuple[Ints, Floats]:
        """Return the serials below `account_count` in write order, and the latest output of each."""
        latest = {serial: row for (serial, _), row in self._outputs.items() if 0 <= serial < account_count}
        values = np.frombuffer(b"".join(latest.values()), "<f2").astype(np.float32)
        return np.fromiter(latest, np.int64), values.reshape(len(latest), -1 if latest else 0)

    def write_outputs(self, outputs: Mapping[tuple[int, str], Any]) -> None:
        """Append the vector of each pair of serial and text."""
        rows = [
            _Row(serial, _compute_digest(text), np.asarray(output, "<f2").tobytes())
            for (serial, text), output in outputs.items()
        ]
        with self._store.transaction():
            names = _list_chunks(self._store, self._prefix)
            last_rows = _load_chunk(self._store, names[-1]) if names else []
            chunks = batched(last_rows + rows, CHUNK_ROWS, strict=False)
            for index, chunk in enumerate(chunks, max(len(names) - 1, 0)):
                documents.save_record(self._store, f"{self._prefix}{index:06}", chunk)
        self._outputs.update(((row.serial, row.digest), row.output) for row in rows)

    def clear(self) -> None:
        with self._store.transaction():
            for name in _list_chunks(self._store, self._prefix):
                documents.save_record(self._store, name, [])
        self._outputs.clear()


def erase_cached_outputs(store: Store, serials: Collection[int]) -> None:
    """Delete every model's outputs for `serials`."""
    with store.transaction():
        for name in _list_chunks(store, _PREFIX) if serials else []:
            rows = _load_chunk(store, name)
            if len(retained := [row for row in rows if row.serial not in serials]) < len(rows):
                documents.save_record(store, name, retained)


def _list_chunks(store: Store, prefix: str) -> list[str]:
    return [name for name in store.list_documents() if name.startswith(prefix)]


def _load_chunk(store: Store, name: str) -> list[_Row]:
    return documents.load_record(store, name, list[_Row]) or []


def _compute_digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=12).digest()
