"""A survey's covariates, ties and sample, which cache the work that responses and models share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from ..arrays import Bools, Floats, Ints
from ..errors import InputError
from ..regression.least_squares import append_columns
from .ties import EdgeImputation, KnownTies, TieMatrix

_DOMAIN_BATCH_SIZE = 8


class GroupMoments(NamedTuple):
    """Moments of A = Z'MZ, for the sample's group indicators Z and the residual projection M."""

    overlap: Floats
    """Shape (groups, terms): Z' times the orthonormal basis of the design."""
    trace: float
    square_trace: float

    @property
    def is_confounded(self) -> bool:
        """Whether the design spans the group indicators, leaving no information on their variance."""
        return self.trace < 1e-6

    @property
    def degrees_of_freedom(self) -> float:
        return 1.0 if self.is_confounded else max(self.trace**2 / self.square_trace, 1.0)


@dataclass(frozen=True, kw_only=True, eq=False)
class SurveyPopulation:
    """The units of a finite population, indexed from 0."""

    design: Floats
    """Shape (units, terms), including any intercept."""
    sample: Ints
    """Indices of the respondents, in the order of the responses."""
    names: tuple[str, ...] = ()
    known: KnownTies | None = None
    fill: EdgeImputation | None = None
    """Imputed ties. Without them, CN on a partial network is calibrated instead."""
    context: Floats | None = None
    """Shape (units, terms): the columns that CN averages. Defaults to the design's non-constant columns."""
    context_names: tuple[str, ...] = ()
    levels: tuple[tuple[str, Ints], ...] = ()
    """Name and group codes of each nested level, largest first."""
    domain: Ints | None = None
    """Domain code of each unit."""
    self_tied: Bools | None = None
    """Isolates whose own value replaces their tie average."""
    omitted_groups: tuple[Ints, ...] = ()
    """Codes of groupings outside the formula whose sampling rates differ."""
    mean_bias: float = 0.0
    """Estimated bias of the mean from ignoring sampling weights."""
    family: str = "gaussian"
    """With `binomial`, the models are logistic."""

    @property
    def size(self) -> int:
        return len(self.design)

    @cached_property
    def terms(self) -> tuple[str, ...]:
        return self.names or tuple(f"x{index}" for index in range(self.design.shape[1]))

    @cached_property
    def unsampled(self) -> Floats:
        """Shape (units, 1): 1 for nonrespondents and 0 for respondents."""
        column = np.ones((self.size, 1))
        column[self.sample] = 0
        return column

    @cached_property
    def contextual(self) -> tuple[Floats, tuple[str, ...]]:
        """The columns that CN averages, and their names."""
        if self.context is not None:
            return self.context, self.context_names or tuple(f"t{i}" for i in range(self.context.shape[1]))
        varying = np.flatnonzero([np.ptp(column) for column in self.design.T])
        return self.design[:, varying], tuple(self.terms[index] for index in varying)

    @property
    def network(self) -> KnownTies:
        if self.known is None:
            raise InputError(
                "The cn, ar and nd models require `edges`.", code="missing_ties", parameter="edges"
            )
        return self.known

    @property
    def is_network_complete(self) -> bool:
        """Whether every dyad is observed or imputed."""
        return self.fill is not None or self.network.extent == "full"

    @cached_property
    def ties(self) -> TieMatrix:
        """The sum of the observed and imputed ties."""
        ties = self.network.ties
        if self.self_tied is not None:
            ties = ties + diags_array(self.self_tied * ties.data.mean(), format="csr")
        return (self.fill or EdgeImputation()).add_to(ties)

    @cached_property
    def sample_qr(self) -> tuple[Floats, Floats]:
        """The reduced QR factorization of the respondents' design."""
        return np.linalg.qr(self.design[self.sample])

    def compute_residuals(self, values: Floats) -> Floats:
        """Return the least-squares residuals of the respondents' `values` on the design."""
        basis = self.sample_qr[0]
        return values - basis @ (basis.T @ values)

    def compute_group_moments(self, groups: Ints) -> GroupMoments:
        """Return the moments that determine how well the sample identifies a variance between `groups`."""
        membership = build_membership(groups)[:, self.sample]
        counts, overlap = np.diff(membership.indptr).astype(float), membership @ self.sample_qr[0]
        gram = overlap.T @ overlap
        square_trace = counts @ counts - 2 * counts @ (overlap**2).sum(axis=1) + (gram**2).sum()
        return GroupMoments(overlap, counts.sum() - gram.trace(), square_trace)

    def add_terms(self, columns: Floats, names: tuple[str, ...]) -> SurveyPopulation:
        """Return a copy whose design includes the non-collinear `columns`. The context is unchanged."""
        context, context_names = self.contextual
        design, names = append_columns(self.design, self.terms, columns, names, self.sample)
        return replace(self, design=design, names=names, context=context, context_names=context_names)

    def iterate_targets(self) -> Iterator[Floats]:
        """Yield indicators of the nonrespondents in each total: the population, then batches of domains."""
        yield self.unsampled
        if self.domain is not None:
            codes = np.arange(self.domain.max() + 1)
            for start in codes[::_DOMAIN_BATCH_SIZE]:
                yield (self.domain[:, None] == codes[start : start + _DOMAIN_BATCH_SIZE]) * self.unsampled

    @cached_property
    def targets(self) -> csr_array[np.float64]:
        """Shape (totals, units): the sparse form of `iterate_targets`."""
        partitions = [np.zeros(self.size, np.intp), *([] if self.domain is None else [self.domain])]
        return csr_array(vstack([build_membership(each) for each in partitions]).multiply(self.unsampled.T))

    def compute_totals(self, values: Floats) -> Floats:
        """Return the sum of `values` over the population, then over each domain."""
        return np.append(values.sum(), [] if self.domain is None else np.bincount(self.domain, values))

    @cached_property
    def unit_counts(self) -> Floats:
        """The number of units in each total."""
        return self.compute_totals(np.ones(self.size))

    @cached_property
    def unsampled_counts(self) -> Floats:
        """The number of nonrespondents in each total."""
        return self.compute_totals(self.unsampled[:, 0])


def build_membership(groups: Ints, group_count: int | None = None) -> csr_array[np.float64]:
    """Return the (groups, units) indicator matrix of the codes in `groups`."""
    shape = (group_count or groups.max() + 1, len(groups))
    return csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), shape=shape)
