"""Assignment of drawn accounts to labellers, one at a time. All state is in the store."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import batched, islice
from typing import Protocol, SupportsFloat, runtime_checkable

from adjustedwalk.estimation.errors import InputError, NotEnoughDataError

from ..arguments import require_integer
from ..models import Label, Profile
from ..storage.base import Store
from .answers import REPEAT_SUFFIX, edit_labels, find_consensus, has_difference
from .codebooks import CodebookLike
from .definition import define_variable, require_groups
from .groups import resolve_group, resolve_name
from .labellers import LabellerLease, RenameResult, list_labellers, load_leases, rename_labeller, save_leases
from .labels import find_unlabellable, is_labellable
from .records import Variable
from .sheets import sort_profile_fields
from .summary import LabelSummary, summarize_labels
from .variables import load_variable, read_variable

DEFAULT_OVERLAP = 0.2
LEASE_SECONDS = 180
REPEAT_DELAY = 30
"""The number of other accounts that a lone labeller answers before one is repeated."""
_MAX_UNDO_DEPTH = 100
_READ_BATCH_SIZE = 8
_NO_LABEL = Label(None)


@runtime_checkable
class StudyLike(Protocol):
    """The part of `Study` that a desk uses."""

    store: Store


@dataclass(frozen=True)
class AnnotationTask:
    """An account to label. It contains no score and no other labeller's answer."""

    serial: int
    """The account's number in the study, which `Desk.answer` and `Desk.settle` take."""
    id: str
    profile: Profile


@dataclass(frozen=True)
class Difference:
    """An account on which a labeller's answer differs from another's or from the decision."""

    card: AnnotationTask
    answers: dict[str, str]
    """The answers by labeller."""
    settled: str | None
    """The decided group, or None while the difference is unsettled."""


class Desk:
    """Assigns drawn accounts in order and stores answers. Desks in any processes may share a study.

    Args:
        study: An open `Study`.
        variable: The label variable. None selects the only or the default one.
        groups: If given, stored as the variable's groups.
        codebook: If given, stored as the variable's codebook.
        overlap: The fraction of accounts that is also assigned to a second labeller. A lone labeller
            is assigned half as many again, and both answers are kept.

    Raises:
        InputError: An argument is invalid, or the variable has no groups.
        NotEnoughDataError: No accounts have been drawn.
    """

    def __init__(
        self,
        study: StudyLike,
        variable: str | None = None,
        *,
        groups: str | Iterable[object] | None = None,
        codebook: CodebookLike | None = None,
        overlap: float = DEFAULT_OVERLAP,
    ) -> None:
        if not isinstance(study, StudyLike):
            message = f"`study` must be a Study, not {type(study).__name__}. Use Desk(Study(location))."
            raise InputError(message, code="invalid_type", parameter="study", value=study)
        if not (isinstance(overlap, SupportsFloat) and 0 <= float(overlap) <= 1):
            message = f"`overlap` must be a number from 0 to 1, not {overlap!r}."
            raise InputError(message, code="invalid_overlap", parameter="overlap", value=overlap)
        self.store = study.store
        record = load_variable(self.store, variable)
        if groups is not None or codebook is not None:
            record = define_variable(self.store, record.name, groups=groups, codebook=codebook)
        if not record.rounds:
            raise NotEnoughDataError(
                "No accounts are drawn yet. Begin with `Study.draw_labels()`.", code="no_draw"
            )
        require_groups(record)
        self.name = record.name
        self.overlap = float(overlap)

    def variable(self) -> Variable:
        """Return the current variable, including rounds drawn since the desk was created."""
        return read_variable(self.store, self.name)

    def summary(self) -> LabelSummary:
        """Return the variable's progress and inter-rater agreement."""
        return summarize_labels(self.store, self.variable())

    def people(self) -> list[str]:
        """Return the sorted names of everyone with an answer or a lease."""
        return list_labellers(self.store, self.name)

    def next(self, person: str, count: int = 1) -> list[AnnotationTask]:
        """Return up to `count` accounts for `person`, and lease them for three minutes.

        The lease replaces the previous one, so `count=0` releases every account.
        """
        require_integer("count", count, minimum=0)
        with self.store.transaction():
            leases = load_leases(self.store, self.name)
            person = self._resolve_person(person, leases)
            labels = self.store.read_labels(self.name)
            tasks = list(islice(self._load_tasks(self._rank_candidates(person, leases, labels)), count))
            lease = leases.setdefault(person, LabellerLease())
            lease.repeats |= {
                task.serial for task in tasks if person in labels.get(task.serial, _NO_LABEL).answers
            }
            lease.held, lease.until = [task.serial for task in tasks], time.time() + LEASE_SECONDS
            if count == 0 and not lease.history:
                del leases[person]
            save_leases(self.store, self.name, leases)
        return tasks

    def answer(self, person: str, serial: int, group: str) -> str | None:
        """Store `group`, or "cannot tell", as the answer of `person`, replacing their earlier one.

        If `next` assigned the account to `person` again, the answer is stored beside the first.

        Returns:
            The account's decided group if that overrides the answer, or else the answer as it is
            spelt in the study. None if the account is closed or erased, in which case nothing is stored.

        Raises:
            InputError: `group` is unknown, or the account was not drawn.
        """
        with edit_labels(self.store, self.name) as editor:
            variable, leases = self.variable(), load_leases(self.store, self.name)
            person = self._resolve_person(person, leases)
            group = resolve_group(group, variable.groups, "group", allow_cannot_tell=True)
            if serial not in variable.list_drawn_serials():
                message = f"Account {serial!r} was not drawn. Pass the serial of a task from Desk.next()."
                raise InputError(message, code="account_not_drawn", parameter="serial", value=serial)
            if find_unlabellable(self.store, [serial := int(serial)]):
                return None
            lease, answers = leases.setdefault(person, LabellerLease()), editor.get_answers(serial)
            is_repeat = serial in lease.repeats and person in answers
            editor.set_answers(serial, answers | {person + REPEAT_SUFFIX * is_repeat: group})
            lease.history = [*(other for other in lease.history if other != serial), serial][
                -_MAX_UNDO_DEPTH:
            ]
            save_leases(self.store, self.name, leases)
            return editor.get_decision(serial) or group

    def undo(self, person: str) -> AnnotationTask | None:
        """Delete the latest answer of `person`, and return its account, or None if there is none."""
        with edit_labels(self.store, self.name) as editor:
            leases = load_leases(self.store, self.name)
            person = self._resolve_person(person, leases)
            lease = leases.get(person, LabellerLease())
            while lease.history:
                answers = editor.get_answers(serial := lease.history.pop())
                if answers.pop(person + REPEAT_SUFFIX, None) or answers.pop(person, None):
                    if person not in answers:
                        lease.repeats.discard(serial)
                    editor.set_answers(serial, answers)
                    lease.held, lease.until = [serial, *lease.held], time.time() + LEASE_SECONDS
                    save_leases(self.store, self.name, leases)
                    return next(self._load_tasks([serial]), None)
        return None

    def differences(self) -> list[Difference]:
        """Return every difference, settled or not, in order of serial."""
        labels = self.store.read_labels(self.name)
        tasks = self._load_tasks(serial for serial, label in labels.items() if has_difference(label))
        return [Difference(task, labels[task.serial].answers, labels[task.serial].group) for task in tasks]

    def settle(self, serial: int, group: str, *, expected: Difference | None = None) -> None:
        """Decide a difference, or change its decision. The labellers' answers, and so kappa, are unchanged.

        Args:
            expected: The difference as the caller last read it. If given, a concurrent change is an error.

        Raises:
            InputError: `group` is unknown, the account has no difference, or it is not as `expected`.
        """
        with edit_labels(self.store, self.name) as editor:
            group = resolve_group(group, self.variable().groups, "group", allow_cannot_tell=True)
            label = editor.labels.get(serial, _NO_LABEL)
            if expected and label != Label(expected.settled, expected.answers) and label.group != group:
                state = f"is {label.group!r}" if label.group else "is unsettled"
                message = (
                    f"Someone else changed this account, whose label now {state}. Review it and choose again."
                )
                raise InputError(message, code="concurrent_change", parameter="expected")
            if not has_difference(label) and label.group != group:
                message = f"The answers for account {serial!r} do not differ, so there is nothing to settle."
                raise InputError(message, code="no_difference", parameter="serial", value=serial)
            editor.set_decision(int(serial), group)

    def rename_labeller(self, old_name: str, new_name: str, *, merge: bool = False) -> RenameResult:
        """Like `Study.rename_labeller`, for this desk's variable only."""
        return rename_labeller(self.store, old_name, new_name, merge=merge, variable=self.name)

    def _resolve_person(self, name: str, leases: Mapping[str, LabellerLease]) -> str:
        has_lease = isinstance(name, str) and name in leases
        return name if has_lease else resolve_name(name, self.people(), "person")

    def _rank_candidates(
        self, person: str, leases: Mapping[str, LabellerLease], labels: Mapping[int, Label]
    ) -> list[int]:
        """Return the serials open to `person`: their own lease, then unleased ones, then others' leases."""
        now, keys = time.time(), {key for label in labels.values() for key in label.answers}
        is_alone = keys <= {person, person + REPEAT_SUFFIX}
        holders: defaultdict[int, set[str]] = defaultdict(set)
        for name, lease in leases.items():
            for serial in lease.held if lease.until > now else ():
                holders[serial].add(name)

        priorities: dict[int, int] = {}
        for queue in self.variable().get_queues().values():
            answered_count = sum(serial in labels for serial in queue)
            for index, serial in enumerate(queue):
                label = labels.get(serial, _NO_LABEL)
                required_count = 1 + _is_selected(index, self.overlap)
                is_overridden = label.group not in (None, find_consensus(label.answers))
                is_due = index + REPEAT_DELAY < answered_count and _is_selected(index, self.overlap / 2)
                if is_alone and is_due and len(label.answers) == 1 and not is_overridden:
                    priorities.setdefault(serial, 0)
                if person in label.answers or is_overridden or len(label.answers) >= required_count:
                    continue
                is_available = len(holders[serial] | label.answers.keys()) < required_count
                priorities.setdefault(serial, 0 if person in holders[serial] else 1 if is_available else 2)
        return sorted(priorities, key=priorities.__getitem__)

    def _load_tasks(self, serials: Iterable[int]) -> Iterator[AnnotationTask]:
        for batch in batched(serials, _READ_BATCH_SIZE, strict=False):
            for account in filter(is_labellable, list(self.store.read_accounts(batch))):
                profile = {field: account.profile[field] for field in sort_profile_fields([account.profile])}
                yield AnnotationTask(account.serial, account.id, profile)


def _is_selected(index: int, fraction: float) -> bool:
    """Return whether `index` is in a systematic sample of `fraction` of a queue."""
    return int((index + 1) * fraction) > int(index * fraction)
