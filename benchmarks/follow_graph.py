"""A follow graph with lists like a real platform's: some hundreds for most, and hubs with 100,000."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from adjustedwalk.crawler import Network

MINORITY = 0.2
WITHIN_GROUP = 0.4
"""The fraction of follows that are chosen inside the follower's group. The rest ignore groups."""


def generate_follow_graph(size=160_000, *, activity=280, spread=1.0, seed=0):
    """Some follows are friendships, made both ways. The others go one way, to the famous more than the rest.

    Members of the minority are more active and more famous. `activity` is the median number followed, and
    `spread` the standard deviation of its logarithm.
    """
    generator = np.random.default_rng(seed)
    member = generator.random(size) < MINORITY
    active = np.minimum(activity * generator.lognormal(0.3 * member, spread), size / 20)
    sociable = active * generator.beta(2, 3, size)
    popularity = active * (1 + generator.pareto(1.05, size))
    popularity = np.minimum(popularity, popularity.sum() / 100)

    def draw_pairs(counts, attractiveness):
        """Pairs, each packed into one number."""
        packed = []
        for choosers, chosen, fraction in (
            (member, member, WITHIN_GROUP),
            (~member, ~member, WITHIN_GROUP),
            (True, True, 1 - WITHIN_GROUP),
        ):
            sources = np.repeat(np.arange(size), generator.poisson(counts * choosers * fraction))
            weights = attractiveness * chosen
            targets = np.repeat(np.arange(size), generator.multinomial(len(sources), weights / weights.sum()))
            generator.shuffle(targets)
            packed.append((sources * size + targets)[sources != targets])
        return np.concatenate(packed)

    friends = draw_pairs(sociable / 2, sociable)
    pairs = np.concatenate(
        [friends, friends % size * size + friends // size, draw_pairs(active - sociable, popularity)]
    )
    pairs.sort()
    pairs = pairs[np.append(True, pairs[1:] != pairs[:-1])]
    bounds = np.searchsorted(pairs, np.arange(size + 1) * size).astype(np.int32)
    follows = csr_array((np.ones(len(pairs), bool), (pairs % size).astype(np.int32), bounds), (size, size))
    return Network(
        ids=pd.Index([f"{number:07}" for number in range(size)], dtype="str"),
        follows=follows,
        directed=True,
        profiles=pd.DataFrame(index=range(size)),
        hidden=pd.DataFrame({"member": member}),
    )
