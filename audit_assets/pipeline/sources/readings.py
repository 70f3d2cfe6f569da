"""Records the declarations under which files are read, and infers them for format 1."""

import codecs
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from zoneinfo import available_timezones

from audit_assets.checks.fingerprints import fingerprint
from audit_assets.engines.changes import LedgerRecord
from audit_assets.ingest.formats.headers import fold_name
from audit_assets.ingest.formats.text import keeps_encoding
from audit_assets.ingest.landing.files import find_format
from audit_assets.project.assembly import compute_code_version
from audit_assets.project.model.formats import VALUE_KEYS, Format
from audit_assets.project.model.tables import BATCH_COLUMNS, Project, Source
from audit_assets.state.ledger import Batch, Ledger, Reading, reading_record

FILE_SETTINGS = ("encoding", "delimiter", "sheet", "decimal", "date_order")
"""The keys of `format` for which a batch's conventions say what was used."""
LAYOUT_SETTINGS = ("header", "quote", "ends_before")
"""Those that decide which text of a file is a cell, and that no convention shows."""
COLUMN_ORDER = "the order of columns"


def make_reading(project: Project, source: Source) -> Reading:
    declared = source.format
    return Reading(
        project.timezone,
        declared.timezone or project.timezone,
        {c.name: c.data_type.sql for c in source.columns if c.data_type},
        {c.name: tuple(sorted(c.aliases)) for c in source.columns if c.aliases},
        _list_settings(source),
        None if declared.null_values is None else tuple(sorted(declared.null_values)),
        layouts={layout.name: layout.headings for layout in source.layouts},
    )


def _list_settings(source: Source) -> dict[str, str]:
    """Give the keys of `format` as text, and a column's own as `column.key`.

    A key at its default is left out, so that a reading keeps its id when a release adds keys.
    """
    declared = source.format
    names = (*FILE_SETTINGS, "records", "quote", "ends_before", "epoch", "truncate_fractions")
    settings = {name: value for name in names if (value := getattr(declared, name))}
    if declared.header is False:
        settings |= {"header": False, COLUMN_ORDER: ", ".join(c.name for c in source.columns)}
    for column in source.columns:
        for name, value in column.format.list_value_settings().items() if column.format else ():
            settings[f"{column.name}.{name}"] = sorted(value) if name == "null_values" else value
    return {name: v if isinstance(v, str) else json.dumps(v) for name, v in settings.items()}


def find_column_format(reading: Reading, column: str) -> Format:
    """Give the settings under which a column's values were read, its own before its source's."""
    found: dict[str, Any] = {"timezone": reading.timezone, "null_values": reading.null_values}
    for name in VALUE_KEYS:
        text = reading.settings.get(f"{column}.{name}", reading.settings.get(name))
        if text and name == "null_values":
            found[name] = tuple(json.loads(text))
        elif text:
            found[name] = (json.loads(text) or None) if name == "truncate_fractions" else text
    return Format(**found)


def list_unrecorded_readings(project: Project, ledger: Ledger) -> list[LedgerRecord]:
    """List the records that the ledger lacks: today's readings, and those of format 1 batches."""
    records = []
    for source in project.sources:
        reading, known = make_reading(project, source), ledger.readings(source.key)
        if reading.id not in known:
            records.append(reading_record(source.key, reading.id, reading))
        if "" not in known and (old := [b for b in ledger.batches(source.key) if not b.reading]):
            inferred = _infer_reading(project, ledger, source, old)
            records.append(reading_record(source.key, "", inferred))
    return records


def contradicts(batch: Batch, setting: str, declared: str) -> bool | None:
    """Whether the batch was read otherwise than the setting says. None if it does not show."""
    used = [
        value for name, value in batch.conventions.items() if name.rpartition(".")[2] == setting
    ]
    if not used:
        return None
    if setting == "encoding":
        return not keeps_encoding(codecs.lookup(used[0]).name, declared)
    if setting == "sheet":
        return fold_name(used[0]) != fold_name(declared)
    return any(value != ("tab" if declared == "\t" else declared) for value in used)


def _infer_reading(
    project: Project, ledger: Ledger, source: Source, batches: Sequence[Batch]
) -> Reading:
    """Take today's declarations, except where what format 1 stored shows that they are new."""
    today = make_reading(project, source)
    zone = _infer_timezone(project, ledger, source)
    stored = ledger.state(source.key).columns
    newest_first = [b for b in reversed(batches) if b.rows and not b.retracted]

    def is_new(setting: str, declared: str) -> bool:
        # Typed formats have numbers with a point, whatever format.decimal says.
        telling = (
            b for b in newest_first if setting != "decimal" or find_format(b.file) == "delimited"
        )
        verdicts = (contradicts(batch, setting, declared) for batch in telling)
        return next((verdict for verdict in verdicts if verdict is not None), False)

    unmatched = {fold_name(name) for batch in newest_first[:1] for name in batch.extra_columns}
    return replace(
        today,
        project_timezone=zone,
        timezone=source.format.timezone or zone,
        types={name: kind for name, kind in stored.items() if name not in BATCH_COLUMNS},
        aliases={
            name: tuple(alias for alias in aliases if fold_name(alias) not in unmatched)
            for name, aliases in today.aliases.items()
        },
        settings={
            name: value
            for name, value in today.settings.items()
            if name in FILE_SETTINGS and not is_new(name, value)  # Format 1 had no other keys.
        },
    )


def _infer_timezone(project: Project, ledger: Ledger, source: Source) -> str:
    """Find the zone that gives a stored hash: of one of the source's rules, or of a model."""
    zones = [project.timezone, *sorted(available_timezones())]
    findings = ledger.state(source.key).findings
    for rule in (rule for rule in source.rules if rule.name in findings):
        limits = (rule.severity, rule.error_if, rule.warn_if, rule.store_failures, False)
        for zone in zones:
            if findings[rule.name].fingerprint.startswith(fingerprint(rule.test, "", limits, zone)):
                return zone
    for model in project.models:
        stored = ledger.state(model.key).code_version
        for zone in zones if stored else ():
            if stored == compute_code_version(model, zone):
                return zone
    return project.timezone
