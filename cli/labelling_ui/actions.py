"""The page's requests and responses. No response contains a score, an estimate or a count by group."""

import time
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from adjustedwalk.crawler.labelling.desk import LEASE_SECONDS, Desk, Difference
from adjustedwalk.crawler.labelling.groups import resolve_name
from adjustedwalk.crawler.labelling.labellers import load_leases
from adjustedwalk.crawler.labelling.labels import find_unlabellable
from adjustedwalk.crawler.labelling.records import RoundPlan
from adjustedwalk.crawler.labelling.summary import DEFAULT_DRAW_COUNT
from adjustedwalk.crawler.storage import documents
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.labels.labels import CANNOT_TELL

from .background import BackgroundWorker
from .jobs import compute_margin, draw_next_round, repeat_outdated_draw

UNNAMED_LABELLER = "labeller 1"
_PREFETCH_COUNT = 3
_MARGIN_INTERVAL_SECONDS = 2.0


class _Action(Struct, tag_field="action", tag=str.lower):
    """A request from the page."""


class _LabellerAction(_Action):
    """A request from a labeller who has joined. Its response includes their next tasks."""

    person: str


class Poll(_Action):
    """Read the progress, and which of the page's `serials` have since been erased or closed."""

    serials: tuple[int, ...] = ()
    with_differences: bool = False


class Join(_Action):
    """Start labelling. Without `person`, join as the unnamed labeller only if the study has no labeller."""

    person: str | None = None


class Leave(_Action):
    person: str


class Rename(_Action):
    old_name: str
    new_name: str
    merge: bool = False


class Settle(_Action):
    serial: int
    group: str
    expected: Difference
    """The difference as the page displayed it."""


class Draw(_Action):
    """Repeat the outdated draw in the background."""


class Assign(_LabellerAction):
    """Lease the next tasks."""


class Undo(_LabellerAction):
    """Delete the latest answer."""


class Answer(_LabellerAction):
    serial: int
    group: str


type Action = Poll | Join | Leave | Rename | Settle | Draw | Assign | Undo | Answer


@dataclass(frozen=True)
class ActionHandler:
    """Applies the page's requests to a desk."""

    desk: Desk
    worker: BackgroundWorker
    suggested_name: str | None
    plan: RoundPlan | None = None
    start_time: float = field(default_factory=time.time)

    def handle_action(self, action: Action) -> dict[str, Any]:
        """Apply `action` in one transaction, and return its result with the current progress."""
        # A round that is stored after the transaction must not look like the end of the queue.
        desk, was_drawing = self.desk, self.worker.get_state(draw_next_round).is_running
        with desk.store.transaction(write=not isinstance(action, Poll | Draw)):
            response = self._apply_action(action)
            variable, summary, leases = desk.variable(), desk.summary(), load_leases(desk.store, desk.name)
            people, step_count = desk.people(), documents.load_progress(desk.store).steps
        job_arguments = desk.store.location, desk.name
        if isinstance(action, Draw):
            self.worker.submit(repeat_outdated_draw, *job_arguments)
        version = summary, step_count
        if self.plan and summary.is_round_due(self.plan):
            self.worker.submit(draw_next_round, *job_arguments, self.plan, version=version)
        self.worker.submit(
            compute_margin, *job_arguments, version=version, min_interval=_MARGIN_INTERVAL_SECONDS
        )
        round_job = self.worker.get_state(draw_next_round)
        # A lease from before this server started does not show that its labeller is still present.
        min_expiry = max(time.time(), self.start_time + LEASE_SECONDS)
        unnamed_lease = leases.get(UNNAMED_LABELLER)
        return response | {
            "variable": variable.name,
            "groups": [*variable.groups, CANNOT_TELL],
            "codebook": variable.codebook,
            "people": people,
            "active_people": [
                name for name, lease in leases.items() if lease.held and lease.until > min_expiry
            ],
            "suggested_name": self.suggested_name,
            "unnamed_labeller": UNNAMED_LABELLER if unnamed_lease and unnamed_lease.history else None,
            "drawn": summary.drawn,
            "done": summary.done,
            "disputed": summary.disputed,
            "has_differences": summary.differences > 0,
            "agreements": summary.agreements,
            "outgrown": summary.outgrown,
            "offered_draw_count": DEFAULT_DRAW_COUNT if summary.outdated_draw else None,
            "margin_job": self.worker.get_state(compute_margin),
            "plan": self.plan,
            "is_drawing": was_drawing or round_job.is_running,
            "round_error": round_job.error,
            "draw_job": self.worker.get_state(repeat_outdated_draw),
        }

    def _apply_action(self, action: Action) -> dict[str, Any]:
        desk = self.desk
        response: dict[str, Any] = {}
        if isinstance(action, _LabellerAction) and action.person not in desk.people():
            # Accepting the request would recreate a labeller who was renamed or merged elsewhere.
            message = f"{action.person!r} was renamed or has left. Choose your name again."
            raise InputError(message, code="unknown_labeller", parameter="person", value=action.person)
        match action:
            case Poll(serials):
                drawn_serials = set(serials).intersection(desk.variable().list_drawn_serials())
                response["closed_serials"] = sorted(find_unlabellable(desk.store, drawn_serials))
            case Join(person) if person is not None or not (self.suggested_name or desk.people()):
                person = resolve_name(UNNAMED_LABELLER if person is None else person, desk.people(), "person")
                response = {"person": person, "tasks": desk.next(person, _PREFETCH_COUNT)}
            case Leave(person):
                desk.next(person, 0)
            case Rename(old_name, new_name, merge):
                response["renamed"] = desk.rename_labeller(old_name, new_name, merge=merge)
            case Settle(serial, group, expected):
                desk.settle(serial, group, expected=expected)
            case Undo(person):
                response["undone_task"] = desk.undo(person)
            case Answer(person, serial, group):
                response["stored_group"] = desk.answer(person, serial, group)
        if isinstance(action, _LabellerAction):
            response["tasks"] = desk.next(action.person, _PREFETCH_COUNT)
        if isinstance(action, Settle) or (isinstance(action, Poll) and action.with_differences):
            response["differences"] = desk.differences()
        return response
