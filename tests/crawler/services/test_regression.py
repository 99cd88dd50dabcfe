"""`regress`, `compare` and a classifier from an earlier study, through the library and the commands."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from adjustedwalk.cli import comparison_plot, regression_report
from adjustedwalk.crawler import Network, Study, generate_network, true_values
from adjustedwalk.estimation import AdjustedWalkError, Estimate, Estimates, compare_estimates
from tests.labelling import label_from_truth

FORMULA = "log1p(posts) ~ group + client"
CODEBOOK = {"journalist": "Reports the news.", "other": "Anyone else."}
NETWORK, LATER_NETWORK = generate_network(3000), generate_network(3000, minority=0.45, seed=1)
POPULATION = NETWORK.profiles.assign(group=NETWORK.hidden["group"])


def create_study(path, network, label_count=250, **options):
    with Study(path) as study:
        study.crawl(network, **{"accounts": 700} | options)
        if label_count:
            label_from_truth(study, network, label_count, codebook=CODEBOOK)
    return path


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("regression")
    return {
        "walk": create_study(directory / "walk.db", NETWORK),
        "uniform": create_study(directory / "uniform.db", NETWORK, design="uniform"),
        "later": create_study(directory / "later.db", LATER_NETWORK),
    }


@pytest.fixture
def study(paths, tmp_path):
    with Study(shutil.copy(paths["walk"], tmp_path)) as study:
        yield study


def fit_population(formula, table=POPULATION):
    formula = formula.replace("log1p", "np.log1p").replace("group", "I(1 * (group == 'journalist'))")
    return (
        smf.ols(formula, table).fit().params.rename({"I(1 * (group == 'journalist'))": "group[journalist]"})
    )


def assert_near_truth(estimate, truth):
    assert abs(estimate.value - truth) < 3.5 * estimate.se


def get_codes(result):
    return [warning.code for warning in result.warnings]


@pytest.mark.parametrize("design", ["walk", "uniform"])
def test_coefficients_are_near_the_population_fit_and_the_report_builds(paths, design):
    with Study(paths[design]) as study:
        result = study.regress(FORMULA)
    for name, truth in fit_population(FORMULA).items():
        assert_near_truth(result.get_term(name.replace("[T.", "[")), truth)
    assert result.get_term("group[journalist]").se < 0.25
    report = regression_report(result, paths[design])
    assert FORMULA in report.methods
    assert list(report.plots) == ["coefficients", "marginal_effects"]


def test_both_stores_give_the_same_regression(study, store_location):
    with study.copy(store_location) as copy:
        actual, expected = (each.regress(FORMULA).to_frame()[["value", "se"]] for each in (copy, study))
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-5)


def test_where_selects_by_profile_column_and_by_label(study):
    result = study.regress("log1p(posts) ~ 1", where="group = journalist and client != tablet")
    selected = POPULATION.query("group == 'journalist' and client != 'tablet'")
    assert_near_truth(result.get_term("Intercept"), np.log1p(selected["posts"]).mean())
    assert result.get_term("Intercept").value > study.regress("log1p(posts) ~ 1").get_term("Intercept").high


def test_regress_command_writes_json_a_plot_and_a_report(cli, study, tmp_path):
    arguments = "regress", "walk.db", "--formula", "group ~ posts", "--family", "binomial"
    printed = json.loads(cli(*arguments, "--json", "--plot", "plot.svg", "--report", "report.html").stdout)
    rows = [(row["quantity"], row["term"]) for row in printed["estimates"]]
    assert rows == [("coefficient", "Intercept"), ("coefficient", "posts"), ("marginal_effect", "posts")]
    assert (printed["formula"], printed["response"]) == ("group ~ posts", "group[journalist]")
    assert "Odds ratio" in (tmp_path / "report.html").read_text()
    assert "<svg" in (tmp_path / "plot.svg").read_text()
    assert f"{printed['estimates'][1]['value']:.3g}" in cli(*arguments).stdout


def test_fully_labelled_crawl_equals_statsmodels_on_the_exported_weights(tmp_path):
    with Study(create_study(tmp_path / "labelled.db", NETWORK, 0, accounts=200)) as study:
        truth = POPULATION.set_axis(NETWORK.ids)
        accounts = study.tables().accounts.query("weight > 0")
        study.import_labels(truth["group"][study.tables().accounts["id"]].to_dict())
        result = study.regress("posts ~ group", plain=True)
    expected = smf.wls(
        "posts ~ I(1 * (group == 'journalist'))", truth.loc[accounts["id"]], weights=accounts["weight"]
    ).fit()
    assert [each.value for each in result.list_terms()] == pytest.approx(list(expected.params), abs=1e-8)


def test_census_gives_the_population_fit_without_error(tmp_path):
    network = generate_network(60)
    with Study(create_study(tmp_path / "census.db", network, 0, accounts=None, steps=3000)) as study:
        study.import_labels(network.hidden["group"].set_axis(network.ids).to_dict())
        term = study.regress("posts ~ group", where="posts > 20").get_term("group[journalist]")
    table = network.profiles.assign(group=network.hidden["group"]).query("posts > 20")
    assert (term.value, term.se) == (pytest.approx(fit_population("posts ~ group", table).iloc[1]), 0)


def test_term_that_where_makes_constant_is_named(study):
    with pytest.raises(AdjustedWalkError, match="'group' is 'journalist' for every selected account"):
        study.regress("posts ~ group", where="group = journalist")


def test_unknown_column_is_named(study):
    with pytest.raises(AdjustedWalkError, match=r"no column 'folowers'.*label variables are: group"):
        study.regress("folowers ~ group")


def test_differences_are_near_the_true_differences(study, paths):
    result = study.compare(paths["later"])
    for quantity in ("share", "homophily", "visibility"):
        first, second = (
            true_values(each).get(quantity, "journalist").value for each in (NETWORK, LATER_NETWORK)
        )
        assert_near_truth(result.get(f"{quantity}_difference", "journalist"), first - second)
    assert result.get("share_difference", "journalist").high < 0
    assert "shared_sample" not in get_codes(result)
    assert "Share" in [
        axes.get_title(loc="left") or axes.get_title() for axes in comparison_plot(result).figure().axes
    ]


def test_difference_combines_the_facing_sides_of_two_intervals():
    def build_result(groups, value, low, high):
        estimate = Estimate(
            quantity="tie_share",
            group=groups[0],
            other=groups[1],
            method="design",
            value=value,
            se=0.1,
            low=low,
            high=high,
        )
        return Estimates(estimates=(estimate,), details={"groups": list(groups)})

    (difference,) = compare_estimates(
        build_result("ab", 0.5, 0.47, 0.55), build_result("ba", 0.2, 0.08, 0.24)
    )
    assert (difference.value, difference.low, difference.high) == pytest.approx((0.3, 0.25, 0.43))


def test_difference_of_t_intervals_equals_welchs_interval():
    samples = [np.random.default_rng(size).normal(0, size, size) for size in (6, 11)]

    def build_result(sample):
        low, high = stats.ttest_1samp(sample, 0).confidence_interval()
        fields = {"value": sample.mean(), "se": stats.sem(sample), "degrees_of_freedom": len(sample) - 1}
        return Estimates(
            estimates=(Estimate(quantity="mean", method="design", low=low, high=high, **fields),)
        )

    (difference,) = compare_estimates(*map(build_result, samples))
    expected = stats.ttest_ind(*samples, equal_var=False)
    assert (difference.low, difference.high) == pytest.approx(tuple(expected.confidence_interval()))
    assert difference.degrees_of_freedom == pytest.approx(expected.df)


def test_compare_warns_of_different_codebooks_and_unmatched_estimates(study, tmp_path):
    profiles = LATER_NETWORK.profiles.replace({"client": {"tablet": "watch"}})
    network = replace(LATER_NETWORK, profiles=profiles)
    with Study(create_study(tmp_path / "other.db", network, 0, accounts=300)) as other:
        label_from_truth(other, network, 80, codebook=CODEBOOK | {"journalist": "Works for a newspaper."})
        warnings = {each.code: each.message for each in study.compare(other, formula=FORMULA).warnings}
    assert "'group'" in warnings["different_codebooks"]
    assert "'client[tablet]', 'client[watch]'" in warnings["unmatched_estimates"]


def test_labels_drawn_for_ties_are_reported_as_unused(tmp_path):
    codes = {}
    for target in ("ties", "share"):
        with Study(create_study(tmp_path / f"{target}.db", NETWORK, 0, design="uniform")) as study:
            label_from_truth(study, NETWORK, 100, target=target, codebook=CODEBOOK)
            codes[target] = get_codes(study.regress("group ~ 1"))
    assert "unused_labels" in codes["ties"]
    assert "unused_labels" not in codes["share"]


def test_compare_command_subtracts_coefficients(cli, study, paths, tmp_path):
    printed = json.loads(
        cli("compare", "walk.db", paths["later"], "--formula", FORMULA, "--json", "--plot", "plot.png").stdout
    )
    first, second = (each["estimates"][1] for each in printed["studies"])
    difference = printed["estimates"][1]
    assert (difference["quantity"], difference["term"]) == ("coefficient_difference", "group[journalist]")
    assert difference["value"] == pytest.approx(first["value"] - second["value"])
    table = cli("compare", "walk.db", paths["later"], "--formula", FORMULA).stdout
    assert table.count("group[journalist]") == 1
    assert (tmp_path / "plot.png").stat().st_size > 0


def test_compare_refuses_different_groups(study, tmp_path):
    with Study(create_study(tmp_path / "other.db", LATER_NETWORK, 0)) as other:
        answers = LATER_NETWORK.hidden["group"].set_axis(LATER_NETWORK.ids).replace("journalist", "press")
        label_from_truth(other, LATER_NETWORK, 80, answers=answers, groups="press,other")
        for options in ({}, {"formula": FORMULA}, {"columns": "posts"}):
            with pytest.raises(AdjustedWalkError, match=r"journalist.*press") as error:
                study.compare(other, **options)
            assert error.value.code == "different_groups"


def test_compare_refuses_a_copy_and_warns_of_a_shared_sample(study, paths):
    with pytest.raises(AdjustedWalkError) as error:
        study.compare(paths["walk"])
    assert error.value.code == "same_study"
    label_from_truth(study, NETWORK, 50)
    assert "shared_sample" in get_codes(study.compare(paths["walk"]))
    codes = get_codes(study.compare(paths["uniform"]))
    assert "different_populations" in codes
    assert "shared_sample" not in codes


def test_new_study_starts_from_an_earlier_classifier(paths, tmp_path):
    with Study(create_study(tmp_path / "new.db", LATER_NETWORK, 0)) as study:
        assert study.classify(earlier=paths["walk"]).scored > 700
        analysis = study.analysis()
        assert analysis.variable.codebook.meanings == CODEBOOK
        truth = (
            LATER_NETWORK.hidden["group"].set_axis(LATER_NETWORK.ids)[analysis.snapshot.ids] == "journalist"
        )
        assert np.corrcoef(analysis.scores.probabilities[:, 0], truth)[0, 1] > 0.5
        label_from_truth(study, LATER_NETWORK, 25)
        assert np.corrcoef(study.analysis().scores.probabilities[:, 0], truth)[0, 1] > 0.5


def test_earlier_label_does_not_leak_into_the_same_accounts_score(tmp_path):
    """Each profile is a unique word, so that only a memorized label could predict the group."""
    words = pd.DataFrame({"text": [f"word{index}x" for index in range(3000)]})
    network = Network.from_ties(
        np.column_stack(NETWORK.follows.nonzero()), profiles=words, hidden=NETWORK.hidden
    )
    earlier = create_study(tmp_path / "earlier.db", network)
    with Study(create_study(tmp_path / "new.db", network, 0)) as study, Study(earlier) as opened:
        study.classify(earlier=opened)
        codes, scores = opened.analysis().labels.codes, study.analysis().scores.probabilities
    assert scores[codes == 0, 0].mean() - scores[codes == 1, 0].mean() < 0.02
