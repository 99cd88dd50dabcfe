import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from adjustedwalk.crawler import Desk, Study
from adjustedwalk.crawler.labelling import desk as desk_module
from adjustedwalk.crawler.labelling.labellers import MergeConflict
from adjustedwalk.crawler.models import Label
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.labels.agreement import compute_agreements


@pytest.fixture
def drawn_ids(study):
    return study.draw_labels(20, groups="journalist,other").sheet["id"].tolist()


@pytest.fixture
def desk(study, drawn_ids):
    return Desk(study, overlap=1)


@pytest.fixture
def serials(desk):
    return desk.variable().list_drawn_serials()


def answer_next(desk, person, group="other"):
    (task,) = desk.next(person)
    desk.answer(person, task.serial, group)
    return task


def read_labels(desk):
    return desk.store.read_labels(desk.name)


def test_next_follows_draw_order_and_undo_persists_across_desks(study, drawn_ids):
    assert [answer_next(Desk(study), "a").id for _ in drawn_ids] == drawn_ids
    desk = Desk(study)
    assert desk.next("a") == []
    assert [desk.undo("a").id, desk.undo("a").id] == [drawn_ids[-1], drawn_ids[-2]]
    assert [task.id for task in desk.next("a", 5)] == drawn_ids[-2:]
    assert desk.summary().answered == 18
    assert desk.undo("b") is None


def test_two_labellers_share_every_fifth_account_and_settle(network, store_location):
    with Study(store_location) as first_study, Study(store_location) as second_study:
        first_study.crawl(network, steps=60)
        drawn_ids = first_study.draw_labels(10, groups="journalist,other").sheet["id"].tolist()
        desks = {"a": Desk(first_study), "b": Desk(second_study)}
        answered_ids = {"a": set(), "b": set()}
        for _ in range(6):
            for person, (task,) in [(person, desk.next(person)) for person, desk in desks.items()]:
                desks[person].answer(person, task.serial, "journalist" if person == "a" else "other")
                answered_ids[person].add(task.id)
        assert answered_ids["a"] | answered_ids["b"] == set(drawn_ids)
        assert answered_ids["a"] & answered_ids["b"] == {drawn_ids[4], drawn_ids[9]}
        difference, _ = desks["a"].differences()
        assert difference.answers == {"a": "journalist", "b": "other"}
        before = desks["a"].summary()
        desks["a"].settle(difference.card.serial, "Cannot tell")
        after = desks["b"].summary()
        assert (before.disputed, after.disputed, after.counts["cannot tell"]) == (2, 1, 1)
        assert after.agreements == before.agreements


def test_next_reassigns_expired_lease(study, drawn_ids, monkeypatch):
    desk = Desk(study)
    desk.next("a", 2)
    assert answer_next(desk, "b").id == drawn_ids[2]
    expiry_time = desk_module.time.time() + desk_module.LEASE_SECONDS + 1
    monkeypatch.setattr(desk_module.time, "time", lambda: expiry_time)
    assert answer_next(desk, "b").id == drawn_ids[0]


def test_next_skips_imported_and_forgotten_accounts(study, desk, drawn_ids):
    study.import_labels({drawn_ids[0]: "other"})
    (task,) = desk.next("a")
    study.forget(drawn_ids[1])
    assert desk.answer("a", task.serial, "other") is None
    assert (task.id, desk.next("a")[0].id, desk.summary().answered) == (drawn_ids[1], drawn_ids[2], 1)


def test_changed_answer_on_settled_account_can_be_settled_again(desk, serials):
    desk.answer("a", serials[0], "journalist")
    desk.answer("b", serials[0], "other")
    desk.settle(serials[0], "journalist")
    desk.undo("a")
    assert desk.answer("a", serials[0], "other") == "journalist"
    (difference,) = desk.differences()
    assert (difference.answers, difference.settled) == ({"a": "other", "b": "other"}, "journalist")
    desk.settle(serials[0], "other")
    assert (desk.summary().counts["other"], desk.differences()) == (1, [])


def test_undo_keeps_decision_that_equals_remaining_answers(study, desk, drawn_ids, serials):
    study.import_labels({drawn_ids[0]: "journalist"})
    desk.answer("a", serials[0], "journalist")
    desk.undo("a")
    assert read_labels(desk) == {serials[0]: Label("journalist")}

    desk.answer("a", serials[1], "journalist")
    desk.answer("b", serials[1], "other")
    desk.settle(serials[1], "journalist")
    desk.undo("b")
    assert desk.answer("b", serials[1], "other") == "journalist"


def test_format_1_labels_keep_their_meaning(desk, serials):
    labels = [
        Label("other"),
        Label("other", {"a": "other"}),
        Label(None, {"a": "other", "b": "cannot tell"}),
        Label("other", {"a": "other", "b": "cannot tell"}),
    ]
    desk.store.write_labels(desk.name, dict(zip(serials, labels, strict=False)))
    # The parity of its serial assigns the disputed account to one of its two groups.
    assert (desk.summary().counts["other"], desk.summary().disputed) == (3 + serials[2] % 2, 1)
    for serial in serials[:4]:
        desk.answer("a", serial, "journalist")
    assert [read_labels(desk)[serial].group for serial in serials[:4]] == [
        "other",
        "journalist",
        None,
        "other",
    ]


def test_settle_rejects_stale_difference(desk, serials):
    desk.answer("a", serials[0], "journalist")
    desk.answer("b", serials[0], "other")
    (difference,) = desk.differences()
    for _ in range(2):
        desk.settle(serials[0], "other", expected=difference)
    with pytest.raises(InputError, match="Someone else changed"):
        desk.settle(serials[0], "journalist", expected=difference)
    assert read_labels(desk)[serials[0]].group == "other"


def test_rename_labeller_moves_answers_and_history_in_every_variable(study, desk, serials):
    study.import_labels(
        study.draw_labels(3, variable="bot", groups="yes,no").sheet.assign(group="no"), by="ANN"
    )
    desk.answer("ann", serials[0], "other")
    assert study.rename_labeller("ann", "Ann Lee").answer_count == 4
    assert desk.people() == Desk(study, "bot").people() == ["Ann Lee"]
    assert desk.undo("Ann Lee").serial == serials[0]
    assert study.rename_labeller("ann lee", "ANN LEE").name == "ANN LEE"
    with pytest.raises(InputError, match="no labeller 'ann'"):
        study.rename_labeller("ann", "Bob")


def test_merge_removes_self_agreement_and_reports_conflicts(desk, drawn_ids, serials):
    for person, groups in {"first": ["other", "journalist", "other"], "Ann": ["other", "other"]}.items():
        for serial, group in zip(serials, groups, strict=False):
            desk.answer(person, serial, group)
    with pytest.raises(InputError, match="`merge=True`"):
        desk.rename_labeller("first", "ann")
    assert len(desk.summary().agreements) == 1
    result = desk.rename_labeller("first", "ann", merge=True)
    assert result.conflicts == (MergeConflict("group", drawn_ids[1], "other", "journalist"),)
    assert read_labels(desk) == dict.fromkeys(serials[:3], Label("other", {"Ann": "other"}))
    assert (desk.summary().agreements, desk.people()) == ((), ["Ann"])


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (lambda desk, serial: desk.answer("a", serial, "othre"), "unknown_group"),
        (lambda desk, serial: desk.answer("a", serial, None), "unknown_group"),
        (lambda desk, serial: desk.answer(None, serial, "other"), "invalid_name"),
        (lambda desk, serial: desk.answer("a", str(serial), "other"), "account_not_drawn"),
        (lambda desk, serial: desk.answer("a", -1, "other"), "account_not_drawn"),
        (lambda desk, serial: desk.settle(serial, "other"), "no_difference"),
        (lambda desk, serial: Desk(None), "invalid_type"),
        (lambda desk, serial: Desk(desk.store.location), "invalid_type"),
        (lambda desk, serial: Desk(desk, overlap="0.2"), "invalid_overlap"),
        (lambda desk, serial: Desk(desk, 3), "invalid_name"),
    ],
)
def test_desk_rejects_invalid_argument(desk, serials, call, code):
    with pytest.raises(InputError) as error:
        call(desk, serials[0])
    assert (error.value.code, read_labels(desk)) == (code, {})


def test_desk_defines_missing_groups_from_codebook(study):
    study.draw_labels(5)
    with pytest.raises(InputError, match="not named yet"):
        Desk(study)
    Desk(study, codebook={"bot": "Posts by itself", "human": "Anyone else"})
    assert Desk(study).variable().groups == ("bot", "human")


def test_kappa_matches_scikit_learn():
    generator = np.random.default_rng(0)
    first = generator.choice(["x", "y", "z"], 200, p=[0.6, 0.3, 0.1])
    second = np.where(generator.random(200) < 0.6, first, "y")
    (pair,) = compute_agreements({"a": a, "b": b} for a, b in zip(first, second, strict=True))
    assert pair.kappa == pytest.approx(cohen_kappa_score(first, second))
    assert compute_agreements([{"a": "x", "b": "x"}])[0].kappa is None
