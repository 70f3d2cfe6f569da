"""Defines the arguments and the results of a load."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime

from audit_assets.ingest.landing.files import LandingFile


@dataclass(frozen=True)
class Pending:
    file: LandingFile
    batch_id: int
    day: date


@dataclass(frozen=True)
class Destination:
    table: str
    set_aside: str
    timezone: str
    loaded_at: datetime


@dataclass(frozen=True)
class BatchReport:
    batch_id: int
    rows_loaded: int
    rows_set_aside: int
    skipped: Mapping[str, int]
    """Lines that are not data, by kind: title, blank, repeated_header, footer, totals."""
    conventions: Mapping[str, str]
    """How the file was read: `encoding`, `delimiter`, `amount.decimal`, `day.date_order`, ..."""
    extra_columns: tuple[str, ...]


@dataclass(frozen=True)
class Loaded:
    batches: tuple[BatchReport, ...]
    waiting: tuple[Pending, ...]
    """Files that changed between the scan and the end of reading. Their rows are not loaded."""
