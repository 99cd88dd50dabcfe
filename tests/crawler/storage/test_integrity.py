"""Damage to every page of a study file."""

import random
from pathlib import Path

import pytest

from adjustedwalk.crawler import StoreError, Study
from adjustedwalk.crawler.storage.registry import open_store
from adjustedwalk.crawler.storage.sqlite import lifecycle
from adjustedwalk.estimation.graphs.synthetic import generate_network
from tests.labelling import label_from_truth

from .samples import dump_study

PAGE_BYTES = 4096


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The bytes and records of a study with labels, scores, closed accounts and no free pages."""
    path, network = tmp_path_factory.mktemp("integrity") / "study.db", generate_network(400)
    with Study(path) as study:
        study.crawl(network, steps=600, chains=2)
        label_from_truth(study, network, 60)
        study.classify()
        study.forget(study.store.read_ids()[-1])
        records = dump_study(study.store)
    return Path(path).read_bytes(), records


@pytest.fixture(params=["on_open", "on_read"])
def read_damaged_copy(request, tmp_path, monkeypatch):
    """A function from file contents to the study's records, or to None if damage is reported."""
    if request.param == "on_read":
        monkeypatch.setattr(lifecycle, "MAX_VERIFY_ON_OPEN_BYTES", 0)

    def read_records(data):
        (tmp_path / "damaged.db").write_bytes(data)
        try:
            with open_store(tmp_path / "damaged.db") as store:
                return dump_study(store)
        except StoreError as error:
            assert "damaged" in str(error)
            return None

    return read_records


def test_every_zeroed_page_is_reported(original, read_damaged_copy):
    data, records = original
    assert read_damaged_copy(data) == records
    for offset in range(0, len(data), PAGE_BYTES):
        assert read_damaged_copy(data[:offset] + bytes(PAGE_BYTES) + data[offset + PAGE_BYTES :]) is None


def test_every_truncation_is_reported(original, read_damaged_copy):
    data, _ = original
    for size in [1, 50, *range(PAGE_BYTES, len(data), PAGE_BYTES), len(data) - 500, len(data) - 1]:
        assert read_damaged_copy(data[:size]) is None


def test_bit_flip_is_reported_or_changes_no_record(original, read_damaged_copy):
    (data, records), generator = original, random.Random(0)
    results = []
    for page_start in range(0, len(data), PAGE_BYTES):
        # Headers and cell pointers are at the start of a page, and cells at its end.
        for offset in (generator.randrange(32), PAGE_BYTES - 1 - generator.randrange(64)):
            damaged = bytearray(data)
            damaged[page_start + offset] ^= 1 << generator.randrange(8)
            results.append(read_damaged_copy(damaged))
    assert all(result in (None, records) for result in results)
    assert results.count(None) > len(results) / 2
