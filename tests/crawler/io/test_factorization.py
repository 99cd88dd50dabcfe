import numpy as np
import pandas as pd
import pytest

from adjustedwalk.crawler.io.factorization import factorize_ids


@pytest.mark.parametrize("prefix", ["", "é", "did:plc:abcdefgh", "x" * 200], ids=len)
@pytest.mark.parametrize(("row_count", "id_count"), [(1, 1), (40_000, 50), (40_000, 100_000)])
def test_factorize_ids_is_lossless_despite_collisions(prefix, row_count, id_count):
    ids = [f"{prefix}{number}" for number in np.random.default_rng(0).integers(id_count, size=row_count)]
    codes, unique_ids = factorize_ids(pd.concat([pd.Series(ids[:1]), pd.Series(ids[1:], dtype="str")]))
    assert unique_ids.take(codes).to_pylist() == ids
    assert len(unique_ids) == len(set(ids))
