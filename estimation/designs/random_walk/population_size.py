"""The population size, from collisions between distant parts of a walk.

Distant steps are nearly independent, and the larger the network, the more rarely they visit the same
node or two adjacent nodes. Nearby steps collide at any size, so adjacent batches are not compared.
"""

import math

import numpy as np
from scipy.sparse import csr_array

from ...arrays import Floats, Ints
from ...graphs.edge_keys import decode_edge_keys, encode_edge_keys
from ...inference.population_size import PopulationSize
from ...results import Caveat
from .sample import WalkSample
from .walk import Walk
from .weights import BATCH_COUNT

MIN_COLLISIONS = 10
"""A Poisson count of 10 has a relative standard error of about a third."""
MIN_DISTINCT_NODE_RATIO = 2 / 3
TOO_FEW_COLLISIONS = Caveat(
    "size_unknown",
    "Distant parts of the walk overlap too rarely to estimate the population's size. Crawl more accounts: "
    "twice as many give four times the overlap.",
)
POOR_MIXING = Caveat(
    "size_too_low",
    "The walk keeps revisiting nearby accounts, as on a tree or a lattice, so an estimate of the "
    "population's size would be far too low, and none is given. Crawl several times as far.",
)


def estimate_population_size(sample: WalkSample) -> PopulationSize | None:
    """Return the bridge sampling estimate with jackknife errors, or None below MIN_COLLISIONS."""
    walk, steps, batch = sample.walk, sample.kept, sample.kept_batch.astype(int)
    visited, batch_sizes = walk.visited, np.bincount(batch)
    visited_index = np.full(walk.account_count, -1, dtype=np.int32)
    visited_index[visited] = np.arange(len(visited))
    current, previous = sample.kept_nodes, walk.other[steps]
    cells = visited_index[current].astype(np.int64) * BATCH_COUNT + batch
    visits = np.bincount(cells, np.ones(len(steps)), len(visited) * BATCH_COUNT).reshape(-1, BATCH_COUNT)
    is_distant = np.abs(np.subtract.outer(np.arange(BATCH_COUNT), np.arange(BATCH_COUNT))) > 1
    pair_counts = np.outer(batch_sizes, batch_sizes) * is_distant

    source, target = _find_confirmed_edges(walk, visited_index)
    row_starts = np.append(0, np.bincount(source, minlength=len(visited)).cumsum()).astype(np.int32)

    def sum_collisions(counts: Floats, edge_weight: Floats) -> Floats:
        """Return by pair of distant batches the weighted products of `counts` across each edge or loop."""
        edges = csr_array((edge_weight.astype(counts.dtype), target, row_starts), shape=(len(visited),) * 2)
        half: Floats = (counts.T @ (edges @ counts)).astype(float)
        return (half + half.T) * is_distant

    # A loop is counted from both of its ends.
    multiplicity = 1.0 + (source == target)
    # Collisions at one node usually suffice, and are much quicker to count.
    is_visited = np.sign(single_visits := visits.astype(np.float32))
    if ((is_visited.T @ is_visited) * is_distant).sum() < 2 * MIN_COLLISIONS and (
        sum_collisions(is_visited, 1 / multiplicity).sum() < 2 * MIN_COLLISIONS
    ):
        return None
    length, step_length = walk.length[visited].astype(float), sample.kept_lengths.astype(float)
    crossed = walk.moved[steps] & (walk.confirmed[current] | walk.confirmed[previous]) & bool(walk.lists.nnz)
    step_product, edge_product = (
        step_length * walk.length[previous] * crossed,
        length[source] * np.where(source == target, 1, length[target]),
    )

    # With L the total list length, a step crosses a given edge with probability 1/L, and two distant steps
    # visit its endpoints with probability l l'/L². Any weighting of edges gives L; this one is optimal.
    total_length = 0.0
    # The earlier passes only set the damping, for which single precision suffices.
    for counts in (single_visits, single_visits, visits):
        damping = 2 * total_length / len(steps)
        collisions = sum_collisions(counts, 1 / (multiplicity * (edge_product + damping)))
        expected = step_product / np.maximum(step_product + damping, 1) + step_length / (
            step_length + damping
        )
        total_length = expected.mean() * pair_counts.sum() / collisions.sum()

    excess = collisions / collisions.sum() - pair_counts / pair_counts.sum()
    step_errors = expected / expected.sum() + (1 / step_length) / (1 / step_length).sum() - 2 / len(steps)
    errors = np.bincount(batch, step_errors) - 2 * excess.sum(axis=1)
    # The jackknife counts twice the variance that belongs to pairs of batches (Efron and Stein 1981).
    main_effect = excess.sum(axis=1) / pair_counts.sum(axis=1)
    pair_variance = 2 * float(((excess - pair_counts * np.add.outer(main_effect, main_effect)) ** 2).sum())
    jackknife_variance = float(errors @ errors) * BATCH_COUNT / (BATCH_COUNT - 1)
    return PopulationSize(
        value=max(float(total_length * (1 / step_length).mean()), len(visited)),
        minimum=len(visited),
        relative_se=math.sqrt(max(jackknife_variance - pair_variance, pair_variance)),
        relative_errors=errors,
        degrees_of_freedom=BATCH_COUNT - 1,
    )


def detect_poor_mixing(sample: WalkSample) -> bool:
    """Return whether the batches reach far fewer nodes than they would with the moves shuffled."""
    moved = sample.walk.moved[sample.kept]
    nodes = sample.walk.account[sample.kept[moved]].astype(np.int64)
    distinct_count = np.count_nonzero(
        np.diff(np.sort(nodes * BATCH_COUNT + sample.kept_batch[moved]), prepend=-1)
    )
    frequencies = np.bincount(np.bincount(nodes))
    expected_count = BATCH_COUNT * frequencies @ (1 - (1 - 1 / BATCH_COUNT) ** np.arange(len(frequencies)))
    return bool(distinct_count < MIN_DISTINCT_NODE_RATIO * expected_count)


def _find_confirmed_edges(walk: Walk, visited_index: Ints) -> tuple[Ints, Ints]:
    """Return the sorted edges between visited nodes, and a loop at each, as indices into `visited`.

    Two unconfirmed lists that contain each other may still not be an edge, and are omitted.
    """
    entries = visited_index.take(walk.lists.indices)
    owners = visited_index.repeat(np.diff(walk.lists.indptr))
    listings = np.flatnonzero(np.minimum(owners, entries) >= 0)
    owners, entries = owners[listings], entries[listings]
    # The lowest bit is the direction, so the two listings of an edge are adjacent once sorted.
    keys = encode_edge_keys(np.array([owners, entries]).T)
    keys += keys + (owners > entries)
    keys.sort()
    keys = keys[np.flatnonzero(keys[1:] ^ keys[:-1] == 1)] >> 1
    if not (confirmed := walk.confirmed[walk.visited]).all():
        keys = keys[confirmed[decode_edge_keys(keys)].any(axis=1)]
    loops = encode_edge_keys(np.arange(len(walk.visited))[:, None].repeat(2, axis=1))
    source, target = decode_edge_keys(np.sort(np.append(keys, loops), kind="stable")).T.astype(
        np.int32, order="C"
    )
    return source, target
