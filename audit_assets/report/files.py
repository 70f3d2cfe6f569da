"""Replaces the report's file in one step, and withdraws one that could not be renewed."""

import shutil
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from audit_assets.project.model.tables import LanguageTag

# These are whole, since the templates or the catalogue may be the very thing that failed.
NOTICES: dict[LanguageTag, tuple[str, str]] = {
    "en": ("The last run could not write its report.", "For the state right now, run"),
    "pt-BR": (
        "A última execução não conseguiu gerar o relatório.",
        "Para ver a situação atual, execute",
    ),
}


def replace_file(path: Path, text: str) -> None:
    """Write the file so that a reader sees the old one or the new, under the same permissions."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid4().hex[:8]}")
    try:
        draft.touch()
        with suppress(OSError):
            shutil.copymode(path, draft)
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def withdraw_file(path: Path, language: LanguageTag) -> bool:
    """Put a notice in the file's place, or else remove it. Tell whether its old text is gone."""
    title, advice = NOTICES[language]
    notice = (
        f'<!doctype html><html lang="{language}"><meta charset="utf-8"><title>{title}</title>'
        f"<h1>{title}</h1><p>{advice} <code>audit-assets status</code>.</p></html>"
    )
    with suppress(OSError, RuntimeError):  # A loop of links is a RuntimeError.
        if not path.exists():
            return True
        replace_file(path.resolve(), notice)
        return True
    with suppress(OSError):  # This needs neither more space nor the right to change the folder.
        path.write_text(notice, encoding="utf-8")
        return True
    with suppress(OSError):
        path.unlink()
        return True
    return False
