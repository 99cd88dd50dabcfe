"""Detection of numeric missing-value codes, such as -99, and of variant spellings, such as NORTH."""

import unicodedata

import numpy as np
import pandas as pd

from .arrays import Floats

R_INTEGER_NA = -(2**31)
_LONG_CODES = [
    int(stem * length + last) for length in range(1, 9) for stem, last in ("77", "88", "97", "98", "99")
]
_CODES = [
    R_INTEGER_NA,
    9,
    -1,
    -7,
    -8,
    -9,
    2**31 - 1,
    -(2**15),
    -999.9,
    999.9,
    *_LONG_CODES,
    *(-code for code in _LONG_CODES),
]
_MIN_VALID_COUNT = 10
_MIN_REPEAT_COUNT = 3
_MIN_GAP_TO_RANGE = 4
_MIN_LEVEL_LIMIT = 20
"""A column is categorical if it has at most this many distinct values, or half as many as cells."""


def find_missing_codes(values: Floats) -> tuple[list[float], str]:
    """Return the conventional codes that lie apart from the other `values`, and the others' range."""
    is_code = np.isin(values, _CODES)
    valid = values[~is_code & ~np.isnan(values)]
    if len(valid) < _MIN_VALID_COUNT or (minimum := float(valid.min())) == (maximum := float(valid.max())):
        return [], ""
    candidates = zip(*np.unique(values[is_code], return_counts=True), strict=True)
    codes = [float(code) for code, count in candidates if _is_isolated(code, count, minimum, maximum)]
    return codes, f"{minimum:.12g} to {maximum:.12g}"


def _is_isolated(code: float, count: int, minimum: float, maximum: float) -> bool:
    gap, value_range = max(minimum - code, code - maximum), maximum - minimum
    is_repeated = count >= _MIN_REPEAT_COUNT
    if code < 0 <= minimum:
        return code < -9 or gap > value_range or (is_repeated and gap >= 2)
    if code == 9:  # Common as a count, so it must repeat beyond the end of a rating scale.
        return is_repeated and maximum <= 7 and maximum % 1 == 0
    return gap > value_range * (1 if is_repeated else _MIN_GAP_TO_RANGE)


def merge_spellings(column: pd.Series[str]) -> pd.Series[str]:
    """Replace values that differ only in case, width, spacing or a final period with the most frequent.

    A column of mostly distinct values is returned unchanged.
    """
    counts = column.value_counts()
    if len(counts) > max(_MIN_LEVEL_LIMIT, counts.sum() / 2):
        return column
    spelling_by_key: dict[str, str] = {}
    # Ties go to the lowercase spelling, so the result does not depend on row order.
    spellings = counts.sort_index(ascending=False).sort_values(ascending=False, kind="stable").index.tolist()
    replacements = {value: spelling_by_key.setdefault(_normalize(value), value) for value in spellings}
    return column if len(spelling_by_key) == len(counts) else column.map(replacements).astype("str")


def _normalize(value: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", value).casefold().removesuffix(".").split())
