"""Generalized linear models whose variables may be labels, corrected for the design and the classifier.

Each account enters once for each class, weighted by its design weight times its corrected indicator. Over
the label draw these estimating equations average to those with true labels. The variance is a sandwich.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from ..arrays import Bools, Floats, Ints
from ..designs.base import SamplingDesign
from ..designs.ranking import check_missing_values
from ..errors import InputError
from ..labels.calibration import refine_scores
from ..labels.labels import LabelVariable
from ..regression.class_model import ClassModel
from ..regression.formula import Formula
from ..regression.glm import get_family
from ..regression.results import Regression, TermEstimate
from ..results import Caveat, Metadata, check_level
from .class_totals import ClassTotals
from .corrected_fit import CorrectedFit
from .diagnostics import MIN_ACCOUNTS, diagnose_labels
from .difference_estimator import DifferenceEstimator
from .estimate import resolve_domain

MAX_PREDICTOR_CATEGORIES = 10
MIN_REPORTED_GAIN = 0.15
"""The reduction in an interval's width from which a better label draw is recommended."""


def estimate_regression(
    design: SamplingDesign,
    formula: str,
    columns: Mapping[str, Any],
    variables: Mapping[str, LabelVariable],
    *,
    family: str = "gaussian",
    domain: Bools | None = None,
    condition: Bools | None = None,
    level: float = 0.95,
) -> Regression:
    """Estimate the coefficients that `formula` would have if it were fitted to the whole population.

    Args:
        columns: By name in the formula, the values by node. A node with a missing value is excluded.
        variables: By name in the formula, up to two label variables, including any that `condition` needs.
        condition: Shape (*(group_count + 1 for each variable), node_count), with "cannot tell" as the last
            class: whether a node is described if it has that combination of classes.

    Raises:
        InputError: The formula is invalid or collinear, or the response does not suit `family`.
        NotEnoughDataError: A class has too few labels, or a coefficient has no finite estimate.
    """
    check_level(level)
    get_family(family)
    parsed, table = parse_formula(formula), pd.DataFrame(dict(columns), pd.RangeIndex(design.node_count))
    domain_mask, warnings = _select_complete_cases(design, table, domain)
    unit_counts = np.bincount(design.select_frame(domain_mask).node_weights.units[0], minlength=len(table))
    nodes = np.flatnonzero(unit_counts * domain_mask)
    groups = pd.MultiIndex.from_product([each.labels.groups for each in variables.values()] or [("",)])
    model = ClassModel(parsed, groups.to_frame(False, [*variables] or [""]), table.iloc[nodes])
    predictors = list(_standardize_predictors(model, nodes, design.node_count))
    totals = ClassTotals(
        design, [_refine(each, predictors, nodes) for each in variables.values()], domain_mask
    )
    fit = CorrectedFit(model, totals, variables, condition, family, level)
    estimates = [*fit.estimate_coefficients(), *fit.estimate_marginal_effects()]

    estimator = totals.estimator
    diagnostics = totals.design.diagnose(domain_mask, estimator.correction.membership if estimator else None)
    details: Metadata = {"method": "design", "diagnostics": diagnostics.details}
    for margin in estimator.margins if estimator else ():
        warnings += diagnose_labels(margin)
        warnings += _check_label_use(margin, resolve_domain(design, domain), estimates)
        details["labels"] = details.get("labels", 0) + margin.inclusion.count_answers(domain_mask)
        details["label_errors"] = [*details.get("label_errors", ()), *margin.outcomes.error_rates]
    if terms := dict.fromkeys(repr(each.term) for each in estimates if each.low is None):
        message = (
            f"There is no interval for {', '.join(terms)}: fewer than {MIN_ACCOUNTS} accounts or labels "
            "determine it. Merge rare categories, take the logarithm of a skewed column, or collect more."
        )
        warnings.append(Caveat("few_accounts", message))
    factors = fit.model.factors
    return Regression(
        estimates=diagnostics.apply(map(_attach_p_value, estimates)),
        warnings=tuple(dict.fromkeys([*diagnostics.warnings, *warnings])),
        level=level,
        details=details,
        formula=formula,
        family=family,
        response=fit.model.response.expression.text,
        references={each.expression.text: each.levels[0] for each in factors if each.levels},
        variables=tuple(each.name for each in variables.values()),
    )


def parse_formula(formula: str) -> Formula:
    """Parse a regression's `formula`. Raises InputError if it is invalid."""
    parsed = Formula.parse(formula, allow_offset=True)
    if set(parsed.covariates) >= set(parsed.response_columns):
        message = f"{parsed.response_columns[0]!r} appears on both sides of the formula."
        raise InputError(message, code="invalid_formula", parameter="formula", value=formula)
    return parsed


def _select_complete_cases(
    design: SamplingDesign, table: pd.DataFrame, domain: Bools | None
) -> tuple[Bools, list[Caveat]]:
    mask, frame = resolve_domain(design, domain), design.select_frame(domain)
    complete, warnings = mask.copy(), []
    for name, column in table.items():
        known = (column.notna() & (column != "")).to_numpy(dtype=bool, na_value=False)
        warnings += check_missing_values(design, mask, known, str(name))
        complete &= known
        if not complete[design.sampled_nodes].any():
            message = f"No sampled account has a value in {name!r} and in the columns before it."
            raise InputError(message, code="empty_column", parameter="formula", value=name)
    return frame.mask_unknown(complete | ~mask, 1.0 * complete) == 1, warnings


def _check_label_use(
    estimator: DifferenceEstimator, domain_mask: Bools, estimates: Sequence[TermEstimate]
) -> Iterator[Caveat]:
    """Warn if many drawn labels in `domain_mask` carry no weight in the model, as a tie's far end does."""
    labelled = estimator.inclusion.accounts[domain_mask[estimator.inclusion.accounts]]
    weight = estimator.frame.node_weights.sum_by_node(len(domain_mask)) * estimator.domain_mask
    unused_count = np.count_nonzero(weight[labelled] == 0)
    # The label variance is inversely proportional to the number of labels with weight.
    label_fraction = max(each.label_variance or 0 for each in estimates)
    gain = 1 - (1 - label_fraction * unused_count / len(labelled)) ** 0.5
    if gain >= MIN_REPORTED_GAIN:
        yield Caveat(
            "unused_labels",
            f"{unused_count:,} of the {len(labelled):,} drawn labels carry no weight in this model: their "
            "accounts are only the far ends of ties, or lack one of its columns. With all in use, intervals "
            f'would be up to {gain:.0%} narrower. Draw further labels with `target="share"`, and with a '
            "`where` on any column that some accounts lack.",
        )


def _standardize_predictors(model: ClassModel, nodes: Ints, node_count: int) -> Iterator[Floats]:
    """Yield by node each of the model's variables that is not a label, and 0 outside `nodes`."""
    for factor in (each for each in (model.response, *model.factors) if each.values.ndim == 1):
        columns = [factor.values / (factor.values.std() or 1)]
        if factor.levels:
            frequent = np.argsort(-np.bincount(factor.values))[:MAX_PREDICTOR_CATEGORIES]
            columns = [factor.values == level for level in frequent]
        for column in columns:
            predictor = np.zeros(node_count, dtype=np.float32)
            predictor[nodes] = (column - column.mean()).clip(-3, 3)
            yield predictor


def _refine(variable: LabelVariable, predictors: Sequence[Floats], nodes: Ints) -> LabelVariable:
    """Return `variable` with scores that use `predictors`. This lowers the variance, and adds no bias."""
    codes = variable.labels.codes
    if not predictors or (codes[nodes] >= 0).all() or not (codes >= 0).any():
        return variable
    return replace(
        variable, scores=refine_scores(variable.scores, codes, len(variable.labels.groups), predictors)
    )


def _attach_p_value(estimate: TermEstimate) -> TermEstimate:
    if not estimate.se or estimate.value is None:
        return estimate
    degrees_of_freedom = estimate.degrees_of_freedom or np.inf
    return replace(estimate, p_value=float(2 * stdtr(degrees_of_freedom, -abs(estimate.value) / estimate.se)))
