"""The uniform design's sampling rule and estimates, against known populations."""

from dataclasses import replace

import numpy as np
import pytest

from adjustedwalk.estimation.designs.uniform.count_variance import estimate_count_variance
from adjustedwalk.estimation.designs.uniform.design import UniformDesign
from adjustedwalk.estimation.designs.uniform.sample import ListSample, UniformSample
from adjustedwalk.estimation.designs.uniform.selection import (
    ListAllocation,
    Windows,
    select_entries,
    select_lists,
)
from adjustedwalk.estimation.errors import InputError, NotEnoughDataError
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.labels.sampling import draw_labels

from .known_network import KnownNetwork, assert_unbiased_and_covering, get_warning_codes

SIZE, ISOLATE_COUNT = 600, 100


@pytest.fixture(scope="module")
def network():
    """The last accounts have no ties, and the groups are clustered along the frame."""
    network = KnownNetwork.generate(SIZE, degree=12)
    network.ties[-ISOLATE_COUNT:] = network.ties[:, -ISOLATE_COUNT:] = False
    order = np.argsort(network.group + np.random.default_rng(0).normal(size=SIZE))
    return replace(network, ties=network.ties[order][:, order], group=network.group[order])


@pytest.fixture(scope="module")
def follows(network):
    """The ties, and one-way follows from the first group to the second."""
    one_way = (network.group[:, None] < network.group) & (
        np.random.default_rng(1).random((SIZE, SIZE)) < 0.05
    )
    return network.ties | one_way


def sample_lists(matrix, accounts, probability, seed, limit):
    is_selected = select_lists(seed, accounts, probability)
    rows = {owner: np.flatnonzero(matrix[owner]) for owner in accounts[is_selected].tolist()}
    selected = {owner: row[select_entries(seed, owner, len(row), limit)] for owner, row in rows.items()}
    return ListSample(
        owner=accounts[is_selected],
        probability=probability[is_selected],
        length=np.array([*map(len, rows.values())]),
        selected_count=np.array([*map(len, selected.values())]),
        edges=np.array([(owner, entry) for owner, row in selected.items() for entry in row], dtype=int).T,
    )


def sample_network(network, follows, seed, window_count=SIZE // 3, *, subsample=False, max_length=SIZE):
    windows = Windows(SIZE, 3, seed)
    accounts = np.concatenate(windows.get_ranges(0, window_count))
    length = np.where(network.degree > max_length, 0, network.degree)
    probabilities = np.minimum(
        np.stack([length, follows.sum(axis=1)])[:, accounts] / (14 if subsample else 1), 1
    )
    ties, follow_lists = (
        sample_lists(matrix, accounts, probability, seed, 8 if subsample else None)
        for matrix, probability in zip((network.ties, follows), probabilities, strict=True)
    )
    return UniformSample(
        windows=windows,
        window_count=window_count,
        accounts=accounts,
        window=np.arange(len(accounts)) // 3,
        tie_list_length=length * 1.0,
        degree=np.full(SIZE, np.nan),
        ties=ties,
        follows=follow_lists,
    )


def compute_truth(network, follows):
    member = np.eye(2)[network.group]
    mixing = member.T @ follows @ member / follows.sum()
    truth = network.compute_truth() | {("size", "b", None): member[:, 1].sum()}
    for g, name in enumerate(network.names):
        truth["follows_given", name, None] = mixing[g].sum()
        truth["follows_received", name, None] = mixing[:, g].sum()
        truth |= {("follow_share", name, other): mixing[g, h] for h, other in enumerate(network.names)}
    return truth


@pytest.mark.parametrize("frame_size", [1, 2, 7, 64, 1001])
def test_windows_partition_the_frame(frame_size):
    ranges = Windows(frame_size, 3, seed=1).get_ranges(0, frame_size)
    assert sorted(number for numbers in ranges for number in numbers) == list(range(frame_size))


def test_any_prefix_of_windows_is_evenly_spread_with_equal_probabilities():
    for count in (5, 37, 200):
        positions = np.sort(Windows(100_000, 1, seed=count).compute_positions(np.arange(count)))
        assert np.diff(positions, append=positions[0] + 100_000).max() < 4 * 100_000 / count
    positions = [Windows(11, 1, seed).compute_positions(np.arange(3)) for seed in range(1100)]
    assert np.bincount(np.concatenate(positions)) == pytest.approx(300, abs=55)


def test_list_probabilities_spend_the_budget():
    lengths = np.floor(np.random.default_rng(0).lognormal(0, 2.5, (40, 200)))
    costs, allocation = 2 + np.ceil(lengths / 100), ListAllocation(3.5)
    probabilities = np.array([allocation.add_round(*row, 10) for row in zip(lengths, costs, strict=True)])
    assert (probabilities * costs).sum() == pytest.approx(400 * 3.5, rel=0.15)
    assert ((probabilities > 0) == (lengths > 0)).all()
    assert allocation.add_round(np.array([np.nan]), np.ones(1), 1) == 1


def test_census_is_exact_and_counts_isolates_and_ties_of_unread_hubs(network, follows):
    largest = np.sort(network.degree)[-2]
    assert network.degree.max() > largest
    design = UniformDesign(sample_network(network, follows, 0, max_length=largest))
    result = estimate_groups(design, network.label_all(), None, rank=network.degree * 1.0, size=True)
    for key, expected in compute_truth(network, follows).items():
        assert (result.get(*key).value, result.get(*key).se) == pytest.approx((expected, 0), abs=1e-6), key
    assert result.get("size").value == SIZE


def test_subsampled_estimates_are_unbiased_and_cover(network, follows):
    results, rank = [], network.degree * 1.0
    for seed in range(60):
        design = UniformDesign(sample_network(network, follows, seed, 75, subsample=True))
        labels = network.label_queue(draw_labels(design, 200, rank=rank, seed=seed))
        scores = network.simulate_scores(seed=seed)
        results.append(estimate_groups(design, labels, scores, rank=rank, size=True))
    assert_unbiased_and_covering(results, compute_truth(network, follows), coverage=0.91)


def test_reciprocity_lowers_the_error_of_tie_shares(network, follows):
    labels, errors = network.label_all(), []
    expected = network.compute_truth()["tie_share", "b", "b"]
    for seed in range(40):
        design = UniformDesign(sample_network(network, follows, seed, 30))
        results = (estimate_groups(design, labels, None, plain=plain) for plain in (False, True))
        errors.append([result.get("tie_share", "b", "b").value - expected for result in results])
    calibrated, plain = np.square(errors).mean(axis=0)
    assert calibrated < 0.7 * plain


def test_reciprocity_is_ignored_if_one_group_hides_its_lists(network, follows):
    sample = sample_network(network, follows, 0, 150)
    edges = sample.ties.edges[:, network.group[sample.ties.edges[0]] == 0]
    design = UniformDesign(replace(sample, ties=replace(sample.ties, edges=edges)))
    calibrated, plain = (
        estimate_groups(design, network.label_all(), None, plain=each) for each in (False, True)
    )
    assert calibrated.get("tie_share", "a", "a") == plain.get("tie_share", "a", "a")


def test_size_variance_matches_the_sampling_variance_with_waves_of_density():
    generator = np.random.default_rng(0)
    counts = generator.binomial(100, np.repeat(generator.uniform(0.1, 0.9, 40), 250))
    totals, variances = [], []
    for seed in range(200):
        windows = Windows(len(counts), 1, seed)
        sampled = counts[windows.compute_positions(np.arange(90))]
        totals.append(sampled.sum())
        variances.append(estimate_count_variance(windows, sampled))
    assert np.mean(variances) == pytest.approx(np.var(totals), rel=0.3)


def test_size_of_a_frame_without_gaps_is_exact(network, follows):
    size, _ = UniformDesign(sample_network(network, follows, 0, 37)).estimate_population_size()
    assert (size.value, size.relative_se) == (SIZE, 0)


def test_jackknife_and_linearized_variances_match_the_sampling_variance(network, follows):
    means, variances = [], []
    for seed in range(150):
        design = UniformDesign(sample_network(network, follows, seed, 41))
        mean = design.estimate_node_total(network.group * 1.0) / design.estimate_node_total(np.ones(SIZE))
        replicates = design.compute_replicate_weights(design.sampled_nodes)
        assert replicates.weights.min() >= 0
        estimates = replicates.weights @ network.group[design.sampled_nodes]
        assert replicates.compute_variance(estimates) == pytest.approx(mean.errors @ mean.errors)
        means.append(mean.value)
        variances.append(mean.errors @ mean.errors)
    assert np.mean(variances) == pytest.approx(np.var(means), rel=0.3)


def test_earlier_stage_is_restored_after_second_pass(network, follows):
    first, complete = (sample_network(network, follows, 0, subsample=each) for each in (True, False))
    design = UniformDesign(
        replace(
            first, second_pass_count=first.window_count, ties=replace(first.ties, second_pass=complete.ties)
        )
    )
    assert design.edge_weights.weight.sum() == pytest.approx(network.ties.sum() / 2)
    restored = design.restore_stage(np.array([40, 0]), include_listed=False).edge_weights
    expected = UniformDesign(sample_network(network, follows, 0, 40, subsample=True)).edge_weights
    np.testing.assert_array_equal(restored.units, expected.units)
    np.testing.assert_allclose(restored.weight, expected.weight)


def test_share_target_labels_sampled_accounts_only_and_withholds_ties(network, follows):
    design, rank = UniformDesign(sample_network(network, follows, 0, 50)), network.degree * 1.0
    draw = draw_labels(design, 100, target="share", rank=rank)
    assert np.isin(draw.queue, design.sampled_nodes).all()
    labels = network.label_queue(draw)
    result = estimate_groups(design, labels, None, rank=rank)
    assert result.get("share", "b").se > 0
    assert "ties_not_labelled" in get_warning_codes(result)
    for quantity in ("tie_share", "homophily", "follow_share", "follows_given"):
        assert {each.value for each in result.select(quantity)} == {None}
    draw = draw_labels(design, 150, earlier=labels, target="ties", rank=rank)
    result = estimate_groups(design, network.label_queue(draw, earlier=labels), None, rank=rank)
    assert result.get("homophily", "b").se > 0
    with pytest.raises(InputError, match="all, share, ties"):
        draw_labels(design, 10, target="homophily")


@pytest.mark.parametrize(("error", "is_withheld"), [(0.5, True), (0.0, False)])
def test_follow_share_needs_labelled_pairs_or_well_predicted_followers(network, error, is_withheld):
    """Without a follow between two members, no draw can label such a pair."""
    follows = network.ties & ~np.outer(network.group, network.group).astype(bool)
    design, rank = UniformDesign(sample_network(network, follows, 0, 50)), network.degree * 1.0
    labels = network.label_queue(draw_labels(design, 30, rank=rank))
    result = estimate_groups(design, labels, network.simulate_scores(error), rank=rank)
    assert ("few_follows" in get_warning_codes(result)) == is_withheld
    assert (result.get("follow_share", "b", "b").value is None) == is_withheld


def test_small_or_unreadable_samples_are_diagnosed(network, follows):
    sample, domain_mask = sample_network(network, follows, 0, 8), np.ones(SIZE, dtype=bool)
    diagnostics = UniformDesign(sample).diagnose(domain_mask)
    assert (get_warning_codes(diagnostics), diagnostics.supports_intervals) == (["few_windows"], False)
    few_lists = UniformDesign(sample_network(network, follows, 0, 11, subsample=True)).diagnose(domain_mask)
    assert (get_warning_codes(few_lists), few_lists.supports_intervals) == (["few_lists"], True)
    with pytest.raises(NotEnoughDataError, match="no open account"):
        UniformDesign(replace(sample, window_count=0))
    sample = sample_network(network, follows, 0, 50)
    assert not UniformDesign(sample).diagnose(domain_mask).warnings
    lists = sample.ties
    is_readable = lists.owner % 4 > 0
    lists = replace(
        lists,
        length=np.where(is_readable, lists.length, -1),
        selected_count=lists.selected_count * is_readable,
        edges=lists.edges[:, lists.edges[0] % 4 > 0],
    )
    diagnostics = UniformDesign(replace(sample, ties=lists)).diagnose(domain_mask)
    assert get_warning_codes(diagnostics) == ["unreadable_lists"]
