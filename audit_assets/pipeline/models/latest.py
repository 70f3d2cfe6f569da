"""Applies `latest_by`: a key's last event wins, and among equal events the later batch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from audit_assets.engines.changes import Patch
from audit_assets.pipeline.models.columns import conform
from audit_assets.pipeline.models.evaluation import ARRIVAL, Evaluation
from audit_assets.sql.analysis import analyze
from audit_assets.sql.quoting import quote_all, same_key

*_FILE, _LINE = ARRIVAL


def _reads_the_same_twice(evaluation: Evaluation, rows: str, columns: Mapping[str, str]) -> bool:
    """Doubles added in another order differ in their last bits, and `first` picks any row."""
    run, model = evaluation.run, evaluation.model
    types = {name.lower(): kind for name, kind in columns.items()}
    analysis = analyze(f"select * from {rows}")
    return not (
        types.get(model.latest_by[0].lower()) in ("DOUBLE", "FLOAT")
        or analysis.combines_rows
        or analysis.table_functions
        or analysis.find_volatility()
        or any(run.state(key).materialized == "view" for key in model.inputs)
    )


def select_keys(rows: str, keys: str, key: Sequence[str], select: str = "*") -> str:
    """Select the rows that have one of these keys."""
    is_named = f"exists (select 1 from {keys} as tied where {same_key(key, 'tied', 'event')})"
    return f"(select {select} from {rows} as event where {is_named})"


def stage_last_file(
    evaluation: Evaluation, arrived: str, keys: str, columns: Mapping[str, str]
) -> str:
    """Stage each key's last events from the last file that has them, with the ARRIVAL columns."""
    engine, model = evaluation.run.engine, evaluation.model
    key, has = model.grain or model.unique_key, engine.describe(arrived)
    wanted = {**columns, **{name: has[name] for name in ARRIVAL}}
    events = conform(select_keys(arrived, keys, key), has, wanted)
    return engine.stage(engine.latest(events, tuple(wanted), key, (*model.latest_by, *_FILE)))


def stage_latest(
    evaluation: Evaluation, rows: str, columns: Mapping[str, str], *, becomes: str | None = None
) -> str:
    """Stage one row a key. Ties that nothing settles are left in, for the audit to refuse."""
    engine, model = evaluation.run.engine, evaluation.model
    names = tuple(columns)
    if not model.latest_by:
        return engine.stage(f"select * from {rows} as built", becomes=becomes)
    key = model.grain or model.unique_key
    # `contenders` may read the rows twice, and would lose a key whose value was not the same.
    pick = engine.contenders if _reads_the_same_twice(evaluation, rows, columns) else engine.latest
    staged = engine.stage(pick(rows, names, key, model.latest_by), becomes=becomes)

    def repeated_in(relation: str) -> str:
        return engine.stage(
            f"select {quote_all(key)} from {relation} as latest "
            f"group by {quote_all(key)} having count(*) > 1"
        )

    if engine.is_surely_unique(staged, key):
        return staged
    tied = repeated_in(staged)
    if not engine.count(tied):
        return staged
    rivals = select_keys(staged, tied, key, "distinct *")
    distinct = engine.stage(engine.latest(rivals, names, key, model.latest_by))
    settled = Patch(model.key, distinct, names, tied, key)
    contested = repeated_in(distinct)
    if (contests := engine.count(contested)) and (arrived := evaluation.all_rows_with_arrival()):
        # Stored rows do not remember their batch, so these few keys are worked out from Bronze.
        events = stage_last_file(evaluation, arrived, contested, columns)
        if engine.count(events) > contests:
            evaluation.ranking.doubted.append(contested)
        winners = engine.latest(events, (*names, *ARRIVAL), key, [_LINE])
        patch = Patch(model.key, engine.stage(winners), names, contested, key)
        settled = replace(settled, staged=patch.applied_to(distinct))
    return engine.amend(settled, staged, becomes=becomes)
