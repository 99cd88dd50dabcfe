"""Small networks whose truth is computed by dense formulas, and walks over them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from adjustedwalk.estimation.designs.random_walk.design import RandomWalkDesign
from adjustedwalk.estimation.designs.random_walk.transitions import Chain, Step
from adjustedwalk.estimation.designs.random_walk.walk import Walk
from adjustedwalk.estimation.labels.labels import UNLABELLED, Labels


@dataclass
class KnownNetwork:
    ties: np.ndarray
    group: np.ndarray
    names: tuple[str, ...]
    lists: np.ndarray

    @classmethod
    def generate(cls, size=400, shares=(0.7, 0.3), *, degree=8, preference=3.0, false_entries=0.0, seed=0):
        """A connected network in which the last group is the best connected."""
        generator = np.random.default_rng(seed)
        group = generator.permutation(np.searchsorted(np.cumsum(shares), (np.arange(size) + 0.5) / size))
        activity = generator.lognormal(0, 0.6, size) * np.where(group == len(shares) - 1, 1.5, 1)
        affinity = np.outer(activity, activity) * np.where(group[:, None] == group, preference, 1)
        ties = np.triu(generator.random((size, size)) < affinity * (degree - 2) * size / affinity.sum(), 1)
        ties[np.arange(size - 1), np.arange(1, size)] = True
        ties |= ties.T
        # The first group's lists are the most padded, so that a walk which mishandles stays is biased.
        padding = generator.random((size, size)) < false_entries / size * (1 + 2 * (group == 0))[:, None]
        return cls(
            ties, group, tuple("abcdefgh"[: len(shares)]), ties | (padding & ~np.eye(size, dtype=bool))
        )

    @property
    def degree(self):
        return self.ties.sum(axis=1)

    def sample_walk(self, steps, seed=0, *, chains=1, start=None, with_lists=True):
        """Return the design of a walk. `start` is one node for all chains, or one for each."""
        entries = [np.flatnonzero(row).tolist() for row in self.lists]
        start = int(np.random.default_rng(seed).integers(len(entries))) if start is None else start
        path = []
        for number, node in enumerate(np.broadcast_to(start, chains).tolist()):
            chain = Chain(Step(number, 0, node), seed=seed)
            path.append(chain.last)
            for _ in range(steps):
                current = chain.last.account
                entry = chain.propose_entry(entries[current])
                path.append(chain.take_step(entry, None if self.ties[current, entry] else "not_mutual"))
        chain, number, account, other = np.array([step[:4] for step in path]).T
        read = np.isin(np.arange(len(entries)), account)
        walk = Walk(
            chain=chain,
            number=number,
            account=account,
            other=other,
            moved=np.array([step.number > 0 and step.refusal is None for step in path]),
            length=self.lists.sum(axis=1) * read,
            lists=csr_array(self.lists & read[:, None] & with_lists),
            confirmed=read & (self.lists == self.ties).all() & with_lists,
        )
        return RandomWalkDesign(walk)

    def label_queue(self, draw, count=None, earlier=None):
        """Label the first `count` of the queue truthfully."""
        earlier = earlier or self.label_none()
        codes = earlier.codes.copy()
        codes[draw.queue[:count]] = self.group[draw.queue[:count]]
        return replace(earlier, codes=codes, draws=(*earlier.draws, draw))

    def label_none(self):
        return Labels(self.names, np.full(len(self.group), UNLABELLED))

    def label_all(self):
        return Labels(self.names, self.group.copy())

    def simulate_scores(self, error=0.2, seed=0):
        """Return one-hot scores, each wrong with probability `error`."""
        generator, count = np.random.default_rng([seed, 1]), len(self.names)
        wrong = generator.random(len(self.group)) < error
        return np.eye(count)[(self.group + wrong * generator.integers(1, count, len(wrong))) % count]

    def compute_truth(self, domain_mask=None, cutoff=0.2):
        """By (quantity, group, other), for the accounts `domain_mask`."""
        domain_mask = np.ones(len(self.group), dtype=bool) if domain_mask is None else domain_mask
        member = np.eye(len(self.names))[self.group] * domain_mask[:, None]
        shares, mixing = member.sum(axis=0) / domain_mask.sum(), member.T @ self.ties @ member
        mixing /= mixing.sum()
        degree = self.degree[domain_mask]
        higher, level = (degree[:, None] < degree).sum(axis=1), (degree[:, None] == degree).sum(axis=1)
        top = np.clip((cutoff * len(degree) - higher) / level, 0, 1)
        truth = {("mean_degree", None, None): degree.mean()}
        for g, name in enumerate(self.names):
            if not shares[g]:
                continue
            within = mixing[g, g] / mixing[g].sum()
            truth["share", name, None] = shares[g]
            truth["ingroup_share", name, None] = within
            truth["homophily", name, None] = (within - shares[g]) / (
                1 - shares[g] if within >= shares[g] else shares[g]
            )
            truth["visibility", name, None] = top @ member[domain_mask, g] / top.sum()
            for h in np.flatnonzero(shares[g:]) + g:
                truth["tie_share", name, self.names[h]] = mixing[g, h] * (1 if g == h else 2)
        return truth


def get_warning_codes(result):
    return [warning.code for warning in result.warnings]


def index_values(estimates):
    """Every value and standard error, for comparing two analyses."""
    return {(each.quantity, each.group, each.other, each.at): (each.value, each.se) for each in estimates}


def assert_unbiased_and_covering(results, truth, *, coverage=0.8):
    """Check that bias is within Monte Carlo error plus a fifth of the SD, and that intervals cover."""
    covered = []
    for key, true in truth.items():
        estimates = [result.get(*key) for result in results]
        errors = np.array([each.value - true for each in estimates if each.value is not None])
        is_withheld = [any(each.code == "few_ties" for each in result.warnings) for result in results]
        assert all(each.value is not None or why for each, why in zip(estimates, is_withheld, strict=True)), (
            key
        )
        assert abs(errors.mean()) < errors.std() * (0.2 + 4 / np.sqrt(len(errors))), key
        covered += [each.low <= true <= each.high for each in estimates if each.low is not None]
    assert len(covered) > len(truth) * len(results) / 2
    assert np.mean(covered) > coverage
