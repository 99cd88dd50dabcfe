import numpy as np
import pytest

from adjustedwalk.crawler import Desk, Study, generate_network
from adjustedwalk.crawler.labelling.labels import load_labels
from adjustedwalk.crawler.labelling.records import RoundPlan
from adjustedwalk.crawler.services.label_rounds import draw_planned_round, resolve_round_plan, start_rounds
from adjustedwalk.estimation.errors import InputError

GROUPS = "journalist,other"


def create_study(location, minority=0.2, design="walk"):
    network, study = generate_network(1_500, minority, seed=1), Study(location)
    study.crawl(network, accounts=700, design=design)
    return study, dict(zip(network.ids, network.hidden["group"], strict=True))


def label_rounds(study, truth, **stopping):
    """Answer as the page does, and return the summary."""
    start_rounds(
        study.store, None, groups=GROUPS, codebook=None, **{"count": None, "margin": None} | stopping
    )
    desk = Desk(study, overlap=0)
    plan = resolve_round_plan(desk.variable(), None, None)
    while tasks := desk.next("Ann", 25):
        study.import_labels({task.id: truth[task.id] for task in tasks})
        draw_planned_round(study.store, None, plan)
    return desk.summary()


@pytest.mark.parametrize("design", ["walk", "uniform"])
def test_rounds_stop_at_count_and_trace_a_rare_group(store_location, design):
    study, truth = create_study(store_location, 0.05, design)
    with study:
        summary = label_rounds(study, truth, count=160)
        assert (summary.rounds, summary.drawn, summary.usable) == (3, 160, 160)
        labels = load_labels(study.store, Desk(study).variable(), study.analysis().snapshot.account_count)
        assert labels.draws[-1].links.groups == ("journalist",)
        result = study.estimate()
    share = result.get("share", "journalist")
    assert abs(share.value - 0.05) < 3 * share.se
    assert result.details["labels"] == 160


def test_rounds_stop_at_margin(tmp_path):
    study, truth = create_study(tmp_path / "study.db")
    with study:
        summary = label_rounds(study, truth, margin=0.065)
        share = study.estimate().get("share", "journalist")
    assert 0.05 < (share.high - share.low) / 2 <= 0.065
    assert 100 <= summary.usable == summary.drawn < 400


def test_repeated_draw_refits_without_classify(tmp_path):
    study, truth = create_study(tmp_path / "study.db")
    with study:
        first = study.draw_labels(150, groups=GROUPS, target="share").sheet
        study.import_labels(first.assign(group=first["id"].map(truth)))
        study.draw_labels(150, target="share")
        analysis = study.analysis()
        first_draw, second_draw = analysis.labels.draws
        uncertainty = analysis.scores.probabilities.prod(axis=1)
    nodes, first_rates = first_draw.select_eligible()
    growth = second_draw.expand_rates(len(uncertainty))[nodes] / first_rates
    assert np.corrcoef(growth, uncertainty[nodes])[0, 1] > 0.3


def test_start_rounds_rejects_bad_input_without_storing(tmp_path):
    study, _ = create_study(tmp_path / "study.db")
    with study:
        for groups, margin, code in [(None, None, "missing_groups"), (GROUPS, 3, "invalid_margin")]:
            with pytest.raises(InputError) as error:
                start_rounds(study.store, None, groups=groups, codebook=None, count=None, margin=margin)
            assert error.value.code == code
        assert not study.status().variables
        start_rounds(study.store, None, groups=GROUPS, codebook=None, count=None, margin=None)
        assert resolve_round_plan(Desk(study).variable(), None, None) == RoundPlan(count=400)
