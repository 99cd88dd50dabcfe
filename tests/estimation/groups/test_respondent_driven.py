"""The respondent-driven design, against simulation of each method's definition and a known population."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from adjustedwalk.estimation.designs.respondent_driven import tree_bootstrap
from adjustedwalk.estimation.designs.respondent_driven.design import RespondentDrivenDesign
from adjustedwalk.estimation.designs.respondent_driven.forest import SEED, RecruitmentForest
from adjustedwalk.estimation.designs.respondent_driven.transitions import estimate_equilibrium_shares
from adjustedwalk.estimation.designs.respondent_driven.weights import solve_inclusion_probabilities
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.labels.labels import Labels
from adjustedwalk.estimation.simulation.recruitment import simulate_recruitment

SIZE = 600


def generate_population(size=SIZE, affinity=3):
    """A fifth of the nodes are in group 1, which has more ties, especially within itself."""
    group = 1 * (np.arange(size) < size / 5)
    probability = 6 / size * np.array([[1, 1.5], [1.5, 2 * affinity]])[group][:, group]
    upper = np.triu(np.random.default_rng(0).random((size, size)) < probability, 1)
    return csr_array(1.0 * (upper + upper.T)), group


TIES, GROUP = generate_population()
DEGREES = TIES.sum(axis=1)


def draw_design(count, rng, size=SIZE, **options):
    nodes, recruiters = simulate_recruitment(TIES, count, rng, seed_weights=DEGREES, **options)
    return RespondentDrivenDesign(RecruitmentForest(recruiters), DEGREES[nodes], size), GROUP[nodes]


def estimate_labelled(design, codes, **options):
    return estimate_groups(design, Labels(("a", "b"), codes, ()), None, **options)


def test_forest_finds_waves_and_trees_in_any_row_order():
    forest = RecruitmentForest(np.array([2, SEED, 3, SEED, 1, 2]))
    assert forest.wave.tolist() == [2, 0, 1, 0, 1, 2]
    assert forest.tree.tolist() == [1, 0, 1, 1, 0, 1]


def test_closed_form_matches_resampled_trees():
    rng = np.random.default_rng(1)
    design, codes = draw_design(40, rng, None, seed_count=3, recruit_probabilities=(0.1, 0.3, 0.3, 0.3))
    values = codes + rng.normal(size=40)

    def resample_totals(recruiter, count):
        recruits = np.flatnonzero(design.forest.recruiter == recruiter)
        totals = np.zeros(count)
        multiplicities = rng.multinomial(len(recruits), np.ones(len(recruits)) / len(recruits), count).T
        for recruit, multiplicity in zip(recruits, multiplicities, strict=True):
            totals += multiplicity * values[recruit]
            if recruit in design.forest.recruiter:
                owners = np.repeat(np.arange(count), multiplicity)
                totals += np.bincount(owners, resample_totals(recruit, len(owners)), count)
        return totals

    errors = design.bootstrap.compute_errors(values)
    assert errors @ errors == pytest.approx(resample_totals(SEED, 50_000).var(), rel=0.03)


@pytest.mark.parametrize(
    ("seed_count", "probabilities"), [(10, (0, 0, 1)), (1, (0, 0, 1)), (5, (0, 0, 0, 1))]
)
def test_weighted_variance_is_unbiased_for_independent_values(seed_count, probabilities):
    rng = np.random.default_rng(9)
    design, _ = draw_design(300, rng, seed_count=seed_count, recruit_probabilities=probabilities)
    # The variance of a sum of 300 independent standard normal values is 300.
    assert np.square(design.bootstrap.compute_coefficients()).sum() == pytest.approx(300, rel=0.1)
    assert design.bootstrap.relative_variance > 2


def test_combined_error_terms_keep_the_variance(monkeypatch):
    design, codes = draw_design(400, np.random.default_rng(2), None)
    exact = design.bootstrap.compute_errors(codes - codes.mean())
    monkeypatch.setattr(tree_bootstrap, "MAX_ERROR_COUNT", 130)
    combined = tree_bootstrap.TreeBootstrap(design.forest).compute_errors(codes - codes.mean())
    assert len(combined) == 130 < len(exact)
    assert np.linalg.norm(combined) == pytest.approx(np.linalg.norm(exact), rel=0.1)


def test_inclusion_probabilities_match_successive_sampling():
    rng, degrees = np.random.default_rng(3), np.repeat([1.0, 4.0, 12.0], [200, 150, 50])
    samples = [rng.choice(degrees, 200, False, degrees / degrees.sum()) for _ in range(300)]
    expected = np.unique(samples, return_counts=True)[1] / 300 / [200, 150, 50]
    estimated = [np.unique(solve_inclusion_probabilities(sample, 400)) for sample in samples]
    np.testing.assert_allclose(np.mean(estimated, axis=0), expected, rtol=0.02)


def test_successive_sampling_approaches_rds_ii_in_a_large_population():
    design, codes = draw_design(100, np.random.default_rng(4), size=10**12)
    result = estimate_labelled(design, codes)
    share, rds_ii = result.get("share", "b"), result.get("rds_ii_share", "b")
    assert share.value == pytest.approx(np.average(codes, weights=1 / design.degrees))
    assert share.value == pytest.approx(rds_ii.value)


@pytest.mark.parametrize("size", [None, 600])
def test_replicate_weights_reproduce_linearized_errors(size):
    design, codes = draw_design(120, np.random.default_rng(5), size)
    replicates = design.compute_replicate_weights(np.arange(120))
    expected = design.estimate_node_total(1.0 * codes) / design.node_weights.estimate_total()
    assert replicates.weights.min() > 0
    np.testing.assert_allclose(
        replicates.linearize(replicates.weights @ codes).terms, expected.terms, atol=1e-10
    )


def test_rds_i_influence_matches_effect_of_repeating_a_respondent():
    rng = np.random.default_rng(6)
    codes, degrees, domain = rng.integers(0, 3, 9000), rng.integers(1, 9, 9000) * 1.0, rng.random(9000) < 0.7
    recruiters = rng.integers(0, np.arange(1, 9000))

    def estimate_rows(rows):
        pairs = np.stack([recruiters[rows[1:] - 1], np.arange(1, len(rows))])
        return estimate_equilibrium_shares(pairs, np.eye(3)[codes[rows]], degrees[rows], domain[rows])

    shares, influence = estimate_rows(np.arange(9000))
    for row in (5, 600, 8000):
        change = estimate_rows(np.append(np.arange(9000), row))[0] - shares
        np.testing.assert_allclose(influence[row], change, rtol=0.02, atol=1e-7)


def test_estimates_are_unbiased_and_cover_when_half_is_sampled():
    rng, ingroup = np.random.default_rng(7), GROUP @ TIES @ GROUP / (GROUP @ DEGREES)
    results = [estimate_labelled(*draw_design(300, rng)) for _ in range(40)]
    for quantity, truth, tolerance in (("share", 0.2, 0.01), ("ingroup_share", ingroup, 0.025)):
        estimates = [result.get(quantity, "b") for result in results]
        assert np.mean([each.value for each in estimates]) == pytest.approx(truth, abs=tolerance)
        assert sum(each.low <= truth <= each.high for each in estimates) >= 36
        assert np.mean([each.se for each in estimates]) < 1.4 * np.std([each.value for each in estimates])
    assert np.mean([result.get("rds_ii_share", "b").value for result in results]) < 0.18
    biased = [result.get("rds_i_share", "b") for result in results]
    assert np.mean([each.value for each in biased]) < 0.17
    assert sum(each.low <= 0.2 <= each.high for each in biased) >= 36
    # The check of the seeds is a test at the 1% level.
    assert sum(bool(result.warnings) for result in results) <= 2


def test_single_chain_has_no_intervals():
    design = RespondentDrivenDesign(RecruitmentForest(np.arange(60) - 1), np.full(60, 5.0))
    result = estimate_labelled(design, np.arange(60) // 3 % 2)
    assert (result.get("share", "b").value, result.get("share", "b").low) == (pytest.approx(0.5), None)
    assert "few_branches" in [warning.code for warning in result.warnings]


def test_groups_that_never_recruit_each_other_have_no_rds_i_share():
    forest = RecruitmentForest(np.maximum((np.arange(150) - 10) // 2, SEED))
    result = estimate_labelled(RespondentDrivenDesign(forest, np.full(150, 5.0)), forest.tree % 2)
    assert result.get("rds_i_share", "b").value is None
    assert result.get("homophily", "b").value == pytest.approx(1)
    assert "bottleneck" in [warning.code for warning in result.warnings]


def test_atypical_seeds_with_short_chains_are_reported():
    rng, (ties, group) = np.random.default_rng(8), generate_population(affinity=15)
    nodes, recruiters = simulate_recruitment(ties, 280, rng, seed_weights=1.0 * group, seed_count=40)
    design = RespondentDrivenDesign(RecruitmentForest(recruiters), ties.sum(axis=1)[nodes])
    assert "seed_dependence" in [each.code for each in estimate_labelled(design, group[nodes]).warnings]
