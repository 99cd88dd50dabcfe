"""Bluesky's AppView and PLC directory. The account `x` has the handle `x.test` and the DID `did:plc:x`."""

from typing import Any

import msgspec
from yarl import URL

from ...sources.validation import Side
from ..frame import UPDATE
from .base import Dialect, MockResponse, get_bio, get_display_name, get_post_count

_DID_PREFIX = "did:plc:"
_MAX_PAGE_SIZE = 100
_MAX_OTHERS = 30
_MAX_ACTORS = 25
_MAX_EXPORT_COUNT = 1000


class BlueskyDialect(Dialect):
    name = "bluesky"
    handle_suffix = ".test"

    async def handle_request(self, url: URL) -> MockResponse:
        method = url.raw_path.removeprefix("/xrpc/app.bsky.")
        if method == "/export":
            return self._export_operations(
                int(url.query["after"]), int(url.query.get("count", _MAX_EXPORT_COUNT))
            )
        if method == "actor.getProfiles":
            if len(actors := url.query.getall("actors")) > _MAX_ACTORS:
                raise ValueError("too many actors")
            indices = [index for index in map(self._find_actor, actors) if index is not None]
            return MockResponse({"profiles": self._build_detailed_views(indices)})
        if method not in (
            "actor.getProfile",
            "graph.getFollows",
            "graph.getFollowers",
            "graph.getRelationships",
        ):
            return MockResponse({"error": "MethodNotImplemented", "message": "Method Not Implemented"}, 501)
        actor = url.query["actor"]
        index = self._find_actor(actor)
        if method == "graph.getRelationships":
            others = url.query.getall("others", [])
            if len(others) > _MAX_OTHERS:
                raise ValueError("too many others")
            return MockResponse(
                {"actor": actor, "relationships": [self._build_relationship(index, did) for did in others]}
            )
        if index is None:
            subject = "Profile" if method == "actor.getProfile" else "Actor"
            return MockResponse({"error": "InvalidRequest", "message": f"{subject} not found"}, 400)
        if method == "actor.getProfile":
            return MockResponse(self._build_detailed_views([index])[0])
        return self._get_list_page(index, "following" if method == "graph.getFollows" else "followers", url)

    def build_rate_limit_headers(self, limit: int, remaining: int, reset: int) -> dict[str, str]:
        headers = super().build_rate_limit_headers(limit, remaining, reset)
        policy = {"RateLimit-Policy": f"{limit};w={self.state.config.window}"}
        return {name.removeprefix("X-"): value for name, value in headers.items()} | policy

    def _find_actor(self, actor: str) -> int | None:
        is_did = actor.startswith(_DID_PREFIX)
        return self.state.find_index(
            actor.removeprefix(_DID_PREFIX) if is_did else actor.removesuffix(self.handle_suffix)
        )

    def _export_operations(self, after: int, count: int) -> MockResponse:
        """An update names an existing account, which a sampler must not draw again."""
        ids, lines = self.state.ids, []
        for number, index in self.state.get_frame_page(after, min(count, _MAX_EXPORT_COUNT)):
            name = ids[index] if index >= 0 else ids[0] if index == UPDATE else f"spam:{number}"
            operation = {"type": "plc_operation", "prev": "bafyprevious" if index == UPDATE else None}
            lines.append(
                {"type": "sequenced_op", "seq": number, "did": _DID_PREFIX + name, "operation": operation}
            )
        return MockResponse(
            b"\n".join(map(msgspec.json.encode, lines)), 200, {"Content-Type": "application/jsonlines"}
        )

    def _build_detailed_views(self, indices: list[int]) -> list[dict[str, Any]]:
        state, views = self.state, self._build_profile_views(indices)
        for index, view, profile in zip(indices, views, state.get_profiles(indices), strict=True):
            view["followersCount"] = state.count_follows(index, "followers")
            view["followsCount"] = state.count_follows(index, "following")
            view["postsCount"] = get_post_count(profile)
        return views

    def _get_list_page(self, index: int, side: Side, url: URL) -> MockResponse:
        size = int(url.query.get("limit", 50))
        if not 1 <= size <= _MAX_PAGE_SIZE:
            raise ValueError("limit out of range")
        page, cursor = self.state.get_cursor_page(
            index, self.state.get_list(index, side), url.query.get("cursor"), size
        )
        subject, *entries = self._build_profile_views([index, *page])
        body = {"subject": subject, "follows" if side == "following" else "followers": entries}
        return MockResponse(body if cursor is None else body | {"cursor": cursor})

    def _build_profile_views(self, indices: list[int]) -> list[dict[str, Any]]:
        views = []
        for index, profile in zip(indices, self.state.get_profiles(indices), strict=True):
            name = self.state.ids[index]
            opted_out = self.state.account_faults.get(index) == "opt-outs"
            view = {
                "did": _DID_PREFIX + name,
                "handle": name + self.handle_suffix,
                "displayName": get_display_name(profile),
                "description": get_bio(profile),
                "createdAt": self.state.get_creation_time(index, profile),
                "labels": [{"src": _DID_PREFIX + name, "val": "!no-unauthenticated"}] if opted_out else [],
            }
            views.append({key: value for key, value in view.items() if value is not None})
        return views

    def _build_relationship(self, index: int | None, did: str) -> dict[str, Any]:
        other = (
            self.state.get_view().get_index(did.removeprefix(_DID_PREFIX))
            if did.startswith(_DID_PREFIX)
            else None
        )
        if index is None or other is None:
            return {"actor": did, "notFound": True}
        flags = {
            "following": self.state.has_follow(index, other),
            "followedBy": self.state.has_follow(other, index),
            "blocking" if index < other else "blockedBy": self.state.is_blocked(index, other),
        }
        return {"did": did} | {flag: f"at://{did}/{flag}" for flag, is_set in flags.items() if is_set}
