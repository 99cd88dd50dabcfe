"""A streaming GraphML writer.

networkx's own writer builds the whole graph as Python objects, which is too large at millions of ties.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...io.arrow_text import (
    concatenate_text,
    convert_to_array,
    get_bytes,
    is_text,
    mask_containing,
    replace_masked,
)
from ...io.writers import escape_character, write_atomic_file
from .tables import StudyTables

_CHUNK_ROWS = 10_000
_TYPE_BY_DTYPE_KIND = {"b": "boolean", "i": "long", "u": "long", "f": "double"}
_ENTITIES = {
    "&": "&amp;",
    "<": "&lt;",
    ">": "&gt;",
    '"': "&quot;",
    "\n": "&#10;",
    "\r": "&#13;",
    "\t": "&#9;",
}
_SPECIAL_CHARACTERS = '&<>"\ufffe\uffff' + "".join(map(chr, range(0x20)))
_SPECIAL_PATTERN = re.compile(f"[{_SPECIAL_CHARACTERS}]")
_LABEL_COLUMNS = ("handle", "name", "id")


def write_graphml(tables: StudyTables, path: Path) -> None:
    """Write the accounts and ties of `tables` to `path` atomically."""
    with write_atomic_file(path) as temporary_path, temporary_path.open("wb") as file:
        file.writelines(_generate_xml(tables))


def _generate_xml(tables: StudyTables) -> Iterator[bytes]:
    attributes = tables.accounts.drop(columns="id")
    if "label" not in attributes:
        # Gephi displays this attribute as the node's caption.
        labels = next(tables.accounts[name] for name in _LABEL_COLUMNS if name in tables.accounts)
        attributes.insert(0, "label", labels.astype("str").fillna(tables.accounts["id"]))
    yield b'<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    names = _escape_xml(pa.array(attributes.columns.tolist(), pa.large_string())).to_pylist()
    for key, (name, dtype) in enumerate(zip(names, attributes.dtypes, strict=True)):
        type_name = _TYPE_BY_DTYPE_KIND.get(dtype.kind, "string")
        yield f'<key id="d{key}" for="node" attr.name="{name}" attr.type="{type_name}"/>\n'.encode()
    yield b'<graph edgedefault="undirected">\n'
    ids = _escape_xml(convert_to_array(tables.accounts["id"]))
    columns = [_convert_column(column) for _, column in attributes.items()]
    for start in range(0, len(ids), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        parts = ['<node id="', ids[rows], '">']
        for key, column in enumerate(columns):
            if (text := _escape_xml(column[rows])).null_count < len(text):
                element = [f'<data key="d{key}">', text, "</data>"]
                parts += [concatenate_text(*element, keep_nulls=True)] if text.null_count else element
        yield get_bytes(concatenate_text(*_merge_literals([*parts, "</node>\n"])))
    # Each account has the first and the second half of an edge element, so one selection yields the XML.
    halves = pa.concat_arrays(
        [concatenate_text('<edge source="', ids, '" target="'), concatenate_text(ids, '"/>\n')]
    )
    nodes = [tables.ties[name].to_numpy() for name in ("source_node", "target_node")]
    for start in range(0, len(tables.ties), _CHUNK_ROWS):
        source, target = (each[start : start + _CHUNK_ROWS] - 1 for each in nodes)
        yield get_bytes(halves.take(np.column_stack([source, target + len(ids)]).ravel()))
    yield b"</graph>\n</graphml>\n"


def _merge_literals(parts: list[Any]) -> Iterator[Any]:
    for is_literal, run in groupby(parts, lambda part: isinstance(part, str)):
        if is_literal:
            yield "".join(run)
        else:
            yield from run


def _convert_column(column: pd.Series[Any]) -> pa.Array:
    # Arrow formats a boolean as XML does.
    return pa.array(column) if column.dtype.kind == "b" else convert_to_array(column)


def _escape_xml(values: pa.Array) -> pa.Array:
    """Return the values as XML text, with backslash escapes for characters that XML forbids."""

    def escape(text: pa.Array) -> pa.Array:
        return pa.array(
            [each and _SPECIAL_PATTERN.sub(_replace_special_character, each) for each in text.to_pylist()],
            text.type,
        )

    if not is_text(values):
        return values.cast(pa.large_string())
    mask = mask_containing(values, _SPECIAL_CHARACTERS)
    return replace_masked(values, mask, escape, _SPECIAL_PATTERN.pattern)


def _replace_special_character(match: re.Match[str]) -> str:
    return _ENTITIES.get(match[0]) or escape_character(match)
