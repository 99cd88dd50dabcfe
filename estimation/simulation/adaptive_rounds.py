"""Simulated labelling in adaptive rounds, as on the labelling page."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import Floats, Ints
from ..designs.base import SamplingDesign
from ..groups.planning import compute_current_margin
from ..labels.labels import UNLABELLED, Labels
from ..labels.rounds import ROUND_LEAD, compute_round_size
from ..labels.sampling import draw_labels


def simulate_rounds(
    design: SamplingDesign,
    groups: tuple[str, ...],
    answers: Ints,
    compute_scores: Callable[[Labels], Floats | None],
    *,
    count: int,
    margin: float | None = None,
    target: str = "all",
    seed: int = 0,
) -> tuple[Labels, Floats | None]:
    """Label up to `count` nodes with their `answers`, and return the labels with their final scores.

    Each round is drawn while ROUND_LEAD accounts of the last are unanswered.
    """
    labels, pending = Labels(groups, np.full(design.node_count, UNLABELLED)), list[int]()
    while True:
        answered_count = int(np.count_nonzero(labels.codes >= 0))
        is_complete = answered_count + len(pending) >= count
        scores = None if is_complete and pending else compute_scores(labels)
        current = compute_current_margin(design, labels, scores) if margin and not is_complete else None
        size = compute_round_size(
            answered_count, len(pending), count=count, margin=current, target_margin=margin
        )
        if size and answered_count + len(pending) < len(design.frame_nodes):
            draw = draw_labels(
                design,
                size,
                earlier=labels,
                pending=pending,
                planned_count=count,
                scores=scores,
                target=target,
                seed=seed,
            )
            labels, queue = replace(labels, draws=(*labels.draws, draw)), pending + draw.queue.tolist()
            answered, pending = queue[:-ROUND_LEAD], queue[-ROUND_LEAD:]
        elif pending:
            answered, pending = pending, []
        else:
            return labels, scores
        labels.codes[answered] = answers[answered]
