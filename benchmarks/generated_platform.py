"""A platform shaped like Bluesky, with its directory: most accounts are dormant, and few have many ties.

The parameters reproduce these figures: about 25 follows an account, a median of 1 follower, half of the
accounts in the mutual-follow component, and a 10% group that makes up about 14% of that component.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from adjustedwalk.crawler import Network

COMMUNITY_SHARES = (0.55, 0.2, 0.12, 0.08, 0.05)
OUTSIDE_COMMUNITY = 0.03
WITHIN_GROUP = 0.4
"""The fraction of follows that are chosen inside the follower's group. The rest ignore groups."""
GROUP_SHARES = {"common": 0.1, "rare": 0.02}
KEYWORD_RATES = (0.03, 0.65)
"""Among other accounts, and among members."""
WAVE_COUNT, BURST_COUNT = 24, 40
SPAM_ACCOUNTS = 0.05
"""The fraction of accounts that are created in bursts, have no follows and belong to no group."""
BOGUS_CREATIONS = 0.4
"""Directory entries without an account, per account. They come in bursts too."""
EMPTY, BOGUS = -1, -2


@dataclass(frozen=True)
class GeneratedPlatform:
    network: Network
    """Its hidden columns mark the members of each group, and its profile columns the keyword of each."""
    directory: np.ndarray
    """By sequence number: the account created, BOGUS, or EMPTY for a gap or an update."""


def generate_platform(size=1_000_000, seed=0):
    """Accounts are indexed in order of sign-up. Waves differ in language, activity and group."""
    generator = np.random.default_rng(seed)
    wave = np.sort(generator.choice(WAVE_COUNT, size, p=generator.dirichlet(np.full(WAVE_COUNT, 2))))
    mixtures = generator.dirichlet(8 * np.array(COMMUNITY_SHARES), WAVE_COUNT).cumsum(axis=1)
    community = (generator.random(size)[:, None] > mixtures[wave, :-1]).sum(axis=1)
    is_spam = _mark_bursts(size, SPAM_ACCOUNTS, generator)
    level = 0.95 * generator.normal(size=size) + 0.3 * _standardize(generator.normal(size=WAVE_COUNT)[wave])
    sociable = np.minimum(np.exp(2.25 * level - 0.38), min(3000, size / 100)) * ~is_spam
    members = {}
    for name, share in GROUP_SHARES.items():
        effects = generator.normal(0, 0.4, WAVE_COUNT)[wave] + generator.normal(0, 0.3, 5)[community]
        members[name] = _draw_members(0.6 * level + effects, ~is_spam, share, generator)
    popularity = sociable * np.minimum(generator.pareto(1.1, size), size / 200)
    one_way = sociable * generator.lognormal(0, 0.7, size) + 3 * (generator.random(size) < 0.6) * ~is_spam
    # About a sixth of the draws are duplicates.
    one_way *= (31 - sociable.mean()) / one_way.mean()
    cell = community * 4 + members["common"] * 2 + members["rare"]
    friends = _draw_pairs(sociable / 2, sociable, cell, generator)
    pairs = np.vstack([friends, friends[:, ::-1], _draw_pairs(one_way, popularity, cell, generator)])
    keywords = {name: generator.random(size) < np.take(KEYWORD_RATES, each) for name, each in members.items()}
    network = Network.from_ties(
        pairs, profiles=pd.DataFrame(keywords), hidden=pd.DataFrame(members), directed=True
    )
    return GeneratedPlatform(network, _build_directory(wave, generator))


def _standardize(values):
    return (values - values.mean()) / values.std()


def _mark_bursts(size, fraction, generator):
    marked = np.zeros(size, dtype=bool)
    for length in generator.dirichlet(np.ones(BURST_COUNT)) * fraction * size:
        start = generator.integers(size)
        marked[start : start + int(length)] = True
    return marked


def _draw_members(logit, is_eligible, share, generator):
    for _ in range(6):
        logit = logit + np.log(share / (expit(logit) * is_eligible).mean())
    return generator.random(len(logit)) < expit(logit) * is_eligible


def _draw_pairs(counts, attractiveness, cell, generator):
    """Return rows of (chooser, chosen). `cell` is 4 times the community plus the combination of groups."""
    inside = 1 - OUTSIDE_COMMUNITY
    pairs = []
    for partition, fraction in (
        (cell, inside * WITHIN_GROUP),
        (cell // 4, inside * (1 - WITHIN_GROUP)),
        (cell * 0, OUTSIDE_COMMUNITY),
    ):
        for part in np.unique(partition):
            accounts = np.flatnonzero(partition == part).astype(np.int32)
            choosers = np.repeat(accounts, generator.poisson(counts[accounts] * fraction))
            weights = attractiveness[accounts] + 1e-12
            chosen = np.repeat(accounts, generator.multinomial(len(choosers), weights / weights.sum()))
            pairs.append(np.column_stack([choosers, generator.permutation(chosen)]))
    return np.vstack(pairs)


def _build_directory(wave, generator):
    """Updates take up more of the later numbers, and fewer during a large wave."""
    size = len(wave)
    density = generator.uniform(0.45, 0.95, WAVE_COUNT)[wave] * np.linspace(1, 0.7, size)
    in_burst = _mark_bursts(size, 0.1, generator)
    bogus_counts = generator.poisson(in_burst * BOGUS_CREATIONS / in_burst.mean())
    creations = np.full(size + bogus_counts.sum(), BOGUS, dtype=np.int32)
    creations[np.cumsum(1 + bogus_counts) - 1] = np.arange(size)
    numbers = np.cumsum(generator.geometric(np.repeat(density, 1 + bogus_counts))) - 1
    directory = np.full(numbers[-1] + 1, EMPTY, dtype=np.int32)
    directory[numbers] = creations
    return directory
