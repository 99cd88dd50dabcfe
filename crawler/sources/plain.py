"""The source for the mock's plain dialect, whose lists contain ties with complete profiles."""

import math
from collections.abc import Sequence
from typing import Self

import msgspec
from msgspec import Struct
from yarl import URL

from adjustedwalk.estimation.errors import InputError

from ..errors import SourceError
from ..http.responses import NotFoundError
from ..http.urls import escape_component
from ..models import SourceSpec
from .api import ApiSource
from .base import Account, AccountCounts, Listing
from .frames import CursorFrame, Frame, FrameRecord
from .pagination import AccountClosedError, Page
from .validation import ListReader, Side

PAGE_SIZE = 100
_MAX_CHAINS = 64


class ServerInfo(Struct):
    """The response at the mock's root path."""

    dialect: str
    population: str = "accounts"
    fingerprint: str | None = None
    latency: float = 0.0
    rate: float | None = None


class StartResponse(Struct):
    id: str | None
    problem: str = ""


class NeighboursResponse(Struct):
    account: Account
    total: int
    neighbours: list[Account]
    cursor: str | None


_NEIGHBOURS_DECODER = msgspec.json.Decoder(NeighboursResponse)


class PlainSource(ApiSource):
    def __init__(self, root: URL, spec: SourceSpec) -> None:
        super().__init__(root, spec)
        self._list_reader = ListReader(self, self._read_page, self._read_count)

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        try:
            await self._read_server_info()
        except BaseException:
            await self.client.close()
            raise
        return self

    async def choose_start(self, seed: int) -> str:
        path = f"/start?ties={self.spec.ties}&seed={seed}"
        start = await self.client.get(path, lambda response: response.decode(StartResponse))
        if start.id is None:
            raise InputError(start.problem, code="no_ties")
        return start.id

    def create_frame(self) -> Frame:
        async def read_ids(after: int, count: int) -> list[FrameRecord]:
            path = f"/ids?after={after}&count={count}"
            return await self.client.get(path, lambda response: response.decode(list[FrameRecord]))

        return CursorFrame(self, read_ids)

    async def count_accounts(self, start_ids: Sequence[str]) -> AccountCounts:
        starts = "".join(f"&id={escape_component(start_id)}" for start_id in start_ids)
        return await self.client.get(
            f"/counts?ties={self.spec.ties}{starts}", lambda response: response.decode(AccountCounts)
        )

    async def fetch(self, account_id: str) -> Listing:
        account = Account(account_id)
        try:
            entries = await self._list_reader.read_list(account, "following", PAGE_SIZE)
        except NotFoundError:
            return Listing(Account(account_id, closed="gone"))
        except AccountClosedError as error:
            return Listing(Account(account_id, closed=error.reason))
        return Listing(account, list(entries.values()))

    async def _read_page(self, account: Account, side: Side, cursor: str | None) -> Page:
        """Also set `account.profile`, which each page carries."""
        path = f"/neighbours?ties={self.spec.ties}&id={escape_component(account.id)}"
        page = await self.client.get(
            f"{path}&cursor={escape_component(cursor)}" if cursor else path,
            lambda response: _NEIGHBOURS_DECODER.decode(response.body),
        )
        if page.account.closed or page.total > self.spec.max_list:
            raise AccountClosedError(page.account.closed or "too_large")
        account.profile = page.account.profile
        return Page(page.neighbours, page.cursor, page.total)

    async def _read_count(self, account_id: str) -> Account:
        try:
            page = await self._read_page(Account(account_id), "following", None)
        except AccountClosedError as error:
            return Account(account_id, closed=error.reason)
        return Account(account_id, {"following": page.total or 0})

    async def _read_server_info(self) -> None:
        try:
            info = await self.client.get(
                f"/?ties={self.spec.ties}", lambda response: response.decode(ServerInfo)
            )
        except NotFoundError:
            raise SourceError(
                f"{self.root} is not the mock API. Describe any other API in a TOML file.", code="unknown_api"
            ) from None
        if info.dialect != "plain":
            raise InputError(
                f"Wrong dialect for this mock: use `source={info.dialect!r}` `api_url={str(self.root)!r}`.",
                code="wrong_dialect",
                parameter="source",
                value=str(self.root),
            )
        self.population, self.fingerprint = info.population, info.fingerprint
        if rate := min(filter(None, (info.rate, self.rate)), default=None):
            self.chains = min(max(math.ceil(1.5 * rate * info.latency), 1), _MAX_CHAINS)
