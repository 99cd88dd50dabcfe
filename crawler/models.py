"""The records of a study. Their field names are part of the stored format."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field

from adjustedwalk.estimation.arrays import Floats, Ints
from adjustedwalk.estimation.designs.random_walk.transitions import Step

type Profile = dict[str, str | int | float | bool]
"""Scalar fields; a missing value is omitted. Platforms use the names `handle`, `name`,
`text` (the bio), `url`, `followers`, `following`, `posts` and `created` (a UTC date)."""

PLATFORMS = ("bluesky", "mastodon", "github")
RECRUITMENT = "recruitment"
"""The design of an imported respondent-driven sample."""
DEFAULT_MAX_LIST = 50_000
FORGOTTEN = "forgotten"
NOT_MUTUAL = "not_mutual"
REFUSALS = {
    "gone": "deleted, suspended or unknown",
    "private": "private, or hiding their lists",
    "opted_out": "opted out",
    "too_large": "with a list over the size cap",
    "incomplete": "whose list could not be read to its end",
    "outside": "outside the population",
    FORGOTTEN: "erased on request",
    NOT_MUTUAL: "not tied in both directions",
}
"""Descriptions of the reasons to refuse a move. All but the last are also reasons to close an account."""


class SourceSpec(Struct, frozen=True, kw_only=True):
    """The parameters that reopen a source. It never holds a token."""

    location: str
    """A platform's name, a URL, or the absolute path of an edge file, a description or a study.
    Empty for a source that a program passed in."""
    api_url: str | None = None
    nodes: str | None = None
    hide: tuple[str, ...] = ()
    directed: bool = False
    """An edge file's rows are follows, not ties."""
    ties: Literal["mutual", "either"] = "mutual"
    exact_degrees: bool = False
    """Spend extra requests so that each list contains only ties."""
    max_list: int = DEFAULT_MAX_LIST
    rate: float | None = None
    """Requests per second, or None for the source's default."""
    reading: dict[str, str] = {}
    """Reader options for an ambiguous file."""
    frame: str | None = None
    """The absolute path of a file of ids, which replaces the source's own frame."""
    frame_url: str | None = None
    """The address of Bluesky's PLC directory."""


class Budget(Struct, frozen=True, kw_only=True):
    """Limits on the study's totals. The crawl stops at the first limit that it reaches."""

    accounts: int | None = None
    requests: int | None = None
    steps: int | None = None

    def compute_spent_fraction(self, progress: Progress) -> float:
        """Return the largest fraction of any limit that `progress` has used, in [0, 1]."""
        used = {"accounts": progress.fetched, "requests": progress.requests, "steps": progress.steps}
        fractions = [count / limit for name, count in used.items() if (limit := getattr(self, name))]
        return min(max(fractions, default=1.0), 1.0)


class Settings(Struct, frozen=True, kw_only=True):
    """The crawl's configuration. A new field needs a default, which older studies then take."""

    source: SourceSpec | None
    """None for an imported sample."""
    design: str = "walk"
    target: str = "all"
    """The quantities that a uniform sample spends its requests on: "all" or "share"."""
    fingerprint: str | None = None
    population: str
    population_size: int | None = None
    """The size that was given with a respondent-driven sample."""
    seed: int
    chains: int
    backtrack: bool = False
    burn_in: int | None = None
    budget: Budget = Budget()
    version: str = ""
    """The version of adjustedwalk that created the study."""


class Progress(Struct, kw_only=True):
    """Running totals, written with every batch so that reading them takes constant time."""

    steps: int = 0
    """In a uniform sample, each sampled account counts as one step, and as one of `fetched`."""
    moves: int = 0
    """The steps that crossed a tie."""
    fetched: int = 0
    """The accounts whose list was read."""
    seen: int = 0
    """All stored accounts, including those that were only listed."""
    requests: int = 0
    seconds: float = 0.0
    finished: bool = False
    """Whether the last run ended without an error or interrupt."""
    refusals: dict[str, int] = {}
    """Counts of refused moves, by reason."""
    closed: dict[str, int] = {}
    """Counts of closed accounts, by reason."""
    windows: int = 0
    """The windows of the frame that a uniform sample has read."""
    excluded: dict[str, int] = {}
    """Counts of the closed accounts in those windows, by reason. They are not stored."""


class StoredAccount(Struct, gc=False):
    """An account that was fetched, or only seen in a list."""

    serial: int
    """The zero-based index in order of discovery, by which other records refer to the account."""
    id: str
    """The platform's id, or the placeholder of a forgotten account."""
    profile: Profile
    closed: str | None = None


class StoredList(Struct, gc=False):
    """The list of an open account, in the order that the walk samples from."""

    account: int
    entries: Sequence[int]
    confirmed: bool
    length: int | None = None
    """Set only in an imported walk, which has list lengths but no entries."""


class FrameExtent(Struct, frozen=True, kw_only=True):
    """A frame's `size` numbers from `first`, in windows of `width`, as they were when the study began."""

    first: int = 0
    size: int
    width: int = 1
    digest: str | None = None
    """Identifies a frame that the user supplies, which must not change."""
    description: str = ""
    """How the frame restricts the population, such as "listed in ids.csv"."""


class StoredListSample(Struct, frozen=True, kw_only=True):
    """One round's part of a `ListSample`. `unread` indexes the round's accounts whose list is incomplete."""

    owner: Ints
    probability: Floats
    length: Ints
    selected_count: Ints
    edges: Ints
    context: Ints
    unread: Ints


class StoredRound(Struct, frozen=True, kw_only=True):
    """A complete round of a uniform sample. The counts are the study's totals at its end."""

    window_count: int
    second_pass_count: int
    request_count: int
    account_count: int
    accounts: Ints
    """The sampled serials, and the `windows` that held them."""
    windows: Ints
    added: Ints
    """The serials whose complete profile is new, which `tie_lengths` and `degrees` describe."""
    tie_lengths: Floats
    degrees: Floats
    lists: dict[str, StoredListSample]
    allocations: dict[str, tuple[float, dict[int, float]]]
    """The state of each kind's `ListAllocation`."""
    excluded: dict[str, int]


class Batch(Struct, kw_only=True):
    """The records collected since the last write, stored atomically."""

    accounts: list[StoredAccount] = []
    """Newly seen, in order of serial."""
    revised: list[StoredAccount] = []
    """Accounts of this or an earlier batch, with a replacement profile or closed reason."""
    lists: list[StoredList] = []
    checks: list[tuple[int, int, bool]] = []
    """Pair checks as (smaller serial, larger serial, is_tie)."""
    ties: Ints | Sequence[tuple[int, int]] = ()
    """Newly confirmed ties as (smaller serial, larger serial). No tie is repeated."""
    steps: list[Step] = []
    rounds: list[StoredRound] = []
    fetch_times: list[tuple[int, int]] = []
    """(serial, seconds since the epoch) for each profile that was read. A later one replaces an earlier."""
    progress: Progress = field(default_factory=Progress)


class Label(Struct, frozen=True):
    """The answers for one account and variable."""

    group: str | None
    """The effective answer, or None while a disagreement is unsettled."""
    answers: dict[str, str] = {}
    """Each labeller's answer, by name."""
