"""Records which project a data folder belongs to, and refuses every other.

The ledger, the manifest and the journal each name the project, since any of them can be lost or
shared alone. Readers ask the last two, which need no lock on the warehouse.
"""

from contextlib import suppress

import sqlalchemy as sa

from audit_assets.errors import AuditAssetsError, UsageError
from audit_assets.project.model.tables import Project
from audit_assets.settings import PROJECT_FILE, DataDir
from audit_assets.state.journal import Journal
from audit_assets.state.manifest import current_release

# Apart from the tables of format 1, which neither has it nor minds it.
_METADATA = sa.MetaData()
_OWNER = sa.Table("journal_project", _METADATA, sa.Column("name", sa.Text, nullable=False))


def require_owner(project: Project, owner: str | None, what: str) -> None:
    if owner not in (None, project.name, project.renamed_from):
        raise UsageError(
            f'{what} belongs to the project "{owner}", and this project is "{project.name}". '
            "Give each project a data folder, a warehouse and a journal of its own. If it is the "
            f'same project under a new name, add renamed_from: "{owner}" to {PROJECT_FILE}.'
        )


def require_own_journal(project: Project, journal: Journal) -> None:
    """Refuse another project's journal or release. A project that built no row owns nothing."""
    owner, release = _read_owner(journal), None
    if owner not in (None, project.name) and any(
        state.good and state.good.rows for state in journal.snapshot().tables.values()
    ):
        require_owner(project, owner, f"The journal ({journal.connection.name})")
    # A project that releases nothing leaves its last manifest as it is, also when it is renamed.
    if project.released or owner != project.name:
        with suppress(AuditAssetsError):  # a manifest that cannot be read is reported elsewhere
            release = current_release(journal.data)
    if release:
        require_owner(project, release.project, f"The release in {journal.data.published}")


def require_own_folder(project: Project, data: DataDir) -> None:
    with Journal.read(data) as journal:
        require_own_journal(project, journal)


def record_owner(journal: Journal, name: str | None) -> None:
    """Name the journal's project. None frees the journal for any project."""
    if _read_owner(journal) == name:
        return
    with journal.transaction():
        if not journal.connection.has_table(_OWNER):
            journal.connection.create_tables(_METADATA)
        journal.connection.execute(_OWNER.delete())
        if name is not None:
            journal.connection.execute(_OWNER.insert().values(name=name))


def _read_owner(journal: Journal) -> str | None:
    with journal.transaction(write=False):
        has_table = journal.connection.has_table(_OWNER)
        rows = journal.connection.execute(_OWNER.select()) if has_table else []
    return rows[0].name if rows else None
