"""Totals by class: predictions for every node, plus inverse-probability weighted residuals of the labels.

The result is unbiased whatever the predictions are; better ones only lower its variance.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..designs.base import SamplingDesign
from ..inference.intervals import IntervalEstimator
from ..inference.linearization import LinearizedEstimate
from ..inference.variance import VarianceEstimator
from ..inference.weights import UnitWeights
from ..labels.inclusion import LabelSample
from ..labels.link_tracing import LinkSample
from ..labels.outcomes import Outcomes
from .labelled_edges import LabelledEdges, locate_endpoints
from .reciprocity import apply_reciprocity, compute_cell_controls

SIGN_PATTERN_COUNT = 4
"""Label errors with flipped signs are pure noise. This many orthogonal patterns measure it."""
_NO_EDGES = UnitWeights(
    units=np.empty((2, 0), dtype=np.int64),
    weight=np.empty(0),
    replicate=np.empty(0, dtype=np.int64),
    exclusive_weight=np.empty(0),
    compute_errors=np.positive,
)


class NodeResiduals(NamedTuple):
    """The labels' terms in a total over nodes. The last axis of every array is aligned with `nodes`."""

    nodes: Ints
    cluster: Ints
    correction: Floats
    """By class: the inverse-probability weighted residual."""
    influence: Floats
    """By class: `correction` times the finite population factor."""


class LabelCorrection:
    """Corrected totals, on the scale of the design's weights.

    The labels correct `predicted`, of shape (class_count, node_count), over `frame`: the design as it
    was at the draw. If the sample has grown since, `stable_predicted`, which must not depend on what the
    sample observed, carries the result over to `design`. With `directed`, the edges are the follows.
    `node_residuals` replaces the residuals of `outcomes` in totals over nodes, and may include more nodes.
    `traced` adds the pairs of a `LinkSample`, with the outcomes of its nodes, to totals over edges.
    `with_edges=False` saves weighting the edges, where only totals over nodes are needed.

    A total's errors are the design's; one for each label cluster; each cluster's part in each replicate
    group's error; the label noise in the replicate groups' covariances; one for each labelled pair; and
    those of the labellers' error rates.

    Attributes:
        membership: `predicted`, with each labelled node's column replaced by its label.
        is_exact: The whole population was observed and labelled.
    """

    def __init__(
        self,
        design: SamplingDesign,
        frame: SamplingDesign,
        inclusion: LabelSample,
        outcomes: Outcomes,
        predicted: Floats,
        stable_predicted: Floats,
        domain_mask: Bools,
        *,
        directed: bool = False,
        with_edges: bool = True,
        node_residuals: NodeResiduals | None = None,
        traced: tuple[LinkSample, Outcomes] | None = None,
    ) -> None:
        self._directed = directed
        self.frame_edges, self._current_edges = (
            ((directed and each.follow_weights) or each.edge_weights) if with_edges else _NO_EDGES
            for each in (frame, design)
        )
        self._design, self._frame, self._domain_mask = design, frame, domain_mask
        self._predicted, self._stable_predicted = predicted, stable_predicted
        self._inclusion = inclusion
        self._labelled = labelled = inclusion.accounts
        self._label_index = np.full(len(domain_mask), -1, dtype=np.int32)
        self._label_index[labelled] = np.arange(len(labelled))
        self._residual = outcomes.values - predicted[:, labelled]
        self._outcome_errors = outcomes.errors
        self.membership = predicted.copy()
        self.membership[:, labelled] = outcomes.values.clip(0, 1)
        self._probability, self._cluster = inclusion.probability[labelled], inclusion.cluster
        # The finite population correction does not apply to the labellers' noise.
        self.noise_fraction = min(
            outcomes.estimate_noise_variance() / max((self._residual**2).sum(), 1e-12), 1
        )
        self._variance_fraction = 1 - self._probability * (1 - self.noise_fraction)
        correction = self._residual / self._probability
        self.node_residuals = node_residuals or NodeResiduals(
            labelled, self._cluster, correction, correction * np.sqrt(self._variance_fraction)
        )
        self._residual_index = np.full(len(domain_mask), -1, dtype=np.int32)
        self._residual_index[self.node_residuals.nodes] = np.arange(len(self.node_residuals.nodes))
        self._unit_cache: tuple[Ints, Ints, Ints] | None = None
        self._cluster_count = int(self.node_residuals.cluster.max()) + 1
        self.is_exact = frame.is_census and not self._variance_fraction.any()
        links, traced_outcomes = traced or (None, outcomes.select_columns(slice(0)))
        self._traced_residual = traced_outcomes.values - predicted[:, links.nodes if links else []]
        self._traced_errors = traced_outcomes.errors
        self.labelled_edges = edges = LabelledEdges(
            self.frame_edges, inclusion, self._label_index, domain_mask, links
        )

        factors, replicate_count = design.error_factors, design.replicate_count
        sample = factors if frame is design else np.outer([1, 1, -1], factors).ravel()
        clusters, cells = np.ones(self._cluster_count), np.ones(self._cluster_count * replicate_count)
        noise = np.tile(factors[replicate_count:], SIGN_PATTERN_COUNT) / SIGN_PATTERN_COUNT
        pairs = edges.overcount * edges.exclusive_fraction**2
        rates = np.ones(len(outcomes.errors))
        self._variance_estimator = VarianceEstimator(
            design_factors=np.concatenate([sample, 0 * clusters, -cells, -noise, pairs, 0 * rates]),
            label_factors=np.concatenate(
                [0 * sample, clusters, 0 * cells, 0 * noise, -edges.overcount, rates]
            ),
            covariance_terms=slice(replicate_count, len(factors)),
            symmetric_count=len(rates),
        )

    def estimate_node_totals(self, values: Floats, classes: slice = slice(None)) -> LinearizedEstimate:
        """Return by class the total of `values`, which are by node and may be NaN for listed nodes."""
        weights = self._weight_values(values)
        return LinearizedEstimate.stack(
            [
                self._estimate_node_total(*weights, partial(_select_class, index))
                for index in range(len(self._predicted))[classes]
            ]
        )

    def estimate_combined_total(self, values: Floats) -> LinearizedEstimate:
        """Return the domain's total of a variable that is `values[k, u]` if node u is in class k."""
        values = np.where(self._domain_mask, values, 0.0)
        return self._estimate_node_total(
            *self._weight_values(self._domain_mask * 1.0),
            lambda indicators, nodes: np.einsum("...kn,kn->...n", indicators, values[:, nodes]),
        )

    def compute_class_weights(self, values: Floats) -> Floats:
        """Return by class and node the terms of `estimate_node_totals`. They can be negative."""
        frame, current = (each.sum_by_node(len(values)) for each in self._weight_values(values))
        weights = frame * self._predicted + (current - frame) * self._stable_predicted
        nodes = self.node_residuals.nodes
        weights[:, nodes] += frame[nodes] * self.node_residuals.correction
        return weights

    def compute_indicators(self) -> Floats:
        """Return by class and node the prediction plus the weighted residual, for the frame's weights."""
        indicators = self._predicted.astype(float)
        indicators[:, self.node_residuals.nodes] += self.node_residuals.correction
        return indicators

    def estimate_edge_totals(self) -> LinearizedEstimate:
        """Return by class and class the total of the edges within the domain: symmetric unless directed."""
        classes, estimate_cell = range(len(self._predicted)), cache(self._estimate_edge_total)
        order = tuple if self._directed else sorted
        totals = LinearizedEstimate.stack(
            [LinearizedEstimate.stack([estimate_cell(*order((g, h))) for h in classes]) for g in classes]
        )
        return totals if self._directed else self._apply_reciprocity(totals)

    def estimate_overall_total(self, values: Floats) -> LinearizedEstimate:
        """Return the total of `values` over all classes, which needs no labels, with aligned errors."""
        total = self._design.weight_values(values, for_labels=True).estimate_total()
        return self._pad_errors(total.terms, np.empty(0))

    def create_interval_estimator(self, level: float) -> IntervalEstimator:
        return replace(self._interval_estimator, level=level)

    @cached_property
    def _interval_estimator(self) -> IntervalEstimator:
        weight = self._frame.node_weights.sum_by_node(len(self._label_index)) * self._domain_mask
        weight = weight[self._labelled] * self.membership[:, self._labelled].any(axis=0) / self._probability
        weight /= max(weight.sum(), 1e-300)
        return replace(
            self._design.create_interval_estimator("design", 0.95, variables=self.membership),
            variance_estimator=self._variance_estimator,
            label_weight=float(weight**2 @ (1 - self._probability)),
            observation_count=len(self._labelled),
            is_exact=self.is_exact,
        )

    def _weight_values(self, values: Floats) -> tuple[UnitWeights, UnitWeights]:
        """Return the weights of the frame and of the current sample, times `values`."""
        frame = self._frame.weight_values(values, for_labels=True)
        is_current = self._frame is self._design
        return frame, frame if is_current else self._design.weight_values(values, for_labels=True)

    def _estimate_node_total(
        self, frame: UnitWeights, current: UnitWeights, combine: Callable[[Floats, Ints | slice], Floats]
    ) -> LinearizedEstimate:
        """`combine(indicators, nodes)` reduces the class axis of the nodes' indicators, to a new array.

        The value of an edge is that of its first endpoint minus that of its second.
        """
        residuals = self.node_residuals

        def predict_values(predicted: Floats, selected: Ints) -> Floats:
            by_node = combine(predicted, slice(None))
            values: Floats = by_node[selected[0]]
            if len(selected) == 2:
                values -= by_node[selected[1]]
            return values

        side, units = self._index_units(frame.units)
        nodes, sign = frame.units[side, units], 1 - 2 * side
        column = self._residual_index[nodes]
        terms = self._correct_total(
            frame, current, predict_values, units, sign * combine(residuals.correction[:, column], nodes)
        )
        influence = sign * combine(residuals.influence[:, column], nodes)
        label_errors = self._compute_label_errors(frame, units, residuals.cluster[column], influence)
        is_labelled = self._label_index[nodes] >= 0
        nodes, weight = nodes[is_labelled], (sign * frame.weight[units])[is_labelled]
        label = self._label_index[nodes]
        rate_errors = combine(self._outcome_errors[..., label], nodes) @ (weight / self._probability[label])
        return self._pad_errors(np.append(terms, label_errors), rate_errors)

    def _index_units(self, units: Ints) -> tuple[Ints, Ints]:
        """Return the row and the column of each entry of `units` that has a residual, cached."""
        if self._unit_cache is None or self._unit_cache[0] is not units:
            self._unit_cache = units, *locate_endpoints(units, self._residual_index >= 0)
        return self._unit_cache[1:]

    def _apply_reciprocity(self, totals: LinearizedEstimate) -> LinearizedEstimate:
        frame, current = self._frame.symmetric_edge_weights, self._design.symmetric_edge_weights
        if not (frame and current):
            return totals
        edges = self.frame_edges
        if not self._domain_mask.all():
            edges, frame, current = (
                each.multiply(self._domain_mask[each.units].all(axis=0) * 1.0)
                for each in (edges, frame, current)
            )
        estimate = partial(self._estimate_node_total, frame, current)
        imbalances = LinearizedEstimate.stack(
            [estimate(partial(_select_class, index)) for index in range(len(self._predicted))]
        )
        inputs = self._predicted, self._inclusion.probability
        controls = self._frame.compute_cached(
            "reciprocity", [*inputs, self._domain_mask], partial(compute_cell_controls, edges, frame, *inputs)
        )
        return apply_reciprocity(totals, imbalances, controls)

    def _estimate_edge_total(self, g: int, h: int) -> LinearizedEstimate:
        """Sum q_u q_v + e_u q_v + q_u e_v + r_u r_v / pi_uv, with residuals r and e = r / pi."""
        frame, rows = self.frame_edges, self.labelled_edges
        # By row: the fraction of the edge that counts as leading from the labelled endpoint.
        outward = 1.0 - rows.side if self._directed else np.full(len(rows.side), 0.5)
        q_g, q_h = self._predicted[:, rows.neighbour][[g, h]] * self._domain_mask[rows.neighbour]
        r_g, r_h = self._residual[g], self._residual[h]
        correction = outward * r_g[rows.label] * q_h + (1 - outward) * r_h[rows.label] * q_g
        correction /= self._probability[rows.label]
        first, second, forward = rows.first_label, rows.second_label, outward[rows.pair_rows]
        pair = forward * r_g[first] * r_h[second] + (1 - forward) * r_h[first] * r_g[second]
        pair /= rows.joint_probability
        t_g, t_h = self._traced_residual[[g, h]][:, rows.traced_label] / rows.traced_probability
        seed, forward = rows.label[rows.traced_rows], outward[rows.traced_rows]
        correction[rows.traced_rows] += forward * r_g[seed] * t_h + (1 - forward) * r_h[seed] * t_g
        influence = correction.copy()
        correction[rows.pair_rows] += pair / 2
        influence[rows.pair_rows] += np.where(rows.same_cluster, pair / 2, pair)
        predict = partial(self._predict_edges, g, h)
        terms = self._correct_total(frame, self._current_edges, predict, rows.unit, correction)
        influence *= np.sqrt(self._variance_fraction[rows.label])
        label_errors = self._compute_label_errors(frame, rows.unit, self._cluster[rows.label], influence)
        rate_errors = self._compute_rate_errors(g, h, outward, q_h) + self._compute_rate_errors(
            h, g, 1 - outward, q_g
        )
        pair_errors = rows.sum_by_pair(pair * rows.weight)
        return LinearizedEstimate(np.concatenate([terms, label_errors, pair_errors, rate_errors]))

    def _compute_rate_errors(self, g: int, h: int, fraction: Floats, neighbour_predicted: Floats) -> Floats:
        """Return the errors that the outcomes of class `g` pass to edges whose other endpoint is in `h`."""
        rows = self.labelled_edges
        derivative = neighbour_predicted / self._probability[rows.label]
        derivative[rows.pair_rows] += self._residual[h, rows.second_label] / rows.joint_probability
        traced, weight = rows.traced_rows, self.frame_edges.weight[rows.unit]
        derivative[traced] += self._traced_residual[h, rows.traced_label] / rows.traced_probability
        by_label = np.bincount(rows.label, derivative * fraction * weight, len(self._labelled))
        by_traced = ((1 - fraction) * weight)[traced] * self._residual[h, rows.label[traced]]
        errors: Floats = self._outcome_errors[:, g] @ by_label
        errors += self._traced_errors[:, g, rows.traced_label] @ (by_traced / rows.traced_probability)
        return errors

    def _correct_total(
        self,
        frame: UnitWeights,
        current: UnitWeights,
        predict: Callable[[Floats, Ints], Floats],
        units: Ints,
        correction: Floats,
    ) -> Floats:
        """Return the value, followed by the design's errors."""
        corrected = predict(self._predicted, frame.units)
        np.add.at(corrected, units, correction)
        if self._frame is self._design:
            return frame.estimate_total(corrected).terms
        stable = predict(self._stable_predicted, frame.units)
        total = current.estimate_total(predict(self._stable_predicted, current.units))
        value = total.value + frame.weight @ (corrected - stable)
        # The frame is a part of the current sample, so they share that part of the predictions' error.
        shared = min(1.0, self._frame.sample_size / self._design.sample_size) * stable
        errors = total.errors, frame.compute_errors(corrected - stable + shared), frame.compute_errors(shared)
        return np.concatenate([[value], *errors])

    def _predict_edges(self, g: int, h: int, predicted: Floats, edges: Ints) -> Floats:
        (source, target), q_g, q_h = edges, predicted[g], predicted[h]
        if not self._domain_mask.all():
            q_g, q_h = q_g * self._domain_mask, q_h * self._domain_mask
        if g == h or self._directed:
            return np.asarray(q_g[source] * q_h[target], dtype=float)
        return np.asarray((q_g[source] * q_h[target] + q_h[source] * q_g[target]) / 2, dtype=float)

    def _compute_label_errors(
        self, frame: UnitWeights, units: Ints, cluster: Ints, influence: Floats
    ) -> Floats:
        """Return each cluster's error, then the parts of it that the design's errors already contain."""
        replicate_count = self._design.replicate_count
        replicate = frame.replicate[units]
        exclusive = np.where(
            (replicate >= 0) & (replicate < replicate_count), frame.exclusive_weight[units], 0
        )
        cell = cluster * replicate_count + np.clip(replicate, 0, replicate_count - 1)
        errors: list[Floats] = [
            np.bincount(cluster, influence * frame.weight[units], self._cluster_count),
            np.bincount(cell, influence * exclusive, self._cluster_count * replicate_count),
        ]
        for bit in range(SIGN_PATTERN_COUNT):
            noise = np.where(cluster >> bit & 1, influence, -influence)
            errors.append(frame.compute_errors_at(units, noise)[replicate_count:])
        return np.concatenate(errors)

    def _pad_errors(self, terms: Floats, rate_errors: Floats) -> LinearizedEstimate:
        padding = np.zeros(1 + len(self._variance_estimator.design_factors) - len(terms) - len(rate_errors))
        return LinearizedEstimate(np.concatenate([terms, padding, rate_errors]))


def _select_class(class_index: int, indicators: Floats, nodes: Ints | slice) -> Floats:
    return indicators[..., class_index, :].astype(float)
