from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from adjustedwalk.crawler import generate_network
from adjustedwalk.estimation import InputError, NotEnoughDataError
from adjustedwalk.estimation.classification import scoring
from adjustedwalk.estimation.classification.cross_fitting import split_folds
from adjustedwalk.estimation.classification.features import Features
from adjustedwalk.estimation.classification.ridge import solve_kernel_ridge
from adjustedwalk.estimation.classification.scoring import find_partners, precompute_features, score_accounts
from adjustedwalk.estimation.classification.tokenizer import tokenize_texts
from adjustedwalk.estimation.designs.random_walk.design import RandomWalkDesign
from adjustedwalk.estimation.designs.random_walk.walk import Walk
from adjustedwalk.estimation.labels.labels import UNLABELLED, Labels
from adjustedwalk.estimation.labels.sampling import draw_labels
from adjustedwalk.estimation.simulation.population import SimulatedPopulation

SIZE = 240
TRUTH = np.arange(SIZE) % 2


def score_columns(columns, truth=TRUTH, labelled=SIZE // 2, groups=("a", "b"), **options):
    """Score SIZE accounts on a path, of which the first `labelled` have labels."""
    steps = np.arange(SIZE)
    walk = Walk(
        chain=0 * steps,
        number=steps,
        account=steps,
        other=steps - 1,
        moved=steps > 0,
        length=np.full(SIZE, 2),
        lists=csr_array((SIZE, SIZE), dtype=bool),
        confirmed=steps >= 0,
    )
    labels = Labels(groups, np.where(steps < labelled, truth, UNLABELLED))
    return score_accounts(pd.DataFrame(columns, index=steps), labels, RandomWalkDesign(walk), **options)


def generate_bios(phrases, filler):
    generator = np.random.default_rng(0)
    return ["".join([*generator.choice(filler, 3), phrases[g], *generator.choice(filler, 3)]) for g in TRUTH]


@pytest.fixture(scope="module")
def study():
    network = generate_network(1500)
    crawl = SimulatedPopulation(network).crawl(seed=1, accounts=500)
    draw = draw_labels(crawl.design, 200)
    profiles = network.profiles.iloc[crawl.known].reset_index(drop=True)
    return profiles, crawl.label_accounts(draw.queue, [draw]), crawl.walk, crawl.population.codes[crawl.known]


@pytest.mark.parametrize(
    "column",
    [
        generate_bios([" Reporter, ", " nurse! "], [" coffee", " books", " walks"]),
        generate_bios(["记者", "者记"], list("我是一名在北京的")),
        generate_bios(["นักข่าว", "พยาบาล"], list("กขคงจ")),
        generate_bios([" काम ", " कीम "], [" और", " घर"]),
        generate_bios(["📰", "🎸"], ["🙂", "go"]),
        pd.Categorical(np.where(TRUTH, "+", "-")),
        pd.array(np.where(TRUTH, True, None), dtype="boolean"),
        np.where(TRUTH, 2011, 2012),
        np.where(TRUTH, 0.0, np.resize([-1e300, 0, 1e300, 0], SIZE)),
        np.where(TRUTH, np.inf, 3.0),
        pd.Series(np.where(TRUTH, None, "text"), dtype=object),
    ],
    ids=[
        "English",
        "Chinese",
        "Thai",
        "Hindi",
        "emoji",
        "category",
        "flag",
        "year",
        "nonlinear",
        "infinite",
        "missing",
    ],
)
def test_score_accounts_learns_from_each_column_type(column):
    assert (score_columns({"column": column}).argmax(axis=1) == TRUTH).mean() > 0.95


def test_tokenize_texts_normalizes_words_stems_and_symbols():
    texts = [
        "ＮＥＷＳ Straße,cafe\u0301",
        "",
        "news STRASSE news Café\0\ud800",
        "swen",
        "journalist",
        "journal📰",
        "bbc新闻",
    ]
    table = tokenize_texts(texts * 700)
    shared = (table[-7:] @ table[:7].T).toarray()
    assert shared.diagonal().tolist() == [4, 0, 4, 1, 2, 3, 4]
    assert {(*pair,): shared[*pair] for pair in np.argwhere(np.triu(shared, 1))} == {(0, 2): 4, (4, 5): 1}


@pytest.mark.parametrize(
    "model", [None, KNeighborsClassifier(1), LinearSVC()], ids=["default", "nearest", "svm"]
)
def test_score_accounts_does_not_memorize_labels(model):
    generator = np.random.default_rng(0)
    bios = [" ".join(f"w{word}" for word in generator.integers(400, size=12)) for _ in range(SIZE)]
    scores = score_columns({"text": bios}, labelled=SIZE, model=model)
    assert abs((scores.argmax(axis=1) == TRUTH).mean() - 0.5) < 0.15
    if model is None:
        assert np.abs(scores - 0.5).mean() < 0.1


@pytest.mark.parametrize("columns", [{}, {"text": [""] * SIZE, "count": np.nan}, {"text": ["same"] * SIZE}])
def test_score_accounts_returns_base_rate_for_empty_profiles(columns):
    scores = score_columns(columns, truth=(np.arange(SIZE) % 4 == 0) * 1)
    assert scores[:, 1] == pytest.approx(0.25, abs=0.005)


def test_solve_kernel_ridge_matches_refit():
    generator = np.random.default_rng(0)
    features, targets = generator.normal(size=(9, 4)), generator.normal(size=(9, 3))
    kernel, partner = features @ features.T, np.array([5, 1, 2, 4, 3, 0, 6, 7, 8])
    _, residuals = solve_kernel_ridge(kernel, 0.7, targets, partner)
    for row in range(9):
        train = np.setdiff1d(range(9), [row, partner[row]])
        duals = np.linalg.solve(kernel[np.ix_(train, train)] + 0.7 * np.eye(len(train)), targets[train])
        assert residuals[row] == pytest.approx(targets[row] - kernel[row, train] @ duals)


def test_find_partners_returns_endpoints_of_drawn_ties(study):
    _, labels, walk, _ = study
    labelled = labels.draws[0].queue
    other = labelled[find_partners(labels, labelled)]
    paired = other != labelled
    assert paired.sum() >= 10
    assert (walk.lists + walk.lists.T).toarray()[labelled[paired], other[paired]].all()


@pytest.mark.parametrize(
    "model", [None, LogisticRegression(), LinearSVC()], ids=["default", "logistic", "svm"]
)
def test_score_accounts_handles_absent_rare_and_cannot_tell_classes(model):
    truth = np.array([0, 3, 4] * (SIZE // 3))
    truth[0] = 2
    bios = [f"word{code}" for code in truth]
    scores = score_columns({"text": bios}, truth, groups=("a", "absent", "once", "d"), model=model)
    assert scores.shape == (SIZE, 4)
    assert not scores[:, 1].any()
    assert scores[truth == 3, 3].min() > 0.8
    assert scores[truth == 4].sum(axis=1).max() < 0.2


@pytest.mark.parametrize("model", [None, LinearSVC()], ids=["default", "svm"])
@pytest.mark.parametrize("labelled", [1, 2, 3])
def test_score_accounts_normalizes_with_few_labels(model, labelled):
    scores = score_columns({"text": ["one", "two"] * (SIZE // 2)}, labelled=labelled, model=model)
    assert scores.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    "model",
    [
        None,
        MultinomialNB(),
        LinearSVC(C=0.1),
        RandomForestClassifier(20),
        HistGradientBoostingClassifier(max_iter=15),
        make_pipeline(TfidfVectorizer(), LinearSVC(C=1)),
        make_pipeline(make_column_transformer((TfidfVectorizer(), "text")), LinearSVC(C=1)),
    ],
    ids=["default", "counts", "margins", "random", "dense", "text", "table"],
)
def test_score_accounts_is_invariant_to_account_order(study, model):
    profiles, labels, walk, truth = study
    scores = score_accounts(profiles, labels, RandomWalkDesign(walk), model=model)
    assert np.corrcoef(scores[:, 1], truth)[0, 1] > 0.35

    old = np.random.default_rng(0).permutation(walk.account_count)
    new, rows = np.argsort(old), walk.lists[old]
    renumbered = replace(
        walk,
        account=new[walk.account],
        other=np.where(walk.moved, new[walk.other], -1),
        length=walk.length[old],
        confirmed=walk.confirmed[old],
        lists=csr_array((rows.data, new[rows.indices], rows.indptr), shape=rows.shape),
    )
    draws = tuple(replace(draw, queue=new[draw.queue], drawn=new[draw.drawn]) for draw in labels.draws)
    relabelled = Labels(labels.groups, labels.codes[old], draws)
    renumbered_scores = score_accounts(
        profiles.iloc[old, ::-1], relabelled, RandomWalkDesign(renumbered), model=model
    )
    assert renumbered_scores == pytest.approx(scores[old], abs=1e-9)


def test_precomputed_features_give_nearly_the_same_scores(study):
    profiles, labels, walk, _ = study
    design = RandomWalkDesign(walk)
    scores = score_accounts(profiles, labels, design, features=precompute_features(profiles, design))
    assert np.corrcoef(scores[:, 0], score_accounts(profiles, labels, design)[:, 0])[0, 1] > 0.95


def test_score_accounts_is_invariant_to_chunk_size_and_switches_to_logistic(study, monkeypatch):
    profiles, labels, walk, _ = study
    expected = score_accounts(profiles, labels, RandomWalkDesign(walk))
    monkeypatch.setattr(scoring, "CHUNK_SIZE", 300)
    assert score_accounts(profiles, labels, RandomWalkDesign(walk)) == pytest.approx(expected)
    monkeypatch.setattr(scoring, "MAX_RIDGE_LABELS", 100)
    assert (
        0.8
        < np.corrcoef(score_accounts(profiles, labels, RandomWalkDesign(walk))[:, 0], expected[:, 0])[0, 1]
        < 0.9999
    )


def test_score_accounts_rejects_unusable_model_or_labels():
    columns = {"text": ["one", "two"] * (SIZE // 2)}
    with pytest.raises(NotEnoughDataError, match="draw_labels"):
        score_columns(columns, labelled=0)
    with pytest.raises(InputError, match="scikit-learn classifier"):
        score_columns(columns, model=LinearSVC)
    with pytest.raises(InputError, match="n_neighbors"):
        score_columns(columns, model=KNeighborsClassifier(5000))


class NearestCentroidScorer:
    """Implements the Scorer protocol without scikit-learn."""

    def fit(self, inputs, classes):
        self.centroids = np.stack([inputs[classes == code].mean(axis=0) for code in np.unique(classes)])

    def predict_proba(self, inputs):
        nearest = (2 * inputs @ self.centroids.T - (self.centroids**2).sum(axis=1)).argmax(axis=1)
        return np.eye(len(self.centroids))[nearest]


@pytest.mark.parametrize("model", [None, NearestCentroidScorer()], ids=["default", "custom"])
def test_score_accounts_uses_extra_feature_block(model):
    def encode_truth(accounts):
        return Features(csr_array((len(accounts), 0)), np.eye(2)[TRUTH[accounts]])

    scores = score_columns({"text": ["same"] * SIZE}, model=model, extra_blocks=[encode_truth])
    assert (scores.argmax(axis=1) == TRUTH).all()


def test_split_folds_stratifies_and_keeps_groups_together():
    classes, groups = (np.arange(100) < 20) * 1, np.arange(100) // 2
    folds = split_folds(classes, groups, seed=0)
    assert sorted(np.concatenate(folds)) == list(range(100))
    assert [classes[fold].sum() for fold in folds] == [4] * 5
    assert [len(set(groups[fold])) for fold in folds] == [10] * 5


def test_score_accounts_rejects_model_pretrained_on_labels(study):
    profiles, labels, walk, _ = study
    profiles, labelled = profiles[["name", "text"]], labels.draws[0].queue
    texts = (profiles["name"] + " " + profiles["text"]).iloc[labelled]
    pretrained = make_pipeline(TfidfVectorizer(), RandomForestClassifier(20, bootstrap=False, random_state=0))
    pretrained.fit(texts, labels.codes[labelled])
    with pytest.raises(InputError) as error:
        score_accounts(profiles, labels, RandomWalkDesign(walk), model=FrozenEstimator(pretrained))
    assert error.value.code == "scores_contain_labels"
