"""A study as four tables: accounts, ties, steps, and the weighted sample for survey software."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from adjustedwalk.estimation.arrays import Bools, Floats, Ints
from adjustedwalk.estimation.designs.base import SamplingDesign
from adjustedwalk.estimation.designs.random_walk.sample import WalkSample
from adjustedwalk.estimation.designs.random_walk.walk import Walk
from adjustedwalk.estimation.errors import InputError, NotEnoughDataError
from adjustedwalk.estimation.graphs.edge_keys import decode_edge_keys, encode_edge_keys

from ...io.columns import format_names
from ...labelling.labels import get_effective_answer
from ...labelling.variables import load_variable
from ...placeholder import PLACEHOLDER_PREFIX, make_placeholder
from ...storage.base import Store
from ...storage.dates import add_date_columns
from ...storage.snapshot import Snapshot
from ..label_columns import LABEL_PREFIX
from .analysis_table import build_analysis_columns

ACCOUNT_COLUMNS = ("id", "node", "visits", "weight", "list_length", "closed")
STEP_COLUMNS = (
    *("chain", "step", "id", "weight", "node", "burn_in", "list_length", "confirmed"),
    *("moved", "refusal", "refused_id"),
)
SCORE_PREFIX = "score_"


@dataclass(frozen=True, eq=False)
class StudyTables:
    """A study's tables, as `Study.export` writes them.

    `node` numbers the accounts from 1 in order of id. It is a join key that readers cannot round.

    Attributes:
        accounts: Every account seen, sorted by id.

            - `visits`: its steps, including burn-in.
            - `weight`: its design weight without pooling. The column sums to 1.
            - `list_length`: the length of its list, if that was fetched.
            - `closed`: why it is outside the population.
            - `label_VARIABLE`: the answer that estimates use.
            - `label_VARIABLE_by_NAME`: each labeller's answer.
            - `label_VARIABLE_unsettled`: whether the answers differ without a decision.
            - `score_VARIABLE_GROUP`: the classifier's probability.
            - The profile fields. A conflicting name gets the prefix `profile_`.
        ties: Each confirmed tie once: `source`, `target`, `source_node` and `target_node`. A uniform
            sample adds `weight`, which sums to 1.
        steps: Each chain's positions, by `chain` and `step`. Step 0 is the start.

            - `id`, `node`, `burn_in`: the account, and whether estimates drop the step.
            - `weight`: 1 / `list_length`, which is the degree if `confirmed`.
            - `moved`, `refusal`, `refused_id`: whether it crossed a tie; if not, why and to whom.
        analysis: Every account that has a `weight` in `Study.estimate`, including listed ones. It covers
            one variable, and has no group columns until that has enough labels.

            - `corrected_VARIABLE_GROUP`: the prediction plus the label's weighted residual. It can lie
              outside 0 to 1.
            - `classified_VARIABLE`: the sum of those, which is 1 unless a label is "cannot tell".
            - `label_VARIABLE`, `inclusion_probability`: the drawn label, and the probability of one.
            - `replicate_1`, `replicate_2`, ...: 16 to 64 replicate weights for Fay's method with
              coefficient 0.5. They are omitted under the warning `population_not_covered`.
            - The profile fields that no listed account lacks.
    """

    accounts: pd.DataFrame
    ties: pd.DataFrame
    steps: pd.DataFrame
    analysis: pd.DataFrame


def build_study_tables(
    store: Store, *, variable: str | None = None, pseudonyms: bool = False, keep: Collection[str] = ()
) -> StudyTables:
    """Return a snapshot of the study as data frames.

    With `pseudonyms`, account ids and labeller names are replaced at random, scores are rounded, and only the
    profile fields in `keep` remain. `variable` selects the label variable of the analysis table.

    Raises:
        InputError: `keep` names an unknown field, or is given without `pseudonyms`.
        NotEnoughDataError: `variable` is given and has too few labels.
    """
    keep = [keep] if isinstance(keep, str) else list(keep)
    if keep and not pseudonyms:
        raise InputError(
            "`keep` requires `pseudonyms=True`; otherwise every profile field is exported.",
            code="missing_argument",
            parameter="keep",
            value=keep,
        )
    snapshot = Snapshot(store)
    with store.transaction(write=False):
        _ = snapshot.account_count  # This reads a uniform sample in the same transaction.
        walk, closed = snapshot.walk, store.read_closed_reasons()
        ids = pd.Series(
            _generate_pseudonyms(walk.account_count, "a")
            if pseudonyms
            else _replace_placeholders(store.read_ids()[: walk.account_count]),
            dtype="str",
        )
        order = ids.argsort().to_numpy()
        profiles = add_date_columns(snapshot.read_profiles(), snapshot.fetch_times).sort_index(axis="columns")
        profiles = (
            (_select_fields(profiles, keep) if pseudonyms else profiles).take(order).reset_index(drop=True)
        )
        answers = _build_label_table(store, walk.account_count, pseudonyms=pseudonyms)
        analysis = build_analysis_columns(snapshot, variable, pseudonyms=pseudonyms)
        node = np.empty_like(order)
        node[order] = np.arange(1, len(order) + 1)
        tie_table = _build_tie_table(np.sort(encode_edge_keys(node[store.read_ties()])), ids.take(order))
    # A running crawl has not yet deleted the labels and scores of closed accounts.
    answers = answers.drop(index=list(closed)).reindex(answers.index)
    if snapshot.is_recruitment:
        step_weight = snapshot.design.node_weights.weight[walk.account]
        is_retained = np.ones(len(step_weight), dtype=bool)
    else:
        step_weight, is_retained = walk.weight, _mask_retained_steps(walk)
    # Summing in step order keeps the last digit independent of the serials.
    weight = step_weight * is_retained
    accounts = pd.DataFrame(
        {
            "id": ids,
            "node": node,
            "visits": np.bincount(walk.account, minlength=walk.account_count),
            "weight": np.bincount(walk.account, weight, walk.account_count) / (weight.sum() or 1),
            "list_length": pd.Series(walk.length, dtype="Int64").where(walk.length > 0),
            "closed": pd.Series(closed, dtype="str").reindex(ids.index),
        }
    )
    if snapshot.is_uniform:
        with suppress(NotEnoughDataError):
            accounts, tie_table = _add_uniform_weights(snapshot.design, accounts, tie_table)
    steps = _build_step_table(snapshot, ids, node, step_weight, is_retained)
    if snapshot.is_recruitment:
        steps["recruiter"] = ids.array.take(walk.other, allow_fill=True)
        accounts["recruiter"] = steps["recruiter"].set_axis(walk.account)
    profiles = _format_profile_columns(profiles, {*accounts, *answers})
    analysis = _build_analysis_table(snapshot, analysis, accounts, profiles)
    accounts = pd.concat([accounts, answers], axis="columns").take(order).reset_index(drop=True)
    return StudyTables(
        accounts=pd.concat([accounts, profiles], axis="columns"),
        ties=tie_table,
        steps=steps,
        analysis=analysis,
    )


def _build_analysis_table(
    snapshot: Snapshot, columns: pd.DataFrame, accounts: pd.DataFrame, profiles: pd.DataFrame
) -> pd.DataFrame:
    """Add ids, and the profile fields that no listed account lacks: the weights would not suit the others.

    `columns` and `accounts` are indexed by serial, and `profiles` are in order of node.
    """
    serials, rows = columns.index.to_numpy(), accounts["node"].to_numpy() - 1
    order = rows[serials].argsort()
    listed = serials[~np.isin(serials, snapshot.sampled_serials, kind="table")]
    fields = _format_profile_columns(profiles.loc[:, profiles.notna().take(rows[listed]).all()], set(columns))
    parts = [
        accounts[["id", "node"]].take(serials[order]),
        columns.take(order),
        fields.take(rows[serials[order]]),
    ]
    return pd.concat([part.reset_index(drop=True) for part in parts], axis="columns")


def _add_uniform_weights(
    design: SamplingDesign, accounts: pd.DataFrame, ties: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables with the design's weights, which sum to 1 in each."""
    weight, edges = design.node_weights.sum_by_node(design.node_count), design.edge_weights
    keys = pd.Index(encode_edge_keys(ties[["source_node", "target_node"]].to_numpy()))
    rows = keys.get_indexer(pd.Index(encode_edge_keys(accounts["node"].to_numpy()[edges.units].T)))
    # A tie to an account that has since closed has no row.
    tie_weight = np.bincount(rows + 1, edges.weight, len(keys) + 1)[1:]
    return (
        accounts.assign(visits=(weight > 0) * 1, weight=weight / weight.sum()),
        ties.assign(weight=tie_weight / (edges.weight.sum() or 1)),
    )


def _mask_retained_steps(walk: Walk) -> Bools:
    """Return whether estimates use each step. A walk too short for estimates is all burn-in."""
    is_retained = np.zeros(len(walk.account), dtype=bool)
    with suppress(NotEnoughDataError):
        is_retained[WalkSample(walk).kept] = True
    return is_retained


def _generate_pseudonyms(count: int, prefix: str) -> list[str]:
    """Return names from an unseeded permutation, so that they reveal nothing about the original order."""
    width = len(str(count))
    return [
        f"{prefix}{number:0{width}}" for number in (np.random.default_rng().permutation(count) + 1).tolist()
    ]


def _replace_placeholders(ids: list[str]) -> pd.Series[str]:
    """Replace stored placeholders, which would confirm a guessed id."""
    column = pd.Series(ids, dtype="str")
    if serials := np.flatnonzero(column.str.startswith(PLACEHOLDER_PREFIX)).tolist():
        column.update(pd.Series({serial: make_placeholder(f"\0{serial}") for serial in serials}, dtype="str"))
    return column


def _select_fields(profiles: pd.DataFrame, keep: Collection[str]) -> pd.DataFrame:
    for name in keep:
        if name not in profiles:
            raise InputError(
                f"The profiles have no field {name!r} for `keep`. They have {format_names(profiles)}.",
                code="unknown_column",
                parameter="keep",
                value=name,
            )
    return profiles[list(dict.fromkeys(keep))]


def _format_profile_columns(profiles: pd.DataFrame, reserved_names: set[Any]) -> pd.DataFrame:
    """Return the profile fields with unique names, and with integer columns as nullable integers."""
    columns: dict[str, pd.Series[Any]] = {}
    for field, column in profiles.items():
        name = str(field)
        while name in reserved_names or (name != field and name in profiles) or name in columns or not name:
            name = f"profile_{name}"
        is_integer = (
            column.dtype.kind == "f" and ((column % 1 == 0) & (column.abs() < 2**53) | column.isna()).all()
        )
        columns[name] = column.astype("Int64") if is_integer else column
    return pd.DataFrame(columns, index=profiles.index)


def _build_label_table(store: Store, account_count: int, *, pseudonyms: bool) -> pd.DataFrame:
    """Return each variable's effective answers, disagreement flags, answers by labeller, and scores."""
    labels_by_variable = {variable: store.read_labels(variable) for variable in store.list_variables()}
    labellers = sorted(
        {
            name
            for labels in labels_by_variable.values()
            for label in labels.values()
            for name in label.answers
        }
    )
    aliases = _generate_pseudonyms(len(labellers), "labeller") if pseudonyms else labellers
    reserved_names = {LABEL_PREFIX + variable for variable in labels_by_variable}
    columns: dict[str, pd.Series[Any]] = {}

    def add_column(name: str, column: pd.Series[Any]) -> None:
        while name in columns or name in reserved_names:
            name += "_"
        columns[name] = column

    for variable, labels in labels_by_variable.items():
        prefix = LABEL_PREFIX + variable
        effective_answers = {serial: get_effective_answer(serial, label) for serial, label in labels.items()}
        columns[prefix] = pd.Series(effective_answers, dtype="str")
        if any(label.answers for label in labels.values()):
            is_unsettled = {serial: label.group is None for serial, label in labels.items()}
            add_column(f"{prefix}_unsettled", pd.Series(is_unsettled, dtype="boolean"))
        for alias, name in sorted(zip(aliases, labellers, strict=True)):
            if answers := {
                serial: label.answers[name] for serial, label in labels.items() if name in label.answers
            }:
                add_column(f"{prefix}_by_{alias or 'unnamed'}", pd.Series(answers, dtype="str"))
        if (scores := store.read_scores(variable)) is not None:
            for group, column in zip(load_variable(store, variable).groups, scores.T, strict=False):
                # An unrounded score is as identifying as the profile that it was computed from.
                add_column(
                    f"{SCORE_PREFIX}{variable}_{group}", pd.Series(column.round(2) if pseudonyms else column)
                )
    return pd.DataFrame(columns, index=pd.RangeIndex(account_count))


def _build_tie_table(keys: Ints, ordered_ids: pd.Series[str]) -> pd.DataFrame:
    source, target = decode_edge_keys(keys).T
    return pd.DataFrame(
        {
            "source": ordered_ids.array.take(source - 1),
            "target": ordered_ids.array.take(target - 1),
            "source_node": source,
            "target_node": target,
        },
        copy=False,
    )


def _build_step_table(
    snapshot: Snapshot, ids: pd.Series[str], node: Ints, weight: Floats, is_retained: Bools
) -> pd.DataFrame:
    walk, steps = snapshot.walk, snapshot.steps
    columns = (
        walk.chain,
        walk.number,
        ids.array.take(walk.account),
        weight,
        node[walk.account],
        ~is_retained,
        walk.length[walk.account],
        walk.confirmed[walk.account],
        walk.moved,
        pd.array(list(steps.reasons), dtype="str").take(steps.refusal, allow_fill=True),
        ids.array.take(np.where(steps.refusal >= 0, walk.other, -1), allow_fill=True),
    )
    return pd.DataFrame(dict(zip(STEP_COLUMNS, columns, strict=True)))
