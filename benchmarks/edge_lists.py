"""CPU time and peak memory to read an edge list into a network with text ids, against pandas and networkx."""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.tables import print_table

# Each reader's imports, and statements that set edge_count.
READERS = {
    "adjustedwalk": (
        "from adjustedwalk.crawler.io.networks import read_network",
        "edge_count = read_network(path).follows.nnz // 2",
    ),
    "pandas and scipy": (
        "import pandas as pd, scipy.sparse",
        """edges = pd.read_csv(path, header=None, dtype=str, keep_default_na=False)
codes, ids = pd.factorize(pd.concat([edges[0], edges[1]]), sort=True)
source, target = codes.reshape(2, -1)
adjacency = scipy.sparse.csr_array((source != target, (source, target)), shape=(len(ids), len(ids)))
edge_count = (adjacency + adjacency.T).count_nonzero() // 2""",
    ),
    "networkx": (
        "import networkx as nx",
        """graph = nx.read_edgelist(path, delimiter=',')
edge_count = graph.number_of_edges() - nx.number_of_selfloops(graph)""",
    ),
}
# VmHWM, unlike ru_maxrss, does not inherit the parent's peak.
PROGRAM = """import sys, time
{}
path, start = sys.argv[1], time.process_time()
{}
end = time.process_time()
print(edge_count, end - start, end, open('/proc/self/status').read().split('VmHWM:')[1].split()[0])
"""
MAX_NETWORKX_ROWS = 1_000_000


def write_edges(path, row_count, id_kind):
    generator = np.random.default_rng(0)
    node_count = row_count // 10
    ids = pa.array(
        [
            str(n) if id_kind == "numbers" else f"did:plc:{generator.bytes(12).hex()}"
            for n in range(node_count)
        ]
    )
    columns = {
        name: ids.take(generator.integers(node_count, size=row_count)) for name in ("source", "target")
    }
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(include_header=False, quoting_style="none"))


def measure_reader(name, path):
    """Return the edge count, the CPU seconds without and with start-up, and the peak kilobytes."""
    command = [sys.executable, "-c", PROGRAM.format(*READERS[name]), path]
    return list(map(float, subprocess.check_output(command, text=True).split()))


def format_runs(runs):
    _, read_seconds, total_seconds, peak_kilobytes = map(statistics.median, zip(*runs, strict=True))
    return f"{read_seconds:.3f} s ({total_seconds:.2f} s), {peak_kilobytes / 1024:,.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**power for power in range(3, 8)])
    parser.add_argument("--readers", nargs="+", choices=READERS, default=list(READERS))
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    table = []
    for row_count in options.rows:
        for id_kind in ("numbers", "32 characters"):
            runs = {
                name: [] for name in options.readers if name != "networkx" or row_count <= MAX_NETWORKX_ROWS
            }
            with tempfile.TemporaryDirectory() as directory:
                write_edges(path := Path(directory, "edges.csv"), row_count, id_kind)
                for name in list(runs) * options.runs:
                    runs[name].append(measure_reader(name, path))
            if len({results[0][0] for results in runs.values()}) != 1:
                raise SystemExit(f"The readers found different edge counts: {runs}")
            cells = [format_runs(runs[name]) if name in runs else "not run" for name in options.readers]
            table.append([f"{row_count:,}", id_kind, *cells])
    print("Median CPU time to read (and with start-up), and peak memory:\n")
    print_table(["Rows", "Ids", *options.readers], table)


if __name__ == "__main__":
    main()
