"""The labelling page, in Chromium and over HTTP."""

import http.client
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import networkx as nx
import pytest
from playwright.sync_api import expect

from adjustedwalk.cli import labelling_page
from adjustedwalk.cli.labelling_ui import background
from adjustedwalk.cli.labelling_ui.jobs import compute_margin
from adjustedwalk.crawler import Desk, StoreError, Study, generate_network
from tests.labelling import label_from_truth

MARKUP_NAME = "<img src=x onerror=alert(1)> \u202eשלום"
MARKUP_BIO = "</p><script>alert(2)</script> " + "W" * 300
MARKUP_GROUP = "<b>bold</b>"
expect.set_options(timeout=30_000)


def create_study(location, url="javascript:alert(3)", count=10):
    graph = nx.karate_club_graph()
    for node in graph:
        graph.nodes[node].update(name=MARKUP_NAME, text=MARKUP_BIO, url=url, followers=12_000 + node)
    study = Study(location)
    study.crawl(graph, steps=100, hide="club")
    study.draw_labels(count, codebook={MARKUP_GROUP: "<i>means</i> this", "other": "Anyone else"})
    return study


@pytest.fixture
def threaded_worker(monkeypatch):
    """Run background jobs in a thread, which saves the start of a process."""

    class ThreadExecutor(ThreadPoolExecutor):
        def shutdown(self, kill_workers):
            super().shutdown()

    monkeypatch.setattr(background, "_create_executor", lambda: ThreadExecutor(1))


@pytest.fixture
def study(tmp_path, threaded_worker):
    with create_study(tmp_path / "study.db") as study:
        yield study


@pytest.fixture
def desk(study):
    return Desk(study)


@pytest.fixture
def serials(desk):
    return desk.variable().list_drawn_serials()


@pytest.fixture
def url(desk):
    with labelling_page(desk) as url:
        yield url


@contextmanager
def open_page(browser, url, **options):
    with browser.new_page(**options) as page:
        errors = []
        page.on("dialog", lambda dialog: errors.append(dialog.message))
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "request", lambda request: urlsplit(request.url).hostname == "127.0.0.1" or errors.append(request)
        )
        page.goto(url)
        yield page
        assert errors == []


@contextmanager
def run_server(location, *options):
    """Run `label serve`. On exit, the process has its final `output` and `errors`."""
    command = [sys.executable, "-m", "adjustedwalk.cli", "label", "serve", location, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            server.url = server.stdout.readline().split()[-1]
            yield server
        finally:
            server.send_signal(signal.SIGINT)
            server.output, server.errors = server.communicate(timeout=60)


def post_action(url, body, path=None, **headers):
    parts = urlsplit(url)
    headers = {"Content-Type": "application/json"} | {
        name.replace("_", "-"): value for name, value in headers.items()
    }
    with closing(http.client.HTTPConnection(parts.hostname, parts.port, timeout=60)) as connection:
        connection.request("POST", path or parts.path + "action", json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def expect_account(page, serial):
    expect(page.locator("#account .card")).to_have_attribute("data-serial", str(serial))


def press_keys(page, serials, keys):
    for serial, key in zip(serials, keys, strict=False):
        expect_account(page, serial)
        page.keyboard.press(key)


def enter_name(page, name):
    page.get_by_label("A new name").fill(name)
    page.keyboard.press("Enter")


def read_groups(desk):
    return {serial: label.group for serial, label in desk.store.read_labels("group").items()}


def create_difference(desk, serial):
    desk.answer("Ann", serial, MARKUP_GROUP)
    desk.answer("Bob", serial, "other")


def test_keys_answer_in_draw_order_and_survive_closing_tab(browser, store_location, threaded_worker):
    with create_study(store_location) as study, labelling_page(desk := Desk(study)) as url:
        serials = desk.variable().list_drawn_serials()
        with open_page(browser, url) as page:
            press_keys(page, serials, "120")
            expect(page.locator("#done")).to_have_text("3")
            assert read_groups(desk) == dict(
                zip(serials, [MARKUP_GROUP, "other", "cannot tell"], strict=False)
            )
            page.keyboard.press("u")
            expect_account(page, serials[2])
            page.get_by_role("button", name="Anyone else").click()
            page.keyboard.press("1")
        with open_page(browser, url) as page:
            page.get_by_role("button", name="labeller 1").click()
            expect_account(page, serials[4])
        expected_groups = [MARKUP_GROUP, "other", "other", MARKUP_GROUP]
        assert read_groups(desk) == dict(zip(serials, expected_groups, strict=False))


def test_markup_is_rendered_as_text_and_fits_narrow_screen(browser, url):
    with open_page(browser, url, viewport={"width": 360, "height": 700}) as page:
        expect(page.locator("#account h1")).to_have_text(MARKUP_NAME)
        expect(page.locator(".bio")).to_have_text(MARKUP_BIO)
        expect(page.locator("#account")).to_contain_text("javascript:alert(3)")
        expect(page.locator("#account")).to_contain_text("12,0")
        expect(page.locator("#codebook")).to_contain_text("<i>means</i> this")
        expect(page.get_by_role("button", name=MARKUP_GROUP)).to_be_in_viewport()
        assert page.locator("main :is(a, img, script, b, i)").count() == 0
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize(("width", "height"), [(1280, 800), (390, 800)])
def test_account_and_fourteen_groups_are_visible_together(browser, study, width, height):
    codebook = {
        f"occupation {index}": "A definition that is long enough to need two lines. " * 2
        for index in range(14)
    }
    desk = Desk(study, groups=list(codebook), codebook=codebook)
    with (
        labelling_page(desk) as url,
        open_page(browser, url, viewport={"width": width, "height": height}) as page,
    ):
        expect(page.locator(".answer")).to_have_count(15)
        for element in [page.locator("#account h1"), page.locator("#undo"), *page.locator(".answer").all()]:
            expect(element).to_be_in_viewport(ratio=0.99)


def test_profile_link_sends_no_referrer(browser, tmp_path, threaded_worker):
    with (
        create_study(tmp_path / "study.db", "http://127.0.0.1/profile/1") as study,
        labelling_page(Desk(study)) as url,
        open_page(browser, url) as page,
    ):
        expect(page.get_by_role("link")).to_have_attribute("href", "http://127.0.0.1/profile/1")
        expect(page.get_by_role("link")).to_have_attribute("rel", "noopener noreferrer")


def test_double_click_answers_one_account(browser, desk, serials, url):
    with open_page(browser, url) as page:
        expect_account(page, serials[0])
        button = page.get_by_role("button", name="Anyone else")
        button.dblclick(delay=40)
        expect(button).to_be_enabled()
        expect(page.locator("#last-answer")).to_contain_text("Stored")
        expect_account(page, serials[1])
    assert read_groups(desk) == {serials[0]: "other"}


def test_copied_url_asks_for_name_and_two_labellers_settle(browser, desk, serials, url):
    desk.overlap = 1
    with open_page(browser, url + "?by=Ann") as first_page:
        expect_account(first_page, serials[0])
        with open_page(browser, first_page.url) as second_page:
            expect(second_page.locator("#known-people")).to_contain_text("labelling now")
            enter_name(second_page, "Bob")
            press_keys(first_page, serials, "1122")
            press_keys(second_page, serials, "1222")
        expect(first_page.locator("#open-agreement")).to_have_text("Agreement κ 0.50 1 to settle")
        first_page.locator("#open-agreement").click()
        first_page.locator(".difference").get_by_role("button", name="other").click()
        expect(first_page.locator("#disputed")).to_have_attribute("hidden", "")
    assert read_groups(desk)[serials[1]] == "other"


@pytest.mark.parametrize(("choice", "people"), [("Yes", ["Ann"]), ("No", ["Ann", "labeller 1"])])
def test_new_name_may_claim_unnamed_answers(browser, study, desk, serials, url, choice, people):
    desk.answer("labeller 1", serials[0], "other")
    desk.next("labeller 1")  # A stopped server leaves the lease behind.
    with open_page(browser, url) as page:
        enter_name(page, "Ann")
        page.get_by_role("button", name=f"{choice},").click()
        expect_account(page, serials[1 if choice == "Yes" else 2])
        expect(page.locator("#people")).to_be_hidden()
        assert desk.people() == people


def test_page_merges_labellers_and_follows_external_rename(browser, study, desk, serials, url):
    create_difference(desk, serials[0])
    with open_page(browser, url + "?by=Bob") as page:
        expect_account(page, serials[1])
        page.locator("#open-people").click()
        page.get_by_text("Rename or merge people").click()
        page.get_by_label("Rename to").fill("Ann")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Merge").click()
        expect(page.locator("#people-message")).to_contain_text("discarded")
        assert (desk.people(), desk.summary().agreements) == (["Ann"], ())
        page.keyboard.press("Escape")
        expect(page.locator("#person")).to_have_text("Ann")

        study.rename_labeller("Ann", "Ann Lee")
        page.keyboard.press("2")
        page.get_by_role("button", name="Ann Lee").click()
        expect_account(page, serials[1])
        assert desk.people() == ["Ann Lee"]


@pytest.mark.parametrize("source", ["settlement", "sheet"])
def test_overridden_answer_is_shown_and_can_be_settled_again(browser, study, desk, serials, url, source):
    if source == "settlement":
        create_difference(desk, serials[0])
        desk.settle(serials[0], MARKUP_GROUP)
    with open_page(browser, url + "?by=Ann") as page:
        if source == "settlement":
            press_keys(page, serials[1:], "u")
        expect_account(page, serials[0])
        if source == "sheet":
            study.import_labels({study.store.read_ids()[serials[0]]: MARKUP_GROUP})
        page.keyboard.press("2")
        expect(page.locator("#override-notice")).to_contain_text(f"settled as {MARKUP_GROUP}, which counts")
        page.get_by_role("button", name="Review").click()
        expect(page.get_by_role("button", pressed=True)).to_have_text(MARKUP_GROUP)
        page.locator(".difference").get_by_role("button", name="other").click()
        expect(page.get_by_text("No differences.")).to_be_visible()
    assert read_groups(desk) == {serials[0]: "other"}


def test_stale_agreement_list_does_not_overwrite_decision(browser, desk, serials, url):
    create_difference(desk, serials[0])
    with open_page(browser, url + "?by=Ann") as page:
        page.locator("#open-agreement").click()
        expect(page.locator(".difference")).to_be_visible()
        page.evaluate(
            "() => Object.defineProperty(document, 'hidden', { value: true })"
        )  # Stops the polling.
        desk.settle(serials[0], "cannot tell")
        page.locator(".difference").get_by_role("button", name="other").click()
        expect(page.locator("#agreement-message")).to_contain_text("Someone else changed")
        expect(page.get_by_role("button", pressed=True)).to_have_text("cannot tell")
    assert read_groups(desk) == {serials[0]: "cannot tell"}


def test_stalled_save_is_reported_and_failed_answers_return_in_order(
    browser, desk, serials, url, monkeypatch
):
    release, failures = threading.Event(), threading.Semaphore(0)

    def fail_after_release(*_):
        release.wait(60)
        failures.release()
        raise StoreError("The disk is full.")

    with open_page(browser, url) as page:
        with monkeypatch.context() as patch:
            patch.setattr(desk.store, "write_labels", fail_after_release)
            expect_account(page, serials[0])
            page.keyboard.type("11")
            expect(page.get_by_role("alert")).to_contain_text("not stored yet")
            expect(page.locator("#last-answer")).to_contain_text("Saving")
            expect(page.locator(".answer").first).to_be_disabled()
            release.set()
            expect(page.get_by_role("alert")).to_have_text(
                "Your last answer was not stored. The disk is full."
            )
            assert all(failures.acquire(timeout=30) for _ in range(2))
            page.wait_for_load_state("networkidle")
        press_keys(page, serials, "22")
        expect(page.locator("#done")).to_have_text("2")
        expect(page.locator("#error")).to_be_hidden()
    assert read_groups(desk) == dict.fromkeys(serials[:2], "other")


def test_forgotten_account_is_removed_from_open_page(browser, study, serials, url):
    with open_page(browser, url) as page:
        expect_account(page, serials[0])
        study.forget(*(study.store.read_ids()[serial] for serial in serials[:2]))
        expect_account(page, serials[2])


def test_outgrown_labels_offer_new_draw(browser, tmp_path, threaded_worker):
    network = generate_network(1_500)
    with Study(tmp_path / "study.db") as study:
        study.crawl(network, steps=200)
        label_from_truth(study, network, 25)
        with labelling_page(Desk(study)) as url, open_page(browser, url) as page:
            expect(page.locator("#account")).to_contain_text("run adjustedwalk estimate")
            study.crawl(network, steps=800)
            expect(page.locator("#account")).not_to_contain_text("estimate")
            page.get_by_role("button", name="Draw 400 more").click()
            expect(page.locator("#account [data-serial]")).to_be_visible()
            expect(page.locator("#outgrown-notice")).to_contain_text("Keep labelling")
            label_from_truth(study, network, 20)
            expect(page.locator("#outgrown-notice")).to_be_hidden()


def test_server_rejects_foreign_and_malformed_requests(desk, serials, url):
    answer = {"action": "answer", "person": "a", "serial": serials[0], "group": "other"}
    assert post_action(url, answer)[0] == 400
    assert post_action(url, {"action": "join", "person": "a"})[0] == 200
    assert post_action(url, answer, Host="other.example")[0] == 403
    assert post_action(url, answer, Origin="http://other.example")[0] == 403
    assert post_action(url, answer, Origin="http://127.0.0.1:1")[0] == 403
    assert post_action(url, answer, Sec_Fetch_Site="cross-site")[0] == 403
    assert post_action(url, answer, path="/guess/action")[0] == 403
    assert post_action(url, answer, Content_Type="text/plain")[0] == 400
    assert post_action(url, answer | {"serial": "x"})[0] == 400
    assert post_action(url, answer | {"person": "a" * 40_000})[0] == 400
    assert read_groups(desk) == {}
    assert post_action(url, answer)[0] == 200
    assert len(read_groups(desk)) == 1


def test_background_worker_reports_crash_and_recovers():
    def run_job(function, *arguments):
        worker.submit(function, *arguments)
        while (state := worker.get_state(function)).is_running:
            time.sleep(0.05)
        return state

    with closing(background.BackgroundWorker()) as worker:
        assert run_job(os._exit, 1).error
        assert run_job(abs, -2) == background.JobState(2)


@pytest.mark.skipif(sys.platform == "win32", reason="sends Ctrl-C as a signal")
def test_serve_asks_for_name_and_shows_margin_without_estimates(browser, tmp_path):
    network, path = generate_network(2_000), tmp_path / "study.db"
    with Study(path) as study:
        study.crawl(network, steps=600)
        study.draw_labels(200)
        assert compute_margin(str(path), "group") is None
        label_from_truth(study, network, 150)
        share = study.estimate().get("share", "journalist")
    with run_server(path, "--by", "Ann") as server, open_page(browser, server.url) as page:
        page.get_by_role("dialog").get_by_role("button", name="Ann").click()
        expect(page.locator("#margin")).to_have_text(f"±{50 * (share.high - share.low):.1f}", timeout=120_000)
        response = json.loads(post_action(server.url, {"action": "assign", "person": "Ann"})[1])
    assert set(response) == {
        *("tasks", "variable", "groups", "codebook", "drawn", "done", "margin_job"),
        *("people", "active_people", "suggested_name", "unnamed_labeller"),
        *("disputed", "has_differences", "agreements", "outgrown", "offered_draw_count", "draw_job"),
        *("plan", "is_drawing", "round_error"),
    }
    assert set(response["tasks"][0]["profile"]) == set(network.profiles.columns)
    assert (server.returncode, server.output) == (0, "150 of 200 drawn accounts have an answer.\n")
    assert server.errors.splitlines()[1:] == [f"Next: adjustedwalk estimate {path}"]


def test_page_draws_rounds_until_count(browser, tmp_path, threaded_worker):
    network = generate_network(1_500, seed=1)
    truth = dict(zip(network.ids, network.hidden["group"], strict=True))
    with Study(tmp_path / "study.db") as study:
        study.crawl(network, steps=400)
        study.draw_labels(2, groups="journalist,other")
        desk, ids = Desk(study), study.store.read_ids()
        with labelling_page(desk, count=6) as url, open_page(browser, url) as page:
            expect(page.locator("#drawn")).to_have_text("of 6 labelled")
            for index in range(6):
                expect(page.locator("#account .card[data-serial]")).to_be_visible()
                serial = int(page.locator("#account .card").get_attribute("data-serial"))
                page.keyboard.press("1" if truth[ids[serial]] == "journalist" else "2")
                expect(page.locator("#done")).to_have_text(str(index + 1))
            expect(page.locator("#account .end")).to_contain_text("6 of 6 accounts have an answer")
        assert (desk.summary().rounds, desk.summary().usable) == (2, 6)


@pytest.mark.skipif(sys.platform == "win32", reason="sends Ctrl-C as a signal")
def test_two_servers_share_one_neo4j_study(new_location):
    location, barrier = new_location("neo4j"), threading.Barrier(2, timeout=120)

    def label_until_done(person, group):
        with run_server(location, "--by", person, "--overlap", "1") as server:

            def send(action, **fields):
                status, body = post_action(server.url, {"action": action, **fields})
                return json.loads(body) | {"status": status}

            response = send("join", person=person)
            barrier.wait()
            while response["tasks"]:
                response = send("answer", person=person, serial=response["tasks"][0]["serial"], group=group)
            barrier.wait()
            difference = send("poll", with_differences=True)["differences"][0]
            barrier.wait()
            return send("settle", serial=difference["card"]["serial"], group=group, expected=difference)[
                "status"
            ]

    groups = {"Ann": MARKUP_GROUP, "Bob": "other"}
    with create_study(location) as study, ThreadPoolExecutor(2) as executor:
        statuses = dict(zip(executor.map(label_until_done, groups, groups.values()), groups, strict=True))
        differences = Desk(study).differences()
    assert statuses.keys() == {200, 400}
    assert [difference.answers for difference in differences] == [groups] * 10
    assert [difference.settled for difference in differences] == [groups[statuses[200]], *[None] * 9]
