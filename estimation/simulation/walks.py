"""Simulate walk studies over a grid of settings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import pandas as pd

from ..errors import InputError, NotEnoughDataError
from ..graphs.network import Network
from ..graphs.synthetic import generate_network
from ..groups.estimate import METHODS
from ..results import JSON_FORMAT
from .population import SimulatedPopulation
from .runner import check_integer_range, run_trials, summarize_runs
from .scenario import DESIGNS, UNIFORM, WALK, Scenario

SETTINGS = ["sampler", "accounts", "steps", "labels", "error"]
MAX_RUNS = 1_000_000


@dataclass(frozen=True, eq=False)
class WalkSimulation:
    """The errors of simulated studies: the result of `simulate_walk`."""

    summary: pd.DataFrame
    """A row for each setting, method and quantity: bias, SD, RMSE, NRMSE and coverage. Columns that end
    in `_se` are Monte Carlo errors. `answered` and `intervals` are the fractions of runs that gave one."""
    estimates: pd.DataFrame
    """Every estimate of every run, beside its truth."""
    runs: int
    seed: int

    def to_frame(self) -> pd.DataFrame:
        """Return `summary`."""
        return self.summary

    def to_dict(self) -> dict[str, Any]:
        """Return the versioned JSON form."""
        rows = self.summary.astype(object).where(self.summary.notna(), None).to_dict("records")
        return {"format": JSON_FORMAT, "runs": self.runs, "seed": self.seed, "results": rows}

    def select(self, **filters: object) -> WalkSimulation:
        """Return the rows with these values, such as `select(sampler="walk", error=[0, 0.2])`."""

        def filter_rows(table: pd.DataFrame) -> pd.DataFrame:
            for name, values in filters.items():
                table = table[table[name].isin(_to_list(values))]
            return table

        return replace(self, summary=filter_rows(self.summary), estimates=filter_rows(self.estimates))

    def of_group(self, group: str | None = None) -> WalkSimulation:
        """Return the quantities of `group` (by default the smallest), and those of no group."""
        shares = self.summary[self.summary["quantity"] == "share"].groupby("group")["truth"].mean()
        group = str(shares.idxmin()) if group is None else group
        if group not in shares.index:
            raise InputError(
                f"There is no group {group!r}. The groups are: {', '.join(shares.index)}.",
                code="unknown_group",
                value=group,
            )

        def filter_rows(table: pd.DataFrame) -> pd.DataFrame:
            return table[table[["group", "other"]].astype(object).fillna(group).eq(group).all(axis="columns")]

        return replace(self, summary=filter_rows(self.summary), estimates=filter_rows(self.estimates))

    @property
    def varied(self) -> list[str]:
        """The settings that take more than one value."""
        return [name for name in SETTINGS if self.summary[name].nunique(dropna=False) > 1]

    def _repr_html_(self) -> str:
        table = self.summary.dropna(axis="columns", how="all")
        return table.to_html(index=False, na_rep="", float_format="{:.3g}".format)


def simulate_walk(
    network: Network | Sequence[Network] | None = None,
    *,
    group: str = "group",
    accounts: int | Iterable[int] | None = None,
    steps: int | Iterable[int] | None = None,
    labels: int | Iterable[int] = 400,
    error: float | Iterable[float] | None = None,
    sampler: str | Iterable[str] = WALK,
    method: str | Iterable[str] = METHODS,
    backtrack: bool = False,
    resample: bool = False,
    runs: int = 200,
    seed: int = 0,
    jobs: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> WalkSimulation:
    """Repeat a whole study (crawl, draw, classifier, estimator) and compare it with the truth in `group`.

    Several values of `accounts` or `steps`, `labels`, `error` or `sampler` run every combination with the
    same seeds. A simulated crawl has one chain, exact lists and no closed accounts.

    Args:
        network: The runs alternate among several. None generates the network of Berry et al. (2018).
        group: The column of true groups. Every account needs one of 2 to 50 groups.
        accounts: The crawl budget, 2,000 unless `steps` is given instead.
        steps: The budget in steps, at most 10 million.
        labels: The number of labels. With 0 and `error`, "matrix" gets the true confusion matrix.
        error: A simulated misclassification rate. None trains the default classifier on the profiles.
        sampler: "uniform" is compared with the whole network, and "walk" with its largest component. So are
            "node", "edge" and "snowball" (uniform accounts, uniform ties and breadth-first search), which
            require `error`, are unweighted and have no intervals.
        method: The methods of `Study.estimate` to compare.
        backtrack: Use a simple random walk instead of a non-backtracking one.
        resample: With `error`, add the method "resampled": an importance resample with weights 1 / degree.
        runs: The runs of each combination, at most a million.
        seed: The random seed.
        jobs: joblib's `n_jobs`. The active joblib backend, such as dask, runs the batches.
        progress: Receives each increment of the finished fraction.

    Raises:
        InputError: A setting is invalid for the network.
        NotEnoughDataError: No run of some combination gave an estimate.
    """
    if accounts is not None and steps is not None:
        raise InputError(
            "Pass the budget as `accounts` or `steps`, not both.",
            code="conflicting_arguments",
            parameter="steps",
        )
    accounts = 2000 if accounts is None and steps is None else accounts
    scenarios = [
        Scenario(
            sampler=name,
            accounts=account_count,
            steps=step_count,
            labels=label_count if name in DESIGNS else 0,
            error=rate,
            methods=tuple(_to_list(method)),
            backtrack=backtrack,
            resample=resample,
        )
        for name, account_count, step_count, label_count, rate in product(
            _to_list(sampler), _to_list(accounts), _to_list(steps), _to_list(labels), _to_list(error)
        )
    ]
    networks = _to_list(generate_network(seed=seed) if network is None else network)
    return run_scenarios(scenarios, networks, group=group, runs=runs, seed=seed, jobs=jobs, progress=progress)


def run_scenarios(
    scenarios: Sequence[Scenario],
    networks: Sequence[Network],
    *,
    group: str,
    runs: int,
    seed: int,
    jobs: int | None,
    progress: Callable[[float], object] | None,
) -> WalkSimulation:
    """Run each scenario with common random numbers, which reduce the variance of their differences."""
    check_integer_range("runs", runs, 2, MAX_RUNS)
    if not scenarios or not networks:
        raise InputError(
            "A simulation needs at least one network, and one value for each setting.", code="empty_grid"
        )
    scenarios = list(dict.fromkeys(scenarios))
    needs_profiles = any(scenario.error is None for scenario in scenarios)
    populations = {
        whole: [
            SimulatedPopulation(each, group, with_profiles=needs_profiles, whole=whole) for each in networks
        ]
        for whole in {scenario.sampler == UNIFORM for scenario in scenarios}
    }
    for scenario in scenarios:
        for population in populations[scenario.sampler == UNIFORM]:
            scenario.validate(population)

    def report_progress(finished_count: int) -> None:
        if progress:
            progress(finished_count / (runs * len(scenarios)))

    summaries, estimates = [], []
    for scenario in scenarios:
        table = run_trials(
            scenario,
            populations[scenario.sampler == UNIFORM],
            runs,
            seed=seed,
            jobs=jobs,
            progress=report_progress,
        )
        if table.empty:
            raise NotEnoughDataError(
                "No run gave an estimate. Increase `accounts`, `steps` or `labels`, or decrease `error`.",
                code="no_estimates",
            )
        summaries.append(_prepend_settings(scenario, summarize_runs(table, runs)))
        estimates.append(_prepend_settings(scenario, table))
    return WalkSimulation(
        pd.concat(summaries, ignore_index=True), pd.concat(estimates, ignore_index=True), runs, seed
    )


def _prepend_settings(scenario: Scenario, table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**{name: getattr(scenario, name) for name in SETTINGS})[[*SETTINGS, *table.columns]]


def _to_list(values: object) -> list[Any]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(dict.fromkeys(values))
    return [values]
