import pytest

from adjustedwalk.crawler import StoreError, Study
from adjustedwalk.crawler.services.transfer import study_copy
from adjustedwalk.crawler.storage import documents
from adjustedwalk.crawler.storage.registry import open_store
from tests.crawler.storage.samples import dump_study, make_first_batch, make_second_batch
from tests.labelling import label_from_truth


def test_copy_round_trips_through_neo4j(labelled_study, new_location, monkeypatch):
    monkeypatch.setattr(study_copy, "BATCH_SIZE", 500)
    with (
        labelled_study.copy(new_location("neo4j")) as neo4j_copy,
        neo4j_copy.copy(new_location("sqlite")) as sqlite_copy,
    ):
        assert (
            dump_study(labelled_study.store) == dump_study(neo4j_copy.store) == dump_study(sqlite_copy.store)
        )


def test_copy_includes_closed_accounts_and_pair_checks(labelled_study, study, store_location):
    study.store.create({"settings": labelled_study.store.read_document(documents.SETTINGS)})
    study.store.append_batch(make_first_batch())
    study.store.append_batch(make_second_batch())
    with study.copy(store_location) as copy:
        assert dump_study(copy.store) == dump_study(study.store)


def test_backends_give_identical_estimates(labelled_study, network, new_location):
    with Study(new_location("neo4j")) as study:
        study.crawl(network, steps=400, chains=2)
        label_from_truth(study, network, 80)
        assert study.estimate().estimates == labelled_study.estimate().estimates


def test_copy_rejects_existing_target(labelled_study):
    before = dump_study(labelled_study.store)
    with pytest.raises(StoreError, match="already a study"):
        labelled_study.copy(labelled_study.store.location)
    assert dump_study(labelled_study.store) == before


def test_failed_copy_creates_no_study(labelled_study, study, store_location, monkeypatch):
    def raise_disk_error(variable):
        raise StoreError("The disk failed.")

    monkeypatch.setattr(labelled_study.store, "read_scores", raise_disk_error)
    for source, message in [(labelled_study, "disk failed"), (study, "no study")]:
        with pytest.raises(StoreError, match=message):
            source.copy(store_location)
        with open_store(store_location) as target:
            assert not target.exists()
