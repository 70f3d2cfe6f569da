"""Gathers what the report shows, and writes it as one file that needs no other."""

import re
from base64 import b64encode
from dataclasses import replace
from datetime import datetime, timedelta
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from audit_assets.demo.files import marker_path
from audit_assets.monitoring.incidents import join_names
from audit_assets.monitoring.trust import Trust, assess_trust
from audit_assets.plain_text import join_lines, printable
from audit_assets.project.model.calendars import local_time, span
from audit_assets.project.model.tables import Project
from audit_assets.redaction import redact
from audit_assets.release.kpis import format_kpi
from audit_assets.report import lineage
from audit_assets.report.audits import ATTEMPTS, read_audits
from audit_assets.report.files import replace_file, withdraw_file
from audit_assets.report.loads import plot_volumes, read_loads
from audit_assets.report.results import Figures, compute_figures
from audit_assets.report.validity import find_expiry, find_overdue
from audit_assets.settings import DataDir
from audit_assets.sql.time_zones import load_zone
from audit_assets.state.journal import Journal

_MINUTE = timedelta(minutes=1)
_TEMPLATES = Path(__file__).with_name("templates")
_WITHDRAWN = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><title>No report</title>'
    "<h1>The last run could not write its report.</h1>"
    "<p>For the state right now, run <code>audit-assets status</code>.</p></html>"
)


def write_report(data: DataDir, project: Project, now: datetime, path: Path) -> Trust:
    # The figures come first, as damage that is found in reading them decides the verdict.
    figures = compute_figures(data, project)
    trust = assess_trust(project, data, now, figures.damage)
    page = _render(data, project, trust, figures)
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
        no_wait = replace(project, target=replace(project.target, lock_timeout=timedelta(0)))
        write_report(data, no_wait, now, path.resolve())
    except Exception as error:
        cause = join_lines(redact(str(error), project.target.url)).rstrip(".")
        left = "" if withdraw_file(path, _WITHDRAWN) else ", so it still shows an earlier run"
        return f"{path} could not be written ({cause or type(error).__name__}){left}."
    return None


def _render(data: DataDir, project: Project, trust: Trust, figures: Figures) -> str:
    with Journal.read(data) as journal:
        audited = read_audits(project, journal)
    release = figures.release
    loaded = read_loads(data, project)
    script = (_TEMPLATES / "expiry.js").read_text(encoding="utf-8")
    page = _make_environment(project).get_template("report.html")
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
            volumes=plot_volumes(loaded, audited),
            script=Markup(script),
            script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        )
    )


def _make_environment(project: Project) -> Environment:
    def prose(message: str) -> Markup:
        """A message as text, with its `commands` set as code."""
        text = str(escape(redact(message, project.target.url)))
        return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", text))

    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "prose": prose,
        "names": lambda names: join_names(list(names), 3),
        "at": lambda moment: local_time(moment, project.timezone),
        "span": lambda age: span(age - age % _MINUTE) if age >= _MINUTE else "<1m",
        "values_first": lambda names: sorted(names, key=lambda name: name.startswith("_")),
        "breakable": lambda name: Markup("_<wbr>").join(name.split("_")),
        "grouped": "{:,}".format,
        "words": lambda name: str(name).replace("_", " "),
        "figure": lambda value, kpi: format_kpi(kpi, value),
    }
    return environment
