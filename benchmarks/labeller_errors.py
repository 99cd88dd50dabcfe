"""Bias and coverage when labellers err, with and without the correction for their error rates."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from adjustedwalk.estimation.errors import NotEnoughDataError
from adjustedwalk.estimation.graphs.synthetic import MINORITY, generate_network
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.labels.labels import AnswerRecord
from adjustedwalk.estimation.labels.sampling import draw_labels
from adjustedwalk.estimation.simulation.population import SimulatedPopulation
from adjustedwalk.estimation.simulation.runner import summarize_runs
from benchmarks.accuracy import select_group_rows
from benchmarks.networks import parse_options, run_cached_trials
from benchmarks.tables import print_table


@dataclass(frozen=True)
class NoisyLabellers:
    """The first labeller answers 400 accounts, and the last every `stride`th of them again."""

    error_rates: tuple[tuple[float, float], ...]
    """By labeller: the error rates for members of the minority, and for the others."""
    stride: int

    def __call__(self, population, seed):
        generator, crawl = np.random.default_rng([seed, 1]), population.crawl(seed=seed, accounts=1000)
        draw = draw_labels(crawl.design, 400, seed=seed)
        labels, rates = crawl.label_accounts(draw.queue, [draw]), np.array(self.error_rates)
        codes = labels.codes[draw.queue]
        first, second = codes ^ (generator.random((2, len(codes))) < rates[[0, -1]][:, codes])
        labels.codes[draw.queue] = first
        records = [
            AnswerRecord(
                node,
                [("0", first[index]), (str(len(rates) - 1), second[index])][: 1 + (index % self.stride == 0)],
            )
            for index, node in enumerate(draw.queue)
        ]
        scores = crawl.classify(labels, seed)
        for method, each in {"ignored": labels, "corrected": replace(labels, answers=records)}.items():
            with suppress(NotEnoughDataError):
                yield from (
                    replace(row, method=method) for row in estimate_groups(crawl.design, each, scores)
                )


CASES = {
    "two labellers, 5% wrong": NoisyLabellers(((0.05, 0.05), (0.05, 0.05)), 5),
    "one labeller, 5% wrong": NoisyLabellers(((0.05, 0.05),), 10),
    "only the second errs, 10%": NoisyLabellers(((0, 0), (0.1, 0.1)), 5),
    "20% of members missed": NoisyLabellers(((0.2, 0), (0.2, 0)), 5),
}

if __name__ == "__main__":
    options, rows = parse_options(__doc__, runs=1000), []
    populations = [SimulatedPopulation(generate_network(minority=0.11))]
    for title, trial in CASES.items():
        if options.only in title:
            table = select_group_rows(
                run_cached_trials(title, trial, lambda: populations, options.runs, options), MINORITY
            )
            summary = summarize_runs(table, options.runs).set_index(["quantity", "method"])
            for quantity in ("share", "homophily"):
                cells = [
                    " → ".join(f"{value:{style}}" for value in summary.loc[quantity, column])
                    for column, style in {
                        "bias": "+.3f",
                        "rmse": ".3f",
                        "coverage": ".0%",
                        "answered": ".0%",
                    }.items()
                ]
                rows.append([title, quantity, *cells])
    print_table(["Case", "Quantity", "Bias", "RMSE", "Coverage", "Has a value"], rows)
