"""Edits of stored labels: each labeller's own answer, and the decision that overrides those answers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
lazy from statistics import multimode

from ..models import Label
from ..storage import documents
from ..storage.base import Store

REPEAT_SUFFIX = " (again)"
"""A labeller's second answer for an account is stored under their name with this suffix."""


def get_labeller_name(answer_key: str) -> str:
    return answer_key.removesuffix(REPEAT_SUFFIX)


def list_leading_groups(label: Label) -> list[str]:
    """Return the decision or consensus, or else the most frequent answers, sorted."""
    return [label.group] if label.group is not None else sorted(multimode(label.answers.values()))


def find_consensus(answers: Mapping[str, str]) -> str | None:
    """Return the group that every labeller chose, or None."""
    groups = set(answers.values())
    return groups.pop() if len(groups) == 1 else None


def has_difference(label: Label) -> bool:
    """Return whether any labeller's answer differs from another's or from the decision."""
    return len({label.group, *label.answers.values()} - {None}) > 1


class LabelEditor:
    """The labels of one variable, with pending changes.

    A decision is a group set by settling a difference or by a sheet without a labeller. `Label.group`
    holds the decision, or else the consensus, so a group other than the consensus is a decision. The
    serials at which the two are equal are stored in a separate document.
    """

    def __init__(self, store: Store, variable_name: str) -> None:
        self._store, self._variable_name = store, variable_name
        self._document_name = f"decisions/{variable_name}"
        self.labels = store.read_labels(variable_name)
        self.changes: dict[int, Label | None] = {}
        self._stored_serials = (
            documents.load_record(store, self._document_name, frozenset[int]) or frozenset()
        )
        self._unanimous_decision_serials = set(self._stored_serials & self.labels.keys())

    def get_answers(self, serial: int) -> dict[str, str]:
        """Return a copy of the account's answers by labeller."""
        return dict(self.labels[serial].answers) if serial in self.labels else {}

    def get_decision(self, serial: int) -> str | None:
        label = self.labels.get(serial, Label(None))
        is_decided = serial in self._unanimous_decision_serials or label.group != find_consensus(
            label.answers
        )
        return label.group if is_decided else None

    def set_answers(self, serial: int, answers: Mapping[str, str]) -> None:
        """Replace the labellers' answers and keep the decision."""
        self._set_label(serial, answers, self.get_decision(serial))

    def set_decision(self, serial: int, group: str) -> None:
        """Replace the decision and keep the labellers' answers."""
        self._set_label(serial, self.get_answers(serial), group)

    def save_changes(self) -> None:
        if self.changes:
            self._store.write_labels(self._variable_name, self.changes)
        if self._unanimous_decision_serials != self._stored_serials:
            documents.save_record(self._store, self._document_name, sorted(self._unanimous_decision_serials))

    def _set_label(self, serial: int, answers: Mapping[str, str], decision: str | None) -> None:
        consensus = find_consensus(answers)
        self._unanimous_decision_serials.discard(serial)
        if decision and decision == consensus:
            self._unanimous_decision_serials.add(serial)
        if not (decision or answers):
            del self.labels[serial]
            self.changes[serial] = None
        elif (label := Label(decision or consensus, dict(sorted(answers.items())))) != self.labels.get(
            serial
        ):
            self.labels[serial] = self.changes[serial] = label


@contextmanager
def edit_labels(store: Store, variable_name: str) -> Iterator[LabelEditor]:
    """Yield an editor inside a write transaction, and store its changes if the block succeeds."""
    with store.transaction():
        editor = LabelEditor(store, variable_name)
        yield editor
        editor.save_changes()
