"""Weighted and small-area surveys through the command line, and against the values of R's survey and sae."""

import json

import numpy as np
import pandas as pd
import pytest

from adjustedwalk.cli.report.survey import survey_report
from adjustedwalk.crawler import survey_table
from adjustedwalk.estimation.errors import InputError

API_DESIGN = {"weights": "pw", "strata": "stype", "fpc": "fpc"}
API_TOTALS = {"size": 6194, "totals": {"stype[H]": 755, "stype[M]": 1018, "api99": 3914069}}
INCOME_TERMS = "age2 + age3 + age4 + age5 + nat1 + educ1 + educ3 + labor1 + labor2"


@pytest.fixture(scope="module")
def directory(outside_data):
    return outside_data / "surveys"


@pytest.fixture(scope="module")
def reference(directory):
    return json.loads((directory / "reference_values.json").read_text())


@pytest.fixture
def sample():
    """No ids, a repeated first column and identical rows."""
    rng = np.random.default_rng(0)
    regions = np.repeat(["north", "south", "west"], 20)
    return pd.DataFrame(
        {
            "region": regions,
            "x": rng.integers(4, size=60),
            "answer": rng.choice(["Yes", "No"], 60),
            "w": 10 + 20 * (regions == "west"),
        }
    )


def test_command_reads_a_sample_without_ids(cli, tmp_path, sample):
    sample.to_csv(tmp_path / "sample.csv", index=False)
    command = "survey", "sample.csv", "--formula", "answer ~ 1"
    printed = json.loads(
        cli(*command, "--weights", "w", "--strata", "region", "--json", "--report", "r.html").stdout
    )
    assert (printed["responses"], printed["estimates"][0]["value"]) == (
        60,
        sample.w @ (sample.answer == "Yes"),
    )
    assert "Taylor linearization" in (tmp_path / "r.html").read_text()
    assert "--weights" in cli(*command, status=1).stderr


def test_categorical_response_is_refused_with_the_formula_for_a_proportion(sample):
    with pytest.raises(InputError, match=r"as I\(region == 'north'\)"):
        survey_table(sample, "region ~ 1", weights="w")
    assert survey_table(sample, "I(region == 'north') ~ 1", weights="w").get("mean").value == pytest.approx(
        0.2
    )


def test_refusal_names_the_options_that_give_the_right_estimate():
    rng = np.random.default_rng(1)
    people = pd.DataFrame({"id": range(2000), "band": np.repeat(["low", "high"], [1800, 200])})
    y = rng.normal(size=2000) + 3 * (people.band == "high")
    people["y"] = y.where((people.id < 100) | (people.id >= 1900))
    with pytest.raises(InputError, match="`strata='band'`"):
        survey_table(people, "y ~ 1")
    mean = survey_table(people, "y ~ 1", strata="band").get("mean")
    assert mean.low < y.mean() < mean.high


@pytest.mark.parametrize(
    ("options", "expected", "unexpected"),
    [
        ({"weights": "w", "size": 1000, "means": {"x": 1.5}}, "linearly calibrated", "unbiased prediction"),
        ({"weights": "w", "domain": "region"}, "weighted logistic regression", "maximum likelihood"),
        (
            {"domain": "region", "domain_totals": pd.DataFrame({"region": ["north"], "x": 1.5, "size": 200})},
            "Prasad",
            "Taylor",
        ),
    ],
)
def test_report_describes_the_method(tmp_path, sample, options, expected, unexpected):
    survey_report(survey_table(sample, "answer ~ x", **options)).save(tmp_path / "r.html")
    text = (tmp_path / "r.html").read_text()
    assert (expected in text, unexpected in text) == (True, False)


@pytest.mark.parametrize(
    ("index", "formula", "quantity", "options"),
    [
        (0, "api00 ~ 1", "mean", {}),
        (1, "enroll ~ 1", "total", {}),
        (2, "sch.wide ~ 1", "mean", {}),
        (4, "api00 ~ 1", "mean", {"domain": "stype"}),
        (5, "api00 ~ stype + api99", "mean", API_TOTALS),
        (6, "sch.wide ~ stype + api99", "mean", API_TOTALS),
        (7, "api00 ~ stype + api99", "mean", {**API_TOTALS, "domain": "stype"}),
    ],
)
def test_apistrat_matches_r_survey(directory, reference, index, formula, quantity, options):
    estimates = survey_table(directory / "apistrat.csv", formula, **API_DESIGN, **options).select(quantity)
    actual = [(estimate.value, estimate.se) for estimate in estimates["domain" in options :]]
    expected = reference["apistrat"]["results"][index]
    np.testing.assert_allclose(actual, np.column_stack([expected["estimate"], expected["se"]]), rtol=1e-8)


def test_table_of_all_schools_matches_r_calibration(directory, reference):
    sample = pd.read_csv(directory / "apistrat.csv")[["snum", "api00", "pw", "fpc"]]
    schools = pd.read_csv(directory / "apipop.csv").drop(columns="api00").merge(sample, how="left")
    mean, expected = (
        survey_table(schools, "api00 ~ stype + api99", **API_DESIGN).get("mean"),
        reference["apistrat"]["results"][5],
    )
    assert (mean.value, mean.se) == pytest.approx((expected["estimate"], expected["se"]), rel=1e-8)


@pytest.mark.parametrize("index", range(8))
def test_cornsoybean_matches_r_sae(directory, reference, index):
    expected, segments = (
        reference["cornsoybean"]["results"][index],
        pd.read_csv(directory / "cornsoybean.csv"),
    )
    result = survey_table(
        segments.drop(index=[32] * (index % 2)),
        f"{'SoyBeansHec' if 'SoyBeansHec' in expected['call'] else 'CornHec'} ~ CornPix + SoyBeansPix",
        domain="County",
        domain_totals=directory / "cornsoybeanmeans.csv",
        variance_method="reml" if index < 4 else "ml",
    )
    assert [mean.value for mean in result.select("mean")[1:]] == pytest.approx(expected["eblup"], rel=1e-6)
    assert result.parameter("variance(County)").value == pytest.approx(expected["area_variance"], rel=1e-4)


@pytest.mark.parametrize(("index", "response"), [(0, "income"), (2, "I(income < 6477.484)")])
def test_incomedata_matches_r_sae(directory, reference, index, response):
    expected, people = reference["incomedata"]["results"][index], pd.read_csv(directory / "incomedata.csv")
    cells = pd.read_csv(directory / "incomedata_nonsample_counts.csv")
    sampled = people[people.prov.isin(cells.prov)].assign(count=1)[cells.columns]
    cells = pd.concat([cells, sampled]).groupby(list(cells.columns[:-1]), as_index=False).sum()
    result = survey_table(
        directory / "incomedata.csv", f"{response} ~ {INCOME_TERMS}", domain="prov", domain_totals=cells
    )
    means = result.select("mean")[1:]
    assert [mean.value for mean in means] == pytest.approx(expected["eblup"], rel=1e-6)
    # R's figure is a bootstrap of 100 replicates, whose relative standard error is 7%.
    assert [mean.se for mean in means] == pytest.approx(expected["bootstrap_rmse"], rel=0.21)
