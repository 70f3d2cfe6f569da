"""Small workbooks that would unpack to more than memory holds."""

import subprocess
import sys
import zipfile

import pytest

from audit_assets.project.model.formats import Limits
from audit_assets_tests.ingest.containers import archive, unpack
from audit_assets_tests.ingest.formats.test_formats import workbook

COLUMNS = "id text, total integer"
SHEET, STRINGS = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"
LINK = f'<Relationship Id="s" Type="x/sharedStrings" Target="/{STRINGS}"/></Relationships>'
MEBIBYTE = b"x" * 2**20
UNDER_A_CAP = """
import resource, sys
from pathlib import Path
from audit_assets.ingest.formats.errors import LimitError
from audit_assets.ingest.formats.headers import HeaderMatcher
from audit_assets.ingest.formats.xlsx import WorkbookFile
from audit_assets_tests.ingest.harness import source_of

source = source_of("id text, total integer")
cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + 64 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[1:]:
    try:
        book = WorkbookFile(Path(path), source, HeaderMatcher(source), is_old=False)
        print(len(list(book.records())))
    except LimitError as error:
        print(error.setting)
"""


def make_parts(*rows):
    parts = unpack(workbook(["id", "total"], *rows))
    links = "xl/_rels/workbook.xml.rels"
    parts[links] = parts[links].replace(b"</Relationships>", LINK.encode())
    return parts | {STRINGS: b"<sst></sst>"}


def write_swollen(path, part, before, start, filling, times, end):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        for name, xml in make_parts(["A1", 10]).items():
            at = xml.index(before) if name == part else 0
            with packed.open(name, "w") as file:
                file.write(xml[:at])
                file.writelines([start, *[filling] * times, end] if name == part else [])
                file.write(xml[at:])
    return path


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_swollen_workbooks_are_refused_or_read_in_64_mebibytes(tmp_path):
    inline = b'<row><c t="inlineStr"><is><t>', b"</t></is></c></row>"
    cases = [
        (STRINGS, b"</sst>", b"<si><t>", MEBIBYTE, 257, b"</t></si>"),
        (STRINGS, b"</sst>", b"<si><t>", MEBIBYTE, 70, b"</t></si>"),
        (SHEET, b"</sheetData>", inline[0], MEBIBYTE, 70, inline[1]),
        (SHEET, b"</worksheet>", b"", b"<x>" + MEBIBYTE + b"</x>", 70, b""),
    ]
    paths = [write_swollen(tmp_path / f"{n}.xlsx", *case) for n, case in enumerate(cases)]
    done = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, *paths], capture_output=True, check=True
    )
    assert done.stdout.split() == [
        b"max_workbook_bytes",
        b"max_line_bytes",
        b"max_line_bytes",
        b"1",
    ]


def test_cells_are_counted_with_the_gaps_between_them(read, refusal):
    content = workbook(["id", "total"], ["A1", 1], ["A2", 2])
    assert len(read(content, COLUMNS, "a.xlsx", limits=Limits(max_cells=6)).rows) == 2
    assert "format.max_cells" in refusal(content, COLUMNS, "a.xlsx", limits=Limits(max_cells=5))
    far = workbook(["id", "total"], ["A1", 1, *[None] * 100, " "])
    assert "format.max_cells" in refusal(far, COLUMNS, "a.xlsx", limits=Limits(max_cells=50))


def test_a_string_counts_in_each_cell_that_shows_it(refusal):
    parts = make_parts() | {STRINGS: b"<sst><si><t>%b</t></si></sst>" % MEBIBYTE}
    row = b"<row>%b</row></sheetData>" % (b'<c t="s"><v>0</v></c>' * 9)
    parts[SHEET] = parts[SHEET].replace(b"</sheetData>", row)
    assert "format.max_line_bytes" in refusal(archive(parts), COLUMNS, "a.xlsx")


def test_rows_are_whole_across_the_blocks_in_which_a_sheet_is_parsed(read):
    rows = [(f"A{number}", number) for number in range(1_000)]
    assert read(workbook(["id", "total"], *rows), COLUMNS, "a.xlsx").rows == rows


def test_xml_may_not_define_entities(refusal):
    parts = make_parts() | {STRINGS: b'<!DOCTYPE sst [<!ENTITY a "b">]><sst/>'}
    assert "defines entities" in refusal(archive(parts), COLUMNS, "a.xlsx")
