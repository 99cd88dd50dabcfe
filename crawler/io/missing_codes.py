"""Detects numeric missing-value codes, such as -99 and 999."""

import pandas as pd

from adjustedwalk.estimation.cleaning import R_INTEGER_NA, find_missing_codes

from .options import ReadContext, ReadOptions, format_reading


def mask_missing_codes(values: pd.Series[float], name: str, options: ReadOptions) -> pd.Series[float]:
    """Replace R's integer NA and the codes in the `missing` option with NaN."""
    entries = [entry.rpartition(":") for entry in (options.missing or "none").split(",") if entry != "none"]
    codes = [float(code) for column, _, code in entries if column.casefold() in ("", name.casefold())]
    return values.mask(values.isin([R_INTEGER_NA, *codes]))


def check_missing_codes(values: pd.Series[float], name: str, context: ReadContext) -> None:
    """Raise InputError if a conventional missing-value code lies apart from the column's other values."""
    stated = context.options.missing.split(",") if context.options.missing else []
    codes, valid_range = find_missing_codes(values.to_numpy(dtype=float))
    if codes and "none" not in stated:
        entries = ",".join([*stated, *(f"{name}:{code:.12g}" for code in codes)])
        raise context.make_error(
            "missing_value_code",
            f"{codes[0]:.12g} in {name!r} looks like a missing-value code: the other values range from "
            f"{valid_range}",
            f"Pass {format_reading(missing=entries)} to treat it as missing, or "
            f"{format_reading(missing=','.join([*stated, 'none']))} to keep it.",
            row=(values == codes[0]).idxmax(),
        )
