"""Reads the arguments of `audited_asset` and `watch_assets`, as a project's files are read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NoReturn

from audit_assets.errors import Origin
from audit_assets.project.assembly import Assembler, to_fields
from audit_assets.project.model.assets import LAYER
from audit_assets.project.model.tables import Calendar, Model, Target
from audit_assets.project.parsing import config_keys, values
from audit_assets.project.parsing.config import Config, ConfigSchema
from audit_assets.project.parsing.data_tests import BUILT_IN_CHECKS
from audit_assets.project.parsing.documents import Node
from audit_assets.project.parsing.properties import DeclaredTables
from audit_assets.project.problems import MistakeError, collect_problems
from audit_assets.project.templating.scope import ProjectInfo
from audit_assets.project.validation import consistency

_CONFIG_KEYS = ("unique_key", "no_grain", "allow_empty", "freshness", "history", "event_time")


@dataclass(frozen=True)
class WatchSettings:
    deadline: Calendar | None
    timezone: str
    run_deadline: timedelta


class _NoOtherTables(ProjectInfo):
    def table_key(self, *_: Any) -> NoReturn:
        raise MistakeError(
            "The tests of an audited asset see only its own frame. Join the other table's "
            "columns into it and test an expression, or write an @asset_check."
        )

    model_key = source_key = table_key


def read_watch_settings(arguments: Mapping[str, Any], origin: Origin) -> WatchSettings:
    with collect_problems(origin) as problems:
        given = Node.of(dict(arguments), "watch_assets", origin, problems).value
        zone = values.timezone(given["timezone"])
        deadline = config_keys.read_calendar(given["deadline"], zone)
        return WatchSettings(deadline, zone, values.duration(given["run_deadline"]))


def read_asset_rules(name: str, arguments: Mapping[str, Any], origin: Origin) -> tuple[Model, str]:
    """Give the asset as a model with its rules, and its time zone. None is an absent argument."""
    with collect_problems(origin) as problems:
        given = {key: value for key, value in arguments.items() if value is not None}
        zone = values.timezone(Node.of(given["timezone"], "timezone", origin, problems))
        entry: dict[str, Any] = {
            key: given[key] for key in ("columns", "data_tests") if key in given
        }
        entry |= {"name": name, "config": {k: given[k] for k in _CONFIG_KEYS if k in given}}
        declared = DeclaredTables()
        declared.read(Node.of({"models": [entry]}, name, origin, problems))
        (properties,) = declared.models
        schema = ConfigSchema("model", config_keys.model_keys(zone))
        config = Config(schema, map(schema.read_layer, properties.configs))
        model = Model(
            layer=LAYER,
            name=name,
            origin=origin,
            path=Path(origin.file),
            code="",
            language="python",
            columns=properties.columns,
            **to_fields(Model, config),
        )
        if "history" not in given:
            model = replace(model, history=replace(model.history, enabled=True))
        info = _NoOtherTables([model.key], zone, Target(), {}, {}, ())
        assembler = Assembler(Path(), info, schema, schema, {}, problems)
        rules = assembler.read_rules(model, properties, ())
        model = replace(
            model, rules=rules, grain=model.unique_key or consistency.infer_grain(rules)
        )
        assembler.check_freshness(model, config, properties.is_valid)
        if properties.is_valid and len(rules) == len(properties.tests):
            assembler.check_grain(model, config)
            consistency.check_skips(model, problems)
        consistency.check_rules(model, datetime.now(UTC).date(), BUILT_IN_CHECKS, problems)
    return model, zone
