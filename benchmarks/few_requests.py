"""The requests that each source needs to match the error of a crawl that intersects both lists in full.

Thousands of crawls over HTTP would take days, so `SimulatedCrawl` walks arrays with the product's own
transition rule and list strategy, and counts the requests that the crawl would send. One real crawl of the
mock must agree with it on every step, and on the requests up to the pair checks that it makes in advance.
Both sides start in the stationary distribution and know each fetched account's group, so the error is the
walk's alone.
"""

import argparse
import tempfile
from bisect import bisect_left
from collections import defaultdict
from pathlib import Path

import numpy as np

from adjustedwalk.crawler import Account, Study
from adjustedwalk.crawler.mock import serving
from adjustedwalk.crawler.models import SourceSpec
from adjustedwalk.crawler.sources.registry import create_api_source
from adjustedwalk.crawler.storage.snapshot import Snapshot
from adjustedwalk.estimation.designs.random_walk.transitions import Chain, Step
from benchmarks.tables import print_header, print_row

from .follow_graph import generate_follow_graph

QUANTITIES = ("share", "tie share", "homophily", "visibility", "mean degree")
PROFILE_REQUESTS = {"bluesky": (1, 0), "mastodon": (0, 0), "github": (1, 1)}
"""For each account: ours, and the rival's, which needs one only where lists carry no bios."""
GRAPHS = [(280, 1.0), (200, 1.4)]
"""The median number followed, and how unequal accounts are."""
FRACTIONS = np.array([0.3, 0.4, 0.5, 0.6])
"""Of the rival's requests, at which our error is measured."""


class Platform:
    def __init__(self, network):
        self.lists = {"following": network.follows, "followers": network.follows.T.tocsr()}
        self.lists["mutual"] = network.follows.multiply(self.lists["followers"]).tocsr()
        self.counts = {side: np.diff(matrix.indptr) for side, matrix in self.lists.items()}
        self._views = {side: (memoryview(m.indices), m.indptr.tolist()) for side, m in self.lists.items()}
        self.member = network.hidden["member"].to_numpy()
        mutual, degree = self.lists["mutual"], self.counts["mutual"]
        ends = np.repeat(self.member, degree), self.member[mutual.indices]
        self.truth = self.estimate(np.flatnonzero(degree), np.ones(np.count_nonzero(degree)), *ends)

    def get_row(self, side, account):
        entries, bounds = self._views[side]
        return entries[bounds[account] : bounds[account + 1]]

    def has_entry(self, side, account, entry):
        row = self.get_row(side, account)
        index = bisect_left(row, entry)
        return index < len(row) and row[index] == entry

    def estimate(self, accounts, weights, from_member, to_member):
        member = self.member[accounts]
        share, tie_share = np.average(member, weights=weights), (from_member & to_member).mean()
        excess = 2 * tie_share / (from_member.mean() + to_member.mean() or 1) - share
        order = np.argsort(-self.counts["followers"][accounts], kind="stable")
        in_top = np.diff(np.minimum(np.cumsum(weights[order]), 0.2 * weights.sum()), prepend=0)
        visibility = np.average(member[order], weights=in_top)
        homophily = excess / (1 - share if excess >= 0 else share)
        return np.array([share, tie_share, homophily, visibility, len(to_member) / weights.sum()])


class SimulatedCrawl:
    """One simulated chain and its request count."""

    def __init__(self, platform, source, start, seed, *, rival=False):
        self.platform, self.source, self.rival = platform, source, rival
        self.chain = Chain(Step(0, 0, start), seed=seed)
        self.requests, self.side, self.checked, self.read = 0, {}, defaultdict(set), set()
        self.steps = []
        self.fetch(start)

    def charge_list(self, account, side):
        if (account, side) not in self.read:
            self.read.add((account, side))
            self.requests += max(1, -(-len(self.platform.get_row(side, account)) // self.source.page_size))

    def charge_checks(self, entries):
        if self.source.pair_cost is None:
            for entry in entries:
                self.charge_list(entry, "following")
        else:
            self.requests += -(-len(entries) // self.source.pair_batch)

    def fetch(self, account):
        counts = {side: len(self.platform.get_row(side, account)) for side in ("following", "followers")}
        first_side, method = (
            ("following", "intersect") if self.rival else self.source.choose_strategy(Account("", counts))
        )
        self.requests += PROFILE_REQUESTS[self.source.spec.location][self.rival]
        for side in counts if method == "intersect" else [first_side]:
            self.charge_list(account, side)
        if method == "check_all":
            self.charge_checks(self.platform.get_row(first_side, account))
        self.side[account] = first_side if method == "check_on_demand" else "mutual"

    def is_resolved(self, here, entry):
        side = self.side.get(entry)
        shown = side == "mutual" or (side and not self.platform.has_entry(side, entry, here))
        return shown or entry in self.checked[here] or here in self.checked[entry]

    def take_step(self):
        here = self.chain.last.account
        entries, exact = self.platform.get_row(self.side[here], here), self.side[here] == "mutual"
        entry = self.chain.propose_entry(entries)
        if not exact and not self.is_resolved(here, entry):
            self.charge_checks([entry])
            self.checked[here].update(self.chain.peek_proposals(entries, self.source.pair_batch))
        tied = exact or self.platform.has_entry("mutual", here, entry)
        if tied and entry not in self.side:
            self.fetch(entry)
        there = self.chain.take_step(entry, None if tied else "not_mutual").account
        self.steps.append((here, there, len(self.platform.get_row(self.side[there], there)), self.requests))

    def compute_errors(self, budgets):
        while self.requests <= budgets[-1]:
            self.take_step()
        steps, member = np.array(self.steps), self.platform.member
        for budget in budgets:
            here, there, length, _ = steps[: max(np.searchsorted(steps[:, 3], budget, "right"), 50)].T
            ends = member[here[here != there]], member[there[here != there]]
            yield self.platform.estimate(there, 1 / length, *ends) - self.platform.truth


def compute_mse(platform, source, budgets, runs, *, rival=False):
    starts = np.random.default_rng(0).choice(platform.lists["mutual"].indices, runs).tolist()
    crawls = (SimulatedCrawl(platform, source, start, seed, rival=rival) for seed, start in enumerate(starts))
    return np.square([list(crawl.compute_errors(budgets)) for crawl in crawls]).mean(axis=0)


def compute_request_fraction(ours, rivals):
    """By quantity. Squared error falls in proportion to requests."""
    return (ours * FRACTIONS[:, None]).mean(axis=0) / rivals


def check_against_mock_crawl(network, platform, name, steps):
    start = int(np.flatnonzero(platform.counts["mutual"] > 100)[0])
    with serving(network, name) as url, tempfile.TemporaryDirectory() as directory:
        crawl = SimulatedCrawl(
            platform, create_api_source(SourceSpec(location=name, api_url=url)), start, seed=0
        )
        with Study(Path(directory, "study.db")) as study:
            handle = network.ids[start] + ".test" * (name == "bluesky")
            requests = study.crawl(name, api_url=url, start=handle, steps=steps, chains=1).progress.requests
            walk = Snapshot(study.store).walk
    for _ in range(steps - 1):
        crawl.take_step()
    assert [length for _, _, length, _ in crawl.steps] == walk.length[walk.account[1:]].tolist()
    # The crawl checks ahead until it finds a tie, so the simulation continues to its next move.
    while crawl.steps[-1][0] == crawl.steps[-1][1]:
        crawl.take_step()
    # Mastodon's first profile comes from no list, and one request reads its number of accounts.
    minimum, maximum = (crawl.steps[index][3] + 2 * (name == "mastodon") for index in (steps - 2, -1))
    assert minimum <= requests <= maximum, (minimum, requests, maximum)


def compare_sources(network, requests, runs):
    platform = Platform(network)
    following, followers, mutual = platform.counts.values()
    print(
        f"\n{len(mutual):,} accounts; {mutual.sum() / following.sum():.0%} of follows are returned. "
        f"Median and 95th percentile: {np.percentile(following, [50, 95]).round()} followed, "
        f"{np.percentile(followers, [50, 95]).round()} followers. "
        f"{np.sum(followers >= 100_000)} accounts have 100,000 followers or more.\n"
    )
    print_header("Source", *QUANTITIES, "geometric mean")
    for name in PROFILE_REQUESTS:
        check_against_mock_crawl(network, platform, name, steps=25)
        source = create_api_source(SourceSpec(location=name, api_url="http://127.0.0.1"))
        (rivals,) = compute_mse(platform, source, [requests], runs, rival=True)
        needed = compute_request_fraction(compute_mse(platform, source, requests * FRACTIONS, runs), rivals)
        cells = [f"{value:.2f}" for value in (*needed, np.exp(np.log(needed).mean()))]
        print_row(name, *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1500)
    parser.add_argument("--requests", type=int, default=10_000, help="the rival's budget")
    parser.add_argument("--seed", type=int, default=1, help="of the graphs")
    arguments = parser.parse_args()
    print(
        f"Our requests for the same MSE, as a fraction of the rival's {arguments.requests:,}. "
        f"A cell's Monte Carlo error is about {2 / arguments.runs**0.5:.0%} of it."
    )
    for activity, spread in GRAPHS:
        network = generate_follow_graph(activity=activity, spread=spread, seed=arguments.seed)
        compare_sources(network, arguments.requests, arguments.runs)


if __name__ == "__main__":
    main()
