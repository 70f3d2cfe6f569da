"""Gathers what the report shows, and writes it as one file that needs no other."""

from base64 import b64encode
from datetime import datetime
from hashlib import sha256
from pathlib import Path

from markupsafe import Markup

from audit_assets.demo.files import marker_path
from audit_assets.monitoring.trust import Trust, assess_trust
from audit_assets.plain_text import join_lines, printable
from audit_assets.project.model.tables import Project
from audit_assets.redaction import redact
from audit_assets.report import lineage
from audit_assets.report.audits import ATTEMPTS, read_audits
from audit_assets.report.files import replace_file, withdraw_file
from audit_assets.report.language import Language, load_language
from audit_assets.report.loads import plot_volumes, read_loads
from audit_assets.report.rendering import TEMPLATES, make_environment
from audit_assets.report.results import Figures, compute_figures
from audit_assets.report.validity import find_expiry, find_overdue
from audit_assets.settings import DataDir
from audit_assets.sql.time_zones import load_zone
from audit_assets.state.journal import Journal


def write_report(data: DataDir, project: Project, now: datetime, path: Path) -> Trust:
    language = load_language(project.language)
    # The figures come first, as damage that is found in reading them decides the verdict.
    figures = compute_figures(data, project, language, now)
    trust = assess_trust(project, data, now, figures.damage)
    page = _render(data, project, language, trust, figures)
    if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
        path.write_text(page, encoding="utf-8")
    else:
        replace_file(path, page)
    return trust


def refresh_report(data: DataDir, project: Project, now: datetime) -> str | None:
    """Write `report.html` in the data folder anew after a run, or return why that failed.

    It never raises, since the run's result does not depend on its report. It waits for no lock.
    """
    path = data.root / "report.html"
    try:
        if path.exists() and not path.is_file():  # Writing to a pipe would wait for its reader.
            return f"{path} was not written, because it is not a regular file."
        write_report(data, project.with_patience(0), now, path.resolve())
    except Exception as error:
        cause = join_lines(redact(str(error), project.target.url)).rstrip(".")
        left = "" if withdraw_file(path, project.language) else ", so it still shows an earlier run"
        return f"{path} could not be written ({cause or type(error).__name__}){left}."
    return None


def _render(
    data: DataDir, project: Project, language: Language, trust: Trust, figures: Figures
) -> str:
    with Journal.read(data) as journal:
        audited = read_audits(project, journal, language)
    release = figures.release
    loaded = read_loads(data, project, audited, trust.now)
    script = (TEMPLATES / "expiry.js").read_text(encoding="utf-8")
    page = make_environment(project, language).get_template("report.html")
    return printable(
        page.render(
            project=project,
            trust=trust,
            today=trust.now.astimezone(load_zone(project.timezone)).date(),
            overdue=find_overdue(trust),
            expiry=find_expiry(project, trust),
            has_run=release is not None or any(audit.attempts for audit in audited),
            is_release_good=bool(release and project.released)
            and all(trust.tables[model.key].trusted for model in project.released),
            is_synthetic=marker_path(data).exists(),
            release=release,
            previous=figures.previous,
            release_problem=figures.problem,
            is_damaged=figures.damage is not None,
            results=figures.results,
            audits=audited,
            attempts=ATTEMPTS,
            lineage=lineage.lay_out(project),
            node=(lineage.WIDTH, lineage.HEIGHT),
            loads=loaded,
            volumes=plot_volumes(loaded, audited, language),
            script=Markup(script),
            script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        )
    )
