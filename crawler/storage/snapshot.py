"""A study as arrays and tables. Each is read from the store on first use, and cached."""

from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property

import numpy as np
from msgspec.json import Decoder
from msgspec.structs import replace
lazy import pandas as pd
lazy from scipy.sparse import csr_array, get_index_dtype

from adjustedwalk.estimation.arrays import Bools, Floats, Ints
from adjustedwalk.estimation.designs.random_walk.walk import Walk
from adjustedwalk.estimation.errors import InputError
lazy from adjustedwalk.estimation.designs.base import SamplingDesign
lazy from adjustedwalk.estimation.designs.random_walk.design import RandomWalkDesign
lazy from adjustedwalk.estimation.designs.respondent_driven.design import RespondentDrivenDesign
lazy from adjustedwalk.estimation.designs.respondent_driven.forest import RecruitmentForest
lazy from adjustedwalk.estimation.designs.uniform.design import UniformDesign
lazy from adjustedwalk.estimation.designs.uniform.sample import UniformSample
lazy from adjustedwalk.estimation.designs.uniform.selection import Windows

from ..arguments import require_integer
from ..models import RECRUITMENT, Progress
from . import documents
from .base import StepArrays, Store
lazy from ..filters import evaluate_filter
lazy from .dates import compute_date_column, list_date_columns
lazy from .profile_table import ProfileTableReader
lazy from .uniform_sample import assemble_sample

DEGREE = "degree"
_FOLLOWERS = "followers"
_PROBED_PROFILES = 1000


class Snapshot:
    """A consistent view of a study that a crawl may be extending.

    Every array is indexed by account serial, and truncated to `account_count`.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.settings = documents.load_settings(store)
        self.is_uniform = self.settings.design == "uniform"
        self.is_recruitment = self.settings.design == RECRUITMENT
        self._fields: list[str] | None = None
        self._columns: dict[str, pd.Series] = {}

    @cached_property
    def progress(self) -> Progress:
        return documents.load_progress(self.store)

    @cached_property
    def steps(self) -> StepArrays:
        return self.store.read_steps()

    @cached_property
    def walk(self) -> Walk:
        # One transaction, so that every step has its list and every list entry has its account.
        with self.store.transaction(write=False):
            steps, stored = self.steps, self.store.read_lists()
            self.progress = documents.load_progress(self.store)
        account_count = self.progress.seen
        length, confirmed = np.zeros(account_count, dtype=np.int64), np.zeros(account_count, dtype=bool)
        length[stored.account], confirmed[stored.account] = stored.length, stored.confirmed
        # An imported walk has lengths, but no entries.
        row_starts = np.zeros(account_count + 1, dtype=get_index_dtype(maxval=len(stored.entries)))
        np.cumsum(length if len(stored.entries) else 0 * length, out=row_starts[1:])
        indicators = np.ones(len(stored.entries), dtype=bool)
        return Walk(
            chain=steps.chain,
            number=steps.number,
            account=steps.account,
            other=steps.other,
            moved=(steps.refusal < 0) & (steps.other >= 0),
            length=length,
            lists=csr_array((indicators, stored.entries, row_starts), shape=(account_count,) * 2),
            confirmed=confirmed,
            burn_in=self.settings.burn_in,
        )

    @cached_property
    def uniform_sample(self) -> UniformSample:
        with self.store.transaction(write=False):
            extent, rounds = documents.load_frame_extent(self.store), self.store.read_rounds()
            self.progress = documents.load_progress(self.store)
        windows = Windows(extent.size, extent.width, self.settings.seed)
        return assemble_sample(windows, rounds, self.progress.seen)

    @cached_property
    def design(self) -> SamplingDesign:
        if self.is_recruitment:
            walk = self.walk
            forest = RecruitmentForest(walk.other[np.argsort(walk.account)])
            degrees = np.where(walk.length > 0, walk.length, np.nan)
            return RespondentDrivenDesign(forest, degrees, self.settings.population_size)
        return UniformDesign(self.uniform_sample) if self.is_uniform else RandomWalkDesign(self.walk)

    def assume_population_size(self, size: int | None) -> Snapshot:
        """Return this view with the weights for `size`. Only a respondent-driven sample's depend on it."""
        if size is None or not self.is_recruitment:
            return self
        require_integer("size", size, minimum=self.account_count + 1)
        view = copy(self)
        view.settings = replace(self.settings, population_size=size)
        vars(view).pop("design", None)
        return view

    @property
    def account_count(self) -> int:
        """The number of stored accounts, sampled or not."""
        return (self.uniform_sample if self.is_uniform else self.walk).account_count

    @property
    def sampled_serials(self) -> Ints:
        """The distinct accounts that a walk visited, or that a uniform sample drew."""
        return self.uniform_sample.accounts if self.is_uniform else self.walk.visited

    @cached_property
    def fetch_times(self) -> Floats:
        """When each profile was read, in seconds since the epoch. NaN for a file, or if not recorded."""
        times = np.full(self.account_count, np.nan)
        stored = {
            serial: time for serial, time in self.store.read_fetch_times().items() if serial < len(times)
        }
        times[list(stored)] = list(stored.values())
        return times

    @cached_property
    def ids(self) -> list[str]:
        account_count = self.account_count
        return self.store.read_ids()[:account_count]

    def read_profiles(self) -> pd.DataFrame:
        """Return every account's profile, with row i for serial i. The table is too large to cache."""
        return ProfileTableReader(self.store).read_table(range(self.account_count))

    def load_columns(self, names: Iterable[str | None]) -> Mapping[str, pd.Series]:
        """Read the profile fields among `names`, in any letter case, and return all that are cached.

        One pass over the profiles serves any number of fields, so name them together.
        """
        keys = {name.casefold() for name in names if name is not None}
        if self._fields is not None:
            keys &= {field.casefold() for field in self._fields if field not in self._columns}
        if keys:
            reader = ProfileTableReader(self.store, lambda field: field.casefold() in keys)
            table = reader.read_table(range(self.account_count))
            self._columns |= {field: table[field] for field in table.columns}
            self._fields = reader.schema.names
        return self._columns

    def get_column(self, name: str) -> pd.Series:
        """Return the profile column `name`, or the degrees. An exact match precedes a caseless one."""
        self.load_columns([name])
        fields = self._fields or []
        field = name if name in fields else {each.casefold(): each for each in fields}.get(name.casefold())
        if field is not None:
            return self._columns[field]
        date_columns = list_date_columns(fields, self.fetch_times)
        if name.casefold() in date_columns:
            return compute_date_column(name.casefold(), self.get_column, self.fetch_times)
        if name.casefold() != DEGREE:
            raise InputError(
                f"The profiles have no column {name!r}; expected one of: "
                f"{', '.join([*fields, *date_columns, DEGREE])}.",
                code="unknown_column",
                value=name,
            )
        if not self.exact_degrees:
            raise InputError(
                "Degrees are not known exactly in this study. Use a column such as followers"
                + ("." if self.is_uniform else ", or crawl a new study with `exact_degrees=True`."),
                code="inexact_degrees",
                value=name,
            )
        if self.is_uniform:
            return pd.Series(self.uniform_sample.degree, name=DEGREE)
        return pd.Series(self.walk.length, name=DEGREE).where(self.walk.length > 0)

    @property
    def exact_degrees(self) -> bool:
        """Whether every visited account's list contains confirmed ties only."""
        if self.is_uniform:
            return not np.isnan(self.uniform_sample.degree[self.sampled_serials]).any()
        return bool(self.walk.confirmed[self.walk.visited].all())

    def compute_domain_mask(self, where: str | None) -> Bools | None:
        """Return a mask of the accounts that satisfy `where`, or None if `where` is None."""
        return None if where is None else self.check_domain(self.evaluate_condition(where), where)

    def evaluate_condition(self, where: str, constants: Mapping[str, str | None] | None = None) -> Bools:
        """Return the mask of `where`. Each column in `constants` has that value for every account.

        If a column is missing for any account that was only listed, the mask has fetched accounts only.
        """
        # Only in a walk do the partial profiles of listed accounts carry weight.
        is_complete = self.is_uniform or self.is_recruitment
        fetched = np.ones(self.account_count, dtype=bool) if is_complete else self.walk.length > 0
        evaluable = np.ones_like(fetched)

        def get_filter_column(name: str) -> pd.Series:
            values = self.get_column(name)
            # A list may omit a field that the account's full profile has.
            if values[~fetched].isna().any():
                evaluable[:] = fetched
            return values

        return evaluate_filter(where, get_filter_column, constants) & evaluable

    def check_domain(self, domain: Bools, where: str) -> Bools:
        """Return `domain`, the mask of `where`. Raises InputError if it has no sampled account."""
        if not domain[self.sampled_serials].any():
            raise InputError(
                f"No {'sampled' if self.is_uniform else 'visited'} account meets the condition {where!r}; "
                f"expected at least 1 of {len(self.sampled_serials):,}. Widen `where`, or crawl further.",
                code="empty_domain",
                parameter="where",
                value=where,
            )
        return domain

    def resolve_ranking(self, column: str | None = None) -> tuple[str, Floats | None]:
        """Return the name and values that visibility ranks by. Values of None stand for list lengths.

        The default is the numeric followers column if visited accounts have one, and otherwise degree.
        """
        if column is not None:
            values = self.get_column(column)
            if values.dtype.kind not in "iuf":
                raise InputError(
                    f"The column {values.name!r} is not numeric. Choose a numeric column for `rank`.",
                    code="non_numeric_rank",
                    parameter="rank",
                    value=column,
                )
            return str(values.name), values.to_numpy(dtype=float, na_value=np.nan)
        return self._follower_ranking or (DEGREE if self.exact_degrees else "list length", None)

    def describe_population(self, where: str | None = None) -> str:
        """Return the population of the estimates as a noun phrase."""
        restriction = f", where {where}" if where else ""
        if self.is_uniform:
            # Accounts without ties count too, so the definition of a tie must not read as a restriction.
            accounts, _, ties = self.settings.population.partition(" tied by ")
            frame = documents.load_frame_extent(self.store).description
            definition = ties and f" (ties are {ties})"
            return f"all {accounts.removesuffix(',')}{frame and ', '}{frame}{definition}{restriction}"
        start = "the seeds" if self.is_recruitment else "the start of the walk"
        return f"{self.settings.population}, connected to {start}{restriction}"

    @cached_property
    def _follower_ranking(self) -> tuple[str, Floats] | None:
        # Field names come from visited accounts, so that a study without followers reads no other profile.
        pages = self.store.read_profile_pages(self.sampled_serials[:_PROBED_PROFILES].tolist())
        names = {name for page in pages for profile in Decoder().decode_lines(page) for name in profile}
        for name in sorted((name for name in names if name.casefold() == _FOLLOWERS), reverse=True):
            followers = self.store.read_numeric_field(name)[: self.account_count]
            if not np.isnan(followers[self.sampled_serials]).all():
                return name, followers
        return None
