from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from adjustedwalk.estimation.groups.difference_estimator import DifferenceEstimator
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.groups.quantities import Totals, compute_quantities
from adjustedwalk.estimation.labels.error_rates import ErrorModel
from adjustedwalk.estimation.labels.inclusion import Inclusion
from adjustedwalk.estimation.labels.labels import AnswerRecord, Answers
from adjustedwalk.estimation.labels.link_tracing import LinkSample
from adjustedwalk.estimation.labels.rounds import compute_round_size
from adjustedwalk.estimation.simulation.adaptive_rounds import simulate_rounds

from .known_network import KnownNetwork

NETWORK = KnownNetwork.generate(800, (0.96, 0.04), preference=6.0)
DESIGN = NETWORK.sample_walk(400).select_frame()
SCORES = NETWORK.simulate_scores(0.2)


def simulate_labels(seed):
    return simulate_rounds(DESIGN, NETWORK.names, NETWORK.group, lambda _: SCORES, count=150, seed=seed)[0]


def test_weights_of_nodes_and_traced_pairs_sum_to_their_counts():
    edges = np.unique(np.sort(DESIGN.observed_edges, axis=0), axis=1)
    member_count, ratios, traced_count = NETWORK.group[edges].sum(axis=0), [], 0
    for seed in range(100):
        inclusion = Inclusion(DESIGN, labels := simulate_labels(seed))
        links, in_sample = LinkSample(inclusion, labels), np.isin(edges, inclusion.accounts)
        is_pair = in_sample.all(axis=0) | links.mask_traced(edges)
        pairs, traced_count = edges[:, is_pair], traced_count + len(links.nodes)
        weight = 1 / (inclusion.compute_joint_probability(pairs) + links.compute_probability(pairs))
        node_ratio = (1 / inclusion.probability[inclusion.accounts]).sum() / len(DESIGN.frame_nodes)
        ratios.append(
            [node_ratio, *np.bincount(member_count[is_pair], weight, 3) / np.bincount(member_count)]
        )
    assert traced_count > 200
    assert (np.abs(np.mean(ratios, axis=0) - 1) < 3.5 * np.std(ratios, axis=0) / 10).all()


def test_traced_group_without_inner_tie_gets_an_interval():
    network = KnownNetwork.generate(800, (0.96, 0.04), preference=6.0)
    inner = np.outer(network.group, network.group) == 1
    network = replace(network, ties=network.ties & ~inner, lists=network.lists & ~inner)
    design = network.sample_walk(400)
    labels, scores = simulate_rounds(design, network.names, network.group, lambda _: SCORES, count=200)
    homophily = estimate_groups(design, labels, scores).get("homophily", "b")
    assert homophily.low == -1
    assert homophily.high < 0.7


def test_predicted_ingroup_variance_matches_dense_derivatives():
    estimator = DifferenceEstimator(DESIGN, simulate_labels(0), SCORES)
    edges, member = estimator.correction.frame_edges, estimator.predicted[1].astype(float)
    matrix = np.zeros((len(member),) * 2)
    np.add.at(matrix, tuple(edges.units), edges.weight / 2)
    matrix += matrix.T
    degrees, nodes = matrix.sum(axis=1), DESIGN.frame_nodes
    derivatives = approx_fprime(member, lambda each: each @ matrix @ each / (degrees @ each))
    terms = (derivatives**2 * member * (1 - member))[nodes] * (1 / estimator.inclusion.probability[nodes] - 1)
    variance = estimator._predict_ingroup_variance(1, member @ matrix @ member, degrees @ member)
    assert variance == pytest.approx(terms.sum(), rel=1e-3)


def test_ingroup_variance_floor_scales_to_the_internal_tie_share():
    estimator = DifferenceEstimator(DESIGN, simulate_labels(0), SCORES)
    nodes, edges = estimator.node_totals[:2], estimator.correction.estimate_edge_totals()[:2, :2]
    totals = Totals(nodes, edges, {}, nodes, {1: 0.25})
    intervals = estimator.correction.create_interval_estimator(0.95)
    se = {
        (each.quantity, each.group, each.other): each.se
        for each in compute_quantities(totals, ("a", "b"), intervals, "degree", None)
    }
    endpoint_share = edges.value[1].sum() / edges.value.sum()
    assert se["tie_share", "b", "b"] == pytest.approx(0.5 * endpoint_share, rel=0.02)


def test_error_model_gradient_matches_finite_differences():
    generator = np.random.default_rng(0)
    records = [
        AnswerRecord(node, [(name, generator.integers(3)) for name in "abc"[node % 3 :]], node % 7 - 5)
        for node in range(30)
    ]
    model = ErrorModel(Answers.from_records(records, 3), generator.dirichlet(np.ones(3), 30))
    vector = np.append([-2, 0.3], generator.normal(0, 0.5, 13))
    expected = approx_fprime(vector, lambda each: model._compute_likelihood(each)[0])
    assert model._compute_likelihood(vector)[1].sum(axis=0) == pytest.approx(expected, abs=1e-3)


def test_rate_errors_match_refitted_totals():
    labels, generator = simulate_labels(0), np.random.default_rng(0)
    records = [
        AnswerRecord(
            node, [(name, labels.codes[node] ^ (generator.random() < 0.1)) for name in "ab"[node % 2 :]]
        )
        for node in np.flatnonzero(labels.codes >= 0)
    ]
    estimator = DifferenceEstimator(DESIGN, replace(labels, answers=records), SCORES)
    create, step = estimator._create_correction, 1e-5
    links, traced = create.keywords["traced"]

    def shift_outcomes(outcomes):
        return replace(outcomes, values=outcomes.values + step * outcomes.errors[0])

    arguments = (*create.args[:3], shift_outcomes(estimator.outcomes), *create.args[4:])
    shifted = create.func(*arguments, traced=(links, shift_outcomes(traced))).estimate_edge_totals()
    totals = estimator.correction.estimate_edge_totals()
    assert len(links.nodes)
    assert totals.errors[..., -len(traced.errors)] == pytest.approx(
        (shifted.value - totals.value) / step, rel=1e-2
    )


@pytest.mark.parametrize(
    ("answered_count", "count", "margin", "expected"),
    [
        (25, 400, None, 50),
        (275, 400, None, 100),
        (375, 400, None, 0),
        (50, None, 0.01, 50),
        (200, None, 0.03, 0),
        (200, None, 0.036, 63),
    ],
)
def test_round_size(answered_count, count, margin, expected):
    assert compute_round_size(answered_count, 25, count=count, margin=margin, target_margin=0.03) == expected
