"""Networks that no default was tuned on."""

import email
import re
import subprocess

import numpy as np
import pandas as pd

from adjustedwalk.crawler.io.networks import read_network
from adjustedwalk.estimation.graphs.network import Network

DEBIAN, COMMUNITIES, OPPOSITES = "Debian packages", "200 communities", "opposites attract"
SECTIONS = ("libs", "python")


def load_debian_packages():
    """The packages that apt knows, tied to those that they depend on. A description serves as the bio."""
    index = subprocess.run(["apt-cache", "dumpavail"], capture_output=True, text=True, check=True).stdout
    packages = {each["Package"]: each for each in map(email.message_from_string, index.strip().split("\n\n"))}
    ties = [
        (name, dependency)
        for name, package in packages.items()
        for dependency in re.findall(r"(?:^|,)\s*([^\s,:]+)", package["Depends"] or "")
        if dependency in packages
    ]
    nodes = [
        (name, package["Description"], package["Section"] if package["Section"] in SECTIONS else "other")
        for name, package in packages.items()
    ]
    return read_network(
        pd.DataFrame(ties, columns=["source", "target"]),
        pd.DataFrame(nodes, columns=["id", "text", "group"]),
        hide=["group"],
    )


def generate_communities():
    """100,000 accounts with 85% of their ties inside a community, each of which leans to some of 3 groups."""
    generator = np.random.default_rng(0)
    community = generator.choice(200, 100_000, p=generator.dirichlet(np.full(200, 2)))
    group_probabilities = generator.dirichlet([1.2, 0.6, 0.2], 200)
    group = (generator.random((len(community), 1)) > group_probabilities.cumsum(axis=1)[community, :2]).sum(
        axis=1
    )
    ends = _sample_edge_stubs(generator, 2 + generator.pareto(2, len(community)) * 12)
    kind = np.where(generator.random(len(ends)) < 0.85, community[ends], -1)
    return _build_network(
        ends[np.argsort(kind, kind="stable")], np.array(["large", "middle", "small"])[group]
    )


def generate_disassortative():
    """50,000 accounts with some 40 ties each, mostly to the other group. The minority has more ties."""
    generator = np.random.default_rng(0)
    minority = generator.random(50_000) < 0.3
    ends = _sample_edge_stubs(generator, generator.lognormal(3.4 + 0.5 * minority, 1))
    ties = ends.reshape(-1, 2)
    kept = (minority[ties[:, 0]] != minority[ties[:, 1]]) | (generator.random(len(ties)) < 0.4)
    return _build_network(ties[kept].ravel(), np.where(minority, "minority", "majority"))


def _sample_edge_stubs(generator, degrees):
    ends = generator.permutation(np.arange(len(degrees)).repeat(np.ceil(degrees).astype(int)))
    return ends[: len(ends) // 2 * 2]


def _build_network(ends, groups):
    hidden = pd.DataFrame({"group": groups})
    return Network.from_ties(ends.reshape(-1, 2), profiles=hidden[[]], hidden=hidden)


HELD_OUT = {
    DEBIAN: load_debian_packages,
    COMMUNITIES: generate_communities,
    OPPOSITES: generate_disassortative,
}
