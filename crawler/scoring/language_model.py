"""Asking a language model for each account's group, one profile a request, with a budget and a cache."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from itertools import batched

import numpy as np
from yarl import URL

from adjustedwalk.estimation.arrays import Floats
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.messages import format_count

from ..errors import SourceError
from ..http.auth import Credential
from ..http.client import HttpClient
from ..http.event_loop import run_in_thread
from ..http.request_context import REQUEST_ACCOUNT, RequestFailedError
from ..http.responses import NotFoundError
from ..http.retry import LOOPBACK_RETRY_POLICY, RetryPolicy
from ..http.urls import is_loopback, parse_api_url
from ..labelling.labels import find_unlabellable
from ..labelling.records import Variable
from ..storage.model_cache import ModelCache
from ..storage.snapshot import Snapshot
from .chat_protocol import (
    REASONING_OPTIONS,
    SHORT_REPLY_OPTIONS,
    Completion,
    build_instructions,
    build_question,
)
from .model_inputs import ScoringListener, select_text_fields, write_open_outputs
from .settings import LanguageModelSettings

CONCURRENCY = 4
MAX_CONSECUTIVE_FAILURES = 8
"""Fewer failures are attributed to the profiles, and more to the server."""
REQUEST_TIMEOUT_SECONDS = 300
_PATH = "/chat/completions"


def create_settings(variable: Variable, llm_url: str, llm_model: str) -> LanguageModelSettings:
    """Validate the arguments, and return the settings that identify their answers in the cache."""
    url = parse_api_url(llm_url.strip().rstrip("/").removesuffix(_PATH))
    if not variable.groups:
        message = "A language model needs the groups. Pass `codebook` or `groups`."
        raise InputError(message, code="no_groups", parameter="groups")
    url = url.with_path("/v1") if url.path == "/" else url
    return LanguageModelSettings(str(url), llm_model, build_instructions(variable), variable.groups)


def update_answers(
    snapshot: Snapshot, settings: LanguageModelSettings, count: int, listener: ScoringListener
) -> None:
    """Ask about the most important accounts until `count` have a cached reply.

    Raises:
        SourceError: The server is unreachable, or denies or fails the requests. Earlier replies are kept.
    """
    cache = ModelCache(snapshot.store, settings.cache_key)
    fields = select_text_fields(snapshot, count)
    missing = cache.find_missing(
        (serial, json.dumps(row, ensure_ascii=False)) for serial, row in fields.items()
    )
    cached_count = len(cache.get_account_outputs(snapshot.design.node_count)[0])
    if missing := missing[: max(count - cached_count, 0)]:
        url, names = (
            URL(settings.url),
            dict.fromkeys(name for serial, _ in missing for name in fields[serial]),
        )
        is_unencrypted = url.scheme == "http" and not is_loopback(url)
        listener.message(
            f"Sending the codebook and the fields {', '.join(names)} of "
            f"{format_count(len(missing), 'account')} to {url.host_port_subcomponent}"
            f"{', unencrypted' * is_unencrypted}, for the model {settings.model}. "
            "Ids, handles, labels and opted-out accounts are not sent."
        )
        with run_in_thread(_request_answers(snapshot, settings, cache, missing, listener)) as future:
            future.result()


async def _request_answers(
    snapshot: Snapshot,
    settings: LanguageModelSettings,
    cache: ModelCache,
    inputs: Sequence[tuple[int, str]],
    listener: ScoringListener,
) -> None:
    store, title = snapshot.store, f"Asking {settings.model}"
    has_succeeded = bool(cache.get_account_outputs(snapshot.design.node_count)[0].size)
    failures: dict[tuple[int, str], RequestFailedError] = {}
    answers: dict[tuple[int, str], Floats] = {}

    async def request_answer(serial: int, text: str) -> None:
        try:
            with REQUEST_ACCOUNT.set(snapshot.ids[serial]):
                answers[serial, text] = await client.request_probabilities(text)
        except RequestFailedError as error:
            failures[serial, text] = error

    def write_answers() -> None:
        # Once the server is known to work, a failure is cached as no answer, or it would block resumption.
        write_open_outputs(store, cache, dict.fromkeys(failures, np.zeros(len(settings.groups))) | answers)
        answers.clear()
        failures.clear()

    listener.progress(title, done_count := 0, len(inputs))
    async with aclosing(_ChatClient(settings, listener)) as client:
        # The first profile goes alone, so that a wrong URL, model or token discloses as little as possible.
        for batch in [inputs[:1], *batched(inputs[1:], CONCURRENCY, strict=False)]:
            closed_serials = find_unlabellable(store, [serial for serial, _ in batch])
            try:
                async with asyncio.TaskGroup() as group:
                    for serial, text in batch:
                        if serial not in closed_serials:
                            group.create_task(request_answer(serial, text))
            except* SourceError as errors:
                raise errors.exceptions[0] from None
            finally:
                if answers:
                    has_succeeded = True
                    write_answers()
            if len(failures) >= MAX_CONSECUTIVE_FAILURES:
                break
            listener.progress(title, done_count := done_count + len(batch), len(inputs))
    if len(failures) >= (MAX_CONSECUTIVE_FAILURES if has_succeeded else 1):
        raise next(iter(failures.values()))
    write_answers()


class _ChatClient:
    def __init__(self, settings: LanguageModelSettings, listener: ScoringListener) -> None:
        url, self._settings = URL(settings.url), settings
        credential, policy = (
            Credential.for_host(url),
            LOOPBACK_RETRY_POLICY if is_loopback(url) else RetryPolicy(),
        )
        self._http = HttpClient(
            url,
            on_request=lambda: None,
            report=listener.message,
            retry_policy=replace(policy, request_timeout=REQUEST_TIMEOUT_SECONDS),
            credential=credential,
        )
        if self._http.sends_token:
            listener.message(f"Sending the token in {credential.variable} to {url.host}.")
        # The first options that give a reply are kept, so that no later profile can change them.
        self._candidates: list[Mapping[str, object]] = [SHORT_REPLY_OPTIONS, REASONING_OPTIONS]

    async def aclose(self) -> None:
        await self._http.close()

    async def request_probabilities(self, profile: str) -> Floats:
        candidates = self._candidates
        for options in candidates:
            try:
                completion = await self._request_completion(profile, options)
            except RequestFailedError:
                if options is candidates[-1]:
                    raise
                continue
            if completion.get_text():
                self._candidates = [options]
                break
        return completion.parse_probabilities(self._settings.groups)

    async def _request_completion(self, profile: str, options: Mapping[str, object]) -> Completion:
        settings = self._settings
        messages = [
            {"role": "system", "content": settings.instructions},
            {"role": "user", "content": build_question(profile, settings.groups)},
        ]
        query = {"model": settings.model, "messages": messages, **options}
        try:
            return await self._http.get(_PATH, lambda response: response.decode(Completion), query=query)
        except NotFoundError:
            raise SourceError(
                f"{settings.url}{_PATH} does not exist, or has no model {settings.model!r}. "
                "Check `llm_url` and `llm_model`.",
                code="unknown_llm_model",
            ) from None
