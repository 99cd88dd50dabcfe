"""Builds a `Network` from an edge list and a node table, or from a graph."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from adjustedwalk.estimation.arrays import Ints
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.graphs.network import Network

from .cells import TEXT_TYPE
from .columns import (
    STANDARD_FIELDS,
    find_column,
    format_names,
    get_placeholder_name,
    get_table_context,
    get_table_options,
    get_table_origin,
    has_header,
    is_row_number_column,
    normalize_column_name,
    parse_id_column,
)
from .edges import load_graph, read_edges
from .factorization import factorize_ids
from .numbers import MISSING_MARKERS, infer_column_types
from .options import ReadContext, format_reading
from .tables import Table, read_table
lazy from .graphs import Graph, extract_graph_nodes


class _CodedEdges(NamedTuple):
    """An edge list whose `codes`, all sources and then all targets, index the Arrow array `ids`."""

    codes: Ints
    ids: Any
    row_numbers: pd.Index[int]
    context: ReadContext
    is_directed: bool


def read_nodes(nodes: Table, reading: Mapping[str, str] | None = None) -> pd.DataFrame:
    """Read a node table as text, with one row per account and unique ids in a first column named `id`.

    Raises:
        InputError: The table is invalid, or two different rows have the same id.
    """
    table = read_table(nodes, reading)
    id_name = find_column(table, "id") or _get_default_id_column(table)
    ids = parse_id_column(table, id_name)
    table = table.drop(columns=[id_name, get_placeholder_name(0)], errors="ignore")
    table = table.rename(columns={"id": "id_attribute"})
    table.insert(0, "id", ids)
    if ids.is_unique:
        return table
    table = table.drop_duplicates()
    if len(duplicates := table["id"][table["id"].duplicated(keep=False)]):
        first_row, second_row = duplicates.index[duplicates == duplicates.iloc[0]][:2]
        raise get_table_context(table).make_error(
            "duplicate_id",
            f"rows {first_row} and {second_row} differ but have the same id, {duplicates.iloc[0]!r}",
            f"If {id_name!r} is not the id column, name that with {format_reading(id='COLUMN')}.",
        )
    return table


def _get_default_id_column(table: pd.DataFrame) -> str:
    """Return the first column, unless it holds row numbers of which another column is a permutation."""
    first_name = table.columns[0]
    first = table[first_name]
    if first_name == get_placeholder_name(0) and has_header(table) and is_row_number_column(first):
        for name, column in table.items():
            if (column != first).any() and column.is_unique and set(column) == set(first):
                raise get_table_context(table).make_error(
                    "ambiguous_id_column",
                    f"may have its ids in {name!r} or in the first column, which numbers the rows",
                    f"Pass {format_reading(id=name)} or {format_reading(id=1)}.",
                )
    return first_name


def read_network(
    edges: Table,
    nodes: Table | None = None,
    hide: Collection[str] = (),
    directed: bool = False,
    reading: Mapping[str, str] | None = None,
) -> Network:
    """Read a network. Self-loops, repeated edges and edges of weight 0 are dropped.

    Args:
        edges: An edge list, or a GraphML file, which also supplies the nodes and the direction.
        nodes: A node table. Its columns become the profiles.
        hide: The columns to store in `Network.hidden` instead of the profiles.
        directed: Whether an edge runs only from its source to its target.
        reading: Options that resolve an ambiguous file, as listed in `ReadOptions`.

    Raises:
        InputError: A table is invalid or ambiguous, `nodes` lacks an id, or `hide` matches no column.
    """
    graph = load_graph(edges, reading)
    # Each table is released once it is encoded, so that the two are never in memory together.
    coded_edges = _encode_edges(
        read_edges(edges if graph is None else graph, reading, weights=False),
        has_nodes=nodes is not None or graph is not None,
    )
    pa.default_memory_pool().release_unused()
    if nodes is None and graph is not None:
        ids, indices, unordered = _join_nodes(coded_edges, _read_graph_nodes(graph, reading))
    else:
        ids, indices, unordered = _join_nodes(
            coded_edges, None if nodes is None else read_nodes(nodes, reading)
        )
    order = pc.sort_indices(ids).to_numpy().astype(np.int64)
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order))
    columns = _take_rows(unordered, order)
    hidden_names = _match_hidden_columns(columns, hide)
    standard_names = {name: name.lower() for name in columns.columns if name.lower() in STANDARD_FIELDS}
    profiles = columns.rename(columns={old: new for old, new in standard_names.items() if new not in columns})
    return Network.from_ties(
        rank[indices][coded_edges.codes].reshape(2, -1).T,
        ids=pd.Index(ids.take(order).to_pandas()),
        profiles=profiles.loc[:, ~columns.columns.isin(hidden_names)],
        hidden=columns[list(hidden_names)].rename(columns=hidden_names),
        directed=directed or coded_edges.is_directed,
    )


def convert_graph(graph: Graph, hide: Collection[str] = ()) -> Network:
    """Convert a networkx graph. Its nodes, as text, are the ids, and their attributes the profiles."""
    return read_network(graph, hide=hide)  # type: ignore[arg-type]


def hide_columns(network: Network, hide: Collection[str]) -> Network:
    """Return `network` with the profile columns in `hide` moved to `hidden`."""
    hidden_names = _match_hidden_columns(
        network.profiles, [name for name in hide if name not in network.hidden]
    )
    return replace(
        network,
        profiles=network.profiles.drop(columns=list(hidden_names)),
        hidden=network.hidden.assign(**{new: network.profiles[old] for old, new in hidden_names.items()}),
    )


def _read_graph_nodes(graph: Graph, reading: Mapping[str, str] | None) -> pd.DataFrame:
    nodes = extract_graph_nodes(graph)
    if len(duplicates := nodes["id"][nodes["id"].duplicated()]):
        message = f"Two nodes of the graph are both {duplicates.iloc[0]!r} as text."
        raise InputError(message, code="duplicate_id", value=duplicates.iloc[0])
    value_options = {
        name: value
        for name, value in (reading or {}).items()
        if name in ("text", "missing", "dates", "decimal")
    }
    return read_nodes(nodes, value_options | {"footer": "0"})


def _encode_edges(edges: pd.DataFrame, *, has_nodes: bool) -> _CodedEdges:
    context = get_table_context(edges)
    if edges.empty:
        raise context.make_error("empty_network", "has no ties")
    codes, ids = factorize_ids(pd.concat([edges["source"], edges["target"]], ignore_index=True))
    if not has_nodes and context.is_file and not context.options.text:
        _check_numeric_ids(edges, ids)
    return _CodedEdges(codes, ids, edges.index, context, edges.attrs["directed"])


def _join_nodes(
    edges: _CodedEdges, nodes: pd.DataFrame | None
) -> tuple[Any, Ints, dict[str, pd.Series[Any]]]:
    """Return all ids, those of `nodes` first; the index of each of `edges.ids` in them; and typed columns."""
    if nodes is None:
        return edges.ids, np.arange(len(edges.ids)), {}
    listed_ids = pa.chunked_array(pa.array(nodes["id"], TEXT_TYPE)).combine_chunks()
    indices = pc.index_in(edges.ids, listed_ids).fill_null(-1).to_numpy().copy()
    is_unlisted = indices < 0
    if is_unlisted.any() and get_table_options(nodes).unlisted == "refuse":
        position = int(np.argmax(is_unlisted[edges.codes]))
        raise edges.context.make_error(
            "unlisted_id",
            f"{edges.ids[edges.codes[position]].as_py()!r} is not in {get_table_origin(nodes)}, which lacks "
            f"{is_unlisted.sum():,} of the {len(edges.ids):,} ids",
            f"Name its id column with {format_reading(id='COLUMN')}, or give such accounts an empty profile "
            f"with {format_reading(unlisted='keep')}.",
            row=edges.row_numbers[position % len(edges.row_numbers)],
        )
    ids = pa.concat_arrays([listed_ids, edges.ids.filter(is_unlisted)])
    indices[is_unlisted] = np.arange(len(listed_ids), len(ids))
    table = infer_column_types(nodes.drop(columns="id")).reset_index(drop=True)
    table.attrs = {}
    return ids, indices, {name: table[name] for name in table.columns}


def _take_rows(columns: dict[str, pd.Series[Any]], rows: Ints) -> pd.DataFrame:
    """Move `columns` to a data frame of `rows`, in which a row beyond their end has missing values."""
    result = {}
    for name in list(columns):
        column = columns.pop(name)
        if column.dtype == "str":
            # Arrow would combine the chunks in `reindex`, and so hold three copies instead of two.
            column = pa.chunked_array(pa.array(column)).combine_chunks().to_pandas()
            pa.default_memory_pool().release_unused()
        result[name] = column.reindex(rows).reset_index(drop=True)
    return pd.DataFrame(result, pd.RangeIndex(len(rows)), copy=False)


def _check_numeric_ids(edges: pd.DataFrame, ids: Any) -> None:
    """Among integer ids, R's NA would become a hub, and `3;4` or `3 # note` one more account."""
    is_invalid = pc.or_(
        pc.is_in(ids, pa.array(MISSING_MARKERS, TEXT_TYPE)), pc.match_substring_regex(ids, "^[0-9]+[ \t;,|#]")
    )
    if not is_invalid.true_count:
        return
    if pc.all(pc.match_substring_regex(ids.filter(pc.invert(is_invalid)), "^(0|[1-9][0-9]*)$")).as_py():
        invalid_ids = ids.filter(is_invalid).to_pylist()
        raise get_table_context(edges).make_error(
            "invalid_id",
            f"{format_names(invalid_ids, 3)} among numbers looks like a missing id, or more than an id",
            f"Correct such rows or, if it is an id, pass {format_reading(text='COLUMN')}.",
            row=edges.isin(invalid_ids).any(axis="columns").idxmax(),
        )


def _match_hidden_columns(columns: pd.DataFrame, hide: Collection[str]) -> dict[str, str]:
    """Map each column to its name in `hide`. An unmatched name would leave the ground truth visible."""
    hidden_names = {}
    for name in [hide] if isinstance(hide, str) else hide:
        key = normalize_column_name(name)
        matches = (
            [name] if name in columns else [c for c in columns.columns if normalize_column_name(c) == key]
        )
        if len(matches) != 1:
            remedy = f"The node table has {format_names(columns)}" if columns.shape[1] else "Pass `nodes`"
            message = f"There is no column {name!r} to hide. {remedy}."
            raise InputError(message, code="missing_column", parameter="hide", value=name)
        hidden_names[matches[0]] = name
    return hidden_names
