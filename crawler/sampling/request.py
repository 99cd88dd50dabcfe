"""The arguments of a crawl, and how they combine with the study's stored settings."""

from dataclasses import dataclass, field
from importlib.metadata import version

from msgspec.structs import replace

from adjustedwalk.estimation.designs.uniform.selection import REQUEST_BUDGETS
from adjustedwalk.estimation.errors import InputError

from ..arguments import require_integer
from ..models import Budget, Settings, SourceSpec
from ..sources.base import Source
from .registry import SAMPLERS

DEFAULT_BUDGET = Budget(accounts=2000)
MAX_CHAINS = 256
_FIXED_OPTIONS = ("design", "target", "seed", "chains", "backtrack")
_LIST_OPTIONS = ("ties", "exact_degrees", "max_list")
_ADDRESS_OPTIONS = ("location", "api_url")


@dataclass(frozen=True, kw_only=True)
class CrawlRequest:
    """None keeps the study's value, or the default in a new study."""

    design: str | None = None
    target: str | None = None
    start: tuple[str, ...] = ()
    budget: Budget = field(default_factory=Budget)
    seed: int | None = None
    chains: int | None = None
    backtrack: bool | None = None
    burn_in: int | None = None

    def __post_init__(self) -> None:
        for name, choices in (("design", SAMPLERS), ("target", REQUEST_BUDGETS)):
            if (choice := getattr(self, name)) not in (None, *choices):
                raise InputError(
                    f"`{name}` must be {' or '.join(choices)}, not {choice!r}.",
                    code=f"unknown_{name}",
                    parameter=name,
                    value=choice,
                )
        budget = self.budget
        counts = {"accounts": budget.accounts, "requests": budget.requests, "steps": budget.steps}
        for name, value in {**counts, "chains": self.chains}.items():
            require_integer(name, value, minimum=1)
        require_integer("seed", self.seed, minimum=0)
        require_integer("burn_in", self.burn_in, minimum=0)

    def resolve_budget(self, stored: Settings | None) -> Budget:
        if self.budget != Budget():
            return self.budget
        return DEFAULT_BUDGET if stored is None else stored.budget

    def build_settings(self, stored: Settings | None, spec: SourceSpec, source: Source) -> Settings:
        settings = (
            self._create_settings(spec, source)
            if stored is None
            else self._update_settings(stored, spec, source)
        )
        if settings.design == "uniform":
            self._reject_walk_options(spec)
        elif settings.target != "all":
            raise InputError(
                "`target` applies to a uniform sample, and this is a walk. Omit it, or use "
                "`design='uniform'`.",
                code="inapplicable_option",
                parameter="target",
                value=settings.target,
            )
        if settings.budget.steps is not None and settings.budget.steps < settings.chains:
            raise InputError(
                f"{settings.chains} chains need at least as many `steps`, not {settings.budget.steps}.",
                code="too_few_steps",
                parameter="steps",
                value=settings.budget.steps,
            )
        return settings

    def _reject_walk_options(self, spec: SourceSpec) -> None:
        options = {
            "start": self.start,
            "steps": self.budget.steps,
            "backtrack": self.backtrack,
            "burn_in": self.burn_in,
            "exact_degrees": spec.exact_degrees,
        }
        if name := next((name for name, value in options.items() if value), None):
            raise InputError(
                f"`{name}` applies to a walk, and this is a uniform sample. Omit it, or begin a study with "
                "`design='walk'`.",
                code="inapplicable_option",
                parameter=name,
                value=options[name],
            )

    def _create_settings(self, spec: SourceSpec, source: Source) -> Settings:
        start_count = len(set(self.start))
        chains = self.chains or max(source.chains, start_count)
        if chains < start_count:
            raise InputError(
                f"{start_count} starts need at least {start_count} `chains`, not {chains}.",
                code="too_few_chains",
                parameter="chains",
                value=chains,
            )
        if chains > MAX_CHAINS:
            raise InputError(
                f"`chains` must be at most {MAX_CHAINS}, not {chains}. A few long chains do best.",
                code="too_many_chains",
                parameter="chains",
                value=chains,
            )
        is_uniform_by_default = not self.start and (spec.frame or source.samples_frame_by_default)
        return Settings(
            source=spec,
            design=self.design or ("uniform" if is_uniform_by_default else "walk"),
            target=self.target or "all",
            fingerprint=source.fingerprint,
            population=source.population,
            seed=self.seed or 0,
            chains=chains,
            backtrack=bool(self.backtrack),
            burn_in=self.burn_in,
            budget=self.resolve_budget(None),
            version=version("adjustedwalk"),
        )

    def _update_settings(self, stored: Settings, spec: SourceSpec, source: Source) -> Settings:
        for name in _FIXED_OPTIONS:
            if getattr(self, name) is not None:
                _require_unchanged(name, getattr(stored, name), getattr(self, name))
        for name in _LIST_OPTIONS if stored.fingerprint else _LIST_OPTIONS + _ADDRESS_OPTIONS:
            _require_unchanged(name, getattr(stored.source, name), getattr(spec, name))
        if stored.design == "uniform" and stored.source:
            _require_unchanged("frame_url", stored.source.frame_url, spec.frame_url)
            if not stored.source.frame:
                _require_unchanged("frame", None, spec.frame)
        if source.fingerprint != stored.fingerprint:
            raise InputError(
                "This is not the network that the study began on: its accounts, ties or columns differ. "
                "Give the original source, or begin a new study.",
                code="source_changed",
                parameter="source",
            )
        return replace(
            stored,
            source=spec,
            burn_in=stored.burn_in if self.burn_in is None else self.burn_in,
            budget=self.resolve_budget(stored),
        )


def _require_unchanged(name: str, stored: object, requested: object) -> None:
    if stored != requested:
        parameter = "source" if name == "location" else name
        raise InputError(
            f"The study began with `{parameter}` {stored!r} and cannot continue with {requested!r}. "
            "Omit it to resume, or begin a new study.",
            code="setting_changed",
            parameter=parameter,
            value=requested,
        )
