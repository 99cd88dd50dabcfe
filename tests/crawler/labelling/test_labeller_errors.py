import shutil

import numpy as np
import pytest

from adjustedwalk.crawler import Desk, Study
from adjustedwalk.crawler.labelling.desk import REPEAT_DELAY
from adjustedwalk.estimation.errors import InputError, NotEnoughDataError

OPPOSITE = {"journalist": "other", "other": "journalist"}


def flip_answers(ids, truth, rate, seed):
    is_wrong = np.random.default_rng(seed).random(len(ids)) < rate
    return {
        key: OPPOSITE[truth[key]] if wrong else truth[key] for key, wrong in zip(ids, is_wrong, strict=True)
    }


@pytest.fixture
def ids(study):
    return study.draw_labels(300, groups="journalist,other").sheet["id"].tolist()


def test_estimates_do_not_depend_on_labeller_names(study, ids, truth, tmp_path):
    with Study(shutil.copy(study.store.location, tmp_path / "renamed.db")) as renamed:
        renamed.draw_labels(300, groups="journalist,other")
        for each, names in ((study, "AB"), (renamed, "BA")):
            each.import_labels(flip_answers(ids, truth, 0.1, 0), by=names[0])
            each.import_labels(flip_answers(ids[::2], truth, 0.1, 1), by=names[1])
        first, second = study.estimate(), renamed.estimate()
    assert [each.value for each in first] == pytest.approx([each.value for each in second], abs=1e-4)
    assert [each["rate"] for each in first.details["label_errors"]] == pytest.approx([0.1, 0.1], abs=0.06)
    corrected, uncorrected = (
        each.get("share", "journalist") for each in (first, study.estimate(label_error=0))
    )
    assert corrected.value < uncorrected.value - 0.01
    assert corrected.se > uncorrected.se


def test_assumed_rate_inverts_the_confusion_matrix(study, ids, truth):
    study.import_labels({key: truth[key] for key in ids})
    share, assumed = (study.estimate(label_error=rate).get("share", "journalist") for rate in (None, 0.05))
    assert assumed.value == pytest.approx((share.value - 0.05) / 0.9, abs=0.003)
    for arguments in ({"label_error": 5}, {"label_error": 0.1, "method": "matrix"}):
        with pytest.raises(InputError, match="label_error"):
            study.estimate(**arguments)


def test_assumed_rate_corrects_accounts_with_two_answers(study, ids, truth):
    for seed, name in enumerate("AB"):
        study.import_labels(flip_answers(ids, truth, 0.1, seed), by=name)
    raw, assumed = (study.estimate(label_error=rate).get("share", "journalist").value for rate in (0, 0.1))
    study.import_labels({key: truth[key] for key in ids})
    expected = study.estimate(label_error=0).get("share", "journalist").value
    assert abs(assumed - expected) < 0.5 * abs(raw - expected)


def test_guessing_labeller_is_refused(study, ids, truth):
    study.import_labels(flip_answers(ids, truth, 0.5, 0), by="Ann")
    study.import_labels(flip_answers(ids[:200], truth, 0, 1), by="Bob")
    with pytest.raises(NotEnoughDataError, match="'Ann' are little better than guesses"):
        study.estimate()


def test_lone_labeller_repeats_every_tenth_account(study, ids):
    desk, assigned = Desk(study), []
    while len(assigned) == len(set(assigned)):
        (task,) = desk.next("Ann")
        desk.answer("Ann", task.serial, "journalist" if task.id in assigned else "other")
        assigned.append(task.id)
    assert assigned == [*ids[: 10 + REPEAT_DELAY], ids[9]]
    assert (desk.people(), desk.summary().answered) == (["Ann"], 10 + REPEAT_DELAY)
    desk.rename_labeller("Ann", "Bea")
    assert desk.differences()[0].answers == {"Bea": "other", "Bea (again)": "journalist"}
    assert desk.undo("Bea").id == desk.next("Bea")[0].id == ids[9]
    assert desk.store.read_labels(desk.name)[task.serial].answers == {"Bea": "other"}
