"""One small study of generated accounts, as format 1 stores it in SQLite and in Neo4j.

Version 0.1.0 wrote these files. Every later version must open them, so they are never regenerated.
"""

import base64
import gzip
import json
from pathlib import Path

from tests.neo4j_server import run_cypher

DIRECTORY = Path(__file__).parent
SQLITE_PATH = DIRECTORY / "study.db.gz"
NEO4J_PATH = DIRECTORY / "graph.json.gz"
EXPECTED_PATH = DIRECTORY / "facts.json"


def restore(location):
    """Write the fixture to an empty `location`, bypassing the stores."""
    if "://" not in location:
        Path(location).write_bytes(gzip.decompress(SQLITE_PATH.read_bytes()))
        return
    graph = json.loads(
        gzip.decompress(NEO4J_PATH.read_bytes()),
        object_hook=lambda value: base64.b64decode(value["base64"]) if "base64" in value else value,
    )
    run_cypher(
        location,
        """UNWIND $nodes AS node CREATE (n:$(node[0])) SET n = node[1], n.study = $study
        WITH collect(n) AS nodes UNWIND $relationships AS edge
        WITH nodes[edge[0]] AS a, nodes[edge[2]] AS b, edge
        CREATE (a)-[r:$(edge[1])]->(b) SET r = edge[3]""",
        **graph,
    )


def summarize_study(study):
    """Return the part of the study's contents that is independent of the estimators."""
    tables = study.tables()
    accounts = (
        tables.accounts.drop(columns="weight")
        .filter(regex="^(?!score_|label_group_)")
        .astype("str")
        .fillna("")
    )
    steps = tables.steps[["chain", "step", "id", "list_length", "refusal"]].astype("str").fillna("")
    return {
        "accounts": accounts.apply("|".join, axis="columns").tolist(),
        "steps": " ".join(steps.apply(":".join, axis="columns")),
        "ties": " ".join(tables.ties.source + "-" + tables.ties.target),
        "scores": [round(total, 9) for total in tables.accounts.filter(regex="^score_").sum()],
        "checks": len(study.store.read_checks()),
    }
