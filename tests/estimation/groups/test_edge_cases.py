"""Small domains, rare values, missing ranks and poorly mixing networks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from adjustedwalk.estimation.designs.random_walk.design import RandomWalkDesign
from adjustedwalk.estimation.graphs.network import Network
from adjustedwalk.estimation.groups.descriptives import describe_accounts
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.labels.sampling import draw_labels
from adjustedwalk.estimation.simulation.population import SimulatedPopulation

from .known_network import KnownNetwork, get_warning_codes

NETWORK = KnownNetwork.generate(900)


def make_population(ties):
    size = int(ties.max()) + 1
    hidden = pd.DataFrame({"group": np.random.default_rng(0).choice(["a", "b"], size, p=[0.7, 0.3])})
    network = Network.from_ties(ties, profiles=hidden[[]], hidden=hidden)
    return SimulatedPopulation(network, with_profiles=False)


def make_skewed_population(size, spread):
    generator = np.random.default_rng(1)
    activity = generator.lognormal(0, spread, size)
    return make_population(generator.choice(size, (4 * size, 2), p=activity / activity.sum()))


def simulate_study(seed, count=150, network=NETWORK, **options):
    design = network.sample_walk(400, seed)
    return (
        design,
        network.label_queue(draw_labels(design, count, seed=seed, **options)),
        network.simulate_scores(seed=seed),
    )


def compute_coverage(estimates, truth):
    return np.mean([each.low <= truth <= each.high for each in estimates])


def test_overrepresentation_excludes_unranked_nodes():
    generator = np.random.default_rng(2)
    rank = np.where(generator.random(900) < 0.7 * NETWORK.group, np.nan, generator.random(900))
    ranked = NETWORK.group[~np.isnan(rank)]
    truth = NETWORK.group[rank > np.nanmedian(rank)].mean() - ranked.mean()
    results = [estimate_groups(*simulate_study(seed), rank=rank, cutoffs=[0.5]) for seed in range(15)]
    values = [result.get("overrepresentation", "b").value for result in results]
    assert np.mean(values) == pytest.approx(truth, abs=0.04)
    assert "missing_values" in get_warning_codes(results[0])


def test_short_crawl_is_unbiased_for_hubs():
    large = make_skewed_population(30_000, 1.5)
    hub, shares = large.degrees > 50, []
    for seed in range(60):
        crawl = large.crawl(seed=seed, accounts=200)
        shares.append(
            describe_accounts(RandomWalkDesign(crawl.walk), columns={"hub": hub[crawl.known] * 1.0}).get(
                "mean"
            )
        )
    values = [each.value for each in shares]
    assert np.mean(values) == pytest.approx(hub.mean(), rel=0.15)
    assert np.mean([each.se for each in shares]) < 1.5 * np.std(values)


def test_small_domain_keeps_coverage_and_withholds_tie_shares():
    everyone = make_skewed_population(3000, 0.9)
    part = np.random.default_rng(3).random(len(everyone)) < 0.03
    results = []
    for seed in range(80):
        crawl = everyone.crawl(seed=seed, accounts=500)
        draw = draw_labels(RandomWalkDesign(crawl.walk), 150, domain=part[crawl.known], seed=seed)
        labels = crawl.label_accounts(draw.queue, [draw])
        results.append(
            estimate_groups(RandomWalkDesign(crawl.walk), labels, None, domain=part[crawl.known], size=True)
        )
    assert (
        compute_coverage([result.get("share", "b") for result in results], everyone.codes[part].mean()) > 0.89
    )
    assert (
        compute_coverage([result.get("size", "b") for result in results], everyone.codes[part].sum()) > 0.89
    )
    assert all(result.get("tie_share", "a", "b").low is None for result in results)
    assert "few_ties" in get_warning_codes(results[0])


def test_rare_trait_interval_covers_within_group():
    generator = np.random.default_rng(4)
    covered = []
    for seed in range(100):
        trait = generator.random(900) < 0.015
        result = describe_accounts(*simulate_study(seed, 80), columns={"trait": trait})
        estimates = result.get("category_share", "b", at="True")
        if estimates.low is not None:
            covered.append(estimates.low <= trait[NETWORK.group == 1].mean() <= estimates.high)
    assert len(covered) > 90
    assert np.mean(covered) > 0.9


def test_category_of_listed_nodes_is_reported():
    design = NETWORK.sample_walk(200)
    only_listed = np.setdiff1d(design.walk.lists.indices, design.walk.visited)[:30]
    result = describe_accounts(design, columns={"rare": np.isin(np.arange(900), only_listed)})
    assert sum(each.value for each in result) == pytest.approx(1)


def test_difference_interval_matches_group_intervals():
    result = estimate_groups(*simulate_study(0, 40), compare=("b", "a"))
    share, difference = result.get("share", "b"), result.get("share_difference", "b", "a")
    assert (difference.low, difference.high) == pytest.approx((2 * share.low - 1, 2 * share.high - 1))


def test_unobserved_tie_share_interval_includes_zero():
    network = KnownNetwork.generate(600, (0.6, 0.2, 0.2))
    ties = network.ties & (np.add.outer(network.group, network.group) != 3)
    network = replace(network, ties=ties, lists=ties)
    estimates = [
        estimate_groups(*simulate_study(seed, network=network)).get("tie_share", "b", "c")
        for seed in range(30)
    ]
    assert {each.low for each in estimates} <= {0, None}


@pytest.mark.parametrize(("origin", "unit"), [(0, 1e200), (0, 1e-15), (1.7e12, 1e4)])
def test_mean_is_equivariant_to_scale_and_origin(origin, unit):
    values = np.random.default_rng(5).normal(10, 1, 900)
    result = describe_accounts(*simulate_study(0), columns={"x": values, "y": origin + unit * values})
    for group in (None, "b"):
        plain, moved = (result.get("mean", group, column=name) for name in "xy")
        assert (moved.value - origin) / unit == pytest.approx(plain.value)
        assert moved.se / unit == pytest.approx(plain.se, rel=1e-3)


def test_few_accounts_withhold_interval():
    design, labels, scores = simulate_study(0)
    values = np.full(900, np.nan)
    values[design.walk.visited[50:53]] = 1, 2, 4
    described = describe_accounts(design, columns={"x": values})
    top = estimate_groups(design, labels, scores, cutoffs=[0.001, 0.2])
    assert described.get("mean").low is top.get("visibility", "a", at=0.001).low is None
    assert top.get("visibility", "a", at=0.2).low > 0
    assert "few_accounts" in set(get_warning_codes(described)) & set(get_warning_codes(top))


def test_nearly_universal_category_has_no_interval():
    design = NETWORK.sample_walk(400)
    result = describe_accounts(design, columns={"usual": np.arange(900) != design.walk.visited[50]})
    assert result.get("category_share", at="True").low is None


def test_size_is_withheld_on_tree():
    child = np.arange(1, 3000)
    tree = make_population(np.column_stack([child, np.random.default_rng(6).integers(child)]))
    result = describe_accounts(RandomWalkDesign(tree.crawl(seed=0, accounts=500).walk), size=True)
    assert result.get("size").value is None
    assert "size_too_low" in get_warning_codes(result)


def test_size_is_at_least_observed_node_count():
    for seed in range(5):
        design = NETWORK.sample_walk(700, seed)
        assert describe_accounts(design, size=True).get("size").low >= len(
            np.unique(design.walk.lists.indices)
        )


def test_matrix_method_warns_of_cannot_tell():
    design, labels, scores = simulate_study(0)
    labels.codes[labels.draws[0].queue[:20]] = 2
    assert "cannot_tell_ignored" in get_warning_codes(
        estimate_groups(design, labels, scores, method="matrix")
    )
