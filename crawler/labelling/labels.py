"""Conversion of stored labels to the arrays that the estimators take."""

from collections.abc import Collection, Iterable

import numpy as np

from adjustedwalk.estimation.arrays import Bools
from adjustedwalk.estimation.labels.labels import CANNOT_TELL, SKIPPED, UNLABELLED, AnswerRecord, Draw, Labels

from ..errors import StoreError
from ..models import Label, StoredAccount
from ..placeholder import is_placeholder
from ..storage import documents
from ..storage.base import Store
from .answers import LabelEditor, get_labeller_name, list_leading_groups
from .records import Variable
lazy from ..storage.snapshot import Snapshot


def load_labels(store: Store, variable: Variable, account_count: int) -> Labels:
    """Return the answers and draws of `variable` for the first `account_count` serials."""
    editor = LabelEditor(store, variable.name)
    labels = editor.labels
    code_by_group = {group: code for code, group in enumerate([*variable.groups, CANNOT_TELL])}
    draws = tuple(_load_draw(store, variable, index) for index in range(len(variable.rounds)))
    codes = np.full(account_count, UNLABELLED, dtype=np.int64)
    drawn_serials = {serial for draw in draws for serial in draw.drawn.tolist()}
    if labels.keys() <= drawn_serials:
        codes[sorted(find_unlabellable(store, drawn_serials - labels.keys()))] = SKIPPED
    else:
        # The labels may be a census, in which a closed account must not count as unlabelled.
        codes[mask_closed_accounts(store, account_count)] = SKIPPED
    records = []
    for serial, label in labels.items():
        if serial < account_count:
            codes[serial] = code_by_group[get_effective_answer(serial, label)]
            answers = [(get_labeller_name(key), code_by_group[group]) for key, group in label.answers.items()]
            decision = code_by_group.get(editor.get_decision(serial) or "", UNLABELLED)
            records.append(AnswerRecord(serial, answers, decision))
    return Labels(variable.groups, codes, draws, records)


def _load_draw(store: Store, variable: Variable, round_index: int) -> Draw:
    draw = documents.load_record(store, variable.get_draw_document_name(round_index), Draw)
    if draw is None:
        raise StoreError(
            f"{store.location} is damaged: draw {round_index + 1} of {variable.name!r} is missing.",
            code="damaged_study",
        )
    return draw


def get_effective_answer(serial: int, label: Label) -> str:
    """Return one group for training and counting. `serial` breaks a tie; the estimates use every answer."""
    groups = list_leading_groups(label)
    return groups[serial % len(groups)]


def is_labellable(account: StoredAccount) -> bool:
    """Return False for a closed or erased account, which has no profile to show."""
    return account.closed is None and not is_placeholder(account.id)


def find_unlabellable(store: Store, serials: Iterable[int]) -> set[int]:
    """Return those of `serials` whose accounts are closed or erased."""
    return {account.serial for account in store.read_accounts(sorted(serials)) if not is_labellable(account)}


def mask_closed_accounts(store: Store, account_count: int) -> Bools:
    """Return a mask of the closed and erased accounts among the first `account_count` serials."""
    serials = np.array([*store.read_closed_reasons(), *store.read_erased_serials()], dtype=np.int64)
    closed_mask = np.zeros(account_count, dtype=bool)
    closed_mask[serials[serials < account_count]] = True
    return closed_mask


def count_unlabelled_visited(store: Store, labelled_serials: Collection[int]) -> tuple[int, int]:
    """Return the number of open visited accounts without a label, and the number of all such accounts."""
    snapshot = Snapshot(store)
    visited = snapshot.sampled_serials
    visited = visited[~mask_closed_accounts(store, snapshot.account_count)[visited]]
    return len(np.setdiff1d(visited, list(labelled_serials))), len(visited)
