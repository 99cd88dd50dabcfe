"""Bluesky, through the public AppView and without logging in."""

import re
from collections.abc import Sequence
from functools import partial

import msgspec
from msgspec import Struct

from adjustedwalk.estimation.errors import InputError

from ..errors import SourceError
from ..http.request_context import REQUEST_ACCOUNT, RequestFailedError
from ..http.responses import HttpResponse, NotFoundError
from ..http.urls import escape_component, is_loopback, parse_api_url
from ..models import SourceSpec
from .base import Account
from .follows import FollowSource, build_profile
from .frames import CursorFrame, Frame, FrameRecord
from .pagination import Page
from .validation import Side

_PLC_DIRECTORY = "https://plc.directory"
_PLC_RATE = 1.5
"""Requests a second. The directory publishes no limit, and a sample needs about one a second."""
_OPT_OUT_LABEL = "!no-unauthenticated"
_GONE_ERRORS = ("AccountTakedown", "AccountDeactivated")
_NOT_FOUND_PATTERN = re.compile(
    r"(profile|actor) not found|valid did or a handle|invalid AT identifier", re.IGNORECASE
)


class _Label(Struct):
    val: str
    neg: bool = False


class _Actor(Struct, rename="camel"):
    did: str
    handle: str | None = None
    display_name: str | None = None
    description: str | None = None
    labels: list[_Label] = []
    followers_count: int | None = None
    follows_count: int | None = None
    posts_count: int | None = None
    created_at: str | None = None


class _Profiles(Struct):
    profiles: list[_Actor]


class _Operation(Struct):
    prev: str | None


class _ExportLine(Struct):
    did: str
    operation: _Operation
    seq: int | None = None


class _Follows(Struct):
    follows: list[_Actor]
    cursor: str | None = None


class _Followers(Struct):
    followers: list[_Actor]
    cursor: str | None = None


class _Relationship(Struct, rename="camel"):
    did: str | None = None
    following: str | None = None
    followed_by: str | None = None
    blocking: str | None = None
    blocked_by: str | None = None

    def is_tie(self) -> bool:
        """Follow records outlive a block.

        List blocks are ignored: this endpoint also reports those of deleted and non-moderation lists, and
        a live one has already removed the entry from the list that is being checked.
        """
        return bool(self.following and self.followed_by and not (self.blocking or self.blocked_by))


class _Relationships(Struct):
    relationships: list[_Relationship]


class BlueskySource(FollowSource):
    """Requests are anonymous, since a logged-in account's blocks would filter other accounts' lists."""

    rate = 10.0
    chains = 3
    pair_batch = 30
    pair_cost = 1 / pair_batch
    hidden_list_reason = "incomplete"
    profile_batch = 25
    has_entry_bios = True
    samples_frame_by_default = True
    id_description = "a DID, which begins with did:"

    def __init__(self, spec: SourceSpec) -> None:
        super().__init__(parse_api_url(spec.api_url or "https://public.api.bsky.app"), spec)
        self._directory = parse_api_url(spec.frame_url or _PLC_DIRECTORY)
        self.population = self.format_population("Bluesky accounts that are open to logged-out viewers")

    async def resolve(self, name: str) -> str:
        actor = name.strip().removeprefix("https://bsky.app/profile/").removeprefix("@").rstrip("/")
        try:
            account = await self.read_account(actor)
        except NotFoundError:
            raise InputError(
                f"Bluesky has no active account {name!r}. Give a full handle, such as name.bsky.social.",
                code="unknown_start",
                parameter="start",
                value=name,
            ) from None
        self.account_cache[account.id] = account
        return account.id

    async def read_account(self, account_id: str) -> Account:
        path = f"/xrpc/app.bsky.actor.getProfile?actor={escape_component(account_id)}"
        return await self.client.get(path, lambda response: _convert_account(response.decode(_Actor)))

    async def read_accounts(self, account_ids: Sequence[str]) -> list[Account]:
        actors = "&".join(f"actors={escape_component(account_id)}" for account_id in account_ids)
        path = f"/xrpc/app.bsky.actor.getProfiles?{actors}"
        body = await self.client.get(path, lambda response: response.decode(_Profiles))
        return self.cache_batch(account_ids, [_convert_account(actor) for actor in body.profiles])

    def create_frame(self) -> Frame:
        """The PLC directory numbers its operations, and exactly one of them creates each DID."""
        if self.spec.api_url and not self.spec.frame_url:
            raise InputError(
                "With `api_url`, a uniform sample needs that network's PLC directory as `frame_url`, or a "
                "file of DIDs as `frame`. For a walk, give `start`.",
                code="missing_frame_url",
                parameter="frame_url",
            )
        rate = self.rate if is_loopback(self._directory) else min(self.rate or _PLC_RATE, _PLC_RATE)
        client = self.open_client(self._directory, rate)

        async def read_export(after: int, count: int) -> list[FrameRecord]:
            return await client.get(f"/export?after={after}&count={count}", _parse_export)

        return CursorFrame(self, read_export, id_prefix="did:plc:")

    def is_valid_id(self, text: str) -> bool:
        return text.startswith("did:")

    async def read_page(self, account: Account, side: Side, cursor: str | None) -> Page:
        method = "getFollows" if side == "following" else "getFollowers"
        path = f"/xrpc/app.bsky.graph.{method}?actor={escape_component(account.id)}&limit={self.page_size}"
        return await self.client.get(
            f"{path}&cursor={escape_component(cursor)}" if cursor else path, partial(_parse_page, side)
        )

    async def check_ties(self, account_id: str, other_ids: Sequence[str]) -> Sequence[bool]:
        others = "".join(f"&others={escape_component(other_id)}" for other_id in other_ids)
        path = f"/xrpc/app.bsky.graph.getRelationships?actor={escape_component(account_id)}{others}"
        try:
            with REQUEST_ACCOUNT.set(other_ids[0]):
                body = await self.client.get(path, lambda response: response.decode(_Relationships))
        except NotFoundError:
            return [False] * len(other_ids)
        except RequestFailedError:
            if not (middle := len(other_ids) // 2):
                raise
            # Bisect the batch, so that the error names the account that causes it.
            first_half = await self.check_ties(account_id, other_ids[:middle])
            return [*first_half, *await self.check_ties(account_id, other_ids[middle:])]
        tied_ids = {relationship.did for relationship in body.relationships if relationship.is_tie()}
        return [other_id in tied_ids for other_id in other_ids]

    def is_not_found(self, response: HttpResponse) -> bool:
        """A missing account and a malformed request both return 400, so the message decides."""
        if response.status != 400 or not response.is_json_object():
            return False
        error = response.json()
        return error.get("error") in _GONE_ERRORS or bool(
            _NOT_FOUND_PATTERN.search(str(error.get("message")))
        )


def _parse_export(response: HttpResponse) -> list[FrameRecord]:
    records = []
    for line in msgspec.json.Decoder(_ExportLine).decode_lines(response.body):
        if line.seq is None:
            raise SourceError(
                f"The PLC directory at {response.raw.url.host} exports no sequence numbers. Give a newer "
                "one as `frame_url`, or a file of DIDs as `frame`.",
                code="unnumbered_frame",
            )
        records.append((line.seq, line.did if line.operation.prev is None else None))
    return records


def _parse_page(side: Side, response: HttpResponse) -> Page:
    page = response.decode(_Follows) if side == "following" else response.decode(_Followers)
    actors = page.follows if isinstance(page, _Follows) else page.followers
    return Page([_convert_account(actor) for actor in actors], page.cursor or None)


def _convert_account(actor: _Actor) -> Account:
    if any(label.val == _OPT_OUT_LABEL and not label.neg for label in actor.labels):
        return Account(actor.did, closed="opted_out")
    fields = build_profile(
        handle=None if actor.handle == "handle.invalid" else actor.handle,
        name=actor.display_name,
        text=actor.description,
        url=f"https://bsky.app/profile/{escape_component(actor.did).replace('%3A', ':')}",
        followers=actor.followers_count,
        following=actor.follows_count,
        posts=actor.posts_count,
        created=actor.created_at,
    )
    return Account(actor.did, fields)
