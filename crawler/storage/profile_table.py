"""Conversion of stored profiles to columns."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ..models import Profile
from .base import Store

_MAX_EXACT_FLOAT = 2**53
_READ_OPTIONS = pa.json.ReadOptions(use_threads=False, block_size=2**26)
_DECODER = msgspec.json.Decoder(Profile)


class _LargeInteger:
    """The type of an integer beyond 64 bits, which only text preserves."""


class ProfileTableReader:
    """Reads profiles as tables. A column is numeric or boolean if all values so far are, and otherwise text.

    Attributes:
        schema: Every field of the profiles read so far, selected or not, in order of name.
    """

    def __init__(self, store: Store, is_selected: Callable[[str], bool] = lambda _: True) -> None:
        self._store, self._is_selected = store, is_selected
        self._types_by_field: dict[str, set[type]] = defaultdict(set)
        self.schema = pa.schema([])

    def read_table(self, serials: Sequence[int]) -> pd.DataFrame:
        """Return one row for each of `serials`, and one column for each selected field."""
        while True:
            pages = list(self._parse_pages(serials))
            # If a later page changed a field's type, the earlier ones are read again.
            if all(field == self.schema.field(field.name) for page in pages for field in page.schema):
                break
        columns = {
            field.name: _convert_column(pages, field)
            for field in self.schema
            if self._is_selected(field.name)
        }
        return pd.DataFrame(columns, index=pd.RangeIndex(len(serials)), copy=False)

    def update_schema(self, serials: Sequence[int]) -> None:
        """Extend `schema` to the profiles of `serials`, without keeping them."""
        deque(self._parse_pages(serials), maxlen=0)

    def _parse_pages(self, serials: Sequence[int]) -> Iterator[pa.Table]:
        # Arrow releases the GIL, so each page is parsed while the next is read.
        with ThreadPoolExecutor(1) as executor:
            yield from executor.map(self._parse_page, self._store.read_profile_pages(serials), buffersize=2)

    def _parse_page(self, page: bytes) -> pa.Table:
        options = pa.json.ParseOptions(explicit_schema=self.schema, unexpected_field_behavior="error")
        try:
            table = pa.json.read_json(pa.BufferReader(page), _READ_OPTIONS, options)
        except pa.ArrowInvalid:
            # Arrow's own inference would take some text for dates, and reject a field of mixed types.
            table = self._infer_page(_DECODER.decode_lines(page))
        return table.select(list(filter(self._is_selected, table.column_names)))

    def _infer_page(self, profiles: list[Profile]) -> pa.Table:
        """Extend `schema` to `profiles`, and return them with its types."""
        columns = {}
        for name in sorted(set(self._types_by_field).union(*profiles)):
            values: list[Any] = [profile.get(name) for profile in profiles]
            types = self._types_by_field[name]
            types.update(map(type, values))
            if int in types and any(type(value) is int and value.bit_length() > 63 for value in values):
                types.add(_LargeInteger)
            columns[name] = _build_array(values, types - {type(None)})
        table = pa.table(columns)
        self.schema = table.schema
        return table


def _build_array(values: list[Any], types: set[type]) -> pa.Array:
    if types in ({bool}, {int}):
        return pa.array(values, pa.int64() if int in types else pa.bool_())
    if float in types and types <= {int, float, _LargeInteger}:
        return pa.array([None if value is None else float(value) for value in values], pa.float64())
    return pa.array([None if value is None else str(value) for value in values], pa.large_string())


def _convert_column(pages: list[pa.Table], field: pa.Field) -> pd.Series[Any]:
    parts = (
        page[field.name].chunks if field.name in page.column_names else [pa.nulls(len(page), field.type)]
        for page in pages
    )
    column = pa.chunked_array([chunk for chunks in parts for chunk in chunks], field.type)
    dtypes: dict[pa.DataType, object] = {
        pa.bool_(): pd.BooleanDtype(),
        pa.large_string(): pd.StringDtype(na_value=math.nan),
    }
    # Integers with missing values become floats, unless that would round them.
    if (
        field.type == pa.int64()
        and column.null_count
        and (pc.max(pc.abs(column)).as_py() or 0) > _MAX_EXACT_FLOAT
    ):
        dtypes[field.type] = pd.Int64Dtype()
    series: pd.Series[Any] = column.to_pandas(types_mapper=dtypes.get)
    return series
