"""Creation of a study from a random walk made by other software."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import pandas as pd

from adjustedwalk.estimation.arrays import Ints
from adjustedwalk.estimation.designs.random_walk.transitions import NO_ACCOUNT, Step
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.results import Caveat

from ...arguments import require_integer
from ...io.columns import format_names, get_placeholder_name, get_table_origin
from ...io.networks import read_nodes
from ...io.numbers import infer_column_types
from ...io.tables import Table
from ...labelling.groups import validate_groups
from ...labelling.sheet_import import import_labels, infer_groups, resolve_group_names
from ...models import Progress, Settings, StoredAccount, StoredList
from ...storage import documents
from ...storage.base import Store
from ..label_columns import LABEL_PREFIX
from .recruitment import check_not_recruitment
from .step_table import find_traversed_ties, read_step_table
from .study_copy import append_records
from .tables import ACCOUNT_COLUMNS, SCORE_PREFIX


@dataclass(frozen=True)
class WalkImportResult:
    """The totals of an imported walk or respondent-driven sample."""

    progress: Progress
    chains: int
    labels: int
    left_out: tuple[str, ...]
    """The columns that did not become profile fields."""
    warnings: tuple[Caveat, ...]


def import_walk(
    store: Store,
    steps: Table,
    *,
    nodes: Table | None = None,
    labels: str | None = None,
    groups: str | Iterable[object] | None = None,
    degree: str | None = None,
    chain: str | None = None,
    step: str | None = None,
    stays: bool = False,
    burn_in: int | None = None,
    population: str = "accounts",
    reading: Mapping[str, str] | None = None,
) -> WalkImportResult:
    """Create a study in `store` from a table of steps. `Study.import_walk` documents the parameters.

    Raises:
        InputError: A table is invalid, or is not a simple or non-backtracking random walk.
        StoreError: The study exists.
    """
    require_integer("burn_in", burn_in, minimum=0)
    check_groups_have_labels(groups, labels)
    walk, step_fields = read_step_table(
        steps, reading, columns={"degree": degree, "chain": chain, "step": step}, stays=stays
    )
    serials, ids = pd.factorize(walk["id"])
    first_visits = walk.drop_duplicates("id")
    # A value may be given at only one of an account's visits.
    by_account = step_fields.mask(step_fields == "").groupby(serials)
    varying_names = [name for name, count in by_account.nunique().max().items() if count > 1]
    account_fields = by_account.first().fillna("").set_axis(first_visits.index)
    account_fields.attrs = step_fields.attrs
    # Each table has one row per serial, and keeps its file's row numbers for error messages.
    tables = [account_fields.drop(columns=varying_names)]
    if nodes is not None:
        node_fields = _select_nodes(read_nodes(nodes, reading), ids)
        if len(ids) >= 0.95 * len(walk):
            check_not_recruitment(node_fields, pd.Series(ids, node_fields.index))
        tables = [tables[0].drop(columns=node_fields.columns, errors="ignore"), node_fields]
    if labels is not None and not any(labels in table for table in tables):
        names = (str(name) for table in tables for name in table)
        labels = next((name for name in names if name.casefold() == labels.casefold()), labels)
    # Answers must not become classifier features.
    answer_names = [
        name
        for table in tables
        for name in table
        if name == labels or str(name).startswith((LABEL_PREFIX, SCORE_PREFIX))
    ]
    answers, group_names = (
        (None, None) if labels is None else _read_labels(tables, labels, groups, varying_names)
    )
    excluded_names = [*answer_names, get_placeholder_name(0)]
    profiles = pd.concat(
        [
            infer_column_types(table.drop(columns=excluded_names, errors="ignore")).set_axis(ids)
            for table in tables
        ],
        axis="columns",
    )
    progress = Progress(
        steps=len(walk),
        moves=int(walk["moved"].sum()),
        fetched=len(ids),
        seen=len(ids),
        refusals={str(reason): count for reason, count in walk["refusal"].value_counts().items()},
    )
    settings = Settings(
        source=None,
        population=population,
        seed=0,
        chains=walk["chain"].nunique(),
        burn_in=_count_burn_in_moves(walk) if burn_in is None else burn_in,
        version=version("adjustedwalk"),
    )
    list_rows = first_visits[["confirmed", "length"]].itertuples(index=False)
    with store.begin_creation():
        append_records(
            store,
            accounts=iterate_accounts(profiles),
            lists=(StoredList(serial, (), *row) for serial, row in enumerate(list_rows)),
            ties=find_traversed_ties(serials, walk["moved"].to_numpy()),
            steps=_iterate_steps(walk, serials),
        )
        documents.save_record(store, documents.SETTINGS, settings)
        documents.save_record(store, documents.PROGRESS, progress)
        result = None if answers is None else import_labels(store, answers.set_axis(ids), groups=group_names)
    left_out = tuple(str(name) for name in [*varying_names, *answer_names] if name != labels)
    label_count, warnings = (result.added, result.warnings) if result else (0, ())
    return WalkImportResult(progress, settings.chains, label_count, left_out, warnings)


def check_groups_have_labels(groups: object, labels: str | None) -> None:
    if groups is not None and labels is None:
        raise InputError(
            "`groups` requires `labels`, the column that holds them.",
            code="missing_argument",
            parameter="labels",
        )


def _select_nodes(nodes: pd.DataFrame, ids: pd.Index[str]) -> pd.DataFrame:
    """Return the profile columns of `nodes`, with one row for each of `ids` in that order."""
    row_indices = pd.Index(nodes["id"]).get_indexer(ids)
    if len(missing_ids := ids[row_indices < 0]):
        raise InputError(
            f"`nodes` has no row for {len(missing_ids):,} ids of the walk: {format_names(missing_ids, 3)}.",
            code="unknown_id",
            parameter="nodes",
        )
    is_export = set(ACCOUNT_COLUMNS) <= set(nodes)
    return nodes.take(row_indices).drop(columns=list(ACCOUNT_COLUMNS) if is_export else "id")


def _read_labels(
    tables: list[pd.DataFrame], name: str, groups: str | Iterable[object] | None, varying_names: list[object]
) -> tuple[pd.Series[str], tuple[str, ...]]:
    """Return the column `name` and its groups, validated while the file's row numbers are known."""
    table = next((table for table in tables if name in table), None)
    if table is None:
        available = format_names(column for table in tables for column in table)
        problem = "gives one account two values" if name in varying_names else f"is not among {available}"
        raise InputError(
            f"The `labels` column {name!r} {problem}.",
            code="invalid_label_column",
            parameter="labels",
            value=name,
        )
    answers, origin = table[name][table[name] != ""].sort_index(), get_table_origin(table)
    group_names = infer_groups(answers, origin) if groups is None else validate_groups(groups)
    resolve_group_names(answers, group_names, origin)
    return table[name], group_names


def _count_burn_in_moves(walk: pd.DataFrame) -> int | None:
    """Return the burn-in that the table's `burn_in` column marks, or None if it marks none or all."""
    if walk["burn_in"].nunique() == 1:
        return None
    return int((walk["burn_in"] & walk["moved"]).groupby(walk["chain"]).sum().max())


def iterate_accounts(profiles: pd.DataFrame) -> Iterator[StoredAccount]:
    names = [str(name) for name in profiles]
    rows = profiles.astype(object).to_numpy().tolist()
    for serial, (account_id, row) in enumerate(zip(profiles.index, rows, strict=True)):
        yield StoredAccount(serial, account_id, dict(zip(names, row, strict=True)))


def _iterate_steps(walk: pd.DataFrame, serials: Ints) -> Iterator[Step]:
    previous = np.where(walk["moved"], np.roll(serials, 1), NO_ACCOUNT)
    refusals = walk["refusal"].astype(object).where(walk["refusal"].notna(), None).to_numpy()
    columns = (walk["chain"].to_numpy(), walk["number"].to_numpy(), serials, previous, refusals)
    return map(Step._make, zip(*(column.tolist() for column in columns), strict=True))
