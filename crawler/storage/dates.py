"""Columns that follow from the time at which each profile was fetched."""

from collections.abc import Callable, Container

import numpy as np
import pandas as pd

from adjustedwalk.estimation.arrays import Floats

_CREATED, _FETCHED, _AGE = "created", "fetched", "age_days"


def list_date_columns(fields: Container[str], fetch_times: Floats) -> list[str]:
    """Return the names that `compute_date_column` accepts for this study, and that no profile field has."""
    names = [] if np.isnan(fetch_times).all() else [_FETCHED, *[_AGE] * (_CREATED in fields)]
    return [name for name in names if name not in fields]


def compute_date_column(name: str, get_column: Callable[[str], pd.Series], fetch_times: Floats) -> pd.Series:
    """Return the fetch time in ISO 8601, or the whole days from the account's creation to that time."""
    fetched = pd.Series(pd.to_datetime(fetch_times, unit="s", utc=True), name=name)
    if name == _FETCHED:
        return fetched.dt.strftime("%Y-%m-%dT%H:%M:%SZ").astype("str")
    created = pd.to_datetime(get_column(_CREATED).astype("str"), format="ISO8601", errors="coerce", utc=True)
    return (fetched - created).dt.days.clip(lower=0).astype(float).rename(name)


def describe_collection_dates(fetch_times: Floats) -> str | None:
    """Return "on DATE" or "from DATE to DATE", in UTC, or None if no time is known."""
    if np.isnan(fetch_times).all():
        return None
    first, last = (
        np.datetime64(int(pick(fetch_times)), "s").astype("M8[D]") for pick in (np.nanmin, np.nanmax)
    )
    return f"on {first}" if first == last else f"from {first} to {last}"


def add_date_columns(profiles: pd.DataFrame, fetch_times: Floats) -> pd.DataFrame:
    """Return `profiles` with every column of `list_date_columns`."""
    names = list_date_columns(profiles, fetch_times)
    return profiles.assign(
        **{name: compute_date_column(name, profiles.__getitem__, fetch_times) for name in names}
    )
