"""Mastodon's dialect. An account's id and its username are both its id in the network."""

import html
from datetime import UTC, datetime
from typing import Any

from yarl import URL

from .base import Dialect, MockResponse, build_next_link, get_bio, get_display_name, get_post_count

_MAX_PAGE_SIZE = 80
_NOT_FOUND = MockResponse({"error": "Record not found"}, 404)
_REMOTE_FOLLOWER_COUNT = 20_000


class MastodonDialect(Dialect):
    name = "mastodon"

    async def handle_request(self, url: URL) -> MockResponse:
        state = self.state
        match url.parts[1:]:
            case ("api", "v1", "instance"):
                remote_count = sum(fault == "remote-accounts" for fault in state.account_faults.values())
                return MockResponse({"stats": {"user_count": len(state.ids) - remote_count}})
            case ("api", "v1", "accounts", name):
                index = state.find_index(url.query["acct"] if name == "lookup" else name)
                return _NOT_FOUND if index is None else MockResponse(self._build_accounts([index], url)[0])
            case ("api", "v1", "accounts", name, "following" | "followers" as side):
                if (index := state.find_index(name)) is None:
                    return _NOT_FOUND
                size = min(max(int(url.query.get("limit", 40)), 1), _MAX_PAGE_SIZE)
                listed = state.get_list(index, "following" if side == "following" else "followers")
                page, cursor = state.get_cursor_page(index, listed, url.query.get("max_id"), size)
                return MockResponse(
                    self._build_accounts(page, url),
                    200,
                    build_next_link(url, max_id=cursor) if cursor else {},
                )
        return _NOT_FOUND

    def build_rate_limit_headers(self, limit: int, remaining: int, reset: int) -> dict[str, str]:
        iso_reset = {
            "X-RateLimit-Reset": datetime.fromtimestamp(reset, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        }
        return super().build_rate_limit_headers(limit, remaining, reset) | iso_reset

    def _build_accounts(self, indices: list[int], url: URL) -> list[dict[str, Any]]:
        state, accounts, origin = self.state, [], url.origin()
        for index, profile in zip(indices, state.get_profiles(indices), strict=True):
            name, fault = state.ids[index], state.account_faults.get(index)
            remote = fault == "remote-accounts"
            account = {
                "id": name,
                "username": name,
                "acct": f"{name}@elsewhere.test" if remote else name,
                "url": f"{origin}/@{name}",
                "display_name": get_display_name(profile) or "",
                "note": f"<p>{html.escape(get_bio(profile) or '')}</p>",
                "followers_count": state.count_follows(index, "followers") + remote * _REMOTE_FOLLOWER_COUNT,
                "following_count": state.count_follows(index, "following"),
                "statuses_count": get_post_count(profile),
                "created_at": state.get_creation_time(index, profile),
                "noindex": fault == "opt-outs",
                # Servers before 4.3 lack this flag, so half of these accounts omit it.
                "hide_collections": (fault == "hidden-lists" and index % 2 == 0) or None,
            }
            if fault == "bare-entries":
                del account["note"], account["followers_count"], account["following_count"]
            accounts.append(account)
        return accounts
