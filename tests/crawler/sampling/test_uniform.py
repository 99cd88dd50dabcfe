"""Uniform samples of files, Python sources and the mock's platforms, against the known network."""

import signal
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, date, datetime

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from adjustedwalk.crawler import Account, Listing, Source, SourceError, StoreError, Study
from adjustedwalk.crawler.io.networks import convert_graph
from adjustedwalk.crawler.mock import MockApi, MockConfig, serving
from adjustedwalk.crawler.storage.snapshot import Snapshot
from adjustedwalk.estimation import InputError
from adjustedwalk.estimation.graphs.network import Network
from tests.crawler.sources.ground_truth import (
    RecordingListener,
    UniformStudy,
    assert_is_census,
    generate_follow_graph,
    sample_uniformly,
)

GRAPH = generate_follow_graph(70, 3)
GRAPH.add_nodes_from((f"user{index}" for index in range(900, 920)), text="dormant")
for index, name in enumerate(GRAPH):
    GRAPH.nodes[name].update(group=GRAPH.nodes[name]["text"], posts=index % 4)
NETWORK = convert_graph(GRAPH, hide=["group"])
ALL = 10**6


@pytest.fixture(autouse=True)
def clear_github_token(monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN", raising=False)


def get_source_options(dialect, url):
    options = {"plain": {"source": url}, "bluesky": {"api_url": url, "frame_url": url}}
    return {"source": dialect} | options.get(dialect, {"api_url": url})


def sample_mock(location, dialect, api=None, **options):
    with (api or MockApi(NETWORK, dialect)).serve() as url:
        return sample_uniformly(location, **get_source_options(dialect, url), **options)


def assert_same_sample(first, second):
    assert (first.sampled, first.ties, first.follows) == (second.sampled, second.ties, second.follows)


def write_frame(path, ids):
    path.write_text("".join(f"{account_id}\n" for account_id in ids))
    return path


class GraphSource(Source):
    """Lists follows, with bare entries, and confirms ties on request."""

    pair_batch = 4

    async def fetch(self, account_id):
        if account_id not in GRAPH:
            return Listing(Account(account_id, closed="gone"))
        account = Account(account_id, {"text": GRAPH.nodes[account_id]["text"]})
        return Listing(account, [Account(other) for other in GRAPH[account_id]], confirmed=False)

    async def check_ties(self, account_id, other_ids):
        return [GRAPH.has_edge(other, account_id) for other in other_ids]


@pytest.mark.parametrize("ties", ["mutual", "either"])
def test_census_of_graph_in_both_stores(store_location, ties):
    sample_uniformly(store_location, NETWORK, accounts=25, ties=ties)
    assert_is_census(sample_uniformly(store_location, NETWORK, accounts=ALL), GRAPH, ties=ties)


@pytest.mark.parametrize("dialect", ["plain", "bluesky", "github"])
def test_census_of_mock_skips_gaps_updates_and_spam(tmp_path, dialect):
    result = sample_mock(tmp_path / "s.db", dialect, accounts=ALL)
    assert_is_census(result, GRAPH)
    assert result.progress.excluded.keys() == {"gone"}
    assert len(result.names) == len(GRAPH)


def test_github_batch_over_resource_limit_is_split(tmp_path):
    graph = nx.DiGraph()
    graph.add_nodes_from(f"user{index:03}" for index in range(400))
    graph.add_edge("user000", "user001")
    api = MockApi(convert_graph(graph), "github", MockConfig(page_size=20))
    assert_is_census(sample_mock(tmp_path / "s.db", "github", api, accounts=ALL), graph)


def test_census_of_python_source_with_frame_file(tmp_path):
    frame = write_frame(tmp_path / "ids.csv", ["id", *GRAPH, "deleted", "user000"])
    result = sample_uniformly(tmp_path / "s.db", GraphSource(), frame=frame, accounts=ALL)
    assert_is_census(result, GRAPH)
    assert result.progress.excluded == {"gone": 1}


@pytest.mark.parametrize("dialect", ["memory", "bluesky", "mastodon"])
def test_frame_file_restricts_accounts_and_ties(tmp_path, dialect):
    names = list(GRAPH)[::2]
    prefix, header = ("did:plc:", []) if dialect == "bluesky" else ("", ["id"] * (dialect != "memory"))
    frame = write_frame(tmp_path / "ids.txt", header + [prefix + name for name in names])
    with serving(NETWORK, "plain" if dialect == "memory" else dialect) as url:
        options = {"source": NETWORK} if dialect == "memory" else {"source": dialect, "api_url": url}
        result = sample_uniformly(tmp_path / "s.db", frame=frame, accounts=ALL, **options)
    assert_is_census(result, GRAPH.subgraph(names))
    assert "ids.txt" in result.population


@pytest.mark.parametrize(
    "frame", ["first = 100000001\nlast = {last}", 'path = "/users?since={{after}}&per_page=7"', "ids = {ids}"]
)
def test_census_of_described_api(tmp_path, frame):
    graph = GRAPH.subgraph(list(GRAPH)[50:])
    api = MockApi(convert_graph(graph, hide=["group"]), "github")
    ids = [100_000_000 + number for number in api.state.frame.numbers]
    with api.serve() as url:
        (tmp_path / "api.toml").write_text(
            f"""url = "{url}"
            rate = 5000
            fields = {{ id = "id", handle = "login", followers = "followers", following = "following" }}
            paging = {{ by = "link", size = 30 }}
            account.path = "/user/{{id}}"
            following.path = "/users/{{handle}}/following"
            followers.path = "/users/{{handle}}/followers"
            [frame]
            {frame.format(last=ids[-1] + 5, ids=ids)}"""
        )
        with Study(tmp_path / "s.db") as study:
            study.crawl(tmp_path / "api.toml", accounts=ALL)
            assert_is_census(UniformStudy(study), graph)


def test_partial_samples_of_bluesky_are_unbiased(tmp_path):
    """Long lists are subsampled, the group signs up in waves, and spam and updates accompany it."""
    generator, size = np.random.default_rng(0), 12_000
    is_member = generator.random(size) < np.where(np.arange(size) // 1000 % 3, 0.1, 0.4)
    activity = generator.lognormal(0, 1.2, size) * np.where(is_member, 2, 1) * (generator.random(size) < 0.6)
    follows = generator.choice(size, (90_000, 2), p=activity / activity.sum())
    network = Network.from_ties(
        np.vstack([follows, follows[::2, ::-1]]),
        profiles=pd.DataFrame({"text": np.where(is_member, "journalist", "gardener")}),
        hidden=pd.DataFrame({"group": is_member}),
        directed=True,
    )
    mutual = network.follows.multiply(network.follows.T)
    truth = np.array([size, is_member.sum(), mutual.nnz / 2, network.follows.nnz])
    totals = []
    with serving(network, "bluesky") as url:
        for seed in range(6):
            options = get_source_options("bluesky", url)
            result = sample_uniformly(tmp_path / f"{seed}.db", seed=seed, requests=500, **options)
            assert result.design.known_fraction < 0.3
            weights = result.design.node_weights
            members = (result.profiles["text"] == "journalist").to_numpy()[weights.units[0]]
            edge_totals = [sum(edges.values()) for edges in (result.ties, result.follows)]
            totals.append([weights.weight.sum(), weights.weight @ members, *edge_totals])
    # One run's totals vary by up to 14%, so this is under three standard errors.
    assert np.mean(totals, axis=0) == pytest.approx(truth, rel=0.15)


def test_context_accounts_get_complete_profiles_once_they_carry_weight(tmp_path):
    graph = generate_follow_graph(300, 40)
    with serving(convert_graph(graph, hide=["group"]), "bluesky") as url:
        first = sample_uniformly(tmp_path / "s.db", accounts=2, **get_source_options("bluesky", url))
        second = sample_uniformly(tmp_path / "s.db", accounts=12)
    owners, entries = first.snapshot.uniform_sample.ties.context
    assert all(
        graph.has_edge(*pair) or graph.has_edge(*pair[::-1])
        for pair in zip(first.names[owners], first.names[entries], strict=True)
    )
    listed_only = np.flatnonzero(first.profiles["followers"].isna())
    assert first.profiles["text"][listed_only].notna().all()
    assert np.isin(listed_only, second.design.frame_nodes).any()
    assert second.profiles["followers"][second.design.frame_nodes].notna().all()
    assert not np.isnan(second.snapshot.uniform_sample.tie_list_length[second.design.frame_nodes]).any()


@pytest.fixture(scope="module")
def large_network():
    return convert_graph(generate_follow_graph(1500, 12), hide=["group"])


@pytest.mark.parametrize(("dialect", "has_bios"), [("bluesky", True), ("github", False)])
def test_context_pages_are_read_only_where_entries_have_bios(tmp_path, large_network, dialect, has_bios):
    design = sample_mock(tmp_path / "s.db", dialect, MockApi(large_network, dialect), requests=150).design
    lists, (accounts, entries) = design.sample.ties, design.sample.ties.context
    has_page = ~np.isin(accounts, np.append(lists.owner, design.sample.follows.owner))
    assert np.isin(accounts[has_page], design.sampled_nodes).any() == has_bios
    assert np.isin(accounts[has_page], lists.edges[1]).any() == has_bios
    assert np.isin(accounts, design.frame_nodes).all()
    assert design.adjacency.toarray()[accounts, entries].all()


def test_share_target_reads_more_accounts_and_sets_the_label_target(tmp_path, large_network):
    api = MockApi(large_network, "bluesky")
    default, share = (
        sample_mock(tmp_path / f"{target}.db", "bluesky", api, requests=150, target=target)
        for target in ("all", "share")
    )
    assert len(share.sampled) > 1.5 * len(default.sampled)
    with Study(tmp_path / "share.db") as study:
        targets = [
            study.draw_labels(5, groups=["a", "b"], target=target, seed=seed)
            .variable.rounds[-1]
            .design.target
            for seed, target in enumerate([None, "all", None])
        ]
        assert targets == ["share", "all", "all"]
        with pytest.raises(InputError, match="began with `target` 'share'"):
            study.crawl(target="all")


def test_budgets_are_met_and_resumption_extends_the_sample(tmp_path):
    first = sample_uniformly(tmp_path / "s.db", NETWORK, accounts=17)
    second = sample_uniformly(tmp_path / "s.db", NETWORK, requests=40)
    assert (len(first.sampled), len(second.sampled), second.progress.requests) == (17, 40, 40)
    assert second.sampled[:17] == first.sampled
    assert second.design.node_weights.weight.sum() == pytest.approx(len(GRAPH))


def test_request_budget_leaves_only_complete_rounds(tmp_path):
    api = MockApi(NETWORK, "github")
    with api.serve() as url:
        options = get_source_options("github", url)
        partial = sample_uniformly(tmp_path / "s.db", requests=170, **options)
        assert partial.progress.requests == api.counts["requests"] == 170
        assert 0 < len(partial.sampled) < len(GRAPH)
        resumed = sample_uniformly(tmp_path / "s.db", accounts=ALL)
    assert_is_census(resumed, GRAPH)


def test_killed_crawl_resumes_with_same_sample(store_location, tmp_path):
    network = convert_graph(generate_follow_graph(300, 2), hide=["group"])
    with serving(network, "bluesky", latency=0.01) as url, Study(store_location) as study:
        command = [sys.executable, "-m", "adjustedwalk.cli", "crawl", store_location, "--source=bluesky"]
        window_count = 0
        for _ in range(2):
            with subprocess.Popen([*command, f"--api-url={url}", f"--frame-url={url}"]) as crawl:
                while crawl.poll() is None and count_windows(study) <= window_count:
                    time.sleep(0.05)
                crawl.kill()
            assert crawl.returncode == -signal.SIGKILL
            window_count = count_windows(study)
            study.store.verify_integrity()
            assert Snapshot(study.store).design.sample_size == study.status().progress.fetched
        study.crawl(requests=study.status().progress.requests + 80)
        resumed = UniformStudy(study)
        reference = sample_uniformly(
            tmp_path / "reference.db",
            requests=resumed.progress.requests,
            **get_source_options("bluesky", url),
        )
        with Study(tmp_path / "reference.db") as other:
            expected, actual = other.store.read_rounds(), study.store.read_rounds()
    assert resumed.progress.windows > window_count
    assert reference.sampled[: len(resumed.sampled)] == resumed.sampled
    for first, second in zip(actual, expected, strict=False):
        for kind, lists in first.lists.items():
            assert np.array_equal(lists.probability, second.lists[kind].probability)
            assert np.array_equal(lists.edges, second.lists[kind].edges)
            assert np.array_equal(lists.context, second.lists[kind].context)


def count_windows(study):
    with suppress(StoreError):
        return study.status().progress.windows
    return 0


@pytest.mark.parametrize("dialect", ["bluesky", "github"])
@pytest.mark.parametrize(
    "faults", ["passing", "empty-lists,not-found,truncated-lists,denied-pairs"], ids=["passing", "wrong-data"]
)
def test_transient_faults_do_not_change_the_census(tmp_path, dialect, faults):
    api = MockApi(NETWORK, dialect, MockConfig(faults=faults, every=40, stall=0.2))
    assert_is_census(sample_mock(tmp_path / "s.db", dialect, api, accounts=ALL), GRAPH)
    assert api.counts["bad-gateway"] or api.counts["not-found"]


@pytest.mark.parametrize(
    ("dialect", "fault", "reason"),
    [
        ("bluesky", "opt-outs", "opted_out"),
        ("bluesky", "deleted", "gone"),
        ("bluesky", "failing-accounts", "incomplete"),
        ("github", "remote-accounts", "outside"),
        ("github", "deleted", "gone"),
    ],
)
def test_closed_accounts_are_counted_and_carry_no_weight(tmp_path, dialect, fault, reason):
    api = MockApi(NETWORK, dialect, MockConfig(faults=fault))
    api.state.account_faults = {5: fault, 40: fault}
    result = sample_mock(tmp_path / "s.db", dialect, api, accounts=ALL)
    assert_is_census(result, GRAPH, closed=["user005", "user040"])
    assert result.progress.excluded[reason] >= 2
    if (dialect, reason) == ("bluesky", "gone"):
        assert "user005" not in result.names  # A context page listed it, and only its id remains.
    elif reason != "incomplete":
        assert b"user005" not in (tmp_path / "s.db").read_bytes()


def test_account_with_unreadable_or_oversized_list_stays_in_sample(tmp_path):
    api = MockApi(NETWORK, "bluesky")
    api.state.account_faults = {6: "stuck-cursor"}
    result = sample_mock(tmp_path / "s.db", "bluesky", api, accounts=ALL, max_list=25, ties="either")
    assert sorted(result.sampled) == sorted(GRAPH)
    assert {owner for owner, _ in result.ties}.isdisjoint({"user006", "user000"})
    assert result.ties["user003", "user000"] == 1


def test_later_opt_out_erases_stored_account(tmp_path):
    api = MockApi(NETWORK, "bluesky")
    with api.serve() as url:
        first = sample_uniformly(tmp_path / "s.db", accounts=10, **get_source_options("bluesky", url))
        name = next(name for name in first.names if name not in first.sampled)
        api.state.account_faults[api.state.ids.index(name)] = "opt-outs"
        second = sample_uniformly(tmp_path / "s.db", accounts=ALL)
    assert name not in second.names
    assert second.progress.excluded["opted_out"] == 1


def test_forgotten_account_keeps_its_weight_and_is_never_requested(store_location):
    first = sample_uniformly(store_location, NETWORK, accounts=20)
    sampled_name, unseen_name = first.sampled[0], next(name for name in GRAPH if name not in first.names)
    with Study(store_location) as study:
        assert [each.outcome for each in study.forget(sampled_name, unseen_name)] == ["erased", "barred"]
        assert UniformStudy(study).design.sample_size == 20
    second = sample_uniformly(store_location, NETWORK, accounts=ALL)
    assert {sampled_name, unseen_name}.isdisjoint(second.names)
    assert (len(second.sampled), second.progress.excluded) == (len(GRAPH) - 1, {"forgotten": 1})


def test_copy_and_replay_reproduce_the_sample(store_location, tmp_path):
    original = sample_mock(tmp_path / "s.db", "bluesky", accounts=60)
    with Study(tmp_path / "s.db") as study, study.copy(store_location) as copy:
        copied = UniformStudy(copy)
        assert copy.store.read_fetch_times() == study.store.read_fetch_times() != {}
    assert_same_sample(copied, original)
    prefix = sample_uniformly(tmp_path / "r.db", store_location, requests=original.progress.requests // 2)
    assert 0 < len(prefix.sampled) < 60
    assert prefix.sampled == original.sampled[: len(prefix.sampled)]
    assert_same_sample(sample_uniformly(tmp_path / "r.db", accounts=ALL), original)


@pytest.mark.parametrize(("dialect", "start"), [("bluesky", None), ("github", None), ("mastodon", "user000")])
def test_dates_are_columns(tmp_path, dialect, start):
    with serving(NETWORK, dialect) as url, Study(tmp_path / "s.db") as study:
        before = datetime.now(UTC).replace(microsecond=0)
        study.crawl(start=start, accounts=30, **get_source_options(dialect, url))
        snapshot = Snapshot(study.store)
        age, fetched, created, handles = map(
            snapshot.get_column, ("age_days", "fetched", "created", "handle")
        )
    assert snapshot.settings.design == ("walk" if start else "uniform")
    assert created[handles.str.startswith("user000")].tolist() == ["2023-01-01"]
    for created_date, fetch_time, age_days in zip(
        created, map(datetime.fromisoformat, fetched), age, strict=True
    ):
        assert before <= fetch_time <= datetime.now(UTC)
        assert age_days == (fetch_time.date() - date.fromisoformat(created_date)).days


def test_where_selects_accounts_that_have_posted(tmp_path):
    sample_mock(tmp_path / "s.db", "bluesky", accounts=ALL)
    with Study(tmp_path / "s.db") as study:
        result = study.describe(where="posts > 0")
    assert result.get("size").value == pytest.approx(sum(posts > 0 for _, posts in GRAPH.nodes(data="posts")))


def test_rehearsal_without_frame_url_sends_no_request(tmp_path):
    api = MockApi(NETWORK, "bluesky")
    with api.serve() as url, pytest.raises(InputError, match="`frame_url`"):
        Study(tmp_path / "s.db").crawl("bluesky", api_url=url)
    assert not api.counts["requests"]
    assert not (tmp_path / "s.db").exists()


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"design": "snowball"}, "unknown_design"),
        ({"design": "uniform", "target": "ties"}, "unknown_target"),
        ({"target": "share"}, "inapplicable_option"),
        ({"design": "uniform", "start": "user000"}, "inapplicable_option"),
        ({"design": "uniform", "steps": 10}, "inapplicable_option"),
        ({"frame_url": "http://127.0.0.1:1"}, "inapplicable_option"),
        ({"design": "uniform", "source": GraphSource()}, "missing_frame"),
        ({"frame": ["id", "nobody", "no one"], "source": GraphSource()}, "frame_without_accounts"),
        ({"frame": ["id", "user000", "nobody"]}, "invalid_frame_id"),
        ({"frame": ["id"]}, "empty_frame"),
        (
            {"frame": ["id", "7", "octocat"], "source": "github", "api_url": "http://127.0.0.1:1"},
            "invalid_frame_id",
        ),
    ],
)
def test_invalid_options_create_no_study(tmp_path, options, code):
    if "frame" in options:
        options = options | {"frame": write_frame(tmp_path / "ids.csv", options["frame"])}
    with pytest.raises(InputError) as error:
        Study(tmp_path / "s.db").crawl(**{"source": NETWORK} | options)
    assert error.value.code == code
    assert not (tmp_path / "s.db").exists()


def test_resumption_rejects_another_design_or_frame(tmp_path):
    frame = write_frame(tmp_path / "ids.csv", GRAPH)
    with Study(tmp_path / "s.db") as study:
        study.crawl(NETWORK, frame=frame, accounts=10)
        with pytest.raises(InputError, match="`design`"):
            study.crawl(NETWORK, design="walk")
        write_frame(frame, list(GRAPH)[1:])
        with pytest.raises(InputError, match="no longer has the ids"):
            study.crawl(NETWORK, accounts=20)
        study.crawl(NETWORK, frame=write_frame(tmp_path / "moved.csv", list(GRAPH)[::-1]), accounts=20)
        assert study.status().progress.fetched == 20


def test_expired_token_stops_crawl_with_valid_sample(tmp_path):
    listener = RecordingListener()
    with (
        serving(NETWORK, "bluesky", faults="expired-token", every=120) as url,
        Study(tmp_path / "s.db") as study,
    ):
        with pytest.raises(SourceError, match="denied access"):
            study.crawl(listener=listener, **get_source_options("bluesky", url))
        assert UniformStudy(study).design.sample_size == study.status().progress.fetched > 0


def test_command_line_samples_an_edge_file(cli, tmp_path):
    nx.write_edgelist(GRAPH, tmp_path / "edges.txt", data=False)
    output = cli(
        "crawl", "s.db", "--source=edges.txt", "--read=header=no", "--design=uniform", "--accounts=30"
    )
    assert "30 accounts fetched" in output.stdout
    assert "uniform, seed 0" in cli("status", "s.db").stdout
