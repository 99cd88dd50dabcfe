import csv
import gzip
import io
import os
import re
import threading
import unicodedata
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from adjustedwalk.crawler.io import limits
from adjustedwalk.crawler.io.networks import read_nodes
from adjustedwalk.crawler.io.numbers import infer_column_types, parse_numeric_column
from adjustedwalk.crawler.io.options import ReadContext, ReadOptions, parse_read_options
from adjustedwalk.crawler.io.tables import read_table
from adjustedwalk.crawler.io.text import read_delimited_text
from adjustedwalk.estimation.errors import InputError

HEADER = ["id", "text", "rate"]
ROWS = [
    ["007", "Café, bar; and more", "0.25"],
    ["NA", 'say "señor"', "1200.5"],
    ["1234567890123456789", "two\nlines", "NA"],
    ["7", "# no comment", "-3"],
]


def format_csv(separator=",", rows=(HEADER, *ROWS), **options):
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator, **{"lineterminator": "\n", **options}).writerows(rows)
    return stream.getvalue()


def build_workbook(**sheets):
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(stream)
    return stream.getvalue()


DECIMAL_COMMA_ROWS = [HEADER, *([*row[:2], row[2].replace(".", ",")] for row in ROWS)]
CONTENT_BY_NAME = {
    "plain.csv": format_csv(),
    "semicolons.csv": format_csv(";", DECIMAL_COMMA_ROWS),
    "thousands.csv": format_csv(";", DECIMAL_COMMA_ROWS).replace("1200", "1.200"),
    "tabs.txt": format_csv("\t"),
    "spaces.txt": format_csv(" "),
    "quoted.csv": format_csv(quoting=csv.QUOTE_ALL),
    "windows.csv": format_csv(lineterminator="\r\n").encode("utf-8-sig"),
    "western.csv": format_csv(";").encode("cp1252"),
    "unicode.txt": format_csv("\t").encode("utf-16"),
    "decomposed.csv": unicodedata.normalize("NFD", format_csv()),
    "comments.csv": "# Exported today, by id\n#\n" + format_csv().replace("\n7,", "\n# checked, twice\n\n7,"),
    "commented-header.csv": "# " + format_csv(),
    "title.csv": "Accounts of the study,,\n,,\n" + format_csv() + ",,\n",
    "details.csv": "Exported,2024-01-31\nRows,4\n\n" + format_csv(),
    "joined.csv": format_csv(rows=[HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "row-numbers.csv": format_csv(rows=[["", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]),
    "write-table.txt": format_csv(" ", [HEADER, *([n + 1, *row] for n, row in enumerate(ROWS))]),
    "other-name.csv": format_csv().replace("id,", "User ID,", 1),
    "packed.csv.gz": gzip.compress(format_csv().encode()),
    "workbook.XLSX": build_workbook(people=[["A title"], [], HEADER, [*ROWS[0][:2], 0.25], *ROWS[1:]]),
    "columns.parquet": pd.DataFrame(ROWS, columns=HEADER).assign(rate=[0.25, 1200.5, None, -3]).to_parquet(),
}


@pytest.mark.parametrize("name", CONTENT_BY_NAME)
def test_read_nodes_gives_same_table_for_every_dialect(save_file, name):
    table = read_nodes(save_file(CONTENT_BY_NAME[name], name))
    assert list(table.columns) == HEADER
    assert table[["id", "text"]].to_numpy().tolist() == [row[:2] for row in ROWS]
    assert infer_column_types(table)["rate"].tolist() == pytest.approx(
        [0.25, 1200.5, float("nan"), -3], nan_ok=True
    )


@pytest.mark.parametrize(
    ("words", "encoding"), [("Новости города и района", "cp1251"), ("東京の新聞記者です", "cp932")]
)
def test_read_table_detects_legacy_encoding(save_file, words, encoding):
    assert read_table(save_file(f"id,text\n1,{words}\n".encode(encoding)))["text"].tolist() == [words]


def test_read_table_numbers_rows_like_spreadsheet(save_file):
    assert list(read_table(save_file(CONTENT_BY_NAME["comments.csv"])).index) == [4, 5, 6, 9]


def test_read_table_keeps_data_row_containing_column_name(save_file):
    table = read_table(save_file("1,a,guest\n2,b,member\n3,c,member\n"))
    assert table["column 1"].tolist() == ["1", "2", "3"]


AMBIGUOUS_FILES = [
    ("id;x\na;1.234\nb;2.500\n", "row 2: 1.234", "decimal=comma", [1234, 2500]),
    ("id;x\na;1.234\nb;2.500\n", "row 2: 1.234", "decimal=point", [1.234, 2.5]),
    ("id,x\na,1\n#b,2\n", "row 3", "comments=no", [1, 2]),
    ("id,x\na,1\n#b,2\n", "row 3", "comments=yes", [1]),
    ("id,x\na,1\nb,2\nTotal,9\n", "row 4", "footer=1", [1, 2]),
    ("Our people\n\nwho x\nu0 u1\nu2 u3\n", "row 1", "skip=2", ["u1", "u3"]),
    ("who,x\na,b\nc,d\n", "row 1", "header=yes", ["b", "d"]),
    ('id\tx\na\t"so" it goes\nb\tno\n', "row 2", "quotes=no", ['"so" it goes', "no"]),
    ("id,x\na,1\nb,2\nc,3\nd,4\ne,5\nf,6a\n", "row 7: '6a'", "text=x", ["1", "2", "3", "4", "5", "6a"]),
]


@pytest.mark.parametrize(("content", "location", "option", "expected"), AMBIGUOUS_FILES)
def test_ambiguous_file_error_names_resolving_option(save_file, content, location, option, expected):
    path = save_file(content)
    with pytest.raises(InputError, match=location) as error:
        infer_column_types(read_table(path))
    name, value = option.replace("skip=2", "skip=ROWS").split("=")
    assert f'`reading={{"{name}": "{value}"}}`' in str(error.value)
    assert infer_column_types(read_table(path, parse_read_options([option])))["x"].tolist() == expected


def test_parse_numeric_column_infers_decimal_mark_from_other_column(save_file):
    table = read_table(save_file("id;x;y\na;1.234;0,5\nb;2.500;1\n"))
    assert parse_numeric_column(table, "x").tolist() == [1234, 2500]


def test_infer_column_types_keeps_codes_and_converts_booleans():
    table = infer_column_types(
        read_table(pd.DataFrame({"zip": ["01", "20"], "ok": ["TRUE", "false"], "n": ["1", "2"]}))
    )
    assert table.to_dict("list") == {"zip": ["01", "20"], "ok": [True, False], "n": [1, 2]}


def test_read_table_formats_float_ids_as_integers():
    assert read_table(pd.DataFrame({"id": [123456789012345, None]}))["id"].tolist() == ["123456789012345", ""]


def test_read_table_requires_sheet_option_for_several_tables(save_file):
    path = save_file(build_workbook(notes=[["read", "me"]], people=[HEADER, *ROWS]), "two.xlsx")
    with pytest.raises(InputError, match=r"'notes', 'people'.*sheet.*NAME"):
        read_table(path)
    assert len(read_table(path, {"two.xlsx:sheet": "people", "other.csv:header": "no"})) == len(ROWS)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_read_table_reads_named_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[format_csv().encode()])
    writer.start()
    assert len(read_table(tmp_path / "pipe")) == len(ROWS)
    writer.join()


def build_zip_bomb():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(40_000_000))
    return stream.getvalue()


def build_shared_string_bomb():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", f"<si><t>{'a' * 100_000}</t></si>")
        archive.writestr("xl/worksheets/sheet1.xml", '<c t="s"><v>0</v></c>' * 30_000)
    return stream.getvalue()


def build_parquet_bomb():
    repeated = pd.Categorical.from_codes([0] * 50_000, ["a" * 100_000])
    return pd.DataFrame({"id": repeated}).to_parquet()


def build_sparse_workbook():
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    workbook.active["A1"], workbook.active["XFD1048576"] = "id", "x"
    workbook.save(stream)
    return stream.getvalue()


INVALID_FILES = {
    "empty.csv": (lambda: "\n\n", "is empty"),
    "open-quote.csv": (lambda: 'id,x\n1,"a\n2,b\n', "row 2: a quotation mark"),
    "long-row.csv": (lambda: "id,x\n1,a\n2,0,5\n3,b\n4,c\n", "row 3: the row has more cells"),
    "short-row.txt": (lambda: "id x y\n1 2 3\n4 5\n6 7 8\n", "row 3: a cell is missing"),
    "cut-short.csv": (lambda: "id,x,y\n1,2,3\n4,5,6\n7", "row 4: .* truncated"),
    "twice.csv": (lambda: "id,x,x\n1,2,3\n", "two columns named 'x'"),
    "same-id.csv": (lambda: "id,x\n1,a\n2,b\n1,c\n", "rows 2 and 4 differ"),
    "rounded.csv": (lambda: "id,x\n1,a\n1.23457E+18,b\n", "row 3: the id was rounded"),
    "rounded.xlsx": (lambda: build_workbook(a=[["id"], [1234567890123450000]]), "row 2: the id was rounded"),
    "workbook.csv": (lambda: build_workbook(a=[HEADER]), "format.*xlsx"),
    "text.xlsx": (format_csv, "not a readable xlsx"),
    "text.parquet": (format_csv, "not a readable Parquet"),
    "text.graphml": (format_csv, "not a readable GraphML"),
    "cut.csv.gz": (lambda: CONTENT_BY_NAME["packed.csv.gz"][:-12], "not a readable gzip"),
    "bomb.csv.gz": (lambda: gzip.compress(b"1,2\n" * 1_000_000) * 1000, "200 times its size"),
    "bomb.xlsx": (build_zip_bomb, "200 times its size"),
    "strings.xlsx": (build_shared_string_bomb, "limit of 2,000 MB"),
    "bomb.parquet": (build_parquet_bomb, "limit of 2,000 MB"),
    "far.xlsx": (build_sparse_workbook, "2,000 columns"),
    "wide.csv": (lambda: "a," * 3000, "2,000 columns"),
    "line.csv": (lambda: "a" * 5_000_000, "4 MB in one row"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_error_names_file_and_cause(save_file, name):
    content, message = INVALID_FILES[name]
    with pytest.raises(InputError, match=message) as error:
        read_nodes(save_file(content(), name))
    assert name in str(error.value)


def test_read_table_rejects_missing_or_oversized_file(tmp_path, save_file):
    with pytest.raises(InputError, match="cannot be read"):
        read_table(tmp_path / "huge.csv")
    os.truncate(save_file("", "huge.csv"), limits.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 2,000 MB"):
        read_table(tmp_path / "huge.csv")


@pytest.mark.parametrize("setting", ["separator", "seperator=;", "separator=;;", "encoding=hex", "skip=-1"])
def test_parse_read_options_rejects_invalid_setting(setting):
    with pytest.raises(InputError, match="`reading`"):
        parse_read_options([setting])


@given(
    rows=st.lists(st.lists(st.text('ab", ;\n', max_size=3), min_size=2, max_size=4), min_size=1, max_size=8),
    separator=st.sampled_from(",; §"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
@settings(derandomize=True, deadline=None)
def test_read_delimited_text_agrees_with_csv_module(rows, separator, quoting):
    content = format_csv(separator, rows, quoting=csv.QUOTE_ALL if separator == " " else quoting)
    assume(not re.search(f'(^|[\n{separator}]) +"', content) or separator == " ")
    context = ReadContext(options=ReadOptions(encoding="utf-8", separator=separator))
    grid, _ = read_delimited_text(io.BytesIO(content.encode()), context)
    assert [row.dropna().tolist() for _, row in grid.iterrows()] == [
        [cell.strip() for cell in row] for row in rows
    ]


@pytest.mark.parametrize(
    "cells", [["$1,200.50", "-$3.00"], ["1.200,50 €", "-3,00 €"], ["£ 1200.5", "-3"]], ids=str
)
def test_infer_column_types_parses_currency(cells):
    assert infer_column_types(read_table(pd.DataFrame({"pay": cells})))["pay"].tolist() == [1200.5, -3]


def test_infer_column_types_rejects_mixed_currencies():
    with pytest.raises(InputError, match="'pay' that mixes the currencies"):
        infer_column_types(read_table(pd.DataFrame({"pay": ["$3", "4 €"]})))


@pytest.mark.parametrize("separator", ",;\t")
def test_read_table_reads_long_multiline_cells(save_file, separator):
    texts = ['a "b"; c|d\n' * 300, "word " * 40_000, "one, two\nthree", "x"]
    rows = [["id", "text"], *([f"u{index}", texts[index % 4]] for index in range(100))]
    table = read_table(save_file(format_csv(separator, rows)))
    assert table["text"].tolist() == [text.strip() for _, text in rows[1:]]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_read_table_decodes_first_accent_after_long_ascii_prefix(save_file, encoding):
    content = "id,text\n" + f"1,{'a' * 1000}\n" * 4_500 + "2,Café crème\n"
    assert read_table(save_file(content.encode(encoding)))["text"].iloc[-1] == "Café crème"


def test_read_table_replaces_remedy_with_advice(save_file):
    with pytest.raises(InputError, match=r"column names or data\. Add a header\.$"):
        read_table(save_file("a,b\nc,d\n"), advice="Add a header.")


@pytest.mark.parametrize(("state", "reading"), [("visible", {"sheet": "people"}), ("hidden", {})])
def test_read_table_checks_size_of_loaded_sheets_only(save_file, state, reading):
    workbook, stream = (
        openpyxl.load_workbook(io.BytesIO(build_workbook(far=[], people=[HEADER, *ROWS]))),
        io.BytesIO(),
    )
    workbook["far"]["XFD1048576"], workbook["far"].sheet_state = "x", state
    workbook.save(stream)
    path = save_file(stream.getvalue(), "two.xlsx")
    assert len(read_table(path, reading)) == len(ROWS)
    with pytest.raises(InputError, match="2,000 columns"):
        read_table(path, {"sheet": "far"})


def test_read_table_skips_notes_sheet(save_file):
    path = save_file(
        build_workbook(notes=[["read me"]], people=[[], ["", *HEADER], ["", *ROWS[0]]]), "a.xlsx"
    )
    assert read_table(path).to_dict("index") == {3: dict(zip(HEADER, ROWS[0], strict=True))}


def test_read_table_reads_ods(save_file):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(
        f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in (HEADER, ROWS[0])
    )
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="people">{rows}</table:table>')
    assert read_table(save_file(stream.getvalue(), "a.ods")).to_numpy().tolist() == [ROWS[0]]
