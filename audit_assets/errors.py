"""The errors a user can meet. Each knows its exit code and whether a retry can help."""

from collections.abc import Sequence
from dataclasses import dataclass


class AuditAssetsError(Exception):
    """An error whose message is complete: it is shown without a traceback."""

    exit_code = 3
    retryable = False


class BlockedError(AuditAssetsError):
    """Going on would have published, or read, something that cannot be believed."""

    exit_code = 1


class FileRefusedError(BlockedError):
    """A landing file cannot be read exactly."""


class UsageError(AuditAssetsError):
    """The command makes no sense as given. Nothing was written."""

    exit_code = 2


class BrokeError(AuditAssetsError):
    """The machinery failed: SQL, disk, lock or server."""

    retryable = True


class WarehouseHeldError(BrokeError):
    """Another program has the warehouse's file open."""


class QueryError(BrokeError):
    """The engine is well, and rejected one statement."""


@dataclass(frozen=True)
class Origin:
    """Where something was declared. `file` is relative to the project's folder."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file} line {self.line}"


@dataclass(frozen=True)
class Problem:
    """One mistake in the declarations, with its likely fix."""

    origin: Origin
    message: str

    def __str__(self) -> str:
        return f"{self.origin}: {self.message}"


class DeclarationError(UsageError):
    """Every mistake found in a project's declarations."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))
