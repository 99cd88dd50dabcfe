"""The library's public facade. Each method delegates to a service."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self, Unpack
lazy from pathlib import Path

lazy from adjustedwalk.estimation.groups.planning import Plan
lazy from adjustedwalk.estimation.inference.comparison import StudyComparison
lazy from adjustedwalk.estimation.regression.results import Regression
lazy from adjustedwalk.estimation.results import Estimates
lazy from adjustedwalk.estimation.survey.results import SurveyEstimates

from .models import Budget
from .storage.registry import open_store
lazy from .io.tables import Table
lazy from .labelling.codebooks import CodebookLike
lazy from .labelling.draws import DrawResult, draw_sheet
lazy from .labelling.erasure import clear_closed_accounts
lazy from .labelling.labellers import RenameResult, rename_labeller
lazy from .labelling.sheet_import import Answers, LabelImportResult, import_labels
lazy from .sampling.request import CrawlRequest
lazy from .sampling.runner import CrawlResult, Listener, run_crawl
lazy from .scoring.classification import Classification, classify_study
lazy from .scoring.model_features import ModelRequest
lazy from .scoring.model_inputs import ScoringListener
lazy from .scoring.reuse import reuse_variable
lazy from .services.analysis import Analysis, Method
lazy from .services.comparison import compare_studies
lazy from .services.erasure import ErasureResult, forget_accounts
lazy from .services.label_rounds import refit_scores
lazy from .services.regression import regress_study
lazy from .services.status import Status, get_status
lazy from .services.survey_study import estimate_study_survey
lazy from .services.transfer.export import export_study
lazy from .services.transfer.recruitment_import import import_recruitment
lazy from .services.transfer.study_copy import copy_study
lazy from .services.transfer.tables import StudyTables, build_study_tables
lazy from .services.transfer.walk_import import WalkImportResult, import_walk
lazy from .sources.registry import SourceLike, SourceOptions


class Study:
    """One crawl with its labels, scores and settings. As a context manager, it closes on exit.

    Every method raises `InputError` for an invalid argument, and `StoreError` if the study cannot be read
    or written. A table argument is a path or a data frame.

    Args:
        location: The path of a SQLite file, or `neo4j://HOST:PORT/NAME`.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.store = open_store(location)

    def __repr__(self) -> str:
        return f"Study({self.store.location!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the file or the connection. A later call reopens it."""
        self.store.close()

    def crawl(
        self,
        source: SourceLike | None = None,
        *,
        design: str | None = None,
        target: str | None = None,
        start: str | int | Iterable[str | int] | None = None,
        accounts: int | None = None,
        requests: int | None = None,
        steps: int | None = None,
        chains: int | None = None,
        seed: int | None = None,
        backtrack: bool | None = None,
        burn_in: int | None = None,
        listener: Listener | None = None,
        **options: Unpack[SourceOptions],
    ) -> CrawlResult:
        """Sample a source until a budget is reached. A later call resumes the crawl.

        Budgets are totals for the study. Passing any budget replaces all the stored ones.

        Args:
            source: An edge file, a URL, a platform's name, a TOML description, another study, a networkx
                graph, a `Network` or a `Source`. None resumes with the stored source. An object is not
                stored, so pass it again to resume.
            design: "walk", or "uniform" for a sample from the source's frame or the file `frame`. The
                default is a walk, unless there is no `start` and a platform has a frame or `frame` is given.
            target: For a uniform sample: "all" (the default), or "share", which spends few requests on ties.
            start: The ids or handles of the starting accounts.
            accounts: The budget of fetched accounts. Without any budget, it is 2,000.
            requests: The budget of requests.
            steps: The budget of steps, which makes the result exactly reproducible.
            chains: The number of concurrent walks or requests, up to 256. The default depends on the source.
            seed: The random seed (default 0).
            backtrack: Use a simple random walk instead of a non-backtracking one.
            burn_in: The number of moves that estimates drop from the start of each chain. The default is 5%
                of a single chain's moves or 30% of each of several chains', and at most 100.
            listener: Receives progress events.
            **options: The source's settings, as listed in `SourceOptions`.

        Returns:
            Why the crawl `stopped`, and its totals in `progress`.

        Raises:
            SourceError: If the source cannot be read. Everything fetched until then is stored.
        """
        starts = start if isinstance(start, Iterable) and not isinstance(start, str) else [start]
        request = CrawlRequest(
            design=design,
            target=target,
            start=() if start is None else tuple(map(str, starts)),
            budget=Budget(accounts=accounts, requests=requests, steps=steps),
            seed=seed,
            chains=chains,
            backtrack=backtrack,
            burn_in=burn_in,
        )
        return run_crawl(self.store, source, options, request, listener or Listener(), clear_closed_accounts)

    def status(self) -> Status:
        """Return the settings, the crawl's totals and the labelling progress of each variable."""
        return get_status(self.store)

    def draw_labels(
        self,
        count: int | None = None,
        *,
        out: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        variable: str | None = None,
        groups: str | Iterable[object] | None = None,
        codebook: CodebookLike | None = None,
        favour: str | None = None,
        where: str | None = None,
        target: str | None = None,
        seed: int = 0,
    ) -> DrawResult:
        """Draw a probability sample of accounts to label. Each further draw adapts to the answers so far.

        Args:
            count: The number of accounts. Unlabelled accounts of an earlier draw come first. None draws
                the next 100 of 400: import the answers and call again, which is more precise than one draw.
            out: A .csv or .xlsx file to write the sheet to.
            overwrite: Replace `out` even if it is not a blank sheet.
            variable: The label variable. Required if the study has several.
            groups: The group names. Without them, the first imported sheet defines the groups.
            codebook: Instructions for labellers: text, or each group with its meaning.
            favour: What to oversample for a rare group: comma-separated keywords, or "score:GROUP". Matches
                get about a third of the labels, at up to 26 times the rate of other accounts.
            where: A condition that selects a subpopulation, such as "followers >= 10".
            target: The quantities to spend labels on: "all", "share" (none on ties) or "ties". The default
                is the crawl's `target`.
            seed: The random seed.

        Returns:
            A result whose `sheet` is a data frame. Fill in its `group` column from the top.
        """
        return draw_sheet(
            self.store,
            count,
            compute_scores=refit_scores,
            out=out,
            overwrite=overwrite,
            variable=variable,
            groups=groups,
            codebook=codebook,
            favour=favour,
            target=target,
            where=where,
            seed=seed,
        )

    def import_labels(
        self,
        answers: Answers,
        *,
        variable: str | None = None,
        groups: str | Iterable[object] | None = None,
        codebook: CodebookLike | None = None,
        by: str | None = None,
        reading: Mapping[str, str] | None = None,
    ) -> LabelImportResult:
        """Store labels. A new answer replaces an earlier one, and an empty cell changes nothing.

        Args:
            answers: A table with id and group columns, or a mapping from id to group.
            variable: The label variable. Required if the study has several.
            groups: The group names. Without them, the first imported sheet defines the groups.
            codebook: Instructions for labellers: text, or each group with its meaning.
            by: The labeller's name, for measuring agreement between labellers.
            reading: Options for parsing files, such as `{"separator": ";"}`.

        Returns:
            The counts of what changed, and warnings.
        """
        return import_labels(
            self.store, answers, variable=variable, groups=groups, codebook=codebook, by=by, reading=reading
        )

    def rename_labeller(self, old_name: str, new_name: str, *, merge: bool = False) -> RenameResult:
        """Move a labeller's answers to another name, in every variable.

        Args:
            old_name: The labeller's current name.
            new_name: The name under which to store the answers.
            merge: Allow `new_name` to exist already. Where both answered an account, its answer is kept.

        Returns:
            The number of answers moved, and the differing answers that a merge discarded.
        """
        return rename_labeller(self.store, old_name, new_name, merge=merge)

    def classify(
        self,
        model: Any = None,
        *,
        scores: Table | None = None,
        earlier: Study | str | os.PathLike[str] | None = None,
        variable: str | None = None,
        groups: str | Iterable[object] | None = None,
        codebook: CodebookLike | None = None,
        embedding_model: str | os.PathLike[str] | None = None,
        embedding_count: int | None = None,
        llm_url: str | None = None,
        llm_model: str | None = None,
        count: int | None = None,
        independent: bool = False,
        jobs: int | None = None,
        seed: int = 0,
        reading: Mapping[str, str] | None = None,
        listener: ScoringListener | None = None,
    ) -> Classification:
        """Score every account with a classifier trained on the labels, or import scores.

        A `model` is fitted in five stratified folds. A labelled account is scored by the copy that did not
        see it, and any other by the copies' mean. An unset `random_state` is set from `seed`. The study
        stores the scores, not the model.

        | The model, or its pipeline's first step | Input |
        |---|---|
        | A `ColumnTransformer` | The table of profiles |
        | A text vectorizer | The text columns, joined |
        | Non-negative input only, like `MultinomialNB` | Tokens and splines |
        | Dense input only | Topics |
        | Any other | Tokens, splines and topics, as a sparse matrix |

        Pretrained models read a profile's text fields, up to 1,000 characters each, without its handle, URLs
        and dates. Their outputs are cached in the study, so repeating an interrupted call resumes it. Later
        training embeds new accounts without downloading anything, and never calls the language model.

        The language model's answer is the group that its reply names, or the first token's probabilities
        if the server gives them. Eight consecutive failures stop the run.

        Args:
            model: A scikit-learn classifier, which is cross-fitted. None uses the default classifier.
            scores: Scores to import instead of training. Beside `id` or `key`, the table has a probability
                for each group (`GROUP` or `p_GROUP`) or for one of two groups, or a predicted group
                (`predicted`, `y_pred`, `group` or `label`).
            earlier: A labelled study whose groups, codebook and default classifier this one starts from.
            variable: The label variable. Required if the study has several.
            groups: The group names.
            codebook: Each group with its meaning. With a pretrained model, it gives scores before any label.
            embedding_model: A sentence-transformers model or directory. It is stored; "none" removes it.
            embedding_count: The most profiles to embed (default 20,000), of up to 128 tokens each: the
                heavily weighted accounts and a probability sample of the rest. Other embeddings are imputed
                from tokens, which retains little of the gain.
            llm_url: An OpenAI-compatible server to send profiles to.
            llm_model: The server's model, whose answers become features; "none" stops using them.
            count: The total number of accounts to send to the server (default 2,000), without retries. A
                new URL, model or codebook starts a new total.
            independent: Declare that `scores` or a frozen `model` never used this study's labels.
            jobs: joblib's `n_jobs` for embedding, on any backend. Each worker loads the model. One process
                uses every core, or a GPU.
            seed: The random seed.
            reading: Options for parsing files, such as `{"separator": ";"}`.
            listener: Receives progress events.

        Returns:
            The classifier's `quality`. Its `to_frame()` is the confusion matrix.

        Raises:
            NotEnoughDataError: If there are too few labels to train on.
            SourceError: If the language model's server fails. Its answers until then are stored.
        """
        models = ModelRequest(
            embedding_model=embedding_model,
            embedding_count=embedding_count,
            llm_url=llm_url,
            llm_model=llm_model,
            count=count,
            jobs=jobs,
        )
        if earlier is not None:
            with open_study(earlier) as opened:
                variable = reuse_variable(opened.store, self.store, variable)
        return classify_study(
            self.store,
            variable=variable,
            model=model,
            scores=scores,
            groups=groups,
            codebook=codebook,
            models=models,
            independent=independent,
            seed=seed,
            reading=reading,
            listener=listener or ScoringListener(),
        )

    def analysis(self, variable: str | None = None) -> Analysis:
        """Return an `Analysis` of `variable`, which reads the study once for any number of estimates."""
        return Analysis(self.store, variable)

    def estimate(
        self,
        *,
        variable: str | None = None,
        method: Method = "design",
        confusion: Table | None = None,
        where: str | None = None,
        by: str | None = None,
        bins: Sequence[float] | None = None,
        weight_by: str | None = None,
        rank: str | None = None,
        cutoffs: Sequence[float] = (0.2,),
        compare: str | Sequence[str] | None = None,
        level: float = 0.95,
        plain: bool = False,
        label_error: float | None = None,
        size: int | None = None,
        means: Mapping[str, float] | None = None,
        totals: Mapping[str, float] | None = None,
        reading: Mapping[str, str] | None = None,
    ) -> Estimates:
        """Estimate shares, tie shares, in-group shares, homophily, visibility, mean degree and sizes.

        The default classifier is retrained first if the labels or the crawl have changed.

        Args:
            variable: The label variable. Required if the study has several.
            method: "design" corrects the scores with the drawn labels, "matrix" corrects predicted classes
                with a confusion matrix, and "uncorrected" takes predicted classes as true.
            confusion: For "matrix", a table whose rows are the true groups. None measures it on the labels.
            where: A condition that selects a subpopulation, such as "followers >= 10".
            by: A column or label variable. The result is then its cross-table with the groups.
            bins: For a numeric `by`, the edges of its ranges. The default is its rounded quartiles.
            weight_by: A numeric column. The result is then the groups' shares of its total.
            rank: The numeric column that accounts are ranked by. The default is followers, or else degree.
            cutoffs: The top fractions of the ranking at which visibility is estimated.
            compare: Two groups. Adds `<quantity>_difference` for each quantity: first minus second.
            level: The confidence level of the intervals.
            plain: Weight each step by 1 / degree only, without pooling the profiles seen in lists.
            label_error: The assumed fraction of wrong labels. None estimates it from shared accounts.
            size: The population's known size. If the sample represents much less, intervals are withheld.
            means: Known population means to calibrate to, such as `{"posts": 41, "client[web]": 0.3}`.
            totals: Known population totals, which need `size`.
            reading: Options for parsing files, such as `{"separator": ";"}`.

        Returns:
            The estimates and their warnings. A value or interval that the data cannot support is None.

        Raises:
            NotEnoughDataError: If there are too few steps or labels for any estimate.
        """
        return self.analysis(variable).estimate(
            method=method,
            confusion=confusion,
            where=where,
            by=by,
            bins=bins,
            weight_by=weight_by,
            rank=rank,
            cutoffs=cutoffs,
            compare=compare,
            level=level,
            plain=plain,
            label_error=label_error,
            size=size,
            means=means,
            totals=totals,
            reading=reading,
        )

    def describe(
        self,
        columns: str | Sequence[str] = (),
        *,
        variable: str | None = None,
        where: str | None = None,
        rank: str | None = None,
        compare: str | Sequence[str] | None = None,
        quantiles: Sequence[float] | None = None,
        level: float = 0.95,
    ) -> Estimates:
        """Estimate descriptive statistics for the population and, given enough labels, for each group.

        Args:
            columns: Profile columns or label variables. A numeric one gives a mean and quantiles, and any
                other gives category shares. Without columns, the result is the size and degree distribution.
            variable: The label variable. Required if the study has several.
            where: A condition that selects a subpopulation, such as "followers >= 10".
            rank: The numeric column of the distribution. The default is followers, or else degree.
            compare: Two groups. Adds `<quantity>_difference` for each quantity: first minus second.
            quantiles: Fractions such as 0.9. The default is the columns' quartiles, or the median degree.
            level: The confidence level of the intervals.

        Returns:
            The estimates and their warnings.

        Raises:
            NotEnoughDataError: If `variable` or `compare` is given and there are too few labels.
        """
        return self.analysis(variable).describe(
            columns, where=where, rank=rank, compare=compare, quantiles=quantiles, level=level
        )

    def regress(
        self,
        formula: str,
        *,
        family: str = "gaussian",
        where: str | None = None,
        level: float = 0.95,
        plain: bool = False,
    ) -> Regression:
        """Fit a model to the population, corrected for the sampling design and the classifier.

        Args:
            formula: Profile columns and up to two label variables, such as "log1p(followers) ~ group * age".
            family: "gaussian" for a linear model, "binomial" for a logistic one, or "poisson".
            where: A condition that selects a subpopulation, such as "followers >= 10".
            level: The confidence level of the intervals.
            plain: Weight each step by 1 / degree only, without pooling the profiles seen in lists.

        Returns:
            The coefficients and the average marginal effects.

        Raises:
            NotEnoughDataError: If a class has too few labels, or a coefficient has no finite estimate.
        """
        return regress_study(self.store, formula, family=family, where=where, level=level, plain=plain)

    def compare(
        self,
        other: Study | str | os.PathLike[str],
        *,
        variable: str | None = None,
        columns: str | Sequence[str] = (),
        formula: str | None = None,
        family: str = "gaussian",
        where: str | None = None,
        rank: str | None = None,
        cutoffs: Sequence[float] = (0.2,),
        level: float = 0.95,
    ) -> StudyComparison:
        """Estimate this study's results minus another's: those of `estimate`, `describe` or `regress`.

        Args:
            other: A study with the same groups, or its location.
            variable: The label variable. Required if a study has several.
            columns: Compare these profile columns, as `describe` estimates them.
            formula: Compare this model, as `regress` fits it.
            family: The family of `formula`.
            where: A condition that selects a subpopulation of each study.
            rank: The numeric column that accounts are ranked by. The default is followers, or else degree.
            cutoffs: The top fractions of the ranking at which visibility is estimated.
            level: The confidence level of the intervals.

        Returns:
            A `<quantity>_difference` for each quantity, and the studies' own results.
        """
        with open_study(other) as opened:
            return compare_studies(
                (self.store, opened.store),
                variable=variable,
                columns=columns,
                formula=formula,
                family=family,
                where=where,
                rank=rank,
                cutoffs=cutoffs,
                level=level,
            )

    def plan(
        self,
        margin: float,
        *,
        variable: str | None = None,
        quantity: str = "share",
        group: str | None = None,
        label_cost: float = 10.0,
        where: str | None = None,
        level: float = 0.95,
    ) -> Plan:
        """Compute the cheapest further requests and labels that reach a margin of error.

        Args:
            margin: The target half-width of the interval, such as 0.02.
            variable: The label variable. Required if the study has several.
            quantity: The quantity that `margin` applies to, as named in the result of `estimate`.
            group: The group that `margin` applies to. None applies it to every group.
            label_cost: The cost of one label, in requests.
            where: A condition that selects a subpopulation, such as "followers >= 10".
            level: The confidence level of the intervals.

        Returns:
            `more_requests` and `more_labels`, and which of the two `buys_more`.

        Raises:
            NotEnoughDataError: If `quantity` has no interval yet.
        """
        return self.analysis(variable).plan(
            margin, quantity=quantity, group=group, label_cost=label_cost, where=where, level=level
        )

    def survey(
        self,
        formula: str,
        responses: Table | None = None,
        *,
        model: str = "auto",
        size: int | None = None,
        means: Mapping[str, float] | None = None,
        totals: Mapping[str, float] | None = None,
        domain: str | None = None,
        where: str | None = None,
        level: float = 0.95,
        reading: Mapping[str, str] | None = None,
    ) -> SurveyEstimates:
        """Estimate the population mean and total of a survey response or a profile column.

        Args:
            formula: The response and its covariates, such as "income ~ age + log1p(followers)".
            responses: A table with an id column. Columns that it lacks are read from the profiles.
            model: The working model: "standard", or "cn" to add the neighbours' averages. "auto" takes "cn"
                if responses are missing and the neighbours' profiles have the covariates.
            size: The known population size, which a total requires.
            means: Known population means, by formula term.
            totals: Known population totals, by formula term. Requires `size`.
            domain: A column whose categories are also estimated separately.
            where: A condition that selects a subpopulation, such as "followers >= 10".
            level: The confidence level of the intervals.
            reading: Options for parsing files, such as `{"separator": ";"}`.

        Returns:
            The estimates, the model parameters and a comparison of the models.

        Raises:
            NotEnoughDataError: If there are too few responses for the formula.
        """
        return estimate_study_survey(
            self.store,
            formula,
            responses,
            model=model,
            size=size,
            means=means,
            totals=totals,
            domain=domain,
            where=where,
            level=level,
            reading=reading,
        )

    def tables(
        self, *, variable: str | None = None, pseudonyms: bool = False, keep: Collection[str] = ()
    ) -> StudyTables:
        """Return the accounts, ties, steps and the weighted `analysis` table as data frames.

        Args:
            variable: The label variable of the analysis table, where the study has several.
            pseudonyms: Replace ids with random ones, and drop the profile fields.
            keep: The profile fields to retain with `pseudonyms`.
        """
        return build_study_tables(self.store, variable=variable, pseudonyms=pseudonyms, keep=keep)

    def export(
        self,
        out: str | os.PathLike[str],
        *,
        format: str = "csv",
        variable: str | None = None,
        pseudonyms: bool = False,
        keep: Collection[str] = (),
        overwrite: bool = False,
    ) -> list[Path]:
        """Write the tables of `tables`, and the graph as GraphML.

        Args:
            out: The output directory.
            format: "csv" or "parquet".
            variable: The label variable of the analysis table, where the study has several.
            pseudonyms: Replace ids with random ones, and drop the profile fields.
            keep: The profile fields to retain with `pseudonyms`.
            overwrite: Replace existing files.

        Returns:
            The paths written.
        """
        return export_study(
            self.store,
            out,
            format=format,
            variable=variable,
            pseudonyms=pseudonyms,
            keep=keep,
            overwrite=overwrite,
        )

    def import_walk(
        self,
        steps: Table,
        *,
        nodes: Table | None = None,
        labels: str | None = None,
        groups: str | Iterable[object] | None = None,
        degree: str | None = None,
        chain: str | None = None,
        step: str | None = None,
        stays: bool = False,
        burn_in: int | None = None,
        population: str = "accounts",
        reading: Mapping[str, str] | None = None,
    ) -> WalkImportResult:
        """Create this study from a simple or non-backtracking random walk made by other software.

        Args:
            steps: A table with one row for each step, including repeat visits. It has `id`, and `degree`,
                `list_length` or its inverse `weight`: the number of neighbours that the walk chose among.
                Several walks need `chain`, and each jump or restart must start one. Unsorted rows need
                `step`, consecutive within a chain. Other columns become profile fields, except `label_...`,
                `score_...` and any that vary within an account.
            nodes: A table of further profile fields, by id.
            labels: The column that holds each account's group.
            groups: The groups that `labels` may contain.
            degree: The name of the degree column, if it is not detected.
            chain: The name of the chain column, if it is not detected.
            step: The name of the step number column, if it is not detected.
            stays: Allow a row without a `refusal` to repeat the previous account, as after a refused move.
            burn_in: The number of moves that estimates drop from the start of each chain.
            population: A noun phrase that names the population in results.
            reading: Options for parsing files, such as `{"separator": ";"}`.

        Returns:
            The totals imported, and warnings.
        """
        return import_walk(
            self.store,
            steps,
            nodes=nodes,
            labels=labels,
            groups=groups,
            degree=degree,
            chain=chain,
            step=step,
            stays=stays,
            burn_in=burn_in,
            population=population,
            reading=reading,
        )

    def import_recruitment(
        self,
        table: Table,
        *,
        recruiter: str,
        coupons: str | Iterable[str] | None = None,
        degree: str | None = None,
        labels: str | None = None,
        groups: str | Iterable[object] | None = None,
        size: int | None = None,
        population: str = "people",
        reading: Mapping[str, str] | None = None,
    ) -> WalkImportResult:
        """Create this study from a respondent-driven sample.

        | Case | Rule |
        |---|---|
        | Missing or zero degree | The harmonic mean (R uses the maximum). An error above half of the rows |
        | Degree below recruiter plus recruits | Used as reported |
        | Missing group | Labelled "cannot tell", so shares describe those who answered |
        | Unknown recruiter or coupon | A seed. An error if these are as many as the valid links |
        | Coupon redeemed twice | Both respondents are recruits of its holder |
        | Redeemed coupon that was issued twice, repeated id, or cycle | An error |

        Args:
            table: One row for each respondent, in any order. With coupons it needs no ids. Other columns
                become profile fields, except one that repeats the seeds' ids, which `forget` could not erase.
            recruiter: The column with the recruiter's id or, with `coupons`, the coupon that was redeemed.
                A seed has an empty cell, NA, "seed", 0, -1 or its own id.
            coupons: The columns with the coupons issued, unless they have names such as coupon.1.
            degree: The column with the reported network size, unless it is named network.size or degree.
            labels: The column that holds each respondent's group.
            groups: The groups that `labels` may contain.
            size: The population size. With it the weights are successive sampling's, and otherwise RDS-II's.
            population: A noun phrase that names the population in results.
            reading: Options for parsing files, such as `{"separator": ";"}`.

        Returns:
            The totals imported, with the number of seeds as `chains`, and warnings that name rows.
        """
        return import_recruitment(
            self.store,
            table,
            recruiter=recruiter,
            coupons=coupons,
            degree=degree,
            labels=labels,
            groups=groups,
            size=size,
            population=population,
            reading=reading,
        )

    def copy(self, location: str | os.PathLike[str]) -> Study:
        """Copy the whole study to `location`, a new file or a new name in Neo4j, and return the copy."""
        with Study(location) as destination:
            copy_study(self.store, destination.store)
        return destination

    def forget(self, *accounts: str | int) -> list[ErasureResult]:
        """Erase the ids, profiles, labels and scores of accounts, in one transaction.

        A placeholder retains each account's steps and ties, so the sampling weights stay valid.

        Args:
            *accounts: Ids or handles.

        Returns:
            What was erased, for each account.
        """
        return forget_accounts(self.store, *accounts)


def open_study(study: Study | str | os.PathLike[str]) -> AbstractContextManager[Study]:
    """Return a context manager for a study or its location. It closes only a study that it opened."""
    return nullcontext(study) if isinstance(study, Study) else Study(study)
