"""Crawls of a generated platform in memory, with the product's sampling rules and Bluesky's request costs."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from adjustedwalk.crawler.models import SourceSpec
from adjustedwalk.crawler.sources.registry import create_api_source
from adjustedwalk.estimation.designs.base import SamplingDesign
from adjustedwalk.estimation.designs.random_walk.design import RandomWalkDesign
from adjustedwalk.estimation.designs.random_walk.walk import Walk
from adjustedwalk.estimation.designs.uniform import selection
from adjustedwalk.estimation.designs.uniform.design import UniformDesign
from adjustedwalk.estimation.designs.uniform.sample import ListSample, UniformSample

from . import few_requests
from .generated_platform import EMPTY, generate_platform

PAGE_SIZE, PROFILE_BATCH, PAIR_BATCH = 100, 25, 30
WINDOW_WIDTH = 100
_NO_ACCOUNTS = np.zeros(0, dtype=np.int32)


class ListRecord(NamedTuple):
    owner: int
    probability: float
    length: int
    selected_count: int
    edges: np.ndarray
    context: np.ndarray


@dataclass(frozen=True)
class Crawl:
    design: SamplingDesign
    known: np.ndarray
    """Maps the design's nodes to the platform's accounts."""


class SimulatedBluesky(few_requests.Platform):
    def __init__(self, platform):
        self.network, self.directory = platform.network, platform.directory
        super().__init__(replace(self.network, hidden=self.network.hidden.assign(member=True)))
        following, followers = self.counts["following"], self.counts["followers"]
        shorter, longer_pages = np.minimum(following, followers), np.maximum(following, followers) / PAGE_SIZE
        self.lengths = {"ties": shorter * 1.0, "follows": following * 1.0}
        self._is_intersected = longer_pages <= 1

    @cached_property
    def _in_largest_component(self):
        _, component = connected_components(self.lists["mutual"], directed=False)
        return component == np.bincount(component).argmax()

    def estimate(self, *arguments):
        """The base class's truth is that of the walk's population, which is not used here."""

    def crawl_walk(self, requests, seed):
        """One chain from the largest component's stationary distribution, which favours the walk."""
        source = create_api_source(SourceSpec(location="bluesky", api_url="http://127.0.0.1"))
        generator = np.random.default_rng(seed)
        while not self._in_largest_component[start := int(generator.choice(self.lists["mutual"].indices))]:
            pass
        crawl = few_requests.SimulatedCrawl(self, source, start, seed)
        others = [-1]
        while crawl.requests < requests:
            crawl.take_step()
            others.append(crawl.chain.last.other)
        visited = np.array(sorted(crawl.side))
        rows = [np.asarray(self.get_row(crawl.side[account], account)) for account in visited.tolist()]
        known, serial = self._number_accounts(visited, *rows)
        length, confirmed = np.zeros(len(known), dtype=int), np.zeros(len(known), dtype=bool)
        length[serial[visited]] = [*map(len, rows)]
        confirmed[serial[visited]] = [crawl.side[account] == "mutual" for account in visited.tolist()]
        path = serial[[start, *(step[1] for step in crawl.steps)]]
        lists = np.ones(length.sum(), dtype=bool), serial[np.concatenate(rows)], np.append(0, length.cumsum())
        walk = Walk(
            chain=np.zeros(len(path), dtype=int),
            number=np.arange(len(path)),
            account=path,
            other=np.append(-1, serial[others[1:]]),
            moved=np.append(False, path[1:] != path[:-1]),
            length=length,
            lists=csr_array(lists, shape=(len(known),) * 2),
            confirmed=confirmed,
        )
        return Crawl(RandomWalkDesign(walk), known)

    def crawl_uniform(self, requests, seed, target="all", width=WINDOW_WIDTH):
        """Return the complete rounds that `requests` pay for."""
        windows = selection.Windows(len(self.directory), width, seed)
        starts = windows.compute_positions(np.arange(min(requests, windows.total))) * width
        budgets = selection.REQUEST_BUDGETS[target]
        allocations = {kind: selection.ListAllocation(budgets[kind]) for kind in self.lengths}
        # Freezing the frame finds its top number by bisection.
        spent, window_count = 2 * len(self.directory).bit_length(), 0
        sampled, lists, pages = [], {kind: [] for kind in self.lengths}, []
        has_profile = np.zeros(len(self.network.ids), dtype=bool)
        while window_count < len(starts):
            round_starts = starts[window_count : window_count + min(max(window_count // 32, 2), 8)]
            numbers = (round_starts[:, None] + np.arange(width)).ravel()
            entries = np.where(
                numbers < len(self.directory), self.directory.take(numbers, mode="clip"), EMPTY
            )
            base_requests = len(round_starts) + np.count_nonzero(entries != EMPTY) / PROFILE_BATCH
            offsets = np.flatnonzero(entries >= 0)
            accounts, numbers = entries[offsets], numbers[offsets]
            round_lists, list_requests = {}, set()
            for kind, allocation in allocations.items():
                lengths = self.lengths[kind][accounts]
                costs = self._predict_costs(kind, lengths)
                probabilities = allocation.add_round(lengths, costs, base_requests)
                round_lists[kind] = [
                    self._read_list(
                        kind, accounts[row], numbers[row], probabilities[row], seed, list_requests
                    )
                    for row in np.flatnonzero(selection.select_lists(seed, numbers, probabilities))
                ]
            page_counts = {kind: budget * base_requests for kind, budget in budgets.items()}
            round_pages = self._select_context_accounts(accounts, round_lists, has_profile, page_counts)
            endpoints = np.concatenate([accounts, *(each.edges for each in chain(*round_lists.values()))])
            new_endpoints = set(endpoints[~has_profile[endpoints]].tolist()) - set(accounts.tolist())
            endpoint_cost = len(new_endpoints) / PROFILE_BATCH
            spent += ceil(base_requests) + len(list_requests) + ceil(endpoint_cost) + len(round_pages)
            if spent > requests:
                break
            has_profile[endpoints] = True
            sampled.append([accounts, window_count + offsets // width])
            window_count += len(round_starts)
            pages += [(each, self._read_context("following", each, PAGE_SIZE)) for each in round_pages]
            for kind, rows in round_lists.items():
                lists[kind] += rows
        accounts, window = np.hstack(sampled)
        context = _build_pairs([*pages, *((each.owner, each.context) for each in chain(*lists.values()))])
        known, serial = self._number_accounts(np.flatnonzero(has_profile), context[1])
        sample = UniformSample(
            windows=windows,
            window_count=window_count,
            accounts=serial[accounts],
            window=window,
            tie_list_length=np.where(has_profile[known], self.lengths["ties"][known], np.nan),
            degree=np.full(len(known), np.nan),
            ties=replace(_build_list_sample(lists["ties"], serial), context=serial[context]),
            follows=_build_list_sample(lists["follows"], serial),
        )
        return Crawl(UniformDesign(sample), known)

    def _select_context_accounts(self, accounts, lists, has_profile, page_counts):
        ties = [each for each in lists["ties"] if len(each.edges)]
        edges = _build_pairs([(each.owner, each.edges) for each in ties])
        list_weights = [each.length / each.selected_count / each.probability for each in ties]
        weights = np.repeat(list_weights, np.array([len(each.edges) for each in ties], dtype=int))
        weights *= selection.compute_tie_fractions(self.lengths["ties"], edges)
        is_candidate = ~has_profile[edges[1]] & (self.lengths["follows"][edges[1]] > 0)
        owners = {each.owner for each in chain(*lists.values())}
        unread = np.array([each for each in accounts.tolist() if each not in owners], dtype=int)
        candidates = {
            "accounts": (unread, self.lengths["follows"][unread]),
            "endpoints": (edges[1], weights * is_candidate),
        }
        selected = (
            nodes[selection.select_context_accounts(priorities, page_counts[kind])]
            for kind, (nodes, priorities) in candidates.items()
        )
        return sorted(set(chain(*selected)) - owners)

    def _predict_costs(self, kind, lengths):
        entry_count = np.minimum(lengths, selection.ENTRY_LIMITS[kind])
        check_cost = np.ceil(entry_count / PAIR_BATCH) * (kind == "ties")
        return np.ceil(lengths / PAGE_SIZE) + check_cost + entry_count / PROFILE_BATCH

    def _read_list(self, kind, account, number, probability, seed, requests):
        """Return the list's record, and add a key for each of its requests to the set `requests`."""
        is_shorter = self.counts["following"][account] <= self.counts["followers"][account]
        side = "following" if kind == "follows" or is_shorter else "followers"
        entries, ties = (np.asarray(self.get_row(each, account)) for each in (side, "mutual"))
        requests.update((account, side, page) for page in range(ceil(len(entries) / PAGE_SIZE)))
        if kind == "ties" and self._is_intersected[account]:
            requests.add((account, "followers" if is_shorter else "following", 0))
            entries, side = ties, "following"
        indices = selection.select_entries(seed, number, len(entries), selection.ENTRY_LIMITS[kind])
        edges = entries[indices]
        if kind == "ties" and not self._is_intersected[account]:
            requests.update((account, "check", batch) for batch in range(ceil(len(edges) / PAIR_BATCH)))
            edges = edges[np.searchsorted(ties, edges, "right") > np.searchsorted(ties, edges)]
        context = self._read_context(side, account, selection.CONTEXT_LIMIT)
        return ListRecord(account, probability, len(entries), len(indices), edges, context)

    def _read_context(self, side, account, limit):
        """Return up to `limit` evenly spaced entries. The generated lists have no order of following."""
        entries = np.asarray(self.get_row(side, account))
        return entries if len(entries) <= limit else entries[np.arange(limit) * len(entries) // limit]

    def _number_accounts(self, *parts):
        """Return the distinct accounts of `parts`, and by account its index among them or -1."""
        serial = np.full(len(self.network.ids), -1, dtype=np.int32)
        serial[np.concatenate(parts)] = 0
        known = np.flatnonzero(serial == 0)
        serial[known] = np.arange(len(known))
        return known, serial


@cache
def load_platform(size, seed):
    """Generate the platform once in each process."""
    return SimulatedBluesky(generate_platform(size, seed))


def _build_pairs(rows):
    """Return shape (2, n) from rows of an account and its entries."""
    owners = np.repeat([owner for owner, _ in rows], np.array([len(row[1]) for row in rows], dtype=int))
    return np.stack([owners.astype(np.int32), np.concatenate([_NO_ACCOUNTS, *(row[1] for row in rows)])])


def _build_list_sample(records, serial):
    owner, probability, length, selected_count, edges, _ = zip(*records, strict=True)
    return ListSample(
        owner=serial[list(owner)],
        probability=np.array(probability),
        length=np.array(length),
        selected_count=np.array(selected_count),
        edges=serial[_build_pairs([*zip(owner, edges, strict=True)])],
    )
