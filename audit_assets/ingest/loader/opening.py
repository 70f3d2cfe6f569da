"""Gives each landing file its reader, and unpacks it first if it is a member of an archive."""

from pathlib import Path

from duckdb import DuckDBPyConnection

from audit_assets.ingest.formats.delimited import DelimitedFile
from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.formats.headers import HeaderMatcher
from audit_assets.ingest.formats.json_files import JsonFile
from audit_assets.ingest.formats.parquet import ParquetFile
from audit_assets.ingest.formats.records import Reader
from audit_assets.ingest.formats.text import LOST_ACCENTS
from audit_assets.ingest.landing.archives import Archive, ArchiveError
from audit_assets.ingest.landing.files import find_format
from audit_assets.ingest.loader.batches import Pending
from audit_assets.project.model.tables import Source

_XLSX_START = b"PK\x03\x04"
_XLS_STARTS = (
    b"\xd0\xcf\x11\xe0",
    b"\x09\0\x04\0",
    b"\x09\x02\x06\0",
    b"\x09\x04\x06\0",
    b"\x09\x08",
)
"""The container of Excel 5 to 2003, and the bare first record of each version."""


class FileOpener:
    def __init__(
        self, con: DuckDBPyConnection, source: Source, matcher: HeaderMatcher, scratch: Path
    ) -> None:
        self._con, self._source, self._matcher, self._scratch = con, source, matcher, scratch
        self._archive: Archive | None = None
        """The last one, kept open because each opening lists all of its members."""

    def close(self) -> None:
        if self._archive:
            self._archive.close()

    def open(self, item: Pending) -> Reader:
        try:
            path = self._unpack(item)
        except ArchiveError as error:
            remedy, setting = error.remedy, error.setting
            raise UnreadableError(error.problem, remedy=remedy, setting=setting) from None
        reader = self._choose_reader(item, path)
        text = reader.file if isinstance(reader, DelimitedFile | JsonFile) else None
        if text and (word := text.find_lost_accent()):
            reader.conventions[LOST_ACCENTS] = word
        return reader

    def _unpack(self, item: Pending) -> Path:
        """Return the path of the file's content. Of a member's name, only the extension is used."""
        file = item.file
        if file.refusal:
            raise file.refusal
        if not file.member:
            return file.path
        if not self._archive or self._archive.path != file.path:
            self.close()
            self._archive = Archive(file.path)
        parts = file.name.lower().split(".")
        path = self._scratch / ".".join(
            [f"member_{item.batch_id}", *parts[-2 if parts[-1] == "gz" else -1 :]]
        )
        self._archive.unpack_member(file.member, path)
        return path

    def _choose_reader(self, item: Pending, path: Path) -> Reader:
        source, matcher, kind = self._source, self._matcher, find_format(item.file.name)
        if kind == "parquet" and item.file.size:
            if "\\" in str(path):  # DuckDB's file patterns have no way to spell it.
                link = self._scratch / f"{item.batch_id}.parquet"
                link.symlink_to(path.resolve())
                path = link
            return ParquetFile(self._con, path, source, matcher)
        if kind == "workbook":  # Exports mix up these extensions, and put text under them too.
            with path.open("rb") as file:
                start = file.read(4)
            if start.startswith((_XLSX_START, *_XLS_STARTS)):
                from audit_assets.ingest.formats.xlsx import WorkbookFile

                return WorkbookFile(path, source, matcher, is_old=start.startswith(_XLS_STARTS))
        return (JsonFile if kind == "json" else DelimitedFile)(path, source, matcher)
