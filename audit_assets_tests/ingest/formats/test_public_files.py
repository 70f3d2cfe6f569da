"""Files from csv-spectrum (BSD-2-Clause) and csvkit (MIT), read where they lie."""

import csv
import json
from datetime import UTC, date, datetime

import pytest

from audit_assets.errors import FileRefusedError
from audit_assets.ingest.landing.files import LandingFile
from audit_assets_tests.ingest.harness import load_pending, pending_of, source_of
from audit_assets_tests.shared_data import shared

ABC = "a text, b text, c text"


@pytest.fixture
def read_in_place(con, tmp_path):
    def read(name, columns, **settings):
        path = shared(f"data/formats/{name}")
        file = LandingFile(path.parent, path.name, "", path.stat().st_size, None)
        return load_pending(con, source_of(columns, **settings), pending_of([file]), tmp_path).rows

    return read


def converted(name, *types):
    with shared(f"data/formats/csvkit/{name}_converted.csv").open(encoding="utf-8") as file:
        return [
            tuple(kind(cell) if cell else None for kind, cell in zip(types, row, strict=False))
            for row in list(csv.reader(file))[1:]
        ]


def test_csv_spectrum_gives_its_expected_records(read_in_place):
    answers = sorted(shared("data/formats/csv_spectrum/json").iterdir())
    assert len(answers) >= 11
    for path in answers:
        records = json.loads(path.read_text("utf-8"))
        columns = ", ".join(f"{name} text" for name in records[0])
        expected = [tuple(value or None for value in record.values()) for record in records]
        assert read_in_place(f"csv_spectrum/csvs/{path.stem}.csv", columns) == expected
        assert read_in_place(f"csv_spectrum/json/{path.name}", columns) == expected


@pytest.mark.parametrize(
    ("name", "columns", "last"),
    [
        ("mac_newlines", ABC, ("Once upon\ra time", "5", "6")),
        ("test_header_newline", "start_end text, b text, c text", ("d", "e", "f")),
        ("test_latin1", ABC, ("4", "5", "©")),
        ("test_skip_lines", ABC, ("1", "2", "3")),
        ("test_utf16_big", ABC, ("4", "5", "ʤ")),
        ("test_utf16_little", ABC, ("4", "5", "ʤ")),
        ("test_utf8", "foo text, bar text, baz text", ("4", "5", "ʤ")),
        ("test_utf8_bom", "foo text, bar text, baz text", ("4", "5", "ʤ")),
    ],
)
def test_csvkit_s_encodings_and_line_ends_are_read(read_in_place, name, columns, last):
    assert read_in_place(f"csvkit/{name}.csv", columns)[-1] == last


def test_csvkit_s_conversions_are_matched(read_in_place):
    days = read_in_place("csvkit/test_date_format.csv", "a date")
    assert days == converted("test_date_format", date.fromisoformat)
    numbers = read_in_place("csvkit/test_locale.csv", "a double, b integer, c double")
    assert numbers == converted("test_locale", float, int, float)
    blanks = read_in_place("csvkit/blanks.csv", ", ".join(f"{name} double" for name in "abcdef"))
    assert blanks == converted("blanks", *[float] * 6)


@pytest.mark.filterwarnings("ignore:Unknown extension")
@pytest.mark.parametrize("name", ["test.xlsx", "test_skip_lines.xlsx"])
def test_csvkit_s_workbooks_are_read(read_in_place, name):
    def instant(text):
        return datetime.fromisoformat(text).replace(tzinfo=UTC)

    columns = (
        "text text, date date, integer integer, boolean boolean, float double, datetime timestamp"
    )
    expected = converted("testxlsx", str, date.fromisoformat, int, "True".__eq__, float, instant)
    assert read_in_place(f"csvkit/{name}", columns) == expected


def test_csvkit_s_ragged_lines_are_both_named(read_in_place):
    with pytest.raises(FileRefusedError, match=r"(?s)line 2: .* 4 fields.*line 3: .* 2 fields"):
        read_in_place("csvkit/bad.csv", "column_a text, column_b text, column_c text")
