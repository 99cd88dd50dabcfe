"""Reports of whole studies, against the estimator's own figures and a known truth."""

import random
import re
import shutil
from dataclasses import replace

import networkx as nx
import pandas as pd
import pytest

from adjustedwalk.cli import study_report
from adjustedwalk.cli.commands.report import _MISSING_GLYPHS
from adjustedwalk.cli.estimates import show_estimates, show_findings
from adjustedwalk.cli.hints import rewrite_keywords
from adjustedwalk.cli.report.study import build_study_report
from adjustedwalk.crawler import Study, serving
from adjustedwalk.crawler.services.report_data import compute_report_data
from adjustedwalk.estimation import AdjustedWalkError, InputError
from tests.labelling import label_from_truth

from .parsing import ParsedPage, parse_table
from .studies import ABSENT, EDGE_CASE_GROUPS, GROUP_BY_ID, NETWORK, generate_scores

PLOTS = ["estimates", "mixing", "visibility", "degrees", "chains", "confusion", "calibration"]


@pytest.fixture(scope="module")
def crawled_study_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("crawled") / "study.db"
    with Study(path) as study:
        study.crawl(NETWORK, accounts=500, backtrack=True, burn_in=7)
    return path


@pytest.fixture
def unlabelled_study(crawled_study_path, tmp_path):
    with Study(shutil.copy(crawled_study_path, tmp_path)) as study:
        yield study


def test_report_takes_plain_weights_and_an_assumed_error_rate(typical_study_path):
    with Study(typical_study_path) as study:
        share = study.estimate(plain=True, label_error=0.04).get("share", "journalist")
        report = study_report(study, plain=True, label_error=0.04)
    assert parse_table(report, "Estimates")["Share", "journalist"]["Estimate"] == f"{share.value:.1%}"
    assert "assume that 4% of the labels are wrong" in report.methods
    assert "the variance of the degree distribution" in report.methods


def test_tables_match_estimator_results(typical_study_path, typical_report):
    with Study(typical_study_path) as study:
        corrected, uncorrected = study.estimate(), study.estimate(method="uncorrected")
    share = corrected.get("share", "journalist")
    row = parse_table(typical_report, "Estimates")["Share", "journalist"]
    assert row["Estimate"] == f"{share.value:.1%}"
    assert row["95% interval"] == f"{100 * share.low:.1f} to {share.high:.1%}"
    assert row["Uncorrected"] == f"{uncorrected.get('share', 'journalist').value:.1%}"
    across = parse_table(typical_report, "Tie shares")["Ties between “other” and", "journalist"]
    assert across["Estimate"] == f"{corrected.get('tie_share', 'journalist', 'other').value:.1%}"
    assert across["Uncorrected"] == f"{uncorrected.get('tie_share', 'journalist', 'other').value:.1%}"


def test_findings_match_generated_network(typical_report):
    assert "Each group has more of its ties within the group" in typical_report.summary
    assert "over-represented." not in typical_report.summary
    assert float(
        re.search(r"“journalist” makes up about ([\d.]+)%", typical_report.summary)[1]
    ) == pytest.approx(20, abs=5)
    assert not typical_report.notice
    assert list(typical_report.plots) == PLOTS


def test_planning_table_narrows_margin_with_more_data(typical_report):
    row = parse_table(typical_report, "Margins")[None, "Share"]
    now, *doubled = (
        float(row[name].strip("±%")) for name in ("Now", "Twice the requests", "Twice the labels")
    )
    assert now / 2 < min(doubled) < now
    assert max(doubled) <= now


def test_methods_list_settings_and_cited_references(typical_report):
    methods = typical_report.methods
    for expected in (
        "non-backtracking",
        "seed 31",
        "(seed 17)",
        "drew 400",
        "1,200 distinct",
        "adjustedwalk 0.",
    ):
        assert expected in methods
    cited = set(re.findall(r"\((?:after )?(\w+)[^()]*, (\d{4})\)", methods))
    assert cited == set(re.findall(r"^(\w+), [A-Z]\..*?\((\d{4})\)", methods, re.MULTILINE))
    assert ("Berry", "2018") in cited


def test_report_omits_account_names_and_paths(typical_study_path, typical_report):
    assert not any(name in typical_report.html for name in NETWORK.profiles["name"])
    assert "secret-directory" not in typical_report.html


def test_report_redacts_server_url_and_identifying_condition(tmp_path):
    name = NETWORK.profiles["name"][5]
    with Study(tmp_path / "study.db") as study:
        with serving(NETWORK) as url:
            study.crawl(url, accounts=200)
        hidden = study_report(study, where=f"name != '{name}'").html
        assert "posts >= 3" in study_report(study, where="posts >= 3").methods
    assert name not in hidden
    assert "127.0.0.1" not in hidden
    assert "a web API" in hidden


def test_report_redacts_identifying_draw_condition(unlabelled_study):
    name = NETWORK.profiles["name"][5]
    label_from_truth(unlabelled_study, NETWORK, 60, where=f"name != '{name}'")
    label_from_truth(unlabelled_study, NETWORK, 60)
    report = study_report(unlabelled_study)
    assert "confined to accounts where a condition on names" in report.methods
    assert name not in " ".join([report.methods, *(warning.message for warning in report.warnings)])


def test_report_does_not_modify_study(unlabelled_study):
    label_from_truth(unlabelled_study, NETWORK, 100)
    report = study_report(unlabelled_study)
    assert list(report.plots) == PLOTS
    assert unlabelled_study.store.read_scores("group") is None
    assert "simple random walk" in report.methods
    assert "Lee" not in report.methods
    assert "first 7 moves" in report.methods


def test_html_escapes_group_names(edge_case_report):
    page = ParsedPage(edge_case_report.html)
    assert not page.tags & {"script", "img"}
    assert not [name for name, _ in page.attributes if name.startswith("on")]
    assert all(name in page.text for name in EDGE_CASE_GROUPS)
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    assert {value[1:] for name, value in page.attributes if name == "href" and value != "data:,"} <= set(ids)


def test_report_states_withheld_values_and_exclusions(edge_case_report):
    assert parse_table(edge_case_report, "Estimates")["Share", ABSENT]["Estimate"] == "–"
    assert "absent_group" in [warning.code for warning in edge_case_report.warnings]
    text = ParsedPage(edge_case_report.html).text
    assert all(rewrite_keywords(warning.message) in text for warning in edge_case_report.warnings)
    assert "the group cannot be told" in edge_case_report.summary
    assert (None, "cannot tell") in parse_table(edge_case_report, "Shares of everyone")
    assert (
        int(
            parse_table(edge_case_report, "Accounts and ties")[None, "Private, or hiding their lists"][
                "Found"
            ]
        )
        > 0
    )
    assert "3 chains" in edge_case_report.methods
    assert "the stay counted as a step" in edge_case_report.methods
    assert not re.search(r"\b(None|nan|inf)\b", ParsedPage(edge_case_report.html).text)


@pytest.mark.parametrize("labels", [0, 8])
def test_report_omits_groups_with_too_few_labels(unlabelled_study, labels):
    if labels:
        label_from_truth(unlabelled_study, NETWORK, labels)
    report = study_report(unlabelled_study)
    assert "journalist" not in report.html
    assert list(report.plots) == ["degrees"]
    assert report.warnings[0].code == "no_labels"
    assert "draw" in report.warnings[0].message


def test_report_marks_scores_without_labels_as_uncorrected(unlabelled_study):
    unlabelled_study.classify(scores=generate_scores(NETWORK.ids))
    report = study_report(unlabelled_study)
    assert "predictions as true" in report.notice
    assert "The classifier puts about" in report.summary
    assert "Homophily" not in report.summary
    assert "were not corrected" in report.methods
    assert "cannot be checked" in report.html
    assert ">Corrected<" not in report.html


def test_confusion_matrix_corrects_scores_without_labels(unlabelled_study):
    unlabelled_study.classify(scores=generate_scores(NETWORK.ids))
    confusion = pd.DataFrame({"true": ["journalist", "other"], "journalist": [0.8, 0.2], "other": [0.2, 0.8]})
    report = study_report(unlabelled_study, confusion=confusion)
    row = parse_table(report, "Estimates")["Share", "journalist"]
    corrected, uncorrected = (float(row[name][:-1]) for name in ("Estimate", "Uncorrected"))
    assert corrected == pytest.approx((uncorrected - 20) / 0.6, abs=0.2)
    assert "confusion matrix (Berry et al., 2018), which was supplied" in report.methods
    with pytest.raises(InputError, match="uses no confusion matrix"):
        study_report(unlabelled_study, confusion=confusion, method="design")


def test_methods_of_imported_walk_omit_seed_and_draw(unlabelled_study, tmp_path):
    steps = unlabelled_study.tables().steps
    degree = pd.Series(NETWORK.follows.sum(axis=1), NETWORK.ids)
    walk = pd.DataFrame(
        {"id": steps["id"], "degree": steps["id"].map(degree), "kind": steps["id"].map(GROUP_BY_ID)}
    )
    with Study(tmp_path / "imported.db") as study:
        study.import_walk(walk, labels="kind")
        report = study_report(study)
    assert "made with other software" in report.methods
    assert "Every visited account had a label" in report.methods
    assert not re.search("seed|drew|backtracking|request|classifier", report.methods.partition("Berry, G")[0])
    assert "Twice the accounts" in report.html


def test_methods_describe_complete_labels_as_census(unlabelled_study):
    unlabelled_study.draw_labels(30)
    unlabelled_study.import_labels(GROUP_BY_ID)
    methods = study_report(unlabelled_study).methods
    assert "Every visited account had a label" in methods
    assert "drew 30" not in methods


def test_save_rejects_non_html_path(typical_study_path, typical_report):
    before = typical_study_path.read_bytes()
    with pytest.raises(InputError, match=r"must end in \.html"):
        typical_report.save(typical_study_path)
    assert typical_study_path.read_bytes() == before


def test_save_replaces_only_reports_without_overwrite(typical_report, tmp_path):
    page = tmp_path / "page.html"
    typical_report.save(page)
    typical_report.save(page)
    page.write_text("<p>mine</p>")
    with pytest.raises(InputError, match="would be replaced"):
        typical_report.save(page)
    assert page.read_text() == "<p>mine</p>"
    typical_report.save(page, overwrite=True)
    assert page.read_text("utf-8") == typical_report.html


def test_repr_html_embeds_page_in_iframe(typical_report):
    frame = ParsedPage(typical_report._repr_html_())
    assert frame.tags == {"iframe"}
    assert dict(frame.attributes)["srcdoc"] == typical_report.html


def test_report_command_writes_page_and_plots(cli, crawled_study_path, tmp_path):
    process = cli(
        "report",
        crawled_study_path,
        "--out",
        "r.html",
        "--title",
        "Über",
        "--plots",
        "plots",
        "--format",
        "png",
    )
    assert "The population holds about" in process.stdout
    assert process.stderr.splitlines()[-1].startswith("Next: adjustedwalk label draw")
    assert "<title>Über</title>" in (tmp_path / "r.html").read_text("utf-8")
    assert (tmp_path / "plots" / "degrees.png").read_bytes().startswith(b"\x89PNG")


def test_report_covers_every_cutoff(typical_study_path):
    report = study_report(typical_study_path, cutoff=[0.3, 0.05])
    with Study(typical_study_path) as study:
        result = study.estimate(cutoffs=[0.05, 0.3])
    headlines = [finding.headline for finding in report.findings]
    for cutoff in (0.05, 0.3):
        assert sum(f"the top {cutoff:.0%} of accounts" in headline for headline in headlines) == 1
        row = parse_table(report, "Estimates")[f"Visibility, top {cutoff:.0%} by degree", "journalist"]
        assert row["Estimate"] == f"{result.get('visibility', 'journalist', at=cutoff).value:.1%}"
    assert len(report.plots["estimates"].panels) == 5
    assert "the top 5% and 30% of accounts" in report.methods


def test_study_report_rejects_missing_study_and_wrong_type(tmp_path):
    with pytest.raises(AdjustedWalkError, match=r"missing\.db"):
        study_report(tmp_path / "missing.db")
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="not a DataFrame"):
        study_report(pd.DataFrame())


def test_report_states_unknown_population_size(tmp_path):
    with Study(tmp_path / "study.db") as study:
        study.crawl(nx.random_regular_graph(4, 30_000, seed=1), accounts=100)
        sheet = study.draw_labels(80, groups=["even", "odd"]).sheet
        study.import_labels(sheet.assign(group=[["even", "odd"][int(id) % 2] for id in sheet["id"]]))
        report = study_report(study)
    assert "size_unknown" in [warning.code for warning in report.warnings]
    assert "size cannot be estimated" in report.summary
    assert parse_table(report, "Numbers of accounts")["Size", "odd"]["Estimate"] == "–"
    assert "Katzir" not in report.methods


@pytest.fixture(scope="module")
def report_data(typical_study_path):
    arguments = dict.fromkeys(["variable", "method", "confusion", "where", "rank", "reading"])
    with Study(typical_study_path) as study:
        yield compute_report_data(study.store, cutoffs=[0.2], level=0.95, **arguments)


@pytest.mark.parametrize("withheld", ["intervals", "values", "rows", "random"])
def test_report_renders_withheld_estimates(report_data, withheld, capsys):
    generator = random.Random(0)

    def withhold(result):
        estimates = []
        for estimate in result:
            kind = (
                generator.choice(["intervals", "values", "rows", None]) if withheld == "random" else withheld
            )
            estimate = estimate.without_interval() if kind else estimate
            if kind != "rows":
                estimates.append(replace(estimate, value=None) if kind == "values" else estimate)
        return replace(result, estimates=tuple(estimates))

    names = ("estimates", "across_cutoffs", "simultaneous", "uncorrected")
    groups = replace(
        report_data.groups, plans=[], **{name: withhold(getattr(report_data.groups, name)) for name in names}
    )
    report = build_study_report(
        replace(report_data, groups=groups, descriptives=withhold(report_data.descriptives))
    )
    assert not re.search(r"\b(None|nan|inf)\b", ParsedPage(report.html).text)
    show_findings(groups.estimates, groups.simultaneous)
    show_estimates(groups.estimates, all_rows=False)
    output = capsys.readouterr().out
    assert not re.search(r"\b(None|nan|inf)\b", output)
    if withheld == "intervals":
        assert re.search(r"^  journalist +~0\.\d\d +- +none", output, re.MULTILINE)
        row = parse_table(report, "Estimates")["Share", "journalist"]
        assert re.fullmatch(r"≈\d\d%", row["Estimate"])
        assert row["95% interval"] == "no interval"
        assert not re.search("more of its ties|is under-represented", report.summary)


def test_report_command_keeps_foreign_files_without_overwrite(cli, crawled_study_path, tmp_path):
    plot_path = tmp_path / "degrees.svg"
    plot_path.write_text("<svg>mine</svg>")
    arguments = ("report", crawled_study_path, "--plots", ".")
    assert "Change --plots, or pass --overwrite" in cli(*arguments, status=1).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["<svg>mine</svg>"]
    (tmp_path / "report.html").write_text("mine")
    cli(*arguments, "--overwrite")
    assert "Degree" in plot_path.read_text("utf-8")
    assert "Begin with `adjustedwalk label draw`" in (tmp_path / "report.html").read_text("utf-8")


def test_report_command_warns_of_missing_glyphs(cli, tmp_path):
    graph, column = nx.karate_club_graph(), "\N{EGYPTIAN HIEROGLYPH A001}"
    nx.set_node_attributes(graph, dict(graph.degree), column)
    with Study(tmp_path / "study.db") as study:
        study.crawl(graph, steps=400)
    process = cli("report", "study.db", "--rank", column, "--plots", "plots", "--format", "png")
    assert "No installed font" in process.stderr
    assert (_MISSING_GLYPHS.code, _MISSING_GLYPHS.message[:17]) == ("missing_glyphs", "No installed font")
