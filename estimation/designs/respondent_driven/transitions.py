"""The RDS-I estimator of Salganik and Heckathorn (2004), Sociological Methodology 34."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...arrays import Bools, Floats, Ints


def estimate_equilibrium_shares(
    pairs: Ints, membership: Floats, degrees: Floats, domain_mask: Bools
) -> tuple[Floats, Floats]:
    """Divide the equilibrium of recruitment between groups by their harmonic mean degrees.

    Args:
        pairs: Shape (2, pair_count): recruiters and their recruits.
        membership: Shape (n, group_count): group indicators, all 0 for a respondent without a group.
        domain_mask: Each group's estimate is scaled by its fraction of respondents in the domain.

    Returns:
        The shares, and each respondent's influence on them, shape (n, group_count). The shares are NaN
        unless chains of recruitment lead from every observed group to every other.
    """
    shares, influence = np.full(membership.shape[1], np.nan), np.zeros(membership.shape)
    is_observed = membership.any(axis=0)
    members = membership[:, is_observed]
    recruiters, recruits = members[pairs]
    counts = recruiters.T @ recruits
    if len(counts) < 2 or connected_components(counts, connection="strong")[0] > 1:
        return shares, influence
    row_totals = counts.sum(axis=1)
    transitions, identity = counts / row_totals[:, None], np.eye(len(counts))
    equilibrium = np.linalg.solve((identity - transitions + 1).T, np.ones(len(counts)))
    fundamental = np.linalg.inv(identity - transitions + equilibrium)

    # `relative` is the influence on the logarithm of each group's unnormalized estimate.
    step = (recruiters @ (equilibrium / row_totals)) * recruits.sum(axis=1)
    relative, estimate = np.zeros(members.shape), equilibrium.copy()
    relative[pairs[1]] = step[:, None] * (recruits - recruiters @ transitions) @ fundamental / equilibrium
    for values in (1 / degrees, 1.0 * domain_mask):
        means = values @ members / members.sum(axis=0)
        estimate *= means
        relative += members * (values[:, None] / np.where(means, means, 1) - 1) / members.sum(axis=0)
    shares[is_observed] = estimate = estimate / (estimate.sum() or np.nan)
    influence[:, is_observed] = estimate * (relative - (relative @ estimate)[:, None])
    return shares, influence
