"""Classifier quality, measured on labels that it was not trained on."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..designs.base import SamplingDesign
from ..errors import NotEnoughDataError
from ..labels.inclusion import Inclusion
from ..labels.labels import Labels

CALIBRATION_BINS = 10


@dataclass(frozen=True, kw_only=True)
class CalibrationBin:
    """The labelled accounts whose score for a group falls in one bin."""

    group: str
    score: float
    observed: float
    """The weighted share of them that belong to the group."""
    labels: int


@dataclass(frozen=True, kw_only=True)
class ClassifierQuality:
    """Rates are weighted to represent the population. A rate with no labels in its denominator is None."""

    groups: tuple[str, ...]
    counts: tuple[tuple[int, ...], ...]
    """Label counts, with the true group in the rows and the predicted group in the columns."""
    confusion: tuple[tuple[float | None, ...], ...]
    """The same as rates. Each row sums to 1."""
    recall: tuple[float | None, ...]
    precision: tuple[float | None, ...]
    accuracy: float
    calibration: tuple[CalibrationBin, ...]


def evaluate_classifier(design: SamplingDesign, labels: Labels, scores: Floats) -> ClassifierQuality:
    """Evaluate out-of-fold `scores`, of shape (node_count, group_count).

    Raises:
        NotEnoughDataError: No account has both a label and a score.
    """
    group_count = len(labels.groups)
    nodes, weight = compute_label_weights(
        design, labels, ~np.isnan(scores[:, 0]) & (labels.codes < group_count)
    )
    if not len(nodes):
        raise NotEnoughDataError(
            "No account has both a label and a score. Label some, then run `Study.classify()`.",
            code="no_scored_labels",
        )
    truth, scores = labels.codes[nodes], scores[nodes]
    counts, table = (tabulate_confusion(truth, scores, each) for each in (np.ones(len(nodes)), weight))
    confusion = tuple(tuple(_compute_rate(cell, row.sum()) for cell in row) for row in table)
    bins = []
    for index, group in enumerate(labels.groups):
        bin_index = np.minimum(scores[:, index] * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
        for rows in (bin_index == each for each in np.unique(bin_index)):
            score, observed = np.average(
                [scores[rows, index], truth[rows] == index], axis=1, weights=weight[rows]
            )
            bins.append(
                CalibrationBin(
                    group=group, score=float(score), observed=float(observed), labels=int(rows.sum())
                )
            )
    return ClassifierQuality(
        groups=labels.groups,
        counts=tuple(map(tuple, counts.astype(int).tolist())),
        confusion=confusion,
        recall=tuple(confusion[index][index] for index in range(group_count)),
        precision=tuple(map(_compute_rate, table.diagonal(), table.sum(axis=0), strict=True)),
        accuracy=float(np.trace(table) / table.sum()),
        calibration=tuple(bins),
    )


def tabulate_confusion(truth: Ints, scores: Floats, weight: Floats) -> Floats:
    """Sum `weight` by true group (rows) and highest-scoring group (columns)."""
    count = scores.shape[1]
    return (
        np.bincount(truth * count + scores.argmax(axis=1), weight, count**2)
        .reshape(count, count)
        .astype(float)
    )


def compute_label_weights(design: SamplingDesign, labels: Labels, usable: Bools) -> tuple[Ints, Floats]:
    """Return the `usable` labelled nodes and their population weights.

    Labels that were not drawn are used, with equal weights, only if there are no others.
    """
    inclusion = Inclusion(design, labels)
    nodes = inclusion.accounts[usable[inclusion.accounts]]
    if not len(nodes):
        nodes = np.flatnonzero(usable & (labels.codes >= 0))
        return nodes, np.ones(len(nodes))
    draw, _ = max(inclusion.rounds, key=lambda each: each[1])
    frame = design.restore_stage(draw.steps, include_listed=draw.listed)
    weight = frame.node_weights.sum_by_node(design.node_count)[nodes]
    return nodes[weight > 0], (weight / inclusion.probability[nodes])[weight > 0]


def _compute_rate(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None
