"""The exported table for survey software: weights, corrected group columns and replicate weights."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from adjustedwalk.estimation.errors import NotEnoughDataError
from adjustedwalk.estimation.groups.replicates import build_replicated_sample
from adjustedwalk.estimation.labels.labels import CANNOT_TELL

from ...labelling.variables import DEFAULT_VARIABLE
from ...storage.snapshot import Snapshot
from ..coverage import check_undercoverage
from ..label_columns import LABEL_PREFIX, LabelColumns


def build_analysis_columns(
    snapshot: Snapshot, variable_name: str | None, *, pseudonyms: bool
) -> pd.DataFrame:
    """Return one row for each account that carries weight, indexed by serial.

    Unless `variable_name` is given, too few labels give a table without group columns, and too small a
    sample gives one without rows. A sample that missed much of its population gets no replicate weights.
    """
    variables, variable, sample = LabelColumns(snapshot, store_scores=False), None, None
    with suppress(*[NotEnoughDataError] * (variable_name is None)):
        if variable_name or len(variables.names) == 1 or DEFAULT_VARIABLE in variables.names:
            variable = variables.load_variable(variable_name)
            # An unrounded prediction is as identifying as the profile that it was computed from.
            sample = build_replicated_sample(snapshot.design, variable, decimals=2 if pseudonyms else None)
    if sample is None:
        try:
            variable, sample = None, build_replicated_sample(snapshot.design, None)
        except NotEnoughDataError:
            return pd.DataFrame({"weight": np.empty(0)}, index=np.empty(0, dtype=int))
    columns: dict[str, Any] = {"weight": sample.weight}
    if variable:
        groups, name = variable.labels.groups, variable.name
        indicators, probability = sample.indicators[: len(groups)], sample.inclusion_probability
        columns |= {
            f"corrected_{name}_{group}": values.astype(np.float32)
            for group, values in zip(groups, indicators, strict=True)
        }
        columns[f"classified_{name}"] = indicators.sum(axis=0).round(6).astype(np.float32)
        columns[LABEL_PREFIX + name] = pd.array([*groups, CANNOT_TELL], dtype="str").take(
            sample.codes, allow_fill=True
        )
        # Probabilities follow the scores, so they are rounded too, to within 1.2%.
        probability = 10 ** np.log10(probability.clip(1e-30)).round(2) if pseudonyms else probability
        columns["inclusion_probability"] = probability.astype(np.float32)
    replicates = () if check_undercoverage(snapshot) else sample.replicate_weights
    columns |= {f"replicate_{index}": row.astype(np.float32) for index, row in enumerate(replicates, 1)}
    return pd.DataFrame(columns, index=sample.nodes)
