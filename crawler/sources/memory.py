"""A source over a network in memory: an edge file, a networkx graph or a generated one."""

import hashlib
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from adjustedwalk.estimation.arrays import Ints
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.graphs.network import Network

from ..models import Profile
from .base import Account, AccountCounts, Listing, Source
from .frames import ListFrame

_MAX_CACHED_ACCOUNTS = 100_000
_DIGEST_BLOCK_SIZE = 1 << 16


class MemorySource(Source):
    """Serves one list at a time, without the hidden columns. `ties` is the symmetric adjacency matrix."""

    id_description = "in the network, whose accounts without ties must be in `nodes`"
    has_fetch_times = False

    def __init__(self, network: Network, *, ties: Literal["mutual", "either"] = "mutual") -> None:
        self._profiles = pa.Table.from_pandas(network.profiles, preserve_index=False).combine_chunks()
        self._id_array = pa.array(network.ids, pa.large_string())
        self.ids: list[str] = network.ids.tolist()
        # Hubs appear in many lists.
        self._get_account = lru_cache(maxsize=_MAX_CACHED_ACCOUNTS)(self._build_account)
        self.ties: csr_array[np.bool_] = network.follows
        self._follows, self.is_directed = network.follows, network.directed
        self.population = "accounts"
        if network.directed:
            follows = network.follows
            self.ties = csr_array(follows.multiply(follows.T) if ties == "mutual" else follows + follows.T)
            self.ties.sort_indices()
            self.population += (
                " tied by mutual follows" if ties == "mutual" else " tied by follows either way"
            )
        self.is_sorted = bool(pc.all(pc.less(self._id_array[:-1], self._id_array[1:])).as_py()) and (
            self.ties.has_canonical_format
        )
        """Whether each row of `ties` is in order of id, as `Network` requires of the networks it builds."""
        digest = hashlib.blake2b(repr(self._profiles.column_names).encode(), digest_size=12)
        digest.update("\0".join(self.ids).encode())
        for part in (self.ties.indptr, self.ties.indices):
            for start in range(0, len(part), _DIGEST_BLOCK_SIZE):
                digest.update(part[start : start + _DIGEST_BLOCK_SIZE].astype("<i8").data)
        self.fingerprint = digest.hexdigest()

    def find_indices(self, account_ids: Sequence[str]) -> Ints:
        """Return the rows of distinct `account_ids`, or -1, without building the index of `get_index`."""
        # A start from the command line may hold a lone surrogate, which Arrow's strings reject.
        keys = pa.array([each.encode(errors="surrogatepass") for each in account_ids], pa.large_binary())
        positions = pc.index_in(self._id_array.cast(keys.type), keys).fill_null(-1).to_numpy()
        indices, is_found = np.full(len(account_ids), -1), positions >= 0
        indices[positions[is_found]] = np.flatnonzero(is_found)
        return indices

    def read_profiles(self, indices: Ints) -> list[Profile]:
        """Return the profiles of many rows, without converting the whole table as `get_accounts` does."""
        if not self._profiles.num_columns:
            return [{} for _ in range(len(indices))]
        table = self._profiles.take(indices)
        columns = table.to_pydict()
        rows = map(zip, repeat(list(columns)), zip(*columns.values(), strict=True))
        if any(column.null_count for column in table.columns):
            return [{name: value for name, value in row if value is not None} for row in rows]
        return list(map(dict, rows))

    def get_index(self, account_id: str) -> int | None:
        """Return the account's row in the network, or None."""
        return self._indices.get(account_id)

    def get_accounts(self, indices: Sequence[int]) -> list[Account]:
        return [*map(self._get_account, indices)]

    def get_neighbours(self, index: int, *, follows: bool = False) -> list[int]:
        """Return the account's ties, or with `follows` the accounts that it follows."""
        matrix = self._follows if follows else self.ties
        neighbours: list[int] = matrix.indices[
            matrix.indptr.item(index) : matrix.indptr.item(index + 1)
        ].tolist()
        return neighbours

    def count_neighbours(self, index: int) -> tuple[int, int]:
        """Return the account's numbers of ties and of follows."""
        ties, follows = self.ties.indptr, self._follows.indptr
        return ties.item(index + 1) - ties.item(index), follows.item(index + 1) - follows.item(index)

    def create_frame(self) -> ListFrame:
        return ListFrame(self.ids)

    def is_valid_id(self, text: str) -> bool:
        return text in self._indices

    async def choose_start(self, seed: int) -> str:
        """Draw from the walk's stationary distribution on the largest component."""
        if not self.ties.nnz:
            raise InputError(
                "The network has no ties to walk. For one-way follows, try `ties='either'`.", code="no_ties"
            )
        components = self._components
        largest = components[np.bincount(components)[components].argmax()]
        ends = self.ties.indices[np.repeat(components == largest, np.diff(self.ties.indptr))]
        return self.ids[int(np.random.default_rng(seed).choice(ends))]

    async def count_accounts(self, start_ids: Sequence[str]) -> AccountCounts:
        starts = self.find_indices(start_ids)
        connected_count = int(np.isin(self._components, self._components[starts[starts >= 0]]).sum())
        return AccountCounts(len(self.ids), connected_count or None)

    async def fetch(self, account_id: str) -> Listing:
        index = self.get_index(account_id)
        if index is None:
            return Listing(Account(account_id, closed="gone"))
        account, *entries = self.get_accounts([index, *self.get_neighbours(index)])
        return Listing(account, entries)

    def _build_account(self, index: int) -> Account:
        profile = {
            name: value for name, column in self._columns.items() if (value := column[index]) is not None
        }
        return Account(self.ids[index], profile)

    @cached_property
    def _columns(self) -> dict[str, list[Any]]:
        return dict(self._profiles.to_pydict())

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {account_id: index for index, account_id in enumerate(self.ids)}

    @cached_property
    def _components(self) -> np.ndarray:
        # The strong components of a symmetric matrix need no transpose, and the weights no memory.
        ties = self.ties
        graph = csr_array((np.broadcast_to(1.0, ties.nnz), ties.indices, ties.indptr), ties.shape)
        return connected_components(graph, connection="strong")[1]
