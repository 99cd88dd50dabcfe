"""Error and coverage of a share from 400 labels on real texts: adaptive rounds beside three alternatives."""

from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
lazy from ppi_py import ppi_mean_pointestimate

from adjustedwalk.estimation.classification.embeddings import Embeddings
from adjustedwalk.estimation.classification.features import TokenizedProfiles
from adjustedwalk.estimation.classification.kernel_logistic import KernelLogisticScorer
from adjustedwalk.estimation.classification.scoring import create_feature_block, score_accounts
from adjustedwalk.estimation.designs.base import SamplingDesign
from adjustedwalk.estimation.groups.planning import estimate_shares
from adjustedwalk.estimation.inference.weights import SHARED, UnitWeights
from adjustedwalk.estimation.labels.labels import UNLABELLED, Labels
from adjustedwalk.estimation.labels.sampling import draw_labels
from adjustedwalk.estimation.simulation.adaptive_rounds import simulate_rounds
from adjustedwalk.estimation.simulation.runner import run_batches, split_runs
from benchmarks.networks import parse_options
from benchmarks.tables import print_table
from benchmarks.text_tasks import HELD_OUT_TASKS, TASKS, TUNING_TASKS, load_task

LABEL_COUNT = 400
MAX_LABEL_COUNT = 2_000
GROUPS = ("member", "other")
PPI_INVERSE_PENALTIES = (3, 30)
MAX_RUNS, BATCH_SIZE = 100_000, 100
HARD_CASES = [
    ("a 2% group", "admin", {}),
    ("meanings exchanged", "government", {"codebook": "reversed"}),
    ("random scores", "government", {"guesses": True}),
    ("stopping at a margin of 0.025", "government", {"margin": 0.025}),
]
RARE_CASES = [
    ("meanings exchanged", "admin", {"codebook": "reversed"}),
    ("random scores", "admin", {"guesses": True}),
    ("stopping at a margin of 0.015", "admin", {"margin": 0.015}),
]


@dataclass(frozen=True, eq=False)
class TextCensus(SamplingDesign):
    """Every text is known and has no ties, so all error comes from the labels."""

    text_count: int
    is_census = True
    error_factors = np.ones(2)

    @cached_property
    def degrees(self):
        return np.ones(self.text_count)

    @cached_property
    def node_weights(self):
        return create_exact_weights(np.arange(self.text_count)[None])

    @cached_property
    def edge_weights(self):
        return create_exact_weights(np.empty((2, 0), dtype=np.int64))

    @cached_property
    def sampled_nodes(self):
        return np.arange(self.text_count)

    @property
    def frame_nodes(self):
        return self.sampled_nodes

    def compute_replicate_weights(self, nodes):
        raise NotImplementedError


def create_exact_weights(units):
    count = units.shape[1]
    return UnitWeights(
        units=units,
        weight=np.ones(count),
        replicate=np.full(count, SHARED),
        exclusive_weight=np.zeros(count),
        compute_errors=lambda _: np.zeros(2),
    )


@cache
def load_case(name, codebook):
    """Return the task, its design and its features. `codebook` is "right" or "reversed"."""
    task = load_task(name)
    design, accounts = TextCensus(len(task.codes)), np.arange(len(task.codes))
    meanings = task.meaning_embeddings[:: -1 if codebook == "reversed" else 1]
    embeddings = Embeddings(accounts, task.embeddings, meanings)
    return (
        task,
        design,
        create_feature_block(task.profiles, design, accounts, embeddings=embeddings)(accounts),
    )


@cache
def load_tokens(name):
    task = load_task(name)
    return task, TextCensus(len(task.codes)), TokenizedProfiles.from_profiles(task.profiles)


def fit_scores(scorer, features, labels):
    labelled = np.flatnonzero(labels.codes >= 0)
    scores = scorer.fit(features.take(labelled), labels.codes[labelled]).predict_proba(features)
    scores[labelled] = scorer.held_out
    return scores


def summarize_share(design, labels, scores):
    share = estimate_shares(design, labels, scores)[0]
    label_count = np.count_nonzero(labels.codes >= 0)
    return {"value": share.value or 0, "low": share.low, "high": share.high, "labels": label_count}


def run_adaptive(name, seed, codebook="right", guesses=False, margin=None):
    task, design, features = load_case(name, codebook)
    random_scores = softmax(np.random.default_rng([seed, 1]).normal(0, 3, (len(task.codes), 2)), axis=1)
    labels, scores = simulate_rounds(
        design,
        GROUPS,
        task.codes,
        lambda labels: random_scores if guesses else fit_scores(KernelLogisticScorer(2), features, labels),
        count=MAX_LABEL_COUNT if margin else LABEL_COUNT,
        margin=margin,
        seed=seed,
    )
    return summarize_share(design, labels, scores)


def run_released(name, seed):
    """The token classifier, which gives the scores of version 0.1.0, with one draw."""
    task, design, tokens = load_tokens(name)
    draw, codes = draw_labels(design, LABEL_COUNT, seed=seed), np.full(len(task.codes), UNLABELLED)
    codes[draw.queue] = task.codes[draw.queue]
    labels = Labels(GROUPS, codes, (draw,))
    has_member = (codes == 0).any()
    return summarize_share(design, labels, score_accounts(tokens, labels, design) if has_member else None)


def run_ppi(name, seed, inverse_penalty):
    """ppi-python's power-tuned mean, with a cross-fitted logistic regression on the same embeddings."""
    task = load_tokens(name)[0]
    labelled = np.random.default_rng(seed).choice(len(task.codes), LABEL_COUNT, replace=False)
    inputs, outcome = task.embeddings[labelled], 1.0 * (task.codes[labelled] == 0)
    if outcome.sum() < 2:
        return {"value": outcome.mean()}
    held_out, predicted = np.zeros(LABEL_COUNT), np.zeros(len(task.codes))
    order = np.argsort(outcome, kind="stable")
    for fold in range(5):
        test, train = order[fold::5], np.delete(order, slice(fold, None, 5))
        model = LogisticRegression(alpha=1 / inverse_penalty, tol=1e-3).fit(inputs[train], outcome[train])
        probabilities = model.predict_proba(task.embeddings)[:, 1]
        held_out[test], predicted = probabilities[labelled[test]], predicted + probabilities / 5
    return {
        "value": float(np.ravel(ppi_mean_pointestimate(outcome, held_out, np.delete(predicted, labelled)))[0])
    }


def repeat_runs(function, name, run_count, options, **arguments):
    """Return a row for each run, with its error and whether its interval covers the true share."""
    # Each task has its own seeds, so that the tasks' Monte Carlo errors are independent.
    first_seed = (options.seed * len(TASKS) + list(TASKS).index(name)) * MAX_RUNS

    def run_batch(seeds):
        return [function(name, seed, **arguments) for seed in seeds]

    rows, title = (
        [],
        "-".join([function.__name__, name, *(f"{key}={value}" for key, value in arguments.items())]),
    )
    for seeds in split_runs(range(first_seed, first_seed + run_count), BATCH_SIZE):
        path = options.keep and options.keep / f"{title}-{seeds.start}-{seeds.stop}.pickle"
        is_saved = path and path.exists()
        rows += (
            batch := pd.read_pickle(path)
            if is_saved
            else run_batches([(run_batch, each) for each in split_runs(seeds, 25)], options.jobs, None)
        )
        if path and not is_saved:
            path.parent.mkdir(parents=True, exist_ok=True)
            pd.to_pickle(batch, path)
    truth = np.mean(load_task(name).codes == 0)
    table = pd.DataFrame(rows).reindex(columns=["value", "low", "high", "labels"]).astype(float)
    return table.assign(
        error=table["value"] - truth, covered=(table["low"] <= truth) & (truth <= table["high"])
    )


def compute_mse(table):
    return (table["error"] ** 2).mean()


def format_validity(table):
    return [f"{table['covered'].mean():.1%}", f"{table['error'].mean() / compute_mse(table) ** 0.5:+.2f}"]


def print_comparison(options):
    rows, ratios, tables = [], {}, []
    for name in TASKS:
        codes = load_task(name).codes
        share = np.mean(codes == 0)
        tables.append(ours := repeat_runs(run_adaptive, name, options.runs, options))
        rival_errors = [
            compute_mse(repeat_runs(run_released, name, options.runs, options)),
            share * (1 - share) / LABEL_COUNT * (len(codes) - LABEL_COUNT) / (len(codes) - 1),
            min(
                compute_mse(repeat_runs(run_ppi, name, options.ppi_runs, options, inverse_penalty=each))
                for each in PPI_INVERSE_PENALTIES
            ),
        ]
        ratios[name] = np.array(rival_errors) / compute_mse(ours)
        rmse = f"{compute_mse(ours) ** 0.5:.4f}"
        rows.append(
            [name, f"{share:.1%}", rmse, *(f"{each:.2f}" for each in ratios[name]), *format_validity(ours)]
        )
    for title, names in (("Tuning", TUNING_TASKS), ("Held out", HELD_OUT_TASKS), ("All", TASKS)):
        means = np.exp(np.log([ratios[name] for name in names]).mean(axis=0))
        selected = [table for name, table in zip(TASKS, tables, strict=True) if name in names]
        pooled = pd.concat(
            [table.assign(error=table["error"] / compute_mse(table) ** 0.5) for table in selected]
        )
        rows.append([title, "", "", *(f"**{each:.2f}**" for each in means), *format_validity(pooled)])
    print(
        f"Each alternative's MSE over ours, in {options.runs:,} runs ({options.ppi_runs:,} of ppi-python).\n"
    )
    header = [
        "Task",
        "Share",
        "Our RMSE",
        "Version 0.1.0",
        "Labels alone",
        "ppi-python",
        "Coverage",
        "Bias / RMSE",
    ]
    print_table(header, rows)


def print_cases(cases, options):
    rows = []
    for title, name, arguments in cases:
        table = repeat_runs(run_adaptive, name, options.runs, options, **arguments)
        rmse, label_count = f"{compute_mse(table) ** 0.5:.4f}", f"{table['labels'].mean():.0f}"
        rows.append([f"{name}, {title}", label_count, rmse, *format_validity(table)])
    print_table(["Case", "Labels", "RMSE", "Coverage", "Bias / RMSE"], rows)


if __name__ == "__main__":
    arguments = parse_options(__doc__, runs=1000, ppi_runs={"type": int, "default": 1000})
    sections = {
        "comparison": print_comparison,
        "hard cases": partial(print_cases, HARD_CASES),
        "rare cases": partial(print_cases, RARE_CASES),
    }
    for section, print_section in sections.items():
        if arguments.only in section:
            print_section(arguments)
