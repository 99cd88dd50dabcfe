"""A source that replays another study offline."""

from collections.abc import Sequence
from dataclasses import replace

from adjustedwalk.estimation.errors import InputError

from ..errors import StopCrawl
from ..sources.base import Account, AccountCounts, Listing, Source
from ..storage import documents
from ..storage.registry import open_store
from .crawl_state import CrawlState
lazy from .request import CrawlRequest

# Refusing such a step instead would describe the crawled region, not the network.
_UNREAD_REASON = "the replayed study never read the next account"


class ReplaySource(Source):
    """Serves the lists and pair checks of the study at `location`, and stops the crawl at any other."""

    lists_in_order = True

    def __init__(self, location: str) -> None:
        with open_store(location) as store:
            self._settings = documents.load_settings(store)
            if self._settings.source is None:
                raise InputError(
                    f"{store.location} holds an imported sample, which has no lists to replay.",
                    code="imported_walk",
                    parameter="source",
                    value=store.location,
                )
            self.population, self.max_list = self._settings.population, self._settings.source.max_list
            self.rounds = store.read_rounds()
            is_uniform = self._settings.design == "uniform"
            self.frame_extent = documents.load_frame_extent(store) if is_uniform else None
            steps = store.read_steps()
            self._start_serials = steps.account[steps.number == 0].tolist()
            self._state = CrawlState.load(store)
            # Entries that a list showed as closed were not stored in it.
            self.accounts = [
                Account(stored.id, stored.profile, stored.closed if is_uniform else None)
                for stored in store.read_accounts()
            ]
            self._fetch_times = store.read_fetch_times()
            self._counts = documents.load_record(store, documents.ACCOUNT_COUNTS, AccountCounts)

    def apply_defaults(self, request: CrawlRequest) -> CrawlRequest:
        """Fill unset fields from the original, since any other path soon leaves the stored region."""
        original = self._settings
        fixed: dict[str, object] = {"design": original.design, "target": original.target}
        fixed |= {"seed": original.seed} if self.frame_extent else {}
        for name, value in fixed.items():
            if (requested := getattr(request, name)) not in (None, value):
                raise InputError(
                    f"The replayed study has `{name}` {value!r}, so it cannot give {requested!r}.",
                    code="inapplicable_option",
                    parameter=name,
                    value=requested,
                )
        return replace(
            request,
            design=original.design,
            target=original.target,
            start=request.start or tuple(self._state.ids[serial] for serial in self._start_serials),
            budget=request.resolve_budget(original),
            seed=original.seed if request.seed is None else request.seed,
            chains=request.chains or (None if request.start else original.chains),
            burn_in=original.burn_in if request.burn_in is None else request.burn_in,
            backtrack=original.backtrack if request.backtrack is None else request.backtrack,
        )

    async def count_accounts(self, start_ids: Sequence[str]) -> AccountCounts:
        return self._counts or AccountCounts()

    def get_fetch_time(self, account_id: str) -> int | None:
        return self._fetch_times.get(self._state.serials.get(account_id, -1))

    async def fetch(self, account_id: str) -> Listing:
        state = self._state
        serial = state.serials.get(account_id)
        if serial is None or not state.is_fetched(serial):
            raise StopCrawl(_UNREAD_REASON)
        if serial in state.closed:
            return Listing(Account(account_id, closed=state.closed[serial]))
        entries = [self.accounts[entry] for entry in state.lists[serial]]
        return Listing(self.accounts[serial], entries, serial not in state.unconfirmed)

    async def check_ties(self, account_id: str, other_ids: Sequence[str]) -> Sequence[bool]:
        serials = self._state.serials
        results = [self._state.infer_pair_check(serials[account_id], serials[other]) for other in other_ids]
        if None in results:
            raise StopCrawl(_UNREAD_REASON)
        return list(map(bool, results))
