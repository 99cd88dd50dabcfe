"""Reads a codebook: prose, or a table of groups and their definitions."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from ..io.columns import find_column, reject_invalid_rows
from ..io.formats import FORMAT_BY_EXTENSION, get_extension
from ..io.tables import Table, read_table
from ..io.text import read_text_file
from .records import Codebook

type CodebookLike = Table | Mapping[str, str] | Codebook
"""A file path, a data frame, or a mapping from group names to definitions."""

_ADVICE = "Save the codebook as UTF-8 CSV under the header group,meaning."


def read_codebook(codebook: CodebookLike) -> Codebook:
    """Return `codebook` as a `Codebook`. A file without a table's extension is read as prose.

    Raises:
        InputError: The file is unreadable, or defines a group twice.
    """
    if isinstance(codebook, Codebook):
        return codebook
    if isinstance(codebook, Mapping):
        return Codebook(meanings={str(group): str(meaning) for group, meaning in codebook.items()})
    if not isinstance(codebook, pd.DataFrame):
        file_format = FORMAT_BY_EXTENSION.get(get_extension(codebook), "unsupported")
        if file_format.startswith("unsupported"):
            return Codebook(notes=read_text_file(Path(codebook), "Save the codebook as UTF-8 text.").strip())
    table = read_table(codebook, roles=("group|code",), advice=_ADVICE)
    groups = table.pop(find_column(table, "group") or table.columns[0])
    reject_invalid_rows(
        table, groups.duplicated(), "a group is defined a second time", code="duplicate_group"
    )
    meanings = ("\n".join(filter(None, cells)) for cells in table.to_numpy().tolist())
    return Codebook(meanings=dict(zip(groups, meanings, strict=True)))
