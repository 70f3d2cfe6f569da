"""Writes the advice that a rule declares for itself, which may name the offending values."""

from collections.abc import Sequence

from audit_assets.checks.offending_files import name_files
from audit_assets.checks.probes import Probe, Subject
from audit_assets.engines.base import Engine
from audit_assets.project.templating.compiler import has_jinja
from audit_assets.sql.quoting import quote
from audit_assets.state.ledger import ProbeResult

_MOST_VALUES = 30
_LONGEST_VALUE = 200


def write_advice(
    engine: Engine, subject: Subject, probe: Probe, finding: ProbeResult, files: Sequence[str]
) -> str:
    """The files come first, since the declared advice may end in a line to paste."""
    advice = _render(engine, subject, probe, finding)
    return f"The rows are in {name_files(files)}. {advice}" if files else advice


def _render(engine: Engine, subject: Subject, probe: Probe, finding: ProbeResult) -> str:
    template, values = probe.rule.advice, []
    if not has_jinja(template):
        return template
    if len(probe.shows) == 1:
        rows = probe.offenders(subject, only_new=finding.only_new and bool(subject.new_rows))
        texts = f"select cast({quote(probe.shows[0])} as varchar) as found from ({rows}) as wrong"
        values = engine.rows(
            f"select found from ({texts}) as texts where length(found) <= {_LONGEST_VALUE} "
            f"group by found order by count(*) desc, found limit {_MOST_VALUES}"
        )
    return subject.render_advice(template, [value for (value,) in values])
