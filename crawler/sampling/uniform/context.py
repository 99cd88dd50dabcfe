"""Chooses the accounts for which a round reads one page of follows, to predict their groups better."""

from collections.abc import Mapping, Sequence

import numpy as np

from adjustedwalk.estimation.designs.uniform.selection import (
    ListKind,
    compute_tie_fractions,
    select_context_accounts,
)

from ...sources.base import Account
from .fetcher import SelectedLists, Unit
from .readers import MeasuredAccount


def choose_context_accounts(
    units: Sequence[Unit],
    lists: Mapping[ListKind, SelectedLists],
    new_accounts: Mapping[str, MeasuredAccount],
    request_counts: Mapping[str, float],
) -> list[Account]:
    """Return the `units` that follow the most, and the far endpoints of the ties with the most weight.

    Owners of `lists` have context already. An endpoint must be among the open `new_accounts`, so that no
    later round chooses it again.
    """
    owner_ids = {unit.measured.account.id for selected in lists.values() for unit in selected.owners}
    unread = [unit.measured for unit in units if unit.measured.account.id not in owner_ids]
    ties = lists["ties"]
    endpoints, rows = [], []
    for owner, probability, result in zip(ties.owners, ties.probabilities, ties.results, strict=True):
        for endpoint in filter(None, map(new_accounts.get, result.edge_ids)):
            weight = result.length / result.selected_count / probability * (endpoint.follow_length > 0)
            endpoints.append(endpoint)
            rows.append((weight, owner.measured.tie_length, endpoint.tie_length))
    columns = np.reshape(rows, (-1, 3)).T
    fractions = compute_tie_fractions(columns[1:].ravel(), np.arange(2 * len(rows)).reshape(2, -1))
    candidates = {
        "accounts": (unread, np.array([each.follow_length for each in unread], dtype=float)),
        "endpoints": (endpoints, columns[0] * fractions),
    }
    chosen = {
        accounts[index].account.id: accounts[index].account
        for kind, (accounts, priorities) in candidates.items()
        for index in select_context_accounts(priorities, request_counts[kind]).tolist()
    }
    return [account for account_id, account in chosen.items() if account_id not in owner_ids]
