from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from adjustedwalk.crawler.storage import documents
from adjustedwalk.estimation import InputError, NotEnoughDataError
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.labels.inclusion import Inclusion
from adjustedwalk.estimation.labels.labels import SKIPPED, UNLABELLED
from adjustedwalk.estimation.labels.sampling import Draw, draw_labels

from .known_network import KnownNetwork, assert_unbiased_and_covering, index_values

NETWORK = KnownNetwork.generate(600)
RUNS = range(40)
# Wrong one way only, so that the predictions cannot be right without the correction.
BIASED_SCORES = np.eye(2)[NETWORK.group * (np.arange(600) % 3 > 0)]


@pytest.mark.parametrize("entries", [True, False])
def test_inclusion_probabilities_are_unbiased(entries):
    network = NETWORK
    design, counts = network.sample_walk(200), []
    ends = np.stack([design.walk.other[5:], design.walk.account[5:]])
    for seed in range(60):
        first = network.label_queue(draw_labels(design, 80, entries=entries, seed=seed), 60)
        second = draw_labels(design, 70, earlier=first, entries=entries, seed=seed)
        inclusion = Inclusion(design, network.label_queue(second, 50, first))
        labelled = np.isin(np.arange(600), inclusion.accounts)
        counts.append(
            [
                np.mean(labelled[ends] / inclusion.probability[ends]),
                np.mean(labelled[ends].all(axis=0) / inclusion.compute_joint_probability(ends)),
            ]
        )
    assert (np.abs(np.mean(counts, axis=0) - 1) < 4 * np.std(counts, axis=0) / np.sqrt(60) + 0.02).all()
    assert np.mean(counts, axis=0) == pytest.approx(1, abs=0.25)


def test_queue_prefix_is_unbiased():
    designs = [NETWORK.sample_walk(250, seed) for seed in RUNS]
    results = [
        estimate_groups(design, NETWORK.label_queue(draw_labels(design, 300, seed=seed), 100), BIASED_SCORES)
        for seed, design in enumerate(designs)
    ]
    assert_unbiased_and_covering(results, NETWORK.compute_truth())


def test_second_round_lowers_variance():
    first, both = [], []
    for seed in RUNS:
        design = NETWORK.sample_walk(300, seed)
        earlier = NETWORK.label_queue(draw_labels(design, 80, seed=seed), 50)
        draw = draw_labels(design, 150, earlier=earlier, scores=BIASED_SCORES, seed=seed)
        assert len(draw.queue) == 150
        assert (earlier.codes[draw.queue] == UNLABELLED).all()
        first.append(estimate_groups(design, earlier, BIASED_SCORES).get("share", "b").se)
        both.append(estimate_groups(design, NETWORK.label_queue(draw, earlier=earlier), BIASED_SCORES))
    assert_unbiased_and_covering(both, NETWORK.compute_truth())
    assert np.mean([each.get("share", "b").se for each in both]) < 0.7 * np.mean(first)


@pytest.mark.parametrize("second_round", [0, 3, 80])
def test_crawl_continued_after_draw_is_unbiased(second_round):
    results = []
    for seed in RUNS:
        labels = NETWORK.label_queue(draw_labels(NETWORK.sample_walk(120, seed), 100, seed=seed))
        design = NETWORK.sample_walk(600, seed)
        if second_round:
            labels = NETWORK.label_queue(
                draw_labels(design, 80, earlier=labels, seed=seed), second_round, labels
            )
        results.append(estimate_groups(design, labels, BIASED_SCORES))
    assert_unbiased_and_covering(results, NETWORK.compute_truth())


def test_favour_oversamples_rare_group_without_bias():
    network = KnownNetwork.generate(1000, (0.975, 0.025))
    has_keyword = (network.group == 1) | (np.arange(1000) % 20 == 0)
    estimates, results = np.zeros(2), []
    for seed in RUNS:
        design = network.sample_walk(400, seed)
        draws = [
            draw_labels(design, 100, favour=favour, seed=seed)
            for favour in (None, np.where(has_keyword, 5.0, 1))
        ]
        estimates += [network.group[draw.queue].sum() for draw in draws]
        results.append(estimate_groups(design, network.label_queue(draws[1]), None))
    assert estimates[1] > 2.5 * estimates[0]
    assert_unbiased_and_covering(results, {("share", "b", None): 0.025})


def test_cannot_tell_is_separate_class():
    is_ambiguous = (NETWORK.group == 1) & (np.arange(600) % 2 == 0)
    answers, results = replace(NETWORK, group=np.where(is_ambiguous, 2, NETWORK.group)), []
    for seed in RUNS:
        design = NETWORK.sample_walk(300, seed)
        results.append(
            estimate_groups(
                design, answers.label_queue(draw_labels(design, 200, seed=seed)), BIASED_SCORES * 0.9
            )
        )
    truth = {
        key: value
        for key, value in NETWORK.compute_truth(~is_ambiguous).items()
        if key[0] in ("share", "tie_share")
    }
    assert_unbiased_and_covering(
        results, {**truth, ("cannot_tell", "cannot tell", None): is_ambiguous.mean()}
    )
    bounds = [result.get("share_bounds", "b") for result in results]
    assert np.mean([each.low < 0.3 - is_ambiguous.mean() and each.high > 0.3 for each in bounds]) > 0.75


def test_gap_excludes_later_answers_unless_skipped():
    design = NETWORK.sample_walk(300)
    draw = draw_labels(design, 100)
    gapped = NETWORK.label_queue(draw)
    gapped.codes[draw.queue[60]] = UNLABELLED
    result = estimate_groups(design, gapped, BIASED_SCORES)
    assert gapped.find_gaps(draw).tolist() == [draw.queue[60]]
    assert index_values(result) == index_values(
        estimate_groups(design, NETWORK.label_queue(draw, 60), BIASED_SCORES)
    )
    assert "label_gaps" in [warning.code for warning in result.warnings]
    gapped.codes[draw.queue[60]] = SKIPPED
    assert estimate_groups(design, gapped, BIASED_SCORES).details["labels"] == 99


def test_queue_contains_only_eligible_nodes():
    design, domain = NETWORK.sample_walk(200), np.arange(600) % 2 == 0
    assert domain[draw_labels(design, 80, domain=domain).queue].all()
    assert not np.isin(draw_labels(design, 80).queue, design.walk.visited).all()
    assert np.isin(draw_labels(design, 80, entries=False).queue, design.walk.visited).all()
    with_refusals = KnownNetwork.generate(600, false_entries=2).sample_walk(200)
    assert np.isin(draw_labels(with_refusals, 80).queue, with_refusals.walk.visited).all()


@pytest.mark.parametrize("answered_count", [None, 0, 3])
def test_domain_draw_is_refused_for_whole_population(answered_count):
    design = NETWORK.sample_walk(300)
    abandoned = (
        None if answered_count is None else NETWORK.label_queue(draw_labels(design, 200), answered_count)
    )
    draw = draw_labels(design, 80, earlier=abandoned, domain=np.arange(600) % 2 == 0)
    with pytest.raises(NotEnoughDataError, match="only a part"):
        estimate_groups(design, NETWORK.label_queue(draw, earlier=abandoned), BIASED_SCORES)


def test_later_round_creates_no_gaps():
    design = NETWORK.sample_walk(300)
    first = NETWORK.label_queue(draw_labels(design, 200), 50)
    both = NETWORK.label_queue(draw_labels(design, 200, earlier=first), earlier=first)
    assert (both.codes[first.draws[0].queue[60:]] >= 0).any()
    assert [len(both.find_gaps(draw)) for draw in both.draws] == [0, 0]


def test_census_labels_override_draw():
    design = NETWORK.sample_walk(300)
    drawn_first = replace(NETWORK.label_all(), draws=(draw_labels(design, 30),))
    estimates = index_values(estimate_groups(design, drawn_first, None))
    expected = index_values(estimate_groups(design, NETWORK.label_all(), None))
    assert estimates.keys() == expected.keys()
    for key, expected_value in expected.items():
        assert estimates[key] == pytest.approx(expected_value, rel=1e-12)


def test_long_walk_draws_only_sampled_nodes():
    design = NETWORK.sample_walk(1500)
    assert [draw_labels(design, count).listed for count in (25, 400)] == [False, True]


def test_rare_group_interval_covers_members_without_keyword():
    network, covered = KnownNetwork.generate(1000, (0.96, 0.04)), []
    has_keyword = (network.group == 1) & (np.arange(1000) % 2 == 0)
    for seed in RUNS:
        design = network.sample_walk(500, seed)
        labels = network.label_queue(
            draw_labels(design, 80, favour=np.where(has_keyword, 10.0, 1), seed=seed)
        )
        share = estimate_groups(design, labels, np.eye(2)[has_keyword * 1]).get("share", "b")
        covered.append(share.low <= 0.04 <= share.high)
    assert np.mean(covered) >= 0.9


def test_oversized_draw_takes_each_node_once():
    design = NETWORK.sample_walk(100)
    labels = NETWORK.label_queue(draw_labels(design, 10_000, entries=False))
    assert sorted(labels.draws[0].queue) == sorted(design.walk.visited)
    assert estimate_groups(design, labels, None).get("share", "a").label_variance == 0
    with pytest.raises(NotEnoughDataError, match="All have a label"):
        draw_labels(design, 5, earlier=labels, entries=False)


def test_stored_draw_gives_same_estimates():
    design, store = NETWORK.sample_walk(200), {}
    draw = draw_labels(design, 60)
    fake_store = SimpleNamespace(write_document=store.__setitem__, read_document=store.get)
    documents.save_record(fake_store, "draw", draw)
    again = documents.load_record(fake_store, "draw", Draw)
    assert index_values(estimate_groups(design, NETWORK.label_queue(again), BIASED_SCORES)) == index_values(
        estimate_groups(design, NETWORK.label_queue(draw), BIASED_SCORES)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [({"count": 0}, "at least 1"), ({"count": 5, "favour": np.zeros(600)}, "positive")],
)
def test_draw_labels_rejects_invalid_input(options, message):
    with pytest.raises(InputError, match=message):
        draw_labels(NETWORK.sample_walk(100), **options)
