"""Adaptive rounds of labels: the classifier is refitted before each draw."""

from typing import SupportsFloat

from msgspec.structs import replace

from adjustedwalk.estimation.arrays import Floats
from adjustedwalk.estimation.errors import InputError, NotEnoughDataError
from adjustedwalk.estimation.groups.planning import compute_current_margin
from adjustedwalk.estimation.labels.labels import Labels
from adjustedwalk.estimation.labels.rounds import compute_round_size

from ..arguments import require_integer
from ..labelling.codebooks import CodebookLike
from ..labelling.definition import define_variable, require_groups, revise_variable
from ..labelling.draws import draw_round, list_pending_serials, save_round
from ..labelling.records import DrawSettings, RoundPlan, Variable
from ..labelling.summary import DEFAULT_DRAW_COUNT, summarize_labels
from ..labelling.variables import check_variable_typo, find_variable, load_variable
from ..scoring.training import get_current_scores
from ..storage.base import Store
from ..storage.snapshot import Snapshot
from .analysis import Analysis


def refit_scores(snapshot: Snapshot, variable: str, labels: Labels) -> Floats | None:
    """Return the scores for a draw, retrained if they are stale. Nothing is stored."""
    scores = get_current_scores(snapshot, variable, labels, keep=False)
    return scores.verified_probabilities if scores else None


def resolve_round_plan(variable: Variable, count: int | None, margin: float | None) -> RoundPlan | None:
    """Return the requested plan, or else the last round's, or else the default one if nothing is drawn.

    Raises:
        InputError: `count` or `margin` is out of range.
    """
    if count is not None:
        require_integer("count", count, minimum=1)
    if margin is not None and not (isinstance(margin, SupportsFloat) and 0 < float(margin) < 0.5):
        message = f"`margin` must be a fraction between 0 and 0.5, such as 0.03 for 3 points, not {margin!r}."
        raise InputError(message, code="invalid_margin", parameter="margin", value=margin)
    if count is not None or margin is not None:
        return RoundPlan(count=count and int(count), margin=margin and float(margin))
    return variable.rounds[-1].plan if variable.rounds else RoundPlan(count=DEFAULT_DRAW_COUNT)


def compute_share_margin(analysis: Analysis) -> float | None:
    """Return the largest half-width of the groups' shares in the last round's domain, or None."""
    snapshot, scores = analysis.snapshot, analysis.scores
    domain = snapshot.compute_domain_mask(analysis.variable.rounds[-1].design.where)
    return compute_current_margin(
        snapshot.design, analysis.labels, scores.verified_probabilities if scores else None, domain=domain
    )


def start_rounds(
    store: Store,
    variable_name: str | None,
    *,
    groups: str | None,
    codebook: CodebookLike | None,
    count: int | None,
    margin: float | None,
) -> None:
    """Define the variable and draw its first round, unless it has one.

    Raises:
        InputError: The groups are not named, or an argument is invalid.
    """
    variable = find_variable(store, variable_name)
    if (plan := resolve_round_plan(variable, count, margin)) is None or variable.rounds:
        return
    if not (revised := revise_variable(store, variable, groups, codebook)).groups:
        check_variable_typo(store, variable.name)
    require_groups(revised)
    define_variable(store, variable.name, groups=groups, codebook=codebook)
    draw_planned_round(store, variable.name, plan)


def draw_planned_round(store: Store, variable_name: str | None, plan: RoundPlan) -> int:
    """Draw the next round of `plan` with the last round's settings, if it is due. Returns its size."""
    analysis = Analysis(store, variable_name, store_scores=False)
    variable, snapshot = analysis.variable, analysis.snapshot
    summary = summarize_labels(store, variable)
    if not summary.is_round_due(plan):
        return 0
    margin = compute_share_margin(analysis) if plan.margin and variable.rounds else None
    size = compute_round_size(
        summary.done, summary.waiting, count=plan.count, margin=margin, target_margin=plan.margin
    )
    if not size:
        return 0
    _ = snapshot.design  # This reads `progress` too, in the same transaction.
    default = DrawSettings(steps=0, target=snapshot.settings.target)
    settings = variable.rounds[-1].design if variable.rounds else default
    settings = replace(settings, steps=snapshot.progress.steps)
    try:
        draw = draw_round(
            snapshot,
            variable,
            settings,
            size,
            labels=analysis.labels,
            pending=list_pending_serials(store, variable, settings),
            scores=analysis.scores.verified_probabilities if analysis.scores else None,
            plan=plan,
        )
    except NotEnoughDataError as error:
        if error.code != "nothing_to_draw":
            raise
        return 0
    with store.transaction():
        if load_variable(store, variable.name) != variable:
            return 0  # Another process drew first.
        save_round(store, variable, settings, draw, plan)
    return len(draw.queue)
