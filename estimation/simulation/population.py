"""A network with known groups, prepared for repeated in-memory crawls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ..arrays import Floats, Ints
from ..classification.features import TokenizedProfiles
from ..classification.scoring import precompute_features, score_accounts
from ..designs.base import SamplingDesign
from ..designs.random_walk.design import RandomWalkDesign
from ..designs.random_walk.transitions import Chain, Step
from ..designs.random_walk.walk import Walk
from ..designs.uniform.design import UniformDesign
from ..designs.uniform.sample import ListSample, UniformSample
from ..designs.uniform.selection import Windows
from ..errors import InputError
from ..graphs.network import Network
from ..labels.labels import UNLABELLED, Draw, Labels
from .ground_truth import compute_true_values, encode_groups, extract_largest_component, extract_ties
from .weighted_counts import WeightedSample

MAX_GROUPS = 50


class SimulatedPopulation:
    """A network's largest component, or all of it if `whole`. The groups in `column` are hidden."""

    def __init__(
        self, network: Network, column: str = "group", *, with_profiles: bool = True, whole: bool = False
    ) -> None:
        members, self.ties = (
            (np.arange(len(network.ids)), extract_ties(network))
            if whole
            else extract_largest_component(network)
        )
        self.groups, self.codes = encode_groups(network, column, members)
        if not 2 <= len(self.groups) <= MAX_GROUPS:
            raise InputError(
                f"A simulation needs 2 to {MAX_GROUPS} groups, but {column!r} holds {len(self.groups):,}.",
                code="invalid_group_count",
                parameter="group",
                value=column,
            )
        self.degrees = np.diff(self.ties.indptr)
        self.truth = compute_true_values(self.ties, self.groups, self.codes)
        profiles = network.profiles.drop(columns=column, errors="ignore").iloc[members]
        self.profiles = TokenizedProfiles.from_profiles(profiles if with_profiles else profiles[[]])

    def __len__(self) -> int:
        return len(self.codes)

    def crawl(
        self,
        *,
        seed: int,
        accounts: int | None = None,
        steps: int | None = None,
        start: int | None = None,
        backtrack: bool = False,
    ) -> Crawl:
        """Simulate a one-chain crawl with this seed and budget, by default from a random tie's endpoint."""
        if steps is None and not (accounts is not None and accounts < len(self)):
            raise InputError(
                f"A crawl must fetch fewer than the {len(self):,} connected accounts, not {accounts}.",
                code="out_of_range",
                parameter="accounts",
                value=accounts,
            )
        current = int(np.random.default_rng(seed).choice(self.ties.indices)) if start is None else start
        chain = Chain(Step(0, 0, current), seed=seed, backtrack=backtrack)
        # Memory views give plain integers, several times faster than indexing an array.
        # They need aligned buffers, which deserialization on a cluster does not guarantee.
        entries, starts = (
            np.require(array, requirements="A").data for array in (self.ties.indices, self.ties.indptr)
        )
        path, fetched = [current], {current}
        while len(path) != steps:
            current = chain.propose_entry(entries[starts[current] : starts[current + 1]])
            if current not in fetched:
                if len(fetched) == accounts:
                    break
                fetched.add(current)
            chain.take_step(current)
            path.append(current)
        return self._build_crawl(np.array(path))

    def sample_uniformly(self, *, seed: int, accounts: int) -> Observation:
        """Simulate a uniform crawl of a file, which reads the whole list of each sampled account."""
        windows = Windows(len(self), 1, seed)
        sampled = windows.compute_positions(np.arange(accounts))
        entries, known, serial = self._read_lists(sampled)
        length, degree = self.degrees[sampled], self.degrees[known].astype(float)
        ties = ListSample(
            owner=serial[sampled],
            probability=np.ones(accounts),
            length=length,
            selected_count=length,
            edges=serial[np.stack([np.repeat(sampled, length), entries])],
        )
        sample = UniformSample(
            windows=windows,
            window_count=accounts,
            accounts=serial[sampled],
            window=np.arange(accounts),
            tie_list_length=degree,
            degree=degree,
            ties=ties,
        )
        return Observation(self, UniformDesign(sample), known)

    def _read_lists(self, accounts: Ints) -> tuple[Ints, Ints, Ints]:
        """Return the lists' entries, the accounts now known, and each account's index among those."""
        entries = self.ties[accounts].indices
        seen = np.zeros(len(self), dtype=bool)
        seen[accounts] = seen[entries] = True
        return entries, np.flatnonzero(seen), seen.cumsum() - 1

    def _build_crawl(self, path: Ints) -> Crawl:
        visited = np.unique(path)
        entries, known, serial = self._read_lists(visited)
        length = np.zeros(len(known), dtype=np.int64)
        length[serial[visited]] = self.degrees[visited]
        lists = (np.ones(len(entries), dtype=bool), serial[entries], np.append(0, length.cumsum()))
        walk = Walk(
            chain=np.zeros(len(path), dtype=np.int64),
            number=np.arange(len(path)),
            account=serial[path],
            other=np.append(-1, serial[path[:-1]]),
            moved=np.arange(len(path)) > 0,
            length=length,
            lists=csr_array(lists, shape=(len(known), len(known))),
            confirmed=length > 0,
        )
        return Crawl(self, RandomWalkDesign(walk), known)

    def misclassify_accounts(self, error: float | Floats, generator: np.random.Generator) -> Ints:
        """Return each account's group, replaced with probability `error` by a uniformly chosen other."""
        is_error = generator.random(len(self)) < error
        return (self.codes + is_error * generator.integers(1, len(self.groups), len(self))) % len(self.groups)

    def compute_confusion_matrix(self, error: float) -> Floats:
        """Return the confusion matrix of the simulated misclassification."""
        other_count = len(self.groups) - 1
        return np.where(np.eye(other_count + 1, dtype=bool), 1 - error, error / other_count)


@dataclass(frozen=True, eq=False)
class Observation:
    """One simulated sample, which knows only the accounts that it fetched or saw listed."""

    population: SimulatedPopulation
    design: SamplingDesign
    known: Ints
    """Maps the design's nodes to the population's accounts."""

    def label_accounts(self, accounts: Ints, draws: Sequence[Draw] = ()) -> Labels:
        """Label `accounts` with their true groups."""
        codes = np.full(len(self.known), UNLABELLED)
        codes[accounts] = self.population.codes[self.known[accounts]]
        return Labels(self.population.groups, codes, tuple(draws))

    def classify(self, labels: Labels, seed: int) -> Floats:
        """Return the scores of the default classifier."""
        return score_accounts(self.population.profiles.take(self.known), labels, self.design, seed=seed)

    def create_round_scorer(self, seed: int, label_count: int) -> Callable[[Labels], Floats | None]:
        """Return `classify` for adaptive rounds. Below `label_count` labels, it reuses its features."""
        profiles = self.population.profiles.take(self.known)
        features = precompute_features(profiles, self.design, seed=seed)

        def compute_scores(labels: Labels) -> Floats | None:
            if not (answered_count := np.count_nonzero(labels.codes >= 0)):
                return None
            reused = features if answered_count < label_count else None
            return score_accounts(profiles, labels, self.design, seed=seed, features=reused)

        return compute_scores

    def encode_predictions(self, predicted: Ints) -> Floats:
        """Return one-hot scores from a predicted group for each account of the population."""
        return np.eye(len(self.population.groups))[predicted[self.known]]


@dataclass(frozen=True, eq=False)
class Crawl(Observation):
    """One simulated walk."""

    design: RandomWalkDesign

    @property
    def walk(self) -> Walk:
        return self.design.walk

    def to_weighted_sample(self) -> WeightedSample:
        """Return the steps and the traversed ties, in the population's indices."""
        path = self.known[self.walk.account]
        return WeightedSample(
            path, self.walk.weight, self.population.degrees[path], np.column_stack([path[:-1], path[1:]])
        )
