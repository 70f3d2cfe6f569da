"""`audit-assets watchdog`: the monitor outside Dagster."""

import signal
import textwrap
import threading
from contextlib import suppress
from datetime import UTC, datetime

import click

from audit_assets.cli.clock import now_option, resolve_now
from audit_assets.cli.options import command
from audit_assets.errors import AuditAssetsError, DeclarationError, UsageError
from audit_assets.monitoring.alerts import RETRY_PAUSE, describe, notify
from audit_assets.monitoring.assets import has_only_assets, read_assets
from audit_assets.monitoring.deadlines import RUN_POLL_INTERVAL
from audit_assets.monitoring.declarations import Declarations
from audit_assets.monitoring.ping import ping
from audit_assets.monitoring.receivers import NO_RECEIVER, check_receivers, read_receivers
from audit_assets.monitoring.watchdog import Watchdog, WatchdogResult
from audit_assets.plain_text import join_lines
from audit_assets.project.model.calendars import local_time
from audit_assets.settings import Settings
from audit_assets.state.asset_store import AssetStore
from audit_assets.state.journal import Journal


@command("watchdog")
@click.option(
    "--once", is_flag=True, help="Look once, as from cron. Exits 1 if anything is overdue."
)
@now_option
@click.option("--expect-daemon", is_flag=True, help="Alert also if no daemon is ever seen.")
@click.option("--forget-daemon", is_flag=True, help="Expect no daemon until one is seen again.")
@click.option(
    "--forget-assets", is_flag=True, help="Forget your own Dagster assets until each is seen again."
)
def watchdog(
    settings: Settings,
    once: bool,
    now: datetime | None,
    expect_daemon: bool,
    forget_daemon: bool,
    forget_assets: bool,
) -> int:
    """Alert on late data, missed and hung runs, and a dead daemon."""
    if now and not once:
        raise UsageError("--now stops the clock, so it needs --once.")
    if forget_daemon:
        with Journal.open(settings.data) as journal:
            journal.forget_heartbeats()
    if forget_assets:
        with Journal.open(settings.data) as journal:
            AssetStore(journal).forget_declarations()
            notify(read_assets(journal), journal, datetime.now(UTC))
    if not read_receivers():
        click.echo(NO_RECEIVER, err=True)
    elif not once:  # Loading apprise would take the second that --once has.
        for problem in check_receivers():
            click.echo(problem, err=True)

    declarations = Declarations(settings)
    dog = Watchdog(declarations, settings.data, expect_daemon)
    if not once:
        return _loop(dog)
    project = declarations.current()
    if now:
        with suppress(AuditAssetsError), Journal.read(settings.data) as journal:
            assets = read_assets(journal)
            project = assets if has_only_assets(settings, journal, assets) else project
    return _check_once(dog, resolve_now(now, project.timezone if project else "UTC"), now is None)


def _check_once(dog: Watchdog, now: datetime, is_really_now: bool) -> int:
    result = dog.check(now, beat=is_really_now, verify_all=True)
    _ping(result)
    if isinstance(result.error, DeclarationError):
        raise result.error
    _show(result, now)
    return int(result.is_overdue or result.has_given_up)


def _loop(dog: Watchdog) -> int:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    shown, pinged_at = None, None
    while not stop.is_set():
        now = datetime.now(UTC)
        result = dog.check(now, pause=RETRY_PAUSE)
        state = (
            [(incident.key, incident.kind) for incident in result.incidents],
            result.undelivered,
        )
        if state != shown or pinged_at is None or now - pinged_at >= dog.interval:
            _ping(result)
            pinged_at = now
        if state != shown:
            _show(result, now)
            shown = state
        stop.wait((now + min(RUN_POLL_INTERVAL, dog.interval) - datetime.now(UTC)).total_seconds())
    return 0


def _ping(result: WatchdogResult) -> None:
    if problem := ping(result.is_well):
        click.echo(problem, err=True)


def _show(result: WatchdogResult, now: datetime) -> None:
    at = local_time(now, result.timezone)
    for incident in result.incidents:
        click.echo(join_lines(f"{at} {incident.kind}: {incident.title}"))
        click.echo(textwrap.indent(describe(incident, result.timezone, now), "  "))
    for error in result.undelivered:
        click.echo(f"{at} undelivered: {error}")
    if result.is_unused:
        click.echo(f"{at} No run has been recorded. If there were runs, check --data-dir.")
    if not result.is_overdue:
        click.echo(f"{at} Nothing is overdue.")
