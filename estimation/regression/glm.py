"""Weighted generalized linear models with canonical links, by Newton's method. Weights may be negative."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ..arrays import Floats
from ..errors import InputError, NotEnoughDataError

MAX_ITERATIONS = 100
CHUNK_SIZE = 16_384
"""Rows per pass, so that temporary arrays stay in the cache."""


@dataclass(frozen=True)
class Family:
    """An exponential family. `cumulant` and `mean` take the linear predictor, and the others the mean."""

    cumulant: Callable[[Floats], Floats]
    mean: Callable[[Floats], Floats]
    variance: Callable[[Floats], Floats]
    variance_slope: Callable[[Floats], Floats]
    link: Callable[[Floats], Floats]


FAMILIES = {
    "gaussian": Family(lambda eta: eta**2 / 2, np.positive, np.ones_like, np.zeros_like, np.positive),
    "binomial": Family(
        lambda eta: np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta))),
        expit,
        lambda mean: mean * (1 - mean),
        lambda mean: 1 - 2 * mean,
        logit,
    ),
    "poisson": Family(np.exp, np.exp, np.positive, np.ones_like, np.log),
}


class GlmFit(NamedTuple):
    coefficients: Floats
    inverse_information: Floats
    """The inverse of minus the Hessian of the weighted, penalized log-likelihood."""


def get_family(name: str) -> Family:
    """Return the family called `name`. Raises `InputError` if there is none."""
    if name not in FAMILIES:
        message = f"`family` must be one of {', '.join(FAMILIES)}, not {name!r}."
        raise InputError(message, code="unknown_family", parameter="family", value=name)
    return FAMILIES[name]


def iterate_chunks(row_count: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK_SIZE) for start in range(0, row_count, CHUNK_SIZE))


def fit_glm(
    design: Floats,
    response: Floats,
    weights: Floats,
    family: str,
    *,
    names: Sequence[str],
    offset: Floats | None = None,
    penalty: Floats | None = None,
    start: Floats | None = None,
) -> GlmFit:
    """Solve `design.T @ (weights * (response - mean)) = penalty * coefficients` for a local maximum.

    Args:
        design: Shape (row_count, term_count), with linearly independent columns called `names`.
        response: By row. It may lie outside the range of the mean, as a corrected indicator does.
        offset: By row, added to the linear predictor.
        penalty: By term, the precision of a normal prior with mean 0.
        start: Initial coefficients.

    Raises:
        NotEnoughDataError: A coefficient diverges ("separation"), or negative weights leave the
            likelihood without a maximum ("no_solution"). The error's value is the term's name.
    """
    model, (row_count, term_count) = get_family(family), design.shape
    offsets = np.broadcast_to(0.0 if offset is None else offset, row_count)
    precision = np.zeros(term_count) if penalty is None else penalty

    def evaluate_likelihood(coefficients: Floats) -> tuple[float, Floats, Floats]:
        """Return the log-likelihood, its gradient and the information."""
        gradient, information = -precision * coefficients, np.diag(precision)
        likelihood = float(gradient @ coefficients / 2)
        for rows in iterate_chunks(row_count):
            chunk, weight = design[rows], weights[rows]
            predictor = chunk @ coefficients + offsets[rows]
            mean = model.mean(predictor)
            likelihood += float(weight @ (response[rows] * predictor - model.cumulant(predictor)))
            gradient += (weight * (response[rows] - mean)) @ chunk
            information += (chunk.T * (weight * model.variance(mean))) @ chunk
        return likelihood, gradient, information

    def build_error(direction: Floats, code: str, cause: str) -> NotEnoughDataError:
        # The intercept has no spread, so it is named only if it is the sole term.
        term = names[int(np.argmax(np.abs(direction) * design.std(axis=0)))]
        return NotEnoughDataError(cause.format(repr(term)), code=code, parameter="formula", value=term)

    scale = np.sqrt(np.einsum("n,np,np->p", np.abs(weights), design, design) + precision)
    scale[scale == 0] = 1
    unit = float(np.abs(response).max()) if family == "gaussian" else 1.0
    coefficients = np.zeros(term_count) if start is None else start
    if start is None and family == "poisson" and (total := weights @ response) > 0:
        constant = np.log(total / (np.abs(weights) @ np.exp(offsets)))
        coefficients = np.linalg.lstsq(design.T @ design, constant * design.sum(axis=0))[0]
    with np.errstate(over="ignore", invalid="ignore"):
        likelihood, gradient, information = evaluate_likelihood(coefficients)
        for _ in range(MAX_ITERATIONS):
            curvature, axes = np.linalg.eigh(information / np.outer(scale, scale))
            axes /= scale[:, None]
            # Absolute curvatures give an ascent direction where negative weights make the surface convex.
            inverse = axes / np.maximum(np.abs(curvature), 1e-300) @ axes.T
            step = inverse @ gradient
            change = float(np.abs(design @ step).max())
            if change <= 1e-10 * unit or (family == "gaussian" and curvature[0] <= 0):
                if curvature[0] > 0:
                    return GlmFit(coefficients + step, inverse)
                break
            # Under separation the linear predictor keeps moving by about 1, for a vanishing gain.
            if family != "gaussian" and change > 0.1 and gradient @ step < 1e-13 * np.abs(weights).sum():
                break
            for _ in range(60):
                trial = evaluate_likelihood(coefficients + step)
                if np.isfinite(trial[0]) and trial[0] >= likelihood - 1e-10 * abs(likelihood):
                    break
                step /= 2
            else:
                break
            coefficients, (likelihood, gradient, information) = coefficients + step, trial
            if change <= 1e-7 * unit and curvature[0] > 0 and family == "gaussian":
                return GlmFit(coefficients, inverse)
    if (weights < 0).any():
        # This raises if the cause is separation, which does not depend on the signs of the weights.
        fit_glm(design, response, np.abs(weights), family, names=names, offset=offset, penalty=penalty)
        cause = (
            "The corrected equations have no solution: the labels say too little about {}. "
            "Label more accounts, merge its categories, take its logarithm if it is skewed, or drop it."
        )
        raise build_error(axes[:, 0], "no_solution", cause)
    cause = (
        "The term {} separates the responses perfectly, so its coefficient is infinite. "
        "Drop the term or merge its categories."
    )
    raise build_error(step, "separation", cause)
