"""The methods section of a study's report. Each sentence follows from what the study stores."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from adjustedwalk.crawler.labelling.answers import get_labeller_name
from adjustedwalk.crawler.services.analysis import Analysis
from adjustedwalk.crawler.services.report_data import GroupResults, ReportData
from adjustedwalk.crawler.storage.dates import describe_collection_dates
from adjustedwalk.estimation.labels.labels import CANNOT_TELL
from adjustedwalk.estimation.messages import format_count
from adjustedwalk.estimation.version import __version__

from ..formatting import (
    capitalize_first,
    format_cutoff,
    format_fixed,
    format_level,
    format_name,
    isolate_text,
    join_phrases,
)
from .cross_table import describe_cross_table
from .designs import DesignDescription
from .document import Section
from .label_errors import describe_label_errors
from .population import describe_source, format_population, redact_condition
from .references import build_methods_section

_MAX_NAMED_GROUPS = 6
_SIZE_CONFLICTS = ("known_size_disagrees", "population_not_covered")


def build_study_methods(data: ReportData, design: DesignDescription) -> Section:
    paragraphs = [[f"We studied {format_population(data.descriptives)}.", *design.describe_sampling()]]
    if dates := describe_collection_dates(data.analysis.snapshot.fetch_times):
        paragraphs[0].append(f"The profiles were collected {dates} (UTC).")
    if groups := data.groups:
        scoring = () if groups.is_fully_labelled else _describe_scoring(data.analysis)
        paragraphs.append([*_describe_labelling(data.analysis, groups, design), *scoring])
    paragraphs.append(list(_describe_estimation(data, design)))
    return build_methods_section(
        [" ".join(sentences) for sentences in paragraphs], list(_list_settings(data, design))
    )


def _describe_labelling(analysis: Analysis, groups: GroupResults, design: DesignDescription) -> Iterator[str]:
    summary, rounds = groups.labelling, analysis.variable.rounds
    if len(summary.groups) <= _MAX_NAMED_GROUPS:
        yield f"The groups were {join_phrases(map(format_name, summary.groups))}."
    else:
        yield f"There were {len(summary.groups)} groups."
    if not summary.answered:
        yield "No account was labelled."
    elif groups.is_fully_labelled:
        yield f"Every {design.account_adjective} account had a label."
    elif not rounds:
        yield f"{format_count(summary.answered, 'account')} had a label that came from no random draw."
    else:
        listed = not np.isin(
            analysis.variable.list_drawn_serials(), analysis.snapshot.design.sampled_nodes
        ).all()
        paired = "; some were drawn in pairs, as the two ends of a tie"
        paired *= any(draw_round.design.target != "share" for draw_round in rounds)
        seeds = list(dict.fromkeys(str(draw_round.design.seed) for draw_round in rounds))
        yield (
            f"From the accounts that had been {design.account_adjective}{' or seen in a list' * listed} "
            f"we drew {summary.drawn:,} to label, in {format_count(len(rounds), 'round')} "
            f"(seed{'s' * (len(seeds) > 1)} {join_phrases(seeds)}), at random with known, unequal "
            f"probabilities that chiefly followed their weight in the estimates{paired}."
        )
        if conditions := dict.fromkeys(
            redact_condition(draw_round.design.where) for draw_round in rounds if draw_round.design.where
        ):
            yield (
                f"{'The draw was' if len(rounds) == 1 else 'Some rounds were'} confined to accounts where "
                f"{join_phrases(conditions)}."
            )
        if len(rounds) > 1:
            yield "Later rounds favoured the accounts that a model of the earlier labels was unsure of."
        if any(draw_round.design.favour for draw_round in rounds):
            yield "Likely members of a rare group were given a higher probability."
        if any(draw_round.design.steps < analysis.snapshot.progress.steps for draw_round in rounds):
            yield "The crawl continued after a draw, and each correction used its own draw’s sample."
        yield (
            "All were labelled."
            if summary.usable == summary.drawn
            else (
                f"The first {summary.usable:,} in the order drawn were labelled without a gap, and form the "
                "sample."
            )
        )
        if extra_count := summary.answered - summary.usable:
            yield f"A further {format_count(extra_count, 'label')} only trained or checked the classifier."
    if cannot_tell_count := summary.counts[CANNOT_TELL]:
        yield f"For {format_count(cannot_tell_count, 'account')} the answer was “{CANNOT_TELL}”" + (
            ", which we treated as a class of its own." if groups.method == "design" else "."
        )
    for pair in summary.agreements:
        kappa = "" if pair.kappa is None else f" (Cohen’s kappa {format_fixed(pair.kappa, 2)})"
        shared = format_count(pair.shared, "account")
        if len(set(map(get_labeller_name, pair.people))) == 1:
            yield f"A labeller who answered {shared} twice repeated {pair.agreed:,} answers{kappa}."
        else:
            yield f"Two labellers who shared {shared} agreed on {pair.agreed:,}{kappa}."
    if groups.estimates.details["label_errors"] or groups.assumed_error_rate is not None:
        yield describe_label_errors(groups)


def _describe_scoring(analysis: Analysis) -> Iterator[str]:
    if analysis.scores is None:
        return
    scoring = analysis.scores.scoring
    if scoring.origin == "file":
        yield "Each account’s probabilities for the groups came from a classifier outside this software."
        return
    default = "A penalised linear classifier of words, categories and numbers"
    model = f"A scikit-learn {isolate_text(scoring.model)}" if scoring.origin == "model" else default
    if name := scoring.embedding_model:
        # A local directory's parent path is private.
        name = Path(name).name if Path(name).is_absolute() else name
        yield (
            f"The features included sentence embeddings from {isolate_text(name)}, imputed from words for "
            "profiles that were not embedded, and their similarity to each group’s meaning."
        )
    if scoring.uses_earlier_study:
        yield "The scores of a classifier trained on an earlier study’s labels were features too."
    if scoring.llm_model:
        yield f"Answers of the language model {isolate_text(scoring.llm_model)} were features, not labels."
    yield (
        f"{model}, trained on the labelled profiles with seed {scoring.seed}, gave each account a "
        "probability for each group; a labelled account was always scored without its own label."
    )


def _describe_estimation(data: ReportData, design: DesignDescription) -> Iterator[str]:
    groups, level, variance = data.groups, format_level(data.descriptives.level), design.variance_method
    if groups is None:
        yield variance
    elif groups.is_fully_labelled:
        yield f"The estimates are weighted means of the labels themselves. {variance}"
    elif groups.method == "design":
        has_ties = data.analysis.snapshot.design.adjacency.nnz > 0
        neighbours = (
            " and, unless neighbours’ profiles were too alike, combined them with its neighbours’" * has_ties
        )
        yield (
            f"A multinomial logistic model calibrated each account’s scores{neighbours}. We estimated each "
            "quantity from these predictions, and corrected it by the labelled accounts’ errors, each "
            "divided by its probability of being drawn, or for a tie with two labelled ends by their joint "
            "probability: a difference estimator (Särndal et al., 1992), which does not rely on the "
            f"classifier being right. {variance} The variance of the label sample was added to it."
        )
    elif groups.method == "matrix":
        origin = "was supplied" if groups.has_given_confusion else "was measured on the labels"
        yield (
            "We put each crawled account in its most likely group, and corrected the weighted shares of "
            f"accounts and ties by inverting a confusion matrix (Berry et al., 2018), which {origin}. This "
            f"assumes that errors are unrelated to degree and independent across a tie. {variance} The "
            "matrix’s own sampling error was added where its counts were known."
        )
    else:
        yield (
            "We put each crawled account in its most likely group. The classifier’s errors were not "
            f"corrected, and the intervals do not allow for them. {variance}"
        )
    if groups and (visibility := groups.estimates.select("visibility")):
        yield (
            "As in the AdjustedWalk framework (Berry et al., 2018), homophily is Coleman’s index (Coleman, "
            f"1958), and visibility is a group’s share of {format_cutoff(*visibility)}."
        )
    if groups and groups.cross_table:
        yield from describe_cross_table(groups.cross_table)
    if data.calibration_terms:
        yield (
            "Shares, visibility and group sizes were calibrated to the known population means of "
            f"{join_phrases(map(format_name, data.calibration_terms))} by a regression estimator."
        )
    if data.known_size and not any(warning.code in _SIZE_CONFLICTS for warning in data.warnings):
        yield f"The population’s size of {data.known_size:,} was supplied, and treated as exact."
    elif data.descriptives.select("size", [None])[0].value is not None:
        yield design.size_method
    yield (
        f"The {level}s use Student’s t, on the logit scale for bounded quantities and the log scale for "
        "positive ones, and hold for one estimate at a time."
    )
    if groups is not None and groups.method != "uncorrected":
        adjustment = f", with Bonferroni’s adjustment for {len(groups.names)} groups" * (
            len(groups.names) > 2
        )
        yield (
            "We give every estimate that the data support, but claim a direction for homophily, or a "
            f"difference between visibility and share, only where its interval excludes 0{adjustment}."
        )
    yield f"The analysis used adjustedwalk {__version__}."


def _list_settings(data: ReportData, design: DesignDescription) -> Iterator[tuple[str, str]]:
    settings, groups = data.analysis.snapshot.settings, data.groups
    if settings.source is None or settings.source.location:
        yield "Source", capitalize_first(describe_source(settings))
    yield from design.list_settings()
    limits = [
        format_count(limit, unit)
        for unit in ("account", "request", "step")
        if (limit := getattr(settings.budget, f"{unit}s"))
    ]
    if settings.source and limits:
        yield "Budget", " or ".join(limits)
    if data.where:
        yield "Condition", redact_condition(data.where)
    if groups:
        yield "Label variable", isolate_text(groups.labelling.name)
        codebook = data.analysis.variable.codebook
        yield from (
            (f"Meaning of {format_name(name)}", " ".join(meaning.split()))
            for name, meaning in codebook.meanings.items()
            if meaning
        )
        yield "Method", capitalize_first(groups.method)
    yield "Confidence level", f"{data.descriptives.level * 100:g}%"
    if settings.version not in ("", __version__):
        yield "Crawl begun with", f"adjustedwalk {settings.version}"
