"""Isolates, whose tie average is zero in the textbook models.

That convention makes estimates depend on the origin of a covariate, such as year of birth.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Floats
from .population import SurveyPopulation


def add_isolate_terms(population: SurveyPopulation) -> SurveyPopulation:
    """Give isolates their own intercept in the network models or, if none responded, a self-tie."""
    if population.known is None or not population.unsampled.any():
        return population
    isolated = population.ties.isolated
    if not isolated[population.sample].any():
        return (
            replace(population, self_tied=isolated)
            if isolated.any() and population.is_network_complete
            else population
        )
    if population.is_network_complete:
        return population.add_terms(isolated[:, None].astype(float), ("no ties",))
    # Unsampled isolates are unidentified, but a constant's tie average is 0 for them and 1 otherwise.
    context, names = population.contextual
    return replace(
        population,
        context=np.column_stack([context, np.ones(population.size)]),
        context_names=(*names, "Intercept"),
    )


def compute_isolate_variances(
    model: str, population: SurveyPopulation, response: Floats, strength: float
) -> Floats:
    """Return each total's squared bias if unsampled isolates have the lower mean of AR at `strength`."""
    isolated = np.zeros(population.size, dtype=bool)
    if model == "ar" and population.self_tied is not None:
        isolated = population.self_tied
    elif (
        model in ("cn", "ar")
        and not population.is_network_complete
        and population.network.degrees is not None
    ):
        # Without imputation, CN substitutes for AR at an unknown strength.
        isolated, strength = population.network.degrees == 0, 1.0
    bias = (
        0.0 if isolated[population.sample].any() else min(abs(strength * response.mean()), np.ptp(response))
    )
    return np.square(population.compute_totals(isolated * bias))
