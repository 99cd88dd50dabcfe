"""Two label variables: inclusion probabilities against frequencies, and totals against full labels."""

from dataclasses import replace

import numpy as np
import pytest

from adjustedwalk.estimation.errors import InputError, NotEnoughDataError
from adjustedwalk.estimation.groups.class_totals import ClassTotals
from adjustedwalk.estimation.groups.difference_estimator import DifferenceEstimator
from adjustedwalk.estimation.labels.inclusion import Inclusion
from adjustedwalk.estimation.labels.joint_inclusion import JointInclusion
from adjustedwalk.estimation.labels.labels import Labels, LabelVariable
from adjustedwalk.estimation.labels.sampling import draw_labels

from .known_network import KnownNetwork

FIRST = KnownNetwork.generate(500)
SECOND = replace(
    FIRST, group=np.where(np.random.default_rng(1).random(500) < 0.7, FIRST.group, 2), names=("x", "y", "z")
)
DESIGN = FIRST.sample_walk(300)


def draw_variable(network, count, seed, design=DESIGN, **options):
    scores = network.simulate_scores(seed=len(network.names))
    draw = draw_labels(design, count, scores=scores, seed=seed, **options)
    return LabelVariable("".join(network.names), network.label_queue(draw), scores, (seed,))


@pytest.mark.parametrize("seed_offset", [0, 1000])
def test_joint_probabilities_weight_the_intersection_to_the_population(seed_offset):
    frame = DESIGN.select_frame()
    edges, node_totals, edge_totals = frame.observed_edges, [], []
    favour = np.where(np.arange(500) % 2, 3.0, 1.0)
    for seed in range(60):
        variables = [
            draw_variable(FIRST, 200, seed),
            draw_variable(SECOND, 160, seed + seed_offset, favour=favour),
        ]
        joint = JointInclusion(frame, variables, [Inclusion(frame, each.labels) for each in variables])
        node_totals.append((1 / joint.probability[joint.accounts]).sum() / len(frame.frame_nodes))
        labelled_edges = edges[:, np.isin(edges, joint.accounts).all(axis=0)]
        edge_totals.append((1 / joint.compute_joint_probability(labelled_edges)).sum() / edges.shape[1])
    for totals in (node_totals, edge_totals):
        assert np.mean(totals) == pytest.approx(1, abs=4 * np.std(totals) / len(totals) ** 0.5)
        assert np.std(totals) < 0.4


@pytest.mark.parametrize("is_grown", [False, True])
def test_cells_sum_to_each_variables_own_totals_and_match_the_weights(is_grown):
    earlier = FIRST.sample_walk(250) if is_grown else DESIGN
    variables = [draw_variable(FIRST, 150, 0, earlier), draw_variable(SECOND, 120, 1, earlier)]
    totals = ClassTotals(DESIGN, variables)
    assert totals.classes[:4] == [("a", "x"), ("a", "y"), ("a", "z"), ("b", "x")]
    alone = DifferenceEstimator(DESIGN, variables[1].labels, variables[1].scores).node_totals.value
    np.testing.assert_allclose(totals.weights.sum(axis=1).reshape(2, 3).sum(axis=0), alone, atol=1e-6)
    values = np.random.default_rng(0).random(totals.weights.shape)
    assert totals.estimate_total(values).value == pytest.approx((totals.weights * values).sum(), rel=1e-6)


def test_full_labels_give_the_design_weights():
    totals = ClassTotals(
        DESIGN, [LabelVariable("a", FIRST.label_all()), LabelVariable("b", SECOND.label_all())]
    )
    expected = np.eye(6)[:, FIRST.group * 3 + SECOND.group] * ClassTotals(DESIGN).weights
    np.testing.assert_allclose(totals.weights, expected, atol=1e-8)


def test_a_variable_without_draws_uses_the_sample_that_it_covers():
    first = draw_variable(FIRST, 100, 0)
    codes = np.where(first.labels.codes >= 0, SECOND.group, -1)
    totals = ClassTotals(DESIGN, [first, LabelVariable("second", Labels(SECOND.names, codes))])
    assert totals.estimator.label_counts.sum() >= 99


def test_disjoint_samples_and_three_variables_are_refused():
    variables = [draw_variable(FIRST, 30, 0), draw_variable(SECOND, 30, 1)]
    with pytest.raises(NotEnoughDataError, match="both 'ab' and 'xyz'"):
        ClassTotals(DESIGN, variables)
    with pytest.raises(InputError, match="at most 2 label variables"):
        ClassTotals(DESIGN, [*variables, variables[0]])
