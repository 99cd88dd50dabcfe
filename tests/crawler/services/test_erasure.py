import asyncio
from pathlib import Path

import networkx as nx
import pytest

from adjustedwalk.crawler import Account, Listing, Source, Study
from adjustedwalk.crawler.placeholder import make_placeholder
from adjustedwalk.estimation import InputError
from tests.crawler.storage.samples import dump_study
from tests.neo4j_server import run_cypher

GRAPH = nx.random_regular_graph(4, 300, seed=1)


def make_account(node):
    return Account(
        f"id-{node}-x",
        {
            "handle": f"Handle-{node}-x",
            "text": f"bio-{node}-x {'odd' if node % 2 else 'even'} " * (1 + node % 7 * 99),
        },
    )


class RecordingSource(Source):
    def __init__(self):
        self.fetched = []

    async def fetch(self, account_id):
        self.fetched.append(account_id)
        await asyncio.sleep(0)
        node = int(account_id.split("-")[1])
        return Listing(make_account(node), [make_account(other) for other in GRAPH[node]])


@pytest.fixture
def study(store_location):
    with Study(store_location) as opened:
        opened.crawl(RecordingSource(), start="id-0-x", steps=100)
        yield opened


def read_stored_bytes(location):
    """Return the raw files, or every property in the graph."""
    if "://" not in location:
        return b"".join(path.read_bytes() for path in Path(location).parent.iterdir())
    query = "MATCH (n {study: $study}) RETURN properties(n), [(n)-[r]->() | properties(r)]"
    return repr(run_cypher(location, query)).encode()


def test_forget_removes_personal_data_and_preserves_walk(study, store_location):
    sheet = study.draw_labels(60, groups="even,odd").sheet
    study.import_labels({name: ["even", "odd"][int(name.split("-")[1]) % 2] for name in sheet["id"]})
    study.classify()
    nodes = [0, *(int(name.split("-")[1]) for name in sheet["id"][:3])]
    personal_values = [f"{kind}-{node}-x".encode() for node in nodes for kind in ("id", "Handle", "bio")]
    before, share_before = study.tables(), study.estimate().get("share", "even")
    assert "://" not in store_location or all(
        personal_value in read_stored_bytes(store_location) for personal_value in personal_values
    )

    results = study.forget("@handle-0-X", *(f"id-{node}-x" for node in nodes[1:] if node))

    assert {result.outcome for result in results} == {"erased"}
    remaining_bytes = read_stored_bytes(store_location)
    assert [personal_value for personal_value in personal_values if personal_value in remaining_bytes] == []
    assert sheet["id"][10].encode() in remaining_bytes
    after = study.tables()
    assert after.steps.weight.equals(before.steps.weight)
    erased = after.accounts[after.accounts.id.str.startswith("forgotten:")]
    assert len(erased) == len(set(nodes))
    assert erased.filter(regex="handle|text|label_|score_").isna().all(axis=None)
    estimates = study.estimate()
    share = estimates.get("share", "even")
    assert share.value == pytest.approx(share_before.value, abs=0.03)
    assert abs(share.value - 0.5) < 2 * share.se < 0.2
    assert estimates.get("mean_degree").value == pytest.approx(4)
    assert study.forget("id-0-x")[0].outcome == "already erased"


def test_forgotten_account_is_not_fetched_or_stored_again(study, store_location):
    ids, read = study.store.read_ids(), set(study.store.read_lists().account.tolist())
    listed = next(name for serial, name in enumerate(ids) if serial not in read)
    unseen = next(make_account(node).id for node in GRAPH if make_account(node).id not in ids)
    names = ["id-0-x", listed, unseen]
    assert [result.outcome for result in study.forget(*names)] == ["erased", "erased", "barred"]
    source = RecordingSource()
    study.crawl(source, steps=6_000)
    assert not set(names) & set(source.fetched)
    assert [name for name in names if name.encode() in read_stored_bytes(store_location)] == []
    assert study.status().progress.closed == {"forgotten": 2}
    steps, ids = study.store.read_steps(), study.store.read_ids()
    assert {ids[serial] for serial in steps.other[steps.refusal >= 0]} == {
        make_placeholder(listed),
        make_placeholder(unseen),
    }
    assert (steps.account[100:] == 0).any()


def test_unknown_handle_rolls_back_erasure(study):
    before = dump_study(study.store)
    with pytest.raises(InputError, match="has the handle '@nobody'"):
        study.forget("id-0-x", "@nobody")
    assert dump_study(study.store) == before


def test_duplicate_names_erase_once(study):
    seen = len(study.store.read_ids())
    results = study.forget("id-0-x", "@handle-0-x", "handle-0-x")
    assert [result.outcome for result in results] == ["erased", "already erased", "already erased"]
    assert len(study.store.read_ids()) == seen


@pytest.mark.parametrize(
    ("prefix", "typo"), [("", "someone"), ("did:", "someone.tes"), ("u", "https://a.test/u")]
)
def test_implausible_id_is_rejected(tmp_path, prefix, typo):
    with Study(tmp_path / "study.db") as study:
        study.crawl(nx.cycle_graph([f"{prefix}{node}" for node in range(4)]), steps=9)
        with pytest.raises(InputError, match="nothing was erased"):
            study.forget(typo)
        assert study.forget(f"{prefix}77")[0].outcome == "barred"


@pytest.mark.parametrize(
    ("prefix", "url", "name"),
    [
        ("did:plc:", "https://bsky.app/profile/did:plc:0", "https://bsky.app/profile/ann.test"),
        ("did:plc:", "https://bsky.app/profile/did:plc:0", "bsky.app/profile/ann.test/"),
        ("did:plc:", None, "https://bsky.app/profile/did:plc:0"),
        ("did:plc:", None, "at://did:plc:0"),
        ("", "https://social.test/@ann.test", "@ann.test@social.test"),
        ("", "https://social.test/@ann.test", "social.test/@ann.test"),
    ],
)
def test_forget_accepts_handles_and_profile_urls(tmp_path, prefix, url, name):
    graph = nx.cycle_graph([f"{prefix}{node}" for node in range(4)])
    graph.add_node(f"{prefix}0", **({"handle": "ann.test", "url": url} if url else {}))
    with Study(tmp_path / "study.db") as study:
        study.crawl(graph, steps=9)
        with pytest.raises(InputError, match="nothing was erased"):
            study.forget("@ann.test@elsewhere.test")
        assert [(result.name, result.outcome) for result in study.forget(name)] == [(name, "erased")]
        assert make_placeholder(f"{prefix}0") in study.store.read_ids()


def test_unseen_account_is_barred_once(tmp_path):
    with Study(tmp_path / "study.db") as study:
        study.crawl(nx.cycle_graph([f"did:plc:{node}" for node in range(4)]), steps=9)
        results = study.forget("did:plc:x", "at://did:plc:x")
        assert [result.outcome for result in results] == ["barred", "already erased"]


def test_forget_rejects_list_argument(study):
    with pytest.raises(InputError, match=r"forget\(\*accounts\)"):
        study.forget(["id-0-x", "id-1-x"])
