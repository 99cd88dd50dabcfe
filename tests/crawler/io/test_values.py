"""Annotation rows, category spellings, dates, missing-value codes and rounded ids."""

import numpy as np
import pandas as pd
import pytest

from adjustedwalk.crawler.io.categories import merge_category_spellings
from adjustedwalk.crawler.io.networks import read_nodes
from adjustedwalk.crawler.io.numbers import infer_column_types
from adjustedwalk.crawler.io.tables import read_table
from adjustedwalk.estimation.errors import InputError

HEADER = "id,region,age,income\n"
BODY = "a,north,30,1200.5\nb,south,41,900.25\nc,north,52,\n"
RATINGS = [1, 2, 3, 4, 5] * 4


def infer_column(cells, name="x", **reading):
    table = infer_column_types(read_table(pd.DataFrame({name: cells}), reading))
    return [None if pd.isna(value) else value for value in table[name]]


@pytest.mark.parametrize(
    "content",
    [
        HEADER + BODY + "Total,,123,2100.75\n",
        HEADER + BODY + ",Grand total,123,2101\n",
        HEADER + BODY + "Total (n=3),3,,\nAverage,,41,1050.4\n",
        HEADER + "Gesamt,,123,\n" + BODY,
        HEADER + ",,years,EUR\n" + BODY,
        HEADER + "-,-,(years),[€]\n" + BODY,
        HEADER + "ID,Where do you live?,How old are you?,What do you earn?\n" + BODY,
        HEADER
        + 'Who?,Where?,"Age,\nin years",Pay\n'
        + ",".join(['"{""ImportId"":""Q""}"'] * 4)
        + "\n"
        + BODY,
    ],
)
def test_read_nodes_drops_annotation_rows(save_file, content):
    path, expected = save_file(content), read_nodes(save_file(HEADER + BODY, "clean.csv")).to_dict("list")
    assert read_nodes(path).to_dict("list") == expected
    assert read_nodes(pd.read_csv(path, dtype=str)).to_dict("list") == expected


@pytest.mark.parametrize("row", ["mean,,7,8\n", "total_fan,,123,\n", "NA,,,\n", "d,,refused,refused\n"])
def test_read_nodes_keeps_data_resembling_annotation(save_file, row):
    assert len(read_nodes(save_file(HEADER + row + BODY))) == 4


def test_infer_column_types_merges_category_spellings():
    cells = ["north", "NORTH", "north.", "ｎorth", "north", "New  York", "New York", "New York", ""]
    assert infer_column(cells) == ["north"] * 5 + ["New York"] * 3 + [None]
    assert infer_column(["North", "north"]) == infer_column(["north", "North"]) == ["north"] * 2
    assert infer_column(["AA", "Aa", "aa"], text="x") == ["AA", "Aa", "aa"]


@pytest.mark.parametrize("name", ["id", "school_id", "videoId", "handle", "text"])
def test_infer_column_types_keeps_case_of_identifiers(name):
    assert infer_column(["aB", "Ab", "aB"], name) == ["aB", "Ab", "aB"]


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2023-12-05"],
        ["31/01/2024", "05/12/2023"],
        ["1/31/2024", "12/5/2023"],
        ["1/31/24", "12/5/23"],
        ["31.01.2024", "5.12.2023"],
        ["2024/01/31", "2023/12/05"],
        ["31 Jan 2024", "5 Dec 2023"],
        ["31-Jan-24", "05-Dec-23"],
        ["January 31, 2024", "December 5, 2023"],
        ["45322", "45265"],
    ],
    ids=str,
)
def test_infer_column_types_converts_dates_to_iso(cells):
    assert infer_column([*cells, ""], "start_date") == ["2024-01-31", "2023-12-05", None]


def test_infer_column_types_keeps_time_of_day():
    expected = ["2024-01-31 18:00:00", "2024-02-01 00:00:00"]
    assert infer_column(["1/31/2024 6:00 PM", "2/1/2024"]) == expected
    assert infer_column([45322.75, 45323], "StartDate") == expected


def test_infer_column_types_does_not_guess_dates():
    assert infer_column(["01/02/2024", "03/04/2024"]) == ["01/02/2024", "03/04/2024"]
    assert infer_column(["01/02/2024", "03/04/2024"], dates="day-first") == ["2024-02-01", "2024-04-03"]
    assert infer_column(["31/01/2024", "01/31/2024"]) == ["31/01/2024", "01/31/2024"]
    assert infer_column(["1.2.10", "1.3.11"]) == ["1.2.10", "1.3.11"]
    assert infer_column([45322, 45265], "sales_to_date") == [45322, 45265]


@pytest.mark.parametrize(
    ("valid", "codes"),
    [
        (RATINGS, [-9]),
        (RATINGS, [99]),
        (RATINGS, [9, 9, 9]),
        (RATINGS, [-1, -1, -1]),
        (list(range(18, 90)), [999]),
        (list(range(0, 90_000, 1_000)), [-99]),
    ],
)
def test_infer_column_types_rejects_missing_value_code(valid, codes):
    cells = valid + codes
    with pytest.raises(InputError, match=f"row {len(valid) + 1}: {codes[0]} in 'x'") as error:
        infer_column(cells)
    assert error.value.code == "missing_value_code"
    assert infer_column(cells, missing=f"x:{codes[0]}") == valid + [None] * len(codes)
    assert infer_column(cells, missing=f"other:{codes[0]},none") == cells


def test_infer_column_types_reads_r_integer_na_as_missing():
    assert infer_column([3, -(2**31), 5]) == [3, None, 5]


def test_missing_code_check_accepts_sound_columns():
    generator = np.random.default_rng(0)
    samplers = [
        lambda size: generator.poisson(3, size),
        lambda size: generator.normal(30, 15, size).round(),
        lambda size: generator.lognormal(3, 1.5, size).round(),
        lambda size: generator.integers(-2, 3, size),
    ]
    table = pd.DataFrame({f"x{index}": samplers[index % 4](60) for index in range(40)})
    assert infer_column_types(read_table(table)).to_numpy().tolist() == table.to_numpy().tolist()


def test_read_nodes_rejects_ids_with_zeroed_digits(save_file):
    ids = [1234567890123456789 + 7_777_771 * index for index in range(6)]
    assert len(read_nodes(save_file("id\n" + "\n".join(map(str, ids))))) == 6
    path = save_file("id\n" + "\n".join(str(value // 10_000 * 10_000) for value in ids))
    with pytest.raises(InputError, match="row 2: the id was rounded"):
        read_nodes(path)
    assert len(read_nodes(path, {"text": "id"})) == 6


@pytest.mark.parametrize("footer", [("Toplam", 210), ("Total", 999)])
def test_read_table_rejects_unverified_total_row(footer):
    frame = pd.DataFrame([*((f"u{value}", value) for value in range(1, 21)), footer], columns=["id", "x"])
    with pytest.raises(InputError, match=f"row 21: '{footer[0]}' looks like a total"):
        read_table(frame)
    assert [len(read_table(frame, {"footer": count})) for count in "01"] == [21, 20]


def test_infer_column_types_parses_accounting_negatives():
    assert infer_column(["(4.7)", "2.5-", "($1,200.5)", "1e-2"]) == [-4.7, -2.5, -1200.5, 0.01]


@pytest.mark.parametrize(("name", "encoding"), [("Wałęsa z Gdańska", "cp1250"), ("Müller Café", "mac-roman")])
def test_read_table_rejects_undetectable_code_page(save_file, name, encoding):
    path = save_file(f"id,name\n1,{name}\n".encode(encoding))
    with pytest.raises(InputError, match="Name its encoding"):
        read_table(path)
    assert read_table(path, {"encoding": encoding})["name"].tolist() == [name]


def test_merge_category_spellings_respects_text_option():
    table = read_table(pd.DataFrame({"x": ["AA", "aa"]}), {"text": "x"})
    assert merge_category_spellings(table.mask(table == "")["x"], "x").tolist() == ["AA", "aa"]
