"""The uniform design against the walk, both measured against the truth of a whole generated platform.

Both use the product's label draw, calibration and estimator, with a keyword as the only classifier.
"""

import argparse
import tempfile
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from joblib import Memory, Parallel, delayed

from adjustedwalk.crawler import Study
from adjustedwalk.crawler.mock import serving
from adjustedwalk.crawler.mock.frame import SPAM, UPDATE, MockFrame, mark_group
from adjustedwalk.crawler.storage.snapshot import Snapshot
from adjustedwalk.estimation.errors import NotEnoughDataError
from adjustedwalk.estimation.groups.estimate import estimate_groups
from adjustedwalk.estimation.labels.labels import UNLABELLED, Labels
from adjustedwalk.estimation.labels.sampling import draw_labels
from adjustedwalk.estimation.simulation.weighted_counts import WeightedSample, count_groups

from .generated_platform import BOGUS, EMPTY, GROUP_SHARES, generate_platform
from .simulated_bluesky import SimulatedBluesky, load_platform
from .tables import print_table

GROUPS = ("others", "members")
ROUND_SIZES = (70, 110, 220)
"""Each draw of labels uses the earlier ones' answers."""
KEYWORD_SCORES = (0.05, 0.5)
"""A member's score without and with the keyword: a guess, which the labels calibrate."""
WALK, UNIFORM = "Walk, 20,000 requests", "Uniform, 4,000 requests"
UNIFORM_SHARE = "Uniform, 2,000 requests, target share"
DESIGNS = {
    UNIFORM: (4000, "all", ("common", "rare")),
    WALK: (20_000, "all", ("common",)),
    UNIFORM_SHARE: (2000, "share", ("common",)),
}
"""The requests, the target of the crawl and of the labels, and the groups to estimate."""
HEADLINE = ("share", "tie_share", "homophily", "visibility")
QUANTITIES = {
    **{name: (name, "members") for name in (*HEADLINE, "ingroup_share", "follows_given", "follows_received")},
    **{name: (name, "members", "members") for name in ("tie_share", "follow_share")},
    "group size": ("size", "members"),
    "size": ("size",),
    "mean_degree": ("mean_degree",),
}


class Summary(NamedTuple):
    bias: float
    mse: float
    mse_relative_error: float
    coverage: float
    interval_count: int


def compute_truth(platform, group):
    """Return the value of each of QUANTITIES."""
    member = platform.network.hidden[group].to_numpy()
    size, ties = len(member), np.column_stack(platform.lists["mutual"].nonzero())
    census = WeightedSample(np.arange(size), np.ones(size), platform.counts["followers"], ties)
    truth = {
        each.quantity: each.value
        for each in count_groups(census, member.astype(np.int8), 2).to_estimates(GROUPS, "truth")
        if each.group == "members"
    }
    follows = platform.lists["following"]
    return truth | {
        "follow_share": follows[member][:, member].nnz / follows.nnz,
        "follows_given": platform.counts["following"] @ member / follows.nnz,
        "follows_received": platform.counts["followers"] @ member / follows.nnz,
        "group size": member.sum(),
        "size": size,
        "mean_degree": len(ties) / size,
    }


def label_crawl(platform, crawl, group, seed, target="all"):
    """Return the labels of every round, the scores, and the follower counts of the sampled accounts."""
    score = np.take(KEYWORD_SCORES, platform.network.profiles[group].to_numpy()[crawl.known])
    scores, rank = np.column_stack([1 - score, score]), np.full(len(score), np.nan)
    rank[crawl.design.sampled_nodes] = platform.counts["followers"][crawl.known[crawl.design.sampled_nodes]]
    labels = Labels(GROUPS, np.full(len(rank), UNLABELLED))
    settings = {"planned_count": sum(ROUND_SIZES), "scores": scores, "rank": rank, "target": target}
    for count in ROUND_SIZES:
        draw = draw_labels(crawl.design, count, earlier=labels, seed=seed, **settings)
        labels.codes[draw.queue] = platform.network.hidden[group].to_numpy()[crawl.known[draw.queue]]
        labels = replace(labels, draws=(*labels.draws, draw))
    return labels, scores, rank


def run_study(platform, crawl, group, seed, target="all"):
    """Return the value, limits and standard error of each of QUANTITIES, with NaN where there is none."""
    labels, scores, rank = label_crawl(platform, crawl, group, seed, target)
    rows = np.full((len(QUANTITIES), 4), np.nan)
    with suppress(NotEnoughDataError):
        estimates = estimate_groups(crawl.design, labels, scores, rank=rank, size=True)
        for index, key in enumerate(QUANTITIES.values()):
            with suppress(KeyError):
                each = estimates.get(*key)
                rows[index] = np.array([each.value, each.low, each.high, each.se], dtype=float)
    return rows


def check_against_mock_crawl(requests=600):
    """Assert that a real crawl of the mock reads as many windows and lists as the simulation."""
    generated = generate_platform(20_000)
    network = replace(generated.network, profiles=generated.network.profiles.astype("str"))
    records = np.array(MockFrame(mark_group(network), seed=0).list_records(0, 10**9, updates=True))
    directory = np.full(records[-1, 0] - records[0, 0] + 1, EMPTY)
    directory[records[:, 0] - records[0, 0]] = np.select(
        [records[:, 1] == SPAM, records[:, 1] == UPDATE], [BOGUS, EMPTY], records[:, 1]
    )
    with (
        serving(network, "bluesky") as url,
        tempfile.TemporaryDirectory() as output_directory,
        Study(Path(output_directory, "study.db")) as study,
    ):
        study.crawl("bluesky", api_url=url, frame_url=url, requests=requests, rate=10_000)
        real = Snapshot(study.store).design
    platform = SimulatedBluesky(replace(generated, directory=directory))
    simulated = platform.crawl_uniform(requests, 0, width=real.sample.windows.width).design
    counts = [(each.sample.window_count, len(each.tie_lists.owner)) for each in (real, simulated)]
    print(f"Windows and lists for {requests} requests: {counts[0]} from the mock, {counts[1]} simulated.\n")
    assert counts[0] == counts[1]


def compute_truths(size, seed):
    return {group: compute_truth(load_platform(size, seed), group) for group in GROUP_SHARES}


def run_trial(design, size, platform_seed, seed):
    """Return by group the rows of `run_study`. The groups share one crawl."""
    platform, (requests, target, groups) = load_platform(size, platform_seed), DESIGNS[design]
    crawl = (
        platform.crawl_walk(requests, seed)
        if design == WALK
        else platform.crawl_uniform(requests, seed, target)
    )
    return {group: run_study(platform, crawl, group, seed, target) for group in groups}


def summarize_runs(runs, truth):
    """Return a `Summary` for each quantity that at least two runs estimated."""
    summaries = {}
    for name, (value, low, high, _) in zip(QUANTITIES, np.transpose(runs, (1, 2, 0)), strict=True):
        errors, interval_count = value[~np.isnan(value)] - truth[name], np.count_nonzero(~np.isnan(low))
        if len(errors) > 1:
            mse = np.mean(errors**2)
            summaries[name] = Summary(
                bias=errors.mean(),
                mse=mse,
                mse_relative_error=np.std(errors**2) / np.sqrt(len(errors)) / mse,
                coverage=((low <= truth[name]) & (truth[name] <= high)).sum() / max(interval_count, 1),
                interval_count=interval_count,
            )
    return summaries


def print_results(runs, truths):
    summaries = {key: summarize_runs(each, truths[key[1]]) for key, each in runs.items()}
    for (design, group), by_quantity in summaries.items():
        print(f"{design}; the {group} group; {len(runs[design, group]):,} runs\n")
        rows = [
            (
                quantity,
                f"{truths[group][quantity]:.4g}",
                f"{each.bias:+.2g}",
                f"{each.mse**0.5:.3g}",
                f"{each.coverage:.1%}",
                each.interval_count,
            )
            for quantity, each in by_quantity.items()
        ]
        print_table(("Quantity", "Truth", "Bias", "RMSE", "Coverage", "Intervals"), rows)
    rows = []
    for design, quantities in ((UNIFORM, HEADLINE), (UNIFORM_SHARE, ["share"])):
        pairs = [(summaries[WALK, "common"][each], summaries[design, "common"][each]) for each in quantities]
        ratios = [walk.mse / ours.mse for walk, ours in pairs]
        errors = [np.hypot(walk.mse_relative_error, ours.mse_relative_error) for walk, ours in pairs]
        cells = list(zip(quantities, ratios, errors, strict=True))
        if len(cells) > 1:
            cells.append(("geometric mean", geometric_mean(ratios), np.linalg.norm(errors) / len(errors)))
        rows += [(design, quantity, f"{ratio:.2f} ±{error:.0%}") for quantity, ratio, error in cells]
    print_table(("Design", "Quantity", "The walk's MSE over this design's"), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="of the uniform sample with 4,000 requests")
    parser.add_argument("--other-runs", type=int, default=1000, help="of each other design")
    parser.add_argument("--size", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1, help="of the platform; 0 was used to set constants")
    parser.add_argument("--jobs", type=int, default=1, help="each needs about 2 GB")
    parser.add_argument("--keep", type=Path, help="a directory that stores each run, to resume or extend")
    arguments = parser.parse_args()
    check_against_mock_crawl()
    memory = Memory(arguments.keep, verbose=0)
    trials = [
        (design, arguments.size, arguments.seed, seed)
        for design in DESIGNS
        for seed in range(arguments.runs if design == UNIFORM else arguments.other_runs)
    ]
    # Interleaved, so that an interrupted run has results for every design.
    trials.sort(
        key=lambda trial: trial[-1] / (arguments.runs if trial[0] == UNIFORM else arguments.other_runs)
    )
    run_cached_trial = memory.cache(run_trial)
    runs = defaultdict(list)
    results = Parallel(arguments.jobs)(delayed(run_cached_trial)(*each) for each in trials)
    for (design, *_), by_group in zip(trials, results, strict=True):
        for group, rows in by_group.items():
            runs[design, group].append(rows)
    print_results(runs, memory.cache(compute_truths)(arguments.size, arguments.seed))


if __name__ == "__main__":
    main()
