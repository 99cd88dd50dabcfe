"""The mock's numbering of accounts, with the irregularities of a real platform's frame."""

import numpy as np

from adjustedwalk.estimation.arrays import Bools
from adjustedwalk.estimation.graphs.network import Network

UPDATE, SPAM = -1, -2
"""Records that stand for no account: a change to an existing one, and an id that has no profile."""
_GAP = -3
_BURST_LENGTH = 40


def mark_group(network: Network) -> Bools:
    """Mark the accounts outside the first hidden column's commonest value, or else the best connected."""
    if network.hidden.shape[1]:
        codes, _ = network.hidden.iloc[:, 0].factorize(use_na_sentinel=False)
        return np.asarray(codes != np.bincount(codes).argmax())
    degrees = np.diff(network.follows.indptr)
    return np.asarray(degrees > np.quantile(degrees, 0.8))


class MockFrame:
    """Numbers accounts from 1 in their order. More gaps, updates and spam precede a member of the group.

    A sampler that takes the next account after a random number therefore overestimates the group.
    """

    def __init__(self, is_member: Bools, seed: int) -> None:
        generator, intensity = np.random.default_rng([seed, 1]), np.where(is_member, 4, 1)
        counts = [
            generator.poisson(0.2 * intensity),
            generator.poisson(0.2 * intensity),
            (generator.random(len(intensity)) < 0.005 * intensity) * _BURST_LENGTH,
            np.ones_like(intensity),
        ]
        kinds = np.column_stack([np.tile([_GAP, UPDATE, SPAM], (len(intensity), 1)), range(len(intensity))])
        self._values = np.repeat(kinds.ravel(), np.column_stack(counts).ravel())
        self._operations = np.flatnonzero(self._values != _GAP) + 1
        self._creations = self._operations[self._values[self._operations - 1] != UPDATE]
        self.numbers: list[int] = (np.flatnonzero(self._values >= 0) + 1).tolist()
        """Each account's number."""

    def find_index(self, number: int) -> int | None:
        """Return the index of the account with this number, or None."""
        value = self._values.item(number - 1) if 0 < number <= len(self._values) else _GAP
        return value if value >= 0 else None

    def list_records(self, after: int, count: int, *, updates: bool) -> list[tuple[int, int]]:
        """Return the next `count` numbers, each with an account's index, `UPDATE` or `SPAM`."""
        numbers = self._operations if updates else self._creations
        start = np.searchsorted(numbers, min(max(after, 0), len(self._values)), side="right")
        page = numbers[start : start + count]
        return list(zip(page.tolist(), self._values[page - 1].tolist(), strict=True))
