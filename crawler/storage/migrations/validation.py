"""Structural checks of a format 1 study, which has no checksums.

They run before the first migration commits, so that it does not certify damaged data.
"""

from collections.abc import Iterator

import msgspec
import numpy as np

from .. import documents
from ..base import Store
from ..errors import make_damage_error


def validate_structure(store: Store) -> None:
    """Raise `StoreError` if the study's records are undecodable or inconsistent with each other."""
    try:
        store.verify_integrity()
        invalid_part = next((part for part, is_valid in _evaluate_invariants(store) if not is_valid), None)
    except (ValueError, IndexError, msgspec.DecodeError) as error:
        raise make_damage_error(store.location, f"a record cannot be decoded ({error})") from error
    if invalid_part:
        raise make_damage_error(store.location, f"its {invalid_part} are inconsistent")


def _evaluate_invariants(store: Store) -> Iterator[tuple[str, bool | np.bool_]]:
    """Yield (part, is_valid). Each invariant may assume the earlier ones."""
    names = store.list_documents()
    for name in names:
        msgspec.json.decode(store.read_document(name) or b"")
    yield "documents", documents.SETTINGS in names
    progress, ids = documents.load_progress(store), store.read_ids()
    account_count = len(ids)
    yield (
        "accounts",
        account_count == progress.seen == len(set(ids)) and not any("\0\0" in id_ for id_ in ids),
    )

    def is_in_range(serials: np.ndarray) -> np.bool_:
        return ((serials >= 0) & (serials < account_count)).all()

    lists = store.read_lists()
    yield "lists", is_in_range(lists.account) and is_in_range(lists.entries) and np.diff(lists.account).all()
    steps = store.read_steps()
    is_start = np.diff(steps.chain, prepend=-1) != 0
    is_move = ~is_start & (steps.refusal < 0)
    previous = np.roll(steps.account, 1)
    yield "steps", len(steps.chain) == progress.steps and np.isin(steps.account, lists.account).all()
    yield "steps", (steps.number == np.where(is_start, 0, np.roll(steps.number, 1) + 1)).all()
    yield "steps", (np.where(is_move, steps.other, steps.account) == previous)[~is_start].all()
    yield "steps", (steps.refusal < len(steps.reasons)).all() and (steps.other < account_count).all()
    if len(lists.entries):
        # Keys of directed (owner, entry) pairs: none repeats, and every move follows one.
        keys = np.sort(np.repeat(lists.account, lists.length) * account_count + lists.entries)
        move_keys = (previous * account_count + steps.account)[is_move]
        yield "lists", np.diff(keys).all() and (keys[np.searchsorted(keys, move_keys)] == move_keys).all()
    checks = np.array(store.read_checks(), dtype=np.int64).reshape(-1, 3)[:, :2]
    for part, pairs in [("ties", store.read_ties()), ("pair checks", checks)]:
        yield part, is_in_range(pairs) and (pairs[:, 0] < pairs[:, 1]).all()
    for variable in store.list_variables():
        yield "labels", is_in_range(np.array(list(store.read_labels(variable))))
        if (scores := store.read_scores(variable)) is not None:
            scored = scores[~np.isnan(scores).all(axis=1)]
            # Replacing all groups of a variable leaves one column of zeros.
            yield "scores", np.allclose(scored.sum(axis=1), 1, rtol=0, atol=1e-4) or not scored.any()
