"""Finds the headings of a file of which nothing is declared."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from audit_assets.drafting.draft import Draft, name_columns
from audit_assets.ingest.formats.delimited import DelimitedFile
from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.formats.headers import HeaderMatcher, Layout
from audit_assets.ingest.formats.json_files import JsonFile
from audit_assets.ingest.formats.parquet import ParquetFile
from audit_assets.ingest.formats.records import Reader
from audit_assets.ingest.values.cells import BLANKS, Cell, drop_blanks, show
from audit_assets.project.model.formats import Format
from audit_assets.project.model.json_paths import ROOT, parse_alias
from audit_assets.project.model.tables import Source

Opener = Callable[[Source, HeaderMatcher], Reader]
_VALUE = re.compile(r"(?:R?\$|[€£])?[-+( ]*[0-9][-+0-9.,:/ TZ%)]*")
_YEAR = re.compile(r"(19|20)[0-9]{2}([-/][01][0-9])?")
_SAMPLED_ROWS = 200


def _is_value(text: str) -> bool:
    """Whether it is a number or a time. Of those, only a year or a month often heads a column."""
    return bool(_VALUE.fullmatch(text) and not _YEAR.fullmatch(text))


class _AnyHeader(HeaderMatcher):
    """Takes for the header the first of the rows that have most words."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.headings: list[str] = []

    def find_columns(self, cells: Iterable[Cell]) -> set[int]:
        return {0}

    def rank(self, cells: Iterable[Cell]) -> tuple[bool, int]:
        texts = drop_blanks(list(cells)).values()
        return False, sum(len(text) < 300 and not _is_value(text) for text in texts)

    def require_columns(
        self, names: Sequence[str], line: int | None = None, setting: str | None = None
    ) -> None:
        return

    def match_header(
        self, cells: Sequence[Cell], line: int | None, setting: str | None = None
    ) -> Layout:
        self.headings = ["" if cell is None else str(cell).strip(BLANKS) for cell in cells]
        return super().match_header(cells, line, setting)


def find_headings(draft: Draft, given: Format, open_file: Opener) -> None:
    """Give the draft its columns, and the settings without which they would not be found."""

    def open_with(**settings: Any) -> tuple[Reader, list[str]]:
        source = draft.make_source(replace(given, **{"header": None, "records": ROOT, **settings}))
        matcher = _AnyHeader(source)
        return open_file(source, matcher), matcher.headings

    reader, headings = open_with(records=given.records or ROOT)
    if isinstance(reader, JsonFile):
        if not given.records and (path := _find_records(reader, draft)):
            reader, draft.format["records"] = open_with(records=path)[0], path
        return _name_nested(reader, draft)
    if isinstance(reader, ParquetFile):
        return _name_nested(reader, draft, most=_SAMPLED_ROWS * 50)
    if isinstance(reader, DelimitedFile) and not given.delimiter:
        for delimiter in ",;\t|":
            with suppress(UnreadableError):
                other, its_headings = open_with(delimiter=delimiter)
                if _measure_fit(other) > _measure_fit(reader):
                    reader, headings = other, its_headings
    if given.header is False or (given.header is None and any(map(_is_value, headings))):
        headings = [f"column_{place}" for place in range(1, len(headings) + 1)]
        draft.format["header"] = False
        draft.questions.append("The file seems to have no header. What are its columns called?")
    draft.columns = name_columns(headings)
    return None


def _measure_fit(reader: Reader) -> int:
    """Count the rows that are as wide as the header. A wide one is less likely to fit by chance."""
    with suppress(UnreadableError), closing(reader.records()) as records:
        rows = [r for r in islice(records, _SAMPLED_ROWS) if drop_blanks(r.cells)]
        width = len(reader.layout.names) if reader.layout else 0
        return max(sum(not row.problem for row in rows), 1) * width**2
    return 0


def _read_objects(reader: Reader) -> Iterator[dict[str, Any]]:
    with closing(reader.records()) as records:
        for record in (record for record in records if not record.problem):
            yield dict(zip(record.layout.names, map(_decode, record.cells), strict=True))


def _decode(cell: Cell) -> Any:
    """Readers give a nested value as JSON."""
    with suppress(ValueError):
        if isinstance(cell, str) and cell.startswith(("{", "[")):
            return json.loads(cell)
    return cell


def _flatten(record: dict[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        inner = value if isinstance(value, dict) else {}
        if inner and all("." not in k and parse_alias(f"{above}{key}.{k}") for k in (key, *inner)):
            yield from _flatten(inner, f"{above}{key}.")
        else:
            yield f"{above}{key}", value


def _holds_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _find_records(reader: Reader, draft: Draft) -> str | None:
    """In a file that is one object, give the path of its longest list of objects."""
    objects = list(islice(_read_objects(reader), 2))
    found = {k: v for k, v in _flatten(objects[0]) if _holds_records(v)} if objects else {}
    if len(objects) != 1 or not found:
        return None
    path = max(found, key=lambda key: len(found[key]))
    others = "".join(f", or {key}" for key in found if key != path)
    draft.questions.append(
        f"The file is one object, and its records were taken from {path}. Is it a record itself"
        f"{others}? Then draft again with --format '{{records: ...}}', where $ is the object."
    )
    return f"{path}[*].node" if all("node" in item for item in found[path]) else path


def _name_nested(reader: Reader, draft: Draft, most: int | None = None) -> None:
    counts, lists, total = Counter[str](), dict[str, None](), 0
    for record in islice(_read_objects(reader), most):
        total += 1
        for path, value in _flatten(record):
            counts[path] += 1
            lists |= {path: None} if _holds_records(value) else {}
    paths = [*counts] or list(reader.layout.names if reader.layout else ())
    # An object that is null in some records is no column beside its own fields.
    parents = {path[: dot.start()] for path in paths for dot in re.finditer(r"\.", path)}
    draft.columns = name_columns([path for path in paths if path not in {*parents, *lists}])
    for column in draft.columns:
        column.optional = counts.get(column.heading, total) < total
    draft.questions += [
        f"{show(path)} is a list of records, and is kept in _extra. Should it be a source of its "
        "own? Then draft one with --format '{records: ...}'."
        for path in lists
    ]
