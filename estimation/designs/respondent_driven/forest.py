"""The recruitment trees of a respondent-driven sample."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from ...arrays import Floats, Ints

SEED = -1
"""The recruiter of a respondent whom the investigators chose."""


@dataclass(frozen=True, eq=False)
class RecruitmentForest:
    """`recruiter` gives each respondent's recruiter as an index, or SEED. It must have no cycle."""

    recruiter: Ints

    @cached_property
    def seeds(self) -> Ints:
        return np.flatnonzero(self.recruiter == SEED)

    @cached_property
    def pairs(self) -> Ints:
        """Shape (2, n): recruiters, and their recruits."""
        recruits = np.flatnonzero(self.recruiter != SEED)
        return np.stack([self.recruiter[recruits], recruits])

    @cached_property
    def wave(self) -> Ints:
        """By respondent: the distance from the seed."""
        return np.rint(self.sum_ancestors(np.ones(len(self.recruiter)))).astype(np.int64) - 1

    @cached_property
    def tree(self) -> Ints:
        """By respondent: the index of its seed in `seeds`."""
        seed_index = np.zeros(len(self.recruiter))
        seed_index[self.seeds] = np.arange(len(self.seeds))
        return np.rint(self.sum_ancestors(seed_index)).astype(np.int64)

    def sum_subtrees(self, values: Floats) -> Floats:
        """Return by respondent the sum of `values`, shape (n,) or (n, k), over it and its descendants."""
        return np.asarray(self._factorization.solve(values), dtype=float)

    def sum_ancestors(self, values: Floats) -> Floats:
        """Return by respondent the sum of `values`, shape (n,) or (n, k), over it and its ancestors."""
        return np.asarray(self._factorization.solve(values, "T"), dtype=float)

    @cached_property
    def _factorization(self) -> SuperLU[np.float64]:
        """A subtree's total is its root's value plus its children's totals: a sparse linear system."""
        count = len(self.recruiter)
        children = sparse.csc_array((np.ones(self.pairs.shape[1]), tuple(self.pairs)), shape=(count, count))
        return splu(sparse.eye_array(count, format="csc") - children, diag_pivot_thresh=0)
