"""The plain dialect: paged lists of ties, whose entries carry complete profiles."""

from functools import lru_cache

import msgspec
from yarl import URL

from adjustedwalk.estimation.errors import InputError

from ...sources.base import Account
from ...sources.plain import PAGE_SIZE, ServerInfo, StartResponse
from ..frame import SPAM
from ..platform_state import MockPlatformState
from .base import Dialect, MockResponse

_CLOSED_REASONS = {"hidden-lists": "private", "opt-outs": "opted_out", "remote-accounts": "outside"}
_NOT_FOUND = MockResponse({"error": "Not found"}, 404)
_MAX_CACHED_ACCOUNTS = 200_000


class PlainDialect(Dialect):
    name = "plain"

    def __init__(self, state: MockPlatformState) -> None:
        super().__init__(state)
        self._get_cached_json = lru_cache(maxsize=_MAX_CACHED_ACCOUNTS)(self._encode_account)

    async def handle_request(self, url: URL) -> MockResponse:
        state, query = self.state, url.query
        view = state.get_view("either" if query.get("ties") == "either" else "mutual")
        if url.raw_path == "/":
            config = state.config
            rate = config.limit and config.limit / config.window
            return MockResponse(
                ServerInfo(self.name, view.population, view.fingerprint, config.latency, rate)
            )
        if url.raw_path == "/ids":
            records = state.get_frame_page(int(query["after"]), min(int(query["count"]), PAGE_SIZE))
            return MockResponse(
                [
                    (number, state.ids[index] if index >= 0 else f"spam:{number}" if index == SPAM else None)
                    for number, index in records
                ]
            )
        if url.raw_path == "/counts":
            return MockResponse(await view.count_accounts(query.getall("id", [])))
        if url.raw_path == "/start":
            try:
                return MockResponse(StartResponse(await view.choose_start(int(query.get("seed", 0)))))
            except InputError as error:
                return MockResponse(StartResponse(None, str(error)))
        if (
            url.raw_path not in ("/account", "/neighbours")
            or (index := state.find_index(query["id"])) is None
        ):
            return _NOT_FOUND
        if url.raw_path == "/account":
            return MockResponse(self._encode_account(index))
        ties = view.get_neighbours(index)
        size = state.config.page_size or PAGE_SIZE
        page, cursor = state.get_cursor_page(
            index, state.apply_list_faults(index, ties), query.get("cursor"), size
        )
        # Faults may be assigned while the server runs, so only a faultless network's JSON is cached.
        account, *entries = map(
            self._encode_account if state.account_faults else self._get_cached_json, [index, *page]
        )
        return MockResponse({"account": account, "total": len(ties), "neighbours": entries, "cursor": cursor})

    def _encode_account(self, index: int) -> msgspec.Raw:
        (profile,) = self.state.get_profiles([index])
        closed = _CLOSED_REASONS.get(self.state.account_faults.get(index, ""))
        return msgspec.Raw(msgspec.json.encode(Account(self.state.ids[index], profile, closed)))
