"""Wrong but well-formed responses and failing accounts never change what a study stores."""

from dataclasses import replace

import networkx as nx
import pytest

from adjustedwalk.crawler import SourceError, Study
from adjustedwalk.crawler.io.networks import convert_graph
from adjustedwalk.crawler.mock import MockApi, MockConfig
from adjustedwalk.crawler.mock.platform_state import MockPlatformState
from adjustedwalk.crawler.sources import api as api_source

from .conftest import GRAPH, get_source_options
from .ground_truth import CrawledStudy, RecordingListener, assert_recovers, crawl_study, get_reachable_graph
from .test_configured_api import DESCRIPTIONS

PLATFORMS = ["bluesky", "mastodon", "github"]
NAMES = [f"user{index:03}" for index in range(200)]


@pytest.fixture(autouse=True)
def shorten_timeouts(monkeypatch):
    policy = replace(
        api_source.LOOPBACK_RETRY_POLICY,
        initial_delay=0.001,
        max_delay=0.05,
        account_timeout=0.005,
        outage_timeout=0.3,
    )
    monkeypatch.setattr(api_source, "LOOPBACK_RETRY_POLICY", policy)


@pytest.fixture
def get_options(tmp_path):
    """Return the source and crawl options of a dialect. "toml" describes the Bluesky dialect."""

    def get(kind, url):
        if kind != "toml":
            return get_source_options(kind, url)
        (tmp_path / "api.toml").write_text(f'url = "{url}"\nmissing = [400]\n{DESCRIPTIONS["bluesky"]}')
        return tmp_path / "api.toml", {"start": "user000"}

    return get


@pytest.fixture(scope="module")
def pair_check_network():
    """Eight accounts with so many followers that each drawn entry needs a pair check."""
    graph = nx.DiGraph(nx.complete_graph(NAMES[:8]))
    graph.add_edges_from((name, f"followed{index}") for name in NAMES[:8] for index in range(130))
    graph.add_edges_from((f"follower{index}", name) for name in NAMES[:8] for index in range(1300))
    return convert_graph(graph)


def create_random_network(seed, degree=12):
    graph = nx.gnm_random_graph(len(NAMES), len(NAMES) * degree // 2, seed=seed)
    return convert_graph(nx.relabel_nodes(graph, dict(enumerate(NAMES))))


def create_mock(network, kind, **config):
    return MockApi(network, "bluesky" if kind == "toml" else kind, MockConfig(**config))


class FaultWindow(RecordingListener):
    """Starts a data fault at request `first_request`, and ends it when the crawl pauses, if `recovers`."""

    def __init__(self, api, fault, first_request, *, recovers=True):
        super().__init__()
        self.state, self.recovers, dispatch = api.state, recovers, api._dispatch_request

        async def dispatch_with_fault(request):
            if api.counts["requests"] == first_request:
                self.state.data_fault = fault
            return await dispatch(request)

        api._dispatch_request = dispatch_with_fault

    def message(self, text):
        super().message(text)
        if self.recovers and text.startswith("Paused"):
            self.state.data_fault = None


@pytest.mark.parametrize("fault", ["empty-lists", "truncated-lists", "no-next-page", "not-found"])
@pytest.mark.parametrize("kind", ["plain", *PLATFORMS, "toml"])
def test_transient_list_fault_leaves_path_unchanged(tmp_path, get_options, kind, fault):
    paths = []
    for name in ("sound", fault):
        api = create_mock(create_random_network(1), kind, page_size=10)
        listener = FaultWindow(api, None if name == "sound" else fault, 25)
        with api.serve() as url:
            source, options = get_options(kind, url)
            result = crawl_study(
                tmp_path / f"{name}.db", source, steps=25, chains=1, listener=listener, **options
            )
        paths.append(result.path)
        assert not result.progress.closed and not result.progress.refusals
        assert any(text.startswith("Paused") for text in listener.messages) == (name != "sound")
    assert paths[0] == paths[1]


@pytest.mark.parametrize(
    ("platform", "fault"),
    [
        *((platform, "not-found") for platform in PLATFORMS),
        ("bluesky", "denied-pairs"),
        ("github", "denied-pairs"),
    ],
)
def test_persistent_denials_stop_crawl_and_are_not_stored(
    pair_check_network, tmp_path, crawl_mock, platform, fault
):
    expected = crawl_mock(MockApi(pair_check_network, platform), platform, steps=150, chains=1)
    api = MockApi(pair_check_network, platform)
    listener = FaultWindow(api, fault, expected.progress.requests * 2 // 3, recovers=False)
    with api.serve() as url, Study(tmp_path / "study.db") as study:
        source, options = get_source_options(platform, url)
        with pytest.raises(SourceError) as error:
            study.crawl(source, steps=150, chains=1, listener=listener, **options)
        assert error.value.code == "inconsistent_source"
        api.state.data_fault = None
        study.crawl()
        assert CrawledStudy(study).path == expected.path


@pytest.mark.parametrize("kind", [*PLATFORMS, "toml"])
def test_missing_pagination_is_rejected_before_any_list_is_stored(tmp_path, get_options, kind):
    api = create_mock(create_random_network(1, degree=26), kind, page_size=20)
    api.state.data_fault = "no-next-page"
    with api.serve() as url, pytest.raises(SourceError) as error:
        source, options = get_options(kind, url)
        crawl_study(tmp_path / "study.db", source, steps=50, **options)
    assert error.value.code == "truncated_lists"
    assert not (tmp_path / "study.db").exists()


def test_missing_pagination_is_rejected_without_counts(tmp_path):
    api = create_mock(create_random_network(1, degree=60), "mastodon")
    api.state.data_fault = "no-next-page"
    with api.serve() as url, pytest.raises(SourceError, match="ends lists after 40 entries"):
        (tmp_path / "api.toml").write_text(f'url = "{url}"\n{DESCRIPTIONS["mastodon"]}')
        crawl_study(tmp_path / "study.db", tmp_path / "api.toml", start="user000", steps=50)


@pytest.mark.parametrize("kind", [*PLATFORMS, "toml"])
def test_resume_rejects_another_network_at_same_url(tmp_path, get_options, kind):
    api = create_mock(create_random_network(1), kind)
    with api.serve() as url, Study(tmp_path / "study.db") as study:
        source, options = get_options(kind, url)
        fetched = study.crawl(source, accounts=10, **options).progress.fetched
        api._dialect.state = MockPlatformState(create_random_network(2), MockConfig())
        with pytest.raises(SourceError) as error:
            study.crawl(accounts=20)
        assert (error.value.code, study.status().progress.fetched) == ("source_changed", fetched)
        api._dialect.state = api.state
        assert not study.crawl().progress.refusals


def test_another_network_during_crawl_stops_it(tmp_path):
    class SwappedMock(MockApi):
        async def _dispatch_request(self, request):
            if self.counts["requests"] == 31:
                self._dialect.state = MockPlatformState(create_random_network(2), MockConfig())
            return await super()._dispatch_request(request)

    with SwappedMock(create_random_network(1), "bluesky").serve() as url, Study(tmp_path / "s.db") as study:
        with pytest.raises(SourceError, match="no longer returns the lists"):
            study.crawl("bluesky", api_url=url, start="user000.test", chains=1, listener=RecordingListener())
        assert study.status().progress.fetched == 10


@pytest.mark.parametrize("dialect", ["plain", *PLATFORMS])
def test_failing_account_is_closed_and_crawl_continues(network, crawl_mock, dialect):
    api, listener = MockApi(network, dialect), RecordingListener()
    api.state.account_faults = {6: "failing-accounts"}
    result = crawl_mock(api, dialect, steps=20_000, listener=listener)
    assert result.progress.closed == {"incomplete": 1}
    assert sum(text.startswith("Skipping") for text in listener.messages) == 1
    assert_recovers(result, get_reachable_graph(GRAPH, "user000", closed=["user006"]), tolerance=0.03)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_failing_pair_check_closes_only_failing_account(pair_check_network, tmp_path, platform):
    api = MockApi(pair_check_network, platform)
    with api.serve() as url, Study(tmp_path / "study.db") as study:
        source, options = get_source_options(platform, url)
        study.crawl(source, accounts=1, chains=1, **options)
        api.state.account_faults = {api.state.ids.index("followed7"): "failing-accounts"}
        progress = study.crawl(steps=400, listener=RecordingListener()).progress
    assert (progress.steps, progress.closed) == (400, {"incomplete": 1})


def test_server_wide_errors_close_no_account(network, tmp_path):
    api = MockApi(network, "bluesky", MockConfig(faults=["outage"], stall=60, every=600))
    api.counts["requests"] = 500
    with api.serve() as url, Study(tmp_path / "study.db") as study:
        with pytest.raises(SourceError):
            study.crawl("bluesky", api_url=url, start="user000.test", listener=RecordingListener())
        assert api.counts["outage"] == 1 and not study.status().progress.closed


@pytest.mark.parametrize("dialect", PLATFORMS)
def test_pair_checks_skip_forgotten_account(tmp_path, dialect):
    graph = nx.DiGraph(nx.complete_graph(NAMES[:7]))
    # With this many followers, checking each follow is cheaper than reading them.
    graph.add_edges_from((f"visitor{index}", "user003") for index in range(200))
    api, listener = MockApi(convert_graph(graph), dialect), RecordingListener()
    with api.serve() as url, Study(tmp_path / "study.db") as study:
        source, options = get_source_options(dialect, url)
        study.crawl(source, accounts=1, chains=1, exact_degrees=True, max_list=100, **options)
        github_id = str(100_000_000 + api.state.frame.numbers[6])
        study.forget({"bluesky": "did:plc:user006", "mastodon": "user006", "github": github_id}[dialect])
        api.state.account_faults = {api.state.ids.index("user006"): "failing-accounts"}
        assert study.crawl(steps=300, listener=listener).progress.fetched == 6
    assert not listener.messages


def test_github_renamed_login_is_read_again_by_id(tmp_path):
    class RenamingMock(MockApi):
        """Rejects the first list request of user002, as after a rename."""

        async def _dispatch_request(self, request):
            is_stale = "/user002/" in request.path and not self.counts["renamed"]
            self.counts["renamed"] += is_stale
            self.state.data_fault = "not-found" if is_stale else None
            return await super()._dispatch_request(request)

    api = RenamingMock(convert_graph(nx.complete_graph(NAMES[:4])), "github")
    with api.serve() as url:
        progress = crawl_study(tmp_path / "s.db", "github", api_url=url, start="user000", steps=50).progress
    assert (api.counts["renamed"], progress.fetched, progress.closed) == (1, 4, {})


@pytest.mark.parametrize(("platform", "reason"), [("github", "private"), ("bluesky", "incomplete")])
def test_listed_account_with_empty_lists_is_closed(network, crawl_mock, platform, reason):
    api = MockApi(network, platform)
    api.state.account_faults = {6: "hidden-lists"}
    assert crawl_mock(api, platform, steps=2000).progress.closed == {reason: 1}


def test_mock_runs_data_faults_in_sequence(network, crawl_mock):
    faults = ["empty-lists", "not-found"]
    api = MockApi(network, "github", MockConfig(faults=faults, every=30, stall=0.05))
    assert not crawl_mock(api, "github", steps=100).progress.closed
    assert all(api.counts[fault] for fault in faults)
