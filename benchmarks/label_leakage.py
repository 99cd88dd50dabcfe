"""How often the label leakage check excludes imported scores, and the coverage of the resulting interval.

Independent scores should be excluded in under 1% of runs. Excluded scores are replaced by the default
classifier's, and the intervals of the others span the default classifier's, as in a study.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from adjustedwalk.estimation.arrays import Floats, Ints
from adjustedwalk.estimation.classification.leakage import detect_label_leakage, widen_intervals
from adjustedwalk.estimation.graphs.synthetic import MINORITY, generate_network
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.labels.sampling import draw_labels
from adjustedwalk.estimation.simulation.population import SimulatedPopulation
from benchmarks.tables import print_header, print_row


def generate_scores(target: Floats, labelled: Ints, rng: np.random.Generator) -> Iterator[tuple[str, Floats]]:
    """Yield the name of each scenario and its probabilities of the minority."""

    def add_leakage(scores: Floats, accounts: Ints, strength: float = 1) -> Floats:
        leaked = scores.copy()
        leaked[accounts] += strength * (target - scores)[accounts]
        return leaked

    hard = target * (rng.random(len(target)) < 0.5)
    soft = expit(3 * target - 2.5 + rng.normal(0, 1.5, len(target)))
    random_half = rng.permutation(labelled)[: len(labelled) // 2]
    yield "Independent, hard, recall 50%", hard
    yield "Independent, hard, 98% accurate", np.abs(target - (rng.random(len(target)) < 0.02))
    yield "Independent, soft", soft
    yield "Hard, all labels copied", add_leakage(hard, labelled)
    for fraction in (0.1, 0.3, 0.5, 0.8):
        copied = rng.permutation(labelled)[: round(fraction * len(labelled))]
        yield f"Hard, a random {fraction:.0%} copied", add_leakage(hard, copied)
    yield "Soft, random half copied", add_leakage(soft, random_half)
    yield "Soft, moved 30% towards the labels", add_leakage(soft, labelled, 0.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--labels", type=int, default=400)
    arguments = parser.parse_args()
    population = SimulatedPopulation(generate_network())
    true_share = float((population.codes == 0).mean())
    outcomes = defaultdict(list)
    for seed in range(arguments.runs):
        crawl = population.crawl(seed=seed, accounts=2000)
        draw = draw_labels(crawl.design, arguments.labels, seed=seed)
        labels, target = crawl.label_accounts(draw.queue, [draw]), (population.codes[crawl.known] == 0) * 1.0
        default = estimate_groups(crawl.design, labels, crawl.classify(labels, seed))
        for name, minority in generate_scores(target, draw.queue, np.random.default_rng(seed)):
            scores = np.column_stack([minority, 1 - minority])
            is_excluded = detect_label_leakage(crawl.design, labels, scores, 1) is not None
            trusting = default if is_excluded else estimate_groups(crawl.design, labels, scores)
            shares = [each.get("share", MINORITY) for each in (widen_intervals(trusting, default), trusting)]
            coverages = [share.low <= true_share <= share.high for share in shares]
            outcomes[name].append([is_excluded, *coverages, *(share.high - share.low for share in shares)])
    print_header(
        "Scores", "Excluded", "Coverage", "If declared independent", "Width", "If declared independent"
    )
    for name, rows in outcomes.items():
        means = np.mean(rows, axis=0)
        print_row(name, *(f"{rate:.1%}" for rate in means[:3]), *(f"{width:.3f}" for width in means[3:]))


if __name__ == "__main__":
    main()
