"""The variance that imputed ties add to a total."""

import numpy as np
from scipy.sparse import csr_array

from ...arrays import Floats
from ..population import SurveyPopulation
from ..ties import EdgeImputation, TieMatrix


def compute_imputation_variances(population: SurveyPopulation, influence: Floats, values: Floats) -> Floats:
    """Return the variance of `influence' W values` over the unobserved ties, per column of `influence`."""
    known, imputation = population.network, population.fill
    # Under `ss` the sampled rows are imputed too, so the residuals already include this error.
    if imputation is None or known.extent != "ss+sr":
        return np.zeros(influence.shape[1])
    averages = population.ties.averaging @ values

    def compute_change(other: TieMatrix) -> Floats:
        return np.asarray(((other @ values) * other.inverse_row_sums - averages) @ influence)

    if imputation.draws:
        changes = np.array([compute_change(TieMatrix(known.ties + draw)) for draw in imputation.draws])
        variances: Floats = changes.var(axis=0, ddof=1) * (1 + 1 / len(imputation.draws))
    else:
        tie_influence = influence * population.ties.inverse_row_sums[:, None]
        center = values.mean()
        variances = _compute_dyad_variances(
            population, imputation, tie_influence, values - center, averages - center
        )
    return np.asarray(
        variances + sum(compute_change(other.add_to(known.ties)) ** 2 for other in imputation.perturbations)
    )


def _compute_dyad_variances(
    population: SurveyPopulation,
    imputation: EdgeImputation,
    tie_influence: Floats,
    values: Floats,
    averages: Floats,
) -> Floats:
    """Sum over independent dyads; tie (i, j) changes a total by influence[i] * (values[j] - averages[i])."""
    known = population.network
    expected = imputation.add_to(csr_array(known.ties.shape))
    z, m = values[:, None], averages[:, None]
    count, first, second = np.hsplit(expected @ np.hstack([np.ones_like(z), z, z**2]), 3)
    variances = (tie_influence**2 * (second - 2 * m * first + m**2 * count)).sum(axis=0)
    if not known.directed:
        # An undirected tie enters the rows of both endpoints.
        g, gz, gm, gzm = np.hsplit(
            expected @ np.hstack([tie_influence * factor for factor in (1, z, m, z * m)]), 4
        )
        variances += (tie_influence * (z * gz - gzm - m * z * g + m * gm)).sum(axis=0)
    weight = float(known.ties.data @ known.ties.data / known.ties.data.sum())
    if imputation.degree_variance is not None and count.any():
        degree_influence = tie_influence * (first - m * count) + z * g - gm
        degree_influence = np.divide(
            degree_influence, count, out=np.zeros_like(degree_influence), where=count > 0
        )
        degree_influence -= (count * degree_influence).sum(axis=0) / count.sum()
        variances += ((imputation.degree_variance[:, None] / weight - count) * degree_influence**2).sum(
            axis=0
        )
    return np.asarray(np.maximum(weight * variances, 0))
