"""Column types of the profile table, which must not depend on how the profiles are paged."""

import numpy as np
import pandas as pd
import pytest

from adjustedwalk.crawler.models import Batch, StoredAccount
from adjustedwalk.crawler.storage import packed
from adjustedwalk.crawler.storage.profile_table import ProfileTableReader
from adjustedwalk.crawler.storage.registry import open_store

PROFILES = [
    {"count": 1, "mixed": 1, "text": "2026-03-01", "flag": True, "complete": 2**60 + 1, "ratio": 1},
    {"count": 2, "mixed": True, "complete": 2, "large": 2**60 + 1, "ratio": 0.1 + 0.2, "huge": 1},
    {"mixed": "many", "text": "", "complete": 3, "ratio": 2**70, "huge": 2**70},
    {"flag": False, "rare": 0.5, "complete": 4, "mixed": 1.0, "text": 'a\n"\0😀'},
]


@pytest.fixture(params=[1, 2, 4])
def store(request, tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "PAGE_SIZE", request.param)
    with open_store(tmp_path / "study.db") as store:
        store.create({})
        yield store


def store_profiles(store, profiles):
    accounts = [StoredAccount(serial, str(serial), profile) for serial, profile in enumerate(profiles)]
    store.append_batch(Batch(accounts=accounts))
    return range(len(profiles))


def test_read_table_infers_types_across_pages(store):
    expected = pd.DataFrame(
        {
            "complete": [2**60 + 1, 2, 3, 4],
            "count": [1, 2, np.nan, np.nan],
            "flag": pd.array([True, None, None, False], dtype="boolean"),
            "huge": pd.array([None, "1", str(2**70), None], dtype="str"),
            "large": pd.array([None, 2**60 + 1, None, None], dtype="Int64"),
            "mixed": pd.array(["1", "True", "many", "1.0"], dtype="str"),
            "rare": [np.nan, np.nan, np.nan, 0.5],
            "ratio": [1, 0.1 + 0.2, 2.0**70, np.nan],
            "text": pd.array(["2026-03-01", None, "", 'a\n"\0😀'], dtype="str"),
        }
    )
    table = ProfileTableReader(store).read_table(store_profiles(store, PROFILES * 2))
    pd.testing.assert_frame_equal(table, pd.concat([expected] * 2, ignore_index=True), check_exact=True)


@pytest.mark.parametrize("name", ['say "hi"', "back\\slash", "line\nbreak", "", "größe", "a.b"])
def test_read_table_selects_one_field_and_lists_all(store, name):
    profiles = [{}, {}, {"other": "a"}, {"other": "b"}, {name: 3}, {}, {name: 4, "late": True}, {name: 5}]
    reader = ProfileTableReader(store, lambda field: field == name)
    table = reader.read_table(store_profiles(store, profiles))
    pd.testing.assert_frame_equal(table, pd.DataFrame({name: [*[np.nan] * 4, 3, np.nan, 4, 5]}))
    assert reader.schema.names == sorted(["late", "other", name])


@pytest.mark.parametrize(("early", "late"), [(1, "02"), (0.5, "1e3"), (True, "true"), (1, True), ("a", 1.0)])
def test_read_table_gives_text_if_a_late_value_has_another_type(store, early, late):
    values = [early] * 8 + [late]
    serials = store_profiles(store, [{"field": value} for value in values])
    assert ProfileTableReader(store).read_table(serials)["field"].tolist() == list(map(str, values))
