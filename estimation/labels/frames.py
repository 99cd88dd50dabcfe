"""The label frame: the sample as it was at the draw that the labels represent."""

from dataclasses import replace

import numpy as np

from ..arrays import Bools
from ..designs.base import SamplingDesign
from ..errors import NotEnoughDataError
from .inclusion import Inclusion
from .labels import MAX_UNREPRESENTED_FRACTION, MIN_LABELS, UNLABELLED, Draw, Labels, has_outgrown_labels


def add_census_round(design: SamplingDesign, labels: Labels, domain: Bools | None) -> Labels:
    """Add a round with inclusion probability 1 if every sampled node is labelled; else return `labels`."""
    domain_mask = np.ones(design.node_count, dtype=bool) if domain is None else domain
    is_unlabelled = (labels.codes == UNLABELLED) & domain_mask
    if is_unlabelled[design.sampled_nodes].any():
        return labels
    frame = design.select_frame(domain, include_listed=not is_unlabelled[design.adjacency.indices].any())
    nodes = frame.frame_nodes[domain_mask[frame.frame_nodes]]
    if is_unlabelled[nodes].any():
        return labels
    rates = np.zeros(design.node_count, dtype=np.float32)
    rates[nodes] = 1
    census = Draw(
        queue=nodes,
        drawn=nodes,
        times=np.append(np.arange(len(nodes)), np.inf),
        rates=rates,
        tie_rates=np.zeros((2, design.node_count), dtype=np.float32),
        steps=frame.stage,
        listed=frame.includes_listed,
    )
    return replace(labels, draws=(*labels.draws, census))


def check_label_count(
    design: SamplingDesign, labels: Labels, inclusion: Inclusion, domain_mask: Bools
) -> None:
    """Raise NotEnoughDataError unless the domain has MIN_LABELS drawn labels or is fully labelled."""
    usable_count = inclusion.count_answers(domain_mask)
    is_census = len(inclusion.accounts) and (inclusion.probability[inclusion.accounts] == 1).all()
    if usable_count >= MIN_LABELS or (usable_count and is_census):
        return
    sampled = design.sampled_nodes[domain_mask[design.sampled_nodes]]
    unlabelled_count = int((labels.codes[sampled] == UNLABELLED).sum())
    if len(inclusion.accounts) >= MIN_LABELS:
        remedy = "Draw more from this domain, with `Study.draw_labels()` and the same `where`."
    elif gap_count := labels.count_gaps():
        remedy = (
            f"Answer the drawn accounts that were passed over ({gap_count:,}): later answers do not count."
        )
    elif unlabelled_count < len(sampled) / 2:
        remedy = (
            f"No draw is needed once every crawled account has a label: label the other {unlabelled_count:,}."
        )
    else:
        remedy = (
            "Label the accounts from `Study.draw_labels()`, in order; labels chosen by hand do not count."
        )
    raise NotEnoughDataError(
        f"The correction needs at least {MIN_LABELS} randomly drawn labels, and has {usable_count}. {remedy}",
        code="too_few_labels",
    )


def select_label_frame(design: SamplingDesign, inclusion: Inclusion, domain_mask: Bools) -> SamplingDesign:
    """Return `design` at the draw with the least label variance, among those that still represent it.

    Raises:
        NotEnoughDataError: No draw covers the domain, or the sample has since moved to other regions.
    """
    # A barely started round gives every node a positive probability, but has no labels to represent it.
    answer_counts = np.zeros(design.node_count)
    for draw, count in inclusion.rounds:
        answer_counts[draw.select_eligible()[0]] += count if np.isfinite(draw.times[count]) else np.inf

    def compute_variance(frame: SamplingDesign) -> float:
        weight = frame.node_weights.sum_by_node(design.node_count) * domain_mask
        nodes = np.flatnonzero(weight != 0)
        if not len(nodes) or (answer_counts[nodes] < MIN_LABELS).any():
            return np.inf
        return float((weight[nodes] ** 2 / inclusion.probability[nodes]).sum())

    draws = {
        (draw.steps.tobytes(), draw.listed and design.includes_listed): draw for draw, _ in inclusion.rounds
    }
    frames = [design.restore_stage(draw.steps, include_listed=listed) for (_, listed), draw in draws.items()]
    variances = [compute_variance(frame) for frame in frames]
    if np.isinf(min(variances)):
        raise NotEnoughDataError(
            "The labels were drawn from only a part of the requested accounts. "
            "Estimate with the draw's `where`, or draw more labels without it.",
            code="labels_outside_domain",
            parameter="where",
        )
    for index in np.argsort(variances, kind="stable")[: np.isfinite(variances).sum()].tolist():
        frame = frames[int(index)]
        if not has_outgrown_labels(int(frame.stage.sum()), int(design.stage.sum())):
            return frame
        if (fraction := design.estimate_unrepresented_fraction(frame.stage)) <= MAX_UNREPRESENTED_FRACTION:
            return frame
    raise NotEnoughDataError(
        f"Since the labels were drawn, the crawl has spent about {fraction:.0%} of its steps in parts "
        "of the network that they do not represent. Draw more with `Study.draw_labels()`.",
        code="labels_outgrown",
    )
