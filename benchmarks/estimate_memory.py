"""Peak memory of `estimate` after new labels, which retrains the classifier and scores every listed profile.

The walk is written straight to the store, since crawling so many profiles takes far longer than the estimate.
"""

import argparse
import sys
import tempfile
from array import array
from pathlib import Path

import numpy as np

from adjustedwalk.crawler import Study, generate_network
from adjustedwalk.crawler.models import Batch, Progress, Settings, StoredAccount, StoredList
from adjustedwalk.crawler.storage import documents
from adjustedwalk.estimation.designs.random_walk.transitions import Step
from benchmarks.command_inputs import extend_bios
from benchmarks.commands import CALLS, Runner

TEMPLATE_COUNT = 100_003
"""Account i has the bio and the group of template i modulo this."""
MEDIAN_NEW_ENTRIES, KNOWN_ENTRY_RATIO = 200, 0.25
STEPS_PER_BATCH = 100


def write_study(study, profile_count, bios):
    """Write a walk whose lists hold mostly new accounts, until it has seen `profile_count`."""
    rng, progress, current, previous = np.random.default_rng(0), Progress(), 0, -1
    settings = Settings(source=None, population="accounts", seed=0, chains=1)
    study.store.create({documents.SETTINGS: documents.encode_record(settings)})
    account_count = 1
    while account_count < profile_count:
        batch = Batch(progress=progress)
        for _ in range(STEPS_PER_BATCH):
            new = range(
                account_count, account_count + 1 + int(rng.lognormal(np.log(MEDIAN_NEW_ENTRIES), 0.9))
            )
            known = set(rng.integers(account_count, size=int(len(new) * KNOWN_ENTRY_RATIO)).tolist())
            entries = array("i", [*(known | {previous}) - {current, -1}, *new])
            batch.lists.append(StoredList(current, entries, True))
            batch.steps.append(Step(0, progress.steps, current, previous))
            previous, current, account_count = current, new[rng.integers(len(new))], new.stop
            progress.steps += 1
        batch.accounts = [
            StoredAccount(
                serial,
                f"did:example:{serial:020}",
                {"handle": f"user{serial}.example", "text": bios[serial % len(bios)]},
            )
            for serial in range(progress.seen, account_count)
        ]
        progress.seen, progress.moves = account_count, progress.steps - 1
        progress.fetched = progress.requests = progress.steps
        study.store.append_batch(batch)


def label_accounts(study, label_count, groups):
    sheet = study.draw_labels(label_count, groups=sorted(set(groups))).sheet
    serials = [int(account_id.rpartition(":")[2]) for account_id in sheet["id"]]
    study.import_labels(sheet.assign(group=[groups[serial % len(groups)] for serial in serials]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profiles", type=int, default=10_000_000)
    parser.add_argument("--labels", type=int, default=400, help="the number of labels to add")
    parser.add_argument("--directory", type=Path, help="keep the study here, and reuse it")
    options = parser.parse_args()
    templates = generate_network(TEMPLATE_COUNT)
    bios = extend_bios(templates.profiles, np.random.default_rng(0))["text"].tolist()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (options.directory or Path(temporary_directory)).resolve()
        with Study(directory / "study.db") as study:
            if not study.store.exists():
                write_study(study, options.profiles, bios)
            label_accounts(study, options.labels, templates.hidden["group"].tolist())
            progress = study.status().progress
        print(f"{progress.seen:,} profiles in the lists of {progress.fetched:,} accounts", flush=True)
        timing = Runner(sys.executable, "command", "study.db", directory).time_call(CALLS["estimate"])
    print(f"`estimate`: {timing.wall:.0f} s, {timing.cpu:.0f} CPU s, {timing.megabytes:,.0f} MB")


if __name__ == "__main__":
    main()
