"""Maximum pseudo-likelihood: the logistic regression of ties on their change statistics."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import expit

from ..arrays import Floats
from ..errors import InputError, NotEnoughDataError
from ..graphs.edge_keys import encode_edge_keys
from .chain import DegeneracyError, ErgmChain, estimate_autocorrelation_time, is_dependent
from .dyads import contains_dyads, count_dyads, list_dyads
from .graph import compute_change_statistics, get_ties, sample_untied_changes
from .layout import TWO_STARS, DyadSet, Graph, Terms

# Above this many dyads, the untied ones are sampled.
MAX_DYADS = 1_000_000
_MAX_CELLS = 50_000_000
_MIN_ITERATIONS = 20
_MAX_ITERATIONS = 400


class Solution(NamedTuple):
    coefficients: Floats
    covariance: Floats
    monte_carlo_variances: Floats


class _RegressionData(NamedTuple):
    changes: Floats
    weights: Floats
    tie_count: int
    """The first rows are those of the ties."""
    sampled: bool


def fit_pseudolikelihood(
    names: tuple[str, ...], chain: ErgmChain, observed: DyadSet, *, max_dyads: int = MAX_DYADS
) -> Solution:
    """Fit to the `observed` dyads of the chain's graph, whose free dyads are the unknown ones."""
    if is_dependent(chain.terms) and count_dyads(chain.free):
        return _fit_with_imputation(names, chain, observed)
    return _fit_logistic(
        names, _build_regression_data(chain.graph, chain.terms, observed, max_dyads, chain.rng)
    )


def fit_without_dependence(names: tuple[str, ...], chain: ErgmChain, observed: DyadSet) -> Floats:
    """Fit with the dyad-dependent coefficients fixed at 0, which gives a non-degenerate model."""
    rows = _build_regression_data(chain.graph, chain.terms, observed, MAX_DYADS // 10, chain.rng)
    independent_terms = np.flatnonzero(chain.terms.kinds < TWO_STARS)
    coefficients = np.zeros(len(names))
    if len(independent_terms):
        submodel = rows._replace(changes=rows.changes[:, independent_terms])
        coefficients[independent_terms] = _fit_logistic(
            tuple(names[term] for term in independent_terms), submodel
        ).coefficients
    return coefficients


def _fit_with_imputation(names: tuple[str, ...], chain: ErgmChain, observed: DyadSet) -> Solution:
    """Fit by stochastic EM, since the observed dyads' change statistics depend on the unknown ties."""
    chain.set_coefficients(fit_without_dependence(names, chain, observed))
    chain.run_burn_in()
    iterates: list[Solution] = []
    while len(iterates) < _MAX_ITERATIONS:
        for _ in range(max(_MIN_ITERATIONS, len(iterates) // 2)):
            rows = _build_regression_data(
                chain.graph, chain.terms, observed, 10 * _count_fixed_ties(chain), chain.rng
            )
            iterates.append(_fit_logistic(names, rows, chain.coefficients))
            chain.set_coefficients(iterates[-1].coefficients, chain.most_ties)
            chain.run_proposals(chain.spacing)
        retained = iterates[len(iterates) // 3 :]
        coefficients = np.array([solution.coefficients for solution in retained])
        effective_size = len(retained) / estimate_autocorrelation_time(coefficients)
        if effective_size >= 6:
            monte_carlo_covariance = np.atleast_2d(np.cov(coefficients.T)) / effective_size
            covariance = (
                np.mean([solution.covariance for solution in retained], axis=0) + monte_carlo_covariance
            )
            return Solution(coefficients.mean(axis=0), covariance, np.diag(monte_carlo_covariance))
    raise DegeneracyError("its coefficients do not converge as the unknown ties are imputed")


def _count_fixed_ties(chain: ErgmChain) -> int:
    return max(len(get_ties(chain.graph)) - chain.free_tie_count, 1000)


def _build_regression_data(
    graph: Graph, terms: Terms, observed: DyadSet, max_dyads: int, rng: np.random.Generator
) -> _RegressionData:
    ties = get_ties(graph)
    ties = ties[contains_dyads(observed, ties)]
    if not 0 < len(ties) < count_dyads(observed):
        raise NotEnoughDataError(
            f"{len(ties):,} of {count_dyads(observed):,} observed pairs are tied. To fit an ERGM, some "
            "observed pairs must be tied and some untied.",
            code="constant_response",
        )
    draw_count = min(max(max_dyads, 5 * len(ties)), _MAX_CELLS // len(terms.kinds))
    sampled = count_dyads(observed) > draw_count
    if sampled:
        changes, weights = sample_untied_changes(graph, terms, observed, draw_count, rng)
    else:
        pairs = list_dyads(observed)
        changes = compute_change_statistics(
            graph, terms, pairs[~np.isin(encode_edge_keys(pairs), encode_edge_keys(ties))]
        )
        weights = np.ones(len(changes))
    changes = np.concatenate([compute_change_statistics(graph, terms, ties), changes])
    return _RegressionData(changes, np.concatenate([np.ones(len(ties)), weights]), len(ties), sampled)


def _fit_logistic(names: tuple[str, ...], rows: _RegressionData, start: Floats | None = None) -> Solution:
    """Fit by Newton's method, on orthonormal columns so that the units of a covariate do not matter."""
    basis = _compute_orthonormal_basis(names, rows.changes)
    design, weights = rows.changes @ basis, rows.weights
    tied = np.arange(len(design)) < rows.tie_count

    def compute_loss(parameters: Floats) -> float:
        log_odds = design @ parameters
        return float(weights @ np.logaddexp(0, log_odds) - log_odds[: rows.tie_count].sum())

    if start is None:
        parameters = design.sum(axis=0) * np.log(rows.tie_count / weights[rows.tie_count :].sum())
    else:
        parameters = np.linalg.solve(basis, start)
    loss = compute_loss(parameters)
    for _ in range(30):
        probabilities = expit(design @ parameters)
        residuals = weights * (tied - probabilities)
        information = design.T @ (design * (weights * probabilities * (1 - probabilities))[:, None])
        inverse = np.linalg.pinv(information, rcond=0, hermitian=True)
        step = inverse @ (residuals @ design)
        # An EM iteration is noisy anyway, and the last step squares the error that is left.
        if np.abs(design @ step).max() < (1e-6 if start is None else 0.1):
            transform = basis @ inverse
            # Sampling the untied dyads adds the variance of their part of the score.
            scores = design[rows.tie_count :] * residuals[rows.tie_count :, None] * rows.sampled
            monte_carlo_covariance = (
                transform @ (np.cov(scores.T, ddof=0) * len(scores) * np.ones_like(inverse)) @ transform.T
            )
            return Solution(
                basis @ (parameters + step),
                transform @ basis.T + monte_carlo_covariance,
                np.diag(monte_carlo_covariance),
            )
        while not (next_loss := compute_loss(parameters + step)) <= loss + 1e-9 * abs(loss):
            step /= 2
        parameters, loss = parameters + step, next_loss
    # Under separation the steps continue in the direction of the separating term.
    drift = np.abs(basis @ step) * np.abs(rows.changes).max(axis=0)
    separating_term = names[len(names) - 1 - int(np.argmax(drift[::-1] > drift.max() / 2))]
    raise NotEnoughDataError(
        f"The coefficient of {separating_term} is infinite: its statistic is at the minimum or maximum "
        "possible. Remove that term.",
        code="separation",
    )


def _compute_orthonormal_basis(names: tuple[str, ...], changes: Floats) -> Floats:
    r_factor = np.zeros((len(names), len(names)))
    r_factor[: len(changes)] = np.linalg.qr(changes, mode="r")
    redundant = np.abs(np.diag(r_factor)) <= 1e-9 * np.linalg.norm(r_factor, axis=0)
    if redundant.any():
        raise InputError(
            f"In this network the ERGM term {names[redundant.argmax()]} is collinear with the terms "
            "before it. Remove it.",
            code="collinear_term",
        )
    basis: Floats = linalg.solve_triangular(r_factor, np.eye(len(names)))
    return basis
