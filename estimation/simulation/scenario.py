"""One cell of a simulation: how a study samples, labels, classifies and estimates."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Ints
from ..designs.random_walk.design import RandomWalkDesign
from ..errors import InputError, NotEnoughDataError
from ..groups.estimate import METHODS, estimate_groups
from ..labels.labels import Labels
from ..labels.sampling import draw_labels
from ..results import Estimate
from .adaptive_rounds import simulate_rounds
from .population import Observation, SimulatedPopulation
from .runner import check_integer_range
from .samplers import SAMPLERS
from .weighted_counts import WeightedSample, count_groups

WALK, UNIFORM = "walk", "uniform"
DESIGNS = (WALK, UNIFORM)
"""The samplers that draw labels and use the product's estimators."""
MAX_STEPS = 10_000_000


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """Calling it with a population and a seed runs one study."""

    sampler: str = WALK
    accounts: int | None = None
    steps: int | None = None
    """A budget instead of `accounts`. A sampler other than the walk takes that many accounts."""
    labels: int = 0
    """With 0, the matrix method receives the true confusion matrix."""
    error: float | None = None
    """The simulated misclassification rate. None trains the default classifier on the profiles."""
    methods: tuple[str, ...] = METHODS
    adaptive: bool = False
    """Draw the labels in rounds, as the labelling page does, instead of all at once."""
    backtrack: bool = False
    burn_in: int | None = None
    resample: bool = False
    """Also estimate from an importance resample of the walk, as `resampled`."""

    def validate(self, population: SimulatedPopulation) -> None:
        """Raise InputError if the scenario cannot run on `population`."""
        choices = [("sampler", self.sampler, (*DESIGNS, *SAMPLERS))]
        for parameter, value, allowed in choices + [("method", method, METHODS) for method in self.methods]:
            if value not in allowed:
                message = f"`{parameter}` is {value!r}; expected one of {', '.join(allowed)}."
                raise InputError(message, code="invalid_choice", parameter=parameter, value=value)
        max_size = MAX_STEPS if self.steps is not None and self.sampler == WALK else len(population) - 1
        check_integer_range("accounts" if self.steps is None else "steps", self._size, 2, max_size)
        check_integer_range("labels", self.labels, 0, MAX_STEPS)
        max_error = 1 - 1 / len(population.groups)
        if self.error is not None and not 0 <= self.error <= max_error:
            message = f"`error` is {self.error}; expected from 0 to {max_error:.3g}, the rate of guessing."
            raise InputError(message, code="out_of_range", parameter="error", value=self.error)
        if self.error is None and (not self.labels or self.resample):
            message = "`labels=0`, `resample=True` and samplers other than walk and uniform require `error`."
            raise InputError(message, code="missing_argument", parameter="error")
        if not self.labels and set(self.methods) <= {"design"}:
            message = "The design method requires the walk or the uniform sampler, and `labels` above 0."
            raise InputError(message, code="conflicting_arguments", parameter="labels", value=self.labels)

    def __call__(self, population: SimulatedPopulation, seed: int) -> Iterator[Estimate]:
        generator = np.random.default_rng([seed, 1])
        predicted = None if self.error is None else population.misclassify_accounts(self.error, generator)
        if self.sampler == WALK:
            yield from self._run_walk(population, predicted, seed, generator)
        elif self.sampler == UNIFORM:
            observation = population.sample_uniformly(seed=seed, accounts=self._size)
            yield from self._run_study(observation, predicted, seed)
        elif predicted is not None:
            sample = SAMPLERS[self.sampler](population, self._size, generator)
            for method in self.methods:
                yield from self._count_sample(population, sample, predicted, method)

    @property
    def _size(self) -> int:
        return (self.accounts if self.steps is None else self.steps) or 0

    def _run_walk(
        self,
        population: SimulatedPopulation,
        predicted: Ints | None,
        seed: int,
        generator: np.random.Generator,
    ) -> Iterator[Estimate]:
        crawl = population.crawl(
            seed=seed, accounts=self.accounts, steps=self.steps, backtrack=self.backtrack
        )
        design = RandomWalkDesign(replace(crawl.walk, burn_in=self.burn_in))
        yield from self._run_study(replace(crawl, design=design), predicted, seed)
        if self.resample and predicted is not None:
            resample = crawl.to_weighted_sample().resample(generator)
            estimates = self._count_sample(population, resample, predicted, "matrix")
            yield from (replace(estimate, method="resampled") for estimate in estimates)
            yield Estimate(quantity="mean_degree", method="resampled", value=float(resample.degrees.mean()))

    def _run_study(self, crawl: Observation, predicted: Ints | None, seed: int) -> Iterator[Estimate]:
        design, population = crawl.design, crawl.population

        def compute_scores(labels: Labels) -> Floats | None:
            if predicted is not None:
                return crawl.encode_predictions(predicted)
            return crawl.classify(labels, seed) if (labels.codes >= 0).any() else None

        # A run without enough data yields no estimate, which the summary reports as unanswered.
        with suppress(NotEnoughDataError):
            if self.adaptive and self.labels:
                answers = population.codes[crawl.known]
                scorer = crawl.create_round_scorer(seed, self.labels) if predicted is None else compute_scores
                labels, scores = simulate_rounds(
                    design, population.groups, answers, scorer, count=self.labels, seed=seed
                )
            else:
                first = [draw_labels(design, self.labels, seed=seed)] if self.labels else []
                labels = crawl.label_accounts(first[0].queue if first else np.arange(0), first)
                scores = compute_scores(labels)
            draws = labels.draws
            true_confusion = (
                None if self.error is None or draws else population.compute_confusion_matrix(self.error)
            )
            for method in (method for method in self.methods if draws or method != "design"):
                with suppress(NotEnoughDataError):
                    confusion = true_confusion if method == "matrix" else None
                    yield from estimate_groups(design, labels, scores, method=method, confusion=confusion)

    def _count_sample(
        self, population: SimulatedPopulation, sample: WeightedSample, predicted: Ints, method: str
    ) -> list[Estimate]:
        counts = count_groups(sample, predicted, len(population.groups))
        if method == "matrix":
            confusion = population.compute_confusion_matrix(self.error or 0)
            if np.linalg.matrix_rank(confusion) < len(confusion):
                return []
            counts = counts.correct_misclassification(confusion)
        return [] if method == "design" else counts.to_estimates(population.groups, method)
