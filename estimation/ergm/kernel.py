"""The compiled kernel: change statistics, and a Metropolis-Hastings chain that adds and removes ties.

It is one file because numba invalidates a cached function only when that function's own file changes.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numpy.random import Generator

from ..arrays import Floats, Ints
from ..graphs.edge_keys import INDEX_BITS
from .layout import COVARIATE, EDGES, FIXED, MATCH, TIES, TRIANGLES, TWO_STARS, USED, DyadSet, Graph, Terms

# The fractions of additions that are proposed to close a triangle, and to join two nodes of one group.
TRIANGLE_FRACTION = 0.35
MATCH_FRACTION = 0.25
BATCH_SIZE = 500_000


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    # Nothing here allocates, and reference counting would take most of the time.
    options: dict[str, Any] = {"_nrt": False, "forceinline": True, "error_model": "numpy"}
    return cast(Function, numba.njit(cache=True, nogil=True, **options)(function))


@compile_kernel
def evaluate_dyad(graph: Graph, terms: Terms, i: int, j: int, change: Floats) -> tuple[bool, int]:
    """Write the dyad's change statistics to `change`. Return whether it is tied, and its shared partners."""
    lists, adjacency, slots, marks, partners = (
        graph.lists,
        graph.adjacency,
        graph.slots,
        graph.marks,
        graph.partners,
    )
    for entry in range(lists[i, 0], lists[i, 0] + lists[i, 1]):
        marks[np.uint32(adjacency[entry, 0])] = adjacency[entry, 1]
    tied = marks[j] >= 0
    shared = 0
    if terms.closing:
        for entry in range(lists[j, 0], lists[j, 0] + lists[j, 1]):
            other = np.uint32(adjacency[entry, 0])
            if marks[other] >= 0:
                partners[shared, 0] = other
                partners[shared, 1] = marks[other]
                partners[shared, 2] = adjacency[entry, 1]
                shared += 1
    for entry in range(lists[i, 0], lists[i, 0] + lists[i, 1]):
        marks[np.uint32(adjacency[entry, 0])] = -1

    values = terms.values
    for term in range(len(terms.kinds)):
        kind = terms.kinds[term]
        if kind == EDGES:
            change[term] = 1
        elif kind == COVARIATE:
            change[term] = values[term, i] + values[term, j]
        elif kind == MATCH:
            change[term] = values[term, i] == values[term, j]
        elif kind == TWO_STARS:
            change[term] = lists[i, 1] + lists[j, 1] - 2 * tied
        elif kind == TRIANGLES:
            change[term] = shared
        else:
            # Each triangle gives one more partner to this tie and to each of two others.
            change[term] = 0
            for k in range(shared):
                left, right = slots[partners[k, 1], 2] - tied, slots[partners[k, 2], 2] - tied
                change[term] += values[term, k] + values[term, left] + values[term, right]
    return tied, shared


@compile_kernel
def _update_statistics(graph: Graph, shared: int, change: Floats, sign: int) -> None:
    graph.counts[TIES] += sign
    for k in range(shared):
        graph.slots[graph.partners[k, 1], 2] += sign
        graph.slots[graph.partners[k, 2], 2] += sign
    for term in range(len(change)):
        graph.statistics[term] += sign * change[term]


@compile_kernel
def _add_tie(graph: Graph, i: int, j: int, shared: int, change: Floats) -> None:
    lists, adjacency = graph.lists, graph.adjacency
    slot = graph.order[graph.counts[TIES]]
    graph.slots[slot, 0], graph.slots[slot, 1], graph.slots[slot, 2] = i, j, shared
    for node in (i, j):
        offset, degree = lists[node, 0], lists[node, 1]
        if degree == lists[node, 2]:
            new_offset = graph.counts[USED]
            for k in range(degree):
                adjacency[new_offset + k, 0], adjacency[new_offset + k, 1] = (
                    adjacency[offset + k, 0],
                    adjacency[offset + k, 1],
                )
            lists[node, 0], lists[node, 2] = new_offset, 2 * degree + 4
            graph.counts[USED] += lists[node, 2]
        adjacency[lists[node, 0] + degree, 0], adjacency[lists[node, 0] + degree, 1] = i + j - node, slot
        lists[node, 1] += 1
    _update_statistics(graph, shared, change, 1)


@compile_kernel
def _remove_tie(graph: Graph, position: int, shared: int, change: Floats) -> None:
    lists, adjacency, order = graph.lists, graph.adjacency, graph.order
    slot, last_position = order[position], graph.counts[TIES] - 1
    order[position], order[last_position] = order[last_position], slot
    for side in range(2):
        node = graph.slots[slot, side]
        lists[node, 1] -= 1
        entry, last = lists[node, 0], lists[node, 0] + lists[node, 1]
        while adjacency[entry, 1] != slot:
            entry += 1
        adjacency[entry, 0], adjacency[entry, 1] = adjacency[last, 0], adjacency[last, 1]
    _update_statistics(graph, shared, change, -1)


@compile_kernel
def _draw_index(rng: Generator, bound: int) -> int:
    return int(rng.random() * bound)


@compile_kernel
def _compute_uniform_probability(dyads: DyadSet, i: int, j: int) -> float:
    """Return the probability that a uniform proposal selects this dyad, or 0 if it is not in `dyads`."""
    key = min(i, j) << INDEX_BITS | max(i, j)
    low, high = 0, len(dyads.keys)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if dyads.keys[middle] < key else (low, middle)
    if low < len(dyads.keys) and dyads.keys[low] == key:
        return 0.0 if len(dyads.first) else 1 / len(dyads.keys)
    multiplicity = int(dyads.sides[i, 0] & dyads.sides[j, 1]) + int(dyads.sides[j, 0] & dyads.sides[i, 1])
    return multiplicity / (len(dyads.first) * len(dyads.second)) if multiplicity and i != j else 0.0


@compile_kernel
def _propose_dyad(graph: Graph, terms: Terms, dyads: DyadSet, rng: Generator) -> tuple[int, int]:
    """Propose a dyad to tie. In a sparse network, uniform proposals rarely close a triangle."""
    mixture_draw = rng.random()
    if terms.closing and mixture_draw < TRIANGLE_FRACTION:
        if graph.counts[TIES] == 0:
            return 0, 0
        end = _draw_index(rng, 2 * graph.counts[TIES])
        slot = graph.order[end // 2]
        middle = graph.slots[slot, end % 2]
        entry = graph.lists[middle, 0] + _draw_index(rng, graph.lists[middle, 1])
        return int(graph.slots[slot, 1 - end % 2]), int(graph.adjacency[entry, 0])
    if len(terms.matches) and mixture_draw >= 1 - MATCH_FRACTION:
        match, i = _draw_index(rng, len(terms.matches)), _draw_index(rng, len(graph.lists))
        entry = terms.groups[match, i, 1] + _draw_index(rng, terms.groups[match, i, 2])
        return i, int(terms.groups[match, entry, 0])
    if len(dyads.first):
        return dyads.first[_draw_index(rng, len(dyads.first))], dyads.second[
            _draw_index(rng, len(dyads.second))
        ]
    return divmod(int(dyads.keys[_draw_index(rng, len(dyads.keys))]), 1 << INDEX_BITS)


@compile_kernel
def _compute_proposal_probability(
    graph: Graph, terms: Terms, uniform_probability: float, i: int, tied: bool, shared: int, change: Floats
) -> float:
    """Return the probability that `_propose_dyad` selects the last evaluated dyad while it is untied."""
    probability = uniform_probability * (
        1 - TRIANGLE_FRACTION * terms.closing - MATCH_FRACTION * (len(terms.matches) > 0)
    )
    for k in range(shared):
        probability += TRIANGLE_FRACTION / (
            (graph.counts[TIES] - tied) * graph.lists[graph.partners[k, 0], 1]
        )
    for match in range(len(terms.matches)):
        multiplicity = len(terms.matches) * len(graph.lists) * terms.groups[match, i, 2]
        probability += change[terms.matches[match]] * 2 * MATCH_FRACTION / multiplicity
    return probability


@compile_kernel
def add_ties(graph: Graph, terms: Terms, ties: Ints, change: Floats) -> None:
    for row in range(len(ties)):
        i, j = ties[row, 0], ties[row, 1]
        _add_tie(graph, i, j, evaluate_dyad(graph, terms, i, j, change)[1], change)


@compile_kernel
def write_change_statistics(graph: Graph, terms: Terms, pairs: Ints, changes: Floats) -> None:
    for row in range(len(pairs)):
        evaluate_dyad(graph, terms, pairs[row, 0], pairs[row, 1], changes[row])


@compile_kernel
def sample_untied_dyads(
    graph: Graph, terms: Terms, dyads: DyadSet, rng: Generator, changes: Floats, weights: Floats
) -> None:
    """Fill the rows with an importance sample of the untied dyads. A rejected row keeps weight 0."""
    for row in range(len(weights)):
        i, j = _propose_dyad(graph, terms, dyads, rng)
        uniform_probability = _compute_uniform_probability(dyads, i, j)
        if uniform_probability:
            tied, shared = evaluate_dyad(graph, terms, i, j, changes[row])
            if not tied:
                weights[row] = 1 / (
                    len(weights)
                    * _compute_proposal_probability(
                        graph, terms, uniform_probability, i, tied, shared, changes[row]
                    )
                )


@compile_kernel
def _take_step(
    graph: Graph, terms: Terms, dyads: DyadSet, coefficients: Floats, rng: Generator, change: Floats
) -> None:
    """Take one Metropolis-Hastings step, which adds a tie or removes a free one with equal probability."""
    free = graph.counts[TIES] - graph.counts[FIXED]
    adding = rng.random() < 0.5
    position = 0
    if adding:
        i, j = _propose_dyad(graph, terms, dyads, rng)
    elif free:
        position = graph.counts[FIXED] + _draw_index(rng, free)
        i, j = int(graph.slots[graph.order[position], 0]), int(graph.slots[graph.order[position], 1])
    else:
        return
    uniform_probability = _compute_uniform_probability(dyads, i, j)
    if not uniform_probability:
        return
    tied, shared = evaluate_dyad(graph, terms, i, j, change)
    if adding and tied:
        return
    log_odds = 0.0
    for term in range(len(change)):
        log_odds += coefficients[term] * change[term]
    odds = math.exp(log_odds)
    proposal_ratio = (free + adding) * _compute_proposal_probability(
        graph, terms, uniform_probability, i, tied, shared, change
    )
    if adding and rng.random() * proposal_ratio < odds:
        _add_tie(graph, i, j, shared, change)
    elif not adding and rng.random() * odds < proposal_ratio:
        _remove_tie(graph, position, shared, change)


@compile_kernel
def run_chain(
    graph: Graph,
    terms: Terms,
    dyads: DyadSet,
    coefficients: Floats,
    rng: Generator,
    change: Floats,
    trace: Floats,
    stride: int,
    proposal_count: int,
    max_ties: int,
) -> int:
    """Resume filling `trace`, one row every `stride` proposals. Return the updated proposal count.

    Returns early at `max_ties`, when the buffer may overflow, and every BATCH_SIZE proposals for signals.
    """
    # One new tie can relocate two lists, each to twice its length.
    max_used = len(graph.adjacency) - 4 * len(graph.lists) - 8
    row, row_proposals = divmod(proposal_count, stride)
    for _ in range(min(len(trace) * stride - proposal_count, BATCH_SIZE)):
        if graph.counts[TIES] >= max_ties or graph.counts[USED] > max_used:
            break
        _take_step(graph, terms, dyads, coefficients, rng, change)
        row_proposals += 1
        if row_proposals == stride:
            for term in range(len(change)):
                trace[row, term] = graph.statistics[term]
            row, row_proposals = row + 1, 0
    return row * stride + row_proposals
