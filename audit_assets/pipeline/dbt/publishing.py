"""Takes every table of one dbt build through the gate, and publishes all of them or none.

dbt's database can only go on as a whole. So each table is audited against a ledger whose commits
wait, and one transaction then makes them all, together with the version of the kept copy.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace

from audit_assets.errors import BrokeError
from audit_assets.outcomes import Outcome, RuleResult, Status, Verdict
from audit_assets.pipeline.context import RunContext
from audit_assets.pipeline.dbt.build import Build, build_in_private
from audit_assets.pipeline.dbt.candidate import build_dbt_candidate
from audit_assets.pipeline.dbt.copies import keep_copy, prune_copies
from audit_assets.pipeline.dbt.results import report_tests
from audit_assets.pipeline.gate import find_upstream_failure, make_outcome, pass_gate, reject
from audit_assets.pipeline.watched import find_unaudited_write
from audit_assets.project.model.dbt import DbtModel, list_dbt_inputs, list_dbt_models
from audit_assets.state.pending import PendingLedger

_BUILDS = "dbt_builds_it"


@dataclass(frozen=True)
class _PendingRun(RunContext):
    """A run in which the tables that have passed stand for their candidates."""

    passed: Mapping[str, str] = field(default_factory=dict)

    def relation(self, key: str) -> str:
        return self.passed.get(key) or super().relation(key)


def build_dbt_tables(run: RunContext) -> dict[str, Outcome]:
    dbt, models = run.project.dbt, list_dbt_models(run.project)
    assert dbt is not None
    inputs = list_dbt_inputs(run.project)
    if obstacle := find_upstream_failure(run, inputs) or find_unaudited_write(run, inputs):
        return {m.key: make_outcome(run, m.key, Status.HELD, obstacle) for m in models}
    with build_in_private(run, dbt) as build:
        built = (m for m in models if m.node.id in build.results)
        run.compiled.update({m.key: build.results[m.node.id].compiled for m in built})
        if build.is_success:
            outcomes = _audit_and_publish(run, build, models)
        else:
            outcomes = _reject_failures(run, build, models)
    if not (failed := [key for key, outcome in outcomes.items() if not outcome.status.is_good]):
        return outcomes
    why = f"Not published, because dbt's tables go out together and {failed[0]} was rejected."
    return {
        m.key: outcomes[m.key] if m.key in failed else make_outcome(run, m.key, Status.HELD, why)
        for m in models
    }


def _audit_and_publish(run: RunContext, build: Build, models: list[DbtModel]) -> dict[str, Outcome]:
    ledger, passed, outcomes = PendingLedger(run.ledger), dict[str, str](), dict[str, Outcome]()
    shared = {entry.name: getattr(run, entry.name) for entry in fields(RunContext)}
    pending = replace(_PendingRun(**shared, passed=passed), ledger=ledger)
    for model in models:
        if any(key not in passed for key in model.upstream if _is_dbt(run, key)):
            continue
        candidate = build_dbt_candidate(pending, build, model)
        outcomes[model.key] = outcome = pass_gate(pending, candidate)
        if outcome.status.is_good:
            passed[model.key] = candidate.relation
        else:  # Only the rejection is stored, with its offending rows.
            run.ledger.commit(*ledger.commits.pop())
    if len(passed) < len(models):
        return outcomes
    run.invocation.stop_if_ended()
    build.attached.close()
    kept = [] if run.is_plan else [keep_copy(run, build.folder)]
    run.ledger.commit(
        [change for changes, _ in ledger.commits for change in changes],
        [*(record for _, records in ledger.commits for record in records), *kept],
    )
    for record in kept:
        prune_copies(run, record)
    return outcomes


def _is_dbt(run: RunContext, key: str) -> bool:
    return isinstance(run.project.tables[key], DbtModel)


def _reject_failures(run: RunContext, build: Build, models: list[DbtModel]) -> dict[str, Outcome]:
    """Reject the tables on which dbt failed. If there is none, as when a hook failed, raise."""
    errors = build.errors
    of_hooks = " ".join(text for name, text in errors.items() if name.startswith("operation."))
    errors |= dict.fromkeys(build.list_unstored(), of_hooks or build.finished.output)
    outcomes = {}
    for model in models:
        results = list(report_tests(build, model))
        if error := errors.get(model.node.id):
            broke = RuleResult("contract", _BUILDS, Verdict.ERRORED, error)
            results.insert(0, replace(broke, advice=f"Fix {model.origin.file} or its input."))
        if any(result.blocks for result in results):
            outcomes[model.key] = reject(run, model.key, results)
    if not outcomes:
        raise BrokeError(
            f"`dbt build` failed: {' '.join(errors.values()) or build.finished.output}"
        )
    return outcomes
