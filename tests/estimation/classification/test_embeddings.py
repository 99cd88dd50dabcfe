import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from adjustedwalk.estimation.classification import kernel_logistic
from adjustedwalk.estimation.classification.embeddings import Embeddings, create_answer_block, rank_accounts
from adjustedwalk.estimation.classification.features import Features
from adjustedwalk.estimation.classification.kernel_logistic import KernelLogisticScorer
from adjustedwalk.estimation.classification.scoring import score_accounts
from adjustedwalk.estimation.graphs.synthetic import generate_network
from adjustedwalk.estimation.labels.labels import UNLABELLED, Labels
from adjustedwalk.estimation.simulation.population import SimulatedPopulation

GROUPS = ("a", "b", "c")


@pytest.fixture(scope="module")
def design():
    return SimulatedPopulation(generate_network(1500), with_profiles=False).crawl(seed=0, accounts=200).design


@pytest.fixture(scope="module")
def corpus(design):
    """True codes, texts of five words each, their embeddings, and the groups' embeddings."""
    rng = np.random.default_rng(0)
    codes = rng.choice(3, design.node_count, p=[0.1, 0.3, 0.6])
    meanings = np.eye(24)[:3]
    word_vectors = 0.8 * meanings.repeat(100, axis=0) + rng.normal(0, 0.5, (300, 24))
    words = 100 * codes[:, None] + rng.integers(100, size=(len(codes), 5))
    vectors = word_vectors[words].sum(axis=1)
    profiles = pd.DataFrame({"bio": [" ".join(f"w{word}" for word in row) for row in words]})
    return codes, profiles, vectors / np.linalg.norm(vectors, axis=1, keepdims=True), meanings


def create_labels(codes, count):
    return Labels(GROUPS, np.where(np.arange(len(codes)) < count, codes, UNLABELLED))


def compute_auc(codes, scores):
    return roc_auc_score(codes, scores, multi_class="ovr")


def test_codebook_scores_embedded_and_imputed_accounts_without_labels(design, corpus):
    codes, profiles, vectors, meanings = corpus
    even = np.arange(0, len(codes), 2)
    embeddings = Embeddings(even, vectors[even], meanings)
    scores = score_accounts(profiles, create_labels(codes, 0), design, embeddings=embeddings)
    assert compute_auc(codes[::2], scores[::2]) > 0.98
    assert compute_auc(codes[1::2], scores[1::2]) > 0.95


def test_labels_override_misleading_codebook(design, corpus):
    codes, profiles, vectors, meanings = corpus
    embeddings = Embeddings(np.arange(len(codes)), vectors, meanings[[1, 2, 0]])
    before, after = (
        score_accounts(profiles, create_labels(codes, count), design, embeddings=embeddings)
        for count in (0, 100)
    )
    assert compute_auc(codes, before) < 0.5
    assert compute_auc(codes[100:], after[100:]) > 0.97


def test_random_labels_are_not_memorized(design, corpus):
    codes, profiles, vectors, meanings = corpus
    shuffled = np.random.default_rng(1).permutation(codes)
    embeddings = Embeddings(np.arange(len(codes)), vectors, meanings)
    scores = score_accounts(profiles, create_labels(shuffled, 300), design, embeddings=embeddings)
    assert compute_auc(shuffled[:300], scores[:300]) < 0.58


def test_cannot_tell_takes_probability_from_the_groups(design, corpus):
    codes, profiles, vectors, meanings = corpus
    labels = create_labels(np.where(codes == 1, len(GROUPS), codes), 100)
    embeddings = Embeddings(np.arange(len(codes)), vectors, meanings)
    totals = score_accounts(profiles, labels, design, embeddings=embeddings).sum(axis=1)
    assert totals[codes == 1].mean() < 0.4
    assert totals[codes != 1].mean() > 0.85


def test_an_answer_changes_only_its_own_score(design, corpus):
    codes, profiles, *_ = corpus
    accounts, labels = np.arange(500), create_labels(codes, 100)
    answers = np.eye(3)[codes[accounts]]
    altered = answers.copy()
    altered[300] = np.roll(answers[300], 1)
    first, second = (
        score_accounts(
            profiles, labels, design, extra_blocks=[create_answer_block(accounts, each, len(codes))]
        )
        for each in (answers, altered)
    )
    assert np.flatnonzero((first != second).any(axis=1)).tolist() == [300]


def test_rank_accounts_takes_heavy_accounts_and_a_random_sample_of_the_rest(design):
    first, second = rank_accounts(design), rank_accounts(design, seed=1)
    assert sorted(first) == sorted(design.select_frame().frame_nodes)
    heaviest = np.argsort(design.node_weights.sum_by_node(design.node_count))[-100:]
    assert set(heaviest) <= set(first[:500]) & set(second[:500])
    assert set(first[:500]) != set(second[:500])


@pytest.fixture(scope="module")
def training_set():
    rng = np.random.default_rng(0)
    sparse, dense = csr_array(0.4 * (rng.random((60, 40)) < 0.1)), rng.normal(0, 0.4, (60, 5))
    prior = rng.normal(size=(60, 1)) * [1, -1]
    return Features(sparse, dense, prior), (rng.random(60) > expit(3 * dense[:, 0] + prior[:, 0])).astype(int)


def test_kernel_logistic_matches_primal_optimum(training_set):
    features, classes = training_set
    matrix = np.hstack(
        [
            kernel_logistic.SPARSE_VARIANCE**0.5 * features.sparse.toarray(),
            kernel_logistic.DENSE_VARIANCE**0.5 * features.dense,
            np.full((len(classes), 1), kernel_logistic.INTERCEPT_VARIANCE**0.5),
        ]
    )

    def compute_loss(weights):
        logits = matrix @ weights + features.prior[:, 0]
        return weights @ weights / 2 + np.logaddexp(0, np.where(classes == 0, -logits, logits)).sum()

    expected = expit(matrix @ minimize(compute_loss, np.zeros(matrix.shape[1])).x + features.prior[:, 0])
    predicted = KernelLogisticScorer(2).fit(features, classes).predict_proba(features)
    assert predicted[:, 0] == pytest.approx(expected, abs=1e-3)


def test_held_out_scores_match_refits_without_the_pair(training_set):
    features, classes = training_set
    rows = np.arange(len(classes))
    held_out = KernelLogisticScorer(2).fit(features, classes, rows ^ 1).held_out
    for pair in rows.reshape(-1, 2):
        others = np.delete(rows, pair)
        refit = KernelLogisticScorer(2).fit(features.take(others), classes[others])
        assert held_out[pair] == pytest.approx(refit.predict_proba(features.take(pair)), abs=0.03)
