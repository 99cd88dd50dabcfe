"""Stored records of a label variable. Their field names are part of the stored format."""

from itertools import chain

from msgspec import Struct


class Codebook(Struct, frozen=True):
    """Instructions for choosing between the groups."""

    notes: str = ""
    meanings: dict[str, str] = {}
    """The definition of each group, by group name."""


class DrawSettings(Struct, frozen=True, kw_only=True):
    """The settings that determine the inclusion probabilities of a draw."""

    steps: int
    """The crawl's step count at the time of the draw."""
    where: str | None = None
    favour: str | None = None
    target: str = "all"
    seed: int = 0


class RoundPlan(Struct, frozen=True, kw_only=True):
    """When automatic rounds stop: at `count` drawn accounts, or once every share's margin is `margin`."""

    count: int | None = None
    margin: float | None = None


class Round(Struct, frozen=True):
    """One draw, without the large arrays that only the estimator reads."""

    design: DrawSettings
    queue: tuple[int, ...]
    """Account serials in labelling order."""
    plan: RoundPlan | None = None


class Variable(Struct, frozen=True, kw_only=True):
    """A categorical variable that people assign to accounts."""

    name: str
    groups: tuple[str, ...] = ()
    """Empty until the groups are named or inferred from the first sheet."""
    codebook: Codebook = Codebook()
    rounds: tuple[Round, ...] = ()

    def get_queues(self) -> dict[DrawSettings, list[int]]:
        """Return the concatenated queues of rounds with equal settings, newest settings first."""
        queues: dict[DrawSettings, list[int]] = {}
        for draw_round in reversed(self.rounds):
            queues[draw_round.design] = [*draw_round.queue, *queues.get(draw_round.design, [])]
        return queues

    def list_drawn_serials(self) -> list[int]:
        """Return the serial of every drawn account once, in labelling order."""
        return list(dict.fromkeys(chain.from_iterable(self.get_queues().values())))

    def get_draw_document_name(self, round_index: int) -> str:
        return f"draw/{self.name}/{round_index}"
