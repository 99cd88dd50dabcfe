"""Diagnostics, warning codes, plans and classifier quality."""

from dataclasses import replace

import numpy as np
import pytest

from adjustedwalk.estimation import InputError, NotEnoughDataError
from adjustedwalk.estimation.classification.quality import evaluate_classifier
from adjustedwalk.estimation.designs.random_walk.design import RandomWalkDesign
from adjustedwalk.estimation.groups.descriptives import describe_accounts
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.groups.planning import compute_current_margin, plan_margin
from adjustedwalk.estimation.groups.running_estimates import compute_running_shares
from adjustedwalk.estimation.labels.labels import has_outgrown_labels
from adjustedwalk.estimation.labels.sampling import draw_labels

from .known_network import KnownNetwork, get_warning_codes

NETWORK = KnownNetwork.generate(1500)
DESIGN = NETWORK.sample_walk(600)
LABELS = NETWORK.label_queue(draw_labels(DESIGN, 200))
SCORES = NETWORK.simulate_scores()
RESULT = estimate_groups(DESIGN, LABELS, SCORES)


def diagnose_census(network, design):
    return get_warning_codes(estimate_groups(design, network.label_all(), None))


def make_two_communities(bridges):
    """Two communities, each a group, joined by a few ties."""
    half = KnownNetwork.generate(300).ties
    ties = np.kron(np.eye(2), half).astype(bool)
    ties[np.arange(bridges), 300 + np.arange(bridges)] = True
    return KnownNetwork(ties | ties.T, np.arange(600) // 300, ("a", "b"), ties | ties.T)


def test_sound_study_has_no_warnings():
    assert RESULT.warnings == ()
    assert RESULT.details["diagnostics"]["r_hat"] < 1.05


def test_rare_community_crossings_warn_not_mixed():
    network = make_two_communities(12)
    assert (
        sum("not_mixed" in diagnose_census(network, network.sample_walk(1500, seed)) for seed in range(5))
        >= 4
    )


@pytest.mark.parametrize("options", [{}, {"with_lists": False}, {"chains": 4, "start": [9, 309, 10, 310]}])
@pytest.mark.parametrize("bridges", [0, 1])
def test_chains_in_separate_regions_are_refused(bridges, options):
    # The groups are equally common in both regions, so R-hat cannot detect this.
    network = replace(make_two_communities(bridges), group=np.arange(600) % 2)
    designs = (
        network.sample_walk(300, seed, **{"chains": 2, "start": [9, 309], **options}) for seed in range(20)
    )
    design = next(each for each in designs if (each.path // 300 == each.walk.chain % 2).all())
    for analyze in (estimate_groups, describe_accounts):
        with pytest.raises(NotEnoughDataError, match="2 separate regions") as raised:
            analyze(design, network.label_all(), None)
        assert raised.value.code == "disconnected_chains"
    assert compute_current_margin(design, network.label_all()) is None


def test_chains_from_different_starts_in_one_region_are_accepted():
    for seed in range(10):
        assert not diagnose_census(NETWORK, NETWORK.sample_walk(200, seed, chains=3, start=[0, 500, 1000]))


def test_disagreeing_chains_withhold_intervals():
    network = make_two_communities(1)
    designs = (network.sample_walk(200, seed, chains=2, start=0) for seed in range(100))
    design = next(
        each for each in designs if (each.path[each.batch < 10] // 300 == each.walk.chain[each.kept]).all()
    )
    result = estimate_groups(design, network.label_all(), None, size=True)
    assert "chains_disagree" in get_warning_codes(result)
    assert {each.low for each in result} == {None}
    shares = compute_running_shares(design, network.simulate_scores(0))
    assert [each.shares[-1].tolist() for each in shares] == [[1, 0], [0, 1]]


def test_small_group_warns_few_members():
    network = KnownNetwork.generate(600, (0.97, 0.03))
    design = network.sample_walk(300)
    labels = network.label_queue(draw_labels(design, 100))
    assert 0 < (labels.codes == 1).sum() < 10
    assert "few_members" in get_warning_codes(estimate_groups(design, labels, None))


def test_constant_column_warns_no_variation():
    result = describe_accounts(DESIGN, columns={"constant": np.full(1500, 3.0)})
    assert (result.get("mean").value, result.get("mean").low) == (3, None)
    assert get_warning_codes(result) == ["no_variation"]


@pytest.mark.parametrize(
    ("method", "code"), [("matrix", "matrix_assumptions"), ("uncorrected", "uncorrected")]
)
def test_other_methods_warn_of_assumptions_and_unscored_nodes(method, code):
    assert get_warning_codes(estimate_groups(DESIGN, LABELS, SCORES, method=method)) == [code]
    scores = SCORES.copy()
    scores[DESIGN.sampled_nodes[:7]] = np.nan
    result = estimate_groups(DESIGN, LABELS, scores, method=method)
    assert get_warning_codes(result) == ["unscored", code]
    assert result.warnings[0].message.startswith("7 ")


def test_tiny_component_and_heavy_weights_warn():
    tiny = KnownNetwork.generate(25)
    assert "tiny_component" in diagnose_census(tiny, tiny.sample_walk(1000))
    length = DESIGN.walk.length * 100
    length[DESIGN.walk.account[-3:]] = 1
    assert "heavy_weights" in diagnose_census(NETWORK, RandomWalkDesign(replace(DESIGN.walk, length=length)))


def test_few_labelled_edges_withhold_homophily():
    network = KnownNetwork.generate(1500, (0.98, 0.02), preference=1)
    design = network.sample_walk(600)
    labels = network.label_queue(draw_labels(design, 150))
    result = estimate_groups(design, labels, network.simulate_scores())
    assert result.get("share", "b").low is not None
    assert result.get("homophily", "b").value is result.get("tie_share", "b", "b").value is None
    assert "few_ties" in [warning.code for warning in result.warnings]


def test_label_noise_is_excluded_from_design_variance():
    draws = (NETWORK.label_queue(draw_labels(DESIGN, 100, seed=seed)) for seed in range(40))
    everyone, *estimates = (
        estimate_groups(DESIGN, labels, SCORES).get("ingroup_share", "a")
        for labels in (NETWORK.label_all(), *draws)
    )
    designs = np.mean([each.se**2 * (1 - each.label_variance) for each in estimates])
    labels = np.mean([each.se**2 * each.label_variance for each in estimates])
    assert abs(designs - everyone.se**2) < 0.08 * labels


def test_following_plan_reaches_margin():
    reached = []
    for seed in range(8):
        design = NETWORK.sample_walk(200, seed)
        labels = NETWORK.label_queue(draw_labels(design, 60, seed=seed))
        plan = plan_margin(estimate_groups(design, labels, SCORES), 0.06, requests=200)
        design = NETWORK.sample_walk(200 + plan.more_requests, seed)
        labels = NETWORK.label_queue(
            draw_labels(design, plan.more_labels, earlier=labels, seed=seed), earlier=labels
        )
        reached.append(compute_current_margin(design, labels, SCORES))
    assert np.median(reached) == pytest.approx(0.06, rel=0.3)


def test_plan_selects_limiting_resource():
    assert plan_margin(RESULT, 0.02, requests=600, label_cost=0.01).buys_more == "labels"
    perfect = estimate_groups(DESIGN, NETWORK.label_all(), None, plain=True)
    plan = plan_margin(perfect, 0.005, requests=600)
    assert (plan.buys_more, plan.labels_alone) == ("requests", None)
    assert plan_margin(RESULT, 0.002, requests=600, quantity="homophily").more_labels < 1500
    reached = plan_margin(RESULT, 0.5, requests=600)
    assert (reached.more_requests, reached.more_labels) == (0, 0)
    assert reached.margin == pytest.approx(compute_current_margin(DESIGN, LABELS, SCORES))
    assert compute_current_margin(DESIGN, NETWORK.label_none()) is None


@pytest.mark.parametrize(
    "options", [{"margin": 0}, {"margin": 2}, {"margin": 1e-9}, {"margin": 0.1, "quantity": "shares"}]
)
def test_plan_margin_rejects_invalid_input(options):
    with pytest.raises(InputError):
        plan_margin(RESULT, requests=600, **options)


def test_confusion_matrix_is_weighted_to_population():
    missed = (NETWORK.group == 1) & (np.arange(1500) % 2 == 0)
    scores = np.eye(2)[NETWORK.group * ~missed]
    labels = NETWORK.label_queue(draw_labels(DESIGN, 700, favour=np.where(missed, 1.0, 3.0)))
    quality = evaluate_classifier(DESIGN, labels, scores)
    assert quality.confusion[0] == (1, 0)
    assert quality.recall[1] == pytest.approx(0.5, abs=0.15)
    assert quality.counts[1][1] > 1.5 * quality.counts[1][0]
    assert [each.observed for each in quality.calibration if (each.group, each.score) == ("b", 1)] == [1]


def test_only_census_has_zero_standard_error():
    small = KnownNetwork.generate(30)
    counted = estimate_groups(small.sample_walk(600), small.label_all(), None, size=True)
    assert counted.get("share", "a").se == 0
    assert counted.get("mean_degree").value == pytest.approx(small.degree.mean())
    assert counted.get("size", "b").value == pytest.approx(small.group.sum())
    assert [warning.code for warning in counted.warnings] == ["tiny_component"]
    assert plan_margin(counted, 0.01, requests=30).more_labels == 0
    without_lists = estimate_groups(small.sample_walk(5000, with_lists=False), small.label_all(), None)
    assert without_lists.get("share", "a").se > 0


def test_labels_drawn_before_new_community_are_refused():
    network, confined = make_two_communities(4), 0
    for seed in range(12):
        short, long = network.sample_walk(200, seed, start=100), network.sample_walk(5000, seed, start=100)
        if short.walk.account.max() < 300 and np.mean(long.walk.account >= 300) > 0.45:
            confined += 1
            labels = network.label_queue(draw_labels(short, 100, seed=seed))
            with pytest.raises(NotEnoughDataError, match="do not represent"):
                estimate_groups(long, labels, None)
            assert has_outgrown_labels(short.stage.sum(), long.stage.sum())
            labels = network.label_queue(draw_labels(long, 20, earlier=labels, seed=seed), earlier=labels)
            assert estimate_groups(long, labels, None).get("share", "b").value > 0.1
    assert confined
    grown = estimate_groups(NETWORK.sample_walk(2400), LABELS, SCORES)
    assert [warning.code for warning in grown.warnings] == ["labels_outdated"]
