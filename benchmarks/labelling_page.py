"""Milliseconds from a key press to the next account on screen, and to the answer being stored.

The margin of error is computed, and the classifier is refitted for each round, in the background.
"""

import argparse
import os
import secrets
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from adjustedwalk.cli.labelling_ui.server import labelling_page
from adjustedwalk.crawler import Study, generate_network
from adjustedwalk.crawler.labelling.desk import Desk
from benchmarks.tables import print_table
from tests.browser import launch_chromium
from tests.neo4j_server import URI, provide_neo4j, remove_study

KEY_PRESS_SCRIPT = """async ([key, intervalMs]) => {
    const waitForFrame = () => new Promise(requestAnimationFrame);
    const getSerial = () => document.querySelector('#account [data-serial]')?.dataset.serial;
    const getDoneCount = () => document.getElementById('done').textContent;
    const [serial, doneCount, startTime] = [getSerial(), getDoneCount(), performance.now()];
    dispatchEvent(new KeyboardEvent('keydown', {key}));
    do await waitForFrame(); while ([serial, undefined].includes(getSerial()));
    const displayMs = performance.now() - startTime;
    while (getDoneCount() === doneCount) await waitForFrame();
    const storeMs = performance.now() - startTime;
    await new Promise((resolve) => setTimeout(resolve, intervalMs - storeMs));
    return [displayMs, storeMs];
}"""
PRESS_INTERVAL_MS = 200


def measure_latencies(browser, location, press_count):
    network = generate_network(20_000)
    truth = dict(zip(network.ids, network.hidden["group"], strict=True))
    with Study(location) as study:
        study.crawl(network, accounts=2_000)
        sheet = study.draw_labels(130).sheet
        study.import_labels({name: truth[name] for name in sheet["id"][:100]})
        with labelling_page(Desk(study), count=400) as address, browser.new_page() as page:
            page.goto(address)
            page.wait_for_selector("#account [data-serial]")
            times = [
                page.evaluate(KEY_PRESS_SCRIPT, ["12"[index % 2], PRESS_INTERVAL_MS])
                for index in range(press_count)
            ]
        round_count = Desk(study).summary().rounds - 1
    return [round_count] + [
        f"{statistic(column):.0f} ms" for column in np.transpose(times) for statistic in (np.median, np.max)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="40 presses, on SQLite alone")
    quick = parser.parse_args().quick
    with ExitStack() as stack:
        locations = {"SQLite": Path(stack.enter_context(tempfile.TemporaryDirectory()), "study.db")}
        if not quick:
            os.environ.update(stack.enter_context(provide_neo4j()))
            locations["Neo4j"] = f"{os.environ[URI]}/page{secrets.token_hex(4)}"
            stack.callback(remove_study, locations["Neo4j"])
        browser = stack.enter_context(launch_chromium())
        rows = [
            [name, *measure_latencies(browser, location, 40 if quick else 100)]
            for name, location in locations.items()
        ]
    print_table(["Store", "Refits", "Next account, median", "slowest", "Stored, median", "slowest"], rows)


if __name__ == "__main__":
    main()
