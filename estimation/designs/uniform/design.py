"""A uniform sample of accounts, and a subsample of their lists, as a sampling design."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ...arrays import Bools, Floats, Ints
from ...errors import NotEnoughDataError
from ...inference.linearization import LinearizedEstimate
from ...inference.population_size import PopulationSize
from ...inference.weights import ReplicateWeights, UnitWeights
from ...results import Caveat
from ..base import Diagnostics, SamplingDesign
from .count_variance import estimate_count_variance
from .diagnostics import diagnose_sample
from .sample import ListSample, UniformSample
from .selection import compute_tie_fractions

REPLICATE_COUNT = 40


@dataclass(frozen=True, eq=False)
class UniformDesign(SamplingDesign):
    """`UniformDesign(sample)` weights by inverse probabilities, so totals are counts in the population.

    Windows are the primary sampling units. The variance comes from differences between adjacent ones
    (collapsed strata; Wolter 2007, section 2.5), summed in replicate groups with random signs. See
    `SamplingDesign` for the members.
    """

    sample: UniformSample
    uses_reciprocity: bool = True

    def __post_init__(self) -> None:
        if not len(self.sampled_nodes):
            raise NotEnoughDataError(
                f"The {self.sample.window_count:,} windows sampled so far contain no open account. "
                "Crawl further.",
                code="sample_too_small",
            )

    @property
    def node_count(self) -> int:
        return self.sample.account_count

    @cached_property
    def sampled_nodes(self) -> Ints:
        return np.sort(self.sample.accounts[self.sample.window < self.sample.window_count])

    @cached_property
    def degrees(self) -> Floats:
        degree, length = self.sample.degree, self.sample.tie_list_length
        if not np.isnan(degree[self.sampled_nodes]).any():
            return degree
        is_read = length == 0
        is_read[self.tie_lists.owner] = self.tie_lists.probability == 1
        # Degrees from a subsample of the lists would describe the accounts with long lists.
        if not is_read[self.sampled_nodes].all():
            return degree
        return np.where(np.isnan(degree) & (self._window >= 0), self._list_degrees, degree)

    @property
    def error_factors(self) -> Floats:
        return np.ones(REPLICATE_COUNT)

    @property
    def degrees_of_freedom(self) -> float:
        return min(max(self.sample.window_count // 2, 1), REPLICATE_COUNT)

    @cached_property
    def covariates(self) -> list[Floats]:
        return [np.log1p(np.nan_to_num(self.sample.tie_list_length)).astype(np.float32)]

    @property
    def subsamples_edges(self) -> bool:
        return True

    @property
    def stage(self) -> Ints:
        return np.array([self.sample.window_count, self.sample.second_pass_count])

    @property
    def known_fraction(self) -> float:
        return self.sample.window_count / self.sample.windows.total

    @property
    def is_census(self) -> bool:
        return self.known_fraction == 1

    @cached_property
    def tie_lists(self) -> ListSample:
        return self._select_lists(self.sample.ties)

    @cached_property
    def node_weights(self) -> UnitWeights:
        return self._create_weights(self.sampled_nodes[None], np.ones(self.node_count))

    @cached_property
    def edge_weights(self) -> UnitWeights:
        """A tie can be found from either endpoint, and counts mostly at the one with the shorter list.

        Its two fractions sum to 1 (the weight share method; Lavallée 2007). Hubs are rarely sampled, so
        this lowers the variance, and it covers the ties of those whose lists are never read.
        """
        lists = self.tie_lists
        return self._create_weights(
            lists.edges, self._compute_entry_probabilities(lists), self._tie_fractions
        )

    @cached_property
    def symmetric_edge_weights(self) -> UnitWeights | None:
        if self.is_census or not self.uses_reciprocity:
            return None
        return self.edge_weights.multiply(1 - self._tie_fractions)

    @cached_property
    def follow_weights(self) -> UnitWeights | None:
        if (follows := self.sample.follows) is None:
            return None
        lists = self._select_lists(follows)
        return self._create_weights(lists.edges, self._compute_entry_probabilities(lists))

    @cached_property
    def observed_edges(self) -> Ints:
        ties, follows = self.tie_lists.edges, self.follow_weights
        return np.hstack([ties, follows.units]) if follows else ties

    @cached_property
    def adjacency(self) -> csr_array[np.bool_]:
        """Follows and context supplement the ties, except in the rows of a sample with complete lists."""
        others = [each.context for each in (self.sample.ties, self.sample.follows) if each]
        if self._has_degrees:
            others = [pairs[:, self._window[pairs[0]] < 0] for pairs in others]
        elif self.follow_weights:
            others.append(self.follow_weights.units)
        source, target = np.hstack([self.tie_lists.edges, *others], dtype=np.int32)
        return csr_array((np.ones(len(source), dtype=bool), (source, target)), shape=(self.node_count,) * 2)

    def compute_source_weights(self) -> Floats:
        total = np.zeros(self.node_count)
        for weights, importance in ((self.edge_weights, 1.0), (self.follow_weights, 0.2)):
            if weights and weights.weight.any():
                total += np.bincount(
                    weights.units[0], importance * weights.weight / weights.weight.sum(), self.node_count
                )
        return total / np.maximum(np.bincount(self.observed_edges[0], minlength=self.node_count), 1)

    def compute_replicate_weights(self, nodes: Ints) -> ReplicateWeights:
        """Return paired jackknife weights. Each row sums to 1."""
        replicate, contrast = self._get_contrasts(nodes)
        weights = np.ones((1 + REPLICATE_COUNT, len(nodes)))
        weights[1 + replicate, np.arange(len(nodes))] -= contrast
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        scale = (1 - self.known_fraction) ** 0.5
        return ReplicateWeights(weights=weights, scale=scale, error_factors=self.error_factors)

    def restore_stage(self, stage: Ints, *, include_listed: bool) -> Self:
        if np.array_equal(stage, self.stage):
            return self
        window_count, second_pass_count = stage.tolist()
        return replace(
            self, sample=replace(self.sample, window_count=window_count, second_pass_count=second_pass_count)
        )

    def disable_pooling(self) -> Self:
        return replace(self, uses_reciprocity=False)

    def estimate_node_degrees(self) -> Floats:
        """Return the degrees, or else unbiased estimates that are 0 where the list was not selected."""
        return self.degrees if self._has_degrees else np.where(self._window >= 0, self._list_degrees, np.nan)

    def estimate_mean_degree(self, domain_mask: Bools) -> LinearizedEstimate:
        if self._has_degrees and not len(self.edge_weights.weight):
            return super().estimate_mean_degree(domain_mask)
        source, target = domain_mask[self.edge_weights.units]
        endpoints = self.edge_weights.estimate_total(np.add(source, target, dtype=float))
        return endpoints / self.estimate_node_total(1.0 * domain_mask)

    def estimate_population_size(self) -> tuple[PopulationSize | None, list[Caveat]]:
        sample, errors = self.sample, self.node_weights.estimate_total().errors
        counts = np.bincount(self._window[self.sampled_nodes], minlength=sample.window_count)
        relative_se = estimate_count_variance(sample.windows, counts) ** 0.5 / self.sample_size
        size = PopulationSize(
            value=self.sample_size * sample.windows.total / sample.window_count,
            minimum=self.sample_size,
            relative_se=relative_se,
            relative_errors=errors * relative_se / (np.linalg.norm(errors) or 1),
            degrees_of_freedom=self.degrees_of_freedom,
        )
        return size, []

    def diagnose(self, domain_mask: Bools, variables: Floats | None = None) -> Diagnostics:
        result = diagnose_sample(self.sample, self.tie_lists, self.edge_weights)
        details = super().diagnose(domain_mask).details | {"plain": not self.uses_reciprocity}
        return replace(result, details=details | result.details)

    def _create_weights(self, units: Ints, probability: Floats, factor: Floats | float = 1.0) -> UnitWeights:
        """Weight `units`, times `factor`. `probability` is by first node, given its window."""
        probability = np.where(probability > 0, probability * self.known_fraction, 1)
        replicate, contrast = self._get_contrasts(slice(None))
        replicate, weight, error_weight = (
            each[units[0]]
            for each in (replicate, 1 / probability, contrast * np.sqrt(1 - probability) / probability)
        )
        weight *= factor
        error_weight *= factor

        def compute_errors(indices: Ints | slice, values: Floats) -> Floats:
            errors = np.bincount(replicate[indices], values * error_weight[indices], REPLICATE_COUNT)
            return errors.astype(float, copy=False)

        return UnitWeights(
            units=units,
            weight=weight,
            replicate=replicate,
            exclusive_weight=error_weight,
            compute_errors=partial(compute_errors, slice(None)),
            compute_sparse_errors=compute_errors,
        )

    def _get_contrasts(self, nodes: Ints | slice) -> tuple[Ints, Floats]:
        replicate, contrast = self._contrasts
        return replicate[self._window[nodes]], contrast[self._window[nodes]]

    def _select_lists(self, lists: ListSample) -> ListSample:
        is_sampled = self._window >= 0
        return lists.select_stage(is_sampled, is_sampled & (self._window < self.sample.second_pass_count))

    def _compute_entry_probabilities(self, lists: ListSample) -> Floats:
        """Return by node the probability of each entry of its list, given its window."""
        probability = np.zeros(self.node_count)
        probability[lists.owner] = lists.probability * lists.selected_count / np.maximum(lists.length, 1)
        return probability

    @cached_property
    def _tie_fractions(self) -> Floats:
        return compute_tie_fractions(self.sample.tie_list_length, self.tie_lists.edges)

    @cached_property
    def _list_degrees(self) -> Floats:
        counts = np.bincount(self.tie_lists.edges[0], minlength=self.node_count)
        return counts / np.where(counts > 0, self._compute_entry_probabilities(self.tie_lists), 1)

    @property
    def _has_degrees(self) -> bool:
        return not np.isnan(self.degrees[self.sampled_nodes]).any()

    @cached_property
    def _window(self) -> Ints:
        """By node: the index of its window, or -1 if it is not sampled."""
        sample, window = self.sample, np.full(self.node_count, -1)
        window[sample.accounts] = np.where(sample.window < sample.window_count, sample.window, -1)
        return window

    @cached_property
    def _contrasts(self) -> tuple[Ints, Floats]:
        """By window: its replicate group, and its coefficient in the contrast within its stratum."""
        windows, count = self.sample.windows, self.sample.window_count
        rank = np.argsort(np.argsort(windows.compute_positions(np.arange(count))))
        stratum_count = max(count // 2, 1)
        stratum, contrast = np.minimum(rank // 2, stratum_count - 1), 1.0 - 2 * (rank % 2)
        if count % 2 and count > 1:
            is_last = stratum == stratum_count - 1
            contrast[is_last] = np.where(contrast[is_last] > 0, 1, -2) / 2**0.5
        # Without random signs, a trend along the frame would accumulate within each replicate group.
        signs = np.random.default_rng(windows.seed).choice([-1, 1], stratum_count)
        # A positive sign keeps the replicate weights of a stratum of three from being negative.
        signs[-1] = 1
        return stratum % REPLICATE_COUNT, contrast * signs[stratum]
