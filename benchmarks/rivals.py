"""The four usual ways to estimate groups from a simple walk with uniformly drawn labels.

Each gets every free advantage: the product's own classifier, a walk that starts in
equilibrium and drops no burn-in, estimates clipped to their possible range, and the uncorrected figure
wherever it has no answer of its own.
"""

from dataclasses import dataclass, replace

import numpy as np
from ppi_py import ppi_mean_pointestimate

from adjustedwalk.estimation.simulation.weighted_counts import (
    GroupCounts,
    compute_top_membership,
    count_groups,
)

TOP = 0.2


@dataclass(frozen=True)
class Rivals:
    accounts: int
    labels: int
    error: float | None

    def __call__(self, population, seed):
        generator = np.random.default_rng([seed, 2])
        crawl = population.crawl(seed=seed, accounts=self.accounts, backtrack=True)
        labelled_nodes = generator.choice(crawl.walk.visited, self.labels, replace=False)
        scores = np.zeros((len(population), len(population.groups)))
        if self.error is None:
            scores[crawl.known] = crawl.classify(crawl.label_accounts(labelled_nodes), seed)
        else:
            scores[crawl.known] = crawl.encode_predictions(
                population.misclassify_accounts(self.error, generator)
            )
        labelled = np.zeros(len(population), dtype=bool)
        labelled[crawl.known[labelled_nodes]] = True

        estimates_by_method = {
            name: counted.to_estimates(population.groups, name)
            for name, counted in _compute_rival_counts(
                crawl.to_weighted_sample(), labelled, population.codes, scores
            )
        }
        for estimates in estimates_by_method.values():
            for estimate, fallback in zip(estimates, estimates_by_method["uncorrected"], strict=True):
                value = fallback.value if estimate.value is None else estimate.value
                lower_limit = -1 if estimate.quantity == "homophily" else 0
                yield replace(estimate, value=float(np.clip(value or 0, lower_limit, 1)))


def _compute_rival_counts(sample, labelled, codes, scores):
    groups, predicted_classes = scores.shape[1], scores.argmax(axis=1)
    uncorrected = count_groups(sample, predicted_classes, groups)
    yield "uncorrected", uncorrected

    counts = np.bincount(codes[labelled] * groups + predicted_classes[labelled], minlength=groups**2).reshape(
        groups, -1
    )
    solvable = np.linalg.matrix_rank(counts) == groups
    yield (
        "matrix",
        uncorrected.correct_misclassification(counts / counts.sum(axis=1, keepdims=True))
        if solvable
        else uncorrected,
    )

    for name, mean in [("labels alone", estimate_from_labels), ("ppi", estimate_with_ppi)]:
        shares, top, mixing, ends = _compute_means(mean, sample, labelled, codes, scores)
        yield name, GroupCounts(shares, mixing, {TOP: top})
        # Few ties have both ends labelled, so a group's tie ends may be better counted account by account.
        by_ends = mixing + (1 - np.eye(groups)) * ((ends - mixing.sum(axis=1)) / (groups - 1))[:, None]
        yield f"{name}, ends by account", GroupCounts(shares, by_ends, {TOP: top})


def _compute_means(mean, sample, labelled, codes, scores):
    groups = scores.shape[1]
    accounts, step_of = np.unique(sample.accounts, return_inverse=True)
    truth = np.eye(groups)[codes[accounts]]

    def estimate_node_mean(weights):
        return mean(truth, scores[accounts], np.bincount(step_of, weights), labelled[accounts])

    def combine_endpoints(first, second):
        outer = first[:, :, None] * second[:, None, :]
        return ((outer + outer.transpose(0, 2, 1)) / 2).reshape(-1, groups**2)

    ties, crossings = np.unique(np.sort(sample.ties, axis=1), axis=0, return_counts=True)
    true_ties, scored_ties = (
        combine_endpoints(*np.eye(groups)[codes[ties.T]]),
        combine_endpoints(*scores[ties.T]),
    )
    mixing = mean(true_ties, scored_ties, crossings.astype(float), labelled[ties].all(axis=1))
    top = estimate_node_mean(sample.weights * compute_top_membership(sample, TOP))
    ends = estimate_node_mean(np.ones(len(step_of)))
    return estimate_node_mean(sample.weights), top, mixing.reshape(groups, groups), ends


def estimate_from_labels(truth, scores, weights, labelled):
    return weights[labelled] @ truth[labelled] / (weights[labelled].sum() or np.nan)


def estimate_with_ppi(truth, scores, weights, labelled):
    """ppi-python's weighted mean, with its power tuning done for each column."""
    known, rest = labelled & (weights > 0), ~labelled & (weights > 0)
    if known.sum() < 2 or rest.sum() < 2:
        return np.full(truth.shape[1], np.nan)
    estimates = []
    for true, scored in zip(truth.T, scores.T, strict=True):
        # Constant predictions leave the tuning nothing to divide by.
        power = None if np.ptp(scored[known | rest]) > 0 else 0
        mean = ppi_mean_pointestimate(
            true[known], scored[known], scored[rest], lam=power, w=weights[known], w_unlabeled=weights[rest]
        )
        estimates.append(np.ravel(mean)[0])
    return np.array(estimates)
