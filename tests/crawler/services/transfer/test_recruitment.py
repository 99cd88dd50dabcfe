"""Import of recruitment tables, and every operation on the resulting study."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from adjustedwalk.cli import study_report, survey_report
from adjustedwalk.cli.main import app
from adjustedwalk.crawler import Study
from adjustedwalk.estimation import InputError
from tests.cli.report.parsing import ParsedPage
from tests.crawler.storage.samples import dump_study

OPTIONS = {"recruiter": "recruiter.id", "labels": "status"}


@pytest.fixture
def table():
    """4 seeds with 2 recruits each, as R writes them. Row i of the frame has the id p<i>."""
    rng, index = np.random.default_rng(0), np.arange(124)
    recruiters = (index - 4) // 2
    return pd.DataFrame(
        {
            "id": [f"p{each}" for each in index],
            "recruiter.id": [f"p{each}" if each >= 0 else "seed" for each in recruiters],
            "network.size": rng.integers(3, 20, 124),
            "status": rng.choice(["no", "yes"], 124, p=[0.7, 0.3]),
            "age": rng.integers(18, 70, 124),
        }
    ).astype(object)


@pytest.fixture
def coupon_table(table):
    index = np.arange(124)
    coupons = {"own.coupon": np.where(index < 4, np.nan, 100 + index)}
    coupons |= {f"coupon.{number + 1}": 104 + 2 * index + number for number in (0, 1)}
    return table.drop(columns="recruiter.id").assign(**coupons)


def get_recruiter_by_id(study):
    return study.tables().accounts.set_index("id")["recruiter"].fillna("seed").to_dict()


def get_warning(result, code):
    return next(warning.message for warning in result.warnings if warning.code == code)


@pytest.mark.parametrize("name", ["faux", "fauxmadrona", "fauxsycamore"])
def test_shares_match_r_rds(study, outside_data, name):
    reference = json.loads((outside_data / "surveys/reference_values.json").read_text())[name]
    labels, size = ("X", 1000) if name == "faux" else ("disease", reference["truth"]["size"])
    path = outside_data / f"surveys/{name}.csv"
    assert not study.import_recruitment(path, recruiter="recruiter.id", labels=labels, size=size).warnings
    result = study.estimate()
    # R simulates the successive sampling probabilities.
    tolerances = {"rds_i_share": 1e-8, "rds_ii_share": 1e-8, "share": 5e-4}
    for (quantity, tolerance), expected in zip(tolerances.items(), reference["results"], strict=False):
        values = [result.get(quantity, level).value for level in expected["level"]]
        assert values == pytest.approx(expected["estimate"], abs=tolerance)
    if name == "fauxmadrona":
        assert result.get("homophily", "1").value == pytest.approx(0.43, abs=0.04)


def test_estimates_match_weighted_means_and_pair_counts(study, table):
    study.import_recruitment(table.sample(frac=1, random_state=0), **OPTIONS)
    weights, is_member = 1 / table["network.size"].to_numpy(float), (table["status"] == "yes").to_numpy()
    result = study.estimate()
    assert result.get("share", "yes").value == pytest.approx(np.average(is_member, weights=weights))
    expected = np.mean(is_member[4:] & is_member[np.arange(120) // 2])
    assert result.get("tie_share", "yes", "yes").value == pytest.approx(expected)
    assert study.describe("age").get("mean").value == pytest.approx(np.average(table["age"], weights=weights))
    assert "`size`" in get_warning(result, "size_unknown")


@pytest.mark.parametrize("coupons", [None, "coupon.1, coupon.2"])
def test_coupons_give_the_same_recruiters_as_ids(study, table, coupon_table, coupons):
    assert not study.import_recruitment(coupon_table, recruiter="own.coupon", coupons=coupons).warnings
    assert get_recruiter_by_id(study) == dict(zip(table["id"], table["recruiter.id"], strict=True))
    assert not study.tables().accounts.columns.str.contains("coupon").any()


def test_coupon_redeemed_twice_gives_its_holder_both_recruits(study, coupon_table):
    coupon_table.loc[50, "own.coupon"] = 104
    result = study.import_recruitment(coupon_table, recruiter="own.coupon")
    assert "rows 5, 51" in get_warning(result, "repeated_coupon")
    assert get_recruiter_by_id(study)["p50"] == "p0"


def test_coupon_issued_twice_is_rejected(study, coupon_table):
    coupon_table.loc[100, "coupon.1"] = 104
    with pytest.raises(InputError, match="row 5: the coupon '104' was issued in rows 1, 101"):
        study.import_recruitment(coupon_table, recruiter="own.coupon")


@pytest.mark.parametrize(
    ("row", "column", "value", "message"),
    [
        (0, "recruiter.id", "p12", "row 1: the respondents in rows 1, 5, 13 recruit each other"),
        (9, "id", "p3", "row 10: the id 'p3' is also in row 4"),
        (9, "network.size", -4, "row 10: the degree"),
        (9, "network.size", 2.5, "row 10: the degree"),
        (9, "network.size", 999, "row 10: 999 in 'network.size' looks like a missing-value code"),
        (slice(70), "network.size", None, "only 53 respondents"),
        (slice(None), "recruiter.id", "nobody", "id in only 0 of the 124 cells"),
    ],
)
def test_invalid_table_is_rejected_with_its_row(study, table, row, column, value, message):
    table.loc[row, column] = value
    with pytest.raises(InputError, match=message):
        study.import_recruitment(table, **OPTIONS)
    assert not study.store.exists()


def test_missing_cells_follow_the_stated_rules(study, table):
    table.loc[[10, 11], "network.size"] = [0, None]
    table.loc[20, "status"], table.loc[30, "recruiter.id"], table.loc[3, "recruiter.id"] = "NA", "p999", "p3"
    imported = study.import_recruitment(table, **OPTIONS)
    assert imported.chains == 5
    for code, rows in {
        "missing_degrees": "s 11, 12",
        "missing_labels": " 21",
        "unknown_recruiter": " 31",
    }.items():
        assert f"row{rows}:" in get_warning(imported, code)
    weights = 1 / table["network.size"].astype(float).replace(0, np.nan)
    weights = weights.fillna(weights.mean()).drop(20)
    result = study.estimate()
    expected = np.average(table["status"].drop(20) == "yes", weights=weights)
    assert result.get("share", "yes").value == pytest.approx(expected)
    assert result.get("rds_ii_share", "yes").value == pytest.approx(expected)
    assert get_warning(result, "missing_degrees").startswith("2 of the 124")
    assert study.tables().accounts["weight"].sum() == pytest.approx(1)


def test_size_given_to_estimate_replaces_the_imported_size(study, table, tmp_path):
    study.import_recruitment(table, size=1000, **OPTIONS)
    with Study(tmp_path / "other.db") as other:
        other.import_recruitment(table, size=200, **OPTIONS)
        assert study.estimate(size=200).estimates == other.estimate().estimates != study.estimate().estimates


def test_regress_matches_weighted_least_squares(study, table):
    study.import_recruitment(table, **OPTIONS)
    weights = 1 / table["network.size"].to_numpy(float)
    slope, _ = np.polyfit(1.0 * (table["status"] == "yes"), table["age"].astype(float), 1, w=weights**0.5)
    coefficient = study.regress("age ~ group").select("coefficient")[1]
    assert coefficient.value == pytest.approx(slope, rel=1e-5)
    assert coefficient.low < slope < coefficient.high


def test_survey_uses_the_weights_and_the_stored_size(study, table):
    study.import_recruitment(table, size=300, **OPTIONS)
    result, expected = study.survey("age ~ 1"), study.describe("age").get("mean")
    assert (result.get("mean").value, result.get("mean").se) == pytest.approx((expected.value, expected.se))
    assert result.get("total").value == pytest.approx(300 * expected.value)
    assert study.survey("age ~ 1", size=130).get("mean").value != pytest.approx(expected.value)
    share = study.survey("group[yes] ~ age")
    assert share.get("mean").value == pytest.approx(study.estimate().get("share", "yes").value)
    answers = table[["id"]].assign(income=2 * table["age"] + np.arange(124) % 3 - 1)[::2]
    calibrated = study.survey("income ~ age", answers, means={"age": 40})
    assert calibrated.get("mean").value == pytest.approx(80, abs=0.5)
    for each in (calibrated, share):
        assert "respondent-driven sample" in (text := survey_report(each).html)
        assert "random walk" not in text


def test_plan_never_exceeds_the_population(study, table):
    study.import_recruitment(table, size=300, **OPTIONS)
    assert 2 < study.plan(0.01).growth <= 300 / 124 * 1.01


def test_exported_replicates_give_the_tree_bootstrap_error(study, table):
    study.import_recruitment(table, size=300, **OPTIONS)
    analysis, expected = study.tables().analysis, study.describe("age").get("mean")
    means = [
        np.average(analysis["age"], weights=each) for _, each in analysis.filter(like="replicate_").items()
    ]
    # Fay's coefficient of 0.5 halves each deviation.
    assert 2 * np.std(means) == pytest.approx(expected.se, rel=0.15)


def test_stores_give_identical_studies(study, table, new_location):
    table.loc[10, "network.size"] = None
    with Study(new_location("neo4j")) as graph:
        graph.import_recruitment(table, size=300, **OPTIONS)
        with graph.copy(study.store.location):
            assert dump_study(graph.store) == dump_study(study.store)
        assert graph.estimate().estimates == study.estimate().estimates
        assert study.estimate().get("size").value == 300


def test_forget_erases_a_seed_everywhere_and_keeps_the_weights(study, table):
    seed_ids = [f"p{index}" for index in range(4)]
    for index in range(4, 124):
        seed_ids.append(seed_ids[(index - 4) // 2])
    study.import_recruitment(table.assign(seed=seed_ids), size=300, **OPTIONS)
    weights = study.tables().accounts.set_index("id")["weight"].drop("p0")
    study.forget("p0")
    tables = study.tables()
    assert not any((each == "p0").any(axis=None) for each in (tables.accounts, tables.ties, tables.steps))
    is_member = table.set_index("id")["status"][weights.index] == "yes"
    assert tables.accounts.set_index("id")["weight"][weights.index].equals(weights)
    # The erased label is predicted.
    expected = pytest.approx(np.average(is_member, weights=weights), abs=1 - weights.sum())
    assert study.estimate().get("share", "yes").value == expected


def test_export_imports_again_as_recruitment_but_not_as_walk(study, table, tmp_path):
    study.import_recruitment(table, size=300, **OPTIONS)
    accounts, _, steps, *_ = study.export(tmp_path / "export", pseudonyms=True)
    with Study(tmp_path / "copy.db") as copy:
        with pytest.raises(InputError, match="set `recruiter`"):
            copy.import_walk(steps)
        copy.import_recruitment(
            accounts, recruiter="recruiter", degree="list_length", labels="label_group", size=300
        )
        actual, expected = (each.estimate().get("homophily", "yes") for each in (copy, study))
    assert (actual.value, actual.low) == pytest.approx((expected.value, expected.low))


@pytest.mark.parametrize(("size", "citation"), [(300, "(Gile, 2011)"), (None, "(RDS-II; Volz")])
def test_report_describes_recruitment(study, table, size, citation):
    study.import_recruitment(table, size=size, **OPTIONS)
    text = ParsedPage(study_report(study).html).text
    for expected in (citation, "tree bootstrap", "Convergence:", "Bottlenecks:", "4 waves from 4 seeds"):
        assert expected in text
    assert "random walk" not in text


def test_import_command_checks_its_options(table, tmp_path, cli):
    table.to_csv(tmp_path / "table.csv", index=False)
    command = ["import", str(tmp_path / "study.db"), str(tmp_path / "table.csv"), "--labels", "status"]
    assert "set --recruiter" in cli(*command, status=1).stderr
    for options, expected in [
        (["--size", "300"], "`size` requires `recruiter`"),
        (["--recruiter", "recruiter.id", "--burn-in", "0"], "`burn_in` applies to a walk"),
        (["--recruiter", "recruiter.id", "--size", "100"], "`size` must be a whole number from 125"),
    ]:
        assert expected in str(CliRunner().invoke(app, [*command, *options]).exception)
    process = CliRunner().invoke(app, [*command, "--recruiter", "recruiter.id", "--size", "300"])
    assert "124 respondents from 4 seeds, with 124 labels" in process.output
    assert "successive sampling from 300" in CliRunner().invoke(app, ["status", command[1]]).output


def test_label_column_named_group_follows_corrected_labels(study, table):
    study.import_recruitment(table.rename(columns={"status": "group"}), **OPTIONS | {"labels": "group"})
    study.import_labels(dict.fromkeys(table["id"][:30], "yes"))
    category_share = study.describe("group").get("category_share", at="yes")
    assert category_share.value == pytest.approx(study.estimate().get("share", "yes").value)
