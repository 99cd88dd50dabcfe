"""Validation and matching of the names of groups, variables and labellers."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.labels.labels import CANNOT_TELL

MAX_GROUPS = 50
MAX_NAME_LENGTH = 100
_CANNOT_TELL_SPELLINGS = (CANNOT_TELL, "can't tell", "cant tell", "can not tell", "?")


def normalize_name(name: str) -> str:
    """Remove differences of case, spacing and Unicode form, and the .0 that spreadsheets append."""
    normalized = unicodedata.normalize("NFKC", name).casefold().replace("’", "'").replace("_", " ")
    return re.sub(r"^(\d+)[.,]0+$", r"\1", " ".join(normalized.split()))


def index_group_names(groups: Iterable[str]) -> dict[str, str]:
    """Map the normalized spelling of each valid answer to the answer."""
    return dict.fromkeys(_CANNOT_TELL_SPELLINGS, CANNOT_TELL) | {
        normalize_name(group): group for group in groups
    }


def validate_name(name: object, parameter: str) -> str:
    """Return `name` trimmed. `parameter` is the keyword that supplied it."""
    trimmed = name.strip() if isinstance(name, str) else ""
    if not 0 < len(trimmed) <= MAX_NAME_LENGTH or "Cs" in map(unicodedata.category, trimmed):
        raise InputError(
            f"A name must be text of 1 to {MAX_NAME_LENGTH} characters, not {name!r:.{MAX_NAME_LENGTH}}.",
            code="invalid_name",
            parameter=parameter,
            value=name,
        )
    return trimmed


def resolve_name(name: str, existing_names: Iterable[str], parameter: str) -> str:
    """Validate `name`, and return its spelling in `existing_names` if it occurs there."""
    name = validate_name(name, parameter)
    matches = [existing for existing in existing_names if normalize_name(existing) == normalize_name(name)]
    return name if name in matches or not matches else matches[0]


def validate_groups(names: str | Iterable[object]) -> tuple[str, ...]:
    """Parse a list or comma-separated text. "Cannot tell" is always an answer, so it is omitted."""
    groups: dict[str, str] = {}
    for raw_name in names.split(",") if isinstance(names, str) else map(str, names):
        name = validate_name(raw_name, "groups")
        if (key := normalize_name(name)) in groups:
            raise InputError(
                f"The groups {groups[key]!r} and {name!r} differ only in case or spacing. Remove one.",
                code="duplicate_group",
                parameter="groups",
                value=name,
            )
        if key not in _CANNOT_TELL_SPELLINGS:
            groups[key] = name
    if not 2 <= len(groups) <= MAX_GROUPS:
        raise InputError(
            f"A label variable needs 2 to {MAX_GROUPS} groups, not {len(groups)}. "
            'Name them all, as in `groups="journalist,other"`.',
            code="invalid_group_count",
            parameter="groups",
            value=tuple(groups.values()),
        )
    return tuple(groups.values())


def find_closest_name(name: str, candidates: Sequence[str], *, min_similarity: float = 0.6) -> str | None:
    """Return the candidate of which `name` is most likely a typo."""
    index = {normalize_name(candidate): candidate for candidate in candidates}
    matches = difflib.get_close_matches(normalize_name(name), index, n=1, cutoff=min_similarity)
    return index[matches[0]] if matches else None


def describe_unknown_group(name: str, groups: Sequence[str]) -> str:
    """Return the error message for a `name` that is not in `groups`."""
    closest = find_closest_name(
        name, groups if normalize_name(name) == CANNOT_TELL else [*groups, CANNOT_TELL]
    )
    hint = f"Did you mean {closest!r}?" if closest else f"The groups are {', '.join(map(repr, groups))}."
    return f"{name[:MAX_NAME_LENGTH]!r} is not a group. {hint}"


def resolve_group(
    name: object, groups: Sequence[str], parameter: str, *, allow_cannot_tell: bool = False
) -> str:
    """Return the spelling of `name` in `groups`, or raise InputError. `parameter` supplied `name`."""
    group = index_group_names(groups).get(normalize_name(str(name)))
    if group is None or (group == CANNOT_TELL and not allow_cannot_tell):
        raise InputError(
            describe_unknown_group(str(name), groups), code="unknown_group", parameter=parameter, value=name
        )
    return group
