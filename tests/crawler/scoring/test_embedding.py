import sys
import zlib

import networkx as nx
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from adjustedwalk.crawler import ScoringListener, Study
from adjustedwalk.crawler.labelling.erasure import clear_closed_accounts
from adjustedwalk.crawler.models import Batch, StoredAccount
from adjustedwalk.crawler.scoring import embedding
from adjustedwalk.crawler.storage import documents, model_cache
from adjustedwalk.crawler.storage.model_cache import ModelCache
from adjustedwalk.estimation.errors import InputError
from tests.crawler.scoring.bios import CODEBOOK, WORDS, create_graph, is_journalist, label_accounts
from tests.dask_cluster import use_dask_backend

MODEL_NAME = "fake/model"


class FakeEncoder:
    """Sums random word vectors, in which the words of one group share a direction."""

    def __init__(self):
        self.texts, self.seed, self.after_call = [], 0, lambda: None

    def encode(self, texts, **options):
        self.texts += texts
        vectors = np.array([sum(map(self._embed_word, text.split())) for text in texts])
        self.after_call()
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _embed_word(self, word):
        vector = np.random.default_rng([self.seed, zlib.crc32(word.encode())]).normal(0, 0.2, 16)
        for index, (group, words) in enumerate(WORDS.items()):
            vector[index] += word in words or word in CODEBOOK[group].split()
        return vector


@pytest.fixture
def encoder(monkeypatch):
    encoder = FakeEncoder()
    monkeypatch.setattr(embedding, "load_encoder", lambda model_name, download: encoder)
    monkeypatch.setattr(embedding, "CHUNK_ROWS", 50)
    monkeypatch.setattr(model_cache, "CHUNK_ROWS", 70)
    return encoder


@pytest.fixture
def study(tmp_path):
    with Study(tmp_path / "bios.db") as study:
        study.crawl(create_graph(), accounts=60)
        yield study


def get_cached_serials(study):
    return set(ModelCache(study.store, f"embedding {MODEL_NAME}").get_account_outputs(10**9)[0].tolist())


def compute_auc(study):
    scores = study.store.read_scores("group")[:, 0]
    return roc_auc_score(list(map(is_journalist, study.store.read_ids())), scores)


def test_codebook_gives_scores_before_any_label(study, encoder):
    result = study.classify(embedding_model=MODEL_NAME, codebook=CODEBOOK)
    assert (result.scored, result.quality) == (len(study.store.read_ids()), None)
    assert compute_auc(study) > 0.99


def test_later_training_uses_the_stored_choice_and_the_cache(study, encoder):
    study.classify(embedding_model=MODEL_NAME, codebook=CODEBOOK)
    encoder.texts.clear()
    label_accounts(study, 25)
    study.estimate()
    assert study.analysis().scores.scoring.embedding_model == MODEL_NAME
    assert encoder.texts == []
    auc = compute_auc(study)
    study.classify(embedding_model="none")
    assert auc > compute_auc(study)
    assert study.analysis().scores.scoring.embedding_model is None


def test_training_embeds_new_accounts_and_a_later_codebook(study, encoder):
    assert study.classify(embedding_model=MODEL_NAME).warnings[0].code == "no_groups"
    study.crawl(create_graph(), accounts=120)
    study.draw_labels(10, codebook=CODEBOOK)
    assert study.analysis().scores is not None
    assert len(get_cached_serials(study)) == len(study.store.read_ids())
    assert compute_auc(study) > 0.99


def test_training_without_the_model_warns_and_imputes(study, encoder, monkeypatch):
    study.classify(embedding_model=MODEL_NAME, codebook=CODEBOOK)
    study.crawl(create_graph(), accounts=120)
    monkeypatch.undo()
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert [warning.code for warning in study.analysis().scores.warnings] == ["embeddings_outdated"]
    assert compute_auc(study) > 0.97


@pytest.mark.parametrize("design", ["walk", "uniform"])
def test_accounts_beyond_embedding_count_are_imputed(tmp_path, encoder, design):
    with Study(tmp_path / "study.db") as study:
        study.crawl(create_graph(), accounts=150, design=design)
        study.classify(embedding_model=MODEL_NAME, codebook=CODEBOOK, embedding_count=120)
        assert len(get_cached_serials(study)) == 120 < len(study.store.read_ids())
        assert compute_auc(study) > 0.9


def test_interrupted_embedding_resumes(study, encoder):
    class InterruptingListener(ScoringListener):
        def progress(self, title, done_count, total_count):
            if done_count > 90:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        study.classify(embedding_model=MODEL_NAME, codebook=CODEBOOK, listener=InterruptingListener())
    study.classify(embedding_model=MODEL_NAME, codebook=CODEBOOK)
    bios = [account.profile["text"] for account in study.store.read_accounts()]
    assert sorted(text for text in encoder.texts if text in bios) == sorted(bios)


def test_cache_survives_copy_and_is_erased_by_forget_and_opt_out(study, encoder, store_location):
    study.classify(embedding_model=MODEL_NAME, codebook=CODEBOOK)
    expected, ids = get_cached_serials(study), study.store.read_ids()
    encoder.texts.clear()
    with study.copy(store_location) as copy:
        copy.classify()
        assert encoder.texts == []
        np.testing.assert_array_equal(copy.store.read_scores("group"), study.store.read_scores("group"))
        copy.forget(ids[3])
        closed = StoredAccount(len(ids) - 1, ids[-1], {}, "opted_out")
        copy.store.append_batch(Batch(revised=[closed], progress=documents.load_progress(copy.store)))
        clear_closed_accounts(copy.store)
        assert expected - get_cached_serials(copy) == {3, closed.serial}


def test_forget_leaves_no_embedding_in_the_file(study, encoder, tmp_path):
    study.classify(embedding_model=MODEL_NAME, codebook=CODEBOOK)
    (account,) = study.store.read_accounts([3])
    stored = documents.encode_record(
        encoder.encode([account.profile["text"]]).astype("<f4").astype("<f2").tobytes()
    )

    def is_in_files():
        return any(stored in path.read_bytes() for path in tmp_path.glob("bios.db*"))

    assert is_in_files()
    study.forget(account.id)
    assert not is_in_files()


def test_account_erased_during_embedding_is_not_cached(study, encoder):
    account_id = study.store.read_ids()[3]
    encoder.after_call = lambda: study.forget(account_id)
    study.classify(embedding_model=MODEL_NAME, codebook=CODEBOOK)
    assert 3 not in get_cached_serials(study)


def test_changed_weights_invalidate_the_cache(study, encoder):
    study.classify(embedding_model=MODEL_NAME, codebook=CODEBOOK, embedding_count=50)
    encoder.seed, encoder.texts = 1, []
    study.classify(embedding_count=51)
    assert len(encoder.texts) > 51


def test_dask_cluster_embeds_the_profiles_and_gives_the_same_scores(study, encoder, tmp_path):
    def install_encoder():
        from adjustedwalk.crawler.scoring import embedding

        embedding.load_encoder = lambda model_name, download: FakeEncoder()

    with study.copy(tmp_path / "copy.db") as copy, use_dask_backend() as client:
        client.run(install_encoder)
        copy.classify(embedding_model=MODEL_NAME, codebook=CODEBOOK)
        actual = copy.store.read_scores("group")
    assert encoder.texts == [embedding._PROBE_TEXT]
    study.classify(embedding_model=MODEL_NAME, codebook=CODEBOOK)
    np.testing.assert_array_equal(actual, study.store.read_scores("group"))


def test_missing_extra_names_the_install_command_and_stores_nothing(study, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    names = study.store.list_documents()
    with pytest.raises(InputError, match=r"pip install 'adjustedwalk\[embeddings\]'"):
        study.classify(embedding_model=MODEL_NAME, codebook=CODEBOOK)
    assert study.store.list_documents() == names


def test_profiles_without_text_are_refused(tmp_path, encoder):
    with Study(tmp_path / "study.db") as study:
        study.crawl(nx.cycle_graph(20), steps=100)
        with pytest.raises(InputError) as error:
            study.classify(embedding_model=MODEL_NAME, codebook=CODEBOOK)
    assert error.value.code == "no_profile_text"


@pytest.mark.parametrize(
    "arguments",
    [
        {"embedding_model": " "},
        {"embedding_model": MODEL_NAME, "scores": "scores.csv"},
        {"embedding_model": MODEL_NAME, "embedding_count": 0},
        {"embedding_model": MODEL_NAME, "jobs": 0},
        {"embedding_count": 5},
        {"count": 5},
        {"llm_model": "model"},
        {"llm_url": "http://127.0.0.1:1"},
    ],
)
def test_classify_rejects_invalid_arguments(study, encoder, arguments):
    with pytest.raises(InputError):
        study.classify(codebook=CODEBOOK, **arguments)
    assert encoder.texts == []
