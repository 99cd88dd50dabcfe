"""Batches that cover every record type, and dumps for comparing studies."""

import numpy as np

from adjustedwalk.crawler.models import Batch, Progress, StoredAccount, StoredList
from adjustedwalk.estimation.designs.random_walk.transitions import Step

SPECIAL_STRINGS = [
    "`}) DETACH DELETE n //",
    "'); DROP TABLE accounts; --",
    '$study "quoted" \\u0060',
    "null\0inside",
    "null%00inside",
    "\u202eمرحبا 🙂",
    "",
    "serial",
    "closed",
    "label:group",
    "field:serial",
]


def make_first_batch():
    return Batch(
        accounts=[
            StoredAccount(0, "007", {"name": "zero", "followers": 3, "ratio": 0.1 + 0.2, "verified": True}),
            StoredAccount(1, "1234567890123456789", {"name": "one", "stale": "soon gone"}),
            StoredAccount(2, "NA", {}),
            StoredAccount(3, "three", {"followers": 7.5}),
        ],
        lists=[StoredList(1, [3, 0], False), StoredList(0, [2, 1, 3], True)],
        ties=[(0, 3), (0, 2), (0, 1)],
        steps=[Step(1, 0, 1), Step(0, 0, 0), Step(0, 1, 1, 0)],
        progress=Progress(steps=3, moves=1, fetched=2, seen=4),
    )


def make_second_batch():
    return Batch(
        accounts=[StoredAccount(4, "four", {"followers": "many"}), StoredAccount(5, "five", {}, "opted_out")],
        revised=[
            StoredAccount(1, "1234567890123456789", {"name": "uno"}),
            StoredAccount(2, "NA", {}, "gone"),
        ],
        lists=[StoredList(3, [0, 4, 1, 5], False)],
        checks=[(3, 4, False), (1, 3, True)],
        ties=[(1, 3)],
        steps=[Step(0, 2, 3, 1), Step(1, 1, 0, 1), Step(0, 3, 3, 4, "not_mutual")],
        progress=Progress(
            steps=6,
            moves=3,
            fetched=4,
            seen=6,
            refusals={"not_mutual": 1},
            closed={"gone": 1, "opted_out": 1},
        ),
    )


def dump_crawl(store):
    """Return the crawl's records as built-in values."""
    return {
        "accounts": list(store.read_accounts()),
        "closed": store.read_closed_reasons(),
        "lists": [column.tolist() for column in store.read_lists()],
        "checks": store.read_checks(),
        "ties": store.read_ties().tolist(),
        "steps": store.read_steps().to_steps(slice(None)),
    }


def dump_study(store):
    """Return all records as built-in values."""
    variables = store.list_variables()
    return dump_crawl(store) | {
        "documents": {name: store.read_document(name) for name in store.list_documents()},
        "labels": {variable: store.read_labels(variable) for variable in variables},
        "scores": {
            variable: np.asarray(store.read_scores(variable), float).tobytes() for variable in variables
        },
    }
