"""Makes a seed out of its file and its layers of config. Its rows are read when it is built."""

import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from audit_assets.errors import Origin
from audit_assets.project.assembly import (
    Assembler,
    compute_code_version,
    describe_column,
    to_fields,
)
from audit_assets.project.model.formats import Format
from audit_assets.project.model.tables import Column, DataType, Freshness, Seed
from audit_assets.project.parsing import config_keys, values
from audit_assets.project.parsing.config import Config, ConfigSchema, Layer
from audit_assets.project.parsing.documents import Node
from audit_assets.project.parsing.files import SEED_LAYER, File
from audit_assets.project.parsing.formats import read_delimiter
from audit_assets.project.parsing.properties import Properties
from audit_assets.project.parsing.values import Reader
from audit_assets.project.problems import MistakeError
from audit_assets.project.validation import consistency

MAX_SEED_BYTES = 5_000_000
_AS_FOR_MODELS = (
    *("description", "tags", "owners", "meta", "persist_docs", "release"),
    *("grain", "unique_key", "no_grain", "allow_empty", "restatement"),
)
_NULLS = ("NULL", "null", "\\N")
"""Fewer than a source's, since `N/A` may well be one of a reference table's codes."""
_FIRST_COLUMN = "its first column stands in, and must be unique and never empty"


def make_seed_schema(timezone: str, custom: Collection[str]) -> ConfigSchema:
    of_models = config_keys.model_keys(timezone)
    readers: dict[str, Reader[Any]] = {
        **{key: read for key, read in of_models.items() if key in _AS_FOR_MODELS},
        "column_types": _read_column_types,
        "delimiter": read_delimiter,
        "format": config_keys.source_keys(timezone)["format"],
        "quote_columns": values.flag,  # Names are always quoted, so either value is as good.
    }
    return ConfigSchema("seed", readers, custom)


def assemble_seed(
    assembler: Assembler, schema: ConfigSchema, file: File, own: Properties, lower: Sequence[Layer]
) -> Seed:
    layers = [*lower, *map(schema.read_layer, own.configs)]
    config, origin, content = Config(schema, layers), Origin(file.path), b""
    with assembler.problems.collecting(origin):
        content = _read_bytes(assembler.root / file.path)
    fields: dict[str, Any] = to_fields(Seed, config) | {
        "freshness": Freshness(reason="a seed is code, and does not age"),
        "format": _choose_format(config),
    }
    seed = Seed(
        layer=SEED_LAYER,
        name=file.name,
        origin=origin,
        path=assembler.root / file.path,
        code="",
        content=content,
        columns=_merge_types(own.columns, config, assembler),
        **fields,
    )
    rules = assembler.read_rules(seed, own, ())
    grain = seed.grain or seed.unique_key or consistency.infer_grain(rules)
    seed = replace(seed, rules=rules, grain=grain)
    if grain or seed.no_grain:
        assembler.check_grain(seed, config)
    else:
        seed = replace(seed, no_grain=_FIRST_COLUMN, is_keyed_by_first_column=True)
    typed = [describe_column(column) for column in seed.columns]
    written = [config.settings[k].value for k in ("format", "delimiter") if k in config.settings]
    parts = (hashlib.sha256(content).hexdigest(), [typed, written])
    named = {
        file.path: parts[0],
        "column types": typed,
        "config format": written,
        "timezone": assembler.info.timezone,
    }
    hashed = {name: hashlib.sha256(repr(p).encode()).hexdigest()[:8] for name, p in named.items()}
    seed = replace(seed, version_parts=parts, code_parts=hashed)
    return replace(seed, code_version=compute_code_version(seed, assembler.info.timezone))


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_SEED_BYTES + 1)
    except OSError as error:
        raise MistakeError(f"Cannot be read: {error.strerror}.") from None
    if len(content) > MAX_SEED_BYTES:
        raise MistakeError(
            f"A seed holds at most {MAX_SEED_BYTES // 10**6} MB, and this file is larger. "
            "Declare a source for it, and put it in the landing folder."
        )
    return content


def _choose_format(config: Config) -> Format:
    declared: Format = config.values.get("format", Format())
    return replace(
        declared,
        delimiter=declared.delimiter or config.values.get("delimiter"),
        null_values=_NULLS if declared.null_values is None else declared.null_values,
        limits=replace(declared.limits, max_unpacked_bytes=MAX_SEED_BYTES),
    )


def _read_column_types(node: Node) -> dict[str, DataType]:
    return {name: _read_type(entry) for name, entry in values.entries(node).items()}


def _read_type(node: Node) -> DataType:
    """Read a type, also as a warehouse spells it. A length or width is no limit here."""
    written = node.text.strip().lower()
    if re.fullmatch(r"(varchar|char|character|character varying) *(\( *\d+ *\))?", written):
        return DataType("text")
    if written in ("smallint", "tinyint", "int2", "int4", "int8", "int64"):
        return DataType("integer")
    return values.data_type(node)


def _merge_types(
    declared: Sequence[Column], config: Config, assembler: Assembler
) -> tuple[Column, ...]:
    """Give the declared columns, and those that only `column_types` names, each with its type."""
    columns = {column.name.lower(): column for column in declared}
    for name, data_type in config.values.get("column_types", {}).items():
        # Written for a folder, it names the columns of several seeds.
        named = Column(name, optional="column_types" in config.inherited)
        column = columns.get(name.lower(), named)
        if column.data_type is None:
            columns[name.lower()] = replace(column, data_type=data_type)
        elif column.data_type != data_type and "column_types" not in config.inherited:
            assembler.problems.add(
                config.settings["column_types"].origin or Origin(""),
                f"column_types makes {name} {data_type}, but its data_type is "
                f"{column.data_type}. Keep one.",
            )
    return tuple(columns.values())
