import pandas as pd
import pytest

from adjustedwalk.crawler.io.columns import SAMPLE_ROWS
from adjustedwalk.crawler.io.numbers import is_numeric_column

NUMBERS = [
    "7",
    "007",
    "-1.5",
    "+1,5",
    "−2",
    "1e-3",
    "1E+3",
    "(5)",
    "5-",
    "12 %",
    "1’234",
    "1'234",
    "1\u202f234",
]
AMOUNTS = ["$5", "5\xa0€", "£5", "¥5", "₹5"]
OTHER_CELLS = ["", "e", "-", "1-2", "1.2.3", "(5", "5 kg", "x5", "²", "٣"]


@pytest.mark.parametrize("repeat_count", [1, SAMPLE_ROWS])
def test_numbers_are_recognized_in_short_and_long_columns(repeat_count):
    cells = pd.Series([*NUMBERS, *AMOUNTS, *OTHER_CELLS] * repeat_count)
    assert cells[is_numeric_column(cells)].tolist() == [*NUMBERS, *AMOUNTS] * repeat_count
