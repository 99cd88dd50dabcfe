"""Validation of a survey's tie matrix, and dispatch to the imputation methods."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array

from ..arrays import Floats
from ..errors import InputError
from ..regression.expressions import Expression
from ..regression.formula import Formula
from ..regression.model_frame import ModelFrame
from ..results import Caveat
from .imputation import edge_imputation
from .network_extent import resolve_extent
from .options import SurveyOptions
from .population import SurveyPopulation
from .ties import EdgeImputation, KnownTies
lazy from .ergm_fills import change_statistic_fill, conditional_fill

_DEGREE_ASSUMPTION = "there is no homophily, and that no hub is tied to much of the population"
_ASSUMPTIONS = {
    "density": "all dyads have the same tie probability",
    "logistic": "the covariates determine tie probabilities, and that there are no hubs",
    "known-degrees": _DEGREE_ASSUMPTION,
    "predicted-degrees": _DEGREE_ASSUMPTION,
    "ergm": "the ERGM describes the network",
    "mcmc": "the ERGM describes the network",
}


def attach_network(
    population: SurveyPopulation, frame: ModelFrame, ties: Any, options: SurveyOptions
) -> tuple[SurveyPopulation, list[Caveat]]:
    """Return `population` with its observed ties, context and requested imputation, and warnings."""
    sampled, column = population.unsampled[:, 0] == 0, options.degrees
    matrix = _validate_matrix(ties, population.size, options.directed)
    degrees = None if column is None else frame.evaluate_expression(Expression(column, (column,)))
    listed = KnownTies(ties=matrix, sampled=sampled, directed=options.directed, degrees=degrees)
    known, warnings = resolve_extent(listed, options.network)
    if degrees is not None:
        row_sums: Floats = known.ties.sum(axis=1)
        is_complete = sampled & (known.extent == "ss+sr") | (known.extent == "full")
        frame.reject_rows(
            ~np.isclose(degrees, row_sums, rtol=1e-4) & (is_complete | (degrees < row_sums)),
            "inconsistent_degree",
            lambda row: f"{column!r} is {degrees[row]:g}, but the listed ties sum to {row_sums[row]:g}.",
        )
    population = replace(population, known=known)
    if options.context is not None:
        columns, names = frame.build_design(Formula.parse(options.context, with_response=False))
        kept = [index for index, name in enumerate(names) if name != "Intercept"]
        population = replace(
            population, context=columns[:, kept], context_names=tuple(names[i] for i in kept)
        )
    if options.impute == "auto":
        return population, warnings
    if known.extent == "full":
        message = (
            "The network is complete, so there is nothing to impute. Omit `impute`, or pass "
            '`network="ss+sr"`.'
        )
        raise InputError(message, code="nothing_to_impute", parameter="impute", value=options.impute)
    message = (
        f"The {options.impute} imputation assumes that {_ASSUMPTIONS[options.impute]}. Otherwise the total "
        "can be biased beyond its interval. Compare it with the default, which makes no such assumption."
    )
    imputation = _impute_ties(population, frame, options)
    return replace(population, fill=imputation), [*warnings, Caveat("fill_assumed", message)]


def _impute_ties(population: SurveyPopulation, frame: ModelFrame, options: SurveyOptions) -> EdgeImputation:
    known, covariates = population.network, population.contextual[0]
    match options.impute:
        case "density":
            return edge_imputation.impute_by_density(known)
        case "logistic":
            return edge_imputation.impute_by_logistic_regression(known, covariates)
        case "known-degrees":
            return edge_imputation.impute_by_known_degrees(known)
        case "predicted-degrees":
            return edge_imputation.impute_by_predicted_degrees(known, covariates)
    impute = change_statistic_fill if options.impute == "ergm" else conditional_fill
    return impute(
        known, terms=options.ergm_terms, people=frame.table, covariates=covariates, seed=options.seed
    )


def _validate_matrix(ties: Any, size: int, directed: bool) -> csr_array[np.float64]:
    def build_error(message: str) -> InputError:
        return InputError(message, code="invalid_ties", parameter="ties")

    try:
        matrix: csr_array[np.float64] = csr_array(ties, dtype=np.float64)
    except TypeError, ValueError:
        raise build_error(
            "`ties` must be a square matrix. For edge lists and graphs, use survey_table."
        ) from None
    if matrix.shape != (size, size):
        raise build_error(f"`ties` has shape {matrix.shape}, but the table has {size:,} rows.")
    if not (np.isfinite(matrix.data) & (matrix.data >= 0)).all():
        raise build_error("A tie weight is negative or not a number.")
    # The subtraction also drops stored zeros and merges repeated entries.
    if (diagonal := matrix.diagonal()).any() or not (matrix.data.all() and matrix.has_canonical_format):
        matrix = matrix - diags_array(diagonal, format="csr")
    if not matrix.nnz:
        raise build_error("No tie joins two different people.")
    # Randomized symmetry check, which avoids a transposed copy.
    probe = np.random.default_rng(0).random(size)
    if not directed and not np.allclose(
        np.asarray(matrix @ probe), np.asarray(probe @ matrix), rtol=1e-9, atol=0
    ):
        raise build_error("`ties` is not symmetric. For directed ties, pass `directed=True`.")
    return matrix
