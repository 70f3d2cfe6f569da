"""The options that take a day or a time, and the present moment."""

from datetime import UTC, date, datetime
from functools import partial

import click

from audit_assets.sql.time_zones import load_zone


def _parse(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        given = datetime.fromisoformat(text)
    except ValueError:
        given = None
    if given is None or not 1970 < given.year < 9000:
        raise click.BadParameter(f'"{text}" is not a time. Write it as 2026-03-01T09:00:00-03:00.')
    return given


day_option = partial(click.option, type=click.DateTime(["%Y-%m-%d"]), metavar="DAY")
now_option = click.option(
    "--now",
    metavar="TIME",
    callback=_parse,
    help="Judge as at this ISO time; without an offset, in the project's time zone.",
)


def resolve_now(given: datetime | None, timezone: str) -> datetime:
    if given is None:
        return datetime.now(UTC)
    return (given if given.tzinfo else given.replace(tzinfo=load_zone(timezone))).astimezone(UTC)


def today_in(timezone: str) -> date:
    return datetime.now(load_zone(timezone)).date()
