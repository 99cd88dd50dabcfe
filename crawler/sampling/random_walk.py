"""The random walk sampler: concurrent chains over one shared crawl state."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile

from adjustedwalk.estimation.designs.random_walk.transitions import Chain, Step
from adjustedwalk.estimation.errors import InputError

from ..errors import SourceError, StopCrawl
from ..http.responses import NotFoundError
from ..models import REFUSALS, Settings
from ..sources.base import Account, AccountCounts
from ..storage import documents
from ..storage.base import Store
from .crawl_state import NEEDS_CHECK, NEEDS_LIST
from .fetcher import MAX_UNVERIFIED_DENIALS, Fetcher
from .sampler import run_concurrently
lazy from .uniform.population import estimate_frame_size
lazy from .uniform.sampler import open_frame

_STEPS_BETWEEN_YIELDS = 512
_MAX_COUNTED_STARTS = 16
MAX_IDLE_STEPS = 10_000
"""Steps without a request, plus 20 per fetched account, after which the component counts as exhausted."""


class RandomWalkSampler:
    """A `Sampler` that fetches only what the next transition of a chain depends on."""

    def __init__(self, fetcher: Fetcher, settings: Settings) -> None:
        self._fetcher = fetcher
        self._state = fetcher.state
        self._settings = settings
        self._chains: list[Chain] = []
        self._counts: AccountCounts | None = None
        self._documents: dict[str, object] = {}

    async def start(self, names: Sequence[str]) -> None:
        """Take every chain through its first move, which proves that its start has a tie."""
        source = self._fetcher.source
        ids_by_name = {name: await source.resolve(name) for name in dict.fromkeys(names)}
        if not ids_by_name:
            start_id = await source.choose_start(self._settings.seed)
            ids_by_name = {start_id: start_id}
        starts = [(name, await self._fetch_start(name, start_id)) for name, start_id in ids_by_name.items()]
        starts = [starts[index % len(starts)] for index in range(self._settings.chains)]
        self._create_chains([Step(index, 0, serial) for index, (_, serial) in enumerate(starts)])
        await run_concurrently(
            map(self._leave_start, self._chains, [name for name, _ in starts], strict=True)
        )

    def resume(self, store: Store) -> None:
        self._create_chains(store.read_last_steps())
        self._counts = documents.load_record(store, documents.ACCOUNT_COUNTS, AccountCounts)

    async def run(self) -> str:
        await self._count_accounts()
        return (await run_concurrently(map(self._run_chain, self._chains)))[0]

    def take_documents(self) -> Mapping[str, object]:
        changed, self._documents = self._documents, {}
        return changed

    async def _count_accounts(self) -> None:
        """Record the source's size once, from the source itself or from a frame that the user named."""
        source, spec, counts = self._fetcher.source, self._settings.source, self._counts
        if counts is None:
            counts = AccountCounts()
            ids = {self._state.ids[chain.last.account] for chain in self._chains}
            # The walk is valid without the counts, and a closed instance may not publish them.
            with suppress(SourceError, NotFoundError):
                counts = await source.count_accounts(sorted(ids)[:_MAX_COUNTED_STARTS])
        names_frame = spec is not None and (spec.frame or spec.frame_url)
        if names_frame and not counts.total and (frame := open_frame(source, self._settings)):
            frame_size = await estimate_frame_size(self._fetcher, frame, self._settings)
            counts = AccountCounts(round(frame_size.size) or None)
        if counts != self._counts:
            self._documents[documents.ACCOUNT_COUNTS] = self._counts = counts

    def _create_chains(self, last_steps: Sequence[Step]) -> None:
        settings = self._settings
        self._chains = [Chain(step, seed=settings.seed, backtrack=settings.backtrack) for step in last_steps]

    async def _fetch_start(self, name: str, start_id: str) -> int:
        serial = self._state.add_account(Account(start_id))
        await self._fetcher.fetch_list(serial)
        if reason := self._state.closed.get(serial):
            cause = (
                "the source has no such account" if reason == "gone" else f"it is closed ({REFUSALS[reason]})"
            )
            raise InputError(
                f"Cannot start at {name!r}: {cause}.", code="closed_start", parameter="start", value=name
            )
        return serial

    async def _leave_start(self, chain: Chain, name: str) -> None:
        self._state.record_step(chain.last)
        untried = set(self._state.lists[chain.last.account])
        while untried:
            try:
                step = await self._advance_chain(chain)
            except StopCrawl:
                return
            if step.refusal is None:
                return
            untried.discard(step.other)
        raise InputError(
            f"Cannot start at {name!r}: it has no tie to an open account. Choose another `start`.",
            code="isolated_start",
            parameter="start",
            value=name,
        )

    async def _run_chain(self, chain: Chain) -> str:
        progress, counter = self._state.progress, self._fetcher.source.crawl_context.counter
        request_count, last_request_step = counter.count, chain.last.number
        try:
            while True:
                step_number = (await self._advance_chain(chain)).number
                if step_number % _STEPS_BETWEEN_YIELDS:
                    continue
                await asyncio.sleep(0)
                if counter.count != request_count:
                    request_count, last_request_step = counter.count, step_number
                idle_steps = step_number - last_request_step
                if (
                    self._settings.budget.steps is None
                    and idle_steps > MAX_IDLE_STEPS + 20 * progress.fetched
                ):
                    return "the walk finds no new accounts"
        except StopCrawl as stop:
            return str(stop)

    async def _advance_chain(self, chain: Chain) -> Step:
        state, (chain_index, step_number, current, _, _) = self._state, chain.last
        max_steps = self._settings.budget.steps
        # Steps are allocated to chains in advance, so that the result does not depend on their speed.
        if max_steps is not None and (step_number + 1) * self._settings.chains + chain_index >= max_steps:
            raise StopCrawl("the step budget is spent")
        entry = chain.propose_entry(state.lists[current])
        while True:
            transition = state.check_transition(current, entry)
            if transition is NEEDS_CHECK:
                await self._fetcher.check_ties(current, self._select_pair_checks(chain))
            elif transition is NEEDS_LIST:
                await self._fetcher.fetch_list(entry, current)
            else:
                step = chain.take_step(entry, transition)
                state.record_step(step)
                return step

    def _select_pair_checks(self, chain: Chain) -> list[int]:
        """Return the next proposal, and those that would follow if each were refused.

        They fill a batch. Without batches they cost nothing extra, since checking stops at the first tie,
        and that tie shows the denials before it to come from a working source.
        """
        state, current, batch_size = self._state, chain.last.account, self._fetcher.source.pair_batch
        if batch_size > 1 or not self._fetcher.validates:
            return list(dict.fromkeys(chain.peek_proposals(state.lists[current], batch_size)))
        proposals = dict.fromkeys(chain.peek_proposals(state.lists[current], MAX_UNVERIFIED_DENIALS))
        return list(
            takewhile(
                lambda entry: state.check_transition(current, entry) not in (None, NEEDS_LIST), proposals
            )
        )
