"""Sets of dyads, represented implicitly so that memory is O(nodes)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Bools, Ints
from ..errors import InputError
from ..graphs.edge_keys import decode_edge_keys, encode_edge_keys
from .layout import DyadSet


@dataclass(frozen=True)
class Dyads:
    """The pairs of nodes whose ties were not observed. Nodes are indices from 0, or a mask."""

    rule: Literal["among", "touching", "listed"]
    nodes: ArrayLike

    @classmethod
    def among(cls, nodes: ArrayLike) -> Dyads:
        """Pairs with both ends in `nodes`, as when only the other nodes reported their ties."""
        return cls("among", nodes)

    @classmethod
    def touching(cls, nodes: ArrayLike) -> Dyads:
        """Pairs with an end in `nodes`, as when only the ties between the other nodes are known."""
        return cls("touching", nodes)

    @classmethod
    def listed(cls, pairs: ArrayLike) -> Dyads:
        """The rows of a (pairs, 2) array."""
        return cls("listed", pairs)


def make_complete_dyad_set(size: int) -> DyadSet:
    return _make_block(np.ones(size, bool), np.ones(size, bool))


def split_dyads(unknown: Dyads | None, size: int) -> tuple[DyadSet, DyadSet]:
    """Return the observed dyads and the unknown dyads."""
    empty_mask = np.zeros(size, bool)
    if unknown is None:
        return make_complete_dyad_set(size), _make_block(empty_mask, empty_mask)
    if unknown.rule == "listed":
        keys = np.unique(encode_edge_keys(validate_pairs(unknown.nodes, size)))
        return make_complete_dyad_set(size)._replace(keys=keys), _make_block(empty_mask, empty_mask)._replace(
            keys=keys
        )
    mask = np.asarray(unknown.nodes)
    if mask.dtype != bool:
        mask = np.isin(np.arange(size), _validate_indices(mask, size))
    if mask.shape != (size,):
        raise InputError(
            f"The node mask has {mask.size} values; expected {size}.",
            code="invalid_nodes",
            parameter="unknown",
        )
    if unknown.rule == "among":
        return _make_block(~mask, ~empty_mask), _make_block(mask, mask)
    return _make_block(~mask, ~mask), _make_block(mask, ~empty_mask)


def validate_pairs(pairs: ArrayLike, size: int) -> Ints:
    indices = _validate_indices(np.asarray(pairs), size)
    if indices.size and (
        indices.ndim != 2 or indices.shape[1] != 2 or (indices[:, 0] == indices[:, 1]).any()
    ):
        raise InputError(
            f"Got pairs of shape {indices.shape}; expected rows of two different nodes.", code="invalid_pairs"
        )
    return indices.reshape(-1, 2)


def count_dyads(dyads: DyadSet) -> int:
    if not len(dyads.first):
        return len(dyads.keys)
    # Every node of `first` is in `second` too.
    return len(dyads.first) * (2 * len(dyads.second) - len(dyads.first) - 1) // 2 - len(dyads.keys)


def contains_dyads(dyads: DyadSet, pairs: Ints) -> Bools:
    listed = np.isin(encode_edge_keys(pairs), dyads.keys)
    if not len(dyads.first):
        return listed
    is_member: Bools = (dyads.sides[pairs[:, 0]] & dyads.sides[pairs[:, 1], ::-1]).any(axis=1) & ~listed
    return is_member


def list_dyads(dyads: DyadSet) -> Ints:
    """Return each dyad of the set once, shape (dyads, 2)."""
    if not len(dyads.first):
        return decode_edge_keys(dyads.keys)
    rows, columns = np.nonzero((dyads.first[:, None] < dyads.second) | ~dyads.sides[dyads.second, 0])
    pairs = np.column_stack([dyads.first[rows], dyads.second[columns]])
    return pairs[contains_dyads(dyads, pairs)] if len(dyads.keys) else pairs


def _make_block(first: Bools, second: Bools) -> DyadSet:
    sides = np.column_stack([first, second])
    return DyadSet(np.flatnonzero(first), np.flatnonzero(second), sides, np.empty(0, np.int64))


def _validate_indices(nodes: Ints, size: int) -> Ints:
    if nodes.size and (nodes.dtype.kind not in "iu" or nodes.min() < 0 or nodes.max() >= size):
        raise InputError(
            f"Node indices must be integers from 0 to {size - 1}.", code="invalid_nodes", value=nodes
        )
    return np.ascontiguousarray(nodes, np.int64)
