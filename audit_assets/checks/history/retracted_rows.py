"""The rule on a model that keeps its own past, and so may keep rows of a retracted batch."""

from dataclasses import replace

from audit_assets.checks.history.inputs import HistoryInput
from audit_assets.checks.history.results import make_result
from audit_assets.outcomes import RuleKind, RuleResult, RuleScope, Verdict
from audit_assets.project.model.tables import Model, Project, Source
from audit_assets.state.ledger import Batch, Ledger

_FILES_NAMED = 3


def find_retracted_inputs(project: Project, ledger: Ledger, model: Model) -> list[Batch]:
    """List the batches that it had read, and that were retracted since it was last published."""
    before = ledger.state(model.key)
    if not model.keeps_its_past or before.materialized != model.materialized:
        return []
    retracted = sorted(
        (batch.retracted.at, batch.id, batch)
        for key in project.ancestors(model.key)
        for batch in ledger.batches(key)
        if batch.retracted
    )
    inputs = set(model.inputs)
    for table in reversed(list(project.tables.values())):
        if table.key in inputs:
            inputs.update(table.inputs)

    def was_read(batch: Batch) -> bool:
        source = project.tables[batch.table]
        if isinstance(source, Source) and source.extract == "snapshot":
            return True  # An empty one, or a copy of an old one, changes the rows too.
        if model.materialized == "incremental" and model.partition_by:
            return bool(batch.rows)  # --from and --to read a batch and do not record it.
        if batch.misdated:
            return bool(batch.rows)  # Its time of loading does not say who read it.
        return bool(batch.rows and before.data_at and batch.loaded_at <= before.data_at)

    news = (batch for *_, batch in retracted[before.retractions :])
    return [batch for batch in news if batch.table in inputs and was_read(batch)]


def check_retracted_rows(new: HistoryInput, model: Model) -> RuleResult | None:
    """Fail until the table is built from nothing, or a person accepts it as it is."""
    batches = find_retracted_inputs(new.project, new.ledger, model)
    if not batches or _starts_clean(new, model):
        return None
    scope = RuleScope(RuleKind.RETRACTED_ROWS, batch_ids=tuple(sorted(b.id for b in batches)))
    files = ", ".join(f"{batch.file} (batch {batch.id})" for batch in batches[:_FILES_NAMED])
    files += f" and {len(batches) - _FILES_NAMED} more" if batches[_FILES_NAMED:] else ""
    message = f"It keeps its own past, so it may still hold rows made of the retracted {files}."
    for entry in new.ledger.acceptances(model.key):
        if set(scope.batch_ids) <= set(entry.held.scope.batch_ids):
            message += f" Accepted by {entry.decision.by}: {entry.decision.reason}"
            return make_result(scope.kind, Verdict.PASSED, message)
    first = "take full_refresh: false off it, and " if model.full_refresh is False else ""
    advice = (
        f"To keep it as it is: audit-assets accept {model.key} --reason '...'. To lose its past "
        f"with those rows, {first}run: audit-assets run --full-refresh --select {model.key}"
    )
    failed = make_result(scope, Verdict.FAILED, message)
    return replace(failed, failures=len(batches), advice=advice)


def _starts_clean(new: HistoryInput, model: Model) -> bool:
    """Whether this build ignores its table, and its inputs are rid of the retracted rows."""
    is_refreshed = new.is_full_refresh and model.full_refresh is None
    return (is_refreshed or new.engine.kind(model.key) is None) and all(
        new.ledger.state(key).retractions == new.ledger.count_retracted(new.project.ancestors(key))
        for key in new.project.ancestors(model.key)
    )
