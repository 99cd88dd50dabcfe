"""Changes to a variable's groups and codebook that keep its answers and scores valid."""

from collections.abc import Iterable
from itertools import compress

from msgspec.structs import replace

from adjustedwalk.estimation.errors import InputError

from ..storage import documents
from ..storage.base import Store
from .groups import normalize_name, resolve_group, validate_groups
from .records import Codebook, Variable
from .variables import find_variable, read_variable, save_variable
lazy from .codebooks import CodebookLike, read_codebook


def define_variable(
    store: Store,
    name: str | None = None,
    *,
    groups: str | Iterable[object] | None = None,
    codebook: CodebookLike | None = None,
) -> Variable:
    """Create a variable, or change its groups or codebook, and store it."""
    documents.load_settings(store)
    with store.transaction():
        variable = revise_variable(store, find_variable(store, name), groups, codebook)
        save_revised_variable(store, variable)
    return variable


def require_groups(variable: Variable) -> None:
    """Raise InputError unless the groups of `variable` are named."""
    if not variable.groups:
        message = 'The groups are not named yet. Name them, as in `groups="journalist,other"`.'
        raise InputError(message, code="missing_groups", parameter="groups")


def save_revised_variable(store: Store, variable: Variable) -> None:
    """Store a result of `revise_variable`, and delete the score columns of removed groups."""
    is_retained = [group in variable.groups for group in read_variable(store, variable.name).groups]
    if not all(is_retained) and (scores := store.read_scores(variable.name)) is not None:
        retained_scores = scores[:, is_retained[: scores.shape[1]]]
        # If no group is retained every score is 0, and the store requires at least one column.
        store.write_scores(variable.name, retained_scores if retained_scores.size else scores[:, :1])
    save_variable(store, variable)


def revise_variable(
    store: Store, variable: Variable, groups: str | Iterable[object] | None, codebook: CodebookLike | None
) -> Variable:
    """Return `variable` with `groups` and `codebook`, where given, without storing it.

    Raises:
        InputError: `groups` omits a group that is in use, or `codebook` defines an unknown group.
    """
    book = variable.codebook if codebook is None else read_codebook(codebook)
    if groups is None and book.meanings and not variable.groups:
        groups = list(book.meanings)
    if groups is not None:
        variable = replace(variable, groups=_merge_groups(store, variable, validate_groups(groups)))
    meanings = {}
    for name, meaning in book.meanings.items():
        try:
            meanings[resolve_group(name, variable.groups, "codebook", allow_cannot_tell=True)] = meaning
        except InputError as error:
            # A stored codebook drops the definitions of removed groups.
            if codebook is not None:
                error.args = (f"In the codebook, {error}",)
                raise
    return replace(variable, codebook=Codebook(book.notes, meanings))


def _merge_groups(store: Store, variable: Variable, groups: tuple[str, ...]) -> tuple[str, ...]:
    """Keep the order of existing groups once any is in use, since it is the order of the score columns."""
    labels = store.read_labels(variable.name).values()
    used_groups = {group for label in labels for group in (label.group, *label.answers.values())}
    if (scores := store.read_scores(variable.name)) is not None:
        used_groups.update(compress(variable.groups, (scores > 0).sum(axis=0)))
    if used_groups.isdisjoint(variable.groups):
        return groups
    new_groups = {normalize_name(group): group for group in groups}
    retained_groups = []
    for group in variable.groups:
        if new_groups.pop(normalize_name(group), None):
            retained_groups.append(group)
        elif group in used_groups:
            raise InputError(
                f"The group {group!r} is in use by answers or scores, so `groups` must include it. "
                "For a different set of groups, create a new variable with `variable`.",
                code="group_in_use",
                parameter="groups",
                value=groups,
            )
    return (*retained_groups, *new_groups.values())
