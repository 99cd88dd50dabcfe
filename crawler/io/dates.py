"""Converts spreadsheets' date formats and serial numbers to ISO 8601 text."""

import re
from collections.abc import Iterable

import pandas as pd

from .columns import matches_all

_TIME_PATTERN = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?(?: [AaPp][Mm])?"
_DATE_PATTERN = r"(?:[0-9]{1,4}|[A-Za-z]{3,9})[-/. ](?:[0-9]{1,2}|[A-Za-z]{3,9}),?[-/. ][0-9]{1,4}"
DATE_TIME_PATTERN = rf"({_DATE_PATTERN})(?:,? ({_TIME_PATTERN}))?"
_FORMATS_BY_ORDER = {
    "day-first": ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y"),
    "month-first": ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"),
}
_UNAMBIGUOUS_FORMATS = (
    *("%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_TIME_FORMATS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
_SERIAL_EPOCH = pd.Timestamp("1899-12-30")
_SERIAL_RANGE = (10_000, 60_000)
"""From 1927 to 2064."""
_DATE_NAME_PATTERN = (
    r"(?<!to )\b(?:date|datum|fecha|dob|birthdate|birthday)\b|^(?:created|joined)(?: at| on)?$"
)


def normalize_dates(cells: pd.Series[str], order: str | None) -> pd.Series[str] | None:
    """Return `cells` as ISO 8601 text, or None unless they are dates with exactly one reading.

    `order` is "day-first" or "month-first". Without it, 01/02/2024 needs a day above 12 in the column.
    """
    if not matches_all(cells, DATE_TIME_PATTERN) or matches_all(cells, r"[0-9]{4}-.*"):
        return None
    parts = cells.str.extract(f"^{DATE_TIME_PATTERN}$")
    readings = [
        dates
        for name, formats in _FORMATS_BY_ORDER.items()
        if order in (None, name)
        and (dates := _parse_datetimes(parts[0], (*formats, *_UNAMBIGUOUS_FORMATS))) is not None
    ]
    times = _parse_datetimes(parts[1].fillna("0:00"), _TIME_FORMATS)
    if not readings or not readings[0].equals(readings[-1]) or times is None:
        return None
    return (readings[0] + (times - times.dt.normalize())).astype("str")


def is_date_name(name: str) -> bool:
    """Return whether a column name denotes a date, as start_date and JoinDate do."""
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return bool(re.search(_DATE_NAME_PATTERN, words))


def convert_date_serials(values: pd.Series[float]) -> pd.Series[str] | None:
    """Return spreadsheet serials (1900 system) as ISO 8601 text, or None if a value is out of range."""
    serials = values.dropna()
    if serials.empty or not serials.between(*_SERIAL_RANGE).all():
        return None
    offsets = pd.to_timedelta((serials * 86_400).round().astype("int64"), unit="s")
    return (offsets + _SERIAL_EPOCH).astype("str").reindex(values.index)


def _parse_datetimes(cells: pd.Series[str], formats: Iterable[str]) -> pd.Series[pd.Timestamp] | None:
    """Parse each cell with the first format that fits it. Return None if a cell fits none."""
    codes, values = pd.factorize(cells)
    parsed = pd.Series(pd.NaT, index=values, dtype="datetime64[us]")
    for date_format in formats:
        pending = parsed.index[parsed.isna()]
        parsed[pending] = pd.to_datetime(pending, format=date_format, errors="coerce")
    return None if parsed.hasnans else parsed.iloc[codes].set_axis(cells.index)
