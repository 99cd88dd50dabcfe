import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


def make_scores(probabilities):
    return pd.DataFrame({"id": probabilities.index, "journalist": probabilities.to_numpy()})


def get_warning_codes(result):
    return {warning.code for warning in result.warnings}


@pytest.fixture
def target(truth):
    return (truth == "journalist") * 1.0


@pytest.fixture
def soft_scores(target):
    return expit(3 * target - 2.5 + np.random.default_rng(0).normal(0, 1.5, len(target)))


@pytest.mark.parametrize(
    "leak", ["hard", "hard_first_half", "soft_random_half", "overfitted", "only_labelled"]
)
def test_estimate_excludes_scores_that_contain_labels(study, label_sample, target, soft_scores, leak):
    labelled = label_sample(study)
    expected = study.estimate().get("share", "journalist")
    scores = soft_scores
    if leak.startswith("hard"):
        scores = target * (np.random.default_rng(0).random(len(target)) < 0.5)
    if leak == "only_labelled":
        scores = scores[labelled]
    else:
        leaked = {"hard_first_half": labelled[:200], "soft_random_half": labelled[1::2]}.get(leak, labelled)
        scores[leaked] += (0.6 if leak == "overfitted" else 1) * (target - scores)[leaked]

    classification, result = study.classify(scores=make_scores(scores)), study.estimate()

    assert classification.quality is None
    assert "scores_contain_labels" in get_warning_codes(classification) & get_warning_codes(result)
    assert result.get("share", "journalist") == expected


def test_estimate_excludes_leaked_scores_imported_before_the_labels(study, truth, target, soft_scores):
    sheet = study.draw_labels(400, groups=["journalist", "other"]).sheet
    soft_scores[sheet["id"]] = target[sheet["id"]]
    study.classify(scores=make_scores(soft_scores))
    study.import_labels(sheet.assign(group=sheet["id"].map(truth)))
    assert "scores_contain_labels" in get_warning_codes(study.estimate())


def test_estimate_uses_accurate_independent_scores(study, label_sample, target):
    label_sample(study)
    default = study.estimate().get("share", "journalist")
    is_wrong = np.random.default_rng(0).random(len(target)) < 0.02
    classification = study.classify(scores=make_scores(target.mask(is_wrong, 1 - target)), independent=True)
    result = study.estimate()
    assert classification.quality.accuracy > 0.95
    assert "scores_contain_labels" not in get_warning_codes(result)
    assert result.get("share", "journalist").se < default.se


def test_intervals_of_late_scores_span_those_of_the_default_classifier(study, label_sample, soft_scores):
    label_sample(study)
    default = study.estimate()
    assert "scores_unverified" in get_warning_codes(study.classify(scores=make_scores(soft_scores)))
    widened = study.estimate()
    study.classify(scores=make_scores(soft_scores), independent=True)
    trusting = study.estimate()
    assert "scores_unverified" in get_warning_codes(widened) - get_warning_codes(trusting)
    for quantity in ("share", "homophily", "visibility"):
        first, second, actual = (each.get(quantity, "journalist") for each in (default, trusting, widened))
        assert actual.value == second.value != first.value
        assert (actual.low, actual.high) == (min(first.low, second.low), max(first.high, second.high))


def test_scores_imported_before_the_draw_stay_verified_when_imported_again(study, label_sample, soft_scores):
    scores = make_scores(soft_scores).assign(other=1 - soft_scores.to_numpy())
    study.classify(scores=scores)
    label_sample(study)
    study.classify(scores=scores)
    assert "scores_unverified" not in get_warning_codes(study.estimate())


def test_estimate_uses_perfect_scores_that_precede_the_draw(study, label_sample, target):
    study.classify(scores=make_scores(target).assign(other=1 - target.to_numpy()))
    label_sample(study)
    assert "scores_contain_labels" not in get_warning_codes(study.estimate())


def test_later_draw_verifies_perfect_scores(study, label_sample, target):
    label_sample(study)
    study.classify(scores=make_scores(target))
    assert "scores_contain_labels" in get_warning_codes(study.estimate())
    label_sample(study, 100)
    assert "scores_contain_labels" not in get_warning_codes(study.estimate())


def test_supplied_confusion_matrix_applies_to_excluded_scores(study, label_sample, target):
    study.classify(scores=make_scores(target).assign(other=1 - target.to_numpy()))
    expected = study.estimate(method="uncorrected").get("share", "journalist").value
    label_sample(study)
    study.classify(scores=make_scores(target))
    identity = pd.DataFrame({"truth": ["journalist", "other"], "journalist": [1000, 0], "other": [0, 1000]})
    result = study.estimate(method="matrix", confusion=identity)
    assert result.get("share", "journalist").value == pytest.approx(expected)


def test_estimate_uses_scores_despite_erased_accounts(study, label_sample, soft_scores):
    label_sample(study)
    study.classify(scores=make_scores(soft_scores))
    study.forget(*study.store.read_ids()[1::10])
    assert "scores_contain_labels" not in get_warning_codes(study.estimate())
