"""The contract between a sampling design and the estimators."""

import hashlib
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..arrays import Bools, Floats, Ints
from ..inference.intervals import IntervalEstimator
from ..inference.linearization import LinearizedEstimate
from ..inference.population_size import PopulationSize
from ..inference.variance import VarianceEstimator
from ..inference.weights import ReplicateWeights, UnitWeights
from ..results import Caveat, Estimate


@dataclass(frozen=True)
class Diagnostics:
    """A sample's diagnostic statistics as JSON values, and the warnings that follow from them."""

    details: dict[str, Any]
    warnings: tuple[Caveat, ...] = ()
    supports_intervals: bool = True

    def apply(self, estimates: Iterable[Estimate]) -> tuple[Estimate, ...]:
        """Return the estimates, without intervals if the sample cannot support any."""
        return tuple(each if self.supports_intervals else each.without_interval() for each in estimates)


class ChainTrace(NamedTuple):
    """The weighted observations of one chain, in sampling order."""

    chain: int
    steps: Ints
    nodes: Ints
    weight: Floats


class SamplingDesign(Protocol):
    """A probability sample of a network. The estimators know nothing else of how it was drawn.

    Nodes are indexed from 0 to `node_count`. A *sampled* node was fetched; a *listed* node was only seen
    in a sampled node's list. Weights may have any scale, because estimators report ratios of totals.

    An implementation subclasses this protocol and defines the abstract members. The defaults suit
    independent draws in one stage, with no pooling.
    """

    @property
    @abstractmethod
    def degrees(self) -> Floats:
        """By node: the length of its list, or NaN where that is unknown."""

    @property
    @abstractmethod
    def node_weights(self) -> UnitWeights:
        """Every node that carries weight."""

    @property
    @abstractmethod
    def edge_weights(self) -> UnitWeights:
        """The edges that carry weight. It has no units if no edge was read."""

    @property
    @abstractmethod
    def error_factors(self) -> Floats:
        """A total's variance is the dot product of these with its squared errors.

        The first `replicate_count` belong to the replicate groups, and any others to their covariances.
        """

    @abstractmethod
    def compute_replicate_weights(self, nodes: Ints) -> ReplicateWeights:
        """Return replicate weights for the distinct sampled `nodes`, in their order."""

    @property
    def follow_weights(self) -> UnitWeights | None:
        """Directed edges from follower to followed, or None if the design samples none."""
        return None

    @property
    def symmetric_edge_weights(self) -> UnitWeights | None:
        """The units of `edge_weights`, such that both directions of an edge have equal expected weight.

        None if comparing the two endpoints would not inform the totals over edges.
        """
        return None

    @property
    def replicate_count(self) -> int:
        """The number of replicate groups. The label correction stores this many terms for each label."""
        return len(self.error_factors)

    @property
    def degrees_of_freedom(self) -> float:
        return self.replicate_count - 1

    @property
    def node_count(self) -> int:
        return len(self.degrees)

    @property
    def sampled_nodes(self) -> Ints:
        """The distinct sampled nodes."""
        return np.unique(self.base_weights.units[0])

    @cached_property
    def frame_nodes(self) -> Ints:
        """The distinct nodes that can be labelled: those with a weight, and the endpoints of edges."""
        in_frame = np.zeros(self.node_count, dtype=bool)
        in_frame[self.node_weights.units] = in_frame[self.observed_edges] = True
        return np.flatnonzero(in_frame)

    @property
    def base_weights(self) -> UnitWeights:
        """One unit for each observation, with its inverse-probability weight before any pooling."""
        return self.node_weights

    @property
    def sampled_node_weights(self) -> UnitWeights:
        """Weights for a variable that is unknown for listed nodes."""
        return self.node_weights

    @property
    def sample_size(self) -> int:
        """The number of observations that carry weight."""
        return len(self.base_weights.weight)

    @property
    def observed_edges(self) -> Ints:
        """Shape (2, n): the edges that a label draw can select. A repeated edge is selected more often."""
        return self.edge_weights.units

    @property
    def adjacency(self) -> csr_array[np.bool_]:
        """Row u marks the known entries of u's list. It informs predictions only, never weights."""
        source, target = self.observed_edges
        return csr_array((np.ones(len(source), dtype=bool), (source, target)), shape=(self.node_count,) * 2)

    @property
    def covariates(self) -> list[Floats]:
        """Variables by node, on about a unit scale, that inform predictions beside the scores."""
        return []

    @property
    def subsamples_edges(self) -> bool:
        """Whether edges are a separate sample, whose endpoints mostly carry no node weight."""
        return False

    @property
    def stage(self) -> Ints:
        """Counts that identify how far sampling has progressed. A label draw stores them."""
        return np.array([self.sample_size])

    @property
    def includes_listed(self) -> bool:
        """Whether listed nodes carry weight."""
        return False

    @property
    def is_census(self) -> bool:
        """Whether the whole population was observed."""
        return False

    @property
    def known_fraction(self) -> float:
        """The approximate fraction of the population that is in the frame, or 0 if negligible."""
        return 0.0

    @cached_property
    def _cached_results(self) -> dict[str, tuple[bytes, Any]]:
        return {}

    def compute_cached[Result](
        self, name: str, inputs: Iterable[NDArray[Any]], compute: Callable[[], Result]
    ) -> Result:
        """Return `compute()`, or its last result under `name` if the arrays `inputs` are unchanged.

        The estimates of one report share their costly parts in this way. The result must not be modified.
        """
        digest = hashlib.sha256()
        for array in inputs:
            digest.update(np.ascontiguousarray(array).data)
        if self._cached_results.get(name, [None])[0] != digest.digest():
            self._cached_results[name] = digest.digest(), compute()
        result: Result = self._cached_results[name][1]
        return result

    def select_frame(self, domain: Bools | None = None, *, include_listed: bool = True) -> Self:
        """Return the design with the widest frame that is valid for `domain`."""
        return self

    def restore_stage(self, stage: Ints, *, include_listed: bool) -> Self:
        """Return the design as it was at an earlier `stage`, with the same nodes and `error_factors`."""
        return self

    def disable_pooling(self) -> Self:
        """Return the design with its `base_weights` alone."""
        return self

    def estimate_unrepresented_fraction(self, stage: Ints) -> float:
        """Return the fraction of the sample that lies in regions which `stage` could not have reached."""
        return 0.0

    def weight_values(self, values: Floats, *, for_labels: bool = False) -> UnitWeights:
        """Return node weights multiplied by `values`, which are by node and may be NaN for listed nodes.

        `for_labels` says that the total will be split by class and corrected by labels.
        """
        return self.node_weights.multiply(values[self.node_weights.units[0]])

    def estimate_node_total(self, values: Floats) -> LinearizedEstimate:
        """Return the total of `values`, which are by node and may be NaN for listed nodes."""
        return self.weight_values(values).estimate_total()

    def estimate_edge_total(self, compute_values: Callable[[Ints, Ints], Floats]) -> LinearizedEstimate:
        """Return the total over edges of a symmetric function of the two arrays of endpoints."""
        return self.edge_weights.estimate_total(compute_values(*self.edge_weights.units))

    def estimate_node_degrees(self) -> Floats:
        """Return degrees by node. If they differ from `degrees`, they hold under `base_weights` only."""
        return self.degrees

    def estimate_mean_degree(self, domain_mask: Bools) -> LinearizedEstimate:
        """Return the mean degree of the nodes in `domain_mask` whose degree is known."""
        degrees = self.estimate_node_degrees()
        included = domain_mask & ~np.isnan(degrees)
        return self.estimate_node_total(np.where(included, degrees, 0)) / self.estimate_node_total(
            1.0 * included
        )

    def estimate_population_size(self) -> tuple[PopulationSize | None, list[Caveat]]:
        """Return the number of nodes in the population, or None and the reason."""
        return None, []

    def estimate_alternative_shares(
        self, codes: Ints, groups: Sequence[str], domain_mask: Bools, level: float
    ) -> list[Estimate]:
        """Return the shares by other customary estimators for this design. `codes` are by node."""
        return []

    def compute_source_weights(self) -> Floats:
        """Return by node the mean weight, up to a factor, of the `observed_edges` that start at it."""
        sources = self.edge_weights.units[0]
        total = np.bincount(sources, self.edge_weights.weight, self.node_count)
        return total / np.maximum(np.bincount(sources, minlength=self.node_count), 1)

    def compute_effective_steps(self, variables: Floats | None = None) -> float:
        """Return the effective chain length for `variables`, shape (k, node_count), or infinity."""
        return math.inf

    def list_chain_traces(self) -> list[ChainTrace]:
        return []

    def diagnose(self, domain_mask: Bools, variables: Floats | None = None) -> Diagnostics:
        """Check the sample. Mixing is assessed on `variables`, shape (k, node_count).

        Raises:
            NotEnoughDataError: The sample supports no estimate.
        """
        weight = self.node_weights.sum_by_node(self.node_count)[domain_mask]
        known_count = int(np.count_nonzero(weight))
        return Diagnostics({"known_accounts": known_count, "known_share": self.known_fraction, "decay": 1.0})

    def mask_unknown(self, known: Bools, values: Floats | Bools) -> Floats:
        """Return `values` with 0 for a sampled node that is not `known`, and NaN for a listed one.

        If one listed node lacks a value, all listed nodes get NaN: those with one may be atypical.
        """
        masked = (
            np.logical_and(values, known).astype(float)
            if values.dtype == bool
            else np.where(known, values, 0.0)
        )
        if not known[self._weighted_listed_nodes].all():
            masked[self._listed_mask] = np.nan
        return masked

    @cached_property
    def _listed_mask(self) -> Bools:
        listed = np.ones(self.node_count, dtype=bool)
        listed[self.sampled_nodes] = False
        return listed

    @cached_property
    def _weighted_listed_nodes(self) -> Ints:
        nodes = self.node_weights.units[0]
        return np.compress(self._listed_mask[nodes], nodes)

    def select_node_weights(self, values: Floats) -> UnitWeights:
        """Return the widest node weights for which none of `values`, from `mask_unknown`, is NaN."""
        is_incomplete = np.isnan(values[self.node_weights.units[0]]).any()
        return self.sampled_node_weights if is_incomplete else self.node_weights

    def create_interval_estimator(
        self, method: str, level: float, *, variables: Floats | None = None, label_error_count: int = 0
    ) -> IntervalEstimator:
        """Return the interval estimator for this design's errors, followed by independent label errors."""
        error_count, weight = len(self.error_factors), self.base_weights.weight
        return IntervalEstimator(
            variance_estimator=VarianceEstimator(
                design_factors=np.pad(self.error_factors, (0, label_error_count)),
                label_factors=np.pad(np.ones(label_error_count), (error_count, 0)),
                covariance_terms=slice(self.replicate_count, error_count),
            ),
            degrees_of_freedom=self.degrees_of_freedom,
            effective_steps=self.compute_effective_steps(variables),
            observation_weight=float(weight @ weight / weight.sum() ** 2),
            observation_count=self.sample_size,
            is_exact=self.is_census,
            method=method,
            level=level,
        )
