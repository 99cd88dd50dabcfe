"""Reports of surveys, from a table and from a crawl."""

from dataclasses import replace

import pandas as pd
import pytest

from adjustedwalk.cli import survey_report
from adjustedwalk.crawler import Study, survey_table

from .parsing import ParsedPage, parse_table
from .studies import MARKUP, NETWORK, generate_survey

PEOPLE, TIES = generate_survey()


def test_report_shows_estimates_and_hides_small_domains():
    result = survey_table(PEOPLE, "y ~ x", TIES, domain="ward")
    report = survey_report(result)
    page = ParsedPage(report.html)
    shown = parse_table(report, "Estimates")["Mean", "north"]["Estimate"]
    assert float(shown) == pytest.approx(result.get("mean", "north").value, abs=0.006)
    assert parse_table(report, "The models")[None, "Contextual"]["Weight"] == "100%"
    assert "below that of the standard model" in report.summary
    assert "Suesse, T." in report.methods
    assert list(report.plots) == ["domains", "models"]
    assert MARKUP in page.text
    assert "script" not in page.tags
    assert "person-" not in report.html
    assert "hermitage" not in report.html
    assert "too small to show: 1 domain" in page.text


def test_notice_states_imputation_assumption():
    rows = TIES[TIES["source"].isin(PEOPLE["id"][PEOPLE["y"].notna()])]
    report = survey_report(survey_table(PEOPLE, "y ~ x", rows, network="ss+sr", impute="density", model="cn"))
    assert "under an assumption" in report.notice
    assert "imputed from the observed density" in report.methods


def test_census_report_states_no_sampling_error():
    report = survey_report(survey_table(PEOPLE.assign(y=PEOPLE.index % 3), "y ~ x", census=True))
    assert "The total of “y” is 600. It has no sampling error." in report.summary
    assert "No ties were used." in report.methods
    assert "Parameters" in report.html


def test_study_survey_report_omits_total_and_file_name(typical_study_path, tmp_path):
    responses = tmp_path / "confidential.csv"
    pd.DataFrame({"id": NETWORK.ids, "y": NETWORK.profiles["posts"] % 10}).to_csv(responses, index=False)
    with Study(typical_study_path) as study:
        report = survey_report(study.survey("y ~ posts", responses, domain="client"))
    assert "The total" not in report.summary
    assert "jackknife" in report.methods
    assert "responses_unused" in [warning.code for warning in report.warnings]
    assert "confidential" not in report.html


def test_study_survey_report_by_name_identifies_no_account(typical_study_path):
    with Study(typical_study_path) as study:
        result = study.survey("posts ~ client", domain="name")
    names = {estimate.group for estimate in result} - {None}
    html = survey_report(result).html
    assert names
    assert not any(name in html for name in names)


def test_report_shows_domain_with_zero_mean():
    people = PEOPLE.assign(y=(PEOPLE.index % 3) * (PEOPLE["ward"] != "north"))
    report = survey_report(survey_table(people, "y ~ x", domain="ward", census=True))
    assert parse_table(report, "Estimates")["Mean", "north"]["Estimate"].strip("0.") == ""
    assert "too small to show: 1 domain" in ParsedPage(report.html).text


def test_report_hides_parameter_of_small_domain():
    people = PEOPLE.assign(y=PEOPLE["y"].mask(PEOPLE["ward"] == "hermitage", 1.5))
    report = survey_report(survey_table(people, "y ~ x", domain="ward"))
    assert "had its own intercept" in report.methods
    assert "hermitage" not in report.html


def test_report_keeps_digits_of_tiny_values():
    result = survey_table(PEOPLE.assign(y=PEOPLE["y"] * 1e-15), "y ~ x", TIES)
    shown = parse_table(survey_report(result), "Estimates")[None, "Mean"]
    for column, value in (("Estimate", result.get("mean").value), ("Standard error", result.get("mean").se)):
        assert float(shown[column].replace("−", "-")) == pytest.approx(value, rel=0.1, abs=0)


def test_report_does_not_call_withheld_interval_exact():
    result = survey_table(PEOPLE, "y ~ x", domain="ward")
    report = survey_report(
        replace(result, estimates=tuple(estimate.without_interval() for estimate in result))
    )
    assert "no sampling error" not in report.summary
    assert "has no interval" in report.summary
    assert parse_table(report, "Estimates")["Mean", "north"]["Estimate"].startswith("≈")
    assert "No interval" in ParsedPage(report.html).text
