import json

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from adjustedwalk.estimation import AdjustedWalkError, InputError, estimate_survey

from .cases import build_small_case, build_table, get_warning_codes


@pytest.fixture
def table():
    population, _, y = build_small_case(120, 60)
    table = build_table(population, y)
    table.loc[5, "y"] = 10.0
    return table


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1",
        "y ~ log(x) * region",
        "y ~ 0 + region + x:region",
        "y ~ C(x) + I(z**2)",
        "y ~ (x + z)**2 + I(x > 4)",
    ],
)
def test_formula_matches_statsmodels(table, formula):
    reference = smf.ols(formula.replace("log", "np.log"), table).fit()
    result = estimate_survey(table, formula)
    expected = table.y.fillna(reference.predict(table))
    assert_allclose(result.predictions.prediction, expected)
    assert_allclose(sorted(p.se for p in result.parameters[:-1]), sorted(reference.bse))
    assert result.get("total").value == pytest.approx(expected.sum())

    result = estimate_survey(table, formula, domain="region")
    expected = table.y.fillna(
        smf.ols(formula.replace("log", "np.log") + " + region", table).fit().predict(table)
    )
    assert result.get("mean", "west").value == pytest.approx(expected[table.region == "west"].mean())


def test_names_and_values_are_never_executed(table, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    renamed = table.rename(columns={"x": code, "z": "floor.area", "y": "net income"})
    renamed["region"] = renamed.region.replace({"west": "{" + code + "}", "south": "v0[T.1]"})
    result = estimate_survey(renamed, f"`net income` ~ log(`{code}`) + `{code}` + abs(floor.area) + region")
    expected = estimate_survey(table, "y ~ log(x) + x + abs(z) + region")
    assert result.get("total").value == pytest.approx(expected.get("total").value)
    assert {code, "region[v0[T.1]]"} <= {parameter.name for parameter in result.parameters}
    for term in [
        code,
        f"I({code})",
        "{" + code + "}",
        "log(x).sum()",
        "I(x[0])",
        "I((lambda: x)())",
        "C(x, z)",
    ]:
        with pytest.raises(InputError, match="cannot"):
            estimate_survey(table, f"y ~ {term}")
    assert not list(tmp_path.iterdir())


def test_category_indicator_equals_its_dummy_column(table):
    expected = estimate_survey(table.assign(west=table.region == "west"), "y ~ x + west").get("total")
    assert estimate_survey(table, "y ~ x + region[west]").get("total").value == pytest.approx(expected.value)


def set_unobserved_region(region):
    def mutate(table):
        table.loc[table.y.isna().idxmax(), "region"] = region

    return mutate


def append_total_row(table):
    table.loc[120] = [*table[["y", "x", "z"]].sum(), "north"]


def test_category_spellings_are_merged_without_changing_input(table):
    variants = table.assign(region=table.region.mask(table.index % 4 == 0, table.region.str.upper() + " "))
    assert estimate_survey(variants, "y ~ region").estimates == estimate_survey(table, "y ~ region").estimates
    assert variants.region.nunique() == 6


def set_cell(column, value):
    def mutate(table):
        table[column] = table[column].astype(object)
        table.loc[5, column] = value

    return mutate


@pytest.mark.parametrize(
    ("formula", "mutate", "message"),
    [
        ("y ~ x", set_cell("x", None), "Row 5: 'x' is empty"),
        ("y ~ region", set_cell("region", None), "Row 5: 'region' is empty"),
        ("y ~ x", set_cell("y", "refused"), "Row 5: 'refused' in 'y' is not a number"),
        ("y ~ x", set_cell("y", np.inf), "Row 5: 'inf' in 'y' is not a number"),
        ("y ~ x", set_cell("x", "7a"), r"Row 5: '7a' in 'x' is not a number.*C\(x\)"),
        ("y ~ x", set_cell("y", -99.0), "Row 5: 'y' has what looks like a missing-value code"),
        ("y ~ x", set_cell("x", 999.0), r"Row 5: 'x' has .* write I\(x\)"),
        ("y ~ x", append_total_row, "Row 120: 'y' is the sum of the other rows"),
        ("y ~ log(x)", set_cell("x", 0), r"Row 5: log\(x\) is not finite"),
        ("y ~ x + z + I(2*x - 1)", None, "collinear with 'Intercept', 'x' among"),
        ("y ~ age", None, "no single column 'age'"),
        ("y ~ C(z)", None, "needs at least 125"),
        ("y ~ C(z):C(x)", None, "limit is 500"),
        ("y ~ y + x", None, "both sides"),
        ("I(y * 0) ~ x", None, "is constant"),
        ("y + z ~ x", None, "one response"),
        ("x + z", None, "one response"),
        ("", None, "one response"),
        ("y ~ .", None, "Name each"),
        (
            "y ~ region",
            set_unobserved_region("east"),
            "Row .*'region' is 'east', a category without responses",
        ),
        ("y ~ 0", None, "no terms"),
        ("y ~ x + (1 | region)", None, "random-effect terms"),
        ("y ~ log(x", None, "cannot be read"),
        ("y ~ (x + z)**99", None, "too many"),
        ("y ~ I(" + "-" * 3000 + "x)", None, "cannot"),
    ],
)
def test_invalid_table_or_formula_is_rejected(table, formula, mutate, message):
    if mutate:
        mutate(table)
    with pytest.raises(AdjustedWalkError, match=message):
        estimate_survey(table, formula)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "ar"}, "require `edges`"),
        ({"model": "sar"}, "`model` must be"),
        ({"model": "multilevel"}, "`levels`"),
        ({"levels": ["z"]}, "No two respondents"),
        ({"impute": "density"}, "requires `edges`"),
        ({"ergm_terms": "edges"}, "requires `impute"),
        ({"census": True}, "59 are empty"),
        ({"level": 95}, "between 0 and 1"),
        ({"ties": np.ones((3, 3))}, "shape"),
        ({"ties": np.tri(120)}, "not symmetric"),
        ({"ties": np.ones((120, 120)), "degrees": "x"}, "Row 0: 'x' is .*sum to 119"),
    ],
)
def test_invalid_options_are_rejected(table, options, message):
    with pytest.raises(InputError, match=message):
        estimate_survey(table, "y ~ x", **options)


def test_estimate_is_order_invariant_and_scale_equivariant():
    population, ties, y = build_small_case(120, 50)
    table, order = build_table(population, y), np.random.default_rng(0).permutation(120)
    original = estimate_survey(table, "y ~ x + z", ties)
    transformed = estimate_survey(table.iloc[order], "I(y * 1e6) ~ x + z", ties[np.ix_(order, order)])
    assert transformed.get("total").value == pytest.approx(1e6 * original.get("total").value)
    assert transformed.get("total").se == pytest.approx(1e6 * original.get("total").se, rel=1e-4)
    assert original.gain > 1.5
    assert json.loads(json.dumps(original.to_dict(), allow_nan=False))["estimates"][0]["quantity"] == "total"


def test_collinear_context_term_is_dropped(table):
    households = np.arange(120)[:, None] % 12 == np.arange(120) % 12
    result = estimate_survey(table, "y ~ x + region", households, model="cn")
    assert "context_dropped" in get_warning_codes(result)
    assert [p.name for p in result.parameters if "around" in p.name] == ["around(x)"]
    named = estimate_survey(table, "y ~ x", households, model="cn", context="z")
    assert [p.name for p in named.parameters if "around" in p.name] == ["around(z)"]
