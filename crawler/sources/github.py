"""GitHub, through its REST API, and its GraphQL API for batches of profiles."""

from collections.abc import Sequence
from functools import partial

from cachetools import LRUCache, TTLCache
from msgspec import Struct
from yarl import URL

from adjustedwalk.estimation.errors import InputError

from ..http.auth import Credential
from ..http.client import HttpClient
from ..http.responses import HttpResponse, NotFoundError, RateLimitedError, RetryableError, parse_no_content
from ..http.urls import escape_component, is_loopback, parse_api_url
from ..models import SourceSpec
from .base import Account, Listing
from .follows import FollowSource, build_profile
from .frames import CursorFrame, Frame, FrameRecord
from .pagination import Page
from .validation import Side

GITHUB_API = URL("https://api.github.com")
_API_VERSION = "2026-03-10"
_MAX_CACHED_LOGINS = 500_000
_LOGIN_TTL_SECONDS = 900
"""A pair check on a renamed login returns 404, as a negative result does, so logins must be recent."""

_PROFILES_QUERY = """query($ids: [ID!]!) { nodes(ids: $ids) { ... on User {
    databaseId login name bio url createdAt followers { totalCount } following { totalCount }
    repositories(privacy: PUBLIC, ownerAffiliations: OWNER) { totalCount }
} } }"""


def accepts_github_token(root: URL) -> bool:
    """Return whether GITHUB_TOKEN, which many tools share, may be sent to `root`."""
    return root.origin() == GITHUB_API or is_loopback(root)


class _User(Struct):
    id: int
    login: str
    type: str = "User"
    name: str | None = None
    bio: str | None = None
    html_url: str | None = None
    followers: int | None = None
    following: int | None = None
    public_repos: int | None = None
    created_at: str | None = None
    node_id: str | None = None


class _Connection(Struct, rename="camel"):
    total_count: int


class _Node(Struct, rename="camel"):
    database_id: int
    login: str
    followers: _Connection
    following: _Connection
    repositories: _Connection
    name: str | None = None
    bio: str | None = None
    url: str | None = None
    created_at: str | None = None


class _Nodes(Struct):
    nodes: list[_Node | None]


class _GraphError(Struct):
    type: str = ""


class _GraphResponse(Struct):
    data: _Nodes | None = None
    errors: list[_GraphError] = []


class GitHubSource(FollowSource):
    """One chain by default, since GitHub asks for serial requests."""

    notice = (
        "GitHub's Acceptable Use Policies allow research on public, non-personal information, and only if "
        "what you publish from it is open access. They restrict the use of personal information, which "
        "names and bios are. Read them before you classify people: "
        "https://docs.github.com/site-policy/acceptable-use-policies/github-acceptable-use-policies"
    )
    rate = 10.0
    pair_cost = 1.0
    samples_frame_by_default = True
    id_description = "a numeric GitHub id"

    def __init__(self, spec: SourceSpec) -> None:
        super().__init__(parse_api_url(spec.api_url) if spec.api_url else GITHUB_API, spec)
        is_trusted = accepts_github_token(self.root)
        self.credential = Credential("GITHUB_TOKEN") if is_trusted else Credential.for_host(self.root)
        self.headers = {"Accept": "application/vnd.github+json"}
        # An Enterprise Server rejects versions newer than itself, so it uses its default.
        if is_trusted:
            self.headers = {**self.headers, "X-GitHub-Api-Version": _API_VERSION}
        self.population = self.format_population("personal GitHub accounts with public profiles")
        self._logins: TTLCache[str, str] = TTLCache(_MAX_CACHED_LOGINS, _LOGIN_TTL_SECONDS)
        self._node_ids: LRUCache[str, str] = LRUCache(_MAX_CACHED_LOGINS)
        self._other_ids: LRUCache[str, bool] = LRUCache(_MAX_CACHED_LOGINS)
        self._graph_client: HttpClient | None = None

    async def resolve(self, name: str) -> str:
        login = name.strip().removeprefix("https://github.com/").removeprefix("@").rstrip("/")
        if self.credential and not self.client.sends_token:
            self.crawl_context.report(
                f"With no token in {self.credential.variable}, GitHub allows 60 requests an hour."
            )
        try:
            account = await self.client.get(f"/users/{escape_component(login)}", self._parse_account)
        except NotFoundError:
            raise InputError(
                f"GitHub has no account {name!r}.", code="unknown_start", parameter="start", value=name
            ) from None
        self.account_cache[account.id] = account
        return account.id

    async def read_account(self, account_id: str) -> Account:
        return await self.client.get(f"/user/{escape_component(account_id)}", self._parse_account)

    async def read_accounts(self, account_ids: Sequence[str]) -> list[Account]:
        """GraphQL takes only the opaque node ids that a list supplies. Other accounts cost a request each."""
        found = [Account(each, closed="outside") for each in account_ids if each in self._other_ids]
        user_ids = [each for each in account_ids if each not in self._other_ids]
        node_ids = {each: self._node_ids[each] for each in user_ids if each in self._node_ids}
        if self._graph_client and node_ids:
            found += await self._read_nodes(self._graph_client, list(node_ids.values()))
            user_ids = [each for each in user_ids if each not in node_ids]
        return self.cache_batch(account_ids, found + await super().read_accounts(user_ids))

    def create_frame(self) -> Frame:
        if self.credential and not (self.client.sends_token or is_loopback(self.root)):
            raise InputError(
                f"A uniform sample uses GitHub's GraphQL API, which needs a token in "
                f"{self.credential.variable}. For a walk, give `start`.",
                code="missing_token",
            )
        # GraphQL has its own quota. An Enterprise Server has /api/graphql beside /api/v3.
        self._graph_client = self.open_client(
            self.root.parent if self.root.name == "v3" else self.root, self.rate
        )
        self.profile_batch = self.page_size
        return CursorFrame(self, self._read_ids)

    def is_valid_id(self, text: str) -> bool:
        return text.isascii() and text.isdecimal() and not text.startswith("0")

    async def read_ties(self, account: Account) -> Listing:
        # Most accounts have no follows. A private profile looks the same, unless another list shows it.
        if account.profile.get("followers") == account.profile.get("following") == 0:
            return Listing(account)
        return await super().read_ties(account)

    async def read_page(self, account: Account, side: Side, cursor: URL | None) -> Page:
        path = f"/users/{await self._get_login(account.id)}/{side}?per_page={self.page_size}"
        return await self.client.get(cursor or path, self._parse_page)

    async def check_follow(self, follower_id: str, followed_id: str) -> bool:
        path = f"/users/{await self._get_login(follower_id)}/following/{await self._get_login(followed_id)}"
        return await self.client.get(path, parse_no_content)

    def is_not_found(self, response: HttpResponse) -> bool:
        """A negative pair check is a 404 that may have no body. A 410 means a retired API version."""
        is_pair_check = response.raw.url.raw_parts[-2:-1] == ("following",)
        return response.status == 404 and (response.is_json_object() or (is_pair_check and not response.body))

    async def _get_login(self, account_id: str) -> str:
        if account_id not in self._logins:
            self.account_cache[account_id] = await self.read_account(account_id)
        return escape_component(self._logins[account_id])

    async def _read_ids(self, after: int, count: int) -> list[FrameRecord]:
        path = f"/users?since={after}&per_page={count}"
        users = await self.client.get(path, lambda response: response.decode(list[_User]))
        return [(user.id, self._convert_entry(user).id) for user in users]

    async def _read_nodes(self, client: HttpClient, node_ids: list[str]) -> list[Account]:
        """Halve a batch that exceeds the resource limit of one query."""
        query = {"query": _PROFILES_QUERY, "variables": {"ids": node_ids}}
        middle = len(node_ids) // 2
        accounts = await client.get("/graphql", partial(self._parse_nodes, can_split=middle > 0), query=query)
        if accounts is None:
            return await self._read_nodes(client, node_ids[:middle]) + await self._read_nodes(
                client, node_ids[middle:]
            )
        return accounts

    def _parse_nodes(self, response: HttpResponse, *, can_split: bool) -> list[Account] | None:
        """A node is also null after a timeout or a resource limit, which only `errors` shows."""
        body = response.decode(_GraphResponse)
        error_types = {error.type for error in body.errors} - {"NOT_FOUND"}
        if any(name.startswith("RATE_LIMIT") for name in error_types):
            raise RateLimitedError("keeps reporting a rate limit")
        if can_split and "RESOURCE_LIMITS_EXCEEDED" in error_types:
            return None
        if error_types or body.data is None:
            raise RetryableError(f"sent incomplete GraphQL data, with the errors {sorted(error_types)}")
        users = (
            _User(
                id=node.database_id,
                login=node.login,
                name=node.name,
                bio=node.bio,
                html_url=node.url,
                followers=node.followers.total_count,
                following=node.following.total_count,
                public_repos=node.repositories.total_count,
                created_at=node.created_at,
            )
            for node in filter(None, body.data.nodes)
        )
        return list(map(self._convert_account, users))

    def _parse_account(self, response: HttpResponse) -> Account:
        return self._convert_account(response.decode(_User))

    def _convert_account(self, user: _User) -> Account:
        account = self._convert_entry(user)
        if account.closed:
            return account
        fields = build_profile(
            handle=user.login,
            name=user.name,
            text=user.bio,
            url=user.html_url,
            followers=user.followers,
            following=user.following,
            repositories=user.public_repos,
            created=user.created_at,
        )
        return Account(account.id, fields)

    def _parse_page(self, response: HttpResponse) -> Page:
        return Page(
            [self._convert_entry(user) for user in response.decode(list[_User])], response.get_next_link()
        )

    def _convert_entry(self, user: _User) -> Account:
        """The login is cached but not stored, since an entry does not show whether its profile is private."""
        self._logins[str(user.id)] = user.login
        if user.type != "User":
            self._other_ids[str(user.id)] = True
        elif user.node_id:
            self._node_ids[str(user.id)] = user.node_id
        return Account(str(user.id), closed=None if user.type == "User" else "outside")
