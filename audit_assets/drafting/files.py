"""Drafts a source from one of its files."""

from contextlib import closing
from dataclasses import replace
from datetime import date
from pathlib import Path

from duckdb import DuckDBPyConnection

from audit_assets.drafting.draft import Draft
from audit_assets.drafting.headings import find_headings
from audit_assets.drafting.trial import ROWS, Trial
from audit_assets.drafting.values import infer_types, list_values
from audit_assets.errors import FileRefusedError, UsageError
from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.formats.headers import HeaderMatcher
from audit_assets.ingest.formats.records import Reader
from audit_assets.ingest.landing.files import LandingFile, find_format, scan_folder
from audit_assets.ingest.loader.batches import Pending
from audit_assets.ingest.loader.opening import FileOpener
from audit_assets.ingest.loader.refusals import describe_file_error
from audit_assets.project.model.formats import Format
from audit_assets.project.model.tables import Source
from audit_assets.sql.quoting import quote_all

_OWN_NUMBERS = ("json", "parquet", "workbook")


def draft_from_file(
    con: DuckDBPyConnection, draft: Draft, path: Path, given: Format, timezone: str, scratch: Path
) -> None:
    nothing = draft.make_source(given)
    item = Pending(_find_file(nothing, path, scratch), 1, date.min)

    def open_file(source: Source, matcher: HeaderMatcher) -> Reader:
        with closing(FileOpener(con, source, matcher, scratch)) as opener:
            return opener.open(item)

    try:
        find_headings(draft, given, open_file)
    except UnreadableError as error:
        raise FileRefusedError(describe_file_error(nothing, item, error)) from None
    if not draft.columns:
        raise FileRefusedError(f"{path.name} has no column to declare.")
    found = {key: draft.format[key] for key in ("records", "header") if key in draft.format}
    settings, trial = replace(given, **found), Trial(con, item.file, timezone, scratch)
    trial.load(draft, replace(settings, null_values=given.null_values or (), keeps_text=True))
    has_typed_numbers = find_format(item.file.name) in _OWN_NUMBERS
    rows = f"(from {ROWS} where not {_write_is_total(draft)})"
    values = {column.name: list_values(con, rows, column.name) for column in draft.columns}
    known = given.list_value_settings()
    infer_types(draft.columns, values, known, has_typed_numbers=has_typed_numbers)
    trial.verify(draft, settings)
    draft.event_time = trial.find_event_time(draft)
    if key := trial.find_key(draft):
        key.tests = ["not_null", "unique"]
        key.questions.append(
            "It looks like the key. May a later file bring the same one again? Then remove "
            "unique, and keep the latest in a model, with unique_key and latest_by."
        )
    else:
        draft.questions.append("No one column is a key. Which columns identify a row?")


def _find_file(source: Source, path: Path, scratch: Path) -> LandingFile:
    """Find the file as a run would, which of an archive is its first member."""
    (folder := scratch / "landing").mkdir()
    (folder / path.name).symlink_to(path.resolve())
    scan = scan_folder(folder, source, scratch / "hashes.json")
    if not scan.files:
        remarks = " ".join((*scan.unread, *scan.notices)).replace(f"landing/{source.name}/", "")
        raise UsageError(remarks or f"{path.name} is a hidden or temporary file. Rename it.")
    return scan.files[0]


def _write_is_total(draft: Draft) -> str:
    """Until its columns have types, the loader may not know a last line of totals for one."""
    cells = quote_all([column.name for column in draft.columns])
    is_labelled = f"regexp_matches(concat_ws('|', {cells}), '(?i)^(grand |sub)?tota(l|is)')"
    return f"({is_labelled} and _line > (select max(_line) - 3 from {ROWS}))"
