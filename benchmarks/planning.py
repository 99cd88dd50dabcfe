"""Follow `plan` from a pilot study, and compare the margin reached with the target."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from adjustedwalk.estimation.designs.random_walk.design import RandomWalkDesign
from adjustedwalk.estimation.errors import NotEnoughDataError
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.groups.planning import plan_margin
from adjustedwalk.estimation.labels.sampling import draw_labels
from benchmarks.hard_cases import simulate_scores, truncate_walk
from benchmarks.networks import (
    PAPER,
    get_classifier_error,
    load_populations,
    parse_options,
    run_cached_trials,
)
from benchmarks.tables import print_table

PILOT_ACCOUNTS, PILOT_LABELS = 1000, 200
MARGINS = {PAPER: 0.03, "twitch-de": 0.05, "github-developers": 0.04, "facebook-pages": 0.08}


@dataclass(frozen=True)
class FollowPlan:
    margin: float
    error: float | None

    def __call__(self, population, seed):
        first = population.crawl(seed=seed, accounts=PILOT_ACCOUNTS)
        pilot, pilot_scores = self._estimate(
            first, [draw_labels(RandomWalkDesign(first.walk), PILOT_LABELS, seed=seed)], seed
        )
        plan = plan_margin(pilot, self.margin, requests=PILOT_ACCOUNTS)

        # The same seed walks the same path and makes the same first draw, in the longer crawl's numbering.
        crawl = population.crawl(
            seed=seed, accounts=min(PILOT_ACCOUNTS + plan.more_requests, len(population) - 1)
        )
        draws = [draw_labels(truncate_walk(crawl.walk, PILOT_ACCOUNTS), PILOT_LABELS, seed=seed)]
        if plan.more_labels:
            earlier = crawl.label_accounts(draws[0].queue, draws)
            scores = np.full((len(crawl.known), len(population.groups)), np.nan)
            scores[np.searchsorted(crawl.known, first.known)] = pilot_scores
            draws.append(
                draw_labels(
                    RandomWalkDesign(crawl.walk), plan.more_labels, earlier=earlier, scores=scores, seed=seed
                )
            )
        stages = {"pilot": pilot}
        with suppress(NotEnoughDataError):
            stages["followed"], _ = self._estimate(crawl, draws, seed)
        for stage, estimates in stages.items():
            yield from (replace(each, method=stage) for each in estimates if each.quantity == "share")

    def _estimate(self, crawl, draws, seed):
        labels = crawl.label_accounts(np.concatenate([draw.queue for draw in draws]), draws)
        scores = simulate_scores(crawl, labels, self.error, seed)
        return estimate_groups(RandomWalkDesign(crawl.walk), labels, scores), scores


def measure_plan(name, margin, options):
    trial = FollowPlan(margin, get_classifier_error(name))
    table = run_cached_trials(
        f"ours, plan, {name}", trial, partial(load_populations, name), options.runs, options
    )
    margins = (
        table.assign(margin=(table["high"] - table["low"]) / 2).groupby(["method", "run"])["margin"].max()
    )
    reached = margins["followed"] / margin
    followed = table[table["method"] == "followed"]
    error = (followed["value"] - followed["truth"]).abs().groupby(followed["group"]).quantile(0.95).max()
    return [
        name,
        f"{margins['pilot'].mean():.3f}",
        f"{margin:.3f}",
        f"{reached.mean():.2f} ± {reached.sem():.2f}",
        f"{reached.between(0.8, 1.2).sum() / options.runs:.0%}",
        f"{(reached > 1.2).sum() / options.runs:.0%}",
        f"{1 - reached.count() / options.runs:.0%}",
        f"{error / margin:.2f}",
    ]


if __name__ == "__main__":
    arguments = parse_options(__doc__, runs=50)
    header = [
        "Network",
        "Pilot's margin",
        "Target",
        "Reached / target",
        "Runs within 20%",
        "Runs over 20% wider",
    ]
    rows = [
        measure_plan(name, margin, arguments) for name, margin in MARGINS.items() if arguments.only in name
    ]
    print_table([*header, "Runs refused", "95th percentile of the error / target"], rows)
