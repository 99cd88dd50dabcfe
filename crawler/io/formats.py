"""The file format that each file extension denotes, for the reader and the writer."""

import os
from pathlib import PurePath

FORMAT_BY_EXTENSION = {
    extension: file_format
    for file_format, extensions in {
        "text": ".csv .tsv",
        "xlsx": ".xlsx .xlsm",
        "xls": ".xls",
        "ods": ".ods",
        "parquet": ".parquet .pq",
        "graphml": ".graphml",
        # Several unsupported formats would parse as delimited text, with wrong edges.
        "unsupported_graph": ".gml .gexf .gdf .net .paj .dot .adjlist",
        "unsupported_table": ".xlsb .json .jsonl .htm .html .dta .sav .rds .feather .db",
        "unsupported_archive": ".zip .bz2 .xz .tar .tgz",
    }.items()
    for extension in extensions.split()
}
"""A file with any other extension is read and written as delimited text."""


def is_gzip_path(path: str | os.PathLike[str]) -> bool:
    return PurePath(path).suffix.lower() == ".gz"


def get_extension(path: str | os.PathLike[str]) -> str:
    """Return the lowercase extension of `path`, ignoring a final .gz."""
    return PurePath(PurePath(path).name.lower().removesuffix(".gz")).suffix
