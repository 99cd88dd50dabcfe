"""Atomic import of the answers in a sheet."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from msgspec.structs import replace

from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.labels.labels import CANNOT_TELL
from adjustedwalk.estimation.messages import format_count
from adjustedwalk.estimation.results import Caveat

from ..io.columns import format_names, get_table_options, get_table_origin, match_column
from ..io.tables import Table
from ..storage import documents
from ..storage.base import Store
from .answers import edit_labels
from .codebooks import CodebookLike
from .definition import revise_variable, save_revised_variable
from .groups import (
    describe_unknown_group,
    find_closest_name,
    index_group_names,
    normalize_name,
    resolve_name,
    validate_groups,
)
from .keys import FORGOTTEN, UNKNOWN, compute_sheet_key, find_accounts, read_account_table
from .labellers import list_labellers
from .labels import count_unlabelled_visited
from .sheets import resolve_answer_column
from .summary import LabelSummary, summarize_labels

type TextColumn = pd.Series[str]
type Answers = Table | Mapping[Any, Any] | pd.Series[Any]
"""A sheet as a file or a data frame, or a mapping from account id to group."""

_CLOSED = min(UNKNOWN, FORGOTTEN) - 1
_TYPO_SIMILARITY = 0.78
_MAX_LISTED_ROWS = 10
_MISSING_VALUE_SPELLINGS = ("na", "#n/a", "nan", "<na>", "null")
_SKIPPED_ROW_WARNINGS = {
    UNKNOWN: ("unknown_ids", "Skipped {}: the crawl has not seen the id."),
    FORGOTTEN: ("forgotten", "Skipped {}: the account was forgotten. Delete such rows."),
    _CLOSED: ("closed", "Skipped {}: the account opted out or is closed."),
}


@dataclass(frozen=True, kw_only=True)
class LabelImportResult:
    """The numbers of answers that an import added, corrected and left unchanged."""

    added: int
    corrected: int
    unchanged: int
    summary: LabelSummary
    census: bool
    """With answers for undrawn accounts, every visited account now has a label, so no draw is needed."""
    warnings: tuple[Caveat, ...]


def import_labels(
    store: Store,
    answers: Answers,
    *,
    variable: str | None = None,
    groups: str | Iterable[object] | None = None,
    codebook: CodebookLike | None = None,
    by: str | None = None,
    reading: Mapping[str, str] | None = None,
) -> LabelImportResult:
    """Store all of `answers` or none. `Study.import_labels` documents the parameters.

    With `by` they are that labeller's own answers, and otherwise decisions. An empty cell changes nothing.
    """
    documents.load_settings(store)
    table = _read_answers(answers, reading)
    origin = get_table_origin(table)
    with store.transaction():
        # Read inside the transaction, so that a concurrent erasure or draw is seen.
        ids = store.read_ids()
        record, column = resolve_answer_column(store, table, variable)
        record = revise_variable(store, record, groups, codebook)
        answered_rows = table[table[column] != ""]
        if answered_rows.empty:
            raise InputError(f"{origin} has no answers: its column {column!r} is empty.", code="no_answers")
        serials = find_accounts(answered_rows, ids, record.list_drawn_serials())
        if (serials == UNKNOWN).all():
            raise InputError(
                f"No id in {origin} belongs to an account of {store.location}.", code="unknown_ids"
            )
        serials = serials.mask(serials.isin(list(store.read_closed_reasons())), _CLOSED)
        record = replace(record, groups=record.groups or infer_groups(answered_rows[column], origin))
        row_groups = resolve_group_names(answered_rows[column], record.groups, origin)
        group_by_serial = _index_by_serial(serials, row_groups, origin)
        labeller = None if by is None else resolve_name(by, list_labellers(store, record.name), "by")
        save_revised_variable(store, record)

        added_count = overridden_count = 0
        with edit_labels(store, record.name) as editor:
            for serial, group in group_by_serial.items():
                if labeller is None:
                    added_count += serial not in editor.labels
                    editor.set_decision(serial, group)
                else:
                    added_count += labeller not in editor.get_answers(serial)
                    overridden_count += editor.get_decision(serial) not in (None, group)
                    editor.set_answers(serial, editor.get_answers(serial) | {labeller: group})
        summary = summarize_labels(store, record)
        undrawn_count = len(group_by_serial.keys() - set(record.list_drawn_serials()))
        unlabelled_count, visited_count = (
            count_unlabelled_visited(store, editor.labels) if undrawn_count else (0, 0)
        )

    warnings = [_describe_gaps(summary, table, ids)] if summary.gaps else []
    warnings += _describe_skipped_rows(serials)
    if unlabelled_count:
        warnings.append(_describe_undrawn(undrawn_count, unlabelled_count, visited_count))
    if overridden_count:
        message = (
            f"For {format_count(overridden_count, 'account')} a different answer was settled before, and "
            "still counts. To replace it, import without `by`."
        )
        warnings.append(Caveat("settled_before", message))
    return LabelImportResult(
        added=added_count,
        corrected=len(editor.changes) - added_count,
        unchanged=len(group_by_serial) - len(editor.changes),
        summary=summary,
        census=bool(undrawn_count) and not unlabelled_count,
        warnings=(*warnings, *summary.warnings()),
    )


def resolve_group_names(answers: TextColumn, groups: Sequence[str], origin: str) -> TextColumn:
    """Return `answers` in the spelling of `groups`, or raise InputError with the invalid rows."""
    index = index_group_names(groups)
    resolved = answers.map({answer: index.get(normalize_name(answer)) for answer in answers.unique()})
    if len(invalid := answers[resolved.isna()]):
        suffix = f" Check {_format_rows(invalid.index[1:])} too." if len(invalid) > 1 else ""
        raise InputError(
            f"{origin}, row {invalid.index[0]}: {describe_unknown_group(invalid.iloc[0], groups)}{suffix}",
            code="unknown_group",
            value=invalid.iloc[0],
        )
    return resolved


def infer_groups(answers: TextColumn, origin: str) -> tuple[str, ...]:
    """Return the groups in `answers`, each in its most frequent spelling. A likely typo raises InputError."""
    spellings: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for answer, count in sorted(Counter(answers).items(), key=lambda item: (-item[1], item[0].swapcase())):
        counts[spellings.setdefault(normalize_name(answer), answer)] += count
    groups = validate_groups(sorted(counts, key=normalize_name))
    for group in groups:
        location = f"{origin}, row {(answers == group).idxmax()}"
        if normalize_name(group) in _MISSING_VALUE_SPELLINGS:
            raise InputError(
                f"{location}: {group!r} may be a missing value. Empty such cells or, if it is a group, "
                "name all the groups with `groups`.",
                code="ambiguous_missing_value",
                value=group,
            )
        candidates = [other for other in groups if other != group and counts[other] >= counts[group]]
        closest = find_closest_name(group, [*candidates, CANNOT_TELL], min_similarity=_TYPO_SIMILARITY)
        if closest and not _is_deliberate_variant(normalize_name(group), normalize_name(closest)):
            raise InputError(
                f"{location}: {group!r} looks like a typo for {closest!r}. "
                "Correct it or, if both are groups, name all the groups with `groups`.",
                code="group_typo",
                value=group,
            )
    return groups


def _is_deliberate_variant(name: str, other: str) -> bool:
    """Recognize pairs that differ by a prefix or an index, such as male and female, or tier 1 and tier 2."""
    shorter, longer = sorted([name, other], key=len)
    is_prefixed = longer.endswith(shorter) and len(longer) - len(shorter) >= 2
    return is_prefixed or (name[:-1] == other[:-1] and (name[-1].isdigit() or not name[-2].isalpha()))


def _read_answers(answers: Answers, reading: Mapping[str, str] | None) -> pd.DataFrame:
    if isinstance(answers, pd.Series) and answers.index.name is None and answers.index.dtype.kind in "iu":
        # A sheet's column is indexed by row numbers, which may coincide with other accounts' ids.
        raise InputError(
            "The index of these answers may be row numbers. Pass the whole sheet or, if the index holds ids, "
            'answers.rename_axis("id").',
            code="ambiguous_index",
            parameter="answers",
        )
    if isinstance(answers, Mapping | pd.Series):
        answers = pd.DataFrame(list(answers.items()), columns=["id", "group"], dtype=object)
    return read_account_table(answers, reading)


def _index_by_serial(serials: pd.Series[int], groups: pd.Series[str], origin: str) -> dict[int, str]:
    first_answers: dict[int, tuple[object, str]] = {}
    for row, serial, group in zip(serials.index, serials.tolist(), groups, strict=True):
        if serial >= 0 and first_answers.setdefault(serial, (row, group))[1] != group:
            first_row, first_group = first_answers[serial]
            raise InputError(
                f"{origin}, rows {first_row} and {row} give one account two answers, "
                f"{first_group!r} and {group!r}.",
                code="conflicting_answers",
            )
    return {serial: group for serial, (_, group) in first_answers.items()}


def _describe_gaps(summary: LabelSummary, table: pd.DataFrame, ids: Sequence[str]) -> Caveat:
    row_by_name: dict[str, int] = {}
    for role in ("id", "key"):
        if column := match_column(table.columns, role, get_table_options(table)):
            row_by_name |= dict(zip(table[column], table.index, strict=True))
    gap_ids = [ids[serial] for serial in summary.gaps]
    rows = [row_by_name.get(compute_sheet_key(gap_id), row_by_name.get(gap_id)) for gap_id in gap_ids]
    location = f"ids {format_names(gap_ids, _MAX_LISTED_ROWS)}" if None in rows else _format_rows(rows)
    return Caveat(
        "gaps",
        f"Drawn accounts were skipped ({location}). Answers after a gap only train the classifier, so "
        f"{summary.usable:,} of {summary.answered:,} count in full. Answer the skipped accounts, if "
        f"necessary with {CANNOT_TELL!r}, and import again.",
    )


def _describe_skipped_rows(serials: pd.Series[int]) -> Iterator[Caveat]:
    for sentinel, (code, template) in _SKIPPED_ROW_WARNINGS.items():
        if len(rows := serials.index[serials == sentinel]):
            yield Caveat(code, template.format(_format_rows(rows)))


def _describe_undrawn(undrawn_count: int, unlabelled_count: int, visited_count: int) -> Caveat:
    message = (
        f"Answers for accounts that were never drawn ({undrawn_count:,} here) only train the classifier. "
        "Use `Study.draw_labels()` for answers that correct it"
    )
    if 2 * unlabelled_count < visited_count:
        remainder = format_count(unlabelled_count, "visited account")
        message += f", or label the remaining {remainder}, which needs no draw"
    return Caveat("never_drawn", message + ".")


def _format_rows(rows: Collection[object]) -> str:
    return ("row " if len(rows) == 1 else "rows ") + format_names(rows, _MAX_LISTED_ROWS).replace("'", "")
