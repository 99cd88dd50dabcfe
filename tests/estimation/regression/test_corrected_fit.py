"""Corrected regressions against statsmodels and a known population."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from adjustedwalk.estimation.errors import AdjustedWalkError
from adjustedwalk.estimation.groups.regression import estimate_regression
from adjustedwalk.estimation.labels.labels import UNLABELLED, Labels, LabelVariable
from adjustedwalk.estimation.labels.sampling import draw_labels

from ..groups.known_network import KnownNetwork

NETWORK = KnownNetwork.generate(1200, (0.5, 0.3, 0.2))
TOPICS = ("news", "sport")


def generate_table():
    rng, group = np.random.default_rng(0), NETWORK.group
    x = rng.normal(0.5 * group, 1)
    topic = 1 * (rng.random(len(x)) < 0.3 + 0.15 * group)
    y = 1 + group * (1 + 0.5 * x) + topic + np.log(NETWORK.degree) + rng.normal(size=len(x))
    return pd.DataFrame(
        {
            "x": x,
            "y": y,
            "days": rng.uniform(1, 9, len(x)),
            "posts": rng.poisson(np.exp(0.3 * y)),
            "client": rng.choice(["phone", "tablet", "web"], len(x)),
            "group": np.take(NETWORK.names, group),
            "topic": np.take(TOPICS, topic),
        }
    )


TABLE = generate_table()
COLUMNS = TABLE.drop(columns=["group", "topic"])
CODES = {"group": NETWORK.group, "topic": 1 * (TABLE["topic"] == "sport").to_numpy()}
NAMES = {"group": NETWORK.names, "topic": TOPICS}


@pytest.fixture(scope="module")
def design():
    return NETWORK.sample_walk(900).select_frame()


def label_everyone(*names):
    return {name: LabelVariable(name, Labels(NAMES[name], CODES[name])) for name in names}


def label_sample(design, *names, count=200, seed=0):
    """The classifier is biased: it is right less often where `y` is low."""
    draw, variables = draw_labels(design, count, seed=seed), {}
    for name in names:
        codes = np.full(len(TABLE), UNLABELLED)
        codes[draw.queue] = CODES[name][draw.queue]
        is_correct = np.random.default_rng(1).random(len(TABLE)) < np.where(TABLE["y"] > 4, 0.9, 0.5)
        scores = np.eye(len(NAMES[name]))[np.where(is_correct, CODES[name], 0)]
        variables[name] = LabelVariable(name, Labels(NAMES[name], codes, (draw,)), scores, (seed,))
    return variables


def fit_statsmodels(formula, family, weights, table=TABLE, **options):
    model = smf.glm(
        formula, table, family=getattr(sm.families, family.title())(), var_weights=weights, **options
    )
    return model.fit(tol=1e-13)


def get_coefficients(result):
    return pd.Series({each.term: each.value for each in result.list_terms()})


def rename_terms(parameters):
    return parameters.rename(lambda name: name.replace("[T.", "[").replace("np.", ""))


@pytest.mark.parametrize(
    ("formula", "reference", "family", "variables"),
    [
        ("y ~ x + client", "y ~ x + client", "gaussian", ()),
        ("y ~ group * x + log(days)", "y ~ group * x + np.log(days)", "gaussian", ("group",)),
        ("group[b] ~ x + client", "I(1 * (group == 'b')) ~ x + client", "binomial", ("group",)),
        ("topic ~ group * x", "I(1 * (topic == 'sport')) ~ group * x", "binomial", ("topic", "group")),
        ("posts ~ group * topic", "posts ~ group * topic", "poisson", ("group", "topic")),
    ],
)
def test_fully_labelled_fit_equals_statsmodels(design, formula, reference, family, variables):
    result = estimate_regression(design, formula, COLUMNS, label_everyone(*variables), family=family)
    expected = rename_terms(
        fit_statsmodels(reference, family, design.node_weights.sum_by_node(len(TABLE))).params
    )
    assert set(get_coefficients(result).index) == set(expected.index)
    assert_allclose(get_coefficients(result)[expected.index], expected, rtol=0, atol=1e-9)


def test_offset_and_reference_equal_statsmodels(design):
    formula = "posts ~ C(group, ref='c') + offset(log(days))"
    result = estimate_regression(design, formula, COLUMNS, label_everyone("group"), family="poisson")
    weights = design.node_weights.sum_by_node(len(TABLE))
    expected = fit_statsmodels(
        "posts ~ C(group, Treatment('c'))", "poisson", weights, offset=np.log(TABLE["days"])
    )
    assert_allclose(
        get_coefficients(result)[["Intercept", "group[a]", "group[b]"]], expected.params, atol=1e-9
    )
    assert result.references == {"group": "c"}


def test_marginal_effects_equal_mean_changes_in_statsmodels_predictions(design):
    formula = "topic ~ group * x + days + I(days ** 2)"
    result = estimate_regression(
        design, formula, COLUMNS, label_everyone("topic", "group"), family="binomial"
    )
    weights = design.node_weights.sum_by_node(len(TABLE))
    fit = fit_statsmodels(formula.replace("topic", "I(1 * (topic == 'sport'))"), "binomial", weights)

    def compute_change(column, low, high):
        change = fit.predict(TABLE.assign(**{column: high})) - fit.predict(TABLE.assign(**{column: low}))
        return np.average(change, weights=weights)

    expected = {f"group[{name}]": compute_change("group", "a", name) for name in "bc"}
    expected |= {
        name: compute_change(name, TABLE[name] - 1e-5, TABLE[name] + 1e-5) / 2e-5 for name in ("x", "days")
    }
    effects = {each.term: each.value for each in result.list_terms("marginal_effect")}
    assert effects == pytest.approx(expected, abs=1e-6)


def test_standard_errors_match_the_jackknife_over_batches():
    design = NETWORK.sample_walk(6000).disable_pooling()
    result = estimate_regression(design, "I(y > 4) ~ x", COLUMNS, {}, family="binomial")
    nodes = design.sampled_nodes
    replicates, table = design.compute_replicate_weights(nodes), TABLE.iloc[nodes]
    estimates = []
    for weights in replicates.weights:
        fit = fit_statsmodels("I(1 * (y > 4)) ~ x", "binomial", weights + 1e-15, table)
        slope = fit.params["x"] * np.average(fit.mu * (1 - fit.mu), weights=weights)
        estimates.append([*fit.params, slope])
    assert_allclose(
        [each.se for each in result], np.sqrt(replicates.compute_variance(np.array(estimates))), rtol=0.05
    )


def test_label_draws_are_unbiased_with_calibrated_standard_errors(design):
    formula = "y ~ group + topic"
    target = get_coefficients(estimate_regression(design, formula, COLUMNS, label_everyone("group", "topic")))
    scores = []
    for seed in range(40):
        variables = label_sample(design, "group", "topic", seed=seed)
        terms = estimate_regression(design, formula, COLUMNS, variables).list_terms()
        scores.append(
            [(each.value - target[each.term]) / (each.se * each.label_variance**0.5) for each in terms]
        )
    assert np.abs(np.mean(scores, axis=0)).max() < 4 / np.sqrt(40)
    assert 0.75 < np.std(scores) < 1.25


def test_predictions_use_the_other_variables_of_the_model(design):
    variables = {"group": replace(label_sample(design, "group")["group"], scores=None)}
    informative = NETWORK.group + np.random.default_rng(2).normal(0, 0.15, len(TABLE))
    result = estimate_regression(design, "z ~ group[c]", {"z": informative}, variables)
    # Residuals from uninformed predictions would leave an error of about 0.15.
    assert result.get_term("group[c]").se < 0.09


def test_cannot_tell_and_missing_values_are_excluded(design):
    codes = np.where(TABLE["days"] > 8, 3, NETWORK.group)
    columns = COLUMNS.assign(x=TABLE["x"].mask(TABLE["days"] < 2))[["x", "y"]]
    result = estimate_regression(
        design, "y ~ group + x", columns, {"group": LabelVariable("group", Labels(NETWORK.names, codes))}
    )
    weights = design.sampled_node_weights.sum_by_node(len(TABLE)) * TABLE["days"].between(2, 8)
    expected = fit_statsmodels("y ~ group + x", "gaussian", weights[weights > 0], TABLE[weights > 0])
    assert_allclose(get_coefficients(result), expected.params, atol=1e-9)
    assert "missing_values" in [warning.code for warning in result.warnings]


def test_unit_of_a_column_only_rescales_its_estimates(design):
    variables = label_sample(design, "group")
    expected, scaled = (
        estimate_regression(design, "y ~ group + x", COLUMNS.assign(x=TABLE["x"] * unit), variables).get_term(
            "x"
        )
        for unit in (1, 1e13)
    )
    assert (scaled.value * 1e13, scaled.se * 1e13, scaled.p_value) == pytest.approx(
        (expected.value, expected.se, expected.p_value), rel=1e-4
    )


def test_p_value_agrees_with_the_interval(design):
    arguments = design, "y ~ group + days", COLUMNS, label_sample(design, "group")
    p_value = estimate_regression(*arguments).get_term("days").p_value
    term = estimate_regression(*arguments, level=1 - p_value).get_term("days")
    assert min(abs(term.low), abs(term.high)) < 0.02 * term.se


def test_term_that_two_accounts_determine_has_no_interval(design):
    columns = COLUMNS.assign(rare=np.isin(np.arange(len(TABLE)), design.sampled_nodes[:2]))
    result = estimate_regression(design, "y ~ x + rare", columns, {})
    assert [each.low is None for each in result.list_terms()] == [False, False, True]
    assert "'rare'" in next(warning.message for warning in result.warnings if warning.code == "few_accounts")


@pytest.mark.parametrize(
    ("formula", "family", "code", "term"),
    [
        ("y ~ x + I(2 * x)", "gaussian", "collinear_term", "I(2 * x)"),
        ("y ~ group + group[b]", "gaussian", "collinear_term", "group[b]"),
        ("I(y + 0 * days > 4) ~ group + y", "binomial", "separation", "'y'"),
        ("I(posts * (days > 2)) ~ group + I(days > 2)", "poisson", "separation", "I(days > 2)"),
        ("y ~ group[z]", "gaussian", "unknown_category", "'z'"),
        ("group ~ x", "binomial", "categorical_response", "group[c] ~"),
        ("y ~ group", "binomial", "invalid_response", "'y'"),
        ("x ~ group", "poisson", "invalid_response", "'x'"),
        ("y ~ group + log(posts)", "gaussian", "non_finite_value", "log(posts)"),
        ("y ~ I(group * x)", "gaussian", "invalid_formula", "I(group * x)"),
        ("group[a] ~ group", "gaussian", "invalid_formula", "'group'"),
        ("y ~ group + __import__('os').getpid()", "gaussian", "invalid_formula", "__import__"),
        ("y ~ group", "gamma", "unknown_family", "'gamma'"),
    ],
)
def test_invalid_model_names_the_term(design, formula, family, code, term):
    with pytest.raises(AdjustedWalkError) as error:
        estimate_regression(design, formula, COLUMNS, label_sample(design, "group"), family=family)
    assert error.value.code == code
    assert term in str(error.value)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("formula", "family", "code"),
    [("group[b] ~ x + copy", "binomial", "separation"), ("y ~ group + copy", "gaussian", "collinear_term")],
)
def test_column_that_copies_the_label_is_named_whatever_the_predictions(design, formula, family, code, seed):
    columns, variables = (
        COLUMNS.assign(copy=1 * (NETWORK.group == 1)),
        label_sample(design, "group", seed=seed),
    )
    with pytest.raises(AdjustedWalkError, match=r"labelled accounts: .*'copy'") as error:
        estimate_regression(design, formula, columns, variables, family=family)
    assert error.value.code == code


def test_category_without_labels_keeps_its_interval_beside_a_label_regressor(design):
    variables = label_sample(design, "group")
    unlabelled = design.sampled_nodes[variables["group"].labels.codes[design.sampled_nodes] < 0]
    columns = COLUMNS.assign(group_size=np.isin(np.arange(len(TABLE)), unlabelled[:40]))
    assert estimate_regression(design, "y ~ group + group_size", columns, variables).get_term("group_size").se


def test_class_with_too_few_labels_is_named_and_can_be_merged(design):
    variable = label_sample(design, "group")["group"]
    codes = variable.labels.codes.copy()
    codes[np.flatnonzero(codes == 2)[3:]] = 0
    variables = {"group": replace(variable, labels=replace(variable.labels, codes=codes))}
    with pytest.raises(AdjustedWalkError, match=r"'group\[c\]' has 3 drawn labels"):
        estimate_regression(design, "y ~ group", COLUMNS, variables)
    assert estimate_regression(design, "y ~ group[b]", COLUMNS, variables).get_term("group[b]").se > 0
