"""The embedding scorer's efficiency: an ablation on the held-out text tasks, or a comparison of models.

Efficiency is the variance of a share from a uniform label over that from a label drawn by the scores'
uncertainty and corrected by them. It is computed over all unlabelled texts, so no estimate is simulated.
"""

import argparse
from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy.stats import gmean

from adjustedwalk.estimation.classification import embeddings, kernel_logistic
from adjustedwalk.estimation.classification.embeddings import EmbeddingEncoder, Embeddings
from adjustedwalk.estimation.classification.features import (
    ProfileEncoder,
    TokenizedProfiles,
    concatenate_features,
)
from adjustedwalk.estimation.classification.kernel_logistic import KernelLogisticScorer
from adjustedwalk.estimation.classification.scoring import TOPIC_WEIGHT
from benchmarks.tables import print_header, print_row
from benchmarks.text_tasks import CORPUS_SIZE, HELD_OUT_TASKS, MODEL_NAME, TASKS, load_task

ROUND_SIZE, ROUND_COUNT = 100, 3
UNIFORM_FRACTION = 0.15


def encode_task(task, embedded_fraction=1.0, is_misleading=False):
    tokens, accounts = TokenizedProfiles.from_profiles(task.profiles), np.arange(len(task.codes))
    features = ProfileEncoder(tokens, tokens).encode(tokens)
    if not embedded_fraction:
        return features
    features.dense[:] *= TOPIC_WEIGHT
    embedded = accounts[: round(embedded_fraction * len(accounts))]
    meanings = task.meaning_embeddings[:: -1 if is_misleading else 1]
    encoder = EmbeddingEncoder(
        Embeddings(embedded, task.embeddings[embedded], meanings), len(accounts), tokens.take
    )
    return concatenate_features([features, encoder.encode(accounts, tokens)])


def compute_efficiency(features, codes, seed):
    """Return the geometric mean of the efficiency after each round of adaptive labels."""
    rng, is_labelled, efficiencies = np.random.default_rng(seed), np.zeros(len(codes), bool), []
    for _ in range(ROUND_COUNT + 1):
        labelled, rest = np.flatnonzero(is_labelled), np.flatnonzero(~is_labelled)
        scorer = KernelLogisticScorer(2).fit(features.take(labelled), codes[labelled])
        scores = scorer.predict_proba(features)[rest, 1]
        deviation, residual = np.sqrt(scores * (1 - scores)), codes[rest] - scores
        rate = (1 - UNIFORM_FRACTION) * deviation / deviation.mean() + UNIFORM_FRACTION
        efficiencies.append(codes[rest].var() / (np.mean(residual**2 / rate) - residual.mean() ** 2))
        is_labelled[rng.choice(rest, ROUND_SIZE, replace=False, p=rate / rate.sum())] = True
    return gmean(efficiencies[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--texts", type=int, default=CORPUS_SIZE, help="the texts of each task")
    parser.add_argument("--models", nargs="+", help="compare these models on all tasks")
    options = parser.parse_args()
    task_names = list(TASKS if options.models else HELD_OUT_TASKS)

    def report_case(title, context=None, model_name=MODEL_NAME, **settings):
        efficiencies = []
        with context or nullcontext():
            for task in (load_task(name, model_name, options.texts) for name in task_names):
                compute = partial(compute_efficiency, encode_task(task, **settings), task.codes)
                efficiencies.append(gmean(list(map(compute, range(options.runs)))))
        print_row(title, *(f"{value:.2f}" for value in [*efficiencies, gmean(efficiencies)]))

    print_header("Case", *task_names, "Geometric mean")
    if options.models:
        for model_name in options.models:
            report_case(model_name, model_name=model_name)
        return
    report_case("Default")
    report_case("Tokens alone", embedded_fraction=0)
    report_case("Half of the texts embedded", embedded_fraction=0.5)
    report_case("A tenth of the texts embedded", embedded_fraction=0.1)
    report_case("Meanings swapped", is_misleading=True)
    report_case("No codebook", patch.multiple(embeddings, EVIDENCE_SLOPE=0, EVIDENCE_WEIGHT=1e-6))
    report_case("No neighbours", patch.object(embeddings, "NEIGHBOUR_COUNT", 1))
    for factor in (0.5, 2):
        names = ("SPARSE_VARIANCE", "DENSE_VARIANCE", "INTERCEPT_VARIANCE")
        variances = {name: factor * getattr(kernel_logistic, name) for name in names}
        report_case(f"Prior variances times {factor}", patch.multiple(kernel_logistic, **variances))


if __name__ == "__main__":
    main()
