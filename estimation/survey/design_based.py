"""Survey estimates from the nodes of any `SamplingDesign`, such as the accounts that a crawl visited."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ..arrays import Bools, Floats, Ints
from ..designs.base import SamplingDesign
from ..errors import InputError, NotEnoughDataError
from ..inference.calibration import calibrate_weights, select_calibration_columns
from ..inference.linearization import LinearizedEstimate
from ..inference.population_size import MAX_POPULATION_SIZE
from ..inference.proportions import apply_wilson_interval, is_binary
from ..inference.skewness import compute_skewed_limits, estimate_sum_skewness
from ..regression.formula import Formula
from ..regression.least_squares import append_columns, check_estimable
from ..regression.model_frame import ModelFrame
from ..results import Caveat, Estimate
from .domains import encode_domains
from .label_domains import FEW_LABELLED_RESPONSES, LabelDomains
from .regression_estimator import RegressionEstimator
from .results import Comparison, Parameter, SurveyEstimates, compute_gain

MIN_RESPONSES = 30
_MIN_DOMAIN_RESPONSES = 10
_MIN_RESPONSES_PER_TERM = 10

type _NamedMatrix = tuple[Floats, tuple[str, ...]]


@dataclass(frozen=True, kw_only=True)
class AuxiliaryTotals:
    """The population's size, and its means and totals by formula term, from an external source."""

    size: int | None = None
    means: Mapping[str, float] = field(default_factory=dict)
    totals: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.size is not None and not 1 <= self.size <= MAX_POPULATION_SIZE:
            message = f"`size` must be between 1 and {MAX_POPULATION_SIZE:,}."
            raise InputError(message, code="out_of_range", parameter="size", value=self.size)
        if self.size is None and self.totals:
            raise InputError(
                "`totals` requires `size`. Otherwise use `means`.", code="missing_size", parameter="size"
            )
        for parameter, values in (("means", self.means), ("totals", self.totals)):
            for term, value in values.items():
                if not abs(value) < 1e100:
                    message = f"`{parameter}` must have a finite value below 1e100 for {term!r}."
                    raise InputError(message, code="out_of_range", parameter=parameter, value=value)
                if term in self.means and term in self.totals:
                    message = f"{term!r} is in both `means` and `totals`. Give one."
                    raise InputError(message, code="conflicting_options", parameter="totals", value=term)

    @property
    def known_means(self) -> dict[str, float]:
        return {**self.means, **{term: total / (self.size or 1) for term, total in self.totals.items()}}

    def select_columns(
        self, frame: ModelFrame, formula: Formula, matrix: Floats, names: tuple[str, ...]
    ) -> Floats:
        """Return the columns with known means. A term may also name a covariate's reference category."""
        for term in self.known_means:
            name, _, category = term.removesuffix("]").partition("[")
            if term not in names and name in formula.covariates:
                codes, categories = frame.encode_categories(name)
                if category in categories:
                    matrix = np.column_stack([matrix, codes == categories.index(category)])
                    names = (*names, term)
        return select_calibration_columns(matrix, names, self.known_means)


def estimate_from_design(
    design: SamplingDesign,
    frame: ModelFrame,
    formula: str,
    *,
    auxiliary: AuxiliaryTotals,
    neighbors: ModelFrame | None = None,
    degree_term: str = "log(degree)",
    model: str = "auto",
    domain: str | None = None,
    label_domains: LabelDomains | None = None,
    level: float = 0.95,
) -> SurveyEstimates:
    """Estimate a response's mean, its total if the size is known, and the coefficients of `formula`.

    The estimator is GREG. Its working model adds an intercept and log degree to `formula`, since
    selection and nonresponse may depend on degree. The reported coefficients exclude those additions.

    Args:
        design: The sample.
        frame: One row per sampled node of the target population, indexed by node.
        formula: The response and covariates, which are columns of `frame`.
        auxiliary: Known population figures, to which the weights are calibrated.
        neighbors: The covariates of the sampled nodes' list entries, indexed by node, for CN.
        degree_term: The name by which `auxiliary` refers to log degree.
        model: "standard", "cn", or "auto" for CN if there are enough responses.
        domain: The column that defines subpopulations to estimate.
        label_domains: Domains that labels define. With a condition, the result has no parameters.
        level: The confidence level.

    Raises:
        InputError: An argument or cell is invalid.
        NotEnoughDataError: There are too few responses.
    """
    if model not in ("auto", "standard", "cn"):
        message = f"A study observes too little of the network for `model={model!r}`. Use standard or cn."
        raise InputError(message, code="invalid_choice", parameter="model", value=model)
    parsed, nodes, size = Formula.parse(formula), frame.table.index.to_numpy(), auxiliary.size
    replicates = design.compute_replicate_weights(nodes)
    weights = replicates.weights
    response_name, response = frame.evaluate_response(parsed)
    responded = ~np.isnan(response) & (weights[0] > 0)
    if responded.sum() < MIN_RESPONSES or not (weights @ responded).all():
        raise NotEnoughDataError(
            f"{responded.sum():,} accounts with a sampling weight have a value of {response_name!r}. "
            f"An interval needs at least {MIN_RESPONSES}, from all parts of the sample.",
            code="too_few_responses",
            value=int(responded.sum()),
        )
    if size is not None and size < len(nodes):
        message = f"`size` is {size:,}, but the sample has {len(nodes):,} accounts."
        raise InputError(message, code="out_of_range", parameter="size", value=size)
    terms = frame.build_design(parsed, responded)
    check_estimable(terms[0][responded], terms[1], response[responded], response_name)
    diagnostics = design.diagnose(np.isin(np.arange(design.node_count), nodes))

    constant = np.ones((len(nodes), 1))
    additions = np.column_stack([constant, np.log(np.fmax(design.degrees[nodes], 1))])
    working = {"standard": append_columns(*terms, additions, ("Intercept", degree_term), responded)}
    reported = {"standard": terms}
    if model != "standard" and (context := _average_covariates(design, nodes, neighbors, parsed, model)):
        matrix, names = append_columns(*working["standard"], *context, responded)
        added_count = len(names) - len(working["standard"][1])
        if model == "cn" or (added_count and responded.sum() >= _MIN_RESPONSES_PER_TERM * len(names)):
            working["cn"] = matrix, names
            start = len(names) - added_count
            reported["cn"] = np.hstack([terms[0], matrix[:, start:]]), terms[1] + names[start:]
    chosen = list(working)[-1]
    known_columns = auxiliary.select_columns(frame, parsed, *working[chosen])
    calibrated = calibrate_weights(weights, known_columns, np.array([*auxiliary.known_means.values()]))
    estimators = {
        name: RegressionEstimator(replicates, matrix, response, responded)
        for name, (matrix, _) in {"weighted mean": (constant, ()), **working}.items()
    }
    intervals = _IntervalBuilder(design, nodes, calibrated, response, responded, known_columns, level)
    baseline = _IntervalBuilder(design, nodes, weights, response, responded, known_columns[:, :0], level)

    all_rows = np.arange(len(nodes))
    fields = {
        name: (intervals if name in working else baseline).compute_fields(estimator, all_rows, size)
        for name, estimator in estimators.items()
    }
    comparison = tuple(
        Comparison(
            model=name,
            **row,
            gain=compute_gain(fields["weighted mean"]["se"] ** 2, row["se"] ** 2),
            weight=float(name == chosen),
        )
        for name, row in fields.items()
    )
    rows_by_group: dict[str | None, Ints] = {None: all_rows}
    if domain is not None:
        codes, domain_names = encode_domains(frame, domain)
        rows_by_group |= {name: np.flatnonzero(codes == code) for code, name in enumerate(domain_names)}
    estimates, warnings, is_weighted = [], list(diagnostics.warnings), weights != 0
    for group, rows in rows_by_group.items():
        respondents = rows[responded[rows]]
        is_estimable = (
            len(respondents) >= _MIN_DOMAIN_RESPONSES and is_weighted[:, respondents].any(axis=1).all()
        )
        for quantity, scale in ({"total": size, "mean": None} if size else {"mean": None}).items():
            row = (
                intervals.compute_fields(estimators[chosen], rows, scale) if is_estimable else {"value": None}
            )
            estimates.append(
                Estimate(quantity=quantity, group=group, method=chosen, column=response_name, **row)
            )
    if any(estimate.value is None for estimate in estimates):
        message = f"Domains with fewer than {_MIN_DOMAIN_RESPONSES} responses have no estimate. Merge them."
        warnings.append(Caveat("domain_without_responses", message))

    parameters = []
    for name, (matrix, names) in reported.items():
        coefficients = estimators[name].estimate_coefficients(matrix)
        # Unless CN was requested, its coefficients of the formula's terms would be taken for the formula's.
        for index in range(len(terms[1]) if name == "cn" != model else 0, len(names)):
            estimate = intervals.estimator.estimate("coefficient", coefficients[index], None)
            se = estimate.se if diagnostics.supports_intervals else None
            parameters.append(Parameter(name, names[index], float(coefficients.value[index]), se))
    if label_domains:
        by_node = np.full((2, design.node_count), np.nan)
        by_node[:, nodes] = (
            np.where(responded, response, np.nan),
            estimators[chosen].compute_weight_factors(calibrated),
        )
        parts = [
            (name, np.isin(np.arange(design.node_count), nodes[rows])) for name, rows in rows_by_group.items()
        ]
        corrected = [
            replace(each, method=chosen, column=response_name)
            for each in label_domains.estimate_means(design, by_node[0], by_node[1], parts, size, level)
        ]
        if any(each.value is None for each in corrected):
            warnings.append(FEW_LABELLED_RESPONSES)
        if label_domains.condition:
            # These describe every account that could meet the condition.
            estimates, parameters, comparison = [], [], ()
        estimates += corrected
    has_response = ~np.isnan(response)
    predictions = np.where(has_response, response, estimators[chosen].predictions)
    return SurveyEstimates(
        estimates=diagnostics.apply(estimates),
        warnings=tuple(warnings),
        level=level,
        details={
            "domain": domain,
            "requested_model": model,
            "accounts": len(nodes),
            "binary": is_binary(response[responded]),
            "known_means": auxiliary.known_means,
            "diagnostics": diagnostics.details,
        },
        formula=formula,
        model=chosen,
        network="walk",
        imputation=None,
        size=size,
        responses=int(responded.sum()),
        gain=comparison[-1].gain if comparison else None,
        parameters=tuple(parameters),
        comparison=comparison,
        predictions=pd.DataFrame({"sampled": has_response, "prediction": predictions}, nodes),
    )


class _IntervalBuilder:
    """The design's interval estimator, with a variance floor and limits for binary or skewed responses."""

    def __init__(
        self,
        design: SamplingDesign,
        nodes: Ints,
        calibrated: Floats,
        response: Floats,
        responded: Bools,
        known_columns: Floats,
        level: float,
    ) -> None:
        self.estimator = design.create_interval_estimator(
            "survey", level, label_error_count=int(responded.sum())
        )
        self._calibrated, self._is_binary = calibrated, is_binary(response[responded])
        base = design.base_weights
        self._weights = base.sum_by_node(design.node_count)[nodes]
        # A short walk can miss the nodes of lowest degree, which weigh most. The floor is the effect of one
        # more observation, of a node with half the lowest observed degree.
        heaviest = base.weight[np.isin(base.units[0], nodes)].max() * min(
            np.fmax(design.degrees[nodes], 1).min(), 2
        )
        is_complete = design.is_census and responded.all()
        self._unobserved_weight = 0.0 if is_complete else heaviest / (heaviest + self._weights.sum())
        self._weights *= responded / self._weights.sum()
        matrix = np.column_stack([np.ones(len(nodes)), known_columns / np.ptp(known_columns, axis=0)])
        roots = np.sqrt(self._weights[responded])
        coefficients = np.linalg.lstsq(matrix[responded] * roots[:, None], response[responded] * roots)[0]
        self._residuals = np.where(responded, response - matrix @ coefficients, 0)
        self._variance = float(np.average(self._residuals**2, weights=self._weights))
        self._skewness = estimate_sum_skewness(self._residuals[responded]) * responded.sum() ** 0.5

    def compute_fields(self, estimator: RegressionEstimator, rows: Ints, size: int | None) -> dict[str, Any]:
        """Return the value, standard error and limits of the mean in `rows` or, given `size`, the total."""
        weights, scale = self._weights[rows], size or 1
        share = min(max(self._calibrated[0, rows].sum(), weights.sum()), 1)
        linearized: LinearizedEstimate = estimator.estimate_mean(
            self._calibrated, rows, as_share=size is not None
        )
        floor = self._variance / share
        if size is not None:
            # The additional observation would also change the domain's share.
            floor = (self._variance + (linearized.value / share * (1 - share)) ** 2) * share
        floor *= (scale * self._unobserved_weight) ** 2
        estimate = self.estimator.estimate("mean", linearized * scale, None, min_design_variance=float(floor))
        value, se = float(linearized.value) * scale, estimate.se or 0.0
        quantile = (estimate.high - value) / se if estimate.high is not None and se else 0.0
        # The floor is estimated from the same sample, so it takes the t quantile too.
        floor_quantile = stdtrit(self.estimator.degrees_of_freedom, (1 + self.estimator.level) / 2)
        quantile = max(quantile, float(floor_quantile * np.sqrt(floor)) / se) if se else 0.0
        # Unequal weights alone skew the weighted terms, and a design that oversamples the tail removes the
        # response's skewness from them, so both must be skewed.
        pooled = self._skewness * (weights**3).sum() / (weights @ weights) ** 1.5
        skewness = np.median(
            [0, pooled, estimate_sum_skewness((weights * self._residuals[rows])[weights > 0])]
        )
        low, high = compute_skewed_limits(value, se, quantile, 0 if self._is_binary else float(skewness))
        fields = {"value": value, "se": se, "low": low, "high": high}
        effective_size = weights.sum() ** 2 / (weights @ weights) / (1 if size is None else share)
        return apply_wilson_interval(fields, scale, float(effective_size)) if self._is_binary else fields


def _average_covariates(
    design: SamplingDesign, nodes: Ints, neighbors: ModelFrame | None, formula: Formula, model: str
) -> _NamedMatrix | None:
    """Return the formula's terms averaged over each node's list. Only `model="cn"` requires them."""
    try:
        if neighbors is None or not len(neighbors.table):
            message = "The cn model requires the covariates of the accounts in the sampled accounts' lists."
            raise InputError(message, code="missing_context", parameter="model", value=model)
        context, names = neighbors.build_design(formula)
    except InputError:
        if model == "cn":
            raise
        return None
    lists = design.adjacency[nodes][:, neighbors.table.index.to_numpy()]
    return lists @ context / np.maximum(np.diff(lists.indptr), 1)[:, None], tuple(
        f"around({name})" for name in names
    )
