import networkx as nx
import numpy as np
import pandas as pd
import pytest

from adjustedwalk.crawler import Account, Listing, Source, SourceError, Study
from adjustedwalk.crawler.services.analysis import Analysis

GRAPH = nx.relabel_nodes(nx.random_regular_graph(4, 200, seed=1), str)


class OptOutSource(Source):
    def __init__(self, opted_out, fails_after=None):
        self.opted_out, self.fails_after = opted_out, fails_after
        self.fetch_count = 0

    def get_account(self, name):
        return Account(name, closed="opted_out") if name in self.opted_out else Account(name, {"text": name})

    async def fetch(self, account_id):
        self.fetch_count += 1
        if self.fails_after is not None and self.fetch_count > self.fails_after:
            raise SourceError("down")
        return Listing(self.get_account(account_id), [self.get_account(other) for other in GRAPH[account_id]])


def label_by_parity(ids):
    return {name: ["even", "odd"][int(name) % 2] for name in ids}


def find_closed_with_data(study):
    """Return the serials of closed accounts that have a label or a score."""
    store = study.store
    scored = np.flatnonzero(~np.isnan(store.read_scores("group")).all(axis=1)).tolist()
    return store.read_closed_reasons().keys() & {*store.read_labels("group"), *scored}


def test_opted_out_account_gets_no_label_or_score(tmp_path):
    with Study(tmp_path / "study.db") as study:
        study.crawl(OptOutSource({"7", "8"}), start="0", steps=3000)
        answers = label_by_parity(GRAPH)
        imported = study.import_labels(answers)
        assert (imported.added, [warning.code for warning in imported.warnings]) == (198, ["closed"])
        for scores in (None, pd.DataFrame(answers.items(), columns=["id", "predicted"])):
            result = study.classify(scores=scores)
            assert (result.scored, result.unscored, find_closed_with_data(study)) == (198, 0, set())


def test_crawl_clears_label_and_score_after_opt_out(store_location):
    with Study(store_location) as study:
        study.crawl(OptOutSource(set()), start="0", steps=60)
        ids, fetched_serials = study.store.read_ids(), study.store.read_lists().account
        study.import_labels(label_by_parity(ids))
        study.classify()
        opting_out = {
            name for serial, name in enumerate(ids) if serial not in fetched_serials and serial % 5 == 0
        }

        with pytest.raises(SourceError):
            study.crawl(OptOutSource(opting_out, fails_after=100), steps=3000)
        closed = study.tables().accounts.dropna(subset="closed")
        assert len(closed) and closed.filter(regex="text|label_|score_").isna().all(axis=None)

        study.crawl(OptOutSource(opting_out))
        assert find_closed_with_data(study) == set()
        assert len(study.store.read_labels("group")) == len(ids) - len(opting_out)


def test_crawl_erases_visited_account_after_opt_out(store_location):
    with Study(store_location) as study:
        study.crawl(OptOutSource(set()), start="0", steps=60)
        ids, fetched_serials = study.store.read_ids(), study.store.read_lists().account.tolist()
        study.import_labels(label_by_parity(ids))
        study.classify()
        unfetched_ids = set(GRAPH) - {ids[serial] for serial in fetched_serials}
        # The opt-out is visible only in a list that has not been fetched yet.
        opting_out = next(serial for serial in fetched_serials if unfetched_ids & set(GRAPH[ids[serial]]))

        study.crawl(OptOutSource({ids[opting_out]}), steps=3000)
        assert ids[opting_out] not in study.store.read_ids()
        assert opting_out not in study.store.read_labels("group")
        assert np.isnan(study.store.read_scores("group")[opting_out]).all()
        assert study.crawl(OptOutSource({ids[opting_out]}), steps=4000).progress.fetched == len(GRAPH)


def test_estimates_do_not_depend_on_store_scores(study, truth):
    sheet = study.draw_labels(80).sheet
    study.import_labels(sheet.assign(group=sheet["id"].map(truth)))
    study.forget(*study.store.read_ids()[:20])
    assert Analysis(study.store, store_scores=False).estimate().estimates == study.estimate().estimates
