"""Exact results for small networks: statistics by definition, and enumeration on six nodes."""

import functools
import itertools

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.special import logsumexp, softmax

FORMULA = "edges + kstar(2) + triangle + gwesp(0.7) + nodematch(group) + nodecov(age)"
NODES = pd.DataFrame({"group": list("aaabbc"), "age": [-1.0, 0.5, 0.0, 1.0, -0.3, 0.2]})
PAIRS = np.array(list(itertools.combinations(range(6), 2)))


def compute_statistics_by_definition(matrices, nodes):
    """Return the statistics of FORMULA for a stack of dense matrices."""
    degrees, shared = matrices.sum(axis=-1), matrices @ matrices
    group = nodes["group"].to_numpy()

    def sum_over_ties(values):
        return (matrices * values).sum(axis=(-1, -2)) / 2

    return np.stack(
        [
            sum_over_ties(1),
            (degrees * (degrees - 1) / 2).sum(axis=-1),
            sum_over_ties(shared) / 3,
            sum_over_ties(np.exp(0.7) * (1 - (1 - np.exp(-0.7)) ** shared)),
            sum_over_ties(group[:, None] == group),
            degrees @ nodes["age"].to_numpy(),
        ],
        axis=-1,
    )


@functools.cache
def enumerate_networks():
    matrices = np.zeros((2**15, 6, 6))
    matrices[:, PAIRS[:, 0], PAIRS[:, 1]] = np.arange(2**15)[:, None] >> np.arange(15) & 1
    matrices += matrices.transpose(0, 2, 1)
    return matrices, compute_statistics_by_definition(matrices, NODES)


def match_observed_dyads(network, unknown_pairs):
    """Return a mask of the networks that equal this one outside the unknown pairs."""
    known = np.array([pair for pair in PAIRS.tolist() if pair not in unknown_pairs], int).reshape(-1, 2)
    return (enumerate_networks()[0][:, *known.T] == network[*known.T]).all(axis=1)


def compute_moments(statistics, coefficients):
    probabilities = softmax(statistics @ coefficients)
    return probabilities @ statistics, np.cov(statistics.T, aweights=probabilities, ddof=0)


def compute_exact_mle(statistics, possible):
    """Return the coefficients and their standard errors, given that the network is one of the `possible`."""
    estimate = optimize.minimize(
        lambda parameters: logsumexp(statistics @ parameters) - logsumexp(statistics[possible] @ parameters),
        np.zeros(statistics.shape[1]),
    ).x
    information = (
        compute_moments(statistics, estimate)[1] - compute_moments(statistics[possible], estimate)[1]
    )
    return estimate, np.sqrt(np.diag(np.linalg.inv(information)))
