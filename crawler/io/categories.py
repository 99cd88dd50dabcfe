"""Merges variant spellings of a category, such as NORTH and north."""

import re

import pandas as pd

from adjustedwalk.estimation.cleaning import merge_spellings

from .columns import STANDARD_FIELDS, get_table_context

_ID_NAME_PATTERN = r"(?i:(?:^|[\W_])(?:id|key)s?(?:$|[\W_\d]))|[a-z](?:Id|ID)$"


def merge_category_spellings(column: pd.Series[str], name: str) -> pd.Series[str]:
    """Apply `merge_spellings`, unless `name` denotes an id, a standard profile field or a `text` column."""
    is_text = get_table_context(column).options.is_text_column(name)
    is_exempt = is_text or name.lower() in STANDARD_FIELDS or re.search(_ID_NAME_PATTERN, name)
    return column if is_exempt else merge_spellings(column)
