"""The exact MSE and interval length of the AR and ND predictors at fixed values of lambda.

Given the network, the sample and x, a predictor is linear in the response, so its expectations over the
errors are closed forms. They are averaged over x, under the `inferred` design of `survey_tables`. Each cell
has the MSE and the root mean square length, relative to the BLUP's.
"""

import numpy as np
from scipy.special import expit

from adjustedwalk.estimation.simulation.survey.networks import GANG_SIZE, compute_ergm_coefficients
from adjustedwalk.estimation.simulation.survey.published import SIZE
from benchmarks.survey_tables import DenseNetwork, impute_networks, summarize_rows
from benchmarks.tables import print_table

STRENGTHS = (-0.25, 0, 0.25, 0.4, 0.45, 0.5, 0.6, 0.7, 0.75, 0.8, 0.88)
# The network, the ties that the predictor uses, the true model and the fitted one.
CASES = (
    ("ergm", "full", "ar", "ar"),
    ("gang", "full", "ar", "ar"),
    ("ergm", "density", "cn", "ar"),
    ("gang", "density", "ar", "ar"),
    ("gang", "full", "nd", "nd"),
    ("gang", "full", "cn", "nd"),
)


def build_model(model, network, x, strength):
    """Return the design, shape (populations, SAMPLED + 1, terms), and V. The last row is the total."""
    [rows] = summarize_rows(np.eye(SIZE))
    filtered = rows @ network.left / (1 - strength * network.eigenvalues) @ network.right
    columns = [np.ones_like(x), x, *([network.averaging @ x] if model == "cn" else [])]
    design = np.stack([((filtered if model == "ar" else rows) @ each).T for each in columns], axis=-1)
    return design, rows @ rows.T if model == "cn" else filtered @ filtered.T


def compute_expectations(design, covariance, true_mean, true_covariance):
    """Return the total's MSE, and the expected product of the residual sum of squares and its factor."""
    precision = np.linalg.inv(covariance[:-1, :-1])
    weighted, weights = precision @ design[:, :-1], precision @ covariance[:-1, -1]
    solver = weighted @ np.linalg.inv(design[:, :-1].mT @ weighted)
    weights = weights + np.matvec(solver, design[:, -1] - weights @ design[:, :-1])
    contrast = np.column_stack([weights, -np.ones(len(weights))])
    mse = np.vecdot(contrast, true_mean) ** 2 + np.vecdot(contrast @ true_covariance, contrast)
    moments = true_covariance[:-1, :-1] + true_mean[:, :-1, None] * true_mean[:, None, :-1]
    residual_sum = ((precision - solver @ weighted.mT) * moments).sum(axis=(1, 2))
    return np.array([mse.mean(), (residual_sum * np.vecdot(contrast @ covariance, contrast)).mean()])


def compute_row(kind, known, truth, model, rng):
    coefficients, gangs = compute_ergm_coefficients(SIZE), rng.permutation(SIZE) // GANG_SIZE
    edges = np.triu(rng.random((SIZE, SIZE)) < expit(coefficients[0]), 1)
    ties = 1.0 * (gangs[:, None] == gangs if kind == "gang" else edges + edges.T)
    full = used = DenseNetwork(ties)
    if known == "density":
        used = DenseNetwork(dict(impute_networks(kind, ties, coefficients))["SS+SR/2"])
    x = rng.uniform(1, 9, (SIZE, 300)).round()
    design, covariance = build_model(truth, full, x, 0.5)
    moments = design @ [40, 5, 2][: design.shape[-1]], covariance
    baseline = compute_expectations(design, covariance, *moments)
    ratios = (
        compute_expectations(*build_model(model, used, x, each), *moments) / baseline for each in STRENGTHS
    )
    return [kind, known, truth, model, *(f"{mse:.2f}, {square**0.5:.2f}" for mse, square in ratios)]


def main():
    rng = np.random.default_rng(0)
    header = ["Network", "Ties", "Truth", "Predictor", *map(str, STRENGTHS)]
    print_table(header, (compute_row(*case, rng) for case in CASES))


if __name__ == "__main__":
    main()
