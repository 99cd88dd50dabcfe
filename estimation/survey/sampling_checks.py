"""Checks of the assumption that the sample is random given the formula's terms.

A column outside the formula can bias a total only if it predicts both selection and the residuals.
If it predicts both, the survey is refused. If only selection is significant, the variance includes
the bias that the sample cannot exclude.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc, stdtr

from ..arrays import Bools, Floats, Ints
from ..errors import InputError, NotEnoughDataError
from ..regression.least_squares import find_independent_columns
from ..regression.model_frame import ModelFrame, coerce_numbers
from ..results import Caveat
from .population import SurveyPopulation

_SELECTION_SIGNIFICANCE = 1e-3
_RESIDUAL_SIGNIFICANCE = 5e-3
_QUANTILE_COUNT = 5
_MAX_NONRESPONSE_STATUSES = 5
WEIGHT_NAME_PATTERN = re.compile(
    r"weight|wgt|wt|prob|gewicht|poids|pes[oi]|pond|^(?:p?w|pi|pik)$", re.IGNORECASE
)


def check_cluster_variance(population: SurveyPopulation) -> None:
    """Refuse a level that has unsampled clusters, but no degrees of freedom between the sampled ones."""
    for name, units in population.levels:
        sampled_count = len(np.unique(units[population.sample]))
        if sampled_count <= units.max() and population.compute_group_moments(units).is_confounded:
            raise NotEnoughDataError(
                f"The formula's terms and domains fit each of the {sampled_count:,} sampled units of "
                f"{name!r} exactly, as with one cluster per stratum, so the variance between clusters "
                "cannot be estimated. Merge strata until they have two sampled clusters each or, for a "
                f"conservative design-based interval, replace `levels` with `clusters={[name]}` and the "
                "sample's `weights`, and drop the strata from the formula.",
                code="single_cluster_per_stratum",
                parameter="levels",
                value=name,
            )


def check_selection(
    population: SurveyPopulation, frame: ModelFrame, response: Floats, used_columns: Collection[str | None]
) -> tuple[SurveyPopulation, list[Caveat]]:
    """Test every column outside `used_columns` as a stratum, a cluster or a sampling weight.

    Returns:
        The population with the variance components of unequal selection, and warnings.

    Raises:
        InputError: A column predicts both selection and the response.
    """
    columns = [(str(name), column) for name, column in frame.table.items() if name not in used_columns]
    if not columns:
        return population, []
    centered = population.add_terms(np.ones((population.size, 1)), ("Intercept",))
    residuals, selection = centered.compute_residuals(response), _SelectionTest(centered)
    suspects: list[str] = []
    for name, column in columns:
        if (weights := _parse_weights(name, column, population)) is not None:
            is_probability = coerce_numbers(column.iloc[population.sample]).max() <= 1
            # DuMouchel and Duncan (1983): compare the weighted and unweighted estimates.
            terms = centered.compute_residuals(weights) * residuals / weights.sum()
            if not np.abs(terms).sum() > 1e-9 * np.abs(residuals).mean():
                continue
            if 2 * stdtr(len(terms) - 1, -abs(terms.sum()) / np.linalg.norm(terms)) < _RESIDUAL_SIGNIFICANCE:
                raise InputError(
                    f"{name!r} holds unequal sampling weights that are related to the response, so the "
                    "estimate would be biased. Pass "
                    f"{'their reciprocals as `weights`' if is_probability else f'`weights={name!r}`'}, with "
                    "any `strata` and `clusters`, or add the columns that determine them to the formula.",
                    code="unequal_sampling_rates",
                    parameter="formula",
                    value=name,
                )
            population = replace(population, mean_bias=max(population.mean_bias, abs(terms.sum())))
            suspects.append(name)
            continue
        for groups in _iterate_groupings(column, population.unsampled[:, 0] == 1):
            if selection.compute_p_value(groups) > _SELECTION_SIGNIFICANCE / len(columns):
                continue
            if (p_value := _test_residual_means(centered, groups, residuals)) is None:
                continue
            if p_value < _RESIDUAL_SIGNIFICANCE:
                raise InputError(
                    f"The sampling rate and the response both depend on {name!r}, which the formula omits, "
                    f"so the estimate would be biased. Pass `strata={name!r}` or `clusters={[name]}` for a "
                    "design-based estimate. To model it, add it to the formula or, for clusters, pass "
                    f"`levels={[name]}`. If it is an answer, leave it empty for nonrespondents.",
                    code="unequal_sampling_rates",
                    parameter="formula",
                    value=name,
                )
            population = replace(population, omitted_groups=(*population.omitted_groups, groups))
            suspects.append(name)
            break
    message = (
        f"The sampling rate varies with {', '.join(map(repr, suspects))}, and the intervals are wider to "
        "allow for it. For narrower ones, pass `weights`, `strata` and `clusters`, or add the strata to "
        "the formula and the clusters to `levels`."
    )
    return population, [Caveat("unequal_sampling_rates", message)] if suspects else []


class _SelectionTest:
    """Pearson's test of response counts by group, against a linear probability model of the design."""

    def __init__(self, population: SurveyPopulation) -> None:
        sampled = 1 - population.unsampled[:, 0]
        basis = np.linalg.qr(population.design)[0]
        self._residuals = sampled - basis @ (basis.T @ sampled)
        self._variances = np.square(self._residuals).mean() * np.ones(population.size)
        if population.design.shape[1] > 1:
            rates = np.clip(sampled - self._residuals, sampled.mean() / 4, (3 + sampled.mean()) / 4)
            self._variances = rates * (1 - rates)
        # Rao and Scott's first-order correction for the clusters that are declared.
        cluster_variances = [
            np.square(np.bincount(units, self._residuals)).sum() for _, units in population.levels
        ]
        self._variances *= max(max(cluster_variances, default=0) / self._variances.sum(), 1)

    def compute_p_value(self, groups: Ints) -> float:
        variances = np.bincount(groups, self._variances)
        statistic = (np.bincount(groups, self._residuals) ** 2 / variances).sum()
        # Small expected counts inflate the statistic's variance; match a scaled chi-square to it.
        scale = 1 + (1 / variances).mean() / 2
        return float(chdtrc(len(variances) / scale, statistic / scale))


def _iterate_groupings(column: pd.Series[Any], unsampled: Bools) -> Iterator[Ints]:
    """Yield the codes of a column's repeated values, then of its quantiles if it is numeric.

    Other answers and response statuses are outcomes of selection, not causes, and yield nothing.
    """
    if column.isna().to_numpy()[unsampled].mean() > 0.5:
        return
    try:
        codes, values = pd.factorize(column, use_na_sentinel=False)
    except TypeError:
        return
    statuses = np.bincount(codes[unsampled], minlength=len(values)) > 0
    if statuses.sum() <= _MAX_NONRESPONSE_STATUSES and not statuses[codes[~unsampled]].any():
        return
    if 1 < len(values) <= len(column) / 2:
        yield codes
    if len(values) > _QUANTILE_COUNT and np.isfinite(coerce_numbers(column.iloc[:100])).mean() > 0.5:
        numbers = coerce_numbers(column)
        edges = np.quantile(numbers[np.isfinite(numbers)], np.arange(1, _QUANTILE_COUNT) / _QUANTILE_COUNT)
        yield pd.factorize(np.searchsorted(edges, numbers))[0]


def _test_residual_means(population: SurveyPopulation, groups: Ints, residuals: Floats) -> float | None:
    """Return the p-value of an F test of equal group means, or None if the sample cannot test them."""
    codes = pd.factorize(groups[population.sample])[0]
    counts = np.bincount(codes)
    data = np.column_stack([population.sample_qr[0], residuals])
    within = data - pd.DataFrame(data).groupby(codes).transform("mean").to_numpy()
    varying = within[:, :-1][:, np.linalg.norm(within[:, :-1], axis=0) > 1e-9]
    varying = varying[:, find_independent_columns(varying)]
    residual_df = len(codes) - len(counts) - varying.shape[1]
    group_df = len(codes) - len(population.terms) - residual_df
    if min(group_df, residual_df) < 1:
        return None
    errors = within[:, -1] - varying @ np.linalg.lstsq(varying, within[:, -1])[0]
    explained = max(residuals @ residuals - errors @ errors, 0)
    statistic = explained / group_df / max(errors @ errors / residual_df, 1e-12 * explained, 1e-300)
    return float(fdtrc(group_df, residual_df, statistic))


def _parse_weights(name: str, column: pd.Series[Any], population: SurveyPopulation) -> Floats | None:
    """Return the respondents' weights if `column` holds sampling weights or inclusion probabilities.

    The name alone is ambiguous (body weight), so the weights must sum to the population or sample size.
    """
    if not WEIGHT_NAME_PATTERN.search(name):
        return None
    values = coerce_numbers(column.iloc[population.sample])
    if not ((values > 1e-100) & (values < 1e100)).all():
        return None
    weights = 1 / values if values.max() <= 1 else values
    ratios = weights.sum() / np.array([population.size, len(weights)])
    return weights if (np.abs(ratios - 1) < (0.25, 0.02)).any() else None
