"""The survey simulation, and its summary with Monte Carlo errors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats
from ...errors import InputError
from ...results import JSON_FORMAT
from ..runner import check_integer_range, run_batches, split_runs
from . import published
from .networks import draw_networks
from .trial import BLUP, UNFILLED, Outcome, run_trial

NETWORKS = ("ergm", "gang")
KEYS = ["network", "truth", "predictor", "measure"]
MIN_SIZE, MAX_SIZE, MAX_SAMPLED, MAX_RUNS = 100, 20_000, 1000, 100_000
# The runs of a batch share one burn-in of the ERGM's chain.
_BATCH_SIZE = 20
# With fewer runs, the standard errors are too imprecise to compare figures by.
_MIN_COMPARABLE_RUNS = 100


@dataclass(frozen=True, kw_only=True, eq=False)
class SurveySimulation:
    """The result of `simulate_survey`."""

    cells: pd.DataFrame
    """One row for each network, true model, predictor and measure, with its `value` and Monte Carlo `se`.

    The measures are `bias`, `mse`, `length` and `coverage` of the plug-in interval, and `full_coverage`
    of the one that `survey` reports. `mse` and `length` are relative to the BLUP's, except in its own rows.
    At the sizes of Suesse and Chambers (2013) and from 100 runs, `published` is their figure, and
    `differs` marks a gap of over two standard errors.
    """
    runs: int
    size: int
    sampled: int
    seed: int

    def to_frame(self) -> pd.DataFrame:
        """Return `cells`."""
        return self.cells.copy()

    def to_dict(self) -> dict[str, Any]:
        """Return the versioned JSON form."""
        cells = self.cells.astype(object).where(self.cells.notna(), None).to_dict("records")
        return {"format": JSON_FORMAT, **vars(self), "cells": cells}


def simulate_survey(
    *,
    runs: int = 600,
    size: int = published.SIZE,
    sampled: int = published.SAMPLED,
    networks: Sequence[str] = NETWORKS,
    seed: int = 0,
    jobs: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> SurveySimulation:
    """Repeat the study of Suesse and Chambers (2013), with the estimators of `estimate_survey`.

    Each run draws a network, x from 1 to 9, standard normal errors e and a simple random sample. With W the
    average over a person's ties, the true models are y = 40 + 5x + 2Wx + e (CN), y = 40 + 5x + 0.5Wy + e (AR)
    and y = 40 + 5x + u with u = 0.5Wu + e (ND).

    | Predictor | Known ties |
    |---|---|
    | BLUP, Full network | All, with the true model. The BLUP also knows lambda |
    | SS | Those inside the sample. The rest are imputed by density |
    | SS+SR/1, SS+SR/2, no fill | The sample's. The rest are imputed by change statistics, density or not |
    | Standard | None |

    Four choices are inferred from the published results: the GWESP coefficient, density imputation for SS,
    true coefficients for SS+SR/1, and a plug-in interval that treats the imputed network and lambda as known.

    Args:
        runs: The number of populations on each of `networks`.
        size: The population size, from 100 to 20,000.
        sampled: The sample size, from 2 sqrt(size) to half of `size`, and at most 1,000.
        networks: "gang" has disjoint cliques of 10. "ergm" is `edges + gwesp(1)` with the coefficients
            logit(15 / (size - 1)) and 0.2.
        seed: The random seed.
        jobs: joblib's `n_jobs`. The result depends on neither it nor the backend.
        progress: Receives the number of runs in each finished batch.

    Raises:
        InputError: An argument is out of range.
    """
    check_integer_range("runs", runs, 2, MAX_RUNS)
    check_integer_range("size", size, MIN_SIZE, MAX_SIZE)
    # The smallest sample has 18 expected internal ties, which the SS predictors need.
    check_integer_range("sampled", sampled, round(2 * size**0.5), min(size // 2, MAX_SAMPLED))
    if not networks or not set(networks) <= set(NETWORKS):
        message = f"`networks` is {networks!r}; expected one or both of {' and '.join(NETWORKS)}."
        raise InputError(message, code="invalid_choice", parameter="networks", value=networks)
    batches = [
        (partial(_run_batch, network, size, sampled, seed), run_indices)
        for network in NETWORKS
        if network in networks
        for run_indices in split_runs(range(runs), _BATCH_SIZE)
    ]
    outcomes = pd.DataFrame(run_batches(batches, jobs, progress))
    cells = pd.DataFrame(summarize_outcomes(outcomes), columns=[*KEYS, "value", "se"])
    if (size, sampled) == (published.SIZE, published.SAMPLED) and runs >= _MIN_COMPARABLE_RUNS:
        cells = compare_with_published(cells, runs)
    return SurveySimulation(cells=cells, runs=runs, size=size, sampled=sampled, seed=seed)


def summarize_outcomes(outcomes: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """Yield the cells, from outcomes in which every predictor has the same runs in the same order."""
    for (network, truth), model_rows in outcomes.groupby(["network", "truth"], sort=False):
        blup = model_rows[model_rows["predictor"] == BLUP]
        for predictor, rows in model_rows.groupby("predictor", sort=False):
            error, margin = rows["error"].to_numpy(), rows["margin"].to_numpy()
            relative = predictor != BLUP
            measures = {
                "bias": _estimate_ratio(error, 1),
                "mse": _estimate_ratio(error**2, blup["error"].to_numpy() ** 2 if relative else 1),
                "length": _estimate_ratio(margin, blup["margin"].to_numpy() if relative else 0.5),
                "coverage": _estimate_ratio(1.0 * (np.abs(error) <= margin), 1),
                "full_coverage": _estimate_ratio(1.0 * (np.abs(error) <= rows["full_margin"].to_numpy()), 1),
            }
            if predictor == UNFILLED:
                del measures["length"], measures["coverage"]
            for measure, figures in measures.items():
                yield network, truth, predictor, measure, *figures


def _estimate_ratio(numerator: Floats, denominator: Floats | float) -> tuple[float, float]:
    """Return the ratio of two means over the same runs, and its standard error by the delta method."""
    ratio = float(numerator.mean() / np.mean(denominator))
    return ratio, float(
        (numerator - ratio * denominator).std(ddof=1) / np.mean(denominator) / np.sqrt(len(numerator))
    )


def compare_with_published(cells: pd.DataFrame, runs: int) -> pd.DataFrame:
    """Add each cell's published figure, and whether the difference is significant."""
    cells = cells.merge(published.load_published_figures(), how="left", on=KEYS)
    # The published runs are assumed to have our variance, or for a coverage the binomial variance.
    binomial = np.sqrt(
        cells["published"].where(cells["measure"] == "coverage").pipe(lambda p: p * (1 - p)) / runs
    )
    error = binomial.fillna(cells["se"]) * np.sqrt(1 + runs / published.RUNS)
    rounding = np.where(
        cells["measure"] == "coverage", 0.0005, np.where(cells["published"] > 100, 0.5, 0.005)
    )
    return cells.assign(differs=(cells["value"] - cells["published"]).abs() > 2 * error + rounding)


def _run_batch(network: str, size: int, sampled: int, seed: int, run_indices: range) -> Iterator[Outcome]:
    rng = np.random.default_rng([seed, NETWORKS.index(network), run_indices.start])
    for ties in draw_networks(network, size, len(run_indices), rng):
        yield from run_trial(network, ties, sampled, rng)
