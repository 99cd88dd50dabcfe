"""Reading profiles from the store in chunks, so that scoring never holds all of them in memory."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from adjustedwalk.estimation.arrays import Ints

from ..storage.base import Store
from ..storage.profile_table import ProfileTableReader
from ..storage.snapshot import Snapshot

_PROBE_COUNT = 1000
_DTYPES = {pa.bool_(): "boolean", pa.int64(): "float64", pa.float64(): "float64", pa.large_string(): "str"}


class _ColumnTypeError(Exception):
    """A chunk has a field, or a type of value, that the probed profiles lack."""


class StoredProfileReader:
    """A `ProfileReader` whose column types are those of the profiles `serials`.

    A single chunk cannot set the types, since it may lack a field. With `is_probe`, a chunk that does not
    fit them raises `_ColumnTypeError`.
    """

    def __init__(self, store: Store, serials: Sequence[int], *, is_probe: bool = False) -> None:
        self._reader, self._is_probe = ProfileTableReader(store), is_probe
        self._reader.update_schema(serials)
        self._dtypes = self._get_dtypes()

    def __call__(self, serials: Ints) -> pd.DataFrame:
        is_range = len(serials) and (np.diff(serials) == 1).all()
        table = self._reader.read_table(range(serials[0], serials[-1] + 1) if is_range else serials.tolist())
        if self._is_probe and self._get_dtypes() != self._dtypes:
            raise _ColumnTypeError
        return table[list(self._dtypes)].astype(self._dtypes).set_axis(serials)

    def _get_dtypes(self) -> dict[str, str]:
        return {field.name: _DTYPES[field.type] for field in self._reader.schema}


def apply_to_profiles[Result](snapshot: Snapshot, compute: Callable[[StoredProfileReader], Result]) -> Result:
    """Return `compute(reader)`, which must read every account, usually after one pass over the profiles.

    The column types come from a few profiles. If another contradicts them, `compute` is repeated.
    """
    serials, sampled = range(snapshot.account_count), snapshot.sampled_serials
    probed = [*sampled[:_PROBE_COUNT].tolist(), *serials[:: 1 + len(serials) // _PROBE_COUNT]]
    try:
        return compute(StoredProfileReader(snapshot.store, probed, is_probe=True))
    except _ColumnTypeError:
        return compute(StoredProfileReader(snapshot.store, serials))
