"""The joblib runner of all simulations, and the error summary of trials on a known network."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from ..errors import InputError
from ..results import Estimate
from .population import SimulatedPopulation

type Trial = Callable[[SimulatedPopulation, int], Iterable[Estimate]]
"""Maps a population and a seed to the estimates of one simulated study."""

KEYS = ["method", "quantity", "group", "other", "column", "at"]
_NUMERIC_COLUMNS = ["truth", "value", "se", "low", "high"]
_BATCH_SIZE = 25


def check_integer_range(parameter: str, value: object, low: int, high: int) -> None:
    """Raise InputError unless `value` is an integer from `low` to `high`."""
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        message = f"`{parameter}` is {value}; expected an integer from {low:,} to {high:,}."
        raise InputError(message, code="out_of_range", parameter=parameter, value=value)


def run_batches[Row](
    batches: Sequence[tuple[Callable[[range], Iterable[Row]], range]],
    jobs: int | None,
    progress: Callable[[int], object] | None,
) -> list[Row]:
    """Call each batch's function on its run indices through joblib, and concatenate the rows in order.

    `jobs` is joblib's `n_jobs`. `progress` receives the number of runs in each finished batch.
    """
    if jobs == 0:
        message = "`jobs` is 0; expected a number of processes, or -1 for every core."
        raise InputError(message, code="out_of_range", parameter="jobs", value=jobs)
    results = Parallel(jobs, return_as="generator")(
        delayed(_run_single_threaded)(*batch) for batch in batches
    )
    rows = []
    for (_, run_indices), batch_rows in zip(batches, results, strict=True):
        rows += batch_rows
        if progress:
            progress(len(run_indices))
    return rows


def _run_single_threaded[Row](function: Callable[[range], Iterable[Row]], run_indices: range) -> list[Row]:
    # The matrices are small, so BLAS threads would only contend.
    with threadpool_limits(1):
        return list(function(run_indices))


def split_runs(run_indices: range, batch_size: int) -> list[range]:
    return [run_indices[start : start + batch_size] for start in range(0, len(run_indices), batch_size)]


def run_trials(
    trial: Trial,
    populations: Sequence[SimulatedPopulation],
    runs: int,
    *,
    seed: int = 0,
    jobs: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> pd.DataFrame:
    """Return one row for each estimate of each run, with its true value. Runs alternate among `populations`.

    A run depends only on its index and `seed`, so every joblib backend gives the same table.
    """
    batches = [
        (partial(_run_trial_batch, trial, population, seed), run_indices)
        for offset, population in enumerate(populations)
        for run_indices in split_runs(range(offset, runs, len(populations)), _BATCH_SIZE)
    ]
    rows = run_batches(batches, jobs, progress)
    table = pd.DataFrame(rows, columns=["run", *KEYS, *_NUMERIC_COLUMNS]).astype(
        dict.fromkeys(_NUMERIC_COLUMNS, float)
    )
    return table.sort_values("run", kind="stable", ignore_index=True)


def _run_trial_batch(
    trial: Trial, population: SimulatedPopulation, seed: int, run_indices: range
) -> Iterator[tuple[Any, ...]]:
    truth = {_get_key(estimate): estimate.value for estimate in population.truth}
    for run in run_indices:
        for estimate in trial(population, int(np.random.default_rng([seed, run]).integers(2**32))):
            key = _get_key(estimate)
            if truth.get(key) is not None:
                yield (
                    run,
                    estimate.method,
                    *key,
                    truth[key],
                    estimate.value,
                    estimate.se,
                    estimate.low,
                    estimate.high,
                )


def _get_key(estimate: Estimate) -> tuple[str, str | None, str | None, str | None, str | float | None]:
    return estimate.quantity, estimate.group, estimate.other, estimate.column, estimate.at


def summarize_runs(table: pd.DataFrame, runs: int) -> pd.DataFrame:
    """Return bias, SD, RMSE, NRMSE and coverage by method and quantity. `_se` marks a Monte Carlo error.

    `answered` is the fraction of runs that gave a value, and `intervals` of those that gave an interval.
    Errors are averaged over the former, and coverage over the latter.
    """
    error = table["value"] - table["truth"]
    covered = ((table["low"] <= table["truth"]) & (table["truth"] <= table["high"])).astype(float)
    width = table["high"] - table["low"]
    table = table.assign(error=error, squared=error**2, covered=covered.where(width.notna()), width=width)
    cells = table.groupby(KEYS, sort=False, dropna=False)
    truth, rmse = cells["truth"].mean(), cells["squared"].mean() ** 0.5
    rmse_se = (cells["squared"].sem() / (2 * rmse)).mask(rmse == 0, 0.0)
    scale = truth.abs().where(truth != 0)
    columns = {
        "truth": truth,
        "answered": cells["error"].count() / runs,
        "bias": cells["error"].mean(),
        "bias_se": cells["error"].sem(),
        "sd": cells["error"].std(),
        "rmse": rmse,
        "rmse_se": rmse_se,
        "nrmse": rmse / scale,
        "nrmse_se": rmse_se / scale,
        "intervals": cells["covered"].count() / runs,
        "coverage": cells["covered"].mean(),
        "coverage_se": cells["covered"].sem(),
        "width": cells["width"].mean(),
    }
    return pd.DataFrame(
        {name: column.to_numpy() for name, column in columns.items()}, truth.index
    ).reset_index()
