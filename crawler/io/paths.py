"""Expansion of user-supplied paths."""

import os
from pathlib import Path


def expand_user_path(path: str | os.PathLike[str]) -> Path:
    """Expand `~` to the home directory. Unlike `Path.expanduser`, accept a file name such as ~old.csv."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
