import pytest

from adjustedwalk.crawler.storage.registry import open_store

from .samples import make_first_batch, make_second_batch


@pytest.fixture
def store(store_location):
    """A study with no accounts."""
    with open_store(store_location) as opened_store:
        opened_store.create({"note": b'"first"'})
        yield opened_store


@pytest.fixture
def populated_store(store):
    store.append_batch(make_first_batch())
    store.append_batch(make_second_batch())
    return store


@pytest.fixture
def other_store(store_location):
    """A second connection to the same location."""
    with open_store(store_location) as opened_store:
        yield opened_store
