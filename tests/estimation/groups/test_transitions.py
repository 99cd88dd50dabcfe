"""The walk rule, covered to its exact transition matrix."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adjustedwalk.estimation.designs.random_walk.transitions import Chain, Step

# Entries from 10 up are closed accounts.
LISTS = {0: [1, 2, 3, 10], 1: [0, 2], 2: [0, 1, 11, 12, 4], 3: [0], 4: [2, 13]}


def run_chain(steps, *, last=None, **settings):
    chain = Chain(last or Step(0, 0, 0), **settings)
    path = []
    for _ in range(steps):
        entry = chain.propose_entry(LISTS[chain.last.account])
        path.append(chain.take_step(entry, None if entry in LISTS else "gone"))
    return path


@pytest.mark.parametrize("backtrack", [False, True])
def test_stationary_distribution_is_proportional_to_list_length(backtrack):
    path = run_chain(200_000, seed=1, backtrack=backtrack)
    total = sum(map(len, LISTS.values()))
    visit_counts = Counter(step.account for step in path)
    for account, entries in LISTS.items():
        assert visit_counts[account] / len(path) == pytest.approx(len(entries) / total, abs=0.008)
    crossed = Counter((step.other, step.account) for step in path if step.refusal is None)
    assert len(crossed) == 10
    assert np.allclose(np.array(list(crossed.values())) / len(path), 1 / total, atol=0.005)


def test_only_backtracking_chain_repeats_last_entry():
    def count_repeats(path):
        return sum(
            (after.other if after.refusal else after.account) == before.other
            for before, after in pairwise(path)
            if len(LISTS[before.account]) > 1
        )

    assert count_repeats(run_chain(2000, seed=0)) == 0
    assert count_repeats(run_chain(2000, seed=0, backtrack=True)) > 300


@given(seed=st.integers(0, 2**63 - 1), cut=st.integers(0, 1498))
def test_resumed_chain_takes_same_path(seed, cut):
    whole = run_chain(1500, seed=seed)
    assert run_chain(1499 - cut, last=whole[cut], seed=seed) == whole[cut + 1 :]


def test_seeds_and_chains_give_distinct_paths():
    paths = [run_chain(60, last=Step(chain, 0, 0), seed=seed) for chain, seed in [(0, 0), (1, 0), (0, 1)]]
    assert len({tuple(step.account for step in path) for path in paths}) == 3


def test_peek_proposals_matches_refused_steps():
    entries = list(range(1, 40))
    chain = Chain(Step(0, 1020, 0, 7), seed=3)
    proposals = chain.peek_proposals(entries, 12)
    assert [chain.take_step(chain.propose_entry(entries), "not_mutual").other for _ in range(12)] == proposals
