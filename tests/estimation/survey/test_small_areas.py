import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from adjustedwalk.estimation import estimate_survey
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.survey.models.nested_error import NestedErrorModel
from benchmarks.survey_designs import draw_area_responses

from .cases import get_warning_codes


@pytest.fixture(scope="module")
def everyone():
    """Twenty areas of 50 members, the last without responses."""
    rng, areas = np.random.default_rng(0), np.arange(1000) // 50
    x, kind = rng.normal(5, size=1000), rng.choice(["farm", "town"], 1000)
    y = 2 * x + (kind == "town") + rng.normal(size=20)[areas] + rng.normal(size=1000)
    return pd.DataFrame(
        {
            "area": areas,
            "x": x,
            "kind": kind,
            "y": np.where((rng.random(1000) < 0.1) & (areas < 19), y, np.nan),
        }
    )


@pytest.fixture(scope="module")
def means(everyone):
    table = everyone.assign(**{"kind[town]": everyone.kind == "town"})
    return table.groupby("area")[["x", "kind[town]"]].mean().assign(size=50).reset_index()


def estimate_areas(everyone, domain_totals, **options):
    return estimate_survey(
        everyone.dropna(), "y ~ x + kind", domain="area", domain_totals=domain_totals, **options
    )


def get_means(result):
    return np.array([(estimate.value, estimate.se) for estimate in result.select("mean")[1:]])


@pytest.mark.parametrize("method", ["reml", "ml"])
def test_area_means_match_statsmodels_predictions(everyone, means, method):
    result = estimate_areas(everyone, means, variance_method=method)
    fit = smf.mixedlm("y ~ x + kind", everyone.dropna(), groups="area").fit(reml=method == "reml", gtol=1e-7)
    effects = everyone.area.map({area: effect.iloc[0] for area, effect in fit.random_effects.items()}).fillna(
        0
    )
    expected = everyone.y.fillna(fit.predict(everyone) + effects).groupby(everyone.area).mean()
    assert get_means(result)[:, 0] == pytest.approx(expected, rel=1e-6)
    assert result.parameter("variance(area)").value == pytest.approx(fit.cov_re.iloc[0, 0], rel=1e-4)
    assert result.get("mean", "19").se > fit.cov_re.iloc[0, 0] ** 0.5


def test_every_layout_of_the_domain_totals_gives_the_same_estimates(everyone, means):
    expected = get_means(estimate_areas(everyone, means))
    totals = means.assign(x=means.x * 50, **{"kind[town]": means["kind[town]"] * 50})
    cells = everyone.groupby(["area", "kind"]).x.agg(mean_x="mean", count="size").reset_index()
    renamed = means.set_axis(["AreaCode", "MeanXPerFarm", "share_kind_town", "PopnUnits"], axis=1)
    for layout in (totals, cells, renamed.assign(SampUnits=5)[::-1], means.set_index("area")):
        assert get_means(estimate_areas(everyone, layout)) == pytest.approx(expected)
    assert get_means(estimate_survey(everyone, "y ~ x + kind", domain="area")) == pytest.approx(expected)


def test_inferred_column_names_are_reported(everyone, means):
    assert "columns_inferred" not in get_warning_codes(estimate_areas(everyone, means))
    assert "columns_inferred" in get_warning_codes(
        estimate_areas(everyone, means.rename(columns={"x": "MeanX"}))
    )


def test_unlisted_domains_inform_the_model_without_an_estimate(everyone, means):
    result = estimate_areas(everyone, means[:3])
    assert get_means(result) == pytest.approx(get_means(estimate_areas(everyone, means))[:3])
    assert (result.size, "domains_unlisted" in get_warning_codes(result)) == (150, True)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_mean_squared_error_matches_simulation(is_weighted):
    rng, areas = np.random.default_rng(1), np.arange(30).repeat(4)
    design, sizes = np.column_stack([np.ones(120), rng.normal(size=120)]), np.full(30, 12.0)
    weights, totals = rng.uniform(1, 5, 120) if is_weighted else None, np.outer(sizes, [1, 0.5])
    squares, estimated = [], []
    for _ in range(150):
        response, truth = draw_area_responses(np.ones(2), 0.5, 1, design, areas, sizes, totals, rng)
        values, variances, _ = NestedErrorModel(design, response, areas, 30, weights).predict_totals(
            sizes, totals
        )
        squares.append((values[1:] - truth * sizes) ** 2)
        estimated.append(variances[1:])
    assert np.mean(estimated) == pytest.approx(np.mean(squares), rel=0.07)


def test_weights_remove_the_bias_of_informative_sampling_within_areas():
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"area": np.arange(20_000) % 10, "error": rng.normal(size=20_000)})
    table = table.assign(y=table.area + table.error, w=np.where(table.error > 0, 4, 20))
    sample, sizes = table[rng.random(20_000) < 1 / table.w], pd.DataFrame({"area": range(10), "N": 2000})
    mean = estimate_survey(sample, "y ~ 1", domain="area", domain_totals=sizes, weights="w").get("mean")
    assert mean.value == pytest.approx(table.y.mean(), abs=3 * mean.se)
    assert sample.y.mean() - table.y.mean() > 10 * mean.se


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda means: means.drop(columns="x"), "missing_column"),
        (lambda means: means.rename(columns={"x": "mean_log_x"}), "missing_column"),
        (lambda means: means.drop(columns="size"), "missing_column"),
        (lambda means: means.assign(area=means.area + 100), "missing_column"),
        (lambda means: means.rename(columns={"size": "count"}).assign(population=60), "ambiguous_column"),
        (lambda means: pd.concat([means, means[:1]]), "duplicate_domain"),
        (lambda means: means.assign(size=2), "invalid_domain_size"),
        (lambda means: means.assign(x=means.x * 1000), "out_of_range"),
    ],
)
def test_invalid_domain_totals_are_rejected(everyone, means, change, code):
    with pytest.raises(InputError) as caught:
        estimate_areas(everyone, change(means))
    assert caught.value.code == code
