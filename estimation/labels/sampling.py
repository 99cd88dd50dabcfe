"""The label sampler: selects accounts so that few labels correct every estimate."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..designs.base import SamplingDesign
from ..errors import InputError, NotEnoughDataError
from .allocation import compute_importance, predict_variances
from .inclusion import Inclusion
from .labels import MIN_LABELS, SKIPPED, UNLABELLED, Draw, Labels, LinkDraw
from .link_tracing import LINK_BUDGET, MAX_RARE_SHARE, compute_link_rates, mask_members

# These constants affect precision only: the estimators are unbiased under any positive rates.
TARGETS = {"all": (0.6, (1.0, 1.0, 0.85)), "share": (0.0, (1.0, 0.0, 0.0)), "ties": (0.8, (0.5, 1.0, 0.0))}
"""The fraction of the labels spent on both endpoints of edges; the importance of shares, ties, visibility."""
SUBSAMPLED_IMPORTANCE = (1.0, 0.7, 0.7)
"""Multiplies those where edges are a separate sample. Labels cause less of the latter two's error there."""
RARE_EDGE_FRACTION = 0.25
HUB_EXPONENT = 0.35
"""An edge's rate is divided by this power of each endpoint's observed edge count."""
MAX_SAMPLE_SIZE_PER_LABEL = 8
"""Above this effective sample size per label, labels dominate the error. They are then more useful on
sampled nodes, whose neighbours and degrees are known, than on listed ones."""
MAX_PROBABILITY = 0.98
MIN_RATE_FRACTION = 0.05
"""A further round keeps this fraction of a node's rate, however well earlier rounds covered it."""


def draw_labels(
    design: SamplingDesign,
    count: int,
    *,
    earlier: Labels | None = None,
    pending: Sequence[int] = (),
    planned_count: int = 0,
    scores: Floats | None = None,
    rank: Floats | None = None,
    favour: Floats | None = None,
    domain: Bools | None = None,
    entries: bool = True,
    target: str = "all",
    seed: int = 0,
) -> Draw:
    """Queue `count` accounts to label, or all that remain, by exponential order sampling.

    A node's probability follows its weight in shares, tie shares and visibility. Some nodes are drawn
    in pairs, as the endpoints of an edge. Labelling may stop anywhere in the queue.

    Args:
        earlier: Previous rounds, which this one supplements.
        pending: Unanswered accounts of previous rounds that will be labelled first.
        planned_count: The number of labels expected from all rounds, which selects the frame.
        scores: Shape (node_count, group_count). Uncertain predictions are drawn more often.
        rank: By node, the variable that visibility ranks by; by default the degree.
        favour: By node, a positive multiplier of its rate.
        domain: By node, whether it may be drawn.
        entries: Whether nodes that were only seen in a list may be drawn.
        target: The quantities to favour: "all", "share", which spends no labels on edges, or "ties".

    Raises:
        InputError: `count` or `favour` is not positive, or `target` is unknown.
        NotEnoughDataError: No unlabelled account remains in the domain.
    """
    if count < 1:
        raise InputError(
            f"`count` must be at least 1, not {count}.", code="invalid_count", parameter="count", value=count
        )
    if favour is not None and not (np.isfinite(favour) & (favour > 0)).all():
        raise InputError(
            "`favour` must be a positive number for every account, or some could never be drawn.",
            code="invalid_favour",
            parameter="favour",
        )
    if target not in TARGETS:
        message = f"`target` must be one of {', '.join(TARGETS)}, not {target!r}."
        raise InputError(message, code="unknown_target", parameter="target", value=target)
    edge_budget, quantity_importance = TARGETS[target]
    if design.subsamples_edges:
        quantity_importance = tuple(np.multiply(quantity_importance, SUBSAMPLED_IMPORTANCE))
    node_count = design.node_count
    domain_mask = np.ones(node_count, dtype=bool) if domain is None else domain
    earlier = earlier or Labels((), np.full(node_count, UNLABELLED))
    frame = design.select_frame(domain, include_listed=entries)
    max_sample_size = MAX_SAMPLE_SIZE_PER_LABEL * max(count + int((earlier.codes >= 0).sum()), planned_count)
    if (
        frame.includes_listed
        and not frame.is_census
        and _compute_effective_sample_size(frame) > max_sample_size
    ):
        frame = design.select_frame(domain, include_listed=False)
    nodes = frame.frame_nodes if edge_budget else np.union1d(frame.sampled_nodes, frame.node_weights.units)
    nodes = nodes[domain_mask[nodes]]
    assigned = replace(earlier, codes=earlier.codes.copy())
    assigned.codes[list(pending)] = SKIPPED
    is_unlabelled = assigned.codes == UNLABELLED
    if not is_unlabelled[nodes].any():
        reason = "All have a label" if len(nodes) else "None is in the requested domain"
        raise NotEnoughDataError(
            f"No crawled account is left to draw. {reason}; crawl further.", code="nothing_to_draw"
        )

    edges = frame.observed_edges
    if domain is not None:
        edges = edges[:, domain[edges].all(axis=0)]
    answered = Inclusion(design, earlier)
    inclusion = Inclusion(design, assigned) if len(pending) else answered
    probability, variance = predict_variances(design, scores, earlier, answered)
    multiplier = np.ones(node_count) if favour is None else favour / favour.max()
    importance = compute_importance(frame, probability, variance, rank, domain_mask, quantity_importance)
    rare_groups = (
        _find_rare_groups(frame, earlier, answered, domain_mask) if edge_budget and edges.size else ()
    )
    is_seed = np.zeros(node_count, dtype=bool)
    is_seed[answered.accounts] = mask_members(earlier, rare_groups)[answered.accounts]
    link_budget = LINK_BUDGET * is_seed.any()
    if frame.subsamples_edges and scores is not None:
        # A list's owner is well predicted from its entries, so pairs are needed less.
        edge_budget, link_budget = (edge_budget - link_budget) / 2, link_budget / 2
    elif rare_groups:
        # Beside a single common group, a random edge informs little, and labels should find more seeds.
        has_common_pair = len(earlier.groups) - len(rare_groups) > 1
        edge_budget = (edge_budget - link_budget) * (1 if has_common_pair else RARE_EDGE_FRACTION)
    rate_factors = _compute_edge_rate_factors(
        frame, edges, multiplier * np.sqrt(variance.mean(axis=0)), edge_budget * count
    )
    edge_rates = rate_factors[0, edges[0]].astype(float) * rate_factors[1, edges[1]]
    incident_rates = np.bincount(edges.ravel(), np.tile(edge_rates, 2), node_count)
    links, link_rates, seed_rate = compute_link_rates(
        edges, edge_rates, is_seed, assigned.codes, (link_budget or LINK_BUDGET) * count
    )
    node_rates = np.zeros(node_count)
    node_rates[nodes] = _solve_node_rates(
        (importance * multiplier)[nodes],
        inclusion.hazard[nodes],
        incident_rates[nodes],
        (1 - link_budget) * count,
    )

    generator = np.random.default_rng([seed, len(earlier.draws)])
    own_keys = np.full(node_count, np.inf)
    own_keys[nodes] = generator.exponential(size=len(nodes)) / node_rates[nodes]
    edge_keys = generator.exponential(size=edges.shape[1]) / np.maximum(edge_rates, 1e-300)
    for endpoints in edges:
        np.minimum.at(own_keys, endpoints, edge_keys)
    keys, link_keys = own_keys.copy(), generator.exponential(size=len(link_rates)) / link_rates
    np.minimum.at(keys, links[1], link_keys)
    # The queue, the assigned accounts and the next key suffice, so the other keys are not sorted.
    last_index = min(count + int(np.count_nonzero(~is_unlabelled)), len(nodes) - 1)
    candidates = nodes[keys[nodes] <= np.partition(keys[nodes], last_index)[last_index]]
    order = candidates[np.argsort(keys[candidates], kind="stable")]
    drawn = order[: np.searchsorted(np.cumsum(is_unlabelled[order]), count, side="right")]
    times = np.append(keys[order], np.inf)[: len(drawn) + 1]
    link_draw = LinkDraw(
        groups=rare_groups,
        rate=seed_rate,
        answered_counts=tuple(answered_count for _, answered_count in answered.rounds),
        edges=links[:, link_keys < times[-1]],
        times=link_keys[link_keys < times[-1]],
        own_times=own_keys[drawn],
    )
    return Draw(
        queue=drawn[is_unlabelled[drawn]],
        drawn=drawn,
        times=times,
        rates=(node_rates + incident_rates).astype(np.float32),
        tie_rates=rate_factors,
        steps=frame.stage,
        listed=frame.includes_listed,
        is_sequential=True,
        links=link_draw if rare_groups else None,
    ).drop_zero_rates()


def _find_rare_groups(
    design: SamplingDesign, labels: Labels, inclusion: Inclusion, domain_mask: Bools
) -> tuple[str, ...]:
    """Return the groups whose weighted share of the labels is below MAX_RARE_SHARE."""
    labelled = inclusion.accounts
    weight = (design.node_weights.sum_by_node(design.node_count) * domain_mask)[labelled]
    totals = np.bincount(labels.codes[labelled], weight / inclusion.probability[labelled], len(labels.groups))
    is_rare = (totals < MAX_RARE_SHARE * totals.sum()) & (len(labelled) >= MIN_LABELS)
    return tuple(compress(labels.groups, is_rare))


def _compute_effective_sample_size(design: SamplingDesign) -> float:
    """Return the minimum of Kish's effective size and the effective step count."""
    weight = design.base_weights.weight
    return min(float(weight.sum() ** 2 / (weight @ weight)), design.compute_effective_steps())


def _compute_edge_rate_factors(
    design: SamplingDesign, edges: Ints, multiplier: Floats, count: float
) -> Floats:
    """Return `Draw.tie_rates`. Rates follow the weights, but are lower at hubs, which are drawn anyway."""
    edge_counts = np.bincount(edges.ravel(), minlength=design.node_count)
    factor = np.where(edge_counts > 0, multiplier / np.maximum(edge_counts, 1) ** HUB_EXPONENT, 0)
    weight = design.compute_source_weights()
    source_factor = factor * (weight + 1e-6 * weight.max())
    total = max(source_factor[edges[0]] @ factor[edges[1]], 1e-300)
    return np.stack([source_factor / total * (count / 2), factor]).astype(np.float32)


def _solve_node_rates(importance: Floats, hazard: Floats, incident_rates: Floats, count: float) -> Floats:
    """Return rates that make inclusion probabilities follow `importance` after `count` more labels."""

    def compute_rates(scale: float) -> Floats:
        target = -np.log1p(-np.minimum(scale * importance, MAX_PROBABILITY))
        rates: Floats = np.maximum(target - hazard - incident_rates, MIN_RATE_FRACTION * target)
        return rates

    unlabelled_probability = np.exp(-hazard)
    earlier_count = (1 - unlabelled_probability).sum()
    scale = (count + earlier_count) / importance.sum()
    for _ in range(8):
        expected_count = unlabelled_probability @ -np.expm1(-compute_rates(scale) - incident_rates)
        scale *= np.clip((count + earlier_count) / (expected_count + earlier_count), 0.5, 2)
    return compute_rates(scale)
