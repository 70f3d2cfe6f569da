"""Translates a select in DuckDB's dialect to one that gives the same rows on a server."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from audit_assets.engines.translation.refusal import UntranslatableError, refusal
from audit_assets.engines.translation.schema_mirror import NULL, Lookup, SchemaMirror, Stored
from audit_assets.engines.translation.structure import standardize
from audit_assets.engines.translation.typed import Columns, Typer, fold_case, is_native
from audit_assets.engines.translation.writer import Dialect, Writer
from audit_assets.errors import QueryError
from audit_assets.sql.quoting import quote


@dataclass(frozen=True)
class Translated:
    sql: str
    """Its columns are to be taken by position."""
    columns: tuple[tuple[str, str], ...]
    """The name and the type, once stored, that DuckDB gives each."""


class Translator:
    def __init__(self, dialect: Dialect, lookup: Lookup) -> None:
        self.dialect, self._lookup = dialect, lookup
        self._mirror = SchemaMirror()

    def describe(self, select: str) -> list[tuple[str, str]]:
        described = self._bind(select)[2]
        return [(name, self.dialect.stored_as(kind)) for name, kind in described]

    def translate(self, select: str) -> Translated:
        """Translate it. Raises QueryError if DuckDB would, and UntranslatableError to refuse."""
        tree, tables, described = self._bind(select)
        with _refuse_on_error():
            tree = standardize(tree, tables)
            typed = Typer(self._mirror, tables, {}, {}).query(tree)
            for (name, ours), (_, theirs) in zip(described, typed, strict=True):
                if theirs not in (ours, NULL):  # sqlglot took it for something else
                    raise refusal(name, "Write the expression of this column another way.")
            sql = Writer(self.dialect, tables).default(tree)
        return Translated(sql, tuple((n, self.dialect.stored_as(kind)) for n, kind in described))

    def for_storing(self, select: str) -> Translated:
        """Translate it so that its columns have exactly the names and types of `columns`."""
        inner = self.translate(select)
        names = [name for name, _ in inner.columns]
        if len(set(map(fold_case, names))) < len(names):
            return self.for_storing(f"select * from ({select}\n) as renamed")
        self.require_storable(names)
        columns = ", ".join(
            f"cast(c{place} as {self.dialect.spelling(kind)}) as {quote(name)}"
            for place, (name, kind) in enumerate(inner.columns)
        )
        places = ", ".join(f"c{place}" for place in range(len(names)))
        return Translated(f"select {columns} from ({inner.sql}) as t ({places})", inner.columns)

    def check(self, select: str) -> None:
        """Raise if the select would be refused. With unknown tables, check only its functions."""
        try:
            self.translate(select)
        except UntranslatableError:
            raise
        except QueryError:
            for function in parse_select(select).find_all(exp.Func):
                makes_rows = isinstance(function, exp.Unnest | exp.GenerateSeries | exp.Array)
                if not (self.dialect.knows(function) or is_native(function.parent) or makes_rows):
                    raise refusal(function) from None

    def require_storable(self, columns: Iterable[str]) -> None:
        for name in columns:
            self.require_short(name)
            if name in self.dialect.system_columns:
                raise UntranslatableError(
                    f"This target keeps the column name {name} for itself. Choose another."
                )

    def require_short(self, name: str) -> None:
        if len(name.encode()) > (limit := self.dialect.longest_name):
            raise UntranslatableError(
                f"The name {name} has {len(name.encode())} bytes, and this target would cut it to "
                f"{limit}. Choose a shorter one."
            )

    def close(self) -> None:
        self._mirror.close()

    def _bind(self, select: str) -> tuple[exp.Expr, dict[tuple[str, str], Stored], Columns]:
        tree = parse_select(select)
        tables = {}
        for node in tree.find_all(exp.Table, exp.Dot):
            if is_native(node):
                self._mirror.allow_native(node.expression.name)
            elif isinstance(node, exp.Table) and node.db:
                place = fold_case(node.db), fold_case(node.name)
                stored = self._lookup(*place)
                self._mirror.mirror(*place, stored)
                if stored is not None:
                    tables[place] = stored
            elif isinstance(node.this, exp.Func) and not isinstance(node.this, exp.GenerateSeries):
                raise refusal(node.this, "A server cannot read this machine's files or catalog.")
        return tree, tables, self._mirror.describe(select)


def parse_select(select: str) -> exp.Expr:
    try:
        statements = [tree for tree in sqlglot.parse(select, read="duckdb") if tree is not None]
    except SqlglotError as error:
        where = error.errors[0] if isinstance(error, ParseError) and error.errors else {}
        near = f" near `{where['highlight']}`" if where.get("highlight") else ""
        raise UntranslatableError(f"The SQL cannot be read for this target{near}.") from None
    if len(statements) != 1 or not isinstance(statements[0], exp.Query | exp.Values):
        raise UntranslatableError("Only one select can be run on this target.")
    return statements[0]


@contextmanager
def _refuse_on_error() -> Iterator[None]:
    """Turn any error into a refusal: DuckDB has bound the query, so the translation failed."""
    try:
        yield
    except UntranslatableError:
        raise
    except (SqlglotError, QueryError, ValueError, RecursionError) as error:
        cause = str(error).splitlines()[0]
        raise UntranslatableError(
            f"The SQL cannot be translated for this target ({cause}). Write it another way."
        ) from error
