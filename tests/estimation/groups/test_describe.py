import numpy as np
import pytest

from adjustedwalk.estimation import InputError
from adjustedwalk.estimation.groups.descriptives import describe_accounts
from adjustedwalk.estimation.labels.sampling import draw_labels

from .known_network import KnownNetwork, assert_unbiased_and_covering

NETWORK = KnownNetwork.generate(900)
AGE = np.random.default_rng(0).normal(30 + 10 * NETWORK.group + NETWORK.degree, 5)
SECOND = NETWORK.group == 1


@pytest.mark.parametrize("known_for_entries", [True, False])
def test_means_degrees_and_sizes_are_unbiased(known_for_entries):
    results = []
    for seed in range(30):
        design = NETWORK.sample_walk(400, seed)
        labels = NETWORK.label_queue(draw_labels(design, 150, seed=seed))
        columns = {"age": np.where(known_for_entries | (design.walk.length > 0), AGE, np.nan)}
        options = {"columns": columns, "degrees": True, "size": True, "compare": ("b", "a")}
        results.append(describe_accounts(design, labels, NETWORK.simulate_scores(seed=seed), **options))
    truth = {("mean_difference", "b", "a"): AGE[SECOND].mean() - AGE[~SECOND].mean()}
    for group, members in ((None, np.ones(900, dtype=bool)), ("a", ~SECOND), ("b", SECOND)):
        truth["mean", group, None] = AGE[members].mean()
        truth["mean_degree", group, None] = NETWORK.degree[members].mean()
        truth["size", group, None] = members.sum()
    assert_unbiased_and_covering(results, truth)
    tail = [result.get("degree_at_least", "b", at=10).value for result in results]
    assert np.mean(tail) == pytest.approx(np.mean(NETWORK.degree[SECOND] >= 10), abs=0.06)


def test_category_shares_exclude_missing_values():
    client = np.array(["web", "app", None], dtype=object)[np.minimum(NETWORK.degree // 6, 2)]
    results = [
        describe_accounts(NETWORK.sample_walk(500, seed), columns={"client": client}) for seed in range(20)
    ]
    shares = [result.get("category_share", column="client", at="web").value for result in results]
    assert np.mean(shares) == pytest.approx(np.mean(NETWORK.degree[NETWORK.degree < 12] < 6), abs=0.04)
    assert sum(each.value for each in results[0]) == pytest.approx(1)
    assert "missing_values" in [warning.code for warning in results[0].warnings]


def test_skewed_mean_covers_when_most_nodes_are_known():
    posts = np.random.default_rng(1).lognormal(5, 1.2, 900)
    estimates = [
        describe_accounts(NETWORK.sample_walk(600, seed), columns={"posts": posts}).get("mean")
        for seed in range(60)
    ]
    assert np.mean([each.low <= posts.mean() <= each.high for each in estimates]) > 0.85


def test_excess_categories_are_merged():
    result = describe_accounts(NETWORK.sample_walk(300), columns={"name": [f"n{i}" for i in range(900)]})
    assert len(result.estimates) == 21
    assert result.estimates[0].low is None
    assert result.get("category_share", at="(all others)").value > 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"age": np.full(900, np.nan)}}, "No sampled account has a value"),
        ({"columns": {"age": AGE[:5]}}, "5 values"),
        ({"compare": ("a", "b")}, "needs labels"),
    ],
)
def test_describe_accounts_rejects_invalid_input(options, message):
    with pytest.raises(InputError, match=message):
        describe_accounts(NETWORK.sample_walk(100), **options)


def test_group_mean_degree_excludes_refused_entries():
    network = KnownNetwork.generate(300, false_entries=6)
    results = [
        describe_accounts(network.sample_walk(900, seed), network.label_all(), degrees=True)
        for seed in range(20)
    ]
    truth = {
        ("mean_degree", name, None): network.degree[network.group == g].mean() for g, name in enumerate("ab")
    }
    assert_unbiased_and_covering(results, truth)


def test_extreme_quantile_has_no_interval():
    result = describe_accounts(NETWORK.sample_walk(100), columns={"age": AGE}, quantiles=[0.5, 0.999])
    assert [each.low is None for each in result.select("quantile")] == [False, True]
    assert "sparse_tail" in {warning.code for warning in result.warnings}
