"""The store contract, which one test suite enforces for every backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Self

from adjustedwalk.estimation.arrays import Bools, Floats, Ints
from adjustedwalk.estimation.designs.random_walk.transitions import Step

from ..models import Batch, Label, StoredAccount, StoredRound


class StepArrays(NamedTuple):
    """All steps as columns, sorted by chain and step number."""

    chain: Ints
    number: Ints
    account: Ints
    other: Ints
    refusal: Ints
    """An index into `reasons`, or -1 for a move or a start."""
    reasons: Sequence[str]

    def to_steps(self, rows: Ints | slice) -> list[Step]:
        """Return the selected `rows` as `Step` records."""
        reasons = [*self.reasons, None]
        columns = (column[rows].tolist() for column in self[:5])
        return [
            Step(chain, number, account, other, reasons[refusal])
            for chain, number, account, other, refusal in zip(*columns, strict=True)
        ]


class ListArrays(NamedTuple):
    """All fetched lists, sorted by account. `entries` concatenates them, and is empty in an imported walk."""

    account: Ints
    length: Ints
    confirmed: Bools
    entries: Ints


class AnalysisTable(NamedTuple):
    """Derived values for the accounts `serials`: `columns` by (kind, name), with NaN for no value."""

    serials: Ints
    columns: Mapping[tuple[str, str], Floats]
    burn_in_steps: Sequence[int] | None = None
    """By chain of a walk: the number of initial steps that carry no weight."""
    variable: str | None = None
    groups: Sequence[str] = ()


class LazyAnalysis(NamedTuple):
    """A named table and a digest of its inputs, which are computed only if the backend needs them."""

    name: str
    compute_digest: Callable[[], str]
    build_table: Callable[[], AnalysisTable]


class Store(ABC):
    """The storage of one study. The constructor does no I/O; the first use migrates an older format.

    Calls from several threads are serialized. Other processes may read and label during a crawl.
    Every method raises `StoreError` on failure, and a failed write changes nothing.
    """

    location: str
    """The file path or URL, without credentials."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def exists(self) -> bool:
        """Return whether the location holds a study. Raise if it holds other data or is unreachable."""

    def create(self, documents: Mapping[str, bytes]) -> None:
        """Create a study that holds only `documents`."""
        with self.begin_creation():
            for name, body in documents.items():
                self.write_document(name, body)

    @abstractmethod
    def begin_creation(self) -> AbstractContextManager[None]:
        """Create a study of any size, visible only once the block succeeds. Raise if one exists."""

    @abstractmethod
    def close(self) -> None:
        """Close the connection. The next call reopens it."""

    @abstractmethod
    def verify_integrity(self) -> None:
        """Read the whole study, and raise with the code "study_damaged" if any part fails verification."""

    @abstractmethod
    def acquire_crawl_lock(self) -> AbstractContextManager[None]:
        """Exclude other crawlers until the block or process ends. Raise if held. The study need not exist."""

    @abstractmethod
    def transaction(self, *, write: bool = True) -> AbstractContextManager[None]:
        """Run the block atomically; with `write=False`, read-only on a snapshot of the crawl. Nestable."""

    @abstractmethod
    def read_document(self, name: str) -> bytes | None:
        """Return the JSON document `name`, or None if it does not exist."""

    @abstractmethod
    def write_document(self, name: str, body: bytes) -> None:
        """Insert or replace the JSON document `name`."""

    @abstractmethod
    def list_documents(self) -> list[str]:
        """Return the sorted document names."""

    @abstractmethod
    def append_batch(self, batch: Batch, *, report: Callable[[str], None] | None = None) -> None:
        """Store `batch` atomically, with its totals as the document "progress".

        Missing profile values (None, NaN, infinity) are dropped. An account revised as closed loses its
        ties, and no later batch may add one. `report` receives a message if the write waits for a server.

        Raises:
            InputError: A profile value is a collection.
        """

    @abstractmethod
    def read_accounts(self, serials: Sequence[int] | None = None) -> Iterator[StoredAccount]:
        """Yield the accounts in the order of `serials`, or by default all accounts by serial."""

    @abstractmethod
    def read_profile_pages(self, serials: Sequence[int]) -> Iterator[bytes]:
        """Yield the profiles of `serials` in order, as pages of JSON lines. A range is the fastest."""

    @abstractmethod
    def read_erased_serials(self) -> list[int]:
        """Return the sorted serials of the accounts whose id is a placeholder."""

    @abstractmethod
    def read_ids(self) -> list[str]:
        """Return all ids by serial, without decoding profiles."""

    @abstractmethod
    def read_numeric_field(self, field: str) -> Floats:
        """Return one profile field by serial, with NaN where it is not a number."""

    @abstractmethod
    def read_closed_reasons(self) -> dict[int, str]:
        """Return the reason of each closed account, by serial."""

    @abstractmethod
    def read_lists(self) -> ListArrays: ...

    @abstractmethod
    def read_checks(self) -> list[tuple[int, int, bool]]:
        """Return the sorted pair checks as (smaller serial, larger serial, is_tie)."""

    @abstractmethod
    def read_ties(self) -> Ints:
        """Return the confirmed ties without a closed endpoint, as sorted (smaller, larger) rows."""

    @abstractmethod
    def read_steps(self) -> StepArrays: ...

    @abstractmethod
    def read_last_steps(self) -> list[Step]:
        """Return the last step of each chain, sorted by chain."""

    @abstractmethod
    def read_rounds(self) -> list[StoredRound]:
        """Return the rounds of a uniform sample, in order."""

    @abstractmethod
    def read_fetch_times(self) -> dict[int, int]:
        """Return when each profile was last read, in seconds since the epoch, by serial."""

    @abstractmethod
    def list_variables(self) -> list[str]:
        """Return the sorted names of the variables that have labels or scores."""

    @abstractmethod
    def read_labels(self, variable: str) -> dict[int, Label]:
        """Return the labels of `variable`, keyed and sorted by serial."""

    @abstractmethod
    def write_labels(self, variable: str, labels: Mapping[int, Label | None]) -> None:
        """Set labels by serial. None deletes a label."""

    @abstractmethod
    def read_scores(self, variable: str) -> Floats | None:
        """Return probabilities of shape (account_count, group_count) by serial, NaN in unscored rows."""

    @abstractmethod
    def write_scores(self, variable: str, scores: Floats) -> None:
        """Replace all scores of `variable`, without loss of precision."""

    def write_analyses(self, *analyses: LazyAnalysis) -> None:
        """Expose to the backend's own queries each table whose digest has changed. By default, don't."""
        return

    @abstractmethod
    def erase_accounts(self, placeholders: Mapping[int, str]) -> None:
        """Replace each account's id with its placeholder, by serial. Delete its profile, labels and scores.

        Its list, ties and steps remain. A walk's account without a fetched list is closed as "forgotten",
        and loses its ties. Call `scrub_free_space` afterwards.
        """

    @abstractmethod
    def scrub_free_space(self) -> None:
        """Remove erased values from free space, if the backend can. Not valid inside a transaction."""
