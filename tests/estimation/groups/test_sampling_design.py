"""The estimators on a second design, which shares no code with the walk."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
import pytest
from scipy import stats

from adjustedwalk.estimation.designs.base import SamplingDesign
from adjustedwalk.estimation.groups.descriptives import describe_accounts
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.groups.planning import plan_margin
from adjustedwalk.estimation.inference.population_size import PopulationSize
from adjustedwalk.estimation.inference.weights import ReplicateWeights, UnitWeights
from adjustedwalk.estimation.labels.sampling import draw_labels

from .known_network import KnownNetwork, assert_unbiased_and_covering, index_values

NETWORK = KnownNetwork.generate(900)
GROUP_COUNT = 25


@dataclass
class RandomGroupsDesign(SamplingDesign):
    """Nodes drawn uniformly with replacement, with their lists. Each has the weight `scale`."""

    nodes: np.ndarray
    scale: float = 3.0
    has_edges: bool = True
    degrees = NETWORK.degree * 1.0
    error_factors = np.full(GROUP_COUNT, GROUP_COUNT / (GROUP_COUNT - 1))

    @cached_property
    def node_weights(self):
        return self.build_weights(self.nodes[None], np.arange(len(self.nodes)))

    @cached_property
    def edge_weights(self):
        row, target = np.nonzero(NETWORK.ties[self.nodes] & self.has_edges)
        return self.build_weights(np.stack([self.nodes[row], target]), row)

    def build_weights(self, units, row):
        weight, group = np.full(len(row), self.scale), row % GROUP_COUNT

        def compute_errors(values):
            totals = np.bincount(group, weight * values, GROUP_COUNT)
            return totals - totals.mean()

        return UnitWeights(
            units=units,
            weight=weight,
            replicate=group,
            exclusive_weight=weight,
            compute_errors=compute_errors,
        )

    def compute_replicate_weights(self, nodes):
        included = np.arange(len(self.nodes)) % GROUP_COUNT != np.arange(-1, GROUP_COUNT)[:, None]
        weights = included @ (self.nodes[:, None] == nodes).astype(float)
        return ReplicateWeights(weights=weights, scale=1 - 1 / GROUP_COUNT, error_factors=self.error_factors)

    def estimate_population_size(self):
        return PopulationSize(value=900.0), []


def make_design(seed=0, **options):
    return RandomGroupsDesign(np.random.default_rng([seed, 9]).integers(900, size=300), **options)


def simulate_study(design, seed=0):
    return (
        design,
        NETWORK.label_queue(draw_labels(design, 150, seed=seed)),
        NETWORK.simulate_scores(seed=seed),
    )


def test_estimates_are_unbiased_under_uniform_design():
    results = [estimate_groups(*simulate_study(make_design(seed), seed), size=True) for seed in range(50)]
    assert_unbiased_and_covering(results, NETWORK.compute_truth() | {("size", "b", None): 270}, coverage=0.91)
    assert plan_margin(results[0], 0.03, requests=300).more_labels > 0


def test_results_do_not_depend_on_weight_scale():
    def analyze(scale):
        study, domain = simulate_study(make_design(scale=scale)), np.arange(900) % 3 > 0
        groups = estimate_groups(*study, domain=domain, size=True, compare=("a", "b"))
        return index_values(
            [*groups, *describe_accounts(*study, columns={"index": np.arange(900)}, degrees=True)]
        )

    small, large = analyze(1 / 300), analyze(1e4)
    for key, expected in small.items():
        assert large[key] == pytest.approx(expected, rel=1e-5), key


def test_design_without_edges_gives_node_quantities_only():
    design = make_design(has_edges=False)
    result = estimate_groups(design, NETWORK.label_queue(draw_labels(design, 300)), None)
    assert result.get("share", "b").value == pytest.approx(NETWORK.group[design.nodes].mean())
    assert result.get("homophily", "b").value is result.get("tie_share", "a", "b").value is None


@pytest.mark.parametrize("level", [0.9, 0.95, 0.99])
def test_linearized_and_replicate_intervals_match_t_interval_of_group_means(level):
    design, values = make_design(), np.random.default_rng(1).normal(size=900)
    group_means = values[design.nodes].reshape(-1, GROUP_COUNT).mean(axis=0)
    expected = stats.t.interval(level, GROUP_COUNT - 1, group_means.mean(), stats.sem(group_means))
    replicates = design.compute_replicate_weights(design.sampled_nodes)
    means = replicates.weights @ values[design.sampled_nodes] / replicates.weights.sum(axis=1)
    assert replicates.compute_variance(means) == pytest.approx(stats.sem(group_means) ** 2)
    for mean in (
        replicates.linearize(means),
        design.estimate_node_total(values) / design.estimate_node_total(np.ones(900)),
    ):
        result = design.create_interval_estimator("design", level).estimate("mean", mean, None)
        assert (result.low, result.high) == pytest.approx(expected)


def test_walk_replicates_delete_one_batch_each():
    design = NETWORK.sample_walk(400)
    nodes, values = design.walk.account[design.kept], np.random.default_rng(2).normal(size=900)
    expected = [
        np.average(values[nodes], weights=(design.kept_batch != batch) / NETWORK.degree[nodes])
        for batch in range(-1, 10)
    ]
    weights = design.compute_replicate_weights(design.sampled_nodes).weights
    assert weights @ values[design.sampled_nodes] == pytest.approx(expected)


def test_compute_cached_recomputes_only_for_other_inputs():
    design, counter = RandomGroupsDesign(np.arange(50)), count()
    inputs = [np.zeros(3), np.zeros(3), np.arange(3.0), np.zeros(3)]
    assert [design.compute_cached("name", [each], counter.__next__) for each in inputs] == [0, 0, 1, 2]
