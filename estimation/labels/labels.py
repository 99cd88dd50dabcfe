"""The labels of one variable, and the draws that selected the accounts to label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..arrays import Bools, Floats, Ints

CANNOT_TELL = "cannot tell"
UNLABELLED = -1
SKIPPED = -2
"""A drawn account that can no longer be labelled, because it was erased. It leaves no gap."""
MIN_LABELS = 20
MAX_UNREPRESENTED_FRACTION = 0.25
"""Estimation is refused if more of the sample lies in regions that no draw could reach."""


@dataclass(frozen=True, kw_only=True, eq=False)
class LinkDraw:
    """The edges that a round traced from its seeds: the labelled members of rare groups."""

    groups: tuple[str, ...]
    rate: float
    """The summed rate of the keys of one seed's edges."""
    answered_counts: tuple[int, ...]
    """By earlier round: the length of the prefix that supplied the seeds."""
    edges: np.ndarray
    """Shape (2, n): a seed and its neighbour."""
    times: np.ndarray
    """The sampling key of each of `edges`."""
    own_times: np.ndarray
    """The sampling key that each of the round's `drawn` would have without tracing."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Draw:
    """One round of accounts to label, with what their inclusion probabilities require.

    Every node and every observed edge gets an exponential sampling key, and nodes are queued by the
    smallest key among their own and their edges'. Any prefix of the queue is a valid sample.
    The field names are part of the study format.
    """

    queue: np.ndarray
    """The accounts to label, in order, without those labelled before the draw."""
    drawn: np.ndarray
    """The queue including the accounts labelled before the draw."""
    times: np.ndarray
    """The sampling key of each of `drawn`, then that of the next account."""
    rates: np.ndarray
    """By account: the summed rates of its own key and its edges' keys, or 0 if it could not be drawn."""
    tie_rates: np.ndarray
    """Shape (2, accounts): each observation of an edge from u to v has the rate `[0, u] * [1, v]`."""
    steps: np.ndarray
    """The design's `stage` at the time of the draw: for a walk, each chain's step count."""
    listed: bool
    """Whether accounts and edges that were only seen in a list could be drawn."""
    links: LinkDraw | None = None
    is_sequential: bool = False
    """The previous round ends at its last answered key. False in format 1, to keep its estimates."""
    nodes: np.ndarray | None = None
    """If set, the sorted accounts that `rates` and `tie_rates` describe. All others have rates of 0."""

    def drop_zero_rates(self) -> Self:
        """Return the draw without the accounts that it could not select, if they are the majority."""
        nodes = np.flatnonzero((self.rates > 0) | self.tie_rates.any(axis=0)).astype(np.int32)
        if self.nodes is not None or 2 * len(nodes) > len(self.rates):
            return self
        return replace(self, nodes=nodes, rates=self.rates[nodes], tie_rates=self.tie_rates[:, nodes])

    def select_eligible(self) -> tuple[Ints, Floats]:
        """Return the accounts that could be drawn, and their `rates`."""
        indices = np.flatnonzero(self.rates > 0)
        return indices if self.nodes is None else self.nodes[indices], self.rates[indices]

    def expand_rates(self, node_count: int) -> Floats:
        """Return `rates` by account, including those seen after the draw."""
        return self._expand_values(self.rates, node_count)

    def compute_edge_rates(self, edges: Ints, node_count: int) -> Floats:
        """Return the rate of each observation in `edges`, shape (2, n)."""
        source, target = (self._expand_values(row, node_count) for row in self.tie_rates)
        rates: Floats = source[edges[0]].astype(float) * target[edges[1]]
        return rates

    def _expand_values(self, values: Floats, node_count: int) -> Floats:
        expanded = np.zeros(max(node_count, len(values)), values.dtype)
        expanded[slice(len(values)) if self.nodes is None else self.nodes] = values
        return expanded


class AnswerRecord(NamedTuple):
    """The answers for one account, as (labeller, code) pairs, and the code that overrides them, if any."""

    node: int
    answers: Sequence[tuple[str, int]]
    decision: int = UNLABELLED


@dataclass(frozen=True, eq=False)
class Answers:
    """`AnswerRecord`s as arrays. `row`, `labeller` and `code` are by answer; `row` indexes the rest."""

    labellers: tuple[str, ...]
    nodes: Ints
    decision: Ints
    row: Ints
    labeller: Ints
    code: Ints

    @classmethod
    def from_records(cls, records: Sequence[AnswerRecord], class_count: int) -> Self:
        """Convert `records`, without the answers and decisions whose code is `class_count` or above."""
        records = [
            record._replace(answers=answers)
            for record in records
            if (answers := [(name, code) for name, code in record.answers if code < class_count])
            and record.decision < class_count
        ]
        names = tuple(sorted({name for record in records for name, _ in record.answers}))
        by_account = [(record.node, record.decision) for record in records]
        by_answer = [
            (row, names.index(name), code)
            for row, record in enumerate(records)
            for name, code in record.answers
        ]
        nodes, decision = np.array(by_account, dtype=np.int64).reshape(-1, 2).T
        return cls(names, nodes, decision, *np.array(by_answer, dtype=np.int64).reshape(-1, 3).T)


@dataclass(frozen=True, eq=False)
class Labels:
    """One label variable."""

    groups: tuple[str, ...]
    codes: Ints
    """By account: an index into `groups`, `len(groups)` for CANNOT_TELL, UNLABELLED or SKIPPED."""
    draws: tuple[Draw, ...] = ()
    answers: Sequence[AnswerRecord] = ()
    """The labellers' own answers, from which their error rates are estimated."""
    error_rate: float | None = None
    """An assumed fraction of wrong labels, which replaces the estimated rates."""

    def count_answered(self, draw: Draw) -> int:
        """Return the length of the longest answered prefix of `draw.drawn`."""
        return int(np.append(self.codes[draw.drawn] == UNLABELLED, True).argmax())

    def list_thresholds(self, answered_counts: Sequence[int]) -> list[float]:
        """Return for each of the first rounds the key below which accounts are in the sample.

        A single order sample is unbiased with the first unanswered key as its threshold. Consecutive rounds
        form one such sample, so all but the last end just above their last answered key.
        """
        thresholds = []
        for index, (draw, count) in enumerate(zip(self.draws, answered_counts, strict=False)):
            threshold = float(draw.times[count])
            if any(each.is_sequential for each in self.draws[index + 1 : index + 2]) and threshold < np.inf:
                threshold = float(np.nextafter(draw.times[draw.times < threshold].max(initial=0), np.inf))
            thresholds.append(threshold)
        return thresholds

    def find_gaps(self, draw: Draw) -> Ints:
        """Return the gaps in the queue of `draw`, as defined by `find_queue_gaps`."""
        counted = np.concatenate([each.drawn[: self.count_answered(each)] for each in self.draws])
        return find_queue_gaps(draw.queue, self.codes[draw.queue] != UNLABELLED, np.isin(draw.queue, counted))

    def count_gaps(self) -> int:
        return sum(len(self.find_gaps(draw)) for draw in self.draws)


@dataclass(frozen=True, eq=False)
class LabelVariable:
    """A named label variable with its scores, for analyses that can involve two."""

    name: str
    labels: Labels
    scores: Floats | None = None
    seeds: tuple[int, ...] = ()
    """The `seed` of each draw. Draws without one count as independent of another variable's."""


def find_queue_gaps(queue: Ints, is_answered: Bools, is_counted: Bools) -> Ints:
    """Return the unanswered accounts of `queue` that keep a later answer out of the correction.

    The masks are aligned with `queue`. `is_counted` marks answers in the answered prefix of any draw.
    """
    last_excluded = np.flatnonzero(is_answered & ~is_counted).max(initial=0)
    return np.compress(~is_answered[:last_excluded], queue[:last_excluded])


def has_outgrown_labels(size_at_draw: int, current_size: int) -> bool:
    """Return whether a sample has grown enough since a draw to need another.

    While this is false, the growth causes neither a `labels_outdated` warning nor a refusal.
    """
    return size_at_draw < (1 - MAX_UNREPRESENTED_FRACTION) * current_size
