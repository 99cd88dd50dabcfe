"""File names to suggest for new output."""

from itertools import count
from pathlib import Path


def find_unused_path(name: str) -> Path:
    """Return the first of `name`, name-2, name-3, ... that does not exist."""
    path = Path(name)
    candidates = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())
