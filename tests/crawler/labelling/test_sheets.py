import shutil

import networkx as nx
import pandas as pd
import pytest

from adjustedwalk.crawler import Account, Desk, Listing, Source, Study
from adjustedwalk.crawler.labelling.definition import define_variable
from adjustedwalk.crawler.labelling.labels import load_labels
from adjustedwalk.crawler.labelling.variables import load_variable
from adjustedwalk.estimation.errors import InputError
from adjustedwalk.estimation.labels.labels import SKIPPED

GROUPS = ("journalist", "other")


def read_groups(study, variable="group"):
    ids = study.store.read_ids()
    return {ids[serial]: label.group for serial, label in study.store.read_labels(variable).items()}


def draw_filled_sheet(study, truth, count=40, **options):
    sheet = study.draw_labels(count, **options).sheet
    return sheet.assign(group=sheet["id"].map(truth))


def get_warning_codes(result):
    return [warning.code for warning in result.warnings]


def test_draw_labels_writes_key_id_profile_and_empty_group(study, network, tmp_path):
    study.draw_labels(30, out=tmp_path / "sheet.csv")
    sheet = pd.read_csv(tmp_path / "sheet.csv", dtype={"id": str})
    assert list(sheet.columns) == ["key", "id", "name", "text", "client", "posts", "group"]
    assert sheet["id"].nunique() == 30 and sheet["group"].isna().all()
    assert sheet["posts"].tolist() == network.profiles["posts"][network.ids.get_indexer(sheet["id"])].tolist()


def test_import_labels_accepts_sheet_saved_by_spreadsheet(tmp_path):
    graph = nx.relabel_nodes(nx.karate_club_graph(), lambda node: 1234567890123456700 + node)
    with Study(tmp_path / "long.db") as study:
        study.crawl(graph, steps=200)
        sheet = study.draw_labels(20, groups=["médecin", "other"]).sheet
        answers = dict(zip(sheet["id"], ["médecin", "other", "other", "cannot tell"] * 5, strict=True))
        sheet["group"] = ["Médecin ", "OTHER", " other", "Can’t tell"] * 5
        sheet = sheet.assign(id="1,23457E+18", note="seen").sort_values("key")
        sheet.to_csv(tmp_path / "back.csv", sep=";", index=False, encoding="cp1252", lineterminator="\r\n")
        assert get_warning_codes(study.import_labels(tmp_path / "back.csv")) == []
        assert read_groups(study) == answers


@pytest.mark.parametrize("groups", [GROUPS, None])
def test_import_labels_rejects_group_typo_with_row_number(study, truth, tmp_path, groups):
    sheet = draw_filled_sheet(study, truth, groups=groups)
    sheet.loc[[0, 1, 30], "group"] = ["journalist", "journalist", "jounralist"]
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    with pytest.raises(InputError, match=r"row 32: 'jounralist'.*'journalist'"):
        study.import_labels(tmp_path / "sheet.csv")
    assert read_groups(study) == {}
    assert load_variable(study.store).groups == (groups or ())


@pytest.mark.parametrize(
    ("answers", "groups"),
    [
        (["other", "Other", "other", "journalist"], GROUPS),
        (["male", "female", "?", "male"], ("female", "male")),
        (["tier 2", "tier 1", "tier 1", "non-tier 1"], ("non-tier 1", "tier 1", "tier 2")),
        ([1.0, 0.0, None, 1.0], ("0", "1")),
    ],
)
def test_import_labels_infers_groups_from_first_sheet(study, answers, groups):
    assert study.import_labels(study.draw_labels(4).sheet.assign(group=answers)).summary.groups == groups


def test_import_labels_accepts_na_only_as_declared_group(study):
    sheet = study.draw_labels(4).sheet.assign(group=["EU", "Asia", "NA", "NA"])
    with pytest.raises(InputError, match="row 3: 'NA' may be"):
        study.import_labels(sheet)
    assert study.import_labels(sheet, groups="EU,Asia,NA").summary.counts["NA"] == 2


def test_import_labels_reports_gaps_until_answered(study, truth, tmp_path):
    sheet = draw_filled_sheet(study, truth, groups=GROUPS)
    sheet.assign(group=sheet["group"].drop([10, 12, 38, 39])).to_csv(tmp_path / "sheet.csv", index=False)
    first = study.import_labels(tmp_path / "sheet.csv")
    assert get_warning_codes(first) == ["gaps"]
    assert "(rows 12, 14)" in first.warnings[0].message
    assert (first.summary.answered, first.summary.usable, first.summary.waiting) == (36, 10, 4)
    sheet.loc[0, "group"] = "cannot tell"
    sheet.loc[1, "group"] = ""
    second = study.import_labels(sheet)
    assert (second.added, second.corrected, second.unchanged, second.summary.usable) == (4, 1, 34, 40)
    assert get_warning_codes(second) == []


def test_draw_labels_repeats_unanswered_accounts(study, truth):
    first = draw_filled_sheet(study, truth, groups=GROUPS)
    assert draw_filled_sheet(study, truth).equals(first)
    study.import_labels(first[:25])
    second = draw_filled_sheet(study, truth)
    assert second["id"][:15].tolist() == first["id"][25:].tolist()
    assert not set(second["id"][15:]) & set(first["id"])
    summary = study.import_labels(second).summary
    assert (summary.rounds, summary.drawn, summary.usable) == (2, 65, 65)
    labels = load_labels(study.store, load_variable(study.store), len(study.store.read_ids()))
    assert all(labels.count_answered(draw) == len(draw.drawn) for draw in labels.draws)


def test_draw_labels_replaces_only_blank_sheet(study, truth, tmp_path):
    path = tmp_path / "sheet.csv"
    study.draw_labels(5, out=path)
    sheet = draw_filled_sheet(study, truth, 5, out=path)
    annotated = sheet.assign(note="check", group="")[["key", "id", "note", "group"]]
    for content in [sheet.to_csv(index=False), annotated.to_csv(index=False), "source,target\n1,2\n"]:
        path.write_text(content)
        with pytest.raises(InputError, match="`overwrite=True`"):
            study.draw_labels(9, out=path)
        assert path.read_text() == content
    with pytest.raises(InputError, match="cannot be written"):
        study.draw_labels(9, out=tmp_path / "no" / "sheet.csv")
    assert study.status().variables[0].drawn == 5
    study.draw_labels(9, out=path, overwrite=True)
    assert len(pd.read_csv(path)) == 9


def test_draw_labels_keeps_workbook_with_added_worksheet(study, tmp_path):
    path = tmp_path / "sheet.xlsx"
    study.draw_labels(5, out=path)
    sheet = study.draw_labels(6, out=path).sheet
    with pd.ExcelWriter(path, mode="a") as writer:
        sheet.assign(group="other").to_excel(writer, sheet_name="answers", index=False)
    with pytest.raises(InputError, match="`overwrite=True`"):
        study.draw_labels(7, out=path)


def test_draw_labels_never_overwrites_study(crawled, tmp_path):
    with Study(path := shutil.copy(crawled, tmp_path / "study.csv")) as study:
        with pytest.raises(InputError, match="the study itself"):
            study.draw_labels(5, out=path, overwrite=True)
        assert study.status().variables == ()


def test_draw_labels_warns_of_repeated_and_exhausted_accounts(tmp_path):
    with Study(tmp_path / "study.db") as study:
        study.crawl(nx.karate_club_graph(), steps=2_000, seed=0)
        assert get_warning_codes(study.draw_labels(5)) == []
        assert get_warning_codes(study.draw_labels(6)) == ["drawn_before"]
        result = study.draw_labels(50)
        assert (len(result.sheet), get_warning_codes(result)) == (34, ["drawn_before", "few_to_draw"])


def test_draw_labels_applies_where_and_favour(study, truth):
    assert (study.draw_labels(30, where="posts > 300", variable="a").sheet["posts"] > 300).all()
    plain, favoured = (
        study.draw_labels(150, favour=keywords, variable="b").sheet for keywords in (None, "EDITOR")
    )
    assert (
        favoured["text"].str.contains("(?i)editor").sum() > 2 * plain["text"].str.contains("(?i)editor").sum()
    )
    with pytest.raises(InputError, match="No profile contains"):
        study.draw_labels(5, favour="xyzzy", variable="b")


def test_draw_labels_oversamples_by_score(study, truth):
    define_variable(study.store, groups=GROUPS)
    with pytest.raises(InputError, match="classify"):
        study.draw_labels(5, favour="score:journalist")
    scores = {name: float(int(name) % 20 == 0) for name in truth}
    study.classify(scores=pd.DataFrame({"id": list(scores), "journalist": list(scores.values())}))
    assert study.draw_labels(100, favour="score:Journalist").sheet["id"].map(scores).mean() > 0.12


def test_import_labels_reports_undrawn_accounts_and_census(study, truth):
    study.draw_labels(10)
    visited = study.tables().steps["id"].unique()
    unlabelled_id = next(name for name in visited if name not in set(study.draw_labels(10).sheet["id"]))
    result = study.import_labels(truth | {"unknown-id": "other", unlabelled_id: ""})
    assert (get_warning_codes(result), result.census) == (["unknown_ids", "never_drawn"], False)
    assert "the remaining 1 visited account," in result.warnings[1].message
    assert (result.summary.usable, result.summary.answered) == (10, len(study.store.read_ids()) - 1)
    result = study.import_labels({unlabelled_id: "other"})
    assert (get_warning_codes(result), result.census) == ([], True)


def test_import_labels_rejects_inconsistent_sheet(study, truth):
    sheet = draw_filled_sheet(study, truth, groups=GROUPS)
    for invalid_sheet, message in [
        (sheet.assign(key="k0123456789ab"), "another study"),
        (sheet.assign(id=sheet["id"].sort_values().array), "sorted without the others"),
        (pd.concat([sheet, sheet[:1].assign(group="cannot tell")]), "rows 1 and 41"),
        (sheet.assign(group=""), "no answers"),
        (sheet.drop(columns="group"), "no group column"),
        ({"unknown-id": "other"}, "No id"),
    ]:
        with pytest.raises(InputError, match=message):
            study.import_labels(invalid_sheet)
    assert read_groups(study) == {}


def test_import_labels_skips_forgotten_account_without_gap(study, truth):
    sheet = draw_filled_sheet(study, truth, groups=GROUPS)
    serial = study.store.read_ids().index(sheet["id"][3])
    study.forget(sheet["id"][3])
    for answers in (sheet, sheet.drop(columns="key")):
        result = study.import_labels(answers)
        assert (get_warning_codes(result), result.summary.drawn, result.summary.usable) == (
            ["forgotten"],
            39,
            39,
        )
    assert (
        load_labels(study.store, load_variable(study.store), len(study.store.read_ids())).codes[serial]
        == SKIPPED
    )


def test_variables_have_separate_groups_and_codebooks(study, truth, tmp_path):
    (tmp_path / "book.csv").write_text("group,meaning\nbot,Posts by itself\nhuman,Anyone else\n")
    (tmp_path / "book.md").write_text("Editors count.\n")
    study.import_labels(
        draw_filled_sheet(study, truth, variable="job", groups=GROUPS, codebook=tmp_path / "book.md")
    )
    kind = study.draw_labels(5, variable="kind", codebook=tmp_path / "book.csv").variable
    assert kind.groups == ("bot", "human") and kind.codebook.meanings["bot"] == "Posts by itself"
    assert load_variable(study.store, "Job").codebook.notes == "Editors count."
    assert (len(read_groups(study, "job")), read_groups(study, "kind")) == (40, {})
    with pytest.raises(InputError, match="`variable`"):
        study.draw_labels(5)
    assert define_variable(study.store, "job", groups="student,other,journalist").groups == (
        *GROUPS,
        "student",
    )
    with pytest.raises(InputError, match="'other' is in use"):
        define_variable(study.store, "job", groups="journalist,student")


def test_import_labels_computes_agreement_and_settles_differences(study, truth):
    sheet = draw_filled_sheet(study, truth, groups=GROUPS)
    study.import_labels(sheet, by="first")
    second = study.import_labels(sheet[:10].assign(group=["cannot tell", *sheet["group"][1:10]]), by="second")
    assert (get_warning_codes(second), second.summary.usable) == (["disputed"], 40)
    assert [(pair.shared, pair.agreed) for pair in second.summary.agreements] == [(10, 9)]
    settled = study.import_labels(sheet[:1]).summary
    assert (settled.disputed, settled.agreements) == (0, second.summary.agreements)


def test_draw_labels_excludes_listed_accounts_without_profile(tmp_path):
    graph = nx.barabasi_albert_graph(2_000, 5, seed=0)

    class IdOnlyListSource(Source):
        async def fetch(self, account_id):
            entries = [Account(str(other)) for other in graph[int(account_id)]]
            return Listing(Account(account_id, {"text": "a bio"}), entries)

    with Study(tmp_path / "bare.db") as study:
        study.crawl(IdOnlyListSource(), start="0", steps=300)
        assert study.draw_labels(50).sheet["text"].notna().all()


def test_newer_draw_supersedes_unanswered_accounts(study, truth, network):
    first = draw_filled_sheet(study, truth, 200, groups=GROUPS)
    study.import_labels(first[:50])
    study.crawl(network, steps=600)
    second = draw_filled_sheet(study, truth, 200)
    superseded_ids = set(first["id"][50:]) - set(second["id"])
    assert 0 < len(superseded_ids) < 150
    result = study.import_labels(second)
    assert (get_warning_codes(result), result.summary.waiting, result.summary.left_over) == (
        [],
        0,
        len(superseded_ids),
    )
    assert result.summary.done == result.summary.usable == 250


def test_domain_draw_does_not_supersede_full_draw(study, truth):
    full_sheet = study.draw_labels(30, groups=GROUPS).sheet
    domain_sheet = draw_filled_sheet(study, truth, where="posts > 300")
    summary = study.import_labels(domain_sheet).summary
    assert (summary.waiting, summary.where) == (
        len(set(full_sheet["id"]) - set(domain_sheet["id"])),
        "posts > 300",
    )


def test_import_labels_rejects_sheet_of_other_variable(study):
    first, second = (study.draw_labels(9, variable=name, groups="yes,no").sheet for name in ("group", "bot"))
    study.import_labels(first.assign(group="yes"))
    assert study.import_labels(second.assign(group="no")).summary.name == "bot"
    for sheet, variable in [(second, "group"), (second, "bots"), (first, "bot")]:
        with pytest.raises(InputError, match="is a sheet of the variable"):
            study.import_labels(sheet.assign(group="cannot tell"), variable=variable)
    assert [set(read_groups(study, name).values()) for name in ("group", "bot")] == [{"yes"}, {"no"}]


def test_labeller_name_is_case_insensitive_and_decision_is_reported(study, truth):
    sheet = draw_filled_sheet(study, truth, groups=GROUPS)
    study.import_labels(sheet, by="first")
    assert study.import_labels(sheet, by="First").unchanged == 40
    Desk(study).answer("FIRST", study.store.read_ids().index(sheet["id"][9]), "other")
    assert Desk(study).people() == ["first"]
    study.import_labels(sheet[:1].assign(group="cannot tell"))
    assert get_warning_codes(study.import_labels(sheet[:2], by="second")) == ["settled_before"]


def test_renaming_group_preserves_scores_and_estimate(study, truth):
    sheet = study.draw_labels(80, groups="jounalist,other").sheet
    correct_sheet = sheet.assign(group=sheet["id"].map(truth))
    study.import_labels(correct_sheet.replace({"journalist": "jounalist"}))
    expected_share = study.estimate().get("share", "jounalist").value
    study.import_labels(correct_sheet, groups="jounalist,other,journalist")
    study.classify()
    scores = study.tables().accounts["score_group_journalist"]

    study.import_labels(correct_sheet, groups="journalist,other")

    assert study.tables().accounts["score_group_journalist"].equals(scores)
    assert study.estimate().get("share", "journalist").value == pytest.approx(expected_share, abs=0.005)


def test_draw_labels_rejects_variable_typo(study):
    study.draw_labels(5, variable="lang", groups="en,other")
    with pytest.raises(InputError, match="Did you mean 'lang'"):
        study.draw_labels(5, variable="lnag")
    study.draw_labels(5, variable="lang2", groups="en,other")
    study.draw_labels(5, variable="job")
    assert [summary.name for summary in study.status().variables] == ["job", "lang", "lang2"]


def test_unused_groups_can_be_replaced(study):
    study.import_labels(study.draw_labels(30, groups="a,b").sheet.assign(group="?"))
    study.classify()
    assert study.draw_labels(5, groups="x,y").variable.groups == ("x", "y")
