"""What a retracted batch leaves in a model that keeps its own past, which no build can undo."""

from audit_assets.outcomes import RuleResult, Verdict
from audit_assets.pipeline.context import RunContext
from audit_assets.project.model.tables import Model, Source
from audit_assets.state.ledger import Batch

RETRACTED_ROWS = "retracted_rows"
_FILES_NAMED = 3


def find_retracted_inputs(run: RunContext, model: Model) -> list[Batch]:
    """The batches that it had read, and that were retracted since it was last published."""
    before = run.state(model.key)
    if not model.keeps_its_past or before.materialized != model.materialized:
        return []
    retracted = sorted(
        (batch.retracted.at, batch.id, batch)
        for key in run.project.ancestors(model.key)
        for batch in run.ledger.batches(key)
        if batch.retracted
    )
    inputs = set(model.inputs)
    for table in reversed(list(run.project.tables.values())):
        if table.key in inputs:
            inputs.update(table.inputs)

    def was_read(batch: Batch) -> bool:
        source = run.project.tables[batch.table]
        if isinstance(source, Source) and source.extract == "snapshot":
            return True  # An empty one, or a copy of an old one, changes the rows too.
        if model.materialized == "incremental" and model.partition_by:
            return bool(batch.rows)  # --from and --to read a batch and do not record it.
        return bool(batch.rows and before.data_at and batch.loaded_at <= before.data_at)

    news = (batch for *_, batch in retracted[before.retractions :])
    return [batch for batch in news if batch.table in inputs and was_read(batch)]


def check_retracted_rows(run: RunContext, model: Model) -> RuleResult | None:
    """It blocks until the table is built from nothing, or a person accepts it as it is."""
    batches = find_retracted_inputs(run, model)
    if not batches or _starts_clean(run, model):
        return None
    ids = {str(batch.id) for batch in batches}
    files = ", ".join(f"{batch.file} (batch {batch.id})" for batch in batches[:_FILES_NAMED])
    files += f" and {len(batches) - _FILES_NAMED} more" if batches[_FILES_NAMED:] else ""
    message = f"It keeps its own past, so it may still hold rows made of the retracted {files}."
    for entry in run.ledger.acceptances(model.key):
        if entry.held.rule == RETRACTED_ROWS and ids <= set(entry.held.subject.split()[1:]):
            message += f" Accepted by {entry.decision.by}: {entry.decision.reason}"
            return RuleResult("history", RETRACTED_ROWS, Verdict.PASSED, message)
    first = "take full_refresh: false off it, and " if model.full_refresh is False else ""
    advice = (
        f"To keep it as it is: audit-assets accept {model.key} --reason '...'. To lose its past "
        f"with those rows, {first}run: audit-assets run --full-refresh --select {model.key}"
    )
    subject = f"batches {' '.join(sorted(ids, key=int))}"
    return RuleResult(
        "history", RETRACTED_ROWS, Verdict.FAILED, message, len(batches), advice, subject=subject
    )


def _starts_clean(run: RunContext, model: Model) -> bool:
    """Whether this build ignores its table, and its inputs are rid of the retracted rows."""
    is_refreshed = run.invocation.full_refresh and model.full_refresh is None
    upstream = (run.project.tables[key] for key in run.project.ancestors(model.key))
    return (is_refreshed or run.engine.kind(model.key) is None) and all(
        run.state(table.key).retractions == run.retractions(table) for table in upstream
    )
