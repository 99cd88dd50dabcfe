"""Lookup and storage of a study's label variables."""

from adjustedwalk.estimation.errors import InputError, NotEnoughDataError

from ..storage import documents
from ..storage.base import Store
from .groups import find_closest_name, resolve_name
from .records import Variable

DEFAULT_VARIABLE = "group"
_DOCUMENT_PREFIX = "variable/"
_TYPO_SIMILARITY = 0.75


def list_variable_names(store: Store) -> list[str]:
    names = store.list_documents()
    return [name.removeprefix(_DOCUMENT_PREFIX) for name in names if name.startswith(_DOCUMENT_PREFIX)]


def load_variable(store: Store, name: str | None = None) -> Variable:
    """Return the stored variable `name`. None selects the only variable, or else the default one."""
    variable = find_variable(store, name)
    names = list_variable_names(store)
    if variable.name in names:
        return variable
    if names:
        raise _create_unknown_variable_error(store, name, f"It has {', '.join(map(repr, names))}.")
    raise NotEnoughDataError(
        f"{store.location} has no labels yet. Begin with `Study.draw_labels()`.", code="no_labels"
    )


def find_variable(store: Store, name: str | None) -> Variable:
    """Like `load_variable`, but return an empty, unsaved variable for a new `name`."""
    documents.load_settings(store)
    names = list_variable_names(store)
    if name is None and len(names) > 1 and DEFAULT_VARIABLE not in names:
        raise InputError(
            f"{store.location} has the label variables {', '.join(map(repr, names))}. Set `variable`.",
            code="ambiguous_variable",
            parameter="variable",
        )
    if name is None:
        name = names[0] if len(names) == 1 else DEFAULT_VARIABLE
    return read_variable(store, resolve_name(name, names, "variable"))


def check_variable_typo(store: Store, name: str) -> None:
    """Reject a new `name` that resembles an existing one, because a variable cannot be deleted."""
    names = list_variable_names(store)
    if name not in names and (closest := find_closest_name(name, names, min_similarity=_TYPO_SIMILARITY)):
        hint = f"Did you mean {closest!r}? To create a variable, name its groups with `groups`."
        raise _create_unknown_variable_error(store, name, hint)


def read_variable(store: Store, name: str) -> Variable:
    """Return the variable with exactly this `name`, or an empty one, in a single read."""
    return documents.load_record(store, _DOCUMENT_PREFIX + name, Variable) or Variable(name=name)


def save_variable(store: Store, variable: Variable) -> None:
    documents.save_record(store, _DOCUMENT_PREFIX + variable.name, variable)


def _create_unknown_variable_error(store: Store, name: str | None, hint: str) -> InputError:
    message = f"{store.location} has no label variable {name!r}. {hint}"
    return InputError(message, code="unknown_variable", parameter="variable", value=name)
