"""Says what each table should hold, by the manual and a bare DuckDB, without the product."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import duckdb

from audit_assets_tests.differential.grammar import COLUMNS, Is, fill
from audit_assets_tests.differential.models import RETURNS, SALES, STORES

TYPES = dict(zip(COLUMNS, ("bigint", "bigint", "date", "text", "bigint"), strict=True))
STORE_TYPES = {"store": "text", "rate": "bigint"}


class Feed:
    """The files of one source, and which of them count."""

    def __init__(self, is_snapshot):
        self.is_snapshot = is_snapshot
        self.landing, self.read, self.banned = {}, {}, set()
        self.batches = []
        """The name and rows of each file that was loaded and not retracted, in that order."""

    def load(self):
        for name, rows in sorted(self.landing.items(), key=lambda file: _by_day(file[0])):
            if self.read.get(name) != rows and rows not in self.banned:
                self.read[name] = rows
                self.batches.append((name, rows))

    def can_retract(self, rows, reload):
        is_loaded = any(rows == loaded for _, loaded in self.batches)
        return is_loaded and (not reload or rows in self.landing.values())

    def retract(self, rows, reload):
        self.batches = [batch for batch in self.batches if batch[1] != rows]
        if reload:
            self.read = {name: read for name, read in self.read.items() if read != rows}
        else:
            self.banned.add(rows)

    @property
    def live_rows(self):
        """In the order that settles a tie of `latest_by`: by day, name, version and line."""
        if self.is_snapshot:
            by_day = sorted(self.batches, key=lambda batch: _by_day(batch[0]))
            return list(by_day[-1][1]) if by_day else []
        first_names = {}
        for name, rows in self.batches:
            first_names.setdefault(rows, name)
        by_day = sorted(first_names, key=lambda rows: _by_day(first_names[rows]))
        return [row for rows in by_day for row in rows]


def _by_day(name):
    return name.partition("_")[2], name


@dataclass(frozen=True)
class Answer:
    """What a table may hold: exactly `rows`, and one row out of each of the `choices`."""

    rows: Counter
    choices: tuple = ()
    may_be_refused: bool = False
    must_be_refused: bool = False

    def allows(self, rows):
        rest = Counter(rows) - self.rows
        if self.must_be_refused or len(rows) != self.rows.total() + len(self.choices):
            return False
        return rest.total() == len(self.choices) and all(rest.keys() & c for c in self.choices)


REFUSAL = Answer(Counter(), may_be_refused=True, must_be_refused=True)


class Oracle:
    def __init__(self):
        self.connection = duckdb.connect(config={"threads": 1})
        self.connection.execute("create schema raw")
        self._scale, self._results = None, {}

    def query(self, model, tables, values):
        """Run the model's plain select on these rows of its inputs."""
        if self._scale != values["scale"]:
            self._scale = values["scale"]
            self.connection.execute(f"create or replace macro raw.scaled(x) as x * {self._scale}")
        select = fill(
            model.select.template.replace("read_csv($file)", "$file").replace(
                "READ_CSV($file)", "$file"
            ),
            input="the_input",
            whole="the_input",
            returns=_spell(tables[RETURNS], TYPES),
            stores=_spell(tables[STORES], STORE_TYPES),
            fx=f"(select {values['fx']} as rate)",
            file=f"(select {values['file']} as rate)",
            floor=values["floor"],
            bumped=f"r.amount + {values['bump']}",
        )
        select = f"with the_input as {_spell(tables[model.input], TYPES)} from ({select})"
        if (select, self._scale) not in self._results:
            self._results[select, self._scale] = self.connection.execute(select).fetchall()
        return self._results[select, self._scale]

    def answer(self, model, tables, values):
        rows = self.query(model, tables, values)
        if not model.grain:
            return Answer(Counter(rows))
        answer = _apply_grain(model, rows, tables[SALES])
        # With a grain, the columns by which an incremental model replaces rows may not be null.
        keys = [
            *model.config.get("unique_key", ()),
            *["sold_on"] * ("partition_by" in model.config),
        ]
        kept = [*answer.rows, *(row for choice in answer.choices for row in choice)]
        if model.is_incremental and any(None in _pick(row, keys) for row in kept):
            return replace(answer, may_be_refused=True)
        return answer


def _apply_grain(model, rows, sales):
    groups = defaultdict(list)
    for row in rows:
        groups[_pick(row, model.grain)].append(row)
    if any(None in key for key in groups):
        return REFUSAL
    if "latest_by" in model.config:
        return _keep_latest(model, groups.values(), sales)
    if len(groups) == len(rows):
        return Answer(Counter(rows))
    # A later run's row replaces an earlier one, and a key repeated within one run blocks.
    config = model.config
    is_by_day = config.get("incremental_strategy") == "delete+insert" and "partition_by" in config
    replaced_by = [config["partition_by"]] if is_by_day else config.get("unique_key")
    if replaced_by == model.grain and model.reading != "whole":
        return Answer(Counter(), tuple(map(set, groups.values())), may_be_refused=True)
    return REFUSAL


def _keep_latest(model, groups, sales):
    def recency(row):
        return [(value is not None, value) for value in _pick(row, model.config["latest_by"])]

    tied = [{row for row in rows if recency(row) == max(map(recency, rows))} for rows in groups]
    is_tied = any(len(rows) > 1 for rows in tied)
    if model.input == SALES and Is.TRACEABLE in model.select.traits:
        arrival = {row[0]: position for position, row in enumerate(sales)}
        last = [max(arrival[row[0]] for row in rows) for rows in tied]
        tied = [{r for r in rows if arrival[r[0]] == n} for rows, n in zip(tied, last, strict=True)]
    return Answer(Counter(), tuple(tied), may_be_refused=is_tied)


def _pick(row, names):
    return tuple(row[COLUMNS.index(name)] for name in names)


def _spell(rows, types):
    """Write rows as a subquery."""
    values = ", ".join(
        "(" + ", ".join("null" if value is None else f"'{value}'" for value in row) + ")"
        for row in rows or [[None] * len(types)]
    )
    columns = ", ".join(f"{name}::{kind} as {name}" for name, kind in types.items())
    return f"(select {columns} from (values {values}) v({', '.join(types)}) where {bool(rows)})"
