"""Simulated studies with the complications of real ones. Each is a trial for `run_trials`."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from adjustedwalk.estimation.designs.random_walk.design import RandomWalkDesign
from adjustedwalk.estimation.designs.random_walk.transitions import Chain, Step
from adjustedwalk.estimation.designs.random_walk.walk import Walk
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.labels.sampling import draw_labels
from adjustedwalk.estimation.simulation.population import Crawl

ACCOUNTS, LABELS = 2000, 400


def simulate_scores(crawl, labels, error, seed):
    """Return scores with the `error` rate (a scalar or by account), or if it is None from a trained model."""
    if error is None:
        return crawl.classify(labels, seed)
    return crawl.encode_predictions(
        crawl.population.misclassify_accounts(error, np.random.default_rng([seed, 1]))
    )


def label_and_estimate(crawl, error, seed, *, draw=None, answer_count=LABELS, rank=None):
    design = RandomWalkDesign(crawl.walk)
    draw = draw or draw_labels(design, LABELS, rank=rank, seed=seed)
    labels = crawl.label_accounts(draw.queue[:answer_count], [draw])
    return estimate_groups(design, labels, simulate_scores(crawl, labels, error, seed), rank=rank)


def truncate_walk(walk, account_count):
    """Return the design of `walk` after it fetched `account_count` accounts, with its final indices."""
    fetched = np.zeros(walk.account_count, dtype=bool)
    fetched[walk.visited[:account_count]] = True
    step_count = np.append(fetched[walk.account], False).argmin()
    length = walk.length * fetched
    entries = walk.lists.indices[fetched.repeat(walk.length)]
    lists = csr_array(
        (np.ones(len(entries), dtype=bool), entries, np.append(0, length.cumsum())), walk.lists.shape
    )
    path = {
        name: getattr(walk, name)[:step_count] for name in ("chain", "number", "account", "other", "moved")
    }
    return RandomWalkDesign(replace(walk, **path, length=length, lists=lists, confirmed=fetched))


def simulate_correlated_errors(population, seed):
    """The error rate is 5%, plus 35 points from degree 10, plus 40 in a third of 30 communities."""
    centres = np.random.default_rng([seed, 3]).choice(len(population), 30, replace=False)
    nearest = dijkstra(
        population.ties, indices=centres, unweighted=True, min_only=True, return_predecessors=True
    )[2]
    error = 0.05 + 0.35 * (population.degrees >= 10) + 0.4 * np.isin(nearest, centres[:10])
    return label_and_estimate(population.crawl(seed=seed, accounts=ACCOUNTS), error, seed)


@dataclass(frozen=True)
class MinorityStart:
    """Starts in the 1% of the smallest group from which a walk is least likely to leave that group."""

    error: float | None

    def __call__(self, population, seed):
        start = int(np.random.default_rng([seed, 3]).choice(_find_minority_core(population)))
        return label_and_estimate(
            population.crawl(seed=seed, accounts=ACCOUNTS, start=start), self.error, seed
        )


@lru_cache(maxsize=1)
def _find_minority_core(population):
    is_member = population.codes == np.bincount(population.codes).argmin()
    retention = is_member * 1.0
    for _ in range(10):
        retention = is_member * (population.ties @ retention) / population.degrees
    return np.argsort(-retention, kind="stable")[: max(1, is_member.sum() // 100)]


@dataclass(frozen=True)
class StoppedHalfway:
    error: float | None

    def __call__(self, population, seed):
        crawl = population.crawl(seed=seed, accounts=ACCOUNTS)
        return label_and_estimate(crawl, self.error, seed, answer_count=LABELS // 2)


@dataclass(frozen=True)
class ContinuedCrawl:
    """The labels are drawn when half of the accounts have been fetched."""

    error: float | None

    def __call__(self, population, seed):
        crawl = population.crawl(seed=seed, accounts=ACCOUNTS)
        draw = draw_labels(truncate_walk(crawl.walk, ACCOUNTS // 2), LABELS, seed=seed)
        return label_and_estimate(crawl, self.error, seed, draw=draw)


@dataclass(frozen=True)
class UnconfirmedLists:
    """List entries may not be treated as ties, as on a follow platform or after any refusal."""

    error: float | None

    def __call__(self, population, seed):
        crawl = population.crawl(seed=seed, accounts=ACCOUNTS)
        walk = replace(crawl.walk, confirmed=np.zeros(crawl.walk.account_count, dtype=bool))
        return label_and_estimate(replace(crawl, walk=walk), self.error, seed)


@dataclass(frozen=True)
class RefusedMoves:
    """Three chains from one start, over lists padded with one-way follows.

    The smallest group has twice as many of those as ties, and the others half as many.
    """

    error: float

    def __call__(self, population, seed):
        generator, size, ties = np.random.default_rng([seed, 3]), len(population), population.ties
        is_minority = population.codes == np.bincount(population.codes).argmin()
        padding = generator.poisson(population.degrees * np.where(is_minority, 2, 0.5))
        lists = {}

        def fetch_list(account):
            # Indices from `size` up are accounts that do not follow back.
            one_way = size + generator.choice(size, min(padding[account], size), replace=False)
            lists[account] = [*ties.indices[ties.indptr[account] : ties.indptr[account + 1]], *one_way]

        start = int(generator.choice(ties.indices))
        fetch_list(start)
        chains = [Chain(Step(number, 0, start), seed=seed) for number in range(3)]
        steps = [chain.last for chain in chains]
        while len(lists) < ACCOUNTS:
            for chain in chains:
                entry = chain.propose_entry(lists[chain.last.account])
                if entry < size and entry not in lists:
                    fetch_list(entry)
                steps.append(chain.take_step(entry, None if entry < size else "not_mutual"))
        walk = build_walk(sorted(steps), lists, 2 * size, confirmed=False)
        crawl = Crawl(population, RandomWalkDesign(walk), np.arange(2 * size) % size)
        # The true degree substitutes for the follower count by which a platform ranks.
        return label_and_estimate(crawl, self.error, seed, rank=population.degrees[crawl.known] * 1.0)


def build_walk(steps, lists, account_count, *, confirmed):
    """Return the Walk of sorted `steps`. `lists` maps each visited account to its entries."""
    chain, number, account, other = np.array([step[:4] for step in steps]).T
    length = np.zeros(account_count, dtype=np.int64)
    length[list(lists)] = list(map(len, lists.values()))
    entries = np.concatenate([lists[owner] for owner in sorted(lists)])
    csr_parts = (np.ones(len(entries), dtype=bool), entries, np.append(0, length.cumsum()))
    return Walk(
        chain=chain,
        number=number,
        account=account,
        other=other,
        moved=np.array([step.refusal is None for step in steps]) & (number > 0),
        length=length,
        lists=csr_array(csr_parts, shape=(account_count, account_count)),
        confirmed=(length > 0) & confirmed,
    )
