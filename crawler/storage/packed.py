"""The backend-independent part of the store contract, built on a few primitives of each backend."""

import threading
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import chain, compress
from typing import Literal
from zlib import crc32

import msgspec
import numpy as np

from adjustedwalk.estimation.arrays import Floats, Ints
from adjustedwalk.estimation.designs.random_walk.transitions import Step

from ..errors import StoreError
from ..models import FORGOTTEN, Batch, StoredAccount, StoredRound
from ..placeholder import is_placeholder
from . import serialization
from .base import ListArrays, StepArrays, Store
from .documents import decode_rounds
from .errors import make_damage_error
from .model_cache import erase_cached_outputs
from .serialization import PackedBatch, ScoreChunk

PAGE_SIZE = 20_000
"""The number of accounts that one query reads."""


class PackedStore(Store):
    """A store that keeps steps, lists, checks, ties and scores in the encodings of `serialization`."""

    def __init__(self, location: str) -> None:
        self.location = location
        self._mutex = threading.RLock()
        self._transaction_mode: Literal["read", "write", "failed"] | None = None

    @abstractmethod
    def _begin_transaction(self, *, write: bool) -> AbstractContextManager[None]:
        """Run the block in a native transaction, with errors translated."""

    @abstractmethod
    def _translate_errors(self) -> AbstractContextManager[None]:
        """Convert the driver's exceptions to `StoreError`."""

    @abstractmethod
    def _write_batch(self, batch: Batch, report: Callable[[str], None] | None) -> None: ...

    @abstractmethod
    def _read_column_chunks(self, column: str) -> Iterable[bytes]:
        """Return the chunks of a `PackedBatch` field, in write order."""

    @abstractmethod
    def _read_checksum(self, name: str) -> int:
        """Return a stored checksum, or 0 for data that was never written."""

    @abstractmethod
    def _count_accounts(self) -> int: ...

    @abstractmethod
    def _read_account_page(self, serials: Sequence[int]) -> list[StoredAccount]: ...

    @abstractmethod
    def _read_profile_page(self, serials: Sequence[int]) -> bytes: ...

    @abstractmethod
    def _read_id_page(self, serials: range) -> list[str]: ...

    @abstractmethod
    def _read_field_page(self, field: str, serials: range) -> list[object]: ...

    @abstractmethod
    def _read_score_chunks(self, variable: str) -> tuple[list[ScoreChunk], int]:
        """Return the chunks in order, and their stored checksum."""

    @abstractmethod
    def _write_score_chunks(self, variable: str, chunks: list[ScoreChunk]) -> None:
        """Replace the chunks and their checksum."""

    @abstractmethod
    def _replace_account(self, account: StoredAccount) -> None:
        """Overwrite an account, including its id, and delete its labels."""

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        with self._mutex:
            if self._transaction_mode is None:
                with self._begin_transaction(write=write):
                    try:
                        self._transaction_mode = "write" if write else "read"
                        yield
                        self._check_not_failed()
                    finally:
                        self._transaction_mode = None
                return
            self._check_not_failed()
            if write and self._transaction_mode == "read":
                raise StoreError(
                    f"{self.location} cannot be written in a read-only transaction.",
                    code="read_only_transaction",
                )
            try:
                with self._translate_errors():
                    yield
            except BaseException:
                # A caller that catches the error must not commit a partial write.
                if write:
                    self._transaction_mode = "failed"
                raise

    def _check_not_failed(self) -> None:
        if self._transaction_mode == "failed":
            raise StoreError(
                f"A write to {self.location} failed, so its transaction was rolled back.",
                code="transaction_failed",
            )

    def verify_integrity(self) -> None:
        with self.transaction(write=False):
            for column in PackedBatch._fields:
                self._read_column(column)
            deque(self.read_accounts(), maxlen=0)
            self.read_closed_reasons()
            for name in self.list_documents():
                self.read_document(name)
            for variable in self.list_variables():
                self.read_labels(variable)
                self.read_scores(variable)

    def append_batch(self, batch: Batch, *, report: Callable[[str], None] | None = None) -> None:
        accounts, revised = map(serialization.drop_missing_values, (batch.accounts, batch.revised))
        self._write_batch(msgspec.structs.replace(batch, accounts=accounts, revised=revised), report)

    def read_accounts(self, serials: Sequence[int] | None = None) -> Iterator[StoredAccount]:
        return chain.from_iterable(self._read_pages(self._read_account_page, serials))

    def read_profile_pages(self, serials: Sequence[int]) -> Iterator[bytes]:
        return self._read_pages(self._read_profile_page, serials)

    def _read_pages[Page](
        self, read_page: Callable[[Sequence[int]], Page], serials: Sequence[int] | None
    ) -> Iterator[Page]:
        with self.transaction(write=False):
            selected = range(self._count_accounts()) if serials is None else self._validate_serials(serials)
        for start in range(0, len(selected), PAGE_SIZE):
            with self.transaction(write=False):
                page = read_page(selected[start : start + PAGE_SIZE])
            yield page

    def read_erased_serials(self) -> list[int]:
        with self.transaction(write=False):
            return [
                serial
                for page in self._list_pages()
                for serial in compress(page, map(is_placeholder, self._read_id_page(page)))
            ]

    def read_ids(self) -> list[str]:
        with self.transaction(write=False):
            return [account_id for page in self._list_pages() for account_id in self._read_id_page(page)]

    def read_numeric_field(self, field: str) -> Floats:
        with self.transaction(write=False):
            pages = (self._read_field_page(field, page) for page in self._list_pages())
            return np.concatenate([np.empty(0), *map(serialization.convert_to_floats, pages)])

    def read_lists(self) -> ListArrays:
        with self.transaction(write=False):
            return serialization.unpack_lists(self._read_column("lists"), self._read_column("entries"))

    def read_checks(self) -> list[tuple[int, int, bool]]:
        return serialization.unpack_checks(self._read_column("checks"))

    def read_ties(self) -> Ints:
        with self.transaction(write=False):
            return serialization.unpack_ties(self._read_column("ties"), list(self.read_closed_reasons()))

    def read_steps(self) -> StepArrays:
        return serialization.unpack_steps(self._read_column("steps"))

    def read_last_steps(self) -> list[Step]:
        steps = self.read_steps()
        return steps.to_steps(np.flatnonzero(np.diff(steps.chain, append=-1)))

    def read_rounds(self) -> list[StoredRound]:
        return decode_rounds(self._read_column("rounds"))

    def read_fetch_times(self) -> dict[int, int]:
        return serialization.unpack_fetch_times(self._read_column("fetch_times"))

    def read_scores(self, variable: str) -> Floats | None:
        with self.transaction(write=False):
            chunks, checksum = self._read_score_chunks(variable)
        self._require_intact(
            serialization.compute_score_checksum(chunks) == checksum, f"scores of {variable!r}"
        )
        return serialization.unpack_scores(chunks) if chunks else None

    def erase_accounts(self, placeholders: Mapping[int, str]) -> None:
        serials = np.array(list(placeholders), dtype=np.int64)
        with self.transaction():
            accounts = list(self.read_accounts(serials.tolist()))
            fetched = serialization.unpack_lists(self._read_column("lists"), b"").account
            keeps_reason = np.isin(serials, fetched) | bool(self._read_column("rounds"))
            for variable in self.list_variables():
                if (scores := self.read_scores(variable)) is not None:
                    scored = serials[serials < len(scores)]
                    if not np.isnan(scores[scored]).all():
                        scores[scored] = np.nan
                        self._write_score_chunks(variable, serialization.pack_scores(scores))
            erase_cached_outputs(self, placeholders)
            for account, is_kept in zip(accounts, keeps_reason, strict=True):
                closed = account.closed if is_kept else FORGOTTEN
                self._replace_account(StoredAccount(account.serial, placeholders[account.serial], {}, closed))

    def _read_column(self, column: str) -> bytes:
        with self.transaction(write=False):
            data = b"".join(self._read_column_chunks(column))
            self._require_intact(crc32(data) == self._read_checksum(column), column)
        return data

    def _extend_checksums(self, packed: PackedBatch) -> dict[str, int]:
        """Return the checksum that each column has once `packed` is appended."""
        return {
            column: crc32(chunk, self._read_checksum(column)) for column, chunk in packed._asdict().items()
        }

    def _require_intact(self, is_intact: bool, description: str) -> None:
        if not is_intact:
            raise make_damage_error(self.location, f"verification of the {description} failed")

    def _list_pages(self) -> list[range]:
        serials = range(self._count_accounts())
        return [serials[start : start + PAGE_SIZE] for start in serials[::PAGE_SIZE]]

    def _validate_serials(self, serials: Iterable[int]) -> Sequence[int]:
        account_count = self._count_accounts()
        if (
            isinstance(serials, range)
            and serials.step == 1
            and 0 <= serials.start <= serials.stop <= account_count
        ):
            return serials
        validated = list(map(int, serials))
        for serial in validated:
            if not 0 <= serial < account_count:
                raise StoreError(
                    f"{self.location} has no account with serial {serial}.",
                    code="unknown_serial",
                    value=serial,
                )
        return validated
