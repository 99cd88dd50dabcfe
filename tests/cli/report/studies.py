"""Test studies: a typical one, and one with every edge case of a page's layout and escaping."""

from dataclasses import replace

import numpy as np
import pandas as pd

from adjustedwalk.crawler import Account, Listing, Study, generate_network
from adjustedwalk.crawler.sources.memory import MemorySource
from tests.labelling import label_from_truth

NETWORK = generate_network(4000, seed=4)
GROUP_BY_ID = NETWORK.hidden["group"].set_axis(NETWORK.ids)

MARKUP = '</text></svg><script>document.title="x"</script><img src=x onerror=alert(1)> {{ 7*7 }}'
FORMULA = r"$\frac{a$ & 50% _x"
ABSENT = "nobody at all"
LONG = "People who write about regional politics for newspapers, radio and television stations in the "
EDGE_CASE_GROUPS = [
    MARKUP,
    FORMULA,
    "صحفيون مستقلون",
    "עיתונאים (2)",
    "新闻工作者和独立媒体的编辑人员以及自由撰稿人",
    LONG + "north",
    LONG + "south",
    "W" * 100,
    "_hidden",
    "007",
    "Everyone",
    ABSENT,
]


class _PartlyPrivateSource(MemorySource):
    async def fetch(self, account_id):
        if int(account_id) % 19 == 7:
            return Listing(Account(account_id, closed="private"))
        return await super().fetch(account_id)


def create_typical_study(path):
    with Study(path) as study:
        study.crawl(NETWORK, accounts=1200, seed=31)
        label_from_truth(study, NETWORK, 400, seed=17)
    return path


def create_edge_case_study(path):
    """Create twelve groups, one of them absent, with "cannot tell", private accounts and three chains."""
    generator = np.random.default_rng(0)
    answers = np.array([*EDGE_CASE_GROUPS[:-1], "cannot tell"], dtype=object)
    code = generator.integers(len(answers), size=len(NETWORK.ids))
    hint = np.where(generator.random(len(code)) < 0.7, code, generator.permutation(code))
    network = replace(NETWORK, profiles=NETWORK.profiles.assign(text=[f"topic{each}" for each in hint]))
    with Study(path) as study:
        study.crawl(_PartlyPrivateSource(network), start=NETWORK.ids[0], steps=1200, chains=3)
        label_from_truth(
            study, NETWORK, 240, answers=pd.Series(answers[code], NETWORK.ids), groups=EDGE_CASE_GROUPS
        )
    return path


def generate_scores(ids):
    """Return scores that are correct for about four accounts in five."""
    right = np.random.default_rng(1).random(len(ids)) < 0.8
    journalist = np.where((GROUP_BY_ID[ids] == "journalist") == right, 0.9, 0.1)
    return pd.DataFrame({"id": ids, "journalist": journalist, "other": 1 - journalist})


def generate_survey(size=600):
    """Responses that follow the neighbours' covariate, in wards of which one has a single resident."""
    network = generate_network(size, seed=1)
    generator = np.random.default_rng(2)
    ties, x = network.follows.astype(float), generator.normal(size=size)
    y = 50 + 2 * x + 6 * (ties @ x) / ties.sum(axis=1) + generator.normal(size=size)
    ward = generator.choice(["north", "south", MARKUP], size).astype(object)
    ward[0] = "hermitage"
    ids = "person-" + network.ids
    people = pd.DataFrame(
        {"id": ids, "x": x, "ward": ward, "y": np.where(np.arange(size) % 4 == 0, y, np.nan)}
    )
    source, target = network.follows.nonzero()
    return people, pd.DataFrame({"source": ids[source], "target": ids[target]})
