from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.sparse import csr_array

from adjustedwalk.crawler import generate_network
from adjustedwalk.estimation import Estimate
from adjustedwalk.estimation.designs.random_walk.design import RandomWalkDesign
from adjustedwalk.estimation.designs.random_walk.population_size import estimate_population_size
from adjustedwalk.estimation.designs.random_walk.transitions import Chain, Step
from adjustedwalk.estimation.designs.random_walk.walk import Walk
from adjustedwalk.estimation.groups.descriptives import describe_accounts
from adjustedwalk.estimation.simulation.population import SimulatedPopulation

SIZE = 3000


@pytest.fixture(scope="module")
def population():
    return SimulatedPopulation(generate_network(SIZE), with_profiles=False)


def estimate_size(walk):
    return estimate_population_size(RandomWalkDesign(walk))


def simulate_refusals(population, seed, steps=2500):
    """A walk whose lists also name accounts that are no ties. Every other account's list is confirmed."""
    generator = np.random.default_rng(seed)
    confirmed = np.arange(SIZE) % 2 == 0
    non_neighbours = generator.choice(np.flatnonzero(~confirmed), (2, 4 * SIZE))
    both_ways = np.hstack([non_neighbours, non_neighbours[::-1]])
    lists = population.ties + csr_array((np.ones(8 * SIZE, dtype=bool), both_ways), shape=(SIZE, SIZE))
    ties = set(zip(*population.ties.nonzero(), strict=True))
    chain = Chain(Step(0, 0, 0), seed=seed)
    path = [chain.last]
    for _ in range(steps):
        current = chain.last.account
        entry = chain.propose_entry(lists.indices[lists.indptr[current] : lists.indptr[current + 1]])
        path.append(chain.take_step(entry, None if (current, entry) in ties else "not_mutual"))
    chains, index_values, accounts, others, refusals = map(np.array, zip(*path, strict=True))
    moved = np.array([refusal is None for refusal in refusals]) & (index_values > 0)
    return Walk(
        chain=chains,
        number=index_values,
        account=accounts,
        other=others,
        moved=moved,
        length=np.diff(lists.indptr),
        lists=lists,
        confirmed=confirmed,
    )


def test_intervals_cover_size_and_lists_narrow_them(population):
    walks = [population.crawl(seed=seed, accounts=600).walk for seed in range(60)]
    without_lists = [replace(walk, lists=csr_array(walk.lists.shape, dtype=bool)) for walk in walks]
    standard_deviations = []
    for kind in (walks, without_lists):
        estimates = [estimate_size(walk).estimate_total("design", 0.95) for walk in kind]
        values = [each.value for each in estimates]
        standard_deviations.append(np.std(values))
        assert np.mean(values) == pytest.approx(SIZE, rel=0.07)
        assert np.mean([each.low < SIZE < each.high for each in estimates]) > 0.85
        assert np.mean([each.se for each in estimates]) == pytest.approx(standard_deviations[-1], rel=0.35)
    assert standard_deviations[0] < 0.7 * standard_deviations[1]


def test_refusals_do_not_bias_size(population):
    walks = [simulate_refusals(population, seed) for seed in range(8)]
    assert walks[0].moved.mean() < 0.6
    assert np.mean([estimate_size(walk).value for walk in walks]) == pytest.approx(SIZE, rel=0.08)


def test_walk_without_collisions_has_no_size():
    steps = np.arange(1000)
    lists = csr_array(np.eye(1000, k=1, dtype=bool) | np.eye(1000, k=-1, dtype=bool))
    line = Walk(
        chain=0 * steps,
        number=steps,
        account=steps,
        other=steps - 1,
        moved=steps > 0,
        length=np.full(1000, 2),
        lists=lists,
        confirmed=steps >= 0,
    )
    result = describe_accounts(RandomWalkDesign(line), size=True)
    assert result.get("size").value is None
    assert "size_unknown" in [warning.code for warning in result.warnings]


def test_group_size_combines_both_errors(population):
    size = estimate_size(population.crawl(seed=0, accounts=600).walk)
    everyone = size.estimate_total("design", 0.95)
    share = Estimate(quantity="share", group="a", method="design", value=0.2, se=0.02, low=0.16, high=0.25)
    estimate_part = partial(size.estimate_part, share_errors=np.zeros(10), level=0.95)
    group = estimate_part(share)
    assert group.value == pytest.approx(0.2 * size.value)
    assert group.se / group.value == pytest.approx(np.hypot(0.1, everyone.se / everyone.value))
    assert 0.16 * everyone.low < group.low < min(0.16 * size.value, 0.2 * everyone.low)
    assert estimate_part(replace(share, low=0.0)).low == 0
    assert estimate_part(share.without_interval()).low is None
