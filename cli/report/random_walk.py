"""The report's text and diagnostics for a random walk."""

from collections.abc import Iterator, Mapping
from typing import Any

from adjustedwalk.crawler.models import PLATFORMS
from adjustedwalk.crawler.services.report_data import ReportData
from adjustedwalk.estimation.designs.random_walk.weights import BATCH_COUNT
from adjustedwalk.estimation.messages import format_count

from ..formatting import format_fixed, format_percent
from ..plots.curves import plot_running_estimates
from .document import Block, FigureBlock, Paragraph, Section
from .population import describe_source
from .results import format_omitted_groups, get_plotted_groups

WALK_COVERAGE = (
    "That is every account that a longer walk could reach, not only those crawled. It excludes accounts "
    "without ties, and parts of the network that no path joins to the start."
)


def describe_walk_diagnostics(diagnostics: Mapping[str, Any]) -> Paragraph:
    chain_count, r_hat = diagnostics["chains"], diagnostics["r_hat"]
    compared = "the two halves of the walk" if chain_count == 1 else f"the {chain_count} chains"
    agreement = "" if r_hat is None else f" R-hat, which is 1 when {compared} agree, is {r_hat:.2f}."
    return Paragraph(
        "Consecutive steps are correlated. For the trait that changes most slowly along the walk, the "
        f"{diagnostics['steps']:,} steps after the burn-in are equivalent to about "
        f"{format_fixed(diagnostics['effective_steps'], 0)} independent ones (a design effect of "
        f"{format_fixed(diagnostics['design_effect'], 1)}).{agreement} The few accounts with the largest "
        f"weights carry {format_percent(diagnostics['heaviest_weight'], 1)} of the total."
    )


class RandomWalkDescription:
    """Implements `DesignDescription`."""

    account_adjective = "visited"
    coverage = WALK_COVERAGE
    variance_method = (
        f"The walk’s variance was estimated from the {BATCH_COUNT} batches, and inflated where it mixed "
        "slowly, to allow for communities that it may have missed."
    )
    size_method = (
        "The population’s size was estimated from collisions between distant parts of the walk, at one "
        "account or across a tie (after Katzir et al., 2011)."
    )

    def __init__(self, data: ReportData) -> None:
        self._data, self._snapshot = data, data.analysis.snapshot
        self._burn_in = data.descriptives.details["diagnostics"]["burn_in"]

    def list_facts(self) -> Iterator[tuple[str, str]]:
        progress = self._snapshot.progress
        yield f"{len(self._snapshot.walk.visited):,}", "accounts visited"
        yield f"{progress.steps:,}", "steps of a random walk"
        if progress.requests:
            yield f"{progress.requests:,}", "requests"

    def describe_sampling(self) -> Iterator[str]:
        settings, progress, walk = self._snapshot.settings, self._snapshot.progress, self._snapshot.walk
        chain_count = int((walk.number == 0).sum())
        extent = (
            f"took {format_count(progress.steps, 'step')} in {format_count(chain_count, 'chain')} and "
            f"visited {len(walk.visited):,} distinct accounts"
        )
        if settings.source is None:
            yield f"We imported a random walk made with other software, which {extent}."
        else:
            kind = (
                "simple random walk"
                if settings.backtrack
                else "non-backtracking random walk (Lee et al., 2012)"
            )
            yield (
                f"We crawled {describe_source(settings)} by a {kind} with seed {settings.seed}, which "
                f"{extent} at a cost of {format_count(progress.requests, 'request')}."
            )
        if refusal_count := progress.steps - progress.moves - chain_count:
            yield (
                f"In {refusal_count:,} of the steps the move was refused, because the account drawn was "
                "closed or the tie did not hold; the walk then stayed where it was, and the stay counted as "
                "a step."
            )
        if self._burn_in:
            chains = "the chain" if chain_count == 1 else "each chain"
            yield f"The first {format_count(self._burn_in, 'move')} of {chains} carried no weight (burn-in)."
        is_degree = self._snapshot.exact_degrees and not refusal_count
        length = "its account’s degree" if is_degree else "the length of the list that it drew from"
        yield f"Each remaining step was weighted by the inverse of {length} (Volz and Heckathorn, 2008)."
        groups = self._data.groups
        is_plain = groups is not None and groups.estimates.details["diagnostics"]["plain"]
        pooled = groups.estimates if groups and not is_plain else self._data.descriptives
        if pooled.details["diagnostics"]["plain"]:
            yield f"The steps were split into {BATCH_COUNT} consecutive batches."
            return
        observed = "visited or seen in a list" if pooled.details["diagnostics"]["lists_pooled"] else "visited"
        yield (
            f"The steps were split into {BATCH_COUNT} consecutive batches. To lower the variance"
            f"{' of the degree distribution' * is_plain}, the weight of a step on an account that another "
            f"batch had also {observed} was spread evenly over all such accounts."
        )

    def list_settings(self) -> Iterator[tuple[str, str]]:
        settings = self._snapshot.settings
        if source := settings.source:
            kind = "Simple" if settings.backtrack else "Non-backtracking"
            yield "Walk", f"{kind}, {format_count(settings.chains, 'chain')}, seed {settings.seed}"
            if source.location in PLATFORMS or "too_large" in self._snapshot.progress.closed:
                yield "Size cap on lists", f"{source.max_list:,} entries"
        origin = "chosen by the software" if settings.burn_in is None else "as set"
        yield "Burn-in", f"{format_count(self._burn_in, 'move')} a chain, {origin}"

    def build_diagnostics_section(self) -> Section:
        groups = self._data.groups
        result = groups.estimates if groups else self._data.descriptives
        blocks: list[Block] = [describe_walk_diagnostics(result.details["diagnostics"])]
        if groups and (chains := groups.running_shares):
            values = (
                "the labels up to that step"
                if groups.is_fully_labelled
                else "the uncorrected scores up to that step, so it need not end inside the band"
            )
            blocks.append(
                FigureBlock(
                    "chains",
                    "Running estimate of each group’s share" + ", by chain" * (len(chains) > 1),
                    plot_running_estimates(chains, result, get_plotted_groups(groups)),
                    f"A line is the weighted mean of {values}. Lines should flatten, and chains should "
                    f"converge.{format_omitted_groups(groups)}",
                )
            )
        return Section("Walk", blocks)
