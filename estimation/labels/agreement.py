"""Inter-rater agreement: Cohen's kappa for each pair of labellers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations


@dataclass(frozen=True)
class Agreement:
    """The agreement of two labellers' own answers, ignoring decisions. "Cannot tell" is a category."""

    people: tuple[str, str]
    shared: int
    """The number of accounts that both answered."""
    agreed: int
    kappa: float | None
    """Cohen's kappa. None if both used a single, identical category, where it is undefined."""


def compute_agreements(answers_by_account: Iterable[Mapping[str, str]]) -> tuple[Agreement, ...]:
    """Return the agreement of each pair with a shared account, given each account's answers by labeller."""
    pairs: defaultdict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for answers in answers_by_account:
        for first, second in combinations(sorted(answers), 2):
            pairs[first, second].append((answers[first], answers[second]))
    return tuple(_compute_agreement(people, answer_pairs) for people, answer_pairs in sorted(pairs.items()))


def _compute_agreement(people: tuple[str, str], answer_pairs: list[tuple[str, str]]) -> Agreement:
    # Importing scikit-learn for its kappa would make `status` several times slower.
    shared_count, agreed_count = len(answer_pairs), sum(first == second for first, second in answer_pairs)
    first_counts, second_counts = map(Counter, zip(*answer_pairs, strict=True))
    expected_count = sum(first_counts[group] * second_counts[group] for group in first_counts) / shared_count
    is_defined = expected_count < shared_count
    kappa = (agreed_count - expected_count) / (shared_count - expected_count) if is_defined else None
    return Agreement(people, shared_count, agreed_count, kappa)
