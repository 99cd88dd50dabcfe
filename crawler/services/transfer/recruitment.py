"""Detection of recruitment tables (respondent-driven or snowball samples) passed as random walks."""

import re

import pandas as pd

from adjustedwalk.estimation.errors import InputError

from ...io.columns import get_table_origin

_RECRUITER_NAME_PATTERN = re.compile("recruit|refer|invit|parent|nominat", re.IGNORECASE)
COUPON_NAME_PATTERN = re.compile("coupon|voucher", re.IGNORECASE)


def check_not_recruitment(table: pd.DataFrame, ids: pd.Series[str]) -> None:
    """Raise `InputError` if a column of `table` links each row to a recruiter other than an adjacent row.

    Consecutive rows of such a table are not neighbours, so reading it as a walk would invent ties.
    `ids` holds the id of each row of `table`, in step order.
    """
    # A recruitment table has one row per person, apart from occasional duplicates.
    if ids.duplicated().mean() > 0.05:
        return
    coupon_names = [name for name in table if COUPON_NAME_PATTERN.search(str(name))]
    for name, column in table.items():
        is_coupon = name in coupon_names and len(coupon_names) > 1
        if is_coupon or _is_recruiter_column(str(name), column.str.removesuffix(".0"), ids):
            raise InputError(
                f"{get_table_origin(table)} is a recruitment table, not a random walk: {name!r} links rows "
                "to their recruiters, so consecutive rows are not neighbours. To import a respondent-driven "
                "sample, set `recruiter` to the column with each recruiter's id or each redeemed coupon.",
                code="recruitment_table",
                parameter="steps",
                value=name,
            )


def _is_recruiter_column(name: str, values: pd.Series[str], ids: pd.Series[str]) -> bool:
    is_link = values.isin(ids) & (values != ids)
    if is_link.mean() < 0.25:
        return False
    links, has_recruiter_name = values[is_link], _RECRUITER_NAME_PATTERN.search(name) is not None
    # A walk may record its previous or next account, or the start of its chain.
    is_adjacent = any((links == ids.shift(offset)[is_link]).all() for offset in (1, -1))
    if is_adjacent or links.nunique() < len(links) / 10:
        return False
    if has_recruiter_name or not links.str.isdecimal().all():
        return True
    # A count can equal a numeric id by chance, but would not always refer to an earlier row.
    row_index = pd.Series(range(len(ids)), index=ids.index)
    recruiter_index = links.map(row_index.groupby(ids).min())
    return len(links) >= 20 and bool((recruiter_index < row_index[is_link]).all())
