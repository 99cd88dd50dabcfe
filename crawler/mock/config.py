"""The mock's latency, rate limit and faults."""

from collections.abc import Collection
from dataclasses import dataclass

from adjustedwalk.estimation.errors import InputError

REQUEST_FAULTS = (
    "bad-gateway",
    "reset",
    "broken-body",
    "retry-after-zero",
    "limit-in-200",
    "hidden-limit",
    "forbidden",
    "stall",
    "outage",
)
PASSING_FAULTS = (*REQUEST_FAULTS, "empty-pages", "clamped-pages", "self-follows")
"""These do not change a crawl's path."""
_ACCOUNT_STATES = ("deleted", "hidden-lists", "opt-outs", "remote-accounts", "stuck-cursor", "bare-entries")
ACCOUNT_FAULTS = (*_ACCOUNT_STATES, "failing-accounts")
LASTING_FAULTS = (*_ACCOUNT_STATES, "inflated-counts", "blocks")
"""These are facts about accounts, so they change the observable network."""
DATA_FAULTS = ("empty-lists", "truncated-lists", "no-next-page", "not-found", "denied-pairs")
"""Well-formed but wrong responses, for `stall` seconds from request number `every`."""
STOPPING_FAULTS = ("expired-token", "huge-reply")
KNOWN_FAULTS = (*PASSING_FAULTS, *LASTING_FAULTS, *DATA_FAULTS, "failing-accounts", *STOPPING_FAULTS)
_FAULT_SETS = {"passing": PASSING_FAULTS, "lasting": LASTING_FAULTS, "all": PASSING_FAULTS + LASTING_FAULTS}


@dataclass(frozen=True, kw_only=True)
class MockConfig:
    """The mock's behaviour.

    | Set | Faults | Behaviour |
    |---|---|---|
    | passing | bad-gateway, reset, broken-body | An HTML 502; a dropped connection; half a body |
    | | retry-after-zero, hidden-limit | 429 with `Retry-After: 0`; with only an ISO reset time |
    | | limit-in-200, forbidden | A rate limit inside a 200; as a 403 |
    | | stall, outage | No response; 503 |
    | | empty-pages, clamped-pages | Always: empty pages with a cursor; 17 entries a page |
    | | self-follows | Always: accounts are in their own lists |
    | lasting | deleted, hidden-lists | Unknown, or with empty lists, but still listed by others |
    | | opt-outs, remote-accounts | The opt-out signal; a remote account or an organisation |
    | | stuck-cursor, bare-entries | A cursor that never advances; no bio, and on Mastodon no counts |
    | | inflated-counts, blocks | Counts above list lengths; one pair in 30 hidden from each other |
    | (wrong data) | empty-lists, truncated-lists | Lists and frame pages are empty; halved |
    | | no-next-page | They end after one page |
    | | not-found, denied-pairs | Every account is unknown; every pair check is negative |
    | (fatal) | expired-token, huge-reply | 401; a body over 16 MiB |
    | (none) | failing-accounts | Some accounts always return 500 |

    A fault of accounts affects 3% of them. Wrong data and fatal faults begin after `every` requests.

    Attributes:
        latency: The delay of each response, in seconds.
        limit: The requests allowed in each `window` seconds, which the headers state.
        page_size: The maximum entries on a page, or None for the dialect's own.
        faults: Names of faults, or of the sets "passing", "lasting" and "all".
        every: A request fault occurs once in this many requests, and forbidden, stall and outage a
            tenth as often.
        stall: The duration of a stall, an outage or a data fault, in seconds.
        seed: Selects the accounts that have an account fault.
    """

    latency: float = 0.0
    limit: int | None = None
    window: int = 1
    page_size: int | None = None
    faults: Collection[str] = ()
    every: int = 200
    stall: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        values = [self.faults] if isinstance(self.faults, str) else self.faults
        names = [name.strip() for value in values for name in value.split(",")]
        faults = frozenset(fault for name in names for fault in _FAULT_SETS.get(name, (name,)))
        if unknown := faults - set(KNOWN_FAULTS):
            raise InputError(
                f"There is no fault {min(unknown)!r}. Use one of {', '.join((*_FAULT_SETS, *KNOWN_FAULTS))}.",
                code="unknown_fault",
                parameter="faults",
                value=min(unknown),
            )
        object.__setattr__(self, "faults", faults)
        limits = {"latency": 0, "limit": 1, "window": 1, "page_size": 1, "every": 20, "stall": 0, "seed": 0}
        for name, minimum in limits.items():
            if (value := getattr(self, name)) is not None and not value >= minimum:
                raise InputError(
                    f"`{name}` must be at least {minimum}, not {value}.",
                    code="invalid_option",
                    parameter=name,
                    value=value,
                )
