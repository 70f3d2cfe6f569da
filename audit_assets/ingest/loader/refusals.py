"""Writes the messages that refuse a file, with the place, the value and the way out."""

from audit_assets.ingest.formats.errors import UnreadableError
from audit_assets.ingest.formats.records import Reader
from audit_assets.ingest.loader.batches import Pending
from audit_assets.ingest.loader.faults import Problem
from audit_assets.ingest.loader.file_load import FileLoad
from audit_assets.ingest.values.cells import show
from audit_assets.plain_text import join_lines
from audit_assets.project.model.tables import Source

_SHOWN_VALUES = 5


def describe_file_error(
    source: Source, pending: Pending, error: UnreadableError, reader: Reader | None = None
) -> str:
    place = error.place
    if not place and error.line:
        place = reader.place(error.line) if reader else f"line {error.line}"
    owner = f"{'source' if source.layer == 'bronze' else 'seed'} {source.name}"
    otherwise = f", or set format.{error.setting} on {owner}" if error.setting else ""
    where = f"{_show_name(source, pending)} {place or ''}".rstrip()
    return join_lines(
        f"{where}: {error.problem}. {error.remedy}{otherwise}. {error.suggestion}".strip()
    )


def _show_name(source: Source, pending: Pending) -> str:
    """Give the file's name, in quotes if it could pass for the start of another kind of line."""
    name = pending.file.name if source.is_fed_by_files else f"{source.provider}, as pulled,"
    return name if name.isprintable() and ": " not in name else show(name, len(name))


def describe_refusal(source: Source, load: FileLoad) -> str | None:
    """Why the batch is refused, if it is: a line for each column and problem, then the way out."""
    if load.refusal:
        return describe_file_error(source, load.pending, load.refusal, load.reader)
    limit, rows, name = (
        source.max_rejected,
        load.loaded + load.bad,
        _show_name(source, load.pending),
    )
    doubts = [describe_file_error(source, load.pending, e) for e in load.faults.unsettled.values()]
    if not doubts and (not load.bad or (limit and not limit.is_reached(load.bad, rows))):
        return None
    lines = [join_lines(f"{name} {fault}.") for fault in _list_problems(load)]
    if not lines:
        return "\n".join(doubts)
    count = f"at least {load.bad:,}" if load.is_refused else f"{load.bad:,} of {rows:,}"
    if limit and limit.is_reached(load.bad, rows):
        count += f", which reaches max_rejected ({limit})"
        advice = f"Fix the file, or raise max_rejected on source {source.name}."
    elif not source.is_fed_by_files:
        advice = ""
    elif source.layer == "bronze":
        advice = f"Fix the file, or set max_rejected on source {source.name}."
    else:
        advice = f"Fix the file, or the column_types of seed {source.name}."
    if load.bad == len(lines) == 1 and not (limit or doubts):
        return f"{lines[0]} {advice}".rstrip()
    if any(load.faults.problems):
        advice += " If a value stands for null, list it in its column's null_values."
    return "\n".join(
        [*doubts, *lines, f"Bad rows in {name.rstrip(',')}: {count}. {advice.strip()}"]
    )


def _list_problems(load: FileLoad) -> list[str]:
    found = []
    for column, problems in load.faults.problems.items():
        for text, problem in problems.items():
            first = problem.first
            place = load.reader.place(first.line, first.position)
            place += f", column {column}" if column else ""
            described = f"{place}: {show(first.text)} {text}{_list_values(load.reader, problem)}"
            found.append((first.line, described))
    lines = [described for _, described in sorted(found, key=lambda entry: entry[0])]
    unlisted = load.faults.unlisted
    return [*lines, f"has other faults besides these: {unlisted:,}"] if unlisted else lines


def _list_values(reader: Reader, problem: Problem) -> str:
    """Continue a sentence on the first value: how often it comes, then the commonest others."""
    first = problem.first
    others = [value for value in problem.values.values() if value is not first]
    shown = sorted(others, key=lambda value: (-value.rows, value.line))[:_SHOWN_VALUES]
    parts = [
        f"{show(value.text, 40)} ({reader.unit} {value.line}"
        + (f", {value.rows:,} rows)" if value.rows > 1 else ")")
        for value in shown
    ]
    if rest := problem.rows - sum(value.rows for value in (first, *shown)):
        parts.append(f"and {rest:,} more {'rows' if rest > 1 else 'row'}")
    count = f" ({first.rows:,} rows)" if first.rows > 1 else ""
    return count + (f". The same goes for {', '.join(parts)}" if parts else "")
