"""Chunked, cached and sparse computations, each against its direct form."""

from dataclasses import replace

import numpy as np
import pytest

from adjustedwalk.estimation.designs.random_walk.design import RandomWalkDesign
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.labels import calibration
from adjustedwalk.estimation.labels.sampling import draw_labels

from .known_network import KnownNetwork

NETWORK = KnownNetwork.generate(600, (0.45, 0.3, 0.25))
WALK = NETWORK.sample_walk(200).walk
LABELS = NETWORK.label_queue(draw_labels(RandomWalkDesign(WALK), 100))
LABELLED = LABELS.draws[0].queue
SCORES = NETWORK.simulate_scores()


def predict_probabilities(design=None, scores=SCORES, labelled=LABELLED, codes=LABELS.codes):
    design = design or RandomWalkDesign(WALK)
    return calibration.predict_class_probabilities(design, scores, labelled, codes, 3)


def test_predictions_do_not_depend_on_chunk_size(monkeypatch):
    expected = predict_probabilities()
    monkeypatch.setattr(calibration, "_CHUNK_SIZE", 64)
    np.testing.assert_allclose(predict_probabilities(), expected, atol=1e-6)


def test_derived_last_class_matches_its_own_sum():
    # Scores that do not sum to 1 disable the shortcut.
    perturbed = SCORES * (1 - 1e-5 * (np.arange(len(SCORES)) % 2))[:, None]
    np.testing.assert_allclose(predict_probabilities(scores=perturbed), predict_probabilities(), atol=1e-4)


@pytest.mark.parametrize(
    "change", [{"scores": SCORES[::-1]}, {"labelled": LABELLED[:50]}, {"codes": (LABELS.codes + 1) % 3}]
)
def test_cached_predictions_follow_their_inputs(change):
    design = RandomWalkDesign(WALK)
    first = predict_probabilities(design)
    assert predict_probabilities(design) is first
    np.testing.assert_array_equal(predict_probabilities(design, **change), predict_probabilities(**change))


@pytest.mark.parametrize("include_listed", [True, False])
@pytest.mark.parametrize("name", ["node_weights", "edge_weights"])
def test_sparse_errors_match_dense_errors(name, include_listed):
    weights = getattr(RandomWalkDesign(WALK).select_frame(include_listed=include_listed), name)
    rng, unit_count = np.random.default_rng(0), len(weights.weight)
    weights = weights.multiply(rng.random(unit_count))
    indices, values = rng.integers(unit_count, size=60), rng.normal(size=60)
    expected = weights.compute_errors(np.bincount(indices, values, unit_count))
    np.testing.assert_allclose(weights.compute_errors_at(indices, values), expected, atol=1e-14)


def test_draw_without_zero_rates_gives_the_same_estimates():
    design = RandomWalkDesign(WALK)
    labels = NETWORK.label_queue(draw := draw_labels(design, 80, entries=False))
    assert len(draw.rates) == len(design.sampled_nodes) < design.node_count / 2
    tie_rates = np.zeros((2, design.node_count), np.float32)
    tie_rates[:, draw.nodes] = draw.tie_rates
    dense = replace(draw, nodes=None, rates=draw.expand_rates(design.node_count), tie_rates=tie_rates)
    expected = estimate_groups(design, replace(labels, draws=(dense,)), SCORES)
    assert estimate_groups(design, labels, SCORES).to_dict() == expected.to_dict()
