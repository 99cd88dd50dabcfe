"""A graph whose accounts have short English bios, for tests of pretrained models."""

import networkx as nx
import numpy as np

CODEBOOK = {"journalist": "reports news professionally", "other": "anyone else"}
_VOCABULARIES = (
    "reporter correspondent editor columnist newsroom newspaper investigations press broadcaster anchor "
    "headlines photojournalist magazine bureau politics scoops",
    "gardener baker cyclist nurse guitarist knitting hiking gamer chef plumber yoga fishing dentist pottery "
    "chess puppies",
)
WORDS = dict(zip(CODEBOOK, map(str.split, _VOCABULARIES), strict=True))


def is_journalist(account_id):
    return int(account_id) % 4 == 0


def create_graph():
    graph, rng = nx.random_regular_graph(6, 400, seed=0), np.random.default_rng(0)
    for node, profile in graph.nodes.items():
        words = rng.choice(WORDS["journalist" if is_journalist(node) else "other"], 2, replace=False)
        profile |= {"handle": f"user{node}", "text": f"{' '.join(words)} #{rng.integers(10**6)}"}
    return graph


def label_accounts(study, count):
    sheet = study.draw_labels(count).sheet
    study.import_labels(sheet.assign(group=np.where(sheet["id"].map(is_journalist), "journalist", "other")))
