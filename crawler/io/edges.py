"""Reads edge lists: finds the endpoint and weight columns, and rejects other network layouts."""

import os
from collections.abc import Mapping

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from adjustedwalk.estimation.errors import InputError

from .columns import (
    SAMPLE_ROWS,
    find_column,
    format_names,
    get_placeholder_name,
    get_table_context,
    get_table_options,
    has_header,
    is_row_number_column,
    match_endpoint_pairs,
    matches_all,
    normalize_column_name,
    parse_id_column,
    reject_invalid_rows,
)
from .decompression import resolve_format
from .numbers import is_numeric_column, parse_numeric_column
from .options import ReadContext, format_reading, resolve_read_options
from .paths import expand_user_path
from .tables import Table, read_table
lazy from .graphs import Graph, extract_graph_edges, read_graphml

_ZERO_PATTERN = r"[-+]?(?:0+[.,]?0*|[.,]0+)(?:[eE][-+]?[0-9]+)?|(?i:false)"
_DICTIONARY_WEIGHT_PATTERN = r"""['"](?i:weight)['"]: *(?:np\.\w+\()?([^ ,)}]+)"""
_MIN_EVIDENCE_ROWS = 10
"""A shorter list may count upwards, or share no id between its columns, by chance."""


def load_graph(edges: Table | Graph, reading: Mapping[str, str] | None) -> Graph | None:
    """Return `edges` as a networkx graph if it is one or names a GraphML file, and otherwise None."""
    if isinstance(edges, str | os.PathLike):
        path = expand_user_path(edges)
        is_graphml = resolve_format(path, resolve_read_options(str(edges), reading)) == "graphml"
        return read_graphml(path) if is_graphml else None
    return None if isinstance(edges, pd.DataFrame) or not hasattr(edges, "is_directed") else edges


def read_edges(
    edges: Table | Graph, reading: Mapping[str, str] | None = None, *, weights: bool = True
) -> pd.DataFrame:
    """Read an edge list, a GraphML file or a networkx graph. Repeated edges and self-loops are kept.

    Returns:
        `source` and `target` as text, indexed by row number, without the rows whose weight is 0. If
        `weights` is set and the list has them, also `weight` as floats. `attrs["directed"]` is true
        for a directed graph.

    Raises:
        InputError: The table is not an edge list, or its columns are ambiguous.
    """
    if (graph := load_graph(edges, reading)) is None:
        table = read_table(edges, reading, roles=("source", "target"))  # type: ignore[arg-type]
    else:
        origin = str(edges) if isinstance(edges, str | os.PathLike) else "the graph"
        ignores_weights = resolve_read_options(origin, reading).weight == "none"
        table = read_table(extract_graph_edges(graph), {"footer": "0"}, roles=())
        table = table[["source", "target"]] if ignores_weights else table
        table.attrs["context"] = ReadContext(origin)
    table = _expand_dictionaries(table)
    source, target = _find_endpoint_columns(table)
    result = pd.DataFrame(
        {"source": parse_id_column(table, source), "target": parse_id_column(table, target)}
    )
    _check_one_mode(table, result)
    if weight := _find_weight_column(table, (source, target)):
        if weights:
            result["weight"] = parse_numeric_column(table, weight)
            reject_invalid_rows(
                table, result["weight"].isna(), "the weight is missing", code="missing_weight"
            )
        if (is_zero := table[weight].str.fullmatch(_ZERO_PATTERN)).any():
            # Unless the caller reads it as weights, an unnamed column may as well hold times or types.
            if not (weights or has_header(table) or get_table_options(table).weight):
                raise _make_weight_error(table, weight, is_zero)
            result = result[~is_zero]
    elif get_table_options(table).weight is None:
        _check_not_pair_matrix(table, source, target)
    result.attrs = table.attrs | {"directed": graph is not None and graph.is_directed()}
    return result


def _expand_dictionaries(table: pd.DataFrame) -> pd.DataFrame:
    """Replace the attribute dictionaries of networkx's `write_edgelist` with a weight column."""
    if has_header(table) or table.shape[1] < 3 or not matches_all(table.iloc[:, 2], r"\{.*"):
        return table
    attributes = (
        table.iloc[:, 2].str.cat(table.iloc[:, 3:], sep=" ") if table.shape[1] > 3 else table.iloc[:, 2]
    )
    result = table.iloc[:, :2].set_axis(["source", "target"], axis="columns")
    if attributes.str.contains("weight", case=False).any():
        result["weight"] = attributes.str.extract(_DICTIONARY_WEIGHT_PATTERN, expand=False).fillna("1")
    result.attrs["separator"] = None
    return result


def _find_endpoint_columns(table: pd.DataFrame) -> tuple[str, str]:
    options = get_table_options(table)
    if not (options.source or options.target) and (pairs := match_endpoint_pairs(table.columns)):
        # Beside ego and alter, from and to may be dates.
        if len(pairs) > 1 and tuple(map(normalize_column_name, pairs[0])) != ("source", "target"):
            raise _make_endpoint_error(table)
        return pairs[0]
    source, target = find_column(table, "source"), find_column(table, "target")
    if source and target and source != target and (options.source or options.target):
        return source, target
    if table.shape[1] < 2:
        remedy = f"If it has more, name the separator, as in {format_reading(separator='space')}."
        raise get_table_context(table).make_error("missing_column", "has one column; a tie needs two", remedy)
    # pandas and R write row numbers in an unnamed first column.
    named_columns = [name for index, name in enumerate(table.columns) if name != get_placeholder_name(index)]
    assigned = (source, target, _find_weight_column(table, ()))
    candidates = [name for name in named_columns or table.columns if name not in assigned]
    if named_columns or source or target:
        is_unambiguous = len(candidates) == [source, target].count(None)
    else:
        is_unambiguous = _starts_with_endpoints(table)
    if not is_unambiguous:
        raise _make_endpoint_error(table)
    return source or candidates.pop(0), target or candidates.pop(0)


def _find_weight_column(table: pd.DataFrame, endpoints: tuple[str, ...]) -> str | None:
    if get_table_options(table).weight == "none":
        return None
    third_name = get_placeholder_name(2)
    has_unnamed_weight = not has_header(table) and list(table.columns) == [*endpoints, third_name]
    return find_column(table, "weight") or (third_name if has_unnamed_weight else None)


def _starts_with_endpoints(table: pd.DataFrame) -> bool:
    """Return whether the first two columns of a list without a header, and no others, hold ids."""
    sample = table.head(10 * SAMPLE_ROWS)
    if matches_all(sample.iloc[:, 0], r"[(\[].*") and matches_all(sample.iloc[:, -1], r".*[)\]]"):
        cause = "has brackets around each row. Write two ids per row without them"
        raise get_table_context(table).make_error("not_an_edge_list", cause)
    if table.shape[1] == 2:
        return True
    # Further columns may be a weight and a time. More, or ragged ones, are a matrix or adjacency lists.
    if table.shape[1] > 4 or (table.iloc[:, 2:] == "").any(axis=None):
        return False
    return not (_has_ids_in_third_column(sample) and _has_ids_in_third_column(table))


def _has_ids_in_third_column(table: pd.DataFrame) -> bool:
    first, second, third = (table.iloc[:, index] for index in range(3))
    third_share = _compute_overlap(third, pd.concat([first, second]))
    if third_share > 0.5 and not is_numeric_column(third.head(SAMPLE_ROWS)).any():
        return True
    if len(table) < _MIN_EVIDENCE_ROWS:
        return False
    if is_row_number_column(first):
        return _compute_overlap(third, second) > 0
    # An adjacency list has one row per node, and its third column varies as much as its second.
    if third_share > 0.9 and first.is_unique and 2 * third.nunique() > second.nunique():
        return True
    # The first column is a time, or the second an arrow.
    return third_share > 0 and _compute_overlap(first, second) == 0


def _compute_overlap(cells: pd.Series[str], others: pd.Series[str]) -> float:
    """Return the share of `cells` that occur in `others`."""
    return float(pc.mean(pc.is_in(pa.array(cells), pa.array(others.unique()))).as_py() or 0)


def _check_one_mode(table: pd.DataFrame, edges: pd.DataFrame) -> None:
    """Reject a list that declares two modes and numbers both kinds of node from 1."""
    if table.attrs.get("two_mode") and _compute_overlap(edges["source"], edges["target"]):
        raise get_table_context(table).make_error(
            "two_mode_network",
            "is a two-mode network in which one id denotes different nodes in the two columns. "
            "Give the ids of each column their own prefix, or project the network onto one mode",
        )


def _check_not_pair_matrix(table: pd.DataFrame, source: str, target: str) -> None:
    """Reject an adjacency matrix in long form, whose indicator column is not named as a weight."""
    if table.shape[1] == 2 or len(table) < _MIN_EVIDENCE_ROWS:
        return
    for rows in (table.head(10 * SAMPLE_ROWS), table):
        node_count = max(rows[source].nunique(), rows[target].nunique())
        if len(table) < node_count * (node_count - 1) / 2:
            return
    for name in table.columns.drop([source, target, get_placeholder_name(0)], errors="ignore"):
        is_zero = table[name].str.fullmatch(_ZERO_PATTERN)
        if is_zero.sum() > 1 and not table.duplicated([source, target]).any():
            raise _make_weight_error(table, name, is_zero)


def _make_weight_error(table: pd.DataFrame, name: str, is_zero: pd.Series[bool]) -> InputError:
    return get_table_context(table).make_error(
        "ambiguous_weight",
        f"{name!r} is {table[name][is_zero].iloc[0]}, which may be a weight that means no tie",
        f"Pass {format_reading(weight=list(table.columns).index(name) + 1)} to drop such rows, or "
        f"{format_reading(weight='none')} to read every row as a tie.",
        row=is_zero.idxmax(),
    )


def _make_endpoint_error(table: pd.DataFrame) -> InputError:
    return get_table_context(table).make_error(
        "ambiguous_endpoints",
        f"has the columns {format_names(table.columns)}",
        "Each row must be one tie: name its two endpoints with "
        f"{format_reading(source='COLUMN', target='COLUMN')}.",
    )
