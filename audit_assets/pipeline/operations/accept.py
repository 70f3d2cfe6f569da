"""Accepts what a check held on a table of the project, or on a user's own asset."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from audit_assets.errors import UsageError
from audit_assets.monitoring.assets import AssetProject
from audit_assets.monitoring.trust import list_monitored
from audit_assets.outcomes import RuleKind
from audit_assets.pipeline import recovery
from audit_assets.pipeline.frames.ledger import open_asset_run
from audit_assets.pipeline.operations.tables import find_tables
from audit_assets.pipeline.runner import open_run
from audit_assets.plain_text import join_lines, printable
from audit_assets.project.model.assets import is_asset_key
from audit_assets.project.model.tables import Project
from audit_assets.settings import Settings
from audit_assets.state.ledger import HistoryFailure

_MOST_SHOWN = 5


@dataclass(frozen=True)
class Accepted:
    lines: tuple[str, ...]
    """What was accepted."""
    obstacles: tuple[str, ...]
    """A line for each thing that still blocks the table."""
    was_blocked: bool
    project: Project

    @property
    def is_asset(self) -> bool:
        """It is a user's own asset, which no run of ours builds."""
        return isinstance(self.project, AssetProject)


def accept_table(
    settings: Settings, table: str, reason: str, day: date | None, new_normal: bool
) -> Accepted:
    project, keys = find_project(settings, table)
    is_asset = isinstance(project, AssetProject)
    if not is_asset:
        recovery.require_warehouse(project, settings.data)
    with (open_asset_run if is_asset else open_run)(project, settings.data) as run:
        warned = (key for key in keys if run.state(key).history_warnings)
        key = next((key for key in keys if key in run.ledger.rejections), next(warned, keys[0]))
        accepted = recovery.accept(run, key, reason, day=day, new_normal=new_normal)
        rejection = run.ledger.rejections.get(key)
        covered = [*accepted, *(entry.held for entry in run.ledger.acceptances(key))]
    rest = []
    if rejection:
        rest = [f"{held.rule}: {held.message}" for held in rejection.held if held not in covered]
        # The message is that of the first failure, and those that can be accepted come last.
        if rejection.first_failure not in [held.scope for held in rejection.held]:
            rest.insert(0, rejection.message)
    return Accepted(
        tuple(_describe(key, accepted, new_normal)),
        tuple(printable(f"Still blocked by {problem}") for problem in rest),
        rejection is not None,
        project,
    )


def _describe(key: str, accepted: Sequence[HistoryFailure], new_normal: bool) -> Iterator[str]:
    by_rule: dict[str, list[str]] = defaultdict(list)
    for held in accepted:
        by_rule[held.rule].append(held.message)
    for rule, messages in by_rule.items():
        for message in messages[:_MOST_SHOWN]:
            yield join_lines(f"Accepted on {key}, {rule}: {message}")
        if more := len(messages[_MOST_SHOWN:]):
            yield join_lines(f"Accepted on {key}, {rule}: {more:,} more days.")
    if any(held.scope.kind is RuleKind.RESTATEMENT for held in accepted):
        yield "This covers what the same change does to other tables, and no later change."
    if new_normal:
        yield (
            f"The baseline of {key} starts again. While its checks on history are learning, one "
            "to two weeks for a daily feed, they block nothing but a time in the future."
        )


def find_project(settings: Settings, table: str) -> tuple[Project, list[str]]:
    """Find the table in the project, or else among the user's own Dagster assets."""
    refusals = []
    for project in list_monitored(settings):
        try:
            return project, find_tables(project, table)
        except UsageError as refusal:
            refusals.append(refusal)
    raise refusals[-1 if is_asset_key(table) else 0]
