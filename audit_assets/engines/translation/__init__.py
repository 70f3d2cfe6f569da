"""DuckDB's dialect as a server's: each construct keeps its meaning, or is refused."""

from audit_assets.errors import DeclarationError
from audit_assets.project.tables import Project


def require_translatable(project: Project) -> None:
    """Refuse SQL that the target could not run as DuckDB would. Only servers pay for sqlglot."""
    if project.target.type != "duckdb":
        from audit_assets.engines.translation.validation import untranslatable

        if problems := untranslatable(project):
            raise DeclarationError(problems)
