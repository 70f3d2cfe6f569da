"""Compares the declarations that loaded batches were read under with today's.

A difference counts for a batch unless its conventions, or its rows, prove that it means the same.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from audit_assets.ingest.formats.headers import fold_name
from audit_assets.ingest.landing.files import day_of, find_format
from audit_assets.ingest.values.cells import BadValueError
from audit_assets.ingest.values.columns import TEXT_NULLS, AmbiguousError, ColumnReader
from audit_assets.pipeline.sources.readings import FILE_SETTINGS, contradicts
from audit_assets.project.model.tables import Column, Format, Source
from audit_assets.sql.quoting import literal, literals, quote
from audit_assets.state.ledger import Batch, Reading

_TEXT, _TIMESTAMP = "VARCHAR", "TIMESTAMP WITH TIME ZONE"
_NUMBERS = ("BIGINT", "DECIMAL", "DOUBLE")
_UTC = {"UTC", "Etc/UTC"}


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
    yield from _compare_settings(old, new, kept)
    for column in source.columns:
        yield from _compare_names(old, new, column.name)
    for column in kept:
        if old.types[column.name] != new.types[column.name]:
            yield _compare_types(old, new, column.name, was_live)
        if old.null_values != new.null_values:
            yield from _compare_nulls(old, new, column)


def _describe(setting: str, old: object, new: object) -> str:
    def show(value: object) -> str:
        return "not set" if value is None else repr(list(value) if type(value) is tuple else value)

    return f"{setting} was {show(old)} and is {show(new)}"


def _compare_zones(old: Reading, new: Reading, kept: list[Column]) -> Iterator[Difference]:
    """The project's zone counts also for instants with an offset: it decides their days."""
    times = [f"{quote(c.name)} is not null" for c in kept if old.types[c.name] == _TIMESTAMP]
    for setting, before, after in (
        ("timezone", old.project_timezone, new.project_timezone),
        ("format.timezone", old.timezone, new.timezone),
    ):
        if times and before != after and not {before, after} <= _UTC:
            yield Difference(_describe(setting, before, after), where=" or ".join(times))
            return


def _compare_settings(old: Reading, new: Reading, kept: list[Column]) -> Iterator[Difference]:
    for name in FILE_SETTINGS:
        if old.settings.get(name) != new.settings.get(name):
            yield from _compare_setting(name, old, new.settings.get(name), kept)


def _compare_setting(
    name: str, old: Reading, after: str | None, kept: list[Column]
) -> Iterator[Difference]:
    before = old.settings.get(name)
    what = _describe(f"format.{name}", before, after)
    if name == "date_order":
        yield Difference(what, lambda batch: _changes_day(batch, after))
    if after is None:
        # A file that does not show its convention is refused, but any bytes pass for cp1252.
        if name == "encoding":
            yield Difference(what, _needs_declared_encoding)
        return
    yield Difference(what, lambda batch: bool(contradicts(batch, name, after)))
    if name == "decimal" and (before or ".") != after:
        # The engine reads plain numbers by itself, and then no convention is recorded.
        for column in (c.name for c in kept if old.types[c.name].startswith(_NUMBERS)):
            value = f"try_cast({quote(column)} as double)"
            where = f"{value} <> floor({value})" + (f" or abs({value}) >= 1000" if before else "")
            yield Difference(what, _lacks_convention(f"{column}.decimal"), where)


def _changes_day(batch: Batch, order: str | None) -> bool:
    day = day_of(batch.file, order)
    return batch.is_dated if day is None else day != batch.day


def _needs_declared_encoding(batch: Batch) -> bool:
    return not batch.conventions.get("encoding", "utf-8").startswith(("utf", "cp1252"))


def _lacks_convention(name: str) -> Callable[[Batch], bool]:
    return lambda batch: name not in batch.conventions and find_format(batch.file) == "delimited"


def _fold_names(reading: Reading, column: str) -> set[str]:
    names = (column, *reading.aliases.get(column, ())) if column in reading.types else ()
    return set(map(fold_name, names))


def _compare_names(old: Reading, new: Reading, column: str) -> Iterator[Difference]:
    before, after = _fold_names(old, column), _fold_names(new, column)
    what = f"column {column} is newly declared"
    if before:
        aliases = (reading.aliases.get(column) for reading in (old, new))
        what = _describe(f"aliases of column {column}", *aliases)
    if added := after - before:
        yield Difference(
            f"{what}, and its old values are in _extra",
            lambda batch: not added.isdisjoint(map(fold_name, batch.extra_columns)),
        )
        for other in old.types:
            if added & _fold_names(old, other):
                where = f"{quote(other)} is not null"
                yield Difference(f"{what}, and its old values are in {other}", where=where)
    if before - after:
        yield Difference(what, where=f"{quote(column)} is not null")


def _compare_types(old: Reading, new: Reading, column: str, was_live: bool) -> Difference:
    before, after, value = old.types[column], new.types[column], quote(column)
    what = _describe(f"data_type of column {column}", before, after)
    if before == _TEXT:
        pattern = _find_plain_pattern(after, new.settings.get("decimal"))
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
    what, value = _describe("format.null_values", old.null_values, new.null_values), column.name
    is_text = old.types[value] == _TEXT
    # No typed column can hold one of its built-in nulls as a value.
    default = TEXT_NULLS if is_text else ()
    before, after = (
        set(default if reading.null_values is None else reading.null_values) - {""}
        for reading in (old, new)
    )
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
    declared: Format = replace(Format(null_values=()), **old.settings)  # type: ignore[arg-type]
    stored, kind = quote(column.name), old.types[column.name]
    if column.data_type is None or column.data_type.sql != kind:
        return f"{stored} is not null"
    try:
        value = ColumnReader(column, declared, old.timezone).read(text)
    except BadValueError:
        return None
    except AmbiguousError:
        return f"{stored} is not null"
    if value and kind == _TIMESTAMP:
        value = f"{value.replace('T', ' ')}+00:00"
    return value and f"try_cast({stored} as {kind}) = cast({literal(value)} as {kind})"
