"""Label variables as columns, cross-tables, weighted shares and quantiles, against a known population."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from adjustedwalk.cli import study_report, survey_report
from adjustedwalk.cli.formatting import format_point, format_value
from adjustedwalk.cli.main import app
from adjustedwalk.cli.report.document import Table
from adjustedwalk.crawler import Study, generate_network
from adjustedwalk.estimation.errors import InputError, NotEnoughDataError

SIZE = 1500
NETWORK = generate_network(SIZE, minority=0.35)
GROUP = NETWORK.hidden["group"]
IS_JOURNALIST = (GROUP == "journalist").to_numpy()
LANGUAGE = pd.Series(np.where(np.random.default_rng(0).random(SIZE) < 0.35 + 0.4 * IS_JOURNALIST, "de", "fr"))
POSTS = NETWORK.profiles["posts"].to_numpy()
IS_GERMAN = (LANGUAGE == "de").to_numpy()


def create_study(path, label_count, **options):
    """The profile column `tongue` repeats the label variable `language`. None labels every account."""
    profiles = NETWORK.profiles.assign(
        tongue=LANGUAGE, whale=np.where(np.arange(SIZE) % 300, 1, 10**6), negative=-POSTS
    )
    study = Study(path)
    study.crawl(replace(NETWORK, profiles=profiles), **options)
    ids = (
        study.tables().accounts["id"]
        if label_count is None
        else study.draw_labels(label_count, groups="journalist,other").sheet["id"]
    )
    for variable, values in (("group", GROUP), ("language", LANGUAGE)):
        study.import_labels(
            {each: values[int(each)] for each in ids}, variable=variable, groups=sorted(set(values))
        )
    return study


@pytest.fixture(scope="module")
def census(tmp_path_factory):
    with create_study(
        tmp_path_factory.mktemp("census") / "study.db", None, design="uniform", accounts=SIZE
    ) as study:
        yield study


@pytest.fixture(scope="module", params=["walk", "uniform"])
def sample(request, tmp_path_factory):
    with create_study(
        tmp_path_factory.mktemp("sample") / "study.db", 300, design=request.param, accounts=600
    ) as study:
        yield study


def assert_near(estimate, expected):
    assert estimate.low <= estimate.value <= estimate.high
    assert 0 < estimate.se < 0.25 * abs(expected)
    assert estimate.value == pytest.approx(expected, abs=3.5 * estimate.se)


def test_census_cross_table_equals_the_counts(census):
    result = census.estimate(by="language")
    expected = pd.crosstab(GROUP, LANGUAGE) / SIZE
    for (group, language), cell in expected.stack().items():
        assert result.get("cell_share", group, at=language).value == pytest.approx(cell)
        assert result.get("share", group, at=language).value == pytest.approx(cell / expected[language].sum())
        assert result.get("category_share", group, at=language).value == pytest.approx(
            cell / expected.loc[group].sum()
        )
    assert {each.se for each in result} == {0}


def test_census_label_condition_equals_the_same_profile_condition(census):
    where = "{} = de and posts > 50 or posts > 900"
    by_label, by_profile = (census.estimate(where=where.format(name)) for name in ("language", "tongue"))
    assert len(by_label.estimates) > 12
    for each in by_label:
        assert each.value == pytest.approx(by_profile.get_counterpart(each).value, abs=1e-5), each


def test_census_weighted_shares_and_quantiles_are_exact(census):
    share = census.estimate(weight_by="posts", by="language").get("share", "journalist", at="de")
    assert share.value == pytest.approx(POSTS[IS_JOURNALIST & IS_GERMAN].sum() / POSTS[IS_GERMAN].sum())
    result = census.describe("posts", variable="group", where="language = de", quantiles=[0.1, 0.5, 0.9])
    for group, mask in ((None, IS_GERMAN), ("journalist", IS_GERMAN & IS_JOURNALIST)):
        assert result.get("mean", group).value == pytest.approx(POSTS[mask].mean())
        for at in (0.1, 0.5, 0.9):
            assert result.get("quantile", group, at=at).value == np.quantile(
                POSTS[mask], at, method="inverted_cdf"
            )


def test_numeric_column_is_binned_at_round_quartiles_or_given_edges(census):
    categories = census.estimate(by="posts").select("category_share")
    assert [round(each.value, 1) for each in categories if each.group is None] == pytest.approx(
        [0.25] * 4, abs=0.08
    )
    share = census.estimate(by="posts", bins=[300, 100]).get("share", "journalist", at="100 to under 300")
    assert share.value == pytest.approx(IS_JOURNALIST[(POSTS >= 100) & (POSTS < 300)].mean())


def test_sample_estimates_are_near_the_truth(sample):
    analysis = sample.analysis()
    table = analysis.estimate(by="language", compare="journalist,other")
    assert_near(table.get("cell_share", "journalist", at="de"), (IS_JOURNALIST & IS_GERMAN).mean())
    assert table.get("share", "journalist").value == pytest.approx(
        analysis.estimate().get("share", "journalist").value, abs=1e-5
    )
    assert table.details["independence"]["p_value"] < 0.01
    within = analysis.estimate(where="language = de")
    assert_near(within.get("share", "journalist"), IS_JOURNALIST[IS_GERMAN].mean())
    assert_near(within.get("size"), IS_GERMAN.sum())
    assert_near(
        analysis.estimate(weight_by="posts").get("share", "journalist"),
        POSTS[IS_JOURNALIST].sum() / POSTS.sum(),
    )
    described = sample.describe(["posts", "language"], variable="group")
    assert_near(described.get("quantile", "other", at=0.5), np.median(POSTS[~IS_JOURNALIST]))
    assert_near(described.get("category_share", "other", at="de"), IS_GERMAN[~IS_JOURNALIST].mean())
    alone = sample.describe("posts", where="group = other")
    assert_near(alone.get("mean"), POSTS[~IS_JOURNALIST].mean())
    assert {each.group for each in alone} == {None}


def test_survey_takes_a_label_variable_as_domain_condition_and_covariate(sample):
    result = sample.survey("posts ~ 1", domain="group", size=SIZE)
    assert_near(result.get("mean", "other"), POSTS[~IS_JOURNALIST].mean())
    assert_near(result.get("total", "other"), POSTS[~IS_JOURNALIST].sum())
    responses = pd.DataFrame({"id": range(0, SIZE, 2), "income": (20 + 10 * IS_GERMAN + POSTS % 7)[::2]})
    within = sample.survey("income ~ group", responses, where="language = de")
    assert_near(within.get("mean"), (30 + POSTS % 7)[IS_GERMAN].mean())
    assert not within.parameters
    assert "predicted_covariate" in [warning.code for warning in within.warnings]


def test_survey_withholds_a_label_domain_whose_respondents_have_few_labels(sample):
    ids = np.flatnonzero(~IS_JOURNALIST)
    result = sample.survey("income ~ 1", pd.DataFrame({"id": ids, "income": ids % 7}), domain="group")
    assert result.get("mean", "journalist").value is None is not result.get("mean", "other").value
    assert "few_labelled_responses" in [warning.code for warning in result.warnings]


def test_survey_of_a_label_response_gives_the_corrected_share_and_coefficients(sample):
    result = sample.survey("group ~ client", domain="language", size=SIZE)
    assert result.get("mean").value == pytest.approx(sample.estimate().get("share", "journalist").value)
    assert_near(result.get("total"), IS_JOURNALIST.sum())
    assert_near(result.get("mean", "de"), IS_JOURNALIST[IS_GERMAN].mean())
    assert_near(result.get("total", "de"), (IS_JOURNALIST & IS_GERMAN).sum())
    term, parameter = (
        sample.regress("group ~ client").get_term("client[web]"),
        result.parameter("client[web]"),
    )
    assert (parameter.value, parameter.se) == (term.value, term.se)
    assert f"errors of {result.responses} labelled accounts" in survey_report(result).methods
    with pytest.raises(InputError, match="Omit `responses` and `model`"):
        sample.survey("group ~ client", model="cn")


def test_report_has_the_cross_table_and_calibrates_it_and_the_sizes(sample):
    options = {"variable": "group", "size": SIZE, "means": {"client[web]": 0.42}}
    table = sample.estimate(by="client", **options)
    assert table.get("category_share", at="web").value == pytest.approx(0.42, abs=0.005)
    report = study_report(sample, by="client", **options)
    rows = {
        block.caption: block.rows
        for section in report.sections
        for block in section.blocks
        if isinstance(block, Table)
    }
    share = table.get("share", "journalist", at="web")
    shown = next(
        each for caption, each in rows.items() if caption.startswith("Each group’s share of accounts")
    )
    assert f"{share.value:.1%}" in [row[1] for row in shown if len(row) > 1]
    size = sample.estimate(**options).get("size", "journalist")
    assert [format_point(size), format_value(size, size.se)] in [
        row[1::2] for row in rows["Numbers of accounts, and their ties"]
    ]
    assert "subgroups" in report.plots
    assert "shares differ by “client”" in report.summary


def test_report_by_a_column_of_names_shows_none(census):
    report = study_report(census, variable="group", by="name")
    assert "account-" not in report.html
    assert "omits 20 categories of 'name'" in " ".join(each.message for each in report.warnings)


def test_label_survey_by_a_column_of_names_shows_none(census):
    report = survey_report(census.survey("group ~ 1", domain="name"))
    assert "account-" not in report.html
    assert "omits 20 categories of 'name'" in " ".join(each.message for each in report.warnings)


def test_interval_is_withheld_if_few_accounts_hold_the_count(sample):
    result = sample.estimate(weight_by="whale")
    assert result.get("share", "other").low is None
    assert "heavy_tail" in [warning.code for warning in result.warnings]


def test_category_with_few_labels_is_withheld_and_named(sample):
    result = sample.estimate(by="posts", bins=[200, 6000])
    assert result.get("share", "other", at="6000 or more").value is None
    assert any(
        each.code == "sparse_categories" and "'6000 or more'" in each.message for each in result.warnings
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "langauge"}, "label variables are: group, language"),
        ({"by": "group"}, "the estimated variable"),
        ({"by": "client", "bins": [1]}, "requires a numeric column"),
        ({"bins": [1]}, "requires a numeric column"),
        ({"by": "language", "method": "matrix"}, "require `method"),
        ({"where": "language = german"}, "'german' is not a group of 'language'"),
        ({"where": "group != other"}, "leaves one group of 'group'"),
        ({"weight_by": "language"}, "not numeric"),
        ({"weight_by": "negative"}, "at least 0"),
    ],
)
def test_invalid_arguments_are_named(census, arguments, message):
    with pytest.raises((InputError, NotEnoughDataError), match=message):
        census.estimate(**arguments)


def test_commands_print_the_table_and_the_test(sample):
    def run_command(name, *options):
        result = CliRunner().invoke(app, [name, sample.store.location, *options], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    table = run_command("estimate", "--by", "language")
    assert "Independence of group and language" in table
    assert ("  journalist" in table, "  other" in table) == (True, False)
    assert json.loads(run_command("estimate", "--by", "posts", "--bins", "100", "--json"))["by"] == "posts"
    assert "homophily" in run_command("estimate", "--where", "language = de")
    assert "0.9 quantile of posts" in run_command("describe", "--column", "posts", "--quantile", "0.9")
    assert "mean" in run_command("survey", "--formula", "posts ~ 1", "--where", "language = de")


@pytest.mark.parametrize("options", [{"rank": "posts"}, {"cutoffs": [0.1]}])
def test_cross_table_rejects_visibility_options(census, options):
    with pytest.raises(InputError) as raised:
        census.estimate(variable="group", by="tongue", **options)
    assert raised.value.parameter in options
