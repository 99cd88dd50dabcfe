"""The estimands, computed exactly on the whole network."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ..arrays import Ints
from ..errors import InputError
from ..graphs.network import Network
from ..results import Estimate, Estimates
from .weighted_counts import WeightedSample, count_groups


def true_values(network: Network, column: str = "group", *, cutoffs: Sequence[float] = (0.2,)) -> Estimates:
    """Return every group quantity, the mean degree and the size of the largest connected component.

    On a directed network the ties are the mutual follows.

    Args:
        column: The hidden or profile column of true groups.
        cutoffs: The top fractions by degree at which visibility is computed.

    Raises:
        InputError: The network has no ties, or `column` is absent or has a missing value.
    """
    members, ties = extract_largest_component(network)
    groups, codes = encode_groups(network, column, members)
    return compute_true_values(ties, groups, codes, cutoffs)


def extract_ties(network: Network) -> csr_array[np.bool_]:
    """Return the adjacency matrix of the ties. Raises InputError if there is none."""
    ties = csr_array(network.follows.multiply(network.follows.T)) if network.directed else network.follows
    if not ties.nnz:
        raise InputError("The network has 0 ties; expected at least 1.", code="empty_network")
    return ties


def extract_largest_component(network: Network) -> tuple[Ints, csr_array[np.bool_]]:
    """Return the largest component's account indices, and its adjacency matrix."""
    ties = extract_ties(network)
    _, component = connected_components(ties.astype(np.int8), directed=False)
    members = np.flatnonzero(component == np.bincount(component).argmax())
    return members, ties if len(members) == len(component) else ties[members][:, members].sorted_indices()


def encode_groups(network: Network, column: str, members: Ints) -> tuple[tuple[str, ...], Ints]:
    """Return the sorted group names, and each member's index into them."""
    table = network.hidden if column in network.hidden else network.profiles
    if column not in table:
        available = ", ".join(map(str, [*network.hidden, *network.profiles])) or "none"
        raise InputError(
            f"The accounts have no column {column!r} to take groups from. They have: {available}.",
            code="unknown_column",
            value=column,
        )
    values = table[column].iloc[members].astype("str")
    codes, groups = pd.factorize(values.mask(values == ""), sort=True)
    if (codes < 0).any():
        account = network.ids[members[codes.argmin()]]
        raise InputError(
            f"Account {account!r} has no value in {column!r}; every account needs a group.",
            code="missing_value",
            value=column,
        )
    return tuple(groups), codes


def compute_true_values(
    ties: csr_array[np.bool_], groups: Sequence[str], codes: Ints, cutoffs: Sequence[float] = (0.2,)
) -> Estimates:
    """Return the true values of all the accounts of `ties`."""
    degree = np.diff(ties.indptr)
    census = WeightedSample(
        np.arange(len(codes)), np.ones(len(codes)), degree, np.column_stack(ties.nonzero())
    )
    estimates = count_groups(census, codes, len(groups), cutoffs).to_estimates(groups, "truth")
    shares = {estimate.group: estimate.value or 0.0 for estimate in estimates if estimate.quantity == "share"}
    estimates += [
        replace(
            estimate, quantity="overrepresentation", value=(estimate.value or 0.0) - shares[estimate.group]
        )
        for estimate in estimates
        if estimate.quantity == "visibility"
    ]
    sizes = [(None, len(codes)), *zip(groups, np.bincount(codes).tolist(), strict=True)]
    estimates.append(Estimate(quantity="mean_degree", method="truth", value=float(degree.mean())))
    estimates += [Estimate(quantity="size", group=group, method="truth", value=n) for group, n in sizes]
    return Estimates(estimates=tuple(estimates), population="the largest connected part of the network")
