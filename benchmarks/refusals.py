"""How often sound crawls with several chains are refused or lose their intervals."""

import numpy as np

from adjustedwalk.estimation import NotEnoughDataError
from adjustedwalk.estimation.designs.random_walk.design import RandomWalkDesign
from adjustedwalk.estimation.designs.random_walk.transitions import Chain, Step
from benchmarks.hard_cases import ACCOUNTS, build_walk
from benchmarks.networks import PAPER, load_populations, parse_options
from benchmarks.tables import print_table

NETWORKS = (PAPER, "twitch-fr", "deezer", "lastfm", "retweets", "facebook-pages")
CODES = ("disconnected_chains", "intervals withheld", "size_too_low")


def simulate_chains(population, seed):
    """Return the design of a crawl of 2, 4 or 8 chains. Odd seeds share one start."""
    generator, ties, lists = np.random.default_rng([seed, 5]), population.ties, {}
    starts = generator.integers(len(population), size=generator.choice([2, 4, 8]))
    chains = [
        Chain(Step(index, 0, int(starts[0] if seed % 2 else start)), seed=seed)
        for index, start in enumerate(starts)
    ]
    steps = []
    while len(lists) < ACCOUNTS:
        for chain in chains:
            steps.append(chain.last)
            node = chain.last.account
            lists[node] = ties.indices[ties.indptr[node] : ties.indptr[node + 1]]
            chain.take_step(int(chain.propose_entry(lists[node])))
    return RandomWalkDesign(build_walk(sorted(steps), lists, len(population), confirmed=True))


def diagnose_crawl(population, design):
    """Return the error or warning codes. Mixing is assessed on the true groups."""
    membership = np.eye(len(population.groups))[:, population.codes]
    try:
        diagnostics = design.diagnose(np.ones(len(population), dtype=bool), membership)
    except NotEnoughDataError as error:
        return {error.code}
    codes = {warning.code for warning in design.estimate_population_size()[1]}
    return codes if diagnostics.supports_intervals else {*codes, "intervals withheld"}


if __name__ == "__main__":
    options = parse_options(__doc__, runs=200)
    rows = []
    for name in (name for name in NETWORKS if options.only in name):
        population, seeds = load_populations(name)[0], range(options.seed, options.seed + options.runs)
        runs = [diagnose_crawl(population, simulate_chains(population, seed)) for seed in seeds]
        rows.append([name, *(f"{np.mean([code in run for run in runs]):.1%}" for code in CODES)])
    print_table(["Network", *CODES], rows)
