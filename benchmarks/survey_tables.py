"""The tables of Suesse and Chambers (2013) by dense algebra, independently of the product's estimators.

`simulated` is the design of `simulate survey`. `inferred` has the changes that the published figures imply:
gang members are tied to themselves, SS+SR observes the whole of a sampled gang, x is a rounded uniform, the
ERGM has no GWESP term but SS+SR/1 imputes with a coefficient of 1, and the residual variance is divided by n.
Covariates and errors are independent of the network and the sample, so each decomposition serves many
populations. Each cell has the computed and the published figure, with * where they differ.
"""

import argparse
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.linalg import solve_triangular
from scipy.special import expit

from adjustedwalk.estimation.simulation.survey.networks import compute_ergm_coefficients, draw_networks
from adjustedwalk.estimation.simulation.survey.published import SAMPLED, SIZE
from adjustedwalk.estimation.simulation.survey.study import KEYS, compare_with_published, summarize_outcomes
from benchmarks.tables import print_table

TRUTHS = ("cn", "ar", "nd")
# Strengths are tanh(grid * arctanh(limit)), which is denser near the limit.
GRID, FINE_GRID = np.linspace(-1, 1, 25), np.linspace(-1, 1, 1001)


class Fit(NamedTuple):
    """Arrays of shape (truth_count, population_count)."""

    total: np.ndarray
    rss: np.ndarray
    variance_factor: np.ndarray
    log_determinant: np.ndarray


class DenseNetwork:
    """W, and (I - strength * W)^-1 from its eigendecomposition. The sample is the first SAMPLED people."""

    def __init__(self, ties):
        degree = np.where(ties.any(axis=1), ties.sum(axis=1), 1)[:, None]
        self.averaging = ties / degree
        self.eigenvalues, vectors = np.linalg.eigh(ties / np.sqrt(degree * degree.T))
        self.left, self.right = vectors / np.sqrt(degree), (vectors * np.sqrt(degree)).T

    def propagate(self, values):
        return self.left @ (self.right @ values / (1 - 0.5 * self.eigenvalues)[:, None])

    def fit_dependent(self, x, y, strength):
        """Return the AR and the ND fit."""
        left = np.vstack([self.left[:SAMPLED], self.left.sum(axis=0)])
        rows = left / (1 - strength * self.eigenvalues) @ self.right
        ones = np.ones_like(x)
        means = [np.broadcast_to(rows.sum(axis=1)[:, None], (SAMPLED + 1, x.shape[1])), rows @ x]
        covariance = rows @ rows.T
        return predict_total(means, covariance, y), predict_total(summarize_rows(ones, x), covariance, y)


def summarize_rows(*columns):
    """Return the sample's rows of each column, followed by its total."""
    return [np.vstack([column[:SAMPLED], column.sum(axis=0)]) for column in columns]


def predict_total(columns, covariance, y):
    """Return the BLUP. `columns` and `covariance` have the sample's rows, then one for the total."""
    factor = np.linalg.cholesky(covariance)
    inverse = solve_triangular(factor[:-1, :-1], np.eye(SAMPLED), lower=True)
    design, response = np.stack([(inverse @ each[:-1]).T for each in columns], axis=-1), inverse @ y
    gap = np.stack([each[-1] for each in columns], axis=-1) - factor[-1, :-1] @ design
    precision = np.linalg.inv(design.mT @ design)
    moments = np.einsum("pnk,tnp->tpk", design, response)
    coefficients = np.matvec(precision, moments)
    fit = (
        factor[-1, :-1] @ response + np.vecdot(coefficients, gap),
        (response**2).sum(axis=1) - np.vecdot(coefficients, moments),
        factor[-1, -1] ** 2 + np.vecdot(gap, np.matvec(precision, gap)),
        2 * np.log(factor.diagonal()[:-1]).sum(),
    )
    return Fit(*np.broadcast_arrays(*fit))


def maximize_likelihood(fits):
    """Interpolate the fits on GRID, and return those with the highest likelihood."""
    fits = np.array(fits)
    fits[:, 2] = np.log(fits[:, 2])
    weights = CubicSpline(GRID, np.eye(len(GRID)))(FINE_GRID)
    rss = np.tensordot(weights, fits[:, 1], 1).clip(1e-9)
    best = (SAMPLED * np.log(rss) + np.tensordot(weights, fits[:, 3], 1)).argmin(axis=0)
    total, _, log_factor, log_determinant = np.einsum("tps,sqtp->qtp", weights[best], fits)
    return Fit(total, np.take_along_axis(rss, best[None], 0)[0], np.exp(log_factor), log_determinant)


def impute_networks(kind, ties, coefficients, completes_gangs=False):
    """Yield each predictor's name and network. Known ties keep their values, and the diagonal too."""
    count = (np.arange(SIZE) < SAMPLED) * 1 + (np.arange(SIZE) < SAMPLED)[:, None]
    is_diagonal, is_observed = np.eye(SIZE, dtype=bool), count > 0
    if kind == "gang" and completes_gangs:
        is_reached = ties[:SAMPLED].any(axis=0)
        is_observed = is_reached | is_reached[:, None]
    for name, known in (("SS", count == 2), ("SS+SR/2", is_observed)):
        yield name, np.where(known | is_diagonal, ties, ties[known & ~is_diagonal].mean())
    if kind == "ergm":
        observed, ratio = sparse.csr_array(ties * (count > 0)), 1 - np.exp(-1)
        decay = ratio ** (observed @ observed).toarray()
        partners = ((observed * decay) @ observed).toarray()
        change = np.e * (1 - decay) + partners + partners.T
        yield (
            "SS+SR/1",
            np.where((count > 0) | is_diagonal, ties, expit(coefficients[0] + coefficients[1] * change)),
        )


def simulate_outcomes(kind, ties, arguments, rng):
    """Yield a table of outcomes for each true model and predictor, on one network and sample."""
    is_inferred, strengths = arguments.design == "inferred", np.tanh(GRID * np.arctanh(arguments.limit))
    order, shape = rng.permutation(SIZE), (SIZE, arguments.populations)
    ties, coefficients = ties.toarray()[np.ix_(order, order)] * 1.0, compute_ergm_coefficients(SIZE)
    x, errors, ones = rng.integers(1, 10, shape) * 1.0, rng.normal(size=shape), np.ones(shape)
    if is_inferred:
        x, coefficients[1] = rng.uniform(1, 9, shape).round(), 1
        edges = np.triu(rng.random((SIZE, SIZE)) < expit(coefficients[0]), 1)
        ties = ties + np.eye(SIZE) if kind == "gang" else 1.0 * (edges + edges.T)
    full, mean = DenseNetwork(ties), 40 + 5 * x
    noise = full.propagate(errors)
    y = np.stack([mean + 2 * full.averaging @ x + errors, full.propagate(mean) + noise, mean + noise])
    sample, rows = y[:, :SAMPLED], summarize_rows(np.eye(SIZE))[0]

    def fit_models(network):
        contextual = predict_total(summarize_rows(ones, x, network.averaging @ x), rows @ rows.T, sample)
        by_model = zip(*(network.fit_dependent(x, sample, each) for each in strengths), strict=True)
        return [contextual, *map(maximize_likelihood, by_model)]

    # By predictor: for each true model, the fit and its number of coefficients.
    full_fits = fit_models(full)
    fits = {
        "BLUP": list(zip([full_fits[0], *full.fit_dependent(x, sample, 0.5)], (3, 2, 2), strict=True)),
        "Full network": list(zip(full_fits, (3, 2, 2), strict=True)),
        "Standard": [(predict_total(summarize_rows(ones, x), rows @ rows.T, sample), 2)] * 3,
    }
    for name, imputed in impute_networks(kind, ties, coefficients, is_inferred):
        for model, fit, count in zip(TRUTHS, fit_models(DenseNetwork(imputed)), (3, 2, 2), strict=True):
            fits[f"{model.upper()} {name}"] = [(fit, count)] * 3
    for predictor, by_truth in fits.items():
        for index, (fit, count) in enumerate(by_truth):
            is_unbiased = not is_inferred or (predictor == "BLUP" and index > 0)
            margin = 1.96 * np.sqrt(fit.rss * fit.variance_factor / (SAMPLED - count * is_unbiased))[index]
            error = fit.total[index] - y[index].sum(axis=0)
            columns = {"truth": TRUTHS[index], "predictor": predictor, "error": error, "margin": margin}
            yield pd.DataFrame(columns).assign(network=kind, full_margin=margin)


def print_comparison(cells):
    for measure in ("mse", "length", "coverage", "bias"):
        selected = cells[cells["measure"] == measure]
        print(f"{measure}: {(~selected['differs']).sum()} of {len(selected)} cells agree\n")
        texts = selected.apply(
            lambda cell: f"{cell.value:.4g} [{cell.published:g}]{'*' * cell.differs}", axis=1
        )
        table = selected.assign(text=texts).pivot(
            index="predictor", columns=["network", "truth"], values="text"
        )
        print_table(["Predictor", *map(" ".join, table.columns)], table.fillna("-").itertuples())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("design", choices=["simulated", "inferred"])
    parser.add_argument("--networks", type=int, default=8)
    parser.add_argument("--populations", type=int, default=500, help="for each network")
    parser.add_argument("--limit", type=float, default=0.95, help="of the estimated strength")
    parser.add_argument("--kinds", nargs="+", default=["ergm", "gang"])
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    outcomes = pd.concat(
        table
        for kind in arguments.kinds
        for ties in draw_networks(kind, SIZE, arguments.networks, rng)
        for table in simulate_outcomes(kind, ties, arguments, rng)
    )
    cells = pd.DataFrame(summarize_outcomes(outcomes), columns=[*KEYS, "value", "se"])
    print_comparison(compare_with_published(cells, arguments.networks * arguments.populations))


if __name__ == "__main__":
    main()
