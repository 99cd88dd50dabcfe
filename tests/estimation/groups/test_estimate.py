import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from adjustedwalk.estimation import InputError, NotEnoughDataError
from adjustedwalk.estimation.designs.random_walk.design import RandomWalkDesign
from adjustedwalk.estimation.designs.random_walk.walk import Walk
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.labels.calibration import predict_class_probabilities
from adjustedwalk.estimation.labels.labels import Labels
from adjustedwalk.estimation.labels.sampling import draw_labels

from .known_network import KnownNetwork, assert_unbiased_and_covering, index_values

NETWORK = KnownNetwork.generate(600, (0.45, 0.3, 0.25))
DESIGN = NETWORK.sample_walk(400)
LABELS = NETWORK.label_queue(draw_labels(DESIGN, 150))
SCORES = NETWORK.simulate_scores()


def assert_values_match(one, other):
    assert one.keys() == other.keys()
    for key in one:
        assert one[key] == pytest.approx(other[key], rel=1e-3, abs=1e-6), key


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("false_entries", [0, 3])
def test_estimates_converge_on_small_graph(plain, false_entries):
    network = KnownNetwork.generate(30, degree=5, false_entries=false_entries)
    design = network.sample_walk(60_000)
    assert design.walk.moved[1:].all() == (not false_entries)
    result = estimate_groups(design, network.label_all(), None, rank=network.degree * 1.0, plain=plain)
    for key, true in network.compute_truth().items():
        # Once everything has been seen many times, pooling counts it exactly.
        exact = not plain and key[0] != "mean_degree"
        assert result.get(*key).value == pytest.approx(
            true, rel=1e-5 if exact else 0.03, abs=0 if exact else 0.03
        ), key


@pytest.mark.parametrize(
    ("labels", "scores", "method"),
    [(NETWORK.label_all(), None, "design"), (NETWORK.label_all(), SCORES, "design")]
    + [(LABELS, NETWORK.simulate_scores(0), method) for method in ("design", "matrix", "uncorrected")],
)
def test_full_labels_or_perfect_scores_match_reweighted_walk(labels, scores, method):
    result = estimate_groups(
        RandomWalkDesign(replace(DESIGN.walk, burn_in=0)), labels, scores, method=method, plain=True
    )
    path, weight = NETWORK.group[DESIGN.walk.account], 1 / NETWORK.degree[DESIGN.walk.account[1:]]
    for g, name in enumerate(NETWORK.names):
        assert result.get("share", name).value == pytest.approx(np.average(path[1:] == g, weights=weight))
        assert result.get("tie_share", name, name).value == pytest.approx(
            np.mean((path[1:] == g) & (path[:-1] == g))
        )
    assert result.get("mean_degree").value == pytest.approx(1 / weight.mean())


def test_pooling_halves_mean_squared_error():
    truth, errors = NETWORK.compute_truth(), []
    for seed in range(30):
        results = [
            estimate_groups(NETWORK.sample_walk(200, seed), NETWORK.label_all(), None, plain=plain)
            for plain in (True, False)
        ]
        errors.append(
            [
                [result.get("share", name).value - truth["share", name, None] for name in "abc"]
                for result in results
            ]
        )
    plain, pooled = np.square(errors).mean(axis=(0, 2))
    assert pooled < plain / 2


@pytest.mark.parametrize("kind", ["lists", "unconfirmed", "imported", "unscored", "chains"])
def test_estimates_are_unbiased_for_each_crawl_kind(kind):
    network = KnownNetwork.generate(600, (0.45, 0.3, 0.25), false_entries=2 * (kind == "unconfirmed"))
    results = []
    for seed in range(30):
        chains = 4 if kind == "chains" else 1
        design = network.sample_walk(600 // chains, seed, chains=chains, with_lists=kind != "imported")
        scores = network.simulate_scores(seed=seed)
        if kind == "unscored":
            scores[(design.walk.length == 0) | (np.arange(600) % 7 == 0)] = np.nan
        rank = network.degree * 1.0 if kind == "unconfirmed" else None
        results.append(
            estimate_groups(
                design, network.label_queue(draw_labels(design, 150, seed=seed)), scores, rank=rank
            )
        )
    assert_unbiased_and_covering(results, network.compute_truth(), coverage=0.87)


@pytest.mark.parametrize("known_for_entries", [True, False])
def test_domain_estimates_are_unbiased(known_for_entries):
    domain_mask, results = (NETWORK.group == 0) | (np.arange(600) % 2 == 0), []
    for seed in range(30):
        design = NETWORK.sample_walk(500, seed)
        domain = domain_mask & (known_for_entries | (design.walk.length > 0))
        labels = NETWORK.label_queue(draw_labels(design, 150, domain=domain, seed=seed))
        results.append(
            estimate_groups(design, labels, NETWORK.simulate_scores(seed=seed), domain=domain, cutoffs=[0.4])
        )
    assert_unbiased_and_covering(results, NETWORK.compute_truth(domain_mask, cutoff=0.4))


@pytest.mark.parametrize("method", ["design", "matrix", "uncorrected"])
def test_renaming_groups_permutes_results(method):
    order = np.array([2, 0, 1])
    codes = np.where(LABELS.codes >= 0, np.argsort(order)[LABELS.codes], LABELS.codes)
    renamed = replace(LABELS, groups=("c", "a", "b"), codes=codes)
    after = estimate_groups(DESIGN, renamed, SCORES[:, order], method=method)
    for each in estimate_groups(DESIGN, LABELS, SCORES, method=method):
        other = after.get(each.quantity, each.group, each.other)
        assert (other.value, other.low, other.high) == pytest.approx(
            (each.value, each.low, each.high), abs=1e-4
        )


def test_reindexing_nodes_preserves_results():
    old = np.random.default_rng(0).permutation(DESIGN.walk.account_count)
    new, rows = np.argsort(old), DESIGN.walk.lists[old]
    walk = Walk(
        chain=DESIGN.walk.chain,
        number=DESIGN.walk.number,
        account=new[DESIGN.walk.account],
        other=np.where(DESIGN.walk.other >= 0, new[DESIGN.walk.other], -1),
        moved=DESIGN.walk.moved,
        length=DESIGN.walk.length[old],
        lists=csr_array((rows.data, new[rows.indices], rows.indptr), shape=rows.shape),
        confirmed=DESIGN.walk.confirmed[old],
    )
    design = RandomWalkDesign(walk)
    draw = draw_labels(design, 150)
    assert old[draw.queue].tolist() == LABELS.draws[0].queue.tolist()
    result = estimate_groups(design, Labels(NETWORK.names, LABELS.codes[old], (draw,)), SCORES[old])
    assert_values_match(index_values(result), index_values(estimate_groups(DESIGN, LABELS, SCORES)))


def test_held_out_prediction_matches_refit():
    labelled = LABELS.draws[0].queue
    held_out = predict_class_probabilities(DESIGN, SCORES, labelled, LABELS.codes, 3)[:, labelled[:10]]
    refits = [
        predict_class_probabilities(DESIGN, SCORES, np.delete(labelled, i), LABELS.codes, 3)[:, labelled[i]]
        for i in range(10)
    ]
    assert np.abs(held_out.T - refits).max() < 0.03


def test_derived_quantities_are_consistent_with_totals():
    result = estimate_groups(DESIGN, LABELS, SCORES, cutoffs=(0.1, 1.0), compare=("a", "c"), size=True)
    for quantity, at in (("share", None), ("tie_share", None), ("visibility", 0.1)):
        assert sum(
            each.value for each in result if (each.quantity, each.at) == (quantity, at)
        ) == pytest.approx(1)
    a, c = result.get("share", "a"), result.get("share", "c")
    assert result.get("share_difference", "a", "c").value == pytest.approx(a.value - c.value)
    assert result.get("overrepresentation", "a", at=0.1).value == pytest.approx(
        result.get("visibility", "a", at=0.1).value - a.value
    )
    assert result.get("size", "a").value == pytest.approx(result.get("size").value * a.value)
    assert a.effective_size == pytest.approx(a.value * (1 - a.value) / a.se**2)
    json.dumps(result.to_dict(), allow_nan=False)


def test_matrix_method_inverts_asymmetric_confusion():
    network, confusion, results = KnownNetwork.generate(600), np.array([[0.9, 0.1], [0.3, 0.7]]), []
    for seed in range(150):
        predicted_classes = np.random.default_rng([seed, 2]).random(600) < confusion[network.group, 1]
        design, scores = network.sample_walk(300, seed), np.eye(2)[predicted_classes * 1]
        results.append(
            estimate_groups(design, network.label_none(), scores, method="matrix", confusion=confusion)
        )
    assert_unbiased_and_covering(results, network.compute_truth(), coverage=0.92)
    plain = estimate_groups(design, network.label_none(), scores, method="uncorrected").get("share", "b")
    assert results[-1].get("share", "b").se == pytest.approx(plain.se / np.linalg.det(confusion))


def test_confusion_counts_add_variance():
    network, counts = KnownNetwork.generate(600), np.array([[90, 10], [15, 35]])
    design, rates = network.sample_walk(300), counts / counts.sum(axis=1, keepdims=True)
    exact, counted = (
        estimate_groups(
            design, network.label_none(), network.simulate_scores(), method="matrix", confusion=each
        ).get("share", "b")
        for each in (rates, counts)
    )
    added = ((1 - exact.value) ** 2 * 0.1 * 0.9 / 100 + exact.value**2 * 0.3 * 0.7 / 50) / 0.6**2
    assert counted.value == pytest.approx(exact.value)
    assert counted.se**2 == pytest.approx(exact.se**2 + added)


def test_absent_group_has_no_estimates():
    labels = replace(LABELS, groups=(*NETWORK.names, "d"))
    result = estimate_groups(DESIGN, labels, np.pad(SCORES, ((0, 0), (0, 1))))
    assert {each.value for each in result if "d" in (each.group, each.other)} == {None}
    assert result.get("share", "a").low is not None
    assert "absent_group" in [warning.code for warning in result.warnings]


def test_burn_in_is_discarded_from_each_chain():
    walk = replace(NETWORK.sample_walk(100, chains=3).walk, burn_in=30)
    assert walk.number[RandomWalkDesign(walk).kept].tolist() == list(range(31, 101)) * 3


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"labels": NETWORK.label_queue(LABELS.draws[0], 10)}, NotEnoughDataError, "at least 20"),
        ({"labels": replace(LABELS, draws=())}, NotEnoughDataError, "chosen by hand"),
        (
            {"design": RandomWalkDesign(replace(DESIGN.walk, burn_in=395))},
            NotEnoughDataError,
            "Crawl further",
        ),
        ({"domain": np.zeros(600, dtype=bool)}, NotEnoughDataError, "selects 0 of"),
        ({"method": "matrix", "scores": None}, NotEnoughDataError, "needs scores"),
        ({"method": "matrix", "confusion": np.full((3, 3), 1 / 3)}, NotEnoughDataError, "cannot be inverted"),
        (
            {"method": "matrix", "labels": NETWORK.label_queue(LABELS.draws[0], 8)},
            NotEnoughDataError,
            "of each group",
        ),
        ({"method": "matrix", "confusion": np.eye(2)}, InputError, "3 by 3"),
        ({"method": "matrix", "confusion": np.eye(3) / 2}, InputError, "sum to 1"),
        ({"confusion": np.eye(3)}, InputError, 'method="matrix"'),
        ({"method": "best"}, InputError, "one of"),
        ({"cutoffs": (20,)}, InputError, "cut-off"),
        ({"level": 95}, InputError, "level"),
        ({"compare": ("a", "z")}, InputError, "two different groups"),
        ({"scores": SCORES[:, :2]}, InputError, "3 groups"),
    ],
)
def test_estimate_groups_rejects_invalid_input(changes, error, message):
    with pytest.raises(error, match=message):
        estimate_groups(**{"design": DESIGN, "labels": LABELS, "scores": SCORES, **changes})
