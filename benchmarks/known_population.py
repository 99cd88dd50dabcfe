"""Walks of a population whose size or means are known: the undercoverage check, and calibration."""

import networkx as nx
import numpy as np

from adjustedwalk.crawler import read_network
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.groups.known_means import KnownMean
from adjustedwalk.estimation.inference.coverage import detect_undercoverage
from adjustedwalk.estimation.labels.sampling import draw_labels
from adjustedwalk.estimation.simulation.population import SimulatedPopulation
from benchmarks.networks import load_network, load_populations, parse_options
from benchmarks.tables import print_header, print_row

NETWORKS = ("facebook-pages", "twitch-de", "github-developers", "twitch-fr", "deezer", "lastfm", "retweets")
FIRST_SEED = 10_000
"""Seeds below this chose the check's threshold."""


def build_dense_core(core_size=3000, periphery_size=7000, bridge_count=60):
    generator = np.random.default_rng(0)
    graph = nx.disjoint_union(
        nx.barabasi_albert_graph(core_size, 30, seed=1), nx.barabasi_albert_graph(periphery_size, 2, seed=2)
    )
    bridges = generator.integers([0, core_size], [core_size, len(graph)], (bridge_count, 2))
    graph.add_edges_from(bridges.tolist())
    for node, data in graph.nodes(data=True):
        data["group"] = "a" if generator.random() < (0.2 if node < core_size else 0.6) else "b"
    return SimulatedPopulation(read_network(graph, hide=["group"]))


def simulate_study(population, seed, accounts):
    """Return a crawl, its 400 labels and the scores of a classifier with 20% errors."""
    crawl = population.crawl(seed=seed, accounts=accounts)
    draw = draw_labels(crawl.design, 400, seed=seed)
    scores = crawl.encode_predictions(population.misclassify_accounts(0.2, np.random.default_rng([seed, 1])))
    return crawl, crawl.label_accounts(draw.queue, [draw]), scores


def is_undercovered(crawl):
    size, _ = crawl.design.estimate_population_size()
    return size is not None and detect_undercoverage(size, len(crawl.population))


def measure_false_alarms(seeds):
    print_header("Network", "Withheld, 500 accounts", "Withheld, 2,000 accounts")
    for name in NETWORKS:
        (population,) = load_populations(name)
        counts = (
            sum(is_undercovered(population.crawl(seed=seed, accounts=accounts)) for seed in seeds)
            for accounts in (500, 2000)
        )
        print_row(name, *(f"{count} of {len(seeds)}" for count in counts))


def measure_dense_core(seeds):
    population, outcomes = build_dense_core(), []
    true_share = population.truth.get("share", "a").value
    for seed in seeds:
        crawl, labels, scores = simulate_study(population, seed, 2000)
        share = estimate_groups(crawl.design, labels, scores).get("share", "a")
        outcomes.append(
            (is_undercovered(crawl), share.low is not None and share.low <= true_share <= share.high)
        )
    withheld, covered = np.array(outcomes).T
    print(
        f"\nDense core: {withheld.mean():.0%} withheld. Coverage is {covered.mean():.0%} without the check, "
        f"and {covered[~withheld].mean():.0%} among the intervals given.\n"
    )


def measure_calibration(seeds):
    (population,), profiles = load_populations("twitch-de"), load_network("twitch-de").profiles
    columns = {"days": profiles["days"].to_numpy(float), "views": np.log1p(profiles["views"].to_numpy(float))}
    true_share, shares = population.truth.get("share", "mature").value, {"No": [], "Yes": []}
    for seed in seeds:
        crawl, labels, scores = simulate_study(population, seed, 500)
        known = {name: KnownMean(values.mean(), values[crawl.known]) for name, values in columns.items()}
        for name, known_means in (("No", None), ("Yes", known)):
            result = estimate_groups(crawl.design, labels, scores, known_means=known_means)
            shares[name].append(result.get("share", "mature"))
    print_header("twitch-de calibrated", "RMSE", "Coverage", "Withheld")
    for name, estimates in shares.items():
        value, low, high = np.array([(each.value, each.low, each.high) for each in estimates], dtype=float).T
        given = ~np.isnan(low)
        coverage = ((low <= true_share) & (true_share <= high))[given].mean()
        print_row(
            name, f"{np.sqrt(np.mean((value - true_share) ** 2)):.4f}", f"{coverage:.1%}", (~given).sum()
        )


def main():
    options = parse_options(__doc__, runs=150)
    first_seed = FIRST_SEED + options.seed
    for measure in (measure_false_alarms, measure_dense_core, measure_calibration):
        if options.only in measure.__name__:
            measure(range(first_seed, first_seed + options.runs))


if __name__ == "__main__":
    main()
