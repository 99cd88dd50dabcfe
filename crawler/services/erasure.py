"""Erasing an account from a study, at its owner's request."""

import re
from collections import Counter
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

from adjustedwalk.estimation.errors import InputError

from ..models import FORGOTTEN, Batch, Profile, StoredAccount
from ..placeholder import is_placeholder, make_placeholder
from ..storage import documents
from ..storage.base import Store

type Outcome = Literal["erased", "already erased", "barred"]
_BLUESKY_ADDRESS_PATTERN = re.compile(r"(?:at://|(?:https://)?bsky\.app/profile/)([^/?#]+)/?")
_HOST_PATTERN = re.compile(r"https?://([^/:]+)")


@dataclass(frozen=True)
class ErasureResult:
    """What `Study.forget` did with one account."""

    name: str
    """The id or handle as given."""
    outcome: Outcome
    """`barred`: the study has no such account, and a crawl will refuse one with that id."""


def forget_accounts(store: Store, *names: str | int) -> list[ErasureResult]:
    """Erase the id, profile, labels and scores of accounts, named by id or handle, atomically.

    A placeholder keeps each account's steps and ties, so that the walk's weights stay valid.

    Raises:
        InputError: A name is empty, or is a handle that matches no account or several.
        StoreError: The study is missing or damaged, or is being crawled.
    """
    documents.load_settings(store)
    for name in names:
        # Otherwise str(list) would be barred as an id, and reported as a success.
        if not isinstance(name, str | Integral):
            raise InputError(
                f"Expected an id or a handle, not a {type(name).__name__}. For several: forget(*accounts).",
                code="invalid_type",
                parameter="accounts",
            )
    requested_names = list(dict.fromkeys(str(name).strip() for name in names))
    if "" in requested_names:
        raise InputError(
            "Expected an id or a handle, not an empty string.", code="empty_id", parameter="accounts"
        )
    with store.acquire_crawl_lock():
        with store.transaction():
            ids = store.read_ids()
            lookup_names = [_parse_bluesky_address(name, ids) for name in requested_names]
            serials = _find_serials(store, ids, lookup_names)
            outcomes = [_erase_or_bar_id(store, ids, name, serials.get(name)) for name in lookup_names]
            erased = [
                serials[name] for name, each in zip(lookup_names, outcomes, strict=True) if each == "erased"
            ]
            if erased:
                store.erase_accounts({serial: ids[serial] for serial in erased})
            progress = documents.load_progress(store)
            progress.seen, progress.closed = len(ids), dict(Counter(store.read_closed_reasons().values()))
            documents.save_record(store, documents.PROGRESS, progress)
        # This also completes an earlier erasure that was interrupted after its commit.
        store.scrub_free_space()
    return list(map(ErasureResult, requested_names, outcomes, strict=True))


def _parse_bluesky_address(name: str, ids: list[str]) -> str:
    """Return the DID or @handle in a Bluesky address, or else `name`. A closed account has only a DID."""
    address = _BLUESKY_ADDRESS_PATTERN.fullmatch(name)
    if address is None or not any(map(_is_did, ids)):
        return name
    return address[1] if _is_did(address[1]) else f"@{address[1]}"


def _erase_or_bar_id(store: Store, ids: list[str], name: str, serial: int | None) -> Outcome:
    """Put the placeholder of `name` in `ids`. Only that of an unknown account is also stored."""
    if serial is None and make_placeholder(name) in ids:
        serial = ids.index(make_placeholder(name))
    if is_placeholder(name if serial is None else ids[serial]):
        return "already erased"
    if serial is not None:
        ids[serial] = make_placeholder(ids[serial])
        return "erased"
    if not _is_plausible_id(name, ids):
        raise InputError(
            f"No account in {store.location} has the handle {name!r}, so nothing was erased. "
            "Give its id instead: some accounts are stored without a handle, and an id can be barred.",
            code="unknown_handle",
            parameter="accounts",
            value=name,
        )
    ids.append(make_placeholder(name))
    barred = StoredAccount(len(ids) - 1, ids[-1], {}, FORGOTTEN)
    store.append_batch(Batch(accounts=[barred], progress=documents.load_progress(store)))
    return "barred"


def _is_plausible_id(name: str, ids: list[str]) -> bool:
    """Return whether `name` has the form of `ids`, so that a mistyped handle is not barred as an id."""
    real_ids = [stored_id for stored_id in ids if not is_placeholder(stored_id)]
    if name.startswith("@") or ("://" in name and not any("://" in stored_id for stored_id in real_ids)):
        return False
    return all(predicate(name) or not all(map(predicate, real_ids)) for predicate in (str.isdecimal, _is_did))


def _is_did(name: str) -> bool:
    return name.startswith("did:")


def _find_serials(store: Store, ids: list[str], names: list[str]) -> dict[str, int]:
    """Return the serial of each name that matches an account. Call before erasing, which deletes handles."""
    candidate_ids = {*names, *map(make_placeholder, names)}
    serial_by_id = {stored_id: serial for serial, stored_id in enumerate(ids) if stored_id in candidate_ids}
    serial_by_name = {
        name: serial_by_id[stored_id]
        for name in names
        for stored_id in (name, make_placeholder(name))
        if stored_id in serial_by_id
    }
    handles = [name for name in names if name not in serial_by_name]
    return serial_by_name | _find_serials_by_handle(store, handles) if handles else serial_by_name


def _find_serials_by_handle(store: Store, names: list[str]) -> dict[str, int]:
    accounts_by_handle: dict[str, list[StoredAccount]] = {_normalize_handle(name): [] for name in names}
    for account in store.read_accounts():
        for handle in _list_handles(account.profile) & accounts_by_handle.keys():
            accounts_by_handle[handle].append(account)
    serial_by_name = {}
    for name in names:
        accounts = accounts_by_handle[_normalize_handle(name)]
        if len(accounts) > 1:
            ids = ", ".join(repr(account.id) for account in accounts[:10])
            raise InputError(
                f"{len(accounts)} accounts have had the handle {name!r}. Give the id instead: {ids}.",
                code="ambiguous_handle",
                parameter="accounts",
                value=name,
            )
        if accounts:
            serial_by_name[name] = accounts[0].serial
    return serial_by_name


def _list_handles(profile: Profile) -> set[str]:
    """Return the normalized handle, profile URL and Mastodon-style handle@server."""
    names = [str(profile[field]) for field in ("handle", "url") if field in profile]
    if len(names) == 2 and (server := _HOST_PATTERN.match(names[1])):
        names.append(f"{names[0]}@{server[1]}")
    return set(map(_normalize_handle, names))


def _normalize_handle(name: str) -> str:
    return name.casefold().removeprefix("https://").removeprefix("@").removesuffix("/")
