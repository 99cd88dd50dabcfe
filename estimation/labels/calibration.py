"""A small second model that calibrates the classifier's scores and adds the neighbours' scores.

A labelled node's prediction comes from a fit that leaves it out.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from ..arrays import Floats, Ints
from ..designs.base import SamplingDesign

MAX_NEIGHBOUR_CORRELATION = 0.4
"""Above this within-class correlation of own and neighbours' scores, the neighbours' are not used: a
training label then leaks into their scores and back into its own node's prediction."""
PROBABILITY_OFFSET = 0.02
"""Added before taking a logarithm, so that a score of exactly 0 can be overridden."""
EVIDENCE_PRIOR_SD, INTERCEPT_PRIOR_SD, COVARIATE_PRIOR_SD = 1.5, 1.0, 0.3
MAX_NEWTON_ITERATIONS = 50
_CHUNK_SIZE = 2**15

type _Term = Callable[[Ints | slice], Floats]
"""Maps nodes to their columns of a matrix, which is not stored: millions of nodes can be listed."""


def predict_class_probabilities(
    design: SamplingDesign,
    scores: Floats | None,
    labelled: Ints,
    codes: Ints,
    class_count: int,
    *,
    use_neighbours: bool = True,
) -> Floats:
    """Return probabilities of shape (class_count, node_count), fitted to the `codes` of `labelled` nodes.

    `scores` has shape (node_count, group_count). With `use_neighbours` off, a prediction depends on the
    node's own score only, and so not on what the sample happened to observe.
    """
    outcome = np.eye(class_count)[codes[labelled]]
    own = impute_missing_scores(scores, design.node_count, class_count)
    if np.array_equal(own[:, labelled].T, outcome):
        return own
    predicted = design.compute_cached(
        f"predictions, use_neighbours={use_neighbours}",
        [own, labelled, outcome],
        lambda: _predict_probabilities(design, own, labelled, outcome, use_neighbours=use_neighbours),
    )
    predicted.flags.writeable = False
    return predicted


def _predict_probabilities(
    design: SamplingDesign, own: Floats, labelled: Ints, outcome: Floats, *, use_neighbours: bool
) -> Floats:
    evidence = [_create_log_ratio(_select_columns(own), labelled)]
    covariates: list[_Term] = []
    if use_neighbours:
        neighbours = _NeighbourAggregator(design)
        mean_log_count, is_listed = np.log1p(neighbours.count[labelled]).mean(), np.isnan(design.degrees)
        covariates += [
            lambda nodes: np.log1p(neighbours.count[nodes]) - mean_log_count,
            lambda nodes: np.float32(0.5) - is_listed[nodes],
            *(_select_columns(each - each[labelled].mean()) for each in design.covariates),
        ]

        def add_evidence(mean: _Term, excess: _Term) -> None:
            second_mean, _ = neighbours.aggregate_probabilities(mean)
            evidence.extend(
                [_create_log_ratio(mean, labelled), excess, _create_log_ratio(second_mean, labelled)]
            )

        mean, excess = neighbours.aggregate_probabilities(_select_columns(own))
        correlation = _correlate_within_classes(own[:, labelled].T, mean(labelled).T, outcome)
        if neighbours.count.any() and correlation <= MAX_NEIGHBOUR_CORRELATION:
            add_evidence(mean, excess)
            # The second pass aggregates the neighbours' improved predictions.
            add_evidence(
                *neighbours.aggregate_probabilities(_fit_model(evidence, covariates, labelled, outcome)[0])
            )
    predict, held_out = _fit_model(evidence, covariates, labelled, outcome)
    predicted = _evaluate_term(predict, design.node_count)
    predicted[:, labelled] = held_out.T
    return predicted


def refine_scores(
    scores: Floats | None, codes: Ints, group_count: int, predictors: Sequence[Floats]
) -> Floats:
    """Return scores of shape (node_count, group_count) that also use standardized `predictors`, by node."""
    labelled = np.flatnonzero(codes >= 0)
    outcome = np.eye(max(group_count, int(codes.max()) + 1))[codes[labelled]]
    own = impute_missing_scores(scores, len(codes), outcome.shape[1])
    evidence = [_create_log_ratio(_select_columns(own), labelled)]
    predict, held_out = _fit_model(evidence, list(map(_select_columns, predictors)), labelled, outcome)
    predicted = _evaluate_term(predict, len(codes))
    predicted[:, labelled] = held_out.T
    return predicted[:group_count].T


def _select_columns(values: Floats) -> _Term:
    return lambda nodes: values[..., nodes]


def _create_log_ratio(probability: _Term, labelled: Ints) -> _Term:
    mean = probability(labelled).mean(axis=1, keepdims=True)
    return lambda nodes: np.log((probability(nodes) + PROBABILITY_OFFSET) / (mean + PROBABILITY_OFFSET))


def _evaluate_term(term: _Term, node_count: int) -> Floats:
    """Return the columns of all nodes as a new array. Chunks keep intermediate arrays in the CPU cache."""
    first = term(slice(_CHUNK_SIZE))
    values = np.empty((len(first), node_count), first.dtype)
    values[:, :_CHUNK_SIZE] = first
    for start in range(_CHUNK_SIZE, node_count, _CHUNK_SIZE):
        values[:, start : start + _CHUNK_SIZE] = term(slice(start, start + _CHUNK_SIZE))
    return values


def impute_missing_scores(scores: Floats | None, node_count: int, class_count: int) -> Floats:
    """Return scores of shape (class_count, node_count). An unscored node gets the mean of the others."""
    scored = np.zeros(node_count, dtype=bool) if scores is None else ~np.isnan(scores[:, 0])
    if scores is None or not scored.any():
        return np.full((class_count, node_count), 1 / class_count, dtype=np.float32)
    imputed, group_count = np.empty((class_count, node_count), dtype=np.float32), scores.shape[1]
    imputed[:group_count] = scores.T
    if not scored.all():
        imputed[:group_count, ~scored] = scores[scored].mean(axis=0)[:, None]
    imputed[group_count:] = np.maximum(1 - imputed[:group_count].sum(axis=0), 0)
    return imputed


class _NeighbourAggregator:
    """A node's neighbours are its own list if that was read, and otherwise the nodes that list it."""

    def __init__(self, design: SamplingDesign) -> None:
        lists = design.adjacency
        self._sources = np.flatnonzero(np.diff(lists.indptr))
        ones, row_starts = np.ones(lists.nnz, np.float32), lists.indptr[np.append(self._sources, -1)]
        self._lists = csr_array((ones, lists.indices, row_starts), (len(self._sources), design.node_count))
        # The baseline is the mean of the lists' owners, who resemble their entries more than others do.
        sampled = design.sampled_nodes
        owners = sampled[np.diff(lists.indptr)[sampled] > 0]
        self._owners = np.sort(owners if len(owners) else sampled)
        self.count: Floats = self._sum_neighbours(np.ones(design.node_count, dtype=np.float32))

    def aggregate_probabilities(self, probability: _Term) -> tuple[_Term, _Term]:
        """Return the neighbours' shrunken mean, and their summed excess over the root of their count."""
        excess = _evaluate_term(probability, len(self.count))
        baseline = excess.take(self._owners, axis=1).mean(axis=1, dtype=float).astype(np.float32)[:, None]
        excess -= baseline
        # Probabilities that sum to 1 determine the last class, which saves a pass over the lists.
        is_redundant = len(excess) > 1 and bool(np.abs(excess.sum(axis=0)).max() < 1e-6)
        sums = [self._sum_neighbours(row) for row in excess[: len(excess) - is_redundant]]

        def select_sums(nodes: Ints | slice) -> Floats:
            rows = [row[nodes] for row in sums]
            return np.array([*rows, -sum(rows)] if is_redundant else rows)

        return (
            lambda nodes: baseline + select_sums(nodes) / (self.count[nodes] + 0.5),
            lambda nodes: select_sums(nodes) / np.sqrt(self.count[nodes] + 1),
        )

    def _sum_neighbours(self, values: Floats) -> Floats:
        total: Floats = np.asarray(self._lists.T @ values[self._sources])
        total[self._sources] = np.asarray(self._lists @ values)
        return total


def _correlate_within_classes(first: Floats, second: Floats, outcome: Floats) -> float:
    class_weights = outcome / np.maximum(outcome.sum(axis=0), 1)
    first, second = (each - outcome @ (class_weights.T @ each) for each in (first, second))
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-3))


def _fit_model(
    evidence: Sequence[_Term], covariates: Sequence[_Term], labelled: Ints, outcome: Floats
) -> tuple[_Term, Floats]:
    """Return the predicted probabilities, and leave-one-out predictions for the labelled nodes.

    An `evidence` term has a row for each class and one coefficient; a covariate has one for each class.
    """
    label_count, class_count = outcome.shape
    shared = EVIDENCE_PRIOR_SD * np.stack([each(labelled).T for each in evidence], axis=2)
    scaled = [
        np.full(label_count, INTERCEPT_PRIOR_SD),
        *(COVARIATE_PRIOR_SD * each(labelled) for each in covariates),
    ]
    by_class = np.einsum("kc,tn->nkct", np.eye(class_count), scaled)
    features = np.concatenate([shared, by_class.reshape(label_count, class_count, -1)], axis=2)
    coefficients, held_out = _fit_conditional_logit(features, outcome)
    intercepts, *slopes = (
        coefficients[len(evidence) :].reshape(class_count, -1, 1).astype(np.float32).swapaxes(0, 1)
    )
    terms = [
        *zip((EVIDENCE_PRIOR_SD * coefficients).tolist(), evidence, strict=False),
        *zip((COVARIATE_PRIOR_SD * each for each in slopes), covariates, strict=True),
    ]

    def predict_probabilities(nodes: Ints | slice) -> Floats:
        logits = sum((factor * term(nodes) for factor, term in terms), INTERCEPT_PRIOR_SD * intercepts)
        return softmax(logits, axis=0)

    return predict_probabilities, held_out


def _fit_conditional_logit(features: Floats, outcome: Floats) -> tuple[Floats, Floats]:
    """Return the posterior mode under standard normal priors, and leave-one-out probabilities."""
    _, class_count, feature_count = features.shape
    # With the classes on the first axis, sums over them are vectorized.
    by_class, indicators = np.ascontiguousarray(features.transpose(1, 0, 2)), outcome.T.copy()
    flat = by_class.reshape(-1, feature_count)

    def evaluate_fit(coefficients: Floats) -> tuple[float, Floats]:
        logits = (flat @ coefficients).reshape(class_count, -1)
        logits -= logits.max(axis=0)
        totals = (odds := np.exp(logits)).sum(axis=0)
        loss = coefficients @ coefficients / 2 - np.vdot(logits, indicators) + np.log(totals).sum()
        return float(loss), odds / totals

    coefficients: Floats = np.zeros(feature_count)
    loss, probability = evaluate_fit(coefficients)
    for _ in range(MAX_NEWTON_ITERATIONS):
        weighted = by_class * probability[:, :, None]
        mean = weighted.sum(axis=0)
        hessian = weighted.reshape(flat.shape).T @ flat - mean.T @ mean + np.eye(feature_count)
        step = np.linalg.solve(hessian, (indicators - probability).ravel() @ flat - coefficients)
        if np.abs(step).max() < 1e-6:
            break
        while (fit := evaluate_fit(coefficients + step))[0] > loss:
            step /= 2
        coefficients, (loss, probability) = coefficients + step, fit
    probability = probability.T
    # One Newton step away from each row, by Woodbury's identity.
    leverage = features @ np.linalg.inv(hessian) @ features.transpose(0, 2, 1)
    covariance = probability[:, :, None] * (np.eye(class_count) - probability[:, None, :])
    residual = (outcome - probability)[:, :, None]
    shift = np.linalg.solve(np.eye(class_count) - leverage @ covariance, leverage @ residual)
    return coefficients, softmax(features @ coefficients - shift[:, :, 0], axis=1)
