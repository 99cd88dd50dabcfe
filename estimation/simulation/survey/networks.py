"""The two kinds of network of Suesse and Chambers (2013)."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np
from scipy import sparse
from scipy.special import logit

from ...ergm.model import Ergm

ERGM_TERMS = "edges + gwesp(1)"
GANG_SIZE = 10


def compute_ergm_coefficients(size: int) -> list[float]:
    """The edge term alone gives mean degree 15. GWESP's 0.2 is unpublished, but reproduces their results."""
    return [round(float(logit(15 / (size - 1))), 2), 0.2]


def draw_networks(kind: str, size: int, count: int, rng: np.random.Generator) -> Iterator[sparse.csr_array]:
    """Return `count` networks of `kind` "ergm", or "gang" for disjoint cliques."""
    if kind == "ergm":
        return Ergm(ERGM_TERMS, size).simulate(compute_ergm_coefficients(size), count, seed=rng)
    people = np.arange(size)
    members = sparse.csr_array((np.ones(size), (people, people // GANG_SIZE)))
    return repeat(sparse.csr_array(members @ members.T - sparse.eye_array(size)), count)
