"""Count predicted classes, and invert a confusion matrix to correct them (Berry et al. 2018).

This assumes that classification errors are unrelated to degree and independent across an edge.
"""

from functools import partial

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..classification.quality import compute_label_weights, tabulate_confusion
from ..designs.base import SamplingDesign
from ..designs.ranking import Ranking
from ..errors import InputError, NotEnoughDataError
from ..inference.linearization import LinearizedEstimate
from ..labels.labels import Labels
from .quantities import Totals

MIN_LABELS_PER_GROUP = 5
MIN_SINGULAR_VALUE = 0.1
"""Below this the correction multiplies errors by more than ten."""


def count_predicted_classes(
    design: SamplingDesign, scores: Floats, domain_mask: Bools, ranking: Ranking, cutoffs: tuple[float, ...]
) -> Totals:
    """Return totals by the highest-scoring group, without correction."""
    groups = range(scores.shape[1])
    membership = (scores.argmax(axis=1) == np.array(groups)[:, None]) & domain_mask

    def count_nodes(values: Floats) -> LinearizedEstimate:
        return LinearizedEstimate.stack([design.estimate_node_total(values * each) for each in membership])

    def match_edges(g: int, h: int, source: Ints, target: Ints) -> Floats:
        forward: Floats = 1.0 * (membership[g][source] & membership[h][target])
        if g != h:
            forward = (forward + (membership[h][source] & membership[g][target])) / 2
        return forward

    edges = [
        LinearizedEstimate.stack([design.estimate_edge_total(partial(match_edges, g, h)) for h in groups])
        for g in groups
    ]
    top = {cutoff: count_nodes(ranking.compute_top_indicator(cutoff)) for cutoff in cutoffs}
    nodes = count_nodes(domain_mask * 1.0)
    return Totals(
        nodes,
        LinearizedEstimate.stack(edges),
        top,
        count_nodes(ranking.is_ranked) if ranking.warnings else nodes,
    )


def parse_confusion(confusion: Floats, groups: tuple[str, ...]) -> LinearizedEstimate:
    """Return rates from a matrix whose rows are the true groups. Counts have errors; rates are exact."""
    table = np.asarray(confusion, dtype=float)
    if table.shape != (len(groups),) * 2 or not (np.isfinite(table) & (table >= 0)).all():
        raise InputError(
            f"The confusion matrix must hold {len(groups)} by {len(groups)} counts or rates, "
            "with the true group in the rows and the predicted group in the columns.",
            code="invalid_confusion",
            parameter="confusion",
        )
    if (table == np.round(table)).all() and table.max() > 1:
        return _estimate_rates(table, table, table, groups)
    row_sums = table.sum(axis=1, keepdims=True)
    if not np.allclose(row_sums, 1, atol=0.02):
        raise InputError(
            "Each row of a confusion matrix of rates must sum to 1, because the rows are the true groups; "
            f"got {', '.join(f'{each:g}' for each in row_sums.ravel())}.",
            code="invalid_confusion",
            parameter="confusion",
        )
    return LinearizedEstimate.from_errors(table / row_sums, np.zeros((*table.shape, 0)))


def estimate_confusion(
    design: SamplingDesign, labels: Labels, scores: Floats, domain_mask: Bools
) -> LinearizedEstimate:
    """Return population confusion rates from the labels in `domain_mask`, which must all have scores."""
    nodes, weight = compute_label_weights(design, labels, domain_mask & (labels.codes < len(labels.groups)))
    counts, sums, squares = (
        tabulate_confusion(labels.codes[nodes], scores[nodes], weight**power) for power in range(3)
    )
    return _estimate_rates(counts, sums, squares, labels.groups)


def correct_totals(totals: Totals, confusion: LinearizedEstimate) -> Totals:
    """Solve m = C'p for nodes and T = C'SC for edges. The errors of C follow those of the design."""
    _check_invertible(confusion)
    inverse = np.linalg.inv(confusion.value).T

    def correct_nodes(observed: LinearizedEstimate) -> LinearizedEstimate:
        value = inverse @ observed.value
        confusion_errors = -np.einsum("tvr,t->vr", confusion.errors, value)
        return LinearizedEstimate.from_errors(
            value, inverse @ np.concatenate([observed.errors, confusion_errors], axis=-1)
        )

    edges = inverse @ totals.edges.value @ inverse.T
    endpoint_errors = -np.einsum("gv,tvr,th->ghr", inverse, confusion.errors, edges, optimize=True)
    design_errors = np.einsum("gv,vwr,hw->ghr", inverse, totals.edges.errors, inverse, optimize=True)
    errors = np.concatenate([design_errors, endpoint_errors + endpoint_errors.transpose(1, 0, 2)], axis=-1)
    top = {cutoff: correct_nodes(observed) for cutoff, observed in totals.top.items()}
    return Totals(
        correct_nodes(totals.nodes),
        LinearizedEstimate.from_errors(edges, errors),
        top,
        correct_nodes(totals.ranked),
    )


def _estimate_rates(
    counts: Floats, sums: Floats, squares: Floats, groups: tuple[str, ...]
) -> LinearizedEstimate:
    """Return row rates from the labels' counts, summed weights and summed squared weights."""
    label_counts = counts.sum(axis=1)
    if label_counts.min() < MIN_LABELS_PER_GROUP:
        raise NotEnoughDataError(
            f"The confusion matrix needs at least {MIN_LABELS_PER_GROUP} labels of each group, and "
            f"{groups[label_counts.argmin()]!r} has {label_counts.min():.0f}. "
            "Label more, or pass `confusion`.",
            code="too_few_labels",
        )
    count, row_sums = len(groups), sums.sum(axis=1, keepdims=True)
    rates, errors = sums / row_sums, np.zeros((count,) * 4)
    for row in range(count):
        errors[row, :, row] = (np.eye(count) - rates[row][:, None]) * np.sqrt(squares[row]) / row_sums[row]
    return LinearizedEstimate.from_errors(rates, errors.reshape(count, count, -1))


def _check_invertible(confusion: LinearizedEstimate) -> None:
    left, singular_values, right = np.linalg.svd(confusion.value)
    se = float(np.linalg.norm(np.einsum("t,tvr,v->r", left[:, -1], confusion.errors, right[-1])))
    if singular_values[-1] < max(MIN_SINGULAR_VALUE, 2 * se):
        raise NotEnoughDataError(
            "The classifier barely separates some groups, so its confusion matrix cannot be inverted "
            f'(singular value {singular_values[-1]:.2f}). Use `method="design"`, or improve the classifier.',
            code="singular_confusion",
        )
