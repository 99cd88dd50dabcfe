"""Networks, covariates and responses with a known truth, for the survey benchmarks and tests."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from adjustedwalk.estimation.simulation.survey.networks import draw_networks
from adjustedwalk.estimation.survey.ties import TieMatrix

SCENARIOS = ("ERGM", "gangs", "power law", "+ x follows degree", "+ homophily")
COMMUNITIES = 10


def generate_power_law(size, degree, rng, *, follows_degree=False, homophily=False):
    """A Chung-Lu graph with exponent 2.5, and a covariate from 1 to 9.

    With `follows_degree` the covariate's latent correlation with degree is 0.3. With `homophily`,
    ten communities hold 70% of the ties and half of the covariate's latent variance.
    """
    rank, community = rng.normal(size=size), rng.integers(COMMUNITIES, size=size)
    propensity = np.minimum(ndtr(-rank) ** (-1 / 1.5), size ** (1 / 1.5))
    source, target = rng.choice(size, (2, size * degree // 2), p=propensity / propensity.sum())
    shared = 0.5 * homophily
    if homophily:
        # A tenth of the other ties also fall inside a community.
        is_internal = rng.random(len(source)) < 2 / 3
        for each in range(COMMUNITIES):
            local, chosen = propensity * (community == each), is_internal & (community[source] == each)
            target[chosen] = rng.choice(size, chosen.sum(), p=local / local.sum())
    correlation = 0.3 * follows_degree
    latent = (
        correlation * rank
        + shared**0.5 * rng.normal(size=COMMUNITIES)[community]
        + (1 - shared - correlation**2) ** 0.5 * rng.normal(size=size)
    )
    source, target = source[source != target], target[source != target]
    ends = np.r_[source, target].astype(np.int32), np.r_[target, source].astype(np.int32)
    ties = csr_array((np.ones(2 * len(source)), ends), shape=(size, size))
    ties.data[:] = 1
    return ties, np.ceil(9 * ndtr(latent))


def generate_scenario(name, count, rng, size=1000):
    """Networks with their covariate."""
    step = SCENARIOS.index(name)
    if step < 2:
        for ties in draw_networks(("ergm", "gang")[step], size, count, rng):
            yield ties.astype(float), rng.integers(1, 10, size).astype(float)
    else:
        for _ in range(count):
            yield generate_power_law(size, 16, rng, follows_degree=step > 2, homophily=step > 3)


def generate_responses(ties, x, rng):
    """The responses of Suesse and Chambers (2013), by true model."""
    averaging = TieMatrix(ties).averaging.explicit
    independent = np.column_stack([40 + 5 * x, rng.normal(size=len(x))])
    dependent = independent
    for _ in range(25):
        dependent = independent + 0.5 * (averaging @ dependent)
    return {
        "cn": independent.sum(axis=1) + 2 * (averaging @ x),
        "ar": dependent.sum(axis=1),
        "nd": independent[:, 0] + dependent[:, 1],
    }
