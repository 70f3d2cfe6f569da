"""The error and the warning that a reader gets for a table that cannot be trusted."""

from audit_assets.errors import BlockedError
from audit_assets.monitoring.trust import TableTrust
from audit_assets.plain_text import printable
from audit_assets.project.model.calendars import local_time


class UntrustedError(BlockedError):
    """A table was not read, because it is stale, blocked or built on one that is."""

    def __init__(self, message: str, table: str, trust: TableTrust) -> None:
        super().__init__(message)
        self.table, self.trust = table, trust

    def __reduce__(self) -> tuple[type["UntrustedError"], tuple[str, str, TableTrust]]:
        """It must survive the way back from a worker process."""
        return type(self), (str(self), self.table, self.trust)


class UntrustedWarning(UserWarning):
    """A table that cannot be trusted was read, because the reader allowed it."""


def describe_distrust(key: str, trust: TableTrust, timezone: str) -> str:
    since = f" since {local_time(trust.since, timezone)}" if trust.since else ""
    state = trust.state.replace("_", " ")
    reasons = "".join(f"\n  {line}" for reason in trust.reasons for line in reason.splitlines())
    return printable(f"{key} cannot be trusted: {state}{since}.{reasons}")


def refuse_damaged(key: str, trust: TableTrust, timezone: str) -> UntrustedError:
    way = "`audit-assets run` writes the release again, unless a rollback holds it."
    return UntrustedError(f"{describe_distrust(key, trust, timezone)}\n{way}", key, trust)


def make_refusal(key: str, trust: TableTrust, timezone: str, option: str | None) -> UntrustedError:
    """`option` is how this reader overrules the refusal, if it can."""
    if trust.built_at is None:
        way = "It has no version to read yet. `audit-assets run` builds it."
    elif option is None:
        way = "It can be read again once the cause is mended and a run has passed."
    else:
        way = (
            f"`audit-assets status` says what to do. To read its last good version, of "
            f"{local_time(trust.built_at, timezone)}, add {option}."
        )
    return UntrustedError(f"{describe_distrust(key, trust, timezone)}\n{way}", key, trust)
