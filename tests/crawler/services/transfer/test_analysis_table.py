"""The exported analysis table reproduces the estimates, by Fay's formula and in survey software."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from adjustedwalk.crawler import Study, generate_network
from adjustedwalk.estimation.designs.respondent_driven.forest import SEED
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.simulation.recruitment import simulate_recruitment

NETWORK = generate_network(3000)
MANUAL = Path(__file__).parents[4] / "docs" / "studies.md"


def import_recruitment(study):
    ties, generator = NETWORK.follows, np.random.default_rng(0)
    degrees = np.diff(ties.indptr)
    nodes, recruiters = simulate_recruitment(ties, 500, generator, seed_weights=degrees * 1.0)
    table = NETWORK.profiles.iloc[nodes].assign(
        id=nodes,
        recruiter=np.where(recruiters == SEED, "seed", nodes[recruiters].astype(str)),
        degree=degrees[nodes],
    )
    study.import_recruitment(table, recruiter="recruiter", degree="degree")


@pytest.fixture(scope="module", params=["walk", "uniform", "recruitment", "grown, three groups"])
def study(request, tmp_path_factory):
    groups = NETWORK.hidden["group"].copy()
    with Study(tmp_path_factory.mktemp("analysis") / "study.db") as study:
        if request.param == "recruitment":
            import_recruitment(study)
        else:
            study.crawl(NETWORK, design="uniform" if request.param == "uniform" else "walk", accounts=500)
        if is_grown := request.param.startswith("grown"):
            groups[::4], groups[::15] = "news bot", "cannot tell"
        ids = study.draw_labels(250, groups=sorted(set(groups))).sheet["id"]
        study.import_labels({each: groups[int(each)] for each in ids})
        if is_grown:
            study.crawl(NETWORK, accounts=600)
        yield study


def estimate_ratio(table, numerator, denominator):
    weights = table.filter(regex=r"^(weight|replicate_\d+)$").to_numpy(dtype=float).T
    ratios = weights @ np.asarray(numerator, dtype=float) / (weights @ np.asarray(denominator, dtype=float))
    return ratios[0], 2 * np.sqrt(np.mean((ratios[1:] - ratios[0]) ** 2))


def test_replicates_reproduce_shares_and_approximate_other_errors(study):
    table = study.tables().analysis
    assert table.filter(like="replicate_").min(axis=None) >= 0
    for share in study.estimate().select("share"):
        actual = estimate_ratio(table, table[f"corrected_group_{share.group}"], table["classified_group"])
        assert actual == pytest.approx((share.value, share.se), rel=1e-3)
    # The replicates are not calibrated to these, and both variance estimates have few degrees of freedom.
    ratios = []
    for estimate in study.estimate(by="client"):
        if estimate.quantity == "share" and estimate.at and estimate.se:
            mask = table["client"] == estimate.at
            value, se = estimate_ratio(
                table, table[f"corrected_group_{estimate.group}"] * mask, table["classified_group"] * mask
            )
            assert value == pytest.approx(estimate.value, rel=1e-3)
            ratios.append(se / estimate.se)
    for estimate in study.describe("client").select("category_share"):
        if estimate.group is None:
            ratios.append(
                estimate_ratio(table, table["client"] == estimate.at, np.ones(len(table)))[1] / estimate.se
            )
    assert 0.7 < np.exp(np.log(ratios).mean()) < 1.4


def test_inclusion_probabilities_weight_the_labels_to_the_population(study):
    labelled = (
        study.tables()
        .analysis.assign(share=lambda table: table["weight"] / table["weight"].sum())
        .dropna(subset="label_group")
    )
    assert (labelled["share"] / labelled["inclusion_probability"]).sum() == pytest.approx(1, abs=0.3)


def test_parquet_export_has_typed_tables_and_rounds_pseudonymous_predictions(study, tmp_path):
    study.export(tmp_path, format="parquet", pseudonyms=True)
    table = pd.read_parquet(tmp_path / "analysis.parquet")
    assert "text" not in table
    np.testing.assert_allclose(
        table["corrected_group_other"], table["corrected_group_other"].round(2), atol=1e-5
    )
    assert pd.read_parquet(tmp_path / "steps.parquet")["moved"].dtype == bool
    with pytest.raises(InputError, match="real ids"):
        study.export(tmp_path, pseudonyms=True, overwrite=True)


def run_documented_call(language, command, statements, directory):
    [call] = re.findall(
        rf"^```{language}\n((?:library\(survey|import polars).*?)^```", MANUAL.read_text(), re.S | re.M
    )
    assert len([line for line in call.splitlines() if line]) <= 5
    result = subprocess.run(
        [*command, call + statements], cwd=directory, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return [*map(float, result.stdout.split()[-2:])]


@pytest.mark.survey_software
def test_svyglm_accepts_the_replicates(study, tmp_path):
    study.export(tmp_path / "tables")
    statements = 'fit <- svyglm(log1p(posts) ~ I(client == "web"), design); cat("", coef(fit)[2], SE(fit)[2])'
    value, se = run_documented_call("r", ["Rscript", "-e"], statements, tmp_path)
    term = study.regress("log1p(posts) ~ client[web]").get_term("client[web]")
    assert value == pytest.approx(term.value, rel=1e-3)
    assert 0.5 < se / term.se < 2


@pytest.mark.survey_software
@pytest.mark.parametrize(
    ("language", "command", "output"),
    [
        ("r", ["Rscript", "-e"], 'cat("", format(c(coef(share), SE(share)), digits = 12))'),
        ("py", [sys.executable, "-c"], "print(share.estimates[0].est, share.estimates[0].se)"),
    ],
)
def test_documented_call_reproduces_share_and_standard_error(
    study, store_location, tmp_path, language, command, output
):
    with study.copy(store_location) as copy:
        copy.export(tmp_path / "tables")
    share = study.estimate().get("share", "journalist")
    actual = run_documented_call(language, command, output, tmp_path)
    assert actual == pytest.approx([share.value, share.se], rel=1e-3)
