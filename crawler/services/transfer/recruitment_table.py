"""Parsing of a recruitment table: who recruited whom, by id or by coupon, and the reported degrees."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from adjustedwalk.estimation.arrays import Bools, Floats, Ints
from adjustedwalk.estimation.designs.respondent_driven.forest import SEED
from adjustedwalk.estimation.messages import format_count
from adjustedwalk.estimation.results import Caveat

from ...io.columns import (
    find_column,
    format_names,
    get_table_context,
    parse_id_column,
    reject_invalid_rows,
    require_column,
)
from ...io.missing_codes import check_missing_codes
from ...io.numbers import MISSING_MARKERS, parse_numeric_column
from .recruitment import COUPON_NAME_PATTERN
from .step_table import MAX_INT32, resolve_column

_SEED_MARKERS = ("seed", "0", "-1")
_DEGREE_NAMES = ("network.size", "degree", "deg")
_MAX_LISTED_ROWS = 5


class RecruitmentTable:
    """The validated structure of a `read_table` result. Arrays are by row position.

    Attributes:
        recruiters: The position of each respondent's recruiter, or SEED.
        degrees: NaN where the cell is empty or 0.
        used_names: The columns that hold these.

    Raises:
        InputError: A column is missing, a cell is invalid, or the links are ambiguous or form a cycle.
    """

    def __init__(
        self, table: pd.DataFrame, recruiter: str, coupons: Sequence[str] | None, degree: str | None
    ) -> None:
        self._table, self._context = table, get_table_context(table)
        self.warnings: list[Caveat] = []
        if table.empty:
            raise self._context.make_error("empty_table", "has no respondents")
        recruiter = resolve_column(table, "recruiter", recruiter)
        coupons = self._resolve_coupon_columns(recruiter, coupons)
        id_name = find_column(table, "id") if coupons else require_column(table, "id")
        degree = self._resolve_degree_column(degree)
        self.used_names = [recruiter, *coupons, degree, *filter(None, [id_name])]
        self.ids = self._parse_ids(id_name)
        self.recruiters = self._link_recruiters(recruiter, coupons)
        self._check_cycles()
        self.degrees = self._parse_degrees(degree)

    def add_warning(self, code: str, is_affected: Bools, rule: str) -> None:
        """Record that `rule` applied to the rows where `is_affected` is true, if any."""
        if len(rows := self._table.index[is_affected]):
            self.warnings.append(Caveat(code, f"{self._context.origin}, {_format_rows(rows)}: {rule}"))

    def _resolve_coupon_columns(self, recruiter: str, names: Sequence[str] | None) -> list[str]:
        if names is not None:
            return [resolve_column(self._table, "coupons", name) for name in names]
        return [
            name
            for name in self._table.columns.drop(recruiter)
            if COUPON_NAME_PATTERN.search(recruiter) and COUPON_NAME_PATTERN.search(name)
            if re.search(r"\d$", name)
        ]

    def _resolve_degree_column(self, name: str | None) -> str:
        name = name or next(filter(None, (find_column(self._table, each) for each in _DEGREE_NAMES)), None)
        if name is None:
            cause = f"has no degree column among {format_names(self._table.columns)}"
            raise self._context.make_error("missing_column", cause, "Set `degree` to the network sizes.")
        return resolve_column(self._table, "degree", name)

    def _parse_ids(self, name: str | None) -> pd.Series[str]:
        if name is None:
            return pd.Series(range(1, len(self._table) + 1), self._table.index).astype("str")
        ids = parse_id_column(self._table, name)
        if (is_repeated := ids.duplicated()).any():
            row = int(ids.index[is_repeated][0])
            cause = f"the id {ids[row]!r} is also in row {(ids == ids[row]).idxmax()}"
            raise self._context.make_error("duplicate_id", cause, "Keep one row per respondent.", row=row)
        return ids

    def _parse_references(self, name: str) -> pd.Series[str]:
        """Return the ids or coupons in the column `name`, without its missing cells."""
        cells = self._table[name]
        return parse_id_column(self._table[~cells.isin(MISSING_MARKERS) | cells.isin(self.ids)], name)

    def _link_recruiters(self, name: str, coupons: Sequence[str]) -> Ints:
        references = self._parse_references(name)
        keys = pd.concat(map(self._parse_references, coupons)) if coupons else self.ids
        if coupons:
            # In a coupon column, a marker stands for a coupon that was not issued.
            keys = keys[~keys.str.casefold().isin(_SEED_MARKERS)]
        holders = keys[keys.isin(references)].rename_axis("row").rename("key").reset_index().drop_duplicates()
        if len(repeated := holders[holders.duplicated("key", keep=False)]):
            key = repeated["key"].iloc[0]
            rows = sorted(repeated["row"][repeated["key"] == key])
            cause = f"the coupon {key!r} was issued in {_format_rows(rows)}, so the recruiter is ambiguous"
            raise self._context.make_error(
                "duplicate_coupon", cause, "Keep it in one row.", row=(references == key).idxmax()
            )
        references = references.reindex(self._table.index)
        recruiters = self._table.index.get_indexer(pd.Index(references.map(holders.set_index("key")["row"])))
        is_marker = references.isna() | references.str.casefold().isin(_SEED_MARKERS)
        is_unknown = (recruiters < 0) & ~is_marker.to_numpy()
        recruiters[recruiters == np.arange(len(recruiters))] = SEED
        target = "an issued coupon" if coupons else "another respondent's id"
        if (linked_count := np.count_nonzero(recruiters != SEED)) <= is_unknown.sum():
            raise self._context.make_error(
                "unknown_recruiters",
                f"has {target} in only {linked_count:,} of the {len(recruiters):,} cells of {name!r}",
                "Set `recruiter` to the recruiters' ids, or to the redeemed coupons with `coupons`.",
            )
        self.add_warning(
            "unknown_recruiter",
            is_unknown,
            f"{name!r} is not {target} ({format_names(references[is_unknown].unique(), 3)}), so the "
            "respondent counts as a seed. Correct the cell unless that is right.",
        )
        if coupons:
            self.add_warning(
                "repeated_coupon",
                references.duplicated(keep=False).to_numpy() & (recruiters != SEED),
                "a coupon was redeemed more than once. Each of these respondents counts as a recruit of its "
                "holder. Delete any row that is a second interview of one person.",
            )
        return recruiters.astype(np.int64)

    def _check_cycles(self) -> None:
        recruits, count = np.flatnonzero(self.recruiters != SEED), len(self.recruiters)
        links = coo_array((np.ones(len(recruits)), (self.recruiters[recruits], recruits)), (count, count))
        component = connected_components(links, connection="strong")[1]
        if (in_cycle := np.bincount(component)[component] > 1).any():
            rows = self._table.index[component == component[in_cycle.argmax()]]
            cause = f"the respondents in {_format_rows(rows)} recruit each other in a cycle"
            remedy = "Correct a recruiter, or leave it empty for a seed."
            raise self._context.make_error("recruitment_cycle", cause, remedy, row=rows[0])

    def _parse_degrees(self, name: str) -> Floats:
        values = parse_numeric_column(self._table, name)
        check_missing_codes(values, name, self._context)
        is_invalid = values.notna() & ~(values.between(0, MAX_INT32) & (values % 1 == 0))
        cause = f"the degree in {name!r} is not a whole number from 0 to {MAX_INT32:,}"
        reject_invalid_rows(self._table, is_invalid, cause, code="invalid_cell")
        degrees = values.where(values > 0).to_numpy(dtype=float)
        if (is_missing := np.isnan(degrees)).mean() > 0.5:
            cause = f"has a positive {name!r} for only {format_count(int((~is_missing).sum()), 'respondent')}"
            remedy = "The weights need it for at least half. Set `degree` to the network sizes."
            raise self._context.make_error("too_few_degrees", cause, remedy)
        self.add_warning(
            "missing_degrees",
            is_missing,
            f"{name!r} is missing or 0, so the respondent has the weight of the harmonic mean degree.",
        )
        is_recruit = self.recruiters != SEED
        self.add_warning(
            "degree_exceeded",
            degrees < is_recruit + np.bincount(self.recruiters[is_recruit], minlength=len(degrees)),
            f"{name!r} is less than the respondent's recruiter and recruits together. It is used as "
            "reported. Check it, since a low degree has a large weight.",
        )
        return degrees


def _format_rows(rows: Sequence[int] | pd.Index[int]) -> str:
    return f"row{'s' * (len(rows) > 1)} {format_names(rows, _MAX_LISTED_ROWS).replace("'", '')}"
