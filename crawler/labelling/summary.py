"""Labelling progress. Its cost depends on the number of labels, not on the size of the crawl."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain, takewhile

import numpy as np

from adjustedwalk.estimation.labels.agreement import Agreement, compute_agreements
from adjustedwalk.estimation.labels.labels import (
    CANNOT_TELL,
    MIN_LABELS,
    find_queue_gaps,
    has_outgrown_labels,
)
from adjustedwalk.estimation.labels.rounds import ROUND_LEAD
from adjustedwalk.estimation.results import Caveat

from ..storage import documents
from ..storage.base import Store
from .answers import has_difference
from .labels import count_unlabelled_visited, find_unlabellable, get_effective_answer
from .records import DrawSettings, RoundPlan, Variable

DEFAULT_DRAW_COUNT = 400


@dataclass(frozen=True, kw_only=True)
class LabelSummary:
    """Account counts and inter-rater agreement for one variable."""

    name: str
    groups: tuple[str, ...]
    rounds: int
    drawn: int
    """Drawn accounts, excluding those erased or closed since."""
    waiting: int
    """Drawn accounts without an answer, excluding `left_over`."""
    left_over: int
    """Drawn accounts without an answer, from a draw that a newer one has superseded."""
    answered: int
    """Accounts with an answer, drawn or not."""
    usable: int
    """Answers before the first gap of their queue. The others only train the classifier."""
    gaps: tuple[int, ...]
    """The serials of unanswered accounts that make a later answer unusable."""
    where: str | None
    """The condition of the draw with the most usable answers."""
    disputed: int
    """Accounts with an unsettled difference."""
    differences: int
    """Accounts with a difference, settled or not."""
    counts: dict[str, int]
    """Answers by group, including "cannot tell"."""
    agreements: tuple[Agreement, ...]
    estimable: bool
    """There are enough usable answers for an estimate, or every visited account has one."""
    outgrown: bool
    """The crawl has grown too much since the draws that have been labelled, so an estimate may be refused."""
    outdated_draw: DrawSettings | None
    """The settings of the draw to repeat, if `outgrown` and no draw of the current crawl awaits answers."""
    planned: int | None
    """The number of answers at which the planned rounds end, if they have no target margin."""
    next_draw: DrawSettings | None
    """The settings of the next round, if fewer than `planned` accounts are drawn and all are answered."""

    @property
    def done(self) -> int:
        """Drawn accounts with an answer."""
        return self.drawn - self.waiting - self.left_over

    def is_round_due(self, plan: RoundPlan) -> bool:
        """Return whether few enough accounts are waiting, and `plan` allows more."""
        return self.waiting <= ROUND_LEAD and (plan.count is None or self.done + self.waiting < plan.count)

    def warnings(self) -> tuple[Caveat, ...]:
        """Return the warning about unsettled differences, if there are any."""
        if not self.disputed:
            return ()
        message = (
            f"Labellers differ on {self.disputed:,} of the accounts, where every answer counts in part. "
            "Settle them on the labelling page, or import the agreed answers without `by`."
        )
        return (Caveat("disputed", message),)


def summarize_labels(store: Store, variable: Variable) -> LabelSummary:
    """Return the progress of `variable`."""
    labels, progress = store.read_labels(variable.name), documents.load_progress(store)
    drawn = set(variable.list_drawn_serials())
    drawn -= find_unlabellable(store, drawn - labels.keys())
    queues = {
        settings: [serial for serial in queue if serial in drawn]
        for settings, queue in variable.get_queues().items()
    }
    prefixes = [list(takewhile(labels.__contains__, queue)) for queue in queues.values()]
    usable = set(chain.from_iterable(prefixes))
    gaps = [
        serial
        for queue in map(np.array, queues.values())
        for serial in find_queue_gaps(
            queue, np.isin(queue, list(labels)), np.isin(queue, list(usable))
        ).tolist()
    ]
    usable_counts = dict(zip(queues, map(len, prefixes), strict=True))
    waiting: set[int] = set()
    started_conditions: set[str | None] = set()
    for settings, queue in queues.items():
        if not started_conditions & {None, settings.where}:
            waiting |= set(queue) - labels.keys()
        if usable_counts[settings]:
            started_conditions.add(settings.where)
    where = max(usable_counts, key=usable_counts.__getitem__).where if queues else None

    # A census needs no draw. The check reads the steps, so it is skipped unless a census is plausible.
    is_estimable = len(usable) >= MIN_LABELS
    outgrown_draw = _find_outgrown_draw(usable_counts, where, progress.steps)
    if (outgrown_draw or not is_estimable) and _is_census(store, labels, progress.fetched):
        is_estimable, outgrown_draw = True, None
    has_current_task = any(
        not has_outgrown_labels(settings.steps, progress.steps) and waiting.intersection(queue)
        for settings, queue in queues.items()
    )
    counts = Counter(get_effective_answer(serial, label) for serial, label in labels.items())
    plan = variable.rounds[-1].plan if variable.rounds else None
    planned = plan.count if plan and not plan.margin else None
    is_unfinished = not waiting and len(drawn & labels.keys()) < (planned or 0)
    return LabelSummary(
        name=variable.name,
        groups=variable.groups,
        rounds=len(variable.rounds),
        drawn=len(drawn),
        waiting=len(waiting),
        left_over=len(drawn - labels.keys() - waiting),
        answered=len(labels),
        usable=len(usable),
        gaps=tuple(dict.fromkeys(gaps)),
        where=where,
        disputed=sum(label.group is None for label in labels.values()),
        differences=sum(map(has_difference, labels.values())),
        counts={group: counts[group] for group in [*variable.groups, CANNOT_TELL]},
        agreements=compute_agreements(label.answers for label in labels.values()),
        estimable=is_estimable,
        outgrown=outgrown_draw is not None,
        outdated_draw=None if has_current_task else outgrown_draw,
        planned=planned,
        next_draw=variable.rounds[-1].design if is_unfinished else None,
    )


def _find_outgrown_draw(
    usable_counts: dict[DrawSettings, int], where: str | None, step_count: int
) -> DrawSettings | None:
    """Return the newest draw if it is outdated, or else the newest labelled draw of `where` if that is."""
    labelled_draws = [
        settings
        for settings, count in usable_counts.items()
        if count >= MIN_LABELS and settings.where in (None, where)
    ]
    candidates = [*list(usable_counts)[:1], *labelled_draws[:1]]
    return next(
        (settings for settings in candidates if has_outgrown_labels(settings.steps, step_count)), None
    )


def _is_census(store: Store, labelled_serials: Collection[int], fetched_count: int) -> bool:
    return (
        2 * len(labelled_serials) > fetched_count and not count_unlabelled_visited(store, labelled_serials)[0]
    )
