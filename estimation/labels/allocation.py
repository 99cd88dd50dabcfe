"""How much each node's label is worth. This affects precision only: any positive rates are valid."""

import numpy as np
from scipy.sparse import coo_array

from ..arrays import Bools, Floats
from ..designs.base import SamplingDesign
from ..designs.ranking import Ranking
from .calibration import impute_missing_scores, predict_class_probabilities
from .inclusion import Inclusion
from .labels import MIN_LABELS, Labels

VARIANCE_OFFSET = 0.08
"""Added to a prediction's variance relative to the mean, because confident scores can be wrong."""
UNCALIBRATED_VARIANCE_OFFSET = 0.5
"""The same before there are labels to check the scores, which may come from a misleading codebook."""
PROBABILITY_OFFSET = 1e-3
MIN_CALIBRATION_GAIN = 2.0
"""In held-out log likelihood. Scores that fit about as well are used as they are: calibrating a classifier
on its own training labels leaves each label out twice, which inflates the weights of its errors."""
FOLLOW_IMPORTANCE = 0.3
"""Of directed follows, relative to ties."""
VISIBILITY_CUTOFF = 0.2


def predict_variances(
    design: SamplingDesign, scores: Floats | None, earlier: Labels, inclusion: Inclusion
) -> tuple[Floats, Floats]:
    """Return by group and node the predicted probability, and its error variance relative to the mean.

    A labelled node's prediction is held out, so its rate does not depend on its own label.
    """
    labelled, group_count = inclusion.accounts, len(earlier.groups) if scores is None else scores.shape[1]
    if len(labelled) >= MIN_LABELS and group_count:
        class_count = max(group_count, int(earlier.codes[labelled].max()) + 1)
        probability = predict_class_probabilities(design, scores, labelled, earlier.codes, class_count)
        if scores is not None:
            own = impute_missing_scores(scores, design.node_count, class_count)
            likelihoods = [each[earlier.codes[labelled], labelled] for each in (probability, own)]
            calibrated_fit, own_fit = np.log(np.maximum(likelihoods, PROBABILITY_OFFSET)).sum(axis=1)
            probability = probability if calibrated_fit > own_fit + MIN_CALIBRATION_GAIN else own
        offset = VARIANCE_OFFSET
    else:
        probability = impute_missing_scores(scores, design.node_count, group_count or 2)
        offset = UNCALIBRATED_VARIANCE_OFFSET
    probability = probability[: group_count or None].clip(PROBABILITY_OFFSET, 1 - PROBABILITY_OFFSET)
    variance = probability * (1 - probability)
    return probability, variance / variance[:, design.sampled_nodes].mean(axis=1, keepdims=True) + offset


def compute_importance(
    design: SamplingDesign,
    probability: Floats,
    variance: Floats,
    rank: Floats | None,
    domain_mask: Bools,
    quantity_importance: tuple[float, ...],
) -> Floats:
    """Return by node the probability, up to a factor, that minimizes the estimates' relative variances.

    That is Neyman's allocation: the root of the sum of squared influence times prediction variance.
    `quantity_importance` weights shares, ties and visibility.
    """
    node_count, edges = design.node_count, design.edge_weights

    def normalize_variance(influence: Floats, variance: Floats) -> Floats:
        deviation = np.abs(influence) * domain_mask * np.sqrt(variance)
        terms: Floats = (deviation / max(deviation.sum(), 1e-300)) ** 2
        return terms

    share, tie, visibility = np.square(quantity_importance)
    node_weight, mean_variance = design.node_weights.sum_by_node(node_count), variance.mean(axis=0)
    top = Ranking(design, rank, domain_mask).compute_top_indicator(VISIBILITY_CUTOFF)
    top_weight = design.weight_values(top, for_labels=True).sum_by_node(node_count)
    total = share * normalize_variance(node_weight, mean_variance)
    total += visibility * normalize_variance(top_weight, mean_variance)
    if follows := design.follow_weights:
        total += (
            tie * FOLLOW_IMPORTANCE**2 * normalize_variance(follows.sum_by_node(node_count), mean_variance)
        )
    if tie and len(edges.weight):
        matrix = coo_array((edges.weight / 2, tuple(edges.units)), shape=(node_count, node_count))
        transposed = matrix.T
        endpoint_weight, rarity = edges.sum_by_node(node_count), 1 / (probability @ node_weight)
        for member, member_variance, factor in zip(probability, variance, rarity / rarity.sum(), strict=True):
            # A label's influence on a group's tie share and in-group share, given its neighbours' scores.
            within = matrix @ member + transposed @ member
            ingroup_share = within @ member / max(endpoint_weight @ member, 1e-300)
            for influence in (within, within - ingroup_share / 2 * endpoint_weight):
                total += tie * factor / 2 * normalize_variance(influence, member_variance)
    importance: Floats = np.sqrt(total)
    # A node without weight now, such as one from a burn-in, may gain some as the sample grows.
    return np.maximum(importance, 1e-3 * max(float(importance.max()), 1e-9) / node_count)
