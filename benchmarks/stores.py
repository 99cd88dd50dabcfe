"""Write throughput and read times of each store.

Each step reads a new list with five new ties and two new accounts, which is more writing than a
real walk does. The baseline for Neo4j is the usual loader: batched UNWIND ... MERGE on an indexed id.
The writers take turns with the same batches, so that they see the same server and the same load.
"""

import argparse
import os
import secrets
import tempfile
import time
from array import array
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from adjustedwalk.crawler.models import Batch, Progress, StoredAccount, StoredList
from adjustedwalk.crawler.sampling.crawl_state import MAX_BATCH_ENTRIES
from adjustedwalk.crawler.storage.documents import load_progress
from adjustedwalk.crawler.storage.neo4j.connection import Server
from adjustedwalk.crawler.storage.registry import open_store
from adjustedwalk.estimation.designs.random_walk.transitions import Step
from benchmarks.tables import print_table
from tests.neo4j_server import URI, provide_neo4j, remove_study, run_cypher

TIES_PER_STEP = 5


def generate_batch(first, step_count, generator):
    batch = Batch(ties=[], progress=Progress(steps=first + step_count, seen=2 * (first + step_count)))
    for step, fractions in enumerate(generator.random((step_count, TIES_PER_STEP - 1)).tolist(), first):
        current = 2 * step
        for serial in (current, current + 1):
            profile = {
                "handle": f"account-{serial}",
                "text": "A bio of the usual length. " * 3,
                "followers": step,
            }
            batch.accounts.append(StoredAccount(serial, f"did:example:{serial:024}", profile))
        earlier = {int(fraction * current) for fraction in fractions} - {current}
        batch.lists.append(StoredList(current, array("i", [*earlier, current + 1]), True))
        batch.ties += [*((entry, current) for entry in earlier), (current, current + 1)]
        batch.steps.append(Step(0, step, current, current - 2 if step else -1))
    batch.ties = np.array(batch.ties)
    return batch


def measure_seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def measure_tie_rates(writers, step_count, batch_steps):
    """Return each writer's ties per second: the median over the second half of the batches."""
    generator, rates = np.random.default_rng(0), {name: [] for name in writers}
    for first in range(0, step_count, batch_steps):
        batch = generate_batch(first, batch_steps, generator)
        for name, write in writers.items():
            rates[name].append(len(batch.ties) / measure_seconds(write, batch))
    return {name: np.median(values[len(values) // 2 :]) for name, values in rates.items()}


def measure_operations(store):
    """Return the seconds of each operation on the whole study."""
    scores = np.random.default_rng(0).random((load_progress(store).seen, 2))
    operations = {
        "Write all scores": lambda: store.write_scores("group", scores),
        "Read steps, lists and scores": lambda: (
            store.read_steps(),
            store.read_lists(),
            store.read_scores("group"),
        ),
        "Read all ties": store.read_ties,
        "Read all ids": store.read_ids,
        "Read all profiles": lambda: sum(1 for _ in store.read_accounts()),
    }
    return {name: measure_seconds(operation) for name, operation in operations.items()}


@contextmanager
def open_merge_loader(location):
    """Yield a function that writes a batch's accounts, ties and steps, but no lists or resume state."""
    server = Server(location)
    server.run("CREATE CONSTRAINT baseline IF NOT EXISTS FOR (n:Baseline) REQUIRE n.id IS UNIQUE")

    def write_batch(batch):
        profiles = [[account.serial, account.profile | {"did": account.id}] for account in batch.accounts]
        server.run("UNWIND $rows AS r MERGE (a:Baseline {id: r[0]}) SET a += r[1]", rows=profiles)
        ends = "UNWIND $rows AS r MATCH (a:Baseline {id: r[0]}) MATCH (b:Baseline {id: r[1]})"
        server.run(f"{ends} MERGE (a)-[:TIE]->(b)", rows=batch.ties.tolist())
        moves = [[step.other, step.account, step.number] for step in batch.steps]
        server.run(f"{ends} MERGE (a)-[:STEP {{number: r[2]}}]->(b)", rows=moves)

    try:
        yield write_batch
    finally:
        server.close()


def remove_baseline(location):
    query = "MATCH (n:Baseline) CALL (n) { DETACH DELETE n } IN TRANSACTIONS OF 5000 ROWS"
    run_cypher(location, query, timeout=0)
    run_cypher(location, "DROP CONSTRAINT baseline IF EXISTS")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=120_000)
    parser.add_argument("--batch-steps", type=int, default=MAX_BATCH_ENTRIES // TIES_PER_STEP)
    options, is_external_server = parser.parse_args(), URI in os.environ
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ.update(stack.enter_context(provide_neo4j(heap_mb=2048, cache_mb=2048, warm_up=True)))
        location = f"{os.environ[URI]}/benchmark-{secrets.token_hex(4)}"
        if is_external_server:
            stack.callback(remove_study, location)
            stack.callback(remove_baseline, location)
        locations = {"SQLite": Path(directory, "study.db"), "Neo4j": location}
        stores = {name: stack.enter_context(open_store(each)) for name, each in locations.items()}
        for store in stores.values():
            store.create({})
        writers = {name: store.append_batch for name, store in stores.items()}
        writers["Neo4j by MERGE"] = stack.enter_context(open_merge_loader(location))
        rates = measure_tie_rates(writers, options.steps, options.batch_steps)
        seconds = list(map(measure_operations, stores.values()))
    rows = [["Ties per second", *(f"{rate:,.0f}" for rate in rates.values())]]
    rows += [[name, *(f"{each[name]:.2f} s" for each in seconds), ""] for name in seconds[0]]
    print_table([f"{options.steps:,} steps", *writers], rows)


if __name__ == "__main__":
    main()
