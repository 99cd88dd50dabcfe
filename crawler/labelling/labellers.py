"""The people who label: their leases on accounts, and renaming and merging them."""

from dataclasses import dataclass

from msgspec import Struct

from adjustedwalk.estimation.errors import InputError

from ..storage import documents
from ..storage.base import Store
from .answers import REPEAT_SUFFIX, edit_labels, get_labeller_name
from .groups import resolve_name, validate_name
from .variables import list_variable_names


class LabellerLease(Struct):
    """One labeller's reserved accounts and undo history. The encoded field names are the stored format."""

    held: list[int] = []
    """The serials that are assigned to other labellers last, until the Unix time `until`."""
    until: float = 0.0
    history: list[int] = []
    """The serials that `Desk.undo` can revert, oldest first."""
    repeats: set[int] = set()
    """The serials that were assigned again after an answer, to measure the labeller's error rate."""


@dataclass(frozen=True)
class MergeConflict:
    """An account that both merged labellers answered, with different groups."""

    variable: str
    id: str
    kept: str
    discarded: str


@dataclass(frozen=True, kw_only=True)
class RenameResult:
    """The outcome of renaming or merging a labeller."""

    name: str
    """The name under which the answers are now stored."""
    answer_count: int
    """The number of answers that the old name had."""
    conflicts: tuple[MergeConflict, ...]


def load_leases(store: Store, variable_name: str) -> dict[str, LabellerLease]:
    return documents.load_record(store, f"desk/{variable_name}", dict[str, LabellerLease]) or {}


def save_leases(store: Store, variable_name: str, leases: dict[str, LabellerLease]) -> None:
    documents.save_record(store, f"desk/{variable_name}", leases)


def list_labellers(store: Store, variable_name: str) -> list[str]:
    """Return the sorted names of everyone with an answer or a lease."""
    keys = {key for label in store.read_labels(variable_name).values() for key in label.answers}
    return sorted(set(map(get_labeller_name, keys)) | load_leases(store, variable_name).keys())


def rename_labeller(
    store: Store, old_name: str, new_name: str, *, merge: bool = False, variable: str | None = None
) -> RenameResult:
    """Move the answers and undo history of `old_name` to `new_name`. Decisions are unchanged.

    Args:
        merge: Allow `new_name` to be an existing labeller. Where both answered an account, the
            answer of `new_name` is kept, and the result lists those that differed.
        variable: The exact name of the only variable to change. None changes all.

    Raises:
        InputError: `old_name` is unknown, or `new_name` exists and `merge` is False.
    """
    documents.load_settings(store)
    answer_count, conflicts = 0, []
    with store.transaction():
        variable_names = [variable] if variable else list_variable_names(store)
        names_by_variable = {name: list_labellers(store, name) for name in variable_names}
        names = sorted({name for names in names_by_variable.values() for name in names})
        old_name, new_name = _resolve_rename(names, old_name, new_name, merge)
        for variable_name, variable_labellers in names_by_variable.items():
            # The spelling of a name may differ between variables.
            source = resolve_name(old_name, variable_labellers, "old_name")
            target = resolve_name(new_name, set(variable_labellers) - {source}, "new_name")
            with edit_labels(store, variable_name) as editor:
                for serial in [serial for serial, label in editor.labels.items() if source in label.answers]:
                    answers = editor.get_answers(serial)
                    group = answers.pop(source)
                    if answers.setdefault(target, group) != group:
                        (account,) = store.read_accounts([serial])
                        conflicts.append(MergeConflict(variable_name, account.id, answers[target], group))
                    if repeated_group := answers.pop(source + REPEAT_SUFFIX, None):
                        answers.setdefault(target + REPEAT_SUFFIX, repeated_group)
                    editor.set_answers(serial, answers)
                    answer_count += 1
            leases = load_leases(store, variable_name)
            if lease := leases.pop(source, None):
                if target in leases:
                    leases[target].history[:0] = lease.history
                    leases[target].repeats |= lease.repeats
                leases.setdefault(target, lease)
                save_leases(store, variable_name, leases)
    return RenameResult(name=new_name, answer_count=answer_count, conflicts=tuple(conflicts))


def _resolve_rename(names: list[str], old_name: str, new_name: str, merge: bool) -> tuple[str, str]:
    if (old_name := resolve_name(old_name, names, "old_name")) not in names:
        raise InputError(
            f"There is no labeller {old_name!r}. The study has {', '.join(map(repr, names)) or 'none'}.",
            code="unknown_labeller",
            parameter="old_name",
            value=old_name,
        )
    if resolve_name(new_name, [old_name], "new_name") == old_name:
        return old_name, validate_name(new_name, "new_name")
    if (new_name := resolve_name(new_name, names, "new_name")) in names and not merge:
        raise InputError(
            f"{new_name!r} is already a labeller. If {old_name!r} is the same person, pass `merge=True`.",
            code="labeller_exists",
            parameter="new_name",
            value=new_name,
        )
    return old_name, new_name
