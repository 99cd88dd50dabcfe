import numpy as np
import pandas as pd
import pytest

from adjustedwalk.crawler.filters import evaluate_filter
from adjustedwalk.estimation import InputError

TABLE = pd.DataFrame(
    {
        "followers": [5, 10, np.nan, 200],
        "language": ["de", "FR", "en", None],
        "last post": ["2024-01-05", "2026-03-01", None, "2026-11-30T10:00"],
        "text": ["Cats and dogs", "a.b", "News or views", ""],
        "serial": [45292, 45322.5, np.nan, 46000],
        "local": ["01/02/2024", "03/04/2024", None, "05/06/2024"],
        "bot": pd.array([True, False, None, False], dtype="boolean"),
    }
)


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("followers >= 10", [1, 3]),
        ("followers!=10", [0, 3]),
        ("language = fr", [1]),
        ("language != 'de'", [1, 2]),
        ("language in (de, 'fr')", [0, 1]),
        ("`last post` > 2026-01-01", [1, 3]),
        ("`last post` <= 2026-11-30", [0, 1, 3]),
        ("`last post` > 2026-11-30", []),
        ("`last post` > '2026-11-30 09:00'", [3]),
        ("`last post` < '2026-11-30 11:00'", [0, 1, 3]),
        ("`last post` = 2026", [1, 3]),
        ('text contains "and dogs"', [0]),
        ("text contains .", [1]),
        ("serial = 2024-01", [0, 1]),
        ("serial > 2024-01-31", [3]),
        ("bot == false", [1, 3]),
        ("language = en OR followers > 5 and followers < 100", [1, 2]),
    ],
)
def test_evaluate_filter_selects_matching_rows(condition, rows):
    assert np.flatnonzero(evaluate_filter(condition, TABLE.__getitem__)).tolist() == rows


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("", "Cannot read"),
        ("followers >= 10 and", "Cannot read"),
        ("__import__('os').getcwd()", "Cannot read"),
        ("followers > many", "'many' is not one"),
        ("language > 5", "neither numbers nor dates"),
        ("`last post` > 1/3/2026", "as in 2026-03-01"),
        ("`last post` > 2026-3-1", "as in 2026-03-01"),
        ("local > 2024-03-01", "ambiguous dates.*day-first"),
        ("local = 2024", "ambiguous dates"),
        ("x" * 3000, "at most"),
    ],
)
def test_evaluate_filter_rejects_invalid_condition(condition, cause):
    with pytest.raises(InputError, match=cause):
        evaluate_filter(condition, TABLE.__getitem__)
