"""The array layouts that the compiled kernel operates on."""

from typing import NamedTuple

from ..arrays import Bools, Floats, Ints

# Term kinds. Those from TWO_STARS on are dyad-dependent.
EDGES, COVARIATE, MATCH, TWO_STARS, TRIANGLES, GWESP = range(6)
# Indices into Graph.counts: all ties, fixed ties, and used rows of Graph.adjacency.
TIES, FIXED, USED = range(3)


class Terms(NamedTuple):
    """The terms of a model."""

    kinds: Ints
    values: Floats
    """(terms, nodes): a covariate or group by node, or for GWESP a weight by number of shared partners."""
    matches: Ints
    """The indices of the terms of kind MATCH."""
    groups: Ints
    """(matches, nodes, 3): the nodes sorted by group; and by node, its group's offset and size."""
    closing: bool
    """Whether a term counts triangles."""


class DyadSet(NamedTuple):
    """The dyads between `first` and `second` except `keys`; or, if `first` is empty, exactly `keys`."""

    first: Ints
    second: Ints
    sides: Bools
    """(nodes, 2): whether the node is in `first`, and whether in `second`."""
    keys: Ints
    """Sorted edge keys."""


class Graph(NamedTuple):
    """Adjacency lists in one buffer, and a slot for each tie that caches its shared partner count."""

    lists: Ints
    """(nodes, 3): the offset of the node's list in `adjacency`, its degree, and its capacity."""
    adjacency: Ints
    """(buffer size, 2): a neighbour, and the slot of the tie to it."""
    slots: Ints
    """(capacity, 3): the two endpoints of a tie, and its number of shared partners."""
    order: Ints
    """The slots of fixed ties, then those of free ties, then those that are empty."""
    counts: Ints
    statistics: Floats
    marks: Ints
    """Scratch space by node, -1 between uses."""
    partners: Ints
    """(nodes, 3): for the last dyad examined, each shared partner and the slots of its ties to both nodes."""
