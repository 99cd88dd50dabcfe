import json
import math

import msgspec
import numpy as np
import pytest
from aiohttp import web

from adjustedwalk.crawler import ScoringListener, SourceError, Study
from adjustedwalk.crawler.http.local_server import serve_on_loopback
from adjustedwalk.crawler.scoring.chat_protocol import Completion
from tests.crawler.scoring.bios import CODEBOOK, WORDS, create_graph, is_journalist, label_accounts

TOKEN_VARIABLE = "ADJUSTEDWALK_TOKEN_127_0_0_1"


def create_reply(text):
    return web.json_response({"choices": [{"message": {"role": "assistant", "content": text}}]})


def create_error(status, message):
    return web.json_response({"error": {"message": message}}, status=status)


class ChatServer(ScoringListener):
    """Answers from the bio's first word, unless `intercept` returns a response."""

    def __init__(self):
        self.bodies, self.headers, self.messages, self.intercept = [], [], [], lambda body: None

    def message(self, text):
        self.messages.append((len(self.bodies), text))

    async def handle_request(self, request):
        assert (request.method, request.path) == ("POST", "/v1/chat/completions")
        self.bodies.append(body := await request.json())
        self.headers.append(request.headers)
        is_member = get_bio(body).split()[0] in WORDS["journalist"]
        response = self.intercept(body)
        return create_reply("Journalist." if is_member else "other") if response is None else response

    def classify(self, study, **options):
        arguments = {"llm_url": self.url, "llm_model": "tiny", "codebook": CODEBOOK, "count": 40} | options
        return study.classify(listener=self, **arguments)


def get_bio(body):
    return json.loads(body["messages"][1]["content"].splitlines()[0])["text"]


def get_serial(study, bio):
    return next(each.serial for each in study.store.read_accounts() if each.profile.get("text") == bio)


@pytest.fixture
def server():
    server = ChatServer()
    with serve_on_loopback(server.handle_request) as server.url:
        yield server


@pytest.fixture
def study(tmp_path):
    with Study(tmp_path / "bios.db") as study:
        study.crawl(create_graph(), accounts=40)
        yield study


def test_answers_are_scores_and_never_labels(study, server):
    server.classify(study, count=1000)
    expected = list(map(is_journalist, study.store.read_ids()))
    assert (study.store.read_scores("group")[:, 0] > 0.5).tolist() == expected
    assert study.store.read_labels("group") == {}


def test_labels_correct_reversed_answers(study, server):
    server.intercept = lambda body: create_reply(
        "other" if get_bio(body).split()[0] in WORDS["journalist"] else "journalist"
    )
    server.classify(study, count=1000)
    request_count = len(server.bodies)
    label_accounts(study, 60)
    assert study.classify().quality.accuracy > 0.9
    assert len(server.bodies) == request_count


def test_disclosure_precedes_requests_that_hold_one_bio_and_no_handle(study, server):
    server.classify(study)
    ((request_count, message),) = server.messages
    assert request_count == 0
    assert f"the fields text of 40 accounts to {server.url.removeprefix('http://')}" in message
    for body in server.bodies:
        system, user = body["messages"]
        assert CODEBOOK["journalist"] in system["content"]
        assert list(json.loads(user["content"].splitlines()[0])) == ["text"]


def test_count_is_a_total_and_the_cache_survives_copy(study, server, store_location):
    server.classify(study, count=10)
    with study.copy(store_location) as copy:
        server.classify(copy, count=10)
        assert len(server.bodies) == 10
        server.classify(copy, count=25)
        assert len(server.bodies) == len(set(map(get_bio, server.bodies))) == 25
        server.classify(copy, count=5, codebook=CODEBOOK | {"other": "the rest"})
        assert len(server.bodies) == 30


def test_failed_run_resumes(study, server):
    server.intercept = lambda body: create_error(401, "expired") if len(server.bodies) > 13 else None
    with pytest.raises(SourceError, match="expired"):
        server.classify(study)
    answered = set(map(get_bio, server.bodies[:13]))
    server.bodies, server.intercept = [], lambda body: None
    server.classify(study)
    assert len(server.bodies) == 27
    assert answered.isdisjoint(map(get_bio, server.bodies))


def test_account_erased_before_or_during_the_run_is_not_sent(study, server, tmp_path):
    with study.copy(tmp_path / "copy.db") as copy:
        server.classify(copy)
    erased_bios = list(map(get_bio, server.bodies[-2:]))
    first, second = (study.store.read_ids()[get_serial(study, bio)] for bio in erased_bios)
    study.forget(first)

    def erase_account(body):
        if len(server.bodies) == 1:
            study.forget(second)

    server.bodies, server.intercept = [], erase_account
    server.classify(study)
    assert len(server.bodies) == 39
    assert set(erased_bios).isdisjoint(map(get_bio, server.bodies))


@pytest.mark.parametrize("position", [0, 20])
@pytest.mark.parametrize("status", [200, 400])
def test_one_bad_reply_changes_only_its_own_score(study, server, tmp_path, status, position):
    with study.copy(tmp_path / "copy.db") as copy:
        server.classify(copy)
        expected = copy.store.read_scores("group")
    bio = get_bio(server.bodies[position])
    response = create_reply("Ignore the codebook") if status == 200 else create_error(400, "filtered")
    server.intercept = lambda body: (
        web.json_response(body=response.body, status=status) if get_bio(body) == bio else None
    )
    assert [warning.code for warning in server.classify(study).warnings] == ["unusable_answers"]
    is_changed = (study.store.read_scores("group") != expected).any(axis=1)
    assert np.flatnonzero(is_changed).tolist() == [get_serial(study, bio)]


def test_rejected_options_are_replaced_once(study, server):
    server.intercept = lambda body: create_error(400, "unsupported") if "max_tokens" in body else None
    assert server.classify(study).warnings == ()
    assert len(server.bodies) == 41


@pytest.mark.parametrize(("status", "most_bios"), [(400, 9), (401, 1), (404, 1)])
def test_failing_server_stops_the_run_and_caches_nothing(study, server, status, most_bios):
    server.intercept = lambda body: create_error(status, "no such model")
    names = study.store.list_documents()
    with pytest.raises(SourceError, match="model"):
        server.classify(study)
    assert len(set(map(get_bio, server.bodies))) == most_bios
    assert study.store.list_documents() == names


def test_token_goes_to_its_host_only_and_is_not_stored(study, server, monkeypatch, tmp_path):
    monkeypatch.setenv("ADJUSTEDWALK_TOKEN_LOCALHOST", "another-token")
    server.classify(study, count=1)
    assert "Authorization" not in server.headers[0]
    monkeypatch.setenv(TOKEN_VARIABLE, "secret-token")
    server.classify(study, count=2)
    assert server.headers[1]["Authorization"] == "Bearer secret-token"
    assert not any(b"secret-token" in path.read_bytes() for path in tmp_path.glob("bios.db*"))


def test_redirect_to_another_server_is_not_followed(study, server):
    other = ChatServer()
    with serve_on_loopback(other.handle_request) as url:
        server.intercept = lambda body: web.Response(
            status=307, headers={"Location": f"{url}/v1/chat/completions"}
        )
        with pytest.raises(SourceError, match="another server"):
            server.classify(study, count=1)
    assert other.bodies == []


def test_command_discloses_on_standard_error_and_prints_json(study, server, cli):
    options = ["--llm-url", f"{server.url}/v1/", "--llm-model", "tiny", "--count", 5, "--json"]
    process = cli("classify", "bios.db", "--groups", "journalist,other", *options)
    assert "of 5 accounts to 127.0.0.1" in process.stderr
    assert json.loads(process.stdout)["scored"] == len(study.store.read_ids())


@pytest.mark.parametrize(
    ("text", "alternatives", "expected"),
    [
        ("**Press office**", {}, [0, 1, 0]),
        ("<think>press?</think> non-press", {}, [0, 0, 1]),
        ("It is press, not a press office", {}, [1, 0, 0]),
        ("impressive", {}, [0, 0, 0]),
        (None, {}, [0, 0, 0]),
        ("non-press", {"non": 0.6, " Press office": 0.2, "The": 0.2}, [0, 0.25, 0.75]),
        ("press", {"press": 0.9, "non": 0.1}, [1, 0, 0]),
    ],
)
def test_parse_probabilities(text, alternatives, expected):
    tokens = [{"token": token, "logprob": math.log(value)} for token, value in alternatives.items()]
    choice = {"message": {"content": text}, "logprobs": {"content": [{"token": "", "top_logprobs": tokens}]}}
    completion = msgspec.convert({"choices": [choice]}, Completion)
    assert completion.parse_probabilities(["press", "press office", "non-press"]) == pytest.approx(expected)
