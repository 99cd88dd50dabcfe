"""One run: a population under each true model, one sample, and every predictor of its total."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from ...arrays import Floats
from ...survey.ergm_fills import change_statistic_fill
from ...survey.imputation.edge_imputation import impute_by_density
from ...survey.models import fit_model
from ...survey.population import SurveyPopulation
from ...survey.ties import KnownTies
from .networks import ERGM_TERMS, compute_ergm_coefficients

MODELS = ("cn", "ar", "nd")
BLUP = "BLUP"
UNFILLED = "CN SS+SR, no fill"
"""What `survey --model cn` does with the sampled rows unless a fill is named. It has no published figure."""
INTERCEPT, SLOPE, CONTEXT_SLOPE, STRENGTH = 40, 5, 2, 0.5
# STRENGTH to this power is below rounding error.
_SERIES_TERMS = 55


class Outcome(NamedTuple):
    network: str
    truth: str
    predictor: str
    error: float
    margin: float
    """Half the plug-in interval, which treats the imputed network and lambda as known."""
    full_margin: float
    """Half the interval that `survey` reports."""


def run_trial(kind: str, ties: sparse.csr_array, sampled: int, rng: np.random.Generator) -> Iterator[Outcome]:
    size = ties.shape[0]
    x = rng.integers(1, 10, size).astype(float)
    sample = np.sort(rng.choice(size, sampled, replace=False))
    known = KnownTies(ties=ties, sampled=np.isin(np.arange(size), sample))
    # Each population caches its network computations across responses and models.
    full = SurveyPopulation(design=np.column_stack([np.ones(size), x]), sample=sample, known=known)
    sample_ties, sample_rows = known.restrict_to("ss"), known.restrict_to("ss+sr")
    partial = {"SS": replace(full, known=sample_ties, fill=impute_by_density(sample_ties))}
    if kind == "ergm":
        fill = change_statistic_fill(
            sample_rows, terms=ERGM_TERMS, coefficients=compute_ergm_coefficients(size)
        )
        partial["SS+SR/1"] = replace(full, known=sample_rows, fill=fill)
    partial["SS+SR/2"] = replace(full, known=sample_rows, fill=impute_by_density(sample_rows))
    unfilled = replace(full, known=sample_rows)

    for truth, y in zip(MODELS, _simulate_responses(full, x, rng.normal(size=size)), strict=True):
        fits = {
            BLUP: fit_model(truth, full, y[sample], strength=STRENGTH),
            "Full network": fit_model(truth, full, y[sample]),
            **{
                f"{model.upper()} {name}": fit_model(model, population, y[sample])
                for model in MODELS
                for name, population in partial.items()
            },
            "Standard": fit_model("standard", full, y[sample]),
            UNFILLED: fit_model("cn", unfilled, y[sample]),
        }
        for predictor, fit in fits.items():
            margin = ndtri(0.975) * np.sqrt(fit.plug_in_variances[0])
            yield Outcome(kind, truth, predictor, fit.totals[0] - y.sum(), margin, fit.compute_margins()[0])


def _simulate_responses(
    population: SurveyPopulation, x: Floats, errors: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the responses under CN, AR and ND, with the same errors."""
    averaging, mean = population.ties.averaging, INTERCEPT + SLOPE * x
    propagated = initial = np.column_stack([mean, errors])
    for _ in range(_SERIES_TERMS):
        propagated = initial + STRENGTH * (averaging @ propagated)
    return mean + CONTEXT_SLOPE * (averaging @ x) + errors, propagated.sum(axis=1), mean + propagated[:, 1]
