"""A control variate for totals over undirected edges.

Every tie is in the lists of both endpoints, so a class has the same expected weight among the lists' owners
as among their entries. A sample with too many owners of one class also has too many of its ties.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from ..arrays import Floats
from ..inference.linearization import LinearizedEstimate
from ..inference.weights import UnitWeights

MAX_STANDARDIZED_IMBALANCE = 4.0
"""Chance does not explain a larger imbalance, and private lists can. It is then not used."""
_COLLINEARITY_TOLERANCE = 1e-6


class CellControl(NamedTuple):
    """The variances of the imbalances of a cell's two `classes`, and the cell's slopes on them."""

    classes: tuple[int, int]
    variances: Floats
    slopes: Floats


def apply_reciprocity(
    totals: LinearizedEstimate, imbalances: LinearizedEstimate, controls: list[CellControl]
) -> LinearizedEstimate:
    """Return `totals`, by class and class, minus the multiple of `imbalances` that is best for their shares.

    `imbalances` are by class the totals of first minus second endpoints, whose expectation is 0.
    """
    terms = totals.terms.copy()
    for (g, h), variances, slopes in controls:
        pair = imbalances.terms[[g, h]]
        if (pair[:, 0] ** 2 < MAX_STANDARDIZED_IMBALANCE**2 * variances).all():
            terms[g, h] = terms[h, g] = terms[g, h] - slopes @ pair
    return LinearizedEstimate(terms)


def compute_cell_controls(
    edges: UnitWeights, symmetric_edges: UnitWeights, predicted: Floats, probability: Floats
) -> list[CellControl]:
    """Derive the slopes from the predictions: slopes fitted to the labels' residuals would bias the result.

    Args:
        edges: The weights of the totals.
        symmetric_edges: The weights of the imbalances, with the same units.
        predicted: By class and node.
        probability: By node, that of being labelled.
    """
    if not edges.weight.any():
        return []
    is_endpoint = np.zeros(len(probability), dtype=bool)
    is_endpoint[edges.units] = True
    nodes = np.flatnonzero(is_endpoint)
    endpoints = tuple((is_endpoint.cumsum(dtype=np.int32) - 1)[edges.units])
    predicted = predicted.take(nodes, axis=1).astype(float)
    # Products with sparse matrices need no temporary array by edge.
    weight, exclusive, symmetric, symmetric_exclusive = (
        coo_array((values, endpoints), shape=(len(nodes),) * 2)
        for each in (edges, symmetric_edges)
        for values in (each.weight, each.exclusive_weight)
    )
    ones = np.ones(len(nodes))

    def sum_neighbours(matrix: coo_array[np.float64]) -> Floats:
        return np.array([matrix @ row for row in predicted])

    # Sampling error arises by owner, and label error by node.
    owner_imbalances = predicted * (symmetric_exclusive @ ones) - sum_neighbours(symmetric_exclusive)
    neighbour_totals = (sum_neighbours(weight) + sum_neighbours(weight.T)) / 2
    exclusive_totals, owner_weight = sum_neighbours(exclusive), exclusive @ ones
    net_weight = symmetric @ ones - symmetric.T @ ones
    scaled = predicted * (net_weight / np.where(probability[nodes] > 0, probability[nodes], np.inf))
    mean_cells = predicted @ neighbour_totals.T / edges.weight.sum()
    # A node's class indicators have the covariance diag(q) - q q', given its predictions q.
    variances = owner_imbalances @ owner_imbalances.T + np.diag(scaled @ net_weight)
    variances -= (scaled * net_weight) @ predicted.T

    controls = []
    for g, h in combinations_with_replacement(range(len(predicted)), 2):
        deviation = (predicted[g] * exclusive_totals[h] + predicted[h] * exclusive_totals[g]) / 2
        deviation -= mean_cells[g, h] * owner_weight
        expected = predicted[g] * neighbour_totals[h] + predicted[h] * neighbour_totals[g]
        covariance = [
            owner_imbalances[own] @ deviation
            + scaled[own] @ ((1 + (g == h)) * neighbour_totals[other] - expected)
            for own, other in ((g, h), (h, g))
        ]
        variance = variances[np.ix_([g, h], [g, h])]
        slopes = np.linalg.pinv(variance, rtol=_COLLINEARITY_TOLERANCE) @ covariance
        controls.append(CellControl((g, h), variance.diagonal(), slopes))
    return controls
