"""Compares the declarations that loaded batches were read under with today's.

A difference counts for a batch unless its conventions, or its rows, prove that it means the same.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from audit_assets.ingest.formats.headers import fold_name, may_pick_extra
from audit_assets.ingest.landing.files import day_of, find_format
from audit_assets.ingest.values.cells import BadValueError
from audit_assets.ingest.values.columns import TEXT_NULLS, AmbiguousError, ColumnReader
from audit_assets.ingest.values.zones import UTC_NAMES
from audit_assets.pipeline.sources.readings import (
    COLUMN_ORDER,
    FILE_SETTINGS,
    LAYOUT_SETTINGS,
    contradicts,
    find_column_format,
)
from audit_assets.project.model.json_paths import parse_alias, parse_records
from audit_assets.project.model.tables import Column, Source
from audit_assets.sql.quoting import literal, literals, quote
from audit_assets.state.ledger import Batch, Reading

_TEXT, _TIMESTAMP = "VARCHAR", "TIMESTAMP WITH TIME ZONE"
_NUMBERS = ("BIGINT", "DECIMAL", "DOUBLE")


@dataclass(frozen=True)
class Difference:
    what: str
    """The setting, with its old and new values."""
    concerns: Callable[[Batch], bool] = lambda batch: True
    where: str | None = None
    """SQL on Bronze. If given, a batch is concerned only if it has such a row."""
    can_be_accepted: bool = True


def list_differences(
    source: Source, old: Reading, new: Reading, *, was_live: bool
) -> Iterator[Difference]:
    """`was_live` is false for an old snapshot, whose values a retype converts unchecked."""
    kept = [column for column in source.columns if column.name in old.types]
    yield from _compare_zones(old, new, kept)
    yield from _compare_settings(old, new)
    yield from _compare_layouts(old, new)
    for column in source.columns:
        yield from _compare_names(old, new, column.name)
        yield from _compare_paths(old, new, column.name)
        for layout in old.layouts:
            yield from _compare_headings(old, new, layout, column.name)
    for column in kept:
        if old.types[column.name] != new.types[column.name]:
            yield _compare_types(old, new, column.name, was_live)
        yield from _compare_values(old, new, column.name)
        yield from _compare_nulls(old, new, column)


def _describe(setting: str, old: object, new: object) -> str:
    def show(value: object) -> str:
        return "not set" if value is None else repr(list(value) if type(value) is tuple else value)

    return f"{setting} was {show(old)} and is {show(new)}"


def _name_setting(old: Reading, new: Reading, column: str, name: str) -> str:
    is_own = any(f"{column}.{name}" in reading.settings for reading in (old, new))
    return f"format.{name}" + f" of column {column}" * is_own


def _compare_zones(old: Reading, new: Reading, kept: list[Column]) -> Iterator[Difference]:
    """The project's zone counts also for instants with an offset: it decides their days."""
    times = [f"{quote(c.name)} is not null" for c in kept if old.types[c.name] == _TIMESTAMP]
    before, after = old.project_timezone, new.project_timezone
    if times and _is_other_zone(before, after):
        yield Difference(_describe("timezone", before, after), where=" or ".join(times))
        return
    for column in kept:
        yield from _compare_zone(old, new, column.name)


def _compare_zone(old: Reading, new: Reading, column: str) -> Iterator[Difference]:
    before, after = (find_column_format(reading, column) for reading in (old, new))
    kind, was, now = old.types[column], str(before.timezone), str(after.timezone)
    if kind == _TIMESTAMP or (kind == "DATE" and before.epoch):
        key = f"{column}.timezone"

        def concerns(batch: Batch) -> bool:
            used = batch.conventions.get(key)  # The file named its zone.
            if used and key not in new.settings:
                return False
            return _is_other_zone(used or was, now)

        what = _describe(_name_setting(old, new, column, "timezone"), was, now)
        if was != now or (key in old.settings) != (key in new.settings):
            yield Difference(what, concerns, f"{quote(column)} is not null")


def _is_other_zone(before: str, after: str) -> bool:
    return before != after and not {before, after} <= UTC_NAMES


def _compare_settings(old: Reading, new: Reading) -> Iterator[Difference]:
    for name in FILE_SETTINGS:
        if old.settings.get(name) != new.settings.get(name):
            yield from _compare_setting(name, old.settings.get(name), new.settings.get(name))


def _compare_setting(name: str, before: str | None, after: str | None) -> Iterator[Difference]:
    what = _describe(f"format.{name}", before, after)
    if name == "date_order":
        yield Difference(what, lambda batch: _changes_day(batch, after))
    elif after is None and name == "encoding":
        # A file that does not show its convention is refused, but any bytes pass for cp1252.
        yield Difference(what, _needs_declared_encoding)
    elif after is not None and name != "decimal":
        yield Difference(what, lambda batch: bool(contradicts(batch, name, after)))


def _compare_layouts(old: Reading, new: Reading) -> Iterator[Difference]:
    for name in (*LAYOUT_SETTINGS, COLUMN_ORDER):
        before, after = old.settings.get(name), new.settings.get(name)
        if before != after and (name != COLUMN_ORDER or (before and after)):
            setting = name if name == COLUMN_ORDER else f"format.{name}"
            yield Difference(_describe(setting, before, after), _may_be_laid_out)
    before, after = old.settings.get("records"), new.settings.get("records")
    keys = after and parse_records(after)

    def has_other_path(batch: Batch) -> bool:
        used = batch.conventions.get("records")
        return _is_json(batch) and not (used and parse_records(used) == keys)

    if (before and parse_records(before)) != keys:
        yield Difference(_describe("format.records", before, after), has_other_path)


def _is_json(batch: Batch) -> bool:
    return "records" in batch.conventions or find_format(batch.file) == "json"


def _may_be_nested(batch: Batch) -> bool:
    return _is_json(batch) or find_format(batch.file) in ("parquet", "zip")


def _may_be_laid_out(batch: Batch) -> bool:
    return find_format(batch.file) not in ("json", "parquet")


def _compare_values(old: Reading, new: Reading, column: str) -> Iterator[Difference]:
    """Compare the settings that say how one column's numbers and times are written."""
    formats = [find_column_format(reading, column) for reading in (old, new)]
    for name in ("decimal", "date_order", "epoch", "truncate_fractions"):
        before, after = (getattr(declared, name) for declared in formats)
        if before == after:
            continue
        what, kind = (
            _describe(_name_setting(old, new, column, name), before, after),
            old.types[column],
        )
        if name in ("decimal", "date_order") and after:
            yield Difference(what, _has_other_convention(f"{column}.{name}", after))
        if name == "decimal" and after and (before or ".") != after and kind.startswith(_NUMBERS):
            # The engine reads plain numbers by itself, and then no convention is recorded.
            value = f"try_cast({quote(column)} as double)"
            where = f"{value} <> floor({value})" + (f" or abs({value}) >= 1000" if before else "")
            yield Difference(what, _lacks_convention(f"{column}.decimal"), where)
        # Setting one of these only lets in values that were bad, but unsetting it turns them out.
        if name in ("epoch", "truncate_fractions") and before and kind in ("DATE", _TIMESTAMP):
            yield Difference(what, where=f"{quote(column)} is not null")


def _has_other_convention(name: str, declared: str) -> Callable[[Batch], bool]:
    return lambda batch: batch.conventions.get(name, declared) != declared


def _changes_day(batch: Batch, order: str | None) -> bool:
    day = day_of(batch.file, order)
    return batch.is_dated if day is None else day != batch.day


def _needs_declared_encoding(batch: Batch) -> bool:
    return not batch.conventions.get("encoding", "utf-8").startswith(("utf", "cp1252"))


def _lacks_convention(name: str) -> Callable[[Batch], bool]:
    def is_delimited(batch: Batch) -> bool:
        kind = find_format(batch.file)
        return kind == "delimited" or (kind == "workbook" and "encoding" in batch.conventions)

    return lambda batch: name not in batch.conventions and is_delimited(batch)


def _fold_names(reading: Reading, column: str) -> set[str]:
    names = (column, *reading.aliases.get(column, ())) if column in reading.types else ()
    return set(map(fold_name, names))


def _compare_names(old: Reading, new: Reading, column: str) -> Iterator[Difference]:
    before, after = _fold_names(old, column), _fold_names(new, column)
    what = f"column {column} is newly declared"
    if before:
        aliases = (reading.aliases.get(column) for reading in (old, new))
        what = _describe(f"aliases of column {column}", *aliases)
    added = after - before
    written = set(new.aliases.get(column, ())).difference(old.aliases.get(column, ()))
    if added or written:
        yield Difference(
            f"{what}, and its old values are in _extra",
            lambda batch: any(
                fold_name(extra) in added or any(may_pick_extra(a, extra) for a in written)
                for extra in batch.extra_columns
            ),
        )
        for other in old.types:
            if added & _fold_names(old, other):
                where = f"{quote(other)} is not null"
                yield Difference(f"{what}, and its old values are in {other}", where=where)
    if before - after:
        yield Difference(what, where=f"{quote(column)} is not null")


def _compare_paths(old: Reading, new: Reading, column: str) -> Iterator[Difference]:
    """Compare the aliases that are paths, which their folded names do not tell apart."""
    aliases = [reading.aliases.get(column) for reading in (old, new)]
    before, after = ({path for a in own or () if (path := parse_alias(a))} for own in aliases)
    what = _describe(f"aliases of column {column}", *aliases)
    if column not in old.types:
        what = f"column {column} is newly declared"
    for path in after - before:
        if path.levels_up:
            yield Difference(f"{what}, and its old values were not loaded", _is_json)
        else:
            yield Difference(f"{what}, and its old values are nested", _has_key(path.steps[0], old))
    if before - after:
        yield Difference(what, _may_be_nested, f"{quote(column)} is not null")


def _has_key(key: str | int, old: Reading) -> Callable[[Batch], bool]:
    """Tell the batches that may have had this key: in `_extra`, or as a column of their own."""
    folded = fold_name(str(key))
    is_declared = any(folded in _fold_names(old, column) for column in old.types)
    return lambda batch: (
        _may_be_nested(batch) and (is_declared or folded in map(fold_name, batch.extra_columns))
    )


def _compare_headings(old: Reading, new: Reading, layout: str, column: str) -> Iterator[Difference]:
    """A heading added after the others matters only to a file that had it."""
    lists = [reading.layouts.get(layout, {}).get(column) for reading in (old, new)]
    what = _describe(f"column {column} in layout {layout}", *lists)
    before, after = (list(map(fold_name, headings or ())) for headings in lists)

    def is_read_by_it(batch: Batch) -> bool:
        return batch.conventions.get("layout") == layout

    if added := set(after) - set(before):
        yield Difference(
            f"{what}, and its old values are in _extra",
            lambda b: is_read_by_it(b) and not added.isdisjoint(map(fold_name, b.extra_columns)),
        )
    if [name for name in after if name in before] != before:
        yield Difference(what, is_read_by_it, f"{quote(column)} is not null")


def _compare_types(old: Reading, new: Reading, column: str, was_live: bool) -> Difference:
    before, after, value = old.types[column], new.types[column], quote(column)
    what = _describe(f"data_type of column {column}", before, after)
    if before == _TEXT:
        pattern = _find_plain_pattern(after, find_column_format(new, column).decimal)
        is_plain = f"regexp_full_match(cast({value} as varchar), {literal(pattern)})"
        where = f"{value} is not null" + (f" and not {is_plain}" if pattern else "")
        return Difference(what, where=where if was_live else None, can_be_accepted=False)
    if before.startswith(_NUMBERS) and after.startswith(_NUMBERS):
        # A value that the new type cannot hold is found when the table is converted.
        is_safe = was_live or _is_wider(before, after)
        return Difference(what, lambda batch: not is_safe, can_be_accepted=False)
    can_be_accepted = after == _TEXT or {before, after} == {"DATE", _TIMESTAMP}
    return Difference(
        what, where=f"{value} is not null" if was_live else None, can_be_accepted=can_be_accepted
    )


def _is_wider(before: str, after: str) -> bool:
    digits = [re.findall(r"\d+", kind.replace("BIGINT", "19,0")) for kind in (before, after)]
    if not all(digits):
        return False
    (precision, scale), (new_precision, new_scale) = (map(int, pair) for pair in digits)
    return new_scale >= scale and new_precision - new_scale >= precision - scale


def _find_plain_pattern(kind: str, decimal: str | None) -> str:
    """Match the texts that a cast reads as the loader does. Empty if there is no such text."""
    if kind.startswith(_NUMBERS):
        # Unless the mark is declared, a point before three digits may divide thousands.
        fractions = {".": r"(\.[0-9]+)?", ",": "", None: r"(\.([0-9][0-9]?|[0-9]{4,}))?"}
        return "-?[0-9]+" + fractions[decimal]
    return {"DATE": "[12][0-9]{3}-[0-9]{2}-[0-9]{2}", "BOOLEAN": "(true|false)"}.get(kind, "")


def _compare_nulls(old: Reading, new: Reading, column: Column) -> Iterator[Difference]:
    value = column.name
    spellings = [find_column_format(reading, value).null_values for reading in (old, new)]
    if spellings[0] == spellings[1]:
        return
    what = _describe(_name_setting(old, new, value, "null_values"), *spellings)
    is_text = old.types[value] == _TEXT
    # No typed column can hold one of its built-in nulls as a value.
    default = TEXT_NULLS if is_text else ()
    before, after = (set(default if own is None else own) - {""} for own in spellings)
    stored = quote(value)
    if is_text:
        tests = [f"{stored} is null"] if before - after else []
        if added := sorted(after - before):
            tests.append(f"cast({stored} as varchar) in ({literals(added)})")
    else:
        tests = [f"{stored} is null" for text in before - after if _find_value(old, column, text)]
        tests += filter(None, (_find_value(old, column, text) for text in sorted(after - before)))
    if tests:
        yield Difference(what, where=" or ".join(tests))


def _find_value(old: Reading, column: Column, text: str) -> str | None:
    """Write SQL that finds the rows which may have had this text. None if it is no value."""
    declared = replace(find_column_format(old, column.name), null_values=())
    stored, kind = quote(column.name), old.types[column.name]
    if column.data_type is None or column.data_type.sql != kind:
        return f"{stored} is not null"
    try:
        value = ColumnReader(replace(column, format=None), declared, old.timezone).read(text)
    except BadValueError:
        return None
    except AmbiguousError:
        return f"{stored} is not null"
    if value and kind == _TIMESTAMP:
        value = f"{value.replace('T', ' ')}+00:00"
    return value and f"try_cast({stored} as {kind}) = cast({literal(value)} as {kind})"
