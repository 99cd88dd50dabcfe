"""Time and peak memory of every command on a study, and the time of its library call.

A command is timed as a user runs it, start-up included. The library calls run in order in one process that
has already imported what it needs, as a notebook has. Each interface builds its own study.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import pandas as pd
from pyarrow.csv import ConvertOptions, read_csv

from benchmarks.command_inputs import write_network_inputs, write_recruitment_input
from benchmarks.tables import print_table
from tests.neo4j_server import URI, provide_neo4j, remove_study


class Size(NamedTuple):
    sample_size: int
    """The steps of a walk, or the accounts of a uniform sample."""
    account_count: int
    added_degree: int
    """At 52, the mean length of a visited account's list is about 160."""
    respondent_count: int | None


SIZES = {
    "usual": Size(3_000, 20_000, 52, 500),
    "tenfold": Size(30_000, 200_000, 52, 5_000),
    "hundred-thousand": Size(100_000, 250_000, 0, None),
    "million": Size(1_000_000, 2_500_000, 0, None),
}
SOURCE = "crawl {study} --source ../edges.csv --nodes ../nodes.csv --hide group"
SOURCE_CALL = "study.crawl('../edges.csv', nodes='../nodes.csv', hide='group'"
COLLECTION_CALLS = {
    "walk": (SOURCE + " --steps {count}", SOURCE_CALL + ", steps={count})"),
    "uniform": (
        SOURCE + " --design uniform --accounts {count}",
        SOURCE_CALL + ", design='uniform', accounts={count})",
    ),
    "recruitment": (
        "import {study} ../respondents.csv --recruiter recruiter --labels group",
        "study.import_recruitment('../respondents.csv', recruiter='recruiter', labels='group')",
    ),
}
CALLS = {
    "status": ("status {study}", "study.status()"),
    "label draw": (
        "label draw {study} --count 400 --out sheet.csv",
        "study.draw_labels(400, out='sheet.csv')",
    ),
    "label import": ("label import {study} sheet.csv", "study.import_labels('sheet.csv')"),
    "classify": ("classify {study}", "study.classify()"),
    "estimate": ("estimate {study}", "study.estimate()"),
    "estimate --by": ("estimate {study} --by client", "study.estimate(by='client')"),
    "estimate --weight-by": ("estimate {study} --weight-by posts", "study.estimate(weight_by='posts')"),
    "describe": ("describe {study}", "study.describe()"),
    "regress": (
        "regress {study} --formula 'log1p(posts) ~ group + client'",
        "study.regress('log1p(posts) ~ group + client')",
    ),
    "plan": ("plan {study} --margin 0.02", "study.plan(0.02)"),
    "survey": ("survey {study} --formula 'posts ~ client'", "study.survey('posts ~ client')"),
    "report": ("report {study} --out report.html", "study_report(study).save('report.html')"),
    "export": ("export {study} --out csv", "study.export('csv')"),
    "export --format parquet": (
        "export {study} --out parquet --format parquet",
        "study.export('parquet', format='parquet')",
    ),
    "import": ("import imported.db csv/steps.csv", "Study('imported.db').import_walk('csv/steps.csv')"),
    "copy": ("copy {study} copy.db", "study.copy('copy.db')"),
    # Erasing a labelled account changes the labels, so the study then differs from its copy.
    "forget": ("forget {study} {labelled_id}", "study.forget('{labelled_id}')"),
    "estimate, retraining": ("estimate {study}", "study.estimate()"),
    "compare": ("compare {study} copy.db", "study.compare('copy.db')"),
}
UNSUPPORTED_CALLS = {
    "walk": (),
    "uniform": ("import",),
    "recruitment": ("label draw", "label import", "classify", "plan", "survey", "import"),
}
OUTPUT_NAMES = {
    "report": "report.html",
    "export": "csv",
    "export --format parquet": "parquet",
    "import": "imported.db",
    "copy": "copy.db",
}
LIBRARY_SCRIPT = """
import importlib, pkgutil, sys, time
import adjustedwalk.cli, adjustedwalk.crawler, adjustedwalk.estimation
for package in (adjustedwalk.cli, adjustedwalk.crawler, adjustedwalk.estimation):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        if not any(word in module.name for word in ("__main__", "ergm", "simulation")):
            importlib.import_module(module.name)
import pandas, pyarrow.compute, scipy.optimize
from adjustedwalk.cli import study_report
from adjustedwalk.crawler import Study
for call in sys.stdin:
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    try:
        with Study(sys.argv[1]) as study:
            exec(call)
        print(time.perf_counter() - start_time, time.process_time() - start_cpu_time, flush=True)
    except Exception as error:
        print(f"Error: {error!r}", flush=True)
"""


class CallFailedError(Exception):
    pass


class Timing(NamedTuple):
    wall: float
    cpu: float
    megabytes: float | None = None

    def format_cell(self, clock):
        return f"{getattr(self, clock):.2f} s" + (f", {self.megabytes:,.0f} MB" if self.megabytes else "")


@dataclass
class Runner:
    """Runs the commands or library calls of the interpreter `python` on one study, in `directory`."""

    python: str
    interface: str
    study: str
    directory: Path
    _process: subprocess.Popen | None = None

    def time_call(self, call, **fields):
        command, code = (text.format(study=self.study, **fields) for text in call)
        return self._time_command(command) if self.interface == "command" else self._time_library_call(code)

    def close(self):
        if self._process:
            self._process.communicate()

    def _time_command(self, command):
        # A child's peak would start at this process's own, so GNU time measures it from outside.
        usage_path = self.directory / "usage"
        arguments = ["time", "-f", "%U %S %M", "-o", usage_path, self.python, "-m", "adjustedwalk.cli"]
        start_time = time.perf_counter()
        process = subprocess.run(
            [*arguments, *shlex.split(command)], cwd=self.directory, capture_output=True, text=True
        )
        seconds = time.perf_counter() - start_time
        if process.returncode:
            raise CallFailedError(process.stderr.strip())
        user_seconds, system_seconds, kilobytes = map(float, usage_path.read_text().split())
        return Timing(seconds, user_seconds + system_seconds, kilobytes / 1024)

    def _time_library_call(self, code):
        self._process = self._process or subprocess.Popen(
            [self.python, "-c", LIBRARY_SCRIPT, self.study],
            cwd=self.directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        print(code, file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline())[:1].isdigit():
            raise CallFailedError(line.strip())
        return Timing(*map(float, line.split()))


def prepare_inputs(directory, size, design):
    directory.mkdir(parents=True, exist_ok=True)
    if design == "recruitment":
        write_recruitment_input(directory, size.respondent_count, size.sample_size)
    elif not (directory / "nodes.csv").exists():
        write_network_inputs(directory, size.account_count, size.added_degree, size.sample_size)


def delete_output(runner, name):
    """Delete what an earlier run of the call `name` left in a kept directory."""
    if name in OUTPUT_NAMES:
        path = runner.directory / OUTPUT_NAMES[name]
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    elif name == "collect":
        shutil.rmtree(runner.directory)
        runner.directory.mkdir()
        if "://" in runner.study:
            remove_study(runner.study)


def answer_sheet(directory):
    columns = ConvertOptions(include_columns=["id", "group"], column_types={"id": "string"})
    nodes = read_csv(directory.parent / "nodes.csv", convert_options=columns).to_pandas()
    sheet = pd.read_csv(directory / "sheet.csv", dtype=str)
    groups = nodes[nodes["id"].isin(sheet["id"])].set_index("id")["group"]
    sheet.assign(group=sheet["id"].map(groups)).to_csv(directory / "sheet.csv", index=False)


def read_labelled_id(directory, design):
    path = directory.parent / "respondents.csv" if design == "recruitment" else directory / "sheet.csv"
    return pd.read_csv(path, dtype=str)["id"].iloc[-1]


def measure_calls(runners, design, size, names):
    """Yield each call's name and its `Timing` by runner, or None where it fails, as in an older baseline."""
    for name, call in {"collect": COLLECTION_CALLS[design], **CALLS}.items():
        if name in UNSUPPORTED_CALLS[design] or (names and name not in names):
            continue
        timings = {}
        for title, runner in runners.items():
            delete_output(runner, name)
            labelled_id = read_labelled_id(runner.directory, design) if name == "forget" else None
            try:
                timings[title] = runner.time_call(call, count=size.sample_size, labelled_id=labelled_id)
            except CallFailedError as error:
                timings[title] = None
                print(f"{title}: {name} failed: {str(error)[-300:]}", file=sys.stderr)
                continue
            if name == "label draw":
                answer_sheet(runner.directory)
            print(f"{design}, {title}, {name}: {timings[title]}", file=sys.stderr, flush=True)
        yield name, timings


def create_runners(input_directory, design, options):
    """Return a `Runner` for each column of the table, by its title."""
    # Only the walk exists in every version.
    versions = {"": sys.executable} | ({"baseline": options.baseline} if options.baseline else {})
    runners = {}
    for store, interface, version in product(options.stores, options.interfaces, versions):
        if version and design != "walk":
            continue
        words = [word for word in (store, interface, version) if word]
        (directory := input_directory / "-".join([design, *words])).mkdir(exist_ok=True)
        study = "study.db" if store == "sqlite" else f"{os.environ[URI]}/timed-{crc32(bytes(directory)):x}"
        runners[", ".join(words)] = Runner(versions[version], interface, study, directory)
    return runners


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, choices, default in (
        ("--sizes", SIZES, ["usual", "tenfold"]),
        ("--designs", COLLECTION_CALLS, list(COLLECTION_CALLS)),
        ("--stores", ["sqlite", "neo4j"], ["sqlite", "neo4j"]),
        ("--interfaces", ["command", "library"], ["command", "library"]),
    ):
        parser.add_argument(name, nargs="+", choices=choices, default=default)
    parser.add_argument("--only", nargs="+", choices=["collect", *CALLS], help="calls to run on kept studies")
    parser.add_argument("--baseline", metavar="PYTHON", help="the interpreter of another installation")
    parser.add_argument("--directory", type=Path, help="keep the inputs and studies here")
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall")
    return parser.parse_args()


def main():
    options = parse_options()
    with ExitStack() as stack:
        root = (options.directory or Path(stack.enter_context(tempfile.TemporaryDirectory()))).resolve()
        if "neo4j" in options.stores:
            os.environ.update(stack.enter_context(provide_neo4j(heap_mb=4096, cache_mb=4096, warm_up=True)))
        for size_name, design in product(options.sizes, options.designs):
            size = SIZES[size_name]
            if design == "recruitment" and not size.respondent_count:
                continue
            prepare_inputs(root / size_name, size, design)
            runners = create_runners(root / size_name, design, options)
            rows = [
                [f"`{name}`", *(each.format_cell(options.clock) if each else "" for each in timings.values())]
                for name, timings in measure_calls(runners, design, size, options.only)
            ]
            for runner in runners.values():
                runner.close()
                if not options.directory and "://" in runner.study:
                    remove_study(runner.study)
            print_table([f"{design}, {size_name}", *runners], rows)


if __name__ == "__main__":
    main()
