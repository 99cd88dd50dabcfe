"""Sizes, degrees and profile columns: their true values, and a trial that estimates them."""

from dataclasses import dataclass, replace

import pandas as pd

from adjustedwalk.estimation.designs.random_walk.design import RandomWalkDesign
from adjustedwalk.estimation.groups.descriptives import describe_accounts
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.labels.sampling import draw_labels
from adjustedwalk.estimation.results import Estimate
from adjustedwalk.estimation.simulation.population import SimulatedPopulation
from benchmarks.hard_cases import ACCOUNTS, LABELS, simulate_scores

DEGREES = (5.0, 10.0, 20.0, 50.0)


class DescribedPopulation(SimulatedPopulation):
    """A connected network, with the truth about these columns too. The first two groups are compared."""

    def __init__(self, network, columns=()):
        super().__init__(network, with_profiles=False)
        self.columns = network.profiles[list(columns)]
        values = {("mean_degree", None, None): pd.Series(self.degrees)}
        values |= {
            ("degree_at_least", "degree", minimum): pd.Series(self.degrees >= minimum) for minimum in DEGREES
        }
        for name, column in self.columns.items():
            if pd.api.types.is_numeric_dtype(column):
                values["mean", name, None] = column
            else:
                values |= {("category_share", name, value): column == value for value in column.unique()}

        first, second = self.groups[:2]
        estimates = list(self.truth)
        for (quantity, name, at), column in values.items():
            row = Estimate(quantity=quantity, column=name, at=at, method="truth", value=column.mean())
            means = column.groupby(self.codes).mean()
            estimates += [
                row,
                *(replace(row, group=group, value=means[g]) for g, group in enumerate(self.groups)),
            ]
        own = {(e.quantity, e.column, e.at, e.group): e for e in estimates if e.other is None}
        for (*key, group), one in own.items():
            if group == first:
                difference = one.value - own[*key, second].value
                estimates.append(
                    replace(one, quantity=f"{one.quantity}_difference", other=second, value=difference)
                )
        self.truth = replace(self.truth, estimates=tuple(estimates))


@dataclass(frozen=True)
class DescribeTrial:
    error: float

    def __call__(self, population, seed):
        crawl = population.crawl(seed=seed, accounts=ACCOUNTS)
        draw = draw_labels(RandomWalkDesign(crawl.walk), LABELS, seed=seed)
        labels = crawl.label_accounts(draw.queue, [draw])
        scores = simulate_scores(crawl, labels, self.error, seed)
        columns = dict(population.columns.iloc[crawl.known].reset_index(drop=True).items())
        compare = population.groups[:2]
        yield from describe_accounts(
            RandomWalkDesign(crawl.walk),
            labels,
            scores,
            columns=columns,
            degrees=True,
            size=True,
            compare=compare,
        )
        compared = estimate_groups(RandomWalkDesign(crawl.walk), labels, scores, compare=compare)
        yield from (each for each in compared if each.quantity.endswith("_difference"))


def describe_unlabelled(population, seed):
    return describe_accounts(
        RandomWalkDesign(population.crawl(seed=seed, accounts=ACCOUNTS).walk), degrees=True, size=True
    )
