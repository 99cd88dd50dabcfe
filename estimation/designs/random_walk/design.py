"""The re-weighted random walk as a sampling design."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ...arrays import Bools, Floats, Ints
from ...graphs.edge_keys import encode_edge_keys
from ...inference.linearization import LinearizedEstimate
from ...inference.population_size import PopulationSize
from ...inference.weights import ReplicateWeights, UnitWeights
from ...results import Caveat
from ..base import ChainTrace, Diagnostics, SamplingDesign
from .degree_imputation import DegreeImputer
from .diagnostics import diagnose_walk
from .overlap import check_chains_connected, estimate_unrepresented_fraction
from .population_size import POOR_MIXING, TOO_FEW_COLLISIONS, detect_poor_mixing, estimate_population_size
from .sample import WalkSample
from .walk import deduplicate_nodes
from .weights import (
    BATCH_COUNT,
    BURN_IN,
    ERROR_FACTORS,
    WalkWeights,
    compute_plain_weights,
    compute_pooled_weights,
)

MAX_POOLED_ENTRIES = 3_000_000
"""Beyond this the walk's error is small beside the labels', and pooling lists only costs memory."""


@dataclass(frozen=True, eq=False)
class RandomWalkDesign(WalkSample, SamplingDesign):
    """`RandomWalkDesign(walk)` weights a walk so that totals are fractions of all nodes or of all edges.

    The replicate groups are consecutive batches of steps. See `SamplingDesign` for the members.
    """

    includes_listed: bool = False
    is_plain: bool = False
    """Every step has the weight 1 / list length, and nothing is pooled."""
    _size_cache: dict[bytes, tuple[PopulationSize | None, bool]] = field(default_factory=dict)
    """By stage. The designs derived from this one share it."""

    @cached_property
    def degrees(self) -> Floats:
        return np.where(self.walk.length > 0, self.walk.length, np.nan)

    @property
    def adjacency(self) -> csr_array[np.bool_]:
        return self.walk.lists

    @property
    def frame_nodes(self) -> Ints:
        return self.node_weights.units[0] if self.includes_listed else self.sampled_nodes

    @property
    def error_factors(self) -> Floats:
        return ERROR_FACTORS

    @property
    def replicate_count(self) -> int:
        return BATCH_COUNT

    @cached_property
    def stage(self) -> Ints:
        return np.bincount(self.walk.chain[self.rows])

    @cached_property
    def is_census(self) -> bool:
        return self.includes_listed and bool(
            np.isin(self.observed_edges[1], self.sampled_nodes, kind="table").all()
        )

    @property
    def known_fraction(self) -> float:
        return min(1.0, float(self.node_weights.pooled_weight.sum()) * len(self.node_weights.weight))

    @cached_property
    def observed_edges(self) -> Ints:
        if not self.includes_listed:
            moves = self.rows[self.walk.moved[self.rows]]
            return np.stack([self.walk.other[moves], self.walk.account[moves]])
        lists = self.walk.lists[self.sampled_nodes]
        return np.stack([np.repeat(self.sampled_nodes, np.diff(lists.indptr)), lists.indices])

    @cached_property
    def base_weights(self) -> WalkWeights:
        return compute_plain_weights(self.kept_nodes[None], self.kept_batch, self.walk.weight[self.kept])

    @cached_property
    def sampled_node_weights(self) -> WalkWeights:
        return self.base_weights if self.is_plain else self._pool_nodes(self.sampled_nodes, self._visit_bits)

    @cached_property
    def node_weights(self) -> WalkWeights:
        if not self.includes_listed:
            return self.sampled_node_weights
        entries, batch_bits = self.observed_edges[1], self._visit_bits.copy()
        np.bitwise_or.at(batch_bits, entries, self._compute_listing_bits())
        nodes = deduplicate_nodes(np.concatenate([self.sampled_nodes, entries]), self.node_count)
        return self._pool_nodes(nodes, batch_bits)

    @cached_property
    def edge_weights(self) -> WalkWeights:
        edges = self.observed_edges
        if self.includes_listed:
            # A step at a node represents all of its edges equally, not only the one crossed next.
            source_bits, target_bits = self._visit_bits[edges]
            mass = np.where(target_bits > 0, 0.5, 1.0)
            return compute_pooled_weights(
                edges, source_bits | target_bits, self._hits, self._hit_row[edges[0]], mass
            )
        batch = self.batch[self.walk.moved[self.rows]]
        if self.is_plain:
            kept = batch != BURN_IN
            return compute_plain_weights(edges[:, kept], batch[kept], np.ones(np.count_nonzero(kept)))
        first, edge_index = _index_distinct_keys(encode_edge_keys(edges.T))
        batch_bits = _collect_batch_bits(edge_index, batch, len(first))
        hits = _sum_by_batch(edge_index, batch, np.ones(len(batch)), len(first))
        return compute_pooled_weights(
            edges[:, first], batch_bits, hits, np.arange(len(first)), np.ones(len(first))
        )

    def select_frame(self, domain: Bools | None = None, *, include_listed: bool = True) -> Self:
        includes_listed = include_listed and not self.is_plain and self._can_pool_lists(domain)
        return self.restore_stage(self.stage, include_listed=includes_listed)

    def restore_stage(self, stage: Ints, *, include_listed: bool) -> Self:
        if np.array_equal(stage, self.stage):
            return self if include_listed == self.includes_listed else self._other_frame
        return replace(self, step_counts=stage, includes_listed=include_listed)

    def disable_pooling(self) -> Self:
        return self if self.is_plain and not self.includes_listed else self._plain_design

    def estimate_unrepresented_fraction(self, stage: Ints) -> float:
        return estimate_unrepresented_fraction(self.walk, stage)

    def weight_values(self, values: Floats, *, for_labels: bool = False) -> UnitWeights:
        if (values == 1).all():
            return self.node_weights
        factor = values[self.node_weights.units[0]]
        if np.isnan(factor).any():
            return self._imputer.weight_values(values, for_labels=for_labels)
        return self.node_weights.multiply(factor)

    def compute_replicate_weights(self, nodes: Ints) -> ReplicateWeights:
        """Return delete-one-batch jackknife weights, without pooling. Each row sums to 1."""
        weights = (
            np.vstack([np.ones(BATCH_COUNT), 1 - np.eye(BATCH_COUNT)])
            @ self._hits[self._hit_row[nodes], :BATCH_COUNT].T
        )
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        return ReplicateWeights(
            weights=weights, scale=(BATCH_COUNT - 1) / BATCH_COUNT, error_factors=ERROR_FACTORS
        )

    def estimate_node_degrees(self) -> Floats:
        """Return each list's length times the fraction of its proposals that were accepted."""
        walk = self.walk
        if not self._has_refusals:
            return self.degrees
        steps, moves = (
            np.bincount(walk.account, each, self.node_count) for each in (walk.number > 0, walk.moved)
        )
        return self.degrees * np.where(steps > 0, moves / np.maximum(steps, 1), 1)

    def estimate_mean_degree(self, domain_mask: Bools) -> LinearizedEstimate:
        """Return moves over summed weights, which holds even where some entries are not edges."""
        weights = self.node_weights if self.is_census else self.base_weights
        nodes, moved = weights.units[0], True if self.is_census else self.walk.moved[self.kept]
        included, length = (
            domain_mask[nodes] * 1.0,
            self.walk.length[nodes] if self.is_census else self.kept_lengths,
        )
        return weights.estimate_total(included * moved * length) / weights.estimate_total(included)

    def estimate_population_size(self) -> tuple[PopulationSize | None, list[Caveat]]:
        if self.is_census:
            return PopulationSize(value=float(len(self.sampled_nodes))), []
        key = self.stage.tobytes()
        if key not in self._size_cache:
            self._size_cache[key] = estimate_population_size(self), detect_poor_mixing(self)
        size, mixes_poorly = self._size_cache[key]
        if size is None or mixes_poorly:
            return None, [TOO_FEW_COLLISIONS if size is None else POOR_MIXING]
        if self.includes_listed:
            # Collisions can imply fewer nodes than the lists contain.
            known_count = len(self.node_weights.weight)
            value = size.value if size.value > known_count else known_count / self.known_fraction
            size = replace(size, value=value, minimum=known_count)
        return size, []

    def compute_source_weights(self) -> Floats:
        return super().compute_source_weights() if self.includes_listed else np.ones(self.node_count)

    def list_chain_traces(self) -> list[ChainTrace]:
        walk = self.walk
        return [
            ChainTrace(int(walk.chain[rows[0]]), walk.number[rows], walk.account[rows], walk.weight[rows])
            for rows in self.kept_by_chain
        ]

    def diagnose(self, domain_mask: Bools, variables: Floats | None = None) -> Diagnostics:
        check_chains_connected(self)
        weights = self.node_weights
        if self.is_plain:
            weight = weights.sum_by_node(self.node_count)[domain_mask]
        else:  # Pooled weights have one unit for each node.
            weight = weights.weight[domain_mask[weights.units[0]]]
        result = diagnose_walk(self, weight, variables, is_census=self.is_census)
        pooling = {
            "known_share": self.known_fraction,
            "decay": self.node_weights.decay,
            "plain": self.is_plain,
            "lists_pooled": self.includes_listed,
        }
        return replace(result, details=result.details | pooling)

    def _can_pool_lists(self, domain: Bools | None) -> bool:
        """Return whether every list entry is an open account and an edge.

        One refusal shows that some entries are not, and nothing identifies them. A domain must be
        defined for listed nodes too, which it shows by containing at least one.
        """
        length = self.walk.length
        return self._has_complete_lists and bool(domain is None or length.all() or domain[length == 0].any())

    @cached_property
    def _has_complete_lists(self) -> bool:
        walk, nodes = self.walk, self.walk.visited
        entry_counts = np.diff(walk.lists.indptr)[nodes]
        return bool(
            entry_counts.sum() <= MAX_POOLED_ENTRIES
            and not self._has_refusals
            and walk.confirmed[nodes].all()
            and (entry_counts == walk.length[nodes]).all()
        )

    @cached_property
    def _has_refusals(self) -> bool:
        return not (self.walk.moved | (self.walk.number == 0)).all()

    def _pool_nodes(self, nodes: Ints, batch_bits: Ints) -> WalkWeights:
        return compute_pooled_weights(
            nodes[None], batch_bits[nodes], self._hits, self._hit_row[nodes], np.ones(len(nodes))
        )

    def _compute_listing_bits(self) -> Ints:
        """Return by observed edge a bit for each batch that observed its target through it.

        At a batch boundary each batch necessarily lists the other's step. That is not a uniform draw,
        and pooling its weight would favour nodes of high degree.
        """
        source, target = self.observed_edges
        bits: Ints = self._visit_bits[source]
        starts = 1 + np.flatnonzero(np.diff(self.batch))
        starts = starts[self.walk.moved[self.rows[starts]]]
        steps, neighbours = np.append(starts, starts - 1), np.append(starts - 1, starts)
        candidates = np.flatnonzero(np.isin(source, self.path[steps], kind="table"))
        for step, neighbour in zip(steps, neighbours, strict=True):
            crossed = (source[candidates] == self.path[step]) & (target[candidates] == self.path[neighbour])
            bits[candidates[crossed]] &= ~(np.int16(1) << self.batch[step])
        return bits

    @cached_property
    def _other_frame(self) -> Self:
        """The design with `includes_listed` negated, cached so that label rounds share its weights."""
        return self._derive_design(includes_listed=not self.includes_listed, is_plain=self.is_plain)

    @cached_property
    def _plain_design(self) -> Self:
        return self._derive_design(includes_listed=False, is_plain=True)

    def _derive_design(self, *, includes_listed: bool, is_plain: bool) -> Self:
        """Return a design of the same steps, which inherits the cached values that depend on those alone."""
        derived = replace(self, includes_listed=includes_listed, is_plain=is_plain)
        shared_names = (*vars(WalkSample), "degrees", "stage", "base_weights", "_hits", "_hit_row")
        vars(derived).update({name: vars(self)[name] for name in shared_names if name in vars(self)})
        return derived

    @cached_property
    def _imputer(self) -> DegreeImputer:
        return DegreeImputer(self.node_weights, self.observed_edges, self._visit_bits, self._hits[:-1])

    @cached_property
    def _visit_bits(self) -> Ints:
        """By node: a bit for each batch that visited it."""
        bits = _collect_batch_bits(self.path, self.batch, self.node_count)
        if self.is_census:
            # No node is undiscovered, so none may depend on a single batch.
            bits[self.sampled_nodes] = (1 << BATCH_COUNT) - 1
        return bits

    @cached_property
    def _hit_row(self) -> Ints:
        """By node: its row of `_hits`. Unvisited nodes share a last row of zeros."""
        row = np.full(self.node_count, len(self.sampled_nodes), dtype=np.int32)
        row[self.sampled_nodes] = np.arange(len(self.sampled_nodes))
        return row

    @cached_property
    def _hits(self) -> Floats:
        weight = self.walk.weight[self.rows]
        return _sum_by_batch(self._hit_row[self.path], self.batch, weight, len(self.sampled_nodes) + 1)


def _index_distinct_keys(keys: Ints) -> tuple[Ints, Ints]:
    """Return the first index of each distinct key, in increasing order, and each key's index among those."""
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    first_by_key = np.empty(len(keys), dtype=np.int64)
    first_by_key[order] = np.minimum.reduceat(order, starts).repeat(np.diff(starts, append=len(keys)))
    is_first = first_by_key == np.arange(len(keys))
    return np.flatnonzero(is_first), (is_first.cumsum() - 1)[first_by_key]


def _collect_batch_bits(row: Ints, batch: Ints, row_count: int) -> Ints:
    """Return by row a bit for each batch in which it occurs. `np.bitwise_or.at` is far slower."""
    bits = np.zeros(row_count, dtype=np.int16)
    for index in range(BATCH_COUNT + 1):
        bits[row[batch == index]] |= 1 << index
    return bits


def _sum_by_batch(row: Ints, batch: Ints, weight: Floats, row_count: int) -> Floats:
    cell = row.astype(np.int64) * (BATCH_COUNT + 1) + batch
    sums = np.bincount(cell, weight * (batch != BURN_IN), row_count * (BATCH_COUNT + 1))
    return sums.reshape(row_count, -1).astype(float, copy=False)
