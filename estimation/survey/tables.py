"""Survey estimation from a data frame: validation, and the choice of estimator."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..cleaning import find_missing_codes, merge_spellings
from ..errors import InputError
from ..regression.formula import Formula
from ..regression.model_frame import ModelFrame
from ..results import check_level
from .inputs import encode_binary_answers, reject_categorical_response
from .options import Extent, Family, Imputation, Model, SurveyOptions, VarianceMethod
from .results import SurveyEstimates
lazy from .prediction import predict_totals
lazy from .small_areas import estimate_small_areas
lazy from .weighted.tables import estimate_weighted

_MIN_SUMMED_ROWS = 10


def estimate_survey(
    people: pd.DataFrame,
    formula: str,
    ties: Any = None,
    *,
    model: Model = "auto",
    network: Extent | None = None,
    impute: Imputation = "auto",
    directed: bool = False,
    degrees: str | None = None,
    context: str | None = None,
    levels: Sequence[str] = (),
    domain: str | None = None,
    ergm_terms: str | None = None,
    census: bool = False,
    weights: str | None = None,
    strata: str | None = None,
    clusters: Sequence[str] = (),
    fpc: Sequence[str] = (),
    size: int | None = None,
    means: Mapping[str, float] | None = None,
    totals: Mapping[str, float] | None = None,
    domain_totals: pd.DataFrame | None = None,
    family: Family | None = None,
    variance_method: VarianceMethod = "reml",
    level: float = 0.95,
    seed: int = 0,
) -> SurveyEstimates:
    """Estimate a population's total and mean.

    The default is the EBLUP of Suesse and Chambers (2013). With a design column or `size` the estimator is
    design-based, and with `domain_totals` it is the small-area EBLUP.

    | Quantity | Limit |
    |---|---|
    | Responses | At least five more than the coefficients |
    | Design matrix | 500 columns and 100 million cells |
    | Domains | 2,000. Fixed intercepts up to 20 million cells; AR and ND in "auto" up to 2 million |
    | Lambda | Within 0.95, from at most 2,000 responses (1,000 in a small directed network) |
    | Lambda, if most answered and at most 2,000 did not | Within 0.995, from all responses |
    | `size` | 10^12 |

    Args:
        people: One row per population member, with the response missing for nonrespondents. With
            `weights`, `fpc`, `size` or `domain_totals`, the sample's rows suffice.
        formula: Such as "income ~ age + region".
        ties: A sparse or dense (rows, rows) matrix of tie weights, in the order of `people`.
        model: "auto" averages the models that the data support, weighted by BIC.
        network: The part of the network that `ties` covers. Inferred by default.
        impute: The imputation of unobserved ties. "auto" imputes none. "density" uses the observed density,
            and "logistic" a regression on each covariate's sum and absolute difference, over at most 60
            classes. "known-degrees" matches `degrees`, and "predicted-degrees" a gamma-Poisson model's; both
            need undirected "ss+sr" ties. "ergm" and "mcmc" need undirected, unweighted ties, and are
            `change_statistic_fill` and `conditional_fill`.
        directed: Whether row i holds only the ties from i.
        degrees: The column with every member's degree, or sum of tie weights.
        context: The terms that CN averages over ties, such as "x + z". Defaults to the formula's.
        levels: The columns of nested units or sampled clusters, largest first.
        domain: The column that defines subpopulations to estimate.
        ergm_terms: The ERGM formula for the "ergm" and "mcmc" imputations. The default is `edges`, a
            `nodecov` for each covariate, and `gwesp(0.5)` if a triangle was observed.
        census: Confirms that a table without missing responses is the whole population.
        weights: The column of sampling weights. By default they follow from `fpc`, or from everyone's rows.
        strata: The column of first-stage strata.
        clusters: The column of sampling units at each stage, outermost first.
        fpc: For each stage, the column with the population's number of units, or the sampling fraction.
        size: The population's size, to which the weights are calibrated.
        means: Known population means by formula term, such as `{"age": 41.5, "region[north]": 0.3}`.
        totals: Known population totals by formula term. Requires `size`.
        domain_totals: One row per `domain`, with its size and each term's mean or total. The domain's column
            is named as in `people`, or with a further word. The size is `size`, `N`, or has a word such as
            `count` or `pop`. A term's column is named as the term, such as `sex[male]`, or with a word such
            as `mean` or `total`. Several rows of one domain, such as census cells, are summed.
        family: "binomial" fits logistic models. It is the default for a response of 0/1 or Yes/No.
        variance_method: The estimator of the variance between domains, "reml" or "ml".
        level: The confidence level.
        seed: The seed of the ERGM imputations.

    Raises:
        InputError: An argument or cell is invalid, or the data contradict the sampling assumptions.
        NotEnoughDataError: The sample cannot identify the model or its variance.
    """
    options = SurveyOptions(
        model=model, network=network, impute=impute, directed=directed, degrees=degrees, context=context,
        levels=levels, domain=domain, ergm_terms=ergm_terms, census=census, level=level, seed=seed,
        weights=weights, strata=strata, clusters=clusters, fpc=fpc, size=size, means=means or {},
        totals=totals or {}, has_domain_totals=domain_totals is not None, family=family,
        variance_method=variance_method,
    )  # fmt: skip
    frame = _clean_frame(people, Formula.parse(formula), options)
    if domain_totals is None:
        return estimate_from_frame(frame, formula, ties, options)
    totals_frame = ModelFrame(domain_totals.reset_index(drop=domain_totals.index.name is None))
    return estimate_from_frame(frame, formula, ties, options, totals_frame)


def _clean_frame(people: pd.DataFrame, formula: Formula, options: SurveyOptions) -> ModelFrame:
    """Merge spellings and reject missing-value codes and total rows, as the file reader does."""
    frame = ModelFrame(people.copy(deep=False))
    for name in filter(None, [*formula.covariates, options.domain, options.strata, *options.level_columns]):
        if pd.api.types.infer_dtype(column := frame.get_column(name)) == "string":
            frame.table[name] = merge_spellings(column)
    for term in [*filter(None, [formula.response]), *formula.factors]:
        if not term.is_column or term.categorical or frame.get_column(term.text).dtype.kind not in "iuf":
            continue
        values = frame.parse_numbers(term.text)
        codes, valid_range = find_missing_codes(values)
        message = (
            f"{term.text!r} has what looks like a missing-value code: the other values range from "
            f"{valid_range}. "
            f"Replace it with NaN or, to keep it, write I({term.text})."
        )
        frame.reject_rows(np.isin(values, codes), "missing_value_code", message)
        if term is formula.response and (values > 0).sum() > _MIN_SUMMED_ROWS and np.nanmin(values) >= 0:
            is_total = np.isclose(2 * values, np.nansum(values), rtol=1e-6, atol=0)
            is_total[1:-1] = False
            frame.reject_rows(
                is_total, "total_row", f"{term.text!r} is the sum of the other rows. Drop the row."
            )
    return frame


def estimate_from_frame(
    frame: ModelFrame,
    formula: str,
    ties: Any,
    options: SurveyOptions,
    domain_totals: ModelFrame | None = None,
) -> SurveyEstimates:
    """Implement `estimate_survey` for frames that describe their own rows in messages."""
    check_level(options.level)
    for name in ("network", "impute", "degrees", "context"):
        if ties is None and getattr(options, name) not in (None, "auto"):
            raise InputError(f"`{name}` requires `edges`.", code="missing_ties", parameter=name)
    parsed = Formula.parse(formula)
    for name in parsed.response_columns:
        frame = encode_binary_answers(frame, name)
    reject_categorical_response(frame, parsed)
    if domain_totals is None:
        return (estimate_weighted if options.is_design_based else predict_totals)(
            frame, formula, ties, options
        )
    if ties is not None:
        message = "`edges` requires a row for everyone, which makes `domain_totals` redundant. Omit one."
        raise InputError(message, code="conflicting_options", parameter="domain_totals")
    return estimate_small_areas(frame, formula, domain_totals, options)
