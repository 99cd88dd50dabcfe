"""Homophily of a 3% minority from 400 labels: one draw, adaptive rounds, and rounds with a codebook."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from adjustedwalk.estimation.classification.embeddings import Embeddings
from adjustedwalk.estimation.classification.kernel_logistic import KernelLogisticScorer
from adjustedwalk.estimation.classification.scoring import create_feature_block, find_partners
from adjustedwalk.estimation.graphs.network import Network
from adjustedwalk.estimation.graphs.synthetic import MINORITY, generate_network
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.simulation.adaptive_rounds import simulate_rounds
from adjustedwalk.estimation.simulation.population import SimulatedPopulation
from adjustedwalk.estimation.simulation.runner import summarize_runs
from adjustedwalk.estimation.simulation.scenario import Scenario
from benchmarks.accuracy import select_group_rows
from benchmarks.adaptive_labels import TextCensus
from benchmarks.networks import PAPER_ERROR, load_network, parse_options, run_cached_trials
from benchmarks.tables import print_table
from benchmarks.text_tasks import embed_texts

MEANINGS = ["journalist: works as a reporter or editor for a news outlet", "other: anyone else"]
ONE_DRAW = Scenario(accounts=2000, labels=400, methods=("design",))


@cache
def load_population():
    """Return the population, and the embeddings of its profiles."""
    network = generate_network(minority=0.03)
    population, accounts = SimulatedPopulation(network), np.arange(len(network.ids))
    texts, rows = np.unique(network.profiles["text"].to_numpy(dtype=str), return_inverse=True)
    embeddings = Embeddings(accounts, embed_texts(texts.tolist())[rows], embed_texts(MEANINGS))
    return population, embeddings


def load_held_out_population():
    """Return lastfm without most members of one group, which leaves 3%. No default was tuned on it."""
    network = load_network("lastfm")
    is_member = (network.hidden["group"] == "c0").to_numpy()
    kept = np.flatnonzero(~is_member | (np.random.default_rng(0).random(len(is_member)) < 0.23))
    hidden = pd.DataFrame({"group": np.where(is_member[kept], MINORITY, "other")})
    ties = np.column_stack(network.follows[kept][:, kept].nonzero())
    return SimulatedPopulation(Network.from_ties(ties, profiles=hidden[[]], hidden=hidden))


@cache
def compute_features():
    population, embeddings = load_population()
    design, accounts = TextCensus(len(population)), embeddings.accounts
    return create_feature_block(population.profiles, design, accounts, embeddings=embeddings)(accounts)


@dataclass(frozen=True)
class CodebookRounds:
    def __call__(self, population, seed):
        crawl = population.crawl(seed=seed, accounts=ONE_DRAW.accounts)
        features = compute_features().take(crawl.known)

        def compute_scores(labels):
            labelled = np.flatnonzero(labels.codes >= 0)
            scorer = KernelLogisticScorer(2)
            scorer.fit(features.take(labelled), labels.codes[labelled], find_partners(labels, labelled))
            scores = scorer.predict_proba(features)
            scores[labelled] = scorer.held_out
            return scores

        answers = population.codes[crawl.known]
        labels, scores = simulate_rounds(
            crawl.design, population.groups, answers, compute_scores, count=ONE_DRAW.labels, seed=seed
        )
        return estimate_groups(crawl.design, labels, scores)


if __name__ == "__main__":
    options, rows = parse_options(__doc__, runs=1000), []
    trials = {"one draw": ONE_DRAW, "rounds": replace(ONE_DRAW, adaptive=True), "codebook": CodebookRounds()}
    trials["held-out network"] = replace(ONE_DRAW, adaptive=True, error=PAPER_ERROR)
    for title, trial in trials.items():
        if options.only in title:
            population = load_held_out_population() if "held-out" in title else load_population()[0]
            table = run_cached_trials(f"rare, {title}", trial, [population].copy, options.runs, options)
            rows += [
                [
                    title,
                    row.quantity,
                    f"{row.intervals:.1%}",
                    f"{row.coverage:.1%}",
                    f"{row.bias:+.4f}",
                    f"{row.rmse:.4f}",
                    f"{row.width:.3f}",
                ]
                for row in summarize_runs(select_group_rows(table, MINORITY), options.runs).itertuples()
            ]
    print_table(["Labels", "Quantity", "Has an interval", "Coverage", "Bias", "RMSE", "Width"], rows)
