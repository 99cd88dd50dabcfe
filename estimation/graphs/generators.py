"""Random graphs with known groups."""

import random

import numpy as np

from ..arrays import Bools, Ints
from ..errors import InputError

MAX_SIZE = 10_000_000


def generate_homophilous_graph(
    size: int = 10_000, minority: float = 0.2, preference: float = 0.8, *, attach: int = 4, seed: int = 0
) -> tuple[Ints, Bools]:
    """Generate the two-group preferential attachment graph of Berry et al. (2018).

    Each new node attaches to `attach` distinct earlier nodes, with probability proportional to their
    degree times `preference` within its group, or `1 - preference` across groups.

    Returns:
        The edges, shape (edges, 2), and the minority mask, shape (size,).
    """
    if not attach < size <= MAX_SIZE:
        raise InputError(
            f"`size` is {size:,}; expected from {attach + 1} to {MAX_SIZE:,}.",
            code="out_of_range",
            parameter="size",
            value=size,
        )
    if not 0 < minority < 1 or not 0 < round(size * minority) < size:
        raise InputError(
            f"`minority={minority}` leaves a group empty among {size:,} accounts.",
            code="out_of_range",
            parameter="minority",
            value=minority,
        )
    if not 0.001 <= preference <= 0.999:
        raise InputError(
            f"`preference` is {preference}; expected from 0.001 to 0.999.",
            code="out_of_range",
            parameter="preference",
            value=preference,
        )

    in_minority = np.random.default_rng(seed).permutation(size) < round(size * minority)
    group: list[bool] = in_minority.tolist()
    uniform = random.Random(seed).random
    # A node appears in its group's list once for each edge, so a uniform choice is proportional to degree.
    endpoints: tuple[list[int], list[int]] = ([], [])
    targets: list[int] = []
    selected = list(range(attach))
    for node in range(attach, size):
        same_group, other_group = endpoints[group[node]], endpoints[not group[node]]
        within, across = preference * len(same_group), (1 - preference) * len(other_group)
        while len(selected) < attach:
            pool = same_group if uniform() * (within + across) < within else other_group
            target = pool[int(uniform() * len(pool))]
            if target not in selected:
                selected.append(target)
        for target in selected:
            endpoints[group[target]].append(target)
        same_group += [node] * attach
        targets += selected
        selected = []
    return np.column_stack([np.arange(attach, size).repeat(attach), targets]), in_minority
