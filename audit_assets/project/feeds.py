"""Fits a source to its `from`, and checks that the two make sense together."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from audit_assets.project.model.feeds import FromDatabase, FromFiles, FromPython
from audit_assets.project.model.tables import Source
from audit_assets.project.parsing.config import Config
from audit_assets.project.problems import MistakeError, Problems, suggest
from audit_assets.project.templating.scripts import find_function, parse_python
from audit_assets.project.validation.consistency import origin_of
from audit_assets.redaction import redact


def apply_feed(source: Source, config: Config) -> Source:
    """Give the source what follows from its `from`, and hide any password in its settings."""
    feed = source.feed
    if isinstance(feed, FromDatabase | FromFiles):
        setting, kind = config.settings["from"], "files" if source.is_fed_by_files else "database"
        shown = replace(setting, value={**setting.value, kind: redact(feed.url, feed.url)})
        source = replace(source, settings={**source.settings, "from": shown})
    if not isinstance(feed, FromDatabase):
        return source
    # A database writes numbers with a point and has a null of its own, whatever files do.
    nulls = None if "format" in config.inherited else source.format.null_values
    return replace(
        source,
        extract="changes" if feed.cursor else "snapshot",
        grain=feed.key if feed.cursor else source.grain,
        format=replace(source.format, decimal=".", null_values=nulls or (), keeps_text=True),
        max_rejected=None,
    )


def check_feed(source: Source, config: Config, root: Path, problems: Problems) -> None:
    origin = origin_of(source, "from")
    if isinstance(source.feed, FromPython):
        with problems.collecting(origin):
            _check_script(root, source.feed.path)
    if isinstance(source.feed, FromDatabase):
        for message in _find_column_mistakes(source, source.feed):
            problems.add(origin, message)
        for key, message in _find_conflicts(source, config).items():
            problems.add(origin_of(source, key), message)


def _check_script(root: Path, path: str) -> None:
    try:
        text = (root / path).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError):
        raise MistakeError(f"{path} is not a UTF-8 file in the project's folder.") from None
    if find_function(parse_python(text, path), "extract") is None:
        raise MistakeError(f"{path} has no function extract(state).")


def _find_column_mistakes(source: Source, feed: FromDatabase) -> list[str]:
    types = {c.name: c.data_type.name for c in source.columns if c.data_type}
    named = dict.fromkeys(filter(None, (feed.cursor, *feed.key, *feed.reconcile)))
    if unknown := [name for name in named if name not in types]:
        return [
            f'Source {source.name} declares no column "{name}".{suggest(name, types)}'
            for name in unknown
        ]
    mistakes = [
        f"reconcile compares exact sums, and {name} is {types[name]}. Declare it a decimal."
        for name in feed.reconcile
        if types[name] not in ("integer", "decimal")
    ]
    if feed.key and not feed.cursor:
        mistakes.append(
            'key would do nothing: without a "cursor", each pull is a snapshot. To check that it '
            "is unique, give its column the tests unique and not_null."
        )
    if feed.cursor:
        kind = types[feed.cursor]
        if kind not in ("integer", "date", "timestamp"):
            mistakes.append(f"The cursor {feed.cursor} is {kind}. Name a time or an integer.")
        elif feed.lookback and isinstance(feed.lookback, timedelta) == (kind == "integer"):
            example = "1000" if kind == "integer" else "1h"
            mistakes.append(
                f"The cursor {feed.cursor} is {kind}, so write lookback like {example}."
            )
    return mistakes


def _find_conflicts(source: Source, config: Config) -> dict[str, str]:
    """Find, by key, what the source itself declares and a database source cannot do."""
    own = {key: value for key, value in config.values.items() if key not in config.inherited}
    conflicts = {}
    if own.get("extract", source.extract) != source.extract:
        conflicts["extract"] = (
            "A database source brings changes if it has a cursor, and else snapshots. Remove "
            "extract."
        )
    if "max_rejected" in own:
        conflicts["max_rejected"] = (
            "A database source must agree with its origin, so it sets no row aside. Remove "
            "max_rejected, and leave bad rows out with a query."
        )
    if "format" in own and own["format"].decimal == ",":
        conflicts["format"] = (
            "A database writes numbers with a point. Move format.decimal to the columns that it "
            "stores as text."
        )
    return conflicts
