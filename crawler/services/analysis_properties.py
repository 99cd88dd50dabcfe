"""Gives the store the weights and scores behind an estimate, so that its own queries can reproduce it."""

import hashlib
from contextlib import suppress

import numpy as np

from adjustedwalk.estimation.arrays import Floats
from adjustedwalk.estimation.designs.random_walk.design import RandomWalkDesign
from adjustedwalk.estimation.errors import NotEnoughDataError
from adjustedwalk.estimation.groups.difference_estimator import DifferenceEstimator
from adjustedwalk.estimation.labels.labels import Labels

from ..storage.base import AnalysisTable, LazyAnalysis
from ..storage.documents import encode_record
from ..storage.snapshot import Snapshot


def publish_design(snapshot: Snapshot) -> None:
    """Publish each sampled account's weight and, for a walk, each step's weight and burn-in flag."""
    snapshot.store.write_analyses(_define_design_analysis(snapshot))


def publish_variable(snapshot: Snapshot, variable: str, labels: Labels, scores: Floats | None) -> None:
    """Publish the design, scores, label inclusion probabilities and the plain estimate's terms by group."""
    snapshot.store.write_analyses(
        _define_design_analysis(snapshot), _define_variable_analysis(snapshot, variable, labels, scores)
    )


def _define_design_analysis(snapshot: Snapshot) -> LazyAnalysis:
    design = snapshot.design

    def build_table() -> AnalysisTable:
        serials, burn_in_steps = design.sampled_nodes, None
        weight = design.base_weights.sum_by_node(design.node_count)[serials]
        if isinstance(design, RandomWalkDesign):
            kept_counts = np.bincount(design.walk.chain[design.kept], minlength=len(design.stage))
            burn_in_steps = (design.stage - kept_counts).tolist()
        return AnalysisTable(serials, {("sample", "weight"): weight}, burn_in_steps)

    return LazyAnalysis("", lambda: _compute_digest(snapshot), build_table)


def _define_variable_analysis(
    snapshot: Snapshot, variable: str, labels: Labels, scores: Floats | None
) -> LazyAnalysis:
    def build_table() -> AnalysisTable:
        design, groups = snapshot.design, labels.groups
        inclusion = np.full(design.node_count, np.nan)
        weights = np.full((len(groups), design.node_count), np.nan)
        with suppress(NotEnoughDataError):
            estimator = DifferenceEstimator(design, labels, scores, plain=True)
            labelled = estimator.inclusion.accounts
            inclusion[labelled] = estimator.inclusion.probability[labelled]
            weights = estimator.correction.compute_class_weights(np.ones(design.node_count))
        serials = np.union1d(design.sampled_nodes, np.flatnonzero(labels.codes >= 0))
        for draw in labels.draws:
            serials = np.union1d(serials, draw.drawn)
        columns = {("inclusion", variable): inclusion[serials]}
        for index, group in enumerate(groups):
            columns["weight", f"{variable}:{group}"] = weights[index, serials]
            if scores is not None:
                columns["score", f"{variable}:{group}"] = scores[serials, index]
        return AnalysisTable(serials, columns, variable=variable, groups=groups)

    return LazyAnalysis(variable, lambda: _compute_digest(snapshot, labels, scores), build_table)


def _compute_digest(snapshot: Snapshot, *inputs: object) -> str:
    record = encode_record([snapshot.design.stage, snapshot.settings.burn_in, *inputs])
    return hashlib.blake2b(record, digest_size=16).hexdigest()
