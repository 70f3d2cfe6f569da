"""Gives a failed check a link to the job that can deal with it, and that job's config."""

from collections.abc import Sequence
from urllib.parse import quote

import dagster as dg
import yaml

from audit_assets.checks.catalog import UNIT_TESTS
from audit_assets.defs.names import Names
from audit_assets.monitoring.links import read_address
from audit_assets.outcomes import RESTATEMENT, Outcome, RuleResult, Verdict
from audit_assets.project.model.tables import Project, Source

_REAL = "if_it_is_real"


def find_remedy(
    project: Project, names: Names, outcome: Outcome, results: Sequence[RuleResult]
) -> dict[str, object]:
    """`results` are those of one check. A file that was refused needs no job: it is not loaded."""
    failed = [r for r in results if r.verdict is Verdict.FAILED and r.blocks]
    if not failed:
        warned = [r for r in results if r.verdict is Verdict.WARNED and outcome.status.is_good]
        if project.released and any(result.check == RESTATEMENT for result in warned):
            return _offer(names, "rollback", "if_it_is_wrong")
        can_accept = any(r.check == "history" and r.scope.kind.can_be_accepted for r in warned)
        return _offer(names, "accept", _REAL, table=outcome.table) if can_accept else {}
    remedy: dict[str, object] = {}
    if all(result.scope.kind.can_be_accepted for result in failed):
        remedy |= _offer(names, "accept", _REAL, table=outcome.table)
    upstream = (project.tables[key] for key in project.ancestors(outcome.table))
    is_about_data = failed[0].check not in (RESTATEMENT, UNIT_TESTS)
    if is_about_data and any(isinstance(table, Source) for table in upstream):
        files = dict.fromkeys(row.get("_file") for result in failed for row in result.sample)
        remedy |= _offer(names, "retract", "if_a_file_is_wrong", batches=[*filter(None, files)])
    return remedy


def _offer(names: Names, job: str, when: str, **arguments: object) -> dict[str, object]:
    """The reason is left empty, so that the job cannot be launched without a person's words."""
    config = yaml.safe_dump({**arguments, "reason": ""}, sort_keys=False, allow_unicode=True)
    if arguments.get("batches") == []:
        config = f"# Name the wrong files. Each source's asset lists its last ones.\n{config}"
    # Dagster finds the job's code location, which a run from the command line does not know.
    path = f"/guess/{names.qualify(job)}/playground/setup?config={quote(config)}"
    return {
        when: dg.MetadataValue.url(read_address() + path),
        f"config_of_{job}": dg.MetadataValue.json({**arguments, "reason": ""}),
    }
