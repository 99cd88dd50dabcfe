"""Tie imputation from an exponential random graph model, after Suesse and Chambers (2013)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from ..arrays import Floats, Ints
from ..ergm.chain import ErgmChain
from ..ergm.dyads import Dyads, contains_dyads, count_dyads, split_dyads
from ..ergm.graph import build_adjacency, compute_change_statistics
from ..ergm.layout import COVARIATE, EDGES, TWO_STARS, DyadSet, Terms
from ..ergm.pseudolikelihood import fit_pseudolikelihood
from ..ergm.terms import Coefficients, parse_terms, resolve_coefficients
from ..errors import InputError
from .ties import EdgeImputation, KnownTies

MAX_CLASSES = 2000
MAX_TWO_PATHS = 5_000_000
MAX_DRAWN_TIES = 100_000
DRAW_COUNT = 50
# Above `_MAX_EXACT_CLASSES` distinct log-odds, units within this distance share a class.
_RESOLUTION = 0.02
_MAX_EXACT_CLASSES = 100
_REMEDY = 'Pass `impute="logistic"`, or omit `impute`.'


class _Problem(NamedTuple):
    names: tuple[str, ...]
    terms: Terms
    ties: Ints
    observed: DyadSet
    unknown: DyadSet


def change_statistic_fill(
    known: KnownTies,
    *,
    terms: str | None = None,
    people: pd.DataFrame | None = None,
    covariates: Floats | None = None,
    coefficients: Coefficients | None = None,
    seed: int = 0,
) -> EdgeImputation:
    """Impute each unobserved dyad's tie probability given that all other unobserved dyads are empty.

    This is method 1 of the paper. `terms` is an ERGM formula over the columns of `people`, by default edges,
    GWESP and each column of `covariates`. Without `coefficients`, they are estimated by maximum
    pseudolikelihood. Raises `InputError` for a directed or weighted network, above 2,000 node types, or
    above 5,000,000 pairs with a sampled shared partner.
    """
    problem = _build_problem(known, terms, people, covariates)
    size = len(known.sampled)
    closing = _find_closing_dyads(known, problem)
    chain = ErgmChain(problem.terms, problem.ties, split_dyads(None, size)[1], np.random.default_rng(seed))
    center, errors = _estimate_coefficients(problem, chain, coefficients)
    changes = compute_change_statistics(chain.graph, problem.terms, closing)
    node_statistics = _compute_node_statistics(known, problem.terms)
    group, representatives = _assign_classes(known, problem.terms, center @ node_statistics)
    sampled = known.sampled[representatives].astype(int)

    def build_imputation(values: Floats) -> EdgeImputation:
        node_log_odds = np.bincount(group, values @ node_statistics) / np.bincount(group)
        log_odds = node_log_odds[:, None] + node_log_odds
        for term in problem.terms.matches:
            codes = problem.terms.values[term, representatives]
            log_odds += values[term] * (codes[:, None] == codes)
        rates = expit(log_odds) * known.unknown_blocks[sampled[:, None], sampled]
        gains = expit(changes @ values) - rates[group[closing[:, 0]], group[closing[:, 1]]]
        return EdgeImputation(group=group, rates=rates, extra=build_adjacency(closing, size, gains))

    return replace(
        build_imputation(center), perturbations=tuple(build_imputation(center + error) for error in errors)
    )


def conditional_fill(
    known: KnownTies,
    *,
    terms: str | None = None,
    people: pd.DataFrame | None = None,
    covariates: Floats | None = None,
    coefficients: Coefficients | None = None,
    seed: int = 0,
) -> EdgeImputation:
    """Impute by MCMC draws of the unobserved ties, conditional on the observed ties.

    The arguments are those of `change_statistic_fill`. Estimated coefficients are resampled for each draw, so
    the variance between the 50 draws includes their error. At most 100,000 unobserved ties may be expected.
    """
    problem = _build_problem(known, terms, people, covariates)
    expected = len(problem.ties) * count_dyads(problem.unknown) / count_dyads(problem.observed)
    if expected > MAX_DRAWN_TIES:
        raise InputError(
            f"The mcmc imputation draws up to {MAX_DRAWN_TIES:,} ties, and about {expected:,.0f} are "
            f"unobserved. {_REMEDY}",
            code="network_too_large",
            parameter="impute",
        )
    chain = ErgmChain(problem.terms, problem.ties, problem.unknown, np.random.default_rng(seed))
    center, errors = _estimate_coefficients(problem, chain, coefficients)
    chain.set_coefficients(center)
    chain.run_burn_in()
    # Antithetic shifts cancel in the mean.
    shifts = chain.rng.normal(size=(DRAW_COUNT // 2, len(errors))) @ errors
    draws = []
    for shift in np.concatenate([shifts, -shifts]):
        chain.set_coefficients(center + shift, chain.most_ties)
        draws.append(build_adjacency(chain.draw_edges(), len(known.sampled)))
    return EdgeImputation.from_draws(tuple(draws))


def _build_problem(
    known: KnownTies, formula: str | None, people: pd.DataFrame | None, covariates: Floats | None
) -> _Problem:
    if known.extent == "full":
        raise InputError("The network is complete, so there is nothing to impute.", code="nothing_to_impute")
    if known.directed or (known.ties.data != 1).any():
        raise InputError(
            f"An ERGM takes undirected ties without weights. {_REMEDY}",
            code="unsupported_imputation",
            parameter="impute",
        )
    size = len(known.sampled)
    if formula is None:
        varying = [column for column in (() if covariates is None else covariates.T) if np.ptp(column) > 0]
        people = pd.DataFrame({f"covariate_{k + 1}": x for k, x in enumerate(varying)}, index=range(size))
        rows = known.ties[known.sampled]
        # Without an observed triangle, the GWESP coefficient is infinite.
        has_triangle = (rows @ rows.T).multiply(rows[:, known.sampled]).sum() > 0
        formula = " + ".join(
            ["edges", *(f"nodecov({name})" for name in people), *["gwesp(0.5)"] * int(has_triangle)]
        )
    names, terms = parse_terms(formula, pd.DataFrame(index=range(size)) if people is None else people)
    unknown = Dyads.touching(~known.sampled) if known.extent == "ss" else Dyads.among(~known.sampled)
    ties = np.column_stack(sparse.triu(known.ties).nonzero()).astype(np.int64)
    return _Problem(names, terms, ties, *split_dyads(unknown, size))


def _estimate_coefficients(
    problem: _Problem, chain: ErgmChain, given: Coefficients | None
) -> tuple[Floats, Floats]:
    """Return the coefficients, and decorrelated shifts of one standard error as rows."""
    if given is not None:
        return resolve_coefficients(problem.names, given), np.empty((0, len(problem.names)))
    solution = fit_pseudolikelihood(problem.names, chain, problem.observed)
    return solution.coefficients, np.linalg.cholesky(solution.covariance).T


def _find_closing_dyads(known: KnownTies, problem: _Problem) -> Ints:
    """Return the unobserved dyads that would close a triangle that the model counts."""
    partner_rows = known.ties[known.sampled & problem.terms.closing]
    paths = int((np.diff(partner_rows.indptr).astype(float) ** 2).sum() / 2)
    if paths > MAX_TWO_PATHS:
        raise InputError(
            f"The ergm imputation takes {MAX_TWO_PATHS:,} pairs with a sampled partner in common, not "
            f"{paths:,}. {_REMEDY}",
            code="network_too_large",
            parameter="impute",
        )
    pairs = np.column_stack(sparse.triu(partner_rows.T @ partner_rows, 1).nonzero()).astype(np.int64)
    return pairs[contains_dyads(problem.unknown, pairs)]


def _compute_node_statistics(known: KnownTies, terms: Terms) -> Floats:
    """Return (terms, units): each unit's contribution to the change statistics of an empty dyad."""
    kinds = terms.kinds[:, None]
    return np.select(
        [kinds == EDGES, kinds == COVARIATE, kinds == TWO_STARS],
        [0.5, terms.values, np.diff(known.ties.indptr)],
    )


def _assign_classes(known: KnownTies, terms: Terms, node_log_odds: Floats) -> tuple[Ints, Ints]:
    """Return each unit's class and one unit per class. Classes determine non-closing tie probabilities."""
    if len(np.unique(node_log_odds)) > _MAX_EXACT_CLASSES:
        node_log_odds = np.round(node_log_odds / _RESOLUTION)
    profile = pd.DataFrame(np.column_stack([known.sampled, node_log_odds, *terms.values[terms.matches]]))
    group = profile.groupby(list(profile.columns)).ngroup().to_numpy()
    _, representatives = np.unique(group, return_index=True)
    if len(representatives) > MAX_CLASSES:
        raise InputError(
            f"The ergm imputation takes {MAX_CLASSES:,} classes of people, and these terms make "
            f"{len(representatives):,}. "
            'Match on fewer categories, or pass `impute="mcmc"`.',
            code="network_too_large",
            parameter="ergm_terms",
        )
    return group, representatives
