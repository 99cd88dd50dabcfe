"""The statements that expose scores and analyses as properties, for Cypher queries. No command reads them.

The statements for scores or columns write disjoint sets of accounts, so they can run concurrently.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from adjustedwalk.estimation.arrays import Floats, Ints

from ..base import AnalysisTable
from .schema import STEP_WEIGHT, Statement, make_property_key

_VALUES_PER_STATEMENT = 20_000
"""Bounds a transaction's memory for any number of groups."""
_TARGETS_PER_STATEMENT = 5_000

_MATCH_RANGE = "MATCH (a:Account {study: $study}) WHERE $start <= a.serial < $stop"
_SET_SCORES = f"""{_MATCH_RANGE} WITH a, (a.serial - $start) * $width AS i
SET a[$key] = CASE WHEN NOT isNaN($values[i]) THEN $values[i..i + $width] END
"""
_SET_COLUMNS = """
UNWIND range(0, size($serials) - 1) AS i MATCH (a:Account {study: $study, serial: $serials[i]})
SET a += $rows[i]
"""
REMOVE_SCORES = """
UNWIND $serials AS serial MATCH (a:Account {study: $study, serial: serial})
FOREACH (key IN [each IN keys(a) WHERE each STARTS WITH 'score:'] | REMOVE a[key])
"""
_SET_BURN_IN = f"""
UNWIND $serials AS serial MATCH (b:Account {{study: $study, serial: serial}})<-[step:STEP]-()
WHERE step.number < $bound
WITH b, step, step.number < $burn_in[step.chain] AS burnIn
SET step.burnIn = burnIn, step.weight = CASE WHEN burnIn THEN 0.0 ELSE {STEP_WEIGHT} END
"""


def generate_score_statements(variable: str, scores: Floats, account_count: int) -> Iterator[Statement]:
    """Yield the statements that set `score:VARIABLE`, and remove it from accounts without scores."""
    key, width = make_property_key("score", variable), scores.shape[1]
    row_count = math.ceil(_VALUES_PER_STATEMENT / width)
    for start in range(0, account_count, row_count):
        stop = start + row_count
        values = scores[start:stop].ravel().tolist()
        yield _SET_SCORES, {"key": key, "width": width, "values": values, "start": start, "stop": stop}


def generate_column_statements(tables: Sequence[AnalysisTable]) -> Iterator[Statement]:
    """Yield the statements that set the columns of `tables`, and remove the properties without a value.

    An account is updated once for all tables, since much of the cost is per node, not per property.
    """
    serials = np.unique(np.concatenate([table.serials for table in tables]))
    columns = {}
    for table in tables:
        indices = np.searchsorted(serials, table.serials)
        for (prefix, name), values in table.columns.items():
            column = columns[make_property_key(prefix, name)] = np.full(len(serials), np.nan)
            column[indices] = values
    row_count = math.ceil(_VALUES_PER_STATEMENT / len(columns))
    for start in range(0, len(serials), row_count):
        block = np.column_stack([column[start : start + row_count] for column in columns.values()])
        # A masked value becomes None.
        rows = [
            dict(zip(columns, row, strict=True)) for row in np.ma.array(block, mask=np.isnan(block)).tolist()
        ]
        yield _SET_COLUMNS, {"serials": serials[start : start + row_count].tolist(), "rows": rows}


def generate_burn_in_statements(
    targets: Ints, burn_in_steps: Sequence[int], bound: int
) -> Iterator[Statement]:
    """Yield the statements that weight the steps numbered below `bound`, which end at `targets`."""
    serials = np.unique(targets)
    for start in range(0, len(serials), _TARGETS_PER_STATEMENT):
        chunk = serials[start : start + _TARGETS_PER_STATEMENT].tolist()
        yield _SET_BURN_IN, {"serials": chunk, "burn_in": burn_in_steps, "bound": bound}
