"""Respondent-driven sampling from a known network."""

import numpy as np
from scipy.sparse import csr_array

from ..arrays import Floats, Ints
from ..designs.respondent_driven.forest import SEED


def simulate_recruitment(
    ties: csr_array,
    count: int,
    rng: np.random.Generator,
    *,
    seed_weights: Floats,
    seed_count: int = 10,
    recruit_probabilities: tuple[float, ...] = (0, 0, 1),
) -> tuple[Ints, Ints]:
    """Return `count` distinct nodes in order of recruitment, and each one's recruiter as an index or SEED.

    Seeds are drawn in proportion to `seed_weights`, and one more whenever every chain has ended. Each
    respondent in turn recruits k unsampled neighbours at random, with `recruit_probabilities[k]`.
    """
    is_sampled = np.zeros(ties.shape[0], dtype=bool)
    recruit_counts = rng.choice(len(recruit_probabilities), count, p=recruit_probabilities)
    nodes: list[int] = []
    recruiters: list[int] = []
    index = 0
    while len(nodes) < count:
        if index == len(nodes):
            # The floor lets other nodes be seeds once the preferred ones are exhausted.
            weights = (seed_weights + 1e-12) * ~is_sampled * (np.diff(ties.indptr) > 0)
            recruiter = SEED
            recruits = rng.choice(len(weights), 1 if nodes else seed_count, False, weights / weights.sum())
        else:
            neighbours = ties.indices[ties.indptr[nodes[index]] : ties.indptr[nodes[index] + 1]]
            recruiter = index
            recruits = rng.permutation(neighbours[~is_sampled[neighbours]])[: recruit_counts[index]]
            index += 1
        is_sampled[recruits] = True
        nodes += recruits.tolist()
        recruiters += [recruiter] * len(recruits)
    return np.array(nodes[:count]), np.array(recruiters[:count])
