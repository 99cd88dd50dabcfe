"""Export of a study as CSV or Parquet tables, and a GraphML file."""

import os
import shutil
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from adjustedwalk.estimation.errors import InputError

from ...io.paths import expand_user_path
from ...io.writers import check_output_path, write_table
from ...storage.base import Store
from .graphml import write_graphml
from .tables import StudyTables, build_study_tables

TABLE_NAMES = ("accounts", "ties", "steps", "analysis")
FORMATS = ("csv", "parquet")
GRAPH_FILE_NAME = "network.graphml"
_STAGING_PREFIX = ".writing-"


def export_study(
    store: Store,
    out: str | os.PathLike[str],
    *,
    format: str = "csv",
    variable: str | None = None,
    pseudonyms: bool = False,
    keep: Collection[str] = (),
    overwrite: bool = False,
) -> list[Path]:
    """Write the tables of `build_study_tables` and a GraphML file into the directory `out`.

    The files are staged in a subdirectory, so an earlier export stays intact until the new one is complete.

    Returns:
        The paths of the files.

    Raises:
        InputError: `format` is unknown, a file exists without `overwrite`, or `out` is not writable.
    """
    if format not in FORMATS:
        message = f"`format` must be one of {', '.join(FORMATS)}, not {format!r}."
        raise InputError(message, code="unsupported_format", parameter="format", value=format)
    directory = expand_user_path(out)
    for other_path in (directory / f"accounts.{other}" for other in FORMATS if other != format):
        if pseudonyms and other_path.exists():
            message = f"{other_path} would keep real ids beside the pseudonyms. Change `out`."
            raise InputError(message, code="output_exists", parameter="out", value=os.fspath(out))
    paths = [*(directory / f"{name}.{format}" for name in TABLE_NAMES), directory / GRAPH_FILE_NAME]
    try:
        if directory.exists() and not directory.is_dir():
            raise NotADirectoryError("it is a file, and `out` must be a directory")
        _check_output_paths(paths, store, overwrite=overwrite)
        tables = build_study_tables(store, variable=variable, pseudonyms=pseudonyms, keep=keep)
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The staging directory of a killed export may hold real ids.
        for stale_path in directory.glob(f"{_STAGING_PREFIX}????????/"):
            shutil.rmtree(stale_path)
        with TemporaryDirectory(prefix=_STAGING_PREFIX, dir=directory) as staging_directory:
            # Arrow and file writes release the GIL, so the files are written side by side.
            with ThreadPoolExecutor(len(paths)) as executor:
                staged_paths = [Path(staging_directory, path.name) for path in paths]
                list(executor.map(partial(_write_file, tables), staged_paths))
            _check_output_paths(paths, store, overwrite=overwrite)
            # Deleting all files first ensures that a kill cannot leave real ids beside pseudonyms.
            for path in paths:
                path.unlink(missing_ok=True)
            for path in paths:
                Path(staging_directory, path.name).rename(path)
    except OSError as error:
        raise InputError(
            f"{error.filename or out} cannot be written: {error.strerror or error}.",
            code="unwritable_file",
            parameter="out",
            value=os.fspath(out),
        ) from error
    return paths


def _write_file(tables: StudyTables, path: Path) -> None:
    if path.name == GRAPH_FILE_NAME:
        write_graphml(tables, path)
    else:
        table = getattr(tables, path.stem)
        write_table(_format_booleans(table) if path.suffix == ".csv" else table, path)


def _check_output_paths(paths: list[Path], store: Store, *, overwrite: bool) -> None:
    for path in paths:
        if path.is_dir() or path.resolve() == expand_user_path(store.location).resolve():
            raise OSError(f"{path.name} in it is a directory or the study itself")
        check_output_path(path, parameter="out", overwrite=overwrite)


def _format_booleans(table: pd.DataFrame) -> pd.DataFrame:
    """Use TRUE and FALSE, because R's read.csv parses True and False as strings."""
    table = table.copy(deep=False)
    for name in table.select_dtypes(["bool", "boolean"]):
        table[name] = pd.array(["FALSE", "TRUE"], dtype="str").take(
            table[name].astype("Int8").to_numpy(dtype=int, na_value=-1), allow_fill=True
        )
    return table
