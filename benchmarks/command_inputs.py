"""The input files of the command benchmark: networks with long bios, and recruitment tables."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import triu

from adjustedwalk.cli.commands.demo_study import write_network
from adjustedwalk.crawler.io.writers import write_table
from adjustedwalk.estimation.graphs.network import Network
from adjustedwalk.estimation.graphs.synthetic import generate_network
from adjustedwalk.estimation.simulation.recruitment import simulate_recruitment

NAMES_PER_BIO = 4
ACTIVITY_SIGMA = 1.1
"""The log-normal spread of degrees. A walk visits lists that are exp(sigma**2) times the mean length."""


def write_network_inputs(directory, account_count, added_degree, seed):
    """Write edges.csv and nodes.csv: a generated network whose mean degree is raised by `added_degree`."""
    network, rng = generate_network(account_count, seed=seed), np.random.default_rng(seed)
    if added_degree:
        activity = rng.lognormal(0, ACTIVITY_SIGMA, account_count)
        added = rng.choice(account_count, (account_count * added_degree // 2, 2), p=activity / activity.sum())
        ties = np.vstack([np.column_stack(triu(network.follows).nonzero()), added])
        network = Network.from_ties(ties, profiles=network.profiles, hidden=network.hidden)
    write_network(replace(network, profiles=extend_bios(network.profiles, rng)), directory)


def write_recruitment_input(directory, respondent_count, seed):
    """Write respondents.csv: a respondent-driven sample of a tenth of a generated network."""
    network = generate_network(10 * respondent_count, seed=seed)
    degrees = np.diff(network.follows.indptr)
    nodes, recruiters = simulate_recruitment(
        network.follows, respondent_count, np.random.default_rng(seed), seed_weights=degrees * 1.0
    )
    ids = network.ids[nodes]
    table = pd.concat([network.profiles[["posts", "client"]], network.hidden], axis="columns").take(nodes)
    recruiter_ids = ids.array.take(recruiters, allow_fill=True)
    write_table(
        table.assign(id=ids, recruiter=recruiter_ids, degree=degrees[nodes]), directory / "respondents.csv"
    )


def extend_bios(profiles, rng):
    """Append real page names, in many scripts, to each bio. Without ADJUSTEDWALK_DATA, change nothing."""
    if "ADJUSTEDWALK_DATA" not in os.environ:
        return profiles
    names = pd.read_csv(Path(os.environ["ADJUSTEDWALK_DATA"], "facebook-pages", "nodes.csv"))["name"].dropna()
    bios = profiles["text"]
    for _ in range(NAMES_PER_BIO):
        bios = bios + " | " + names.sample(len(profiles), replace=True, random_state=rng, ignore_index=True)
    return profiles.assign(text=bios)
