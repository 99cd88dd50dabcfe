"""Drawing a round of accounts to label."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from msgspec.structs import replace

from adjustedwalk.estimation.arrays import Floats, Ints
from adjustedwalk.estimation.errors import InputError, NotEnoughDataError
from adjustedwalk.estimation.labels.labels import SKIPPED, UNLABELLED, Draw, Labels
from adjustedwalk.estimation.labels.sampling import draw_labels
from adjustedwalk.estimation.messages import format_count
from adjustedwalk.estimation.results import Caveat

from ..arguments import require_integer
from ..storage import documents
from ..storage.base import Store
from ..storage.snapshot import Snapshot
from .codebooks import CodebookLike
from .definition import revise_variable, save_revised_variable
from .labels import find_unlabellable, load_labels, mask_closed_accounts
from .oversampling import compute_oversampling_factors
from .records import DrawSettings, Round, RoundPlan, Variable
from .sheets import build_blank_sheet, write_sheet
from .summary import DEFAULT_DRAW_COUNT, summarize_labels
from .variables import check_variable_typo, find_variable

SHEET_SIZE = 100
"""The size of each sheet of a draw without `count`."""
_PROFILE_SAMPLE_SIZE = 500


@dataclass(frozen=True, eq=False)
class DrawResult:
    """The variable after a draw, and the sheet to fill in."""

    variable: Variable
    sheet: pd.DataFrame
    """One row for each account, in labelling order: `key`, `id`, its profile and an empty `group`."""
    warnings: tuple[Caveat, ...]


def draw_sheet(
    store: Store,
    count: int | None,
    *,
    compute_scores: Callable[[Snapshot, str, Labels], Floats | None],
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    variable: str | None = None,
    groups: str | Iterable[object] | None = None,
    codebook: CodebookLike | None = None,
    favour: str | None = None,
    where: str | None = None,
    target: str | None = None,
    seed: int = 0,
) -> DrawResult:
    """Draw `count` unanswered accounts in labelling order. `Study.draw_labels` documents the parameters.

    Unanswered accounts from rounds with the same settings come first, and a new round supplies the
    remainder, so repeating a draw returns the same sheet. Nothing is stored if `out` cannot be written.
    """
    require_integer("count", count, minimum=1)
    require_integer("seed", seed, minimum=0)
    snapshot = Snapshot(store)
    original = find_variable(store, variable)
    revised = revise_variable(store, original, groups, codebook)
    if not revised.groups:
        check_variable_typo(store, original.name)
    _ = snapshot.design  # This reads `progress` too, in the same transaction.
    if target is None:
        # Suggested commands omit "all", so a variable that was drawn with it keeps it.
        keeps_all = original.rounds and original.rounds[-1].design.target == "all"
        target = "all" if keeps_all else snapshot.settings.target
    settings = DrawSettings(
        steps=snapshot.progress.steps, where=where, favour=favour, target=target, seed=seed
    )
    plan = None
    if count is None:
        plan, count = _plan_sheet(store, revised, where)
    pending = list_pending_serials(store, revised, settings)[:count]
    draw = None
    if size := count - len(pending):
        labels = load_labels(store, revised, snapshot.design.node_count)
        # Scores belong to the stored groups.
        scores = compute_scores(snapshot, revised.name, labels) if revised.groups == original.groups else None
        try:
            draw = draw_round(
                snapshot, revised, settings, size, labels=labels, pending=pending, scores=scores, plan=plan
            )
        except NotEnoughDataError:
            if not pending:
                raise
    serials = pending + (draw.queue.tolist() if draw else [])

    sheet = build_blank_sheet(store, serials, revised.name)
    with store.transaction():
        if find_variable(store, original.name) != original:
            message = f"Another process changed {original.name!r} during the draw. Draw again."
            raise InputError(message, code="concurrent_change")
        if draw:
            revised = save_round(store, revised, settings, draw, plan)
        else:
            save_revised_variable(store, revised)
        if out is not None:
            write_sheet(store, sheet, out, overwrite=overwrite)
    return DrawResult(revised, sheet, tuple(_generate_warnings(count, len(pending), len(serials))))


def _plan_sheet(store: Store, variable: Variable, where: str | None) -> tuple[RoundPlan, int]:
    """Return the unfinished plan for `where`, or else a new one, and the size of its next sheet."""
    summary, last_round = summarize_labels(store, variable), variable.rounds[-1] if variable.rounds else None
    plan = last_round.plan if last_round and last_round.design.where == where else None
    total = (
        plan.count if plan and plan.count and plan.count > summary.done else summary.done + DEFAULT_DRAW_COUNT
    )
    return RoundPlan(count=total), min(SHEET_SIZE, total - summary.done)


def list_pending_serials(store: Store, variable: Variable, settings: DrawSettings) -> list[int]:
    labels = store.read_labels(variable.name)
    pending = [serial for serial in variable.get_queues().get(settings, []) if serial not in labels]
    closed_serials = find_unlabellable(store, pending)
    return [serial for serial in pending if serial not in closed_serials]


def save_round(
    store: Store, variable: Variable, settings: DrawSettings, draw: Draw, plan: RoundPlan | None = None
) -> Variable:
    """Store `variable` with `draw` as its next round, and return it. The caller holds the transaction."""
    if np.isinf(draw.times[-1]):  # No account is left for another round.
        plan = None
    documents.save_record(store, variable.get_draw_document_name(len(variable.rounds)), draw)
    variable = replace(variable, rounds=(*variable.rounds, Round(settings, tuple(draw.queue.tolist()), plan)))
    save_revised_variable(store, variable)
    return variable


def draw_round(
    snapshot: Snapshot,
    variable: Variable,
    settings: DrawSettings,
    count: int,
    *,
    labels: Labels,
    pending: list[int],
    scores: Floats | None,
    plan: RoundPlan | None = None,
) -> Draw:
    """Draw `count` accounts to follow the `pending` serials. Closed accounts become SKIPPED in `labels`."""
    store, design = snapshot.store, snapshot.design
    closed_mask = mask_closed_accounts(store, snapshot.account_count)
    labels.codes[closed_mask & (labels.codes == UNLABELLED)] = SKIPPED
    factors = None
    if settings.favour is not None:
        factors = compute_oversampling_factors(snapshot, variable, scores, settings.favour)
    is_listed = ~closed_mask
    is_listed[design.sampled_nodes] = False
    return draw_labels(
        design,
        count,
        earlier=labels,
        pending=pending,
        planned_count=(plan.count or DEFAULT_DRAW_COUNT) if plan else 0,
        scores=scores,
        rank=snapshot.resolve_ranking()[1],
        favour=factors,
        domain=snapshot.compute_domain_mask(settings.where),
        entries=_has_listed_profiles(store, design.sampled_nodes, np.flatnonzero(is_listed)),
        target=settings.target,
        seed=settings.seed,
    )


def _has_listed_profiles(store: Store, visited: Ints, listed: Ints) -> bool:
    """Return whether accounts seen only in lists have the usual text fields of visited accounts."""

    def compute_field_frequencies(serials: Ints) -> pd.Series[float]:
        sample = serials[:: max(1, len(serials) // _PROFILE_SAMPLE_SIZE)].tolist()
        fields = [
            {name: 1.0 for name, value in account.profile.items() if isinstance(value, str)}
            for account in store.read_accounts(sample)
        ]
        return pd.DataFrame(fields).fillna(0.0).mean()

    frequencies = compute_field_frequencies(visited)
    return set(frequencies.index[frequencies >= 0.1]) <= set(compute_field_frequencies(listed).index)


def _generate_warnings(requested_count: int, pending_count: int, drawn_count: int) -> Iterator[Caveat]:
    if pending_count:
        yield Caveat(
            "drawn_before",
            f"This draw repeats {format_count(pending_count, 'unanswered account')} from an earlier one. "
            "Import any sheet that has their answers.",
        )
    if drawn_count < requested_count:
        yield Caveat(
            "few_to_draw",
            f"Only {format_count(drawn_count, 'account')} could be drawn, not {requested_count:,}.",
        )
