"""Names the files from which a source's offending rows came, so that advice can point at them."""

from collections.abc import Iterable

from audit_assets.checks.probes import Probe, Subject
from audit_assets.engines.base import Engine
from audit_assets.plain_text import join_lines
from audit_assets.project.model.rules import Unique
from audit_assets.project.model.tables import Source
from audit_assets.sql.quoting import same_key
from audit_assets.state.ledger import ProbeResult

_MOST_FILES = 3


def name_files(files: Iterable[str], otherwise: str = "the file") -> str:
    """Give `a.csv`, `a.csv and b.csv`, or the first few names and how many more there are."""
    names = [join_lines(name) for name in dict.fromkeys(files) if name]
    if more := len(names[_MOST_FILES:]):
        names[_MOST_FILES:] = [f"{more:,} more file{'s' * (more > 1)}"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])) or otherwise


def find_offending_files(
    engine: Engine, subject: Subject, probe: Probe, finding: ProbeResult, *, is_recounted: bool
) -> list[str]:
    """List the files of a source's offending rows. A finding that was kept is not scanned for."""
    if not (isinstance(subject.table, Source) and subject.table.is_fed_by_files):
        return []
    if "_file" not in subject.columns:  # An audited asset's frame is a source without files.
        return []
    sampled = [name for row in finding.sample if (name := row.get("_file"))]
    if len(sampled) == finding.failures or not is_recounted:
        return sampled
    rows = f"({probe.offenders(subject, only_new=finding.only_new)})"
    if isinstance(test := probe.rule.test, Unique):
        # The file to mend is the one that repeats a key, and not the one that first had it.
        among = (finding.only_new and subject.new_rows) or subject.relation
        matches = same_key(test.columns, "repeated", "audited")
        rows = (
            f"(select _file from {among} as audited where {probe.where} "
            f"and exists (select 1 from {rows} as repeated where {matches}))"
        )
    elif "_file" not in engine.describe(rows):
        return []
    found = engine.rows(f"select distinct cast(_file as varchar) from {rows} as offenders")
    return sorted(name for (name,) in found if name)
