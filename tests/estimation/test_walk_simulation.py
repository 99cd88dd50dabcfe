import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from adjustedwalk.crawler import Network, Study, generate_network, simulate_walk, true_values
from adjustedwalk.crawler.storage.snapshot import Snapshot
from adjustedwalk.estimation import Estimate, InputError, NotEnoughDataError
from adjustedwalk.estimation.labels.sampling import draw_labels
from adjustedwalk.estimation.simulation.population import SimulatedPopulation
from adjustedwalk.estimation.simulation.published_scenarios import compute_variance_factors
from adjustedwalk.estimation.simulation.runner import run_trials, summarize_runs
from adjustedwalk.estimation.simulation.samplers import SAMPLERS
from adjustedwalk.estimation.simulation.scenario import Scenario
from tests.dask_cluster import use_dask_backend

QUANTITIES = ["share", "tie_share", "ingroup_share", "homophily", "visibility"]


@pytest.fixture(scope="module")
def network():
    return generate_network(3000)


@pytest.fixture(scope="module")
def population(network):
    return SimulatedPopulation(network)


def build_network(ties, groups, directed=False):
    hidden = pd.DataFrame({"group": list(groups)})
    return Network.from_ties(np.array(ties), profiles=hidden[[]], hidden=hidden, directed=directed)


def test_true_values_match_closed_form():
    # A triangle of a's, one of them tied to a path of two b's; and a pair that no walk from there reaches.
    truth = true_values(
        build_network([(0, 1), (1, 2), (0, 2), (2, 3), (3, 4), (5, 6)], "aaabbbb"), cutoffs=[0.4]
    )
    assert truth.get("size").value == 5
    assert truth.get("share", "b").value == pytest.approx(2 / 5)
    assert truth.get("tie_share", "b", "a").value == pytest.approx(1 / 5)
    assert truth.get("ingroup_share", "b").value == pytest.approx(2 / 3)
    assert truth.get("homophily", "b").value == pytest.approx((2 / 3 - 2 / 5) / (3 / 5))
    # The top two: the hub, and one third of each of the three accounts of degree 2.
    assert truth.get("visibility", "b").value == pytest.approx(1 / 6)
    assert truth.get("overrepresentation", "b").value == pytest.approx(1 / 6 - 2 / 5)
    assert truth.get("mean_degree").value == 2


def test_true_values_use_mutual_follows_and_reject_missing_group():
    follows = [(0, 1), (1, 0), (1, 2)]
    assert true_values(build_network(follows, "abb", directed=True)).get("homophily", "a").value == -1
    with pytest.raises(InputError, match="'2' has no value"):
        true_values(build_network(follows, ["a", "b", None]))


def test_true_tie_shares_match_networkx(network):
    graph = nx.from_scipy_sparse_array(network.follows)
    nx.set_node_attributes(graph, network.hidden["group"].to_dict(), "group")
    mixing = nx.attribute_mixing_dict(graph, "group", normalized=True)
    result = true_values(network).get("tie_share", "journalist", "other").value
    assert result == pytest.approx(2 * mixing["journalist"]["other"])


@pytest.mark.parametrize("budget", [{"accounts": 300}, {"steps": 400, "backtrack": True}])
def test_simulated_crawl_matches_study_crawl(tmp_path, network, population, budget):
    simulated = population.crawl(seed=5, **budget)
    with Study(tmp_path / "study.db") as study:
        study.crawl(network, seed=5, **budget)
        real = Snapshot(study.store)
        walk, design, ids = real.walk, real.design, np.array(real.ids)
    names = network.ids.to_numpy()[simulated.known]
    assert ids[walk.account].tolist() == names[simulated.walk.account].tolist()
    assert sorted(ids) == names.tolist()
    assert (
        ids[draw_labels(design, 50).queue].tolist() == names[draw_labels(simulated.design, 50).queue].tolist()
    )


@pytest.mark.parametrize("name", SAMPLERS)
def test_samplers_return_distinct_accounts_and_existing_ties(population, name):
    sample = SAMPLERS[name](population, 400, np.random.default_rng(0))
    assert len(set(sample.accounts)) == len(sample.accounts) == 400
    assert population.ties[*sample.ties.T].all()
    assert (sample.degrees.mean() > 1.3 * population.degrees.mean()) == (name != "node")


def test_simulate_walk_design_method_is_unbiased_and_covers(network):
    result = simulate_walk(
        network, accounts=700, labels=200, error=0.2, runs=150, method=["design", "uncorrected"]
    )
    summary = result.of_group().select(quantity=QUANTITIES).summary
    design, uncorrected = (summary[summary["method"] == name] for name in ("design", "uncorrected"))
    assert (design["intervals"] > 0.95).all()
    assert (design["bias"].abs() < 0.35 * design["sd"]).all()
    assert design["coverage"].between(0.88, 1).all()
    assert 0.92 < design["coverage"].mean() < 0.985
    assert (design["width"] < 5.5 * design["rmse"]).all()
    assert uncorrected["coverage"].mean() < 0.3


def test_simulate_walk_covers_with_trained_classifier(network):
    result = simulate_walk(network, accounts=500, labels=150, runs=50, method="design")
    summary = result.of_group().select(quantity=QUANTITIES).summary
    assert (summary["bias"].abs() < 0.55 * summary["sd"]).all()
    assert summary["coverage"].mean() > 0.87


def test_simulate_walk_matches_replication_of_paper():
    graphs = [generate_network(seed=seed) for seed in range(4)]
    result = simulate_walk(graphs, steps=3000, labels=0, error=0.2, backtrack=True, resample=True, runs=100)
    nrmse = result.of_group().summary.set_index(["method", "quantity"])["nrmse"]
    # An independent replication's figures, from 1,000 runs.
    replicated = {"share": (0.604, 0.117), "visibility": (1.096, 0.226), "homophily": (0.828, 0.271)}
    for quantity, (uncorrected, corrected) in replicated.items():
        assert nrmse["uncorrected", quantity] == pytest.approx(uncorrected, rel=0.15)
        assert nrmse["matrix", quantity] == pytest.approx(corrected, rel=0.3)
    assert nrmse["matrix", "visibility"] < nrmse["resampled", "visibility"] < 0.45
    assert nrmse["resampled", "mean_degree"] < 0.05
    assert compute_variance_factors(result).loc[0.2].tolist() == pytest.approx([1 / 0.6**2] * 2)


def test_simulate_walk_runs_full_grid_and_detects_edge_sampling_bias(network):
    result = simulate_walk(network, accounts=[300, 600], error=[0, 0.2], sampler=["node", "edge"], runs=60)
    assert result.varied == ["sampler", "accounts", "error"]
    shares = result.of_group().select(quantity="share", method="matrix").summary
    assert len(shares) == 8
    biased = shares["bias"].abs() > 4 * shares["bias_se"]
    assert not biased[shares["sampler"] == "node"].any()
    assert biased[(shares["sampler"] == "edge") & (shares["error"] == 0)].all()
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["results"][0]["coverage"] is None


def test_summarize_runs_matches_closed_form(population):
    estimates = iter([(0.1, 0.0, 0.15), (0.5, 0.1, 0.6), (0.3, None, None), (None, None, None)])

    def trial(population, seed):
        value, low, high = next(estimates)
        return [Estimate(quantity="share", group="journalist", method="m", value=value, low=low, high=high)]

    (row,) = summarize_runs(run_trials(trial, [population], 4), 4).to_dict("records")
    rmse = (0.11 / 3) ** 0.5
    expected = {"bias": 0.1, "bias_se": 0.2 / 3**0.5, "rmse": rmse, "nrmse": rmse / 0.2, "coverage": 0.5}
    assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert (row["answered"], row["intervals"]) == (0.75, 0.5)


def test_run_trials_gives_same_table_on_dask(population):
    trial = Scenario(accounts=200, labels=60, error=0.1, methods=("design",))
    expected = run_trials(trial, [population] * 2, 6)
    with use_dask_backend():
        actual = run_trials(trial, [population] * 2, 6)
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"accounts": 3000}, "from 2 to 2,999"),
        ({"accounts": 100, "steps": 100}, "not both"),
        ({"sampler": "node"}, "require `error`"),
        ({"sampler": "nodes"}, "one of walk"),
        ({"method": "magic"}, "one of design"),
        ({"error": 0.7}, "guessing"),
        ({"error": 0.1, "labels": 0, "method": "design"}, "`labels` above 0"),
        ({"labels": -1}, "labels"),
        ({"runs": 1}, "runs"),
        ({"group": "party"}, "no column 'party'"),
        ({"group": "name"}, "2 to 50 groups"),
    ],
)
def test_simulate_walk_rejects_invalid_settings(network, settings, cause):
    with pytest.raises(InputError, match=cause):
        simulate_walk(network, **settings)


def test_simulate_walk_rejects_too_short_crawl(network):
    with pytest.raises(NotEnoughDataError, match="Increase `accounts`"):
        simulate_walk(network, accounts=5, runs=2)
