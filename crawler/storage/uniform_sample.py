"""Assembles the stored rounds of a uniform sample into arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from adjustedwalk.estimation.arrays import Ints
from adjustedwalk.estimation.designs.uniform.sample import ListSample, UniformSample
from adjustedwalk.estimation.designs.uniform.selection import Windows

from ..models import StoredListSample, StoredRound

_NO_PAIRS = np.zeros((2, 0), dtype=np.int64)
_LIST_COLUMNS = ("owner", "probability", "length", "selected_count")


def assemble_sample(windows: Windows, rounds: Sequence[StoredRound], account_count: int) -> UniformSample:
    """Return the sample, with arrays indexed by serial up to `account_count`."""
    tie_lengths, degrees = np.full((2, account_count), np.nan)
    for record in rounds:
        tie_lengths[record.added], degrees[record.added] = record.tie_lengths, record.degrees
    return UniformSample(
        windows=windows,
        window_count=rounds[-1].window_count if rounds else 0,
        second_pass_count=rounds[-1].second_pass_count if rounds else 0,
        accounts=_concatenate_arrays(record.accounts for record in rounds),
        window=_concatenate_arrays(record.windows for record in rounds),
        tie_list_length=tie_lengths,
        degree=degrees,
        ties=_assemble_lists(rounds, "ties"),
        follows=_assemble_lists(rounds, "follows") if rounds and "follows" in rounds[0].lists else None,
    )


def _assemble_lists(rounds: Sequence[StoredRound], kind: str) -> ListSample:
    first, second = (
        _concatenate_lists([each.lists[kind] for each in rounds if bool(each.second_pass_count) == is_second])
        for is_second in (False, True)
    )
    # A list that has since become unreadable, as after an erasure, keeps its first entries.
    is_kept = (second.length >= 0) | ~np.isin(second.owner, first.owner)
    columns = {name: getattr(second, name)[is_kept] for name in _LIST_COLUMNS}
    return replace(first, second_pass=replace(second, **columns) if is_kept.any() else None)


def _concatenate_lists(samples: Sequence[StoredListSample]) -> ListSample:
    return ListSample(
        owner=_concatenate_arrays(sample.owner for sample in samples),
        probability=np.concatenate([np.zeros(0), *(sample.probability for sample in samples)]),
        length=_concatenate_arrays(sample.length for sample in samples),
        selected_count=_concatenate_arrays(sample.selected_count for sample in samples),
        edges=np.hstack([_NO_PAIRS, *(sample.edges for sample in samples)]),
        context=np.hstack([_NO_PAIRS, *(sample.context for sample in samples)]),
    )


def _concatenate_arrays(arrays: Iterable[Ints]) -> Ints:
    return np.concatenate([np.zeros(0, dtype=np.int64), *arrays])
