"""Creation of a study from a respondent-driven sample."""

from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version

import numpy as np
import pandas as pd

from adjustedwalk.estimation.designs.random_walk.transitions import NO_ACCOUNT, Step
from adjustedwalk.estimation.designs.respondent_driven.forest import SEED, RecruitmentForest
from adjustedwalk.estimation.labels.labels import CANNOT_TELL

from ...arguments import require_integer
from ...io.columns import get_placeholder_name, get_table_context, get_table_origin
from ...io.numbers import MISSING_MARKERS, infer_column_types
from ...io.tables import Table, read_table
from ...labelling.groups import normalize_name, validate_groups
from ...labelling.sheet_import import import_labels, infer_groups, resolve_group_names
from ...labelling.variables import DEFAULT_VARIABLE
from ...models import RECRUITMENT, Progress, Settings, StoredList
from ...storage import documents
from ...storage.base import Store
from .recruitment_table import RecruitmentTable
from .step_table import resolve_column
from .study_copy import append_records
from .walk_import import WalkImportResult, check_groups_have_labels, iterate_accounts


def import_recruitment(
    store: Store,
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
    """Create a study in `store`. `Study.import_recruitment` documents the parameters.

    A tree is stored as a chain, a recruitment as a step and a tie, and a missing degree as 0.
    """
    check_groups_have_labels(groups, labels)
    cells = read_table(table, reading, roles=(recruiter,))
    require_integer("size", size, minimum=len(cells) + 1)
    names = [name.strip() for name in coupons.split(",")] if isinstance(coupons, str) else coupons
    parsed = RecruitmentTable(cells, recruiter, None if names is None else list(names), degree)
    forest, ids = RecruitmentForest(parsed.recruiters), pd.Index(parsed.ids)
    answers, group_names = None, None
    if labels is not None:
        labels = resolve_column(cells, "labels", labels)
        answers, group_names = _read_answers(cells, labels, groups)
        parsed.add_warning(
            "missing_labels",
            (answers == "").to_numpy(),
            f'{labels!r} is missing, so the label is "{CANNOT_TELL}". Shares describe those who answered.',
        )
        cells[labels] = answers
        answers = answers.replace("", CANNOT_TELL).set_axis(ids).rename_axis("id")
    # R's tables repeat each seed's id in its tree's rows, where `forget` would not erase it.
    seed_ids = ids[forest.seeds[forest.tree]].to_numpy()
    left_out = [str(name) for name in cells if (cells[name].to_numpy() == seed_ids).all() and name != labels]
    fields = cells.drop(columns=[*parsed.used_names, *left_out, get_placeholder_name(0)], errors="ignore")
    if labels is not None and normalize_name(labels) == DEFAULT_VARIABLE:
        # The field would shadow the label variable, and keep answers that are corrected later.
        fields = fields.drop(columns=labels)
    profiles = infer_column_types(fields).set_axis(ids)
    progress = Progress(steps=len(ids), moves=forest.pairs.shape[1], fetched=len(ids), seen=len(ids))
    settings = Settings(
        source=None,
        design=RECRUITMENT,
        population=population,
        population_size=size and int(size),
        seed=0,
        chains=len(forest.seeds),
        version=version("adjustedwalk"),
    )
    lengths = np.nan_to_num(parsed.degrees).astype(int).tolist()
    with store.begin_creation():
        append_records(
            store,
            accounts=iterate_accounts(profiles),
            lists=(StoredList(serial, (), True, length) for serial, length in enumerate(lengths)),
            ties=np.sort(forest.pairs, axis=0).T,
            steps=_iterate_steps(forest),
        )
        documents.save_record(store, documents.SETTINGS, settings)
        documents.save_record(store, documents.PROGRESS, progress)
        label_count = 0 if answers is None else import_labels(store, answers, groups=group_names).added
    return WalkImportResult(progress, settings.chains, label_count, tuple(left_out), tuple(parsed.warnings))


def _read_answers(
    cells: pd.DataFrame, name: str, groups: str | Iterable[object] | None
) -> tuple[pd.Series[str], tuple[str, ...]]:
    """Return the column `name`, empty where missing, and its groups. A named group is never missing."""
    named_groups, origin = () if groups is None else validate_groups(groups), get_table_origin(cells)
    # "None" is a common answer in a survey.
    markers = set(MISSING_MARKERS) - {"None", *named_groups}
    answers = cells[name].mask(cells[name].isin(markers), "")
    if (answers == "").all():
        raise get_table_context(cells).make_error("no_answers", f"has no value in {name!r} for `labels`")
    group_names = named_groups or infer_groups(answers[answers != ""], origin)
    resolve_group_names(answers[answers != ""], group_names, origin)
    return answers, group_names


def _iterate_steps(forest: RecruitmentForest) -> Iterator[Step]:
    order = np.lexsort((forest.wave, forest.tree))
    tree = forest.tree[order]
    numbers = np.arange(len(order)) - np.searchsorted(tree, tree)
    recruiters = np.where(forest.recruiter == SEED, NO_ACCOUNT, forest.recruiter)[order]
    for row in np.column_stack([tree, numbers, order, recruiters]).tolist():
        yield Step._make([*row, None])
