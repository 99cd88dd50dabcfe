"""The walk's transition rule. It does no I/O, so the live crawl and the simulations share it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

NO_ACCOUNT = -1
_RANDOM_BLOCK_SIZE = 1024


class Step(NamedTuple):
    """One step of one chain, which is also the whole state needed to resume the chain."""

    chain: int
    number: int
    account: int
    """The chain's position after the step."""
    other: int = NO_ACCOUNT
    """The previous position after a move, or the refused entry after a stay."""
    refusal: str | None = None
    """The reason for a stay, or None for a move or a start."""


class Chain:
    """One chain of a re-weighted random walk, non-backtracking unless `backtrack` is set.

    A step proposes one entry of the current account's list, and either moves there or stays. A stay
    counts as a step, so the stationary probability of an account is proportional to its list's length.
    """

    def __init__(self, last: Step, *, seed: int, backtrack: bool = False) -> None:
        self.last = last
        self._seed = seed
        self._backtrack = backtrack
        self._block = -1
        self._uniforms: list[float] = []

    def propose_entry(self, entries: Sequence[int]) -> int:
        """Return the entry of the current account's list that the next step proposes."""
        return self._select_entry(entries, self.last.number + 1, self.last.other)

    def peek_proposals(self, entries: Sequence[int], count: int) -> list[int]:
        """Return the next `count` proposals if each is refused, so that one request can check them all."""
        proposals = [self.last.other]
        for offset in range(1, count + 1):
            proposals.append(self._select_entry(entries, self.last.number + offset, proposals[-1]))
        return proposals[1:]

    def take_step(self, entry: int, refusal: str | None = None) -> Step:
        """Move to the proposed `entry`, or stay if there is a `refusal`, and return the step."""
        chain, number, current, _, _ = self.last
        account, other = (entry, current) if refusal is None else (current, entry)
        self.last = Step(chain, number + 1, account, other, refusal)
        return self.last

    def _select_entry(self, entries: Sequence[int], number: int, excluded: int) -> int:
        uniform = self._get_uniform(number)
        if self._backtrack or excluded == NO_ACCOUNT or len(entries) == 1:
            return entries[int(uniform * len(entries))]
        # Excluding exactly one entry preserves the stationary distribution. The last entry replaces it.
        entry = entries[int(uniform * (len(entries) - 1))]
        return entries[-1] if entry == excluded else entry

    def _get_uniform(self, number: int) -> float:
        """Return a function of (seed, chain, number) alone, so that a resumed chain takes the same path."""
        block, offset = divmod(number, _RANDOM_BLOCK_SIZE)
        if block != self._block:
            generator = np.random.default_rng([self._seed, self.last.chain, block])
            self._block, self._uniforms = block, generator.random(_RANDOM_BLOCK_SIZE).tolist()
        return self._uniforms[offset]
