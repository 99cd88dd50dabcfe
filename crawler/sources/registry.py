"""Resolves a user's `source` argument to a `Source`, and to the `SourceSpec` that reopens it."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

import msgspec
lazy import networkx as nx

from adjustedwalk.estimation.errors import InputError
lazy from adjustedwalk.estimation.graphs.network import Network

from ..io.paths import expand_user_path
from ..models import PLATFORMS, SourceSpec
from ..storage.registry import is_study
from .base import Source
lazy from ..http.urls import parse_api_url
lazy from ..io.networks import convert_graph, hide_columns, read_network
lazy from .api import ApiSource
lazy from .bluesky import BlueskySource
lazy from .configured_api import ConfiguredApiSource
lazy from .github import GitHubSource
lazy from .mastodon import MastodonSource
lazy from .memory import MemorySource
lazy from .plain import PlainSource

type SourceLike = str | os.PathLike[str] | Source | Network | nx.Graph[Any]

_FILE_OPTIONS = ("nodes", "hide", "directed", "reading")


class SourceOptions(TypedDict, total=False):
    """The source's settings in `Study.crawl`. None keeps the study's value or the default.

    Attributes:
        api_url: The platform's server.
        nodes: The node table of an edge file.
        hide: The columns to keep from the crawl, such as the true group.
        directed: Whether an edge file's rows are follows, not ties.
        ties: Which follows make a tie. The default is "mutual".
        exact_degrees: Spend extra requests so that each list contains only ties.
        max_list: The longest list to read (default 50,000).
        rate: The maximum requests per second.
        reading: Options for parsing files, as listed in `ReadOptions`.
        frame: A table of the ids of all accounts, which replaces the source's own frame.
        frame_url: The URL of Bluesky's PLC directory.
    """

    api_url: str | None
    nodes: str | os.PathLike[str] | None
    hide: str | Sequence[str] | None
    directed: bool | None
    ties: Literal["mutual", "either"] | None
    exact_degrees: bool | None
    max_list: int | None
    rate: float | None
    reading: Mapping[str, str] | None
    frame: str | os.PathLike[str] | None
    frame_url: str | None


def open_source(
    source: SourceLike | None,
    options: SourceOptions,
    stored_spec: SourceSpec | None,
    open_replay: Callable[[str], Source],
) -> tuple[SourceSpec, Source]:
    """Return the specification to store, and the source. No request is sent.

    Args:
        source: The user's argument, or None to reopen `stored_spec`.
        options: Overrides of `stored_spec`.
        stored_spec: The study's specification, or None for a new study.
        open_replay: Returns the source for the location of another study.

    Raises:
        InputError: The source does not exist, or an option is invalid or does not apply to it.
    """
    if not isinstance(options.get("nodes"), str | os.PathLike | None):
        raise InputError(
            "`nodes` must be a file's path. For data frames, crawl read_network(edges, nodes).",
            code="invalid_option",
            parameter="nodes",
        )
    spec = _merge_spec(source, options, stored_spec)
    if spec.location != "bluesky":
        _reject_options(options, ("frame_url",), "a source other than bluesky")
    # `reading` also applies to a file of ids.
    file_options = [name for name in _FILE_OPTIONS if not (name == "reading" and spec.frame)]
    if isinstance(source, Source):
        _reject_options(options, file_options, "a Source object, which decides its own profiles and ties")
        return spec, source
    if not isinstance(source, str | os.PathLike | None):
        network = _convert_network(source, spec)
        unused = ["nodes", "api_url"] + ["reading"] * (not spec.frame) + ["directed"] * (not network.directed)
        _reject_options(options, unused, "a graph in memory, which has its own attributes and direction")
        return spec, MemorySource(network, ties=spec.ties)
    location = spec.location
    if not location:
        raise InputError(
            "This study was crawled from a program's own source object. Pass it as `source` again.",
            code="missing_source",
            parameter="source",
        )
    if source is None and Path(location).is_absolute() and not Path(location).exists():
        raise InputError(
            f"The study's source {location} no longer exists. Give its new path as `source`.",
            code="source_not_found",
            parameter="source",
            value=location,
        )
    if location in PLATFORMS or location.startswith(("http://", "https://")) or location.endswith(".toml"):
        _reject_options(options, file_options, "an API. It describes an edge file, as crawled or served")
        return spec, create_api_source(spec)
    if is_study(location):
        _reject_options(options, (*_FILE_OPTIONS, "api_url", "frame"), "the replay of a study")
        return spec, open_replay(location)
    _reject_options(options, ("api_url",), "an edge file")
    network = read_network(location, spec.nodes, hide=spec.hide, directed=spec.directed, reading=spec.reading)
    return spec, MemorySource(network, ties=spec.ties)


def create_api_source(spec: SourceSpec) -> ApiSource:
    """Return the source for a platform's name, a TOML description or the mock's URL. No request is sent."""
    for name, value in (("rate", spec.rate), ("max_list", spec.max_list)):
        if value is not None and not 0 < value < math.inf:
            raise InputError(
                f"`{name}` must be positive and finite, not {value}.",
                code="invalid_option",
                parameter=name,
                value=value,
            )
    match spec.location:
        case "bluesky":
            return BlueskySource(spec)
        case "mastodon":
            return MastodonSource(spec)
        case "github":
            return GitHubSource(spec)
        case location if "://" not in location:
            return ConfiguredApiSource(spec)
    _reject_options({"api_url": spec.api_url}, ("api_url",), "a source that is itself a URL")
    return PlainSource(parse_api_url(spec.location), spec)


def _reject_options(options: Mapping[str, object], names: Sequence[str], source_kind: str) -> None:
    """An ignored option could expose a hidden column or misstate what a tie is."""
    for name in names:
        if options.get(name):
            raise InputError(
                f"`{name}` does not apply to {source_kind}.", code="inapplicable_option", parameter=name
            )


def _merge_spec(
    source: SourceLike | None, options: SourceOptions, stored_spec: SourceSpec | None
) -> SourceSpec:
    if unknown := options.keys() - SourceOptions.__annotations__.keys():
        raise InputError(
            f"A crawl has no option {min(unknown)!r}.", code="unknown_option", value=min(unknown)
        )
    fields = msgspec.structs.asdict(stored_spec or SourceSpec(location=""))
    fields |= {name: value for name, value in options.items() if value is not None}
    if source is not None:
        fields["location"] = (
            _normalize_location(os.fspath(source)) if isinstance(source, str | os.PathLike) else ""
        )
    for name in ("nodes", "frame"):
        if isinstance(fields[name], str | os.PathLike) and fields[name]:
            fields[name] = str(expand_user_path(fields[name]).resolve())
    if isinstance(fields["hide"], str):
        fields["hide"] = [fields["hide"]]
    try:
        return msgspec.convert(fields, SourceSpec)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`", "'")
        raise InputError(f"An option of the source is invalid: {cause}.", code="invalid_option") from None


def _normalize_location(name: str) -> str:
    if name.lower() in PLATFORMS:
        return name.lower()
    if "://" in name:
        return name.rstrip("/")
    if not expand_user_path(name).is_file():
        raise InputError(
            f"The source {name!r} is not a file, a URL or one of {', '.join(PLATFORMS)}.",
            code="source_not_found",
            parameter="source",
            value=name,
        )
    return str(expand_user_path(name).resolve())


def _convert_network(network: Network | nx.Graph[Any], spec: SourceSpec) -> Network:
    if isinstance(network, Network):
        return hide_columns(network, spec.hide)
    if hasattr(network, "is_directed"):
        return convert_graph(network, hide=spec.hide)
    raise InputError(
        "`source` must be a path, a URL, a networkx graph, a Network or a Source, not a "
        f"{type(network).__name__}. For data frames, crawl read_network(edges, nodes).",
        code="invalid_source",
        parameter="source",
    )
