"""GitHub's dialect. An account's login is its id in the network, and its id is a number."""

from typing import Any

import msgspec
from yarl import URL

from ...sources.validation import Side
from ..frame import SPAM
from .base import Dialect, MockResponse, build_next_link, get_bio, get_display_name

_MAX_PAGE_SIZE = 100
_FIRST_ID = 100_000_000
"""Ids of equal length sort as the network's do, so every dialect gives the same walk."""
_NOT_FOUND = MockResponse({"message": "Not Found", "status": "404"}, 404)
_PRIVATE_FAULTS = ("hidden-lists", "opt-outs")
_NODE_PREFIX = "U_"


class _Query(msgspec.Struct):
    query: str
    variables: dict[str, list[str]]


class GitHubDialect(Dialect):
    name = "github"
    rate_limit_status = 403

    async def handle_request(self, url: URL) -> MockResponse:
        state = self.state
        match url.parts[1:]:
            case ("users",):
                size = min(int(url.query.get("per_page", 30)), _MAX_PAGE_SIZE)
                records = state.get_frame_page(
                    int(url.query.get("since", 0)) - _FIRST_ID, size, updates=False
                )
                return MockResponse([self._build_entry(index, number) for number, index in records])
            case ("user", key):
                return self._get_user(self._find_id(int(key)))
            case ("users", login):
                return self._get_user(state.find_index(login))
            case ("users", login, "following" | "followers" as side):
                return self._get_list_page(
                    state.find_index(login), "following" if side == "following" else "followers", url
                )
            case ("users", login, "following", other):
                first, second = state.get_view().get_index(login), state.get_view().get_index(other)
                if first is not None and second is not None and state.has_follow(first, second):
                    return _NOT_FOUND if state.is_blocked(first, second) else MockResponse(b"", 204)
        return _NOT_FOUND

    def handle_query(self, url: URL, body: bytes) -> MockResponse:
        """Answer any GraphQL query with the profiles of the nodes in its variable `ids`."""
        if url.raw_path != "/graphql":
            return _NOT_FOUND
        node_ids = msgspec.json.decode(body, type=_Query).variables["ids"]
        if len(node_ids) > _MAX_PAGE_SIZE:
            raise ValueError("too many ids")
        if len(node_ids) > (self.state.config.page_size or _MAX_PAGE_SIZE):
            return MockResponse(
                {"data": {"nodes": [None] * len(node_ids)}, "errors": [{"type": "RESOURCE_LIMITS_EXCEEDED"}]}
            )
        nodes = [
            self._build_node(self._find_id(int(each.removeprefix(_NODE_PREFIX), 16))) for each in node_ids
        ]
        errors = [
            {"type": "NOT_FOUND", "path": ["nodes", index]}
            for index, node in enumerate(nodes)
            if node is None
        ]
        return MockResponse({"data": {"nodes": nodes}} | ({"errors": errors} if errors else {}))

    def _find_id(self, account_id: int) -> int | None:
        index = self.state.frame.find_index(account_id - _FIRST_ID)
        return None if index is None else self.state.find_index(self.state.ids[index])

    def _build_node(self, index: int | None) -> dict[str, Any] | None:
        if index is None:
            return None
        user = self._get_user(index).body
        counts = {
            name: {"totalCount": user.get(name, 0)} for name in ("followers", "following", "repositories")
        }
        names = {name: user[name] for name in ("login", "name", "bio")}
        return (
            names | counts | {"databaseId": user["id"], "createdAt": user["created_at"]}
            if user["type"] == "User"
            else {}
        )

    def _get_user(self, index: int | None) -> MockResponse:
        if index is None:
            return _NOT_FOUND
        (profile,), is_public = (
            self.state.get_profiles([index]),
            self.state.account_faults.get(index) not in _PRIVATE_FAULTS,
        )
        details = {
            "name": get_display_name(profile),
            "bio": get_bio(profile),
            "created_at": self.state.get_creation_time(index, profile),
            "email": "nobody@example.test",
            "followers": is_public * self.state.count_follows(index, "followers"),
            "following": is_public * self.state.count_follows(index, "following"),
        }
        return MockResponse(self._build_entry(index) | details)

    def _get_list_page(self, index: int | None, side: Side, url: URL) -> MockResponse:
        if index is None:
            return _NOT_FOUND
        state, query = self.state, url.query
        listed = [] if state.account_faults.get(index) in _PRIVATE_FAULTS else state.get_list(index, side)
        size = min(max(int(query.get("per_page", 30)), 1), _MAX_PAGE_SIZE)
        page, next_page = state.get_numbered_page(index, listed, max(int(query.get("page", 1)), 1), size)
        link = build_next_link(url, page=str(next_page)) if next_page else {}
        return MockResponse([self._build_entry(entry) for entry in page], 200, link)

    def _build_entry(self, index: int, number: int | None = None) -> dict[str, Any]:
        kind = "Organization" if self.state.account_faults.get(index) == "remote-accounts" else "User"
        account_id = _FIRST_ID + (number or self.state.frame.numbers[index])
        login = f"spam-{number}" if index == SPAM else self.state.ids[index]
        return {"login": login, "id": account_id, "node_id": f"{_NODE_PREFIX}{account_id:x}", "type": kind}
