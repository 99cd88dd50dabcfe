"""Maximum likelihood by Markov chain Monte Carlo.

The score is the mean of the statistics given the observed dyads, minus their mean over all networks,
and the information is the second covariance minus the first. Newton steps use simulated values of both.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..arrays import Floats, Ints
from ..errors import InputError, NotEnoughDataError
from .chain import DegeneracyError, ErgmChain, compute_tie_limit
from .dyads import count_dyads, make_complete_dyad_set
from .graph import get_ties
from .layout import DyadSet, Terms
from .pseudolikelihood import Solution

_MAX_TIES = 200_000
_MAX_PROPOSALS = 1_000_000_000
_MAX_ITERATIONS = 40
_MAX_BACKTRACKS = 8
_SLOW_MIXING_MESSAGE = (
    "Too few dyads are observed, or the ERGM's chain mixes too slowly, for maximum likelihood on a network "
    "of this size. Pass `method='mple'`."
)


class _Moments(NamedTuple):
    step: Floats
    covariance: Floats
    monte_carlo_covariance: Floats
    """The Monte Carlo covariance of the step."""
    step_length: float
    """The length of the step, in standard deviations of the simulated statistics."""
    distance: float
    """Its length in standard errors."""
    noise_distance: float
    """The `distance` that is expected from Monte Carlo error alone."""
    observed_share: float
    """The smallest fraction of the information that is observed, over all directions."""
    is_bimodal: bool


def check_mcmc_cost(ties: float, observed_share: float) -> None:
    """Reject a fit that would take many minutes, given the whole network's expected number of `ties`."""
    if ties > _MAX_TIES:
        raise InputError(
            f"Maximum likelihood accepts at most {_MAX_TIES:,} ties, and this network has about {ties:,.0f}. "
            "Pass `method='mple'`.",
            code="too_many_ties",
            parameter="method",
            value="mle",
        )
    # An independent draw needs five proposals a tie, and triangles are seen less often than dyads.
    if 5 * ties * _compute_required_size(observed_share**2, np.inf) > _MAX_PROPOSALS:
        raise NotEnoughDataError(_SLOW_MIXING_MESSAGE, code="slow_mixing", parameter="method", value="mle")


def fit_likelihood(
    terms: Terms, ties: Ints, unknown: DyadSet, start: Floats, fallback: Floats, rng: np.random.Generator
) -> Solution:
    """Take Newton steps from `start`, backtracking towards the non-degenerate coefficients `fallback`.

    `ties` includes an imputation of the unknown ties.
    """
    size = terms.values.shape[1]
    max_ties = compute_tie_limit(4 * len(ties) + 200, len(ties), count_dyads(make_complete_dyad_set(size)))
    chains: list[ErgmChain] = []
    coefficients, effective_size, trust_radius, last_distance, backtrack_count = (
        start,
        50.0 + 10 * len(start),
        2.0,
        np.inf,
        0,
    )
    for _ in range(_MAX_ITERATIONS):
        chains = chains or [
            ErgmChain(terms, ties, free, rng) for free in (make_complete_dyad_set(size), unknown)
        ]
        try:
            moments = _estimate_moments(chains, coefficients, effective_size, max_ties)
            if moments.distance > 1.5 * last_distance + 3 * moments.noise_distance:
                raise DegeneracyError(
                    "a small change of coefficients takes its networks from sparse to dense"
                )
        except DegeneracyError:
            # An overlong step has the same symptoms, so backtrack first.
            backtrack_count += 1
            if backtrack_count > _MAX_BACKTRACKS:
                raise
            coefficients, trust_radius, chains = (coefficients + fallback) / 2, 2.0, []
            continue
        if moments.distance < max(2 * moments.noise_distance, 0.25):
            required_size = _compute_required_size(moments.observed_share, chains[0].spacing)
            if effective_size >= 0.7 * required_size:
                if moments.is_bimodal:
                    raise DegeneracyError(
                        "its networks match the observed one on average, but none is like it"
                    )
                return Solution(
                    coefficients + moments.step,
                    moments.covariance + moments.monte_carlo_covariance,
                    np.diag(moments.monte_carlo_covariance),
                )
            effective_size = min(8 * effective_size, required_size)
            if effective_size * chains[0].spacing > _MAX_PROPOSALS:
                raise NotEnoughDataError(
                    _SLOW_MIXING_MESSAGE, code="slow_mixing", parameter="method", value="mle"
                )
        trust_radius = (
            2 * trust_radius
            if trust_radius < moments.step_length and moments.distance < last_distance
            else max(trust_radius / 2, 2)
        )
        fallback, last_distance = coefficients, moments.distance
        coefficients = coefficients + moments.step * min(1, trust_radius / max(moments.step_length, 1e-12))
    raise DegeneracyError("the likelihood maximization did not converge")


def _compute_required_size(observed_share: float, spacing: float) -> float:
    """Return the last iteration's effective size: larger if draws are cheap or much is unobserved."""
    return max(float(np.clip(5e6 / spacing, 400, 4000)), 100 / observed_share**2)


def _estimate_moments(
    chains: list[ErgmChain], coefficients: Floats, effective_size: float, max_ties: int
) -> _Moments:
    traces, effective_sizes = [], []
    for chain in chains:
        chain.set_coefficients(coefficients, max_ties)
        chain.run_burn_in()
        trace, achieved_size = chain.sample_statistics(effective_size)
        traces.append(trace)
        effective_sizes.append(achieved_size)
    marginal, conditional = (np.atleast_2d(np.cov(trace.T)) for trace in traces)
    target = traces[1].mean(axis=0)
    score = target - traces[0].mean(axis=0)
    try:
        unobserved, directions = linalg.eigh(conditional, marginal)
    except linalg.LinAlgError:
        raise DegeneracyError(
            f"its networks collapse to {len(get_ties(chains[0].graph)):,} ties and stop varying"
        ) from None
    # A share below its own Monte Carlo error would give an unstable step.
    shares = np.maximum(1 - unobserved, min(2 / np.sqrt(min(effective_sizes)), 1) * np.minimum(unobserved, 1))
    covariance = directions / shares @ directions.T
    step, score_covariance = (
        covariance @ score,
        marginal / effective_sizes[0] + conditional / effective_sizes[1],
    )
    # A normal sample has 38% of its values within half a standard deviation of its mean.
    is_central = np.abs(traces[0] - target) <= np.maximum(np.sqrt(np.diag(marginal)) / 2, 1)
    return _Moments(
        step=step,
        covariance=covariance,
        monte_carlo_covariance=covariance @ score_covariance @ covariance,
        step_length=float(np.sqrt(step @ marginal @ step)),
        distance=float(np.sqrt(score @ step)),
        noise_distance=float(np.sqrt(np.trace(covariance @ score_covariance))),
        observed_share=float(shares.min()),
        is_bimodal=bool(is_central.mean(axis=0).min() < 0.1),
    )
