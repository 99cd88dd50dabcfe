"""The default method: predictions for every node, corrected by a probability sample of labels."""

from collections.abc import Collection
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from ..arrays import Bools, Floats
from ..designs.base import SamplingDesign
from ..designs.ranking import Ranking
from ..graphs.edge_keys import encode_edge_keys
from ..inference.intervals import MAX_RARE_SHARE
from ..inference.linearization import LinearizedEstimate
from ..labels.calibration import predict_class_probabilities
from ..labels.frames import add_census_round, check_label_count, select_label_frame
from ..labels.inclusion import Inclusion
from ..labels.labels import CANNOT_TELL, Labels
from ..labels.link_tracing import LinkSample
from ..labels.outcomes import estimate_outcomes
from ..results import Estimate
from .correction import LabelCorrection
from .quantities import Totals

MIN_EDGES = 30
"""By the rule of three, none in 30 bounds a proportion below 10%."""
MIN_TRACED_EDGES = 5
"""With fewer, the bound on an in-group share exceeds 50%."""
MIN_VALUES = {"ingroup_share": 0.0, "homophily": -1.0}
CELL_QUANTITIES = ("tie_share", "follow_share")
PAIR_QUANTITIES = (*CELL_QUANTITIES, "ingroup_share", "homophily")
"""These depend on the groups of both endpoints of an edge."""
EDGE_QUANTITIES = (*PAIR_QUANTITIES, "follows_given", "follows_received")


class DifferenceEstimator:
    """Estimates totals by class: the groups, then "cannot tell" if any label has that value.

    Attributes:
        design: The current sample, with the same kind of frame as the labels.
        frame: The sample as it was at the draw; `design` itself if it has not grown.
        label_counts: By class, the drawn labels in the domain.
        outcomes: The class indicators of `inclusion.accounts`, corrected for the labellers' errors.

    Raises:
        NotEnoughDataError: The labels are too few, or do not represent the domain.
    """

    is_conditional = False
    """Whether labels define the domain too, so that a total over all classes needs the correction."""
    _traced_groups: Collection[str] = ()

    def __init__(
        self,
        design: SamplingDesign,
        labels: Labels,
        scores: Floats | None,
        *,
        domain: Bools | None = None,
        plain: bool = False,
        with_edges: bool = True,
    ) -> None:
        self.labels, codes = add_census_round(design, labels, domain), labels.codes
        self.domain_mask = np.ones(design.node_count, dtype=bool) if domain is None else domain
        current = design.disable_pooling() if plain else design.select_frame(domain)
        self.inclusion = Inclusion(current, self.labels)
        check_label_count(design, labels, self.inclusion, self.domain_mask)
        labelled, links = self.inclusion.accounts, LinkSample(self.inclusion, self.labels)
        answered, self._traced_groups = np.append(labelled, links.nodes), links.groups
        class_count = max(len(labels.groups), int(codes[answered].max()) + 1)
        self.label_counts = np.bincount(codes[labelled[self.domain_mask[labelled]]], minlength=class_count)
        self.design = self.frame = select_label_frame(current, self.inclusion, self.domain_mask)
        self.predict = predict = partial(
            predict_class_probabilities, current, scores, labelled, codes, class_count
        )
        self.predicted = stable_predicted = predict()
        if self.frame.stage.sum() < current.stage.sum():
            self.design = current.select_frame(domain, include_listed=self.frame.includes_listed)
            stable_predicted = predict(use_neighbours=False)
        outcomes = estimate_outcomes(labels, answered, self.predicted)
        self.outcomes = outcomes.select_columns(slice(len(labelled)))
        self._create_correction = partial(
            LabelCorrection,
            self.design,
            self.frame,
            self.inclusion,
            self.outcomes,
            self.predicted,
            stable_predicted,
            self.domain_mask,
            with_edges=with_edges,
            traced=(links, outcomes.select_columns(slice(len(labelled), None))),
        )
        self.correction = self._create_correction()

    def switch_to_follows(self) -> Self:
        """Return an estimator with the same predictions whose edges are the design's `follow_weights`."""
        switched = copy(self)
        for name, member in vars(DifferenceEstimator).items():
            if isinstance(member, cached_property):
                vars(switched).pop(name, None)
        switched.correction = self._create_correction(directed=True)
        return switched

    @cached_property
    def covers_edges(self) -> bool:
        """Whether a draw could have selected every endpoint of the edges in the domain."""
        edges = self.correction.frame_edges.units
        uncovered = (self.inclusion.hazard == 0)[edges].any(axis=0)
        return not self.domain_mask[edges[:, uncovered]].all(axis=0).any()

    @cached_property
    def node_totals(self) -> LinearizedEstimate:
        """By class: the weight of its nodes in the domain."""
        return self.correction.estimate_node_totals(self.domain_mask * 1.0)

    @cached_property
    def groups_lacking_edges(self) -> tuple[str, ...]:
        """Groups with no labelled edge between two members, and too few others to show that none exists.

        In a domain with under MIN_EDGES known edges, that is every group.
        """
        counts, edges = self._pair_counts, self.correction.frame_edges.units
        lacking = (counts.diagonal() < 1) & (counts.sum(axis=1) < MIN_EDGES)
        if not self.domain_mask.all():
            lacking |= (
                len(np.unique(encode_edge_keys(edges[:, self.domain_mask[edges].all(axis=0)].T))) < MIN_EDGES
            )
        lacking &= (self.label_counts > 0) & (not self.correction.is_exact)
        return tuple(group for group, lacks in zip(self.labels.groups, lacking, strict=False) if lacks)

    def estimate_totals(self, ranking: Ranking, cutoffs: tuple[float, ...]) -> Totals:
        """Return totals for the groups alone, so that shares exclude "cannot tell"."""
        groups = slice(len(self.labels.groups))
        top = {cutoff: self._estimate_top_totals(ranking, cutoff)[groups] for cutoff in cutoffs}
        ranked = (
            self.correction.estimate_node_totals(ranking.is_ranked) if ranking.warnings else self.node_totals
        )
        edges = self.correction.estimate_edge_totals()[groups, groups]
        nodes = self.node_totals[groups]
        variances = {
            group: self._predict_ingroup_variance(group, edges.value[group, group], endpoint_total)
            for group, endpoint_total in enumerate(edges.value.sum(axis=1))
            if nodes.value[group] < MAX_RARE_SHARE * nodes.value.sum() and endpoint_total > 0
        }
        return Totals(nodes, edges, top, ranked[groups], variances)

    def estimate_domain_total(self, values: Floats) -> LinearizedEstimate:
        """Return the total of `values`, which are 0 outside `domain_mask`, over all classes."""
        if self.is_conditional:
            return self.correction.estimate_node_totals(values).sum()
        return self.correction.estimate_overall_total(values)

    def withhold_unsupported(self, estimate: Estimate, level: float = 0.95) -> Estimate:
        """Return `estimate` without whatever the labels cannot support."""
        withheld = replace(estimate.without_interval(), value=None)
        groups = [group for group in (estimate.group, estimate.other) if group is not None]
        indices = [self.labels.groups.index(group) for group in groups]
        if not self.label_counts[indices].all() or np.count_nonzero(self.label_counts) < 2:
            return withheld
        if not estimate.quantity.startswith(EDGE_QUANTITIES):
            return estimate
        if not self.covers_edges:
            return withheld
        if not estimate.quantity.startswith(PAIR_QUANTITIES):
            return estimate
        lacking = [group in self.groups_lacking_edges for group in groups]
        if estimate.quantity in MIN_VALUES and all(lacking) and self._can_bound_ingroup_share(indices[0]):
            # The exact binomial limit bounds the in-group share, and so homophily, which is smaller.
            bound = 1 - ((1 - level) / 2) ** (1 / self._pair_counts[indices[0]].sum())
            return replace(withheld, low=MIN_VALUES[estimate.quantity], high=max(estimate.high or 0, bound))
        if estimate.quantity not in CELL_QUANTITIES or all(lacking):
            # Without a labelled pair the correction has only its negative terms, so the value is biased.
            return withheld if any(lacking) else estimate
        # Until a labelled edge joins two groups, their tie share may be 0.
        is_unobserved = indices[0] != indices[1] and not self._pair_counts[*indices]
        return replace(estimate, low=0.0) if is_unobserved and estimate.low else estimate

    def _can_bound_ingroup_share(self, index: int) -> bool:
        """Return whether a group's ties were traced, and none of several labelled ones joins two members."""
        counts, is_traced = self._pair_counts[index], self.labels.groups[index] in self._traced_groups
        return is_traced and not counts[index] and counts.sum() >= MIN_TRACED_EDGES

    @cached_property
    def _pair_counts(self) -> Floats:
        codes, edges, class_count = self.labels.codes, self.correction.labelled_edges, len(self.label_counts)
        effective = edges.count_effective_pairs(codes[self.inclusion.accounts], class_count)
        # A traced group's pairs have far less than the typical weight, so each counts in full.
        is_traced = np.isin([*self.labels.groups, CANNOT_TELL][:class_count], list(self._traced_groups))
        return np.where(is_traced | is_traced[:, None], edges.count_pairs(codes, class_count), effective)

    def _predict_ingroup_variance(self, group: int, within_total: float, endpoint_total: float) -> float:
        """Return the label variance of an in-group share if each class were drawn from its prediction.

        The members that the predictions miss have few ties to other members. A draw without any of them
        overestimates the in-group share, and underestimates its variance.
        """
        edges, probability = self.correction.frame_edges, self.inclusion.probability
        member = self.predicted[group] * self.domain_mask
        ingroup_share = min(max(within_total / endpoint_total, 0), 1)
        effect = (member - ingroup_share / 2) * self.domain_mask
        influence = sum(
            np.bincount(nodes, edges.weight * effect[neighbours], len(member))
            for nodes, neighbours in (edges.units, edges.units[::-1])
        )
        terms = member * (1 - member) * (1 - probability) * (influence / endpoint_total) ** 2
        return float((terms[probability > 0] / probability[probability > 0]).sum())

    def _estimate_top_totals(self, ranking: Ranking, cutoff: float) -> LinearizedEstimate:
        top, weights = ranking.compute_top_indicator(cutoff), self.design.sampled_node_weights
        nodes = weights.units[0]
        # The quantile is estimated too. Its error admits or excludes nodes like those in a band around it.
        upper, lower = (ranking.compute_top_indicator(cutoff * each, nodes) for each in (1.25, 0.75))
        band = np.flatnonzero(upper != lower)
        band_shares = self.predicted.take(nodes[band], axis=1) @ ((upper - lower) * weights.weight)[band]
        band_shares /= max(band_shares.sum(), 1e-300)
        excess = self.estimate_domain_total(top - cutoff * ranking.is_ranked)
        return self.correction.estimate_node_totals(top) - LinearizedEstimate(
            np.outer(band_shares, excess.terms)
        )
