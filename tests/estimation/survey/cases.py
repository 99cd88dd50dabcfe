import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from adjustedwalk.estimation.survey.population import SurveyPopulation
from adjustedwalk.estimation.survey.ties import KnownTies
from benchmarks.survey_dense import normalize_rows


def build_small_case(size=70, count=30, *, directed=False, weighted=False, seed=0):
    """A population whose first three people are isolates, its dense ties, and everyone's AR response."""
    rng = np.random.default_rng(seed)
    ties = np.triu(rng.random((size, size)) < 6 / size, 1) * (
        rng.uniform(0.2, 3, (size, size)) if weighted else 1.0
    )
    ties = ties + (np.tril(rng.random((size, size)) < 4 / size, -1) if directed else ties.T)
    ties[:3] = ties[:, :3] = 0
    design = np.column_stack([np.ones(size), rng.integers(1, 10, size), rng.normal(size=size)])
    y = np.linalg.solve(np.eye(size) - 0.5 * normalize_rows(ties), design @ [4, 2, 1] + rng.normal(size=size))
    sampled = rng.permutation(size) < count
    known = KnownTies(ties=csr_array(ties), sampled=sampled, directed=directed)
    domain = np.arange(size) % 11
    return (
        SurveyPopulation(design=design, sample=np.flatnonzero(sampled), known=known, domain=domain),
        ties,
        y,
    )


def build_table(population, y):
    return pd.DataFrame(
        {
            "y": np.where(population.known.sampled, y, np.nan),
            "x": population.design[:, 1],
            "z": population.design[:, 2],
            "region": np.array(["north", "south", "west"])[np.arange(population.size) % 3],
        }
    )


def get_warning_codes(result):
    return {warning.code for warning in result.warnings}
