"""Warns of rows that a merge left out only because of their place in a file.

These are rows of one file that tie for their key's last event, and differ. The warning stands for
as long as such a row is the published one, so a patch and a full build report the same rows.
"""

from collections.abc import Sequence
from dataclasses import replace

from audit_assets.checks.audit import STORED_ROWS
from audit_assets.checks.fingerprints import fingerprint
from audit_assets.engines.base import Engine
from audit_assets.pipeline.candidate import Candidate
from audit_assets.pipeline.models.evaluation import Evaluation
from audit_assets.pipeline.models.latest import select_keys, stage_last_file, stage_latest
from audit_assets.project.model.rules import FoundInBuild, Rule
from audit_assets.sql.quoting import quote, quote_all, relation

RULE = "latest_by_is_decisive"


def add_tie_rule(evaluation: Evaluation, candidate: Candidate) -> Candidate:
    """Give the candidate of a model with `latest_by` one more rule, which the gate audits."""
    model, state = evaluation.model, candidate.state
    if not model.latest_by or model.language != "sql" or not evaluation.followed_sources:
        return candidate
    key = model.grain or model.unique_key
    version = fingerprint(state.code_version, *state.consumed.values(), str(state.as_of))
    rule = Rule(
        RULE,
        FoundInBuild(_select_ties(evaluation, candidate, version), version),
        model.origin,
        description=(
            f"rows of one file with the same {', '.join((*key, *model.latest_by))} do not differ"
        ),
        severity="warn",
        store_failures=True,
        advice=(
            "Of each such group only the last line was kept. If the others count too, give "
            f"{model.key} a finer unique_key, or add them up. If the last line is the right one, "
            "select _batch_day, _file, _batch_id, _line and add them to latest_by. A later row for "
            "the key also ends this warning."
        ),
    )
    return replace(candidate, table=replace(model, rules=(*model.rules, rule)))


def _select_ties(evaluation: Evaluation, candidate: Candidate, version: str) -> str | None:
    """Select the tied rows among the keys that this build or an earlier one found in doubt."""
    run, model, ranking = evaluation.run, evaluation.model, evaluation.ranking
    before, engine = run.state(model.key), run.engine
    key, columns = model.grain or model.unique_key, candidate.state.columns
    earlier = []
    if not ranking.has_every_row:
        last = before.findings.get(RULE)
        stored = last.stored_in if last and last.stored_in and engine.kind(last.stored_in) else None
        is_same = (before.code_version, before.columns) == (model.code_version, columns)
        if not last or not is_same or last.failures > (STORED_ROWS if stored else 0):
            rows = evaluation.all_rows()
            stage_latest(evaluation, rows, engine.describe(rows))
        elif stored and candidate.is_unchanged and last.fingerprint == version:
            return f"select * from {relation(stored)} as stored"
        elif stored:
            earlier.append(relation(stored))
    doubted = [f"select {quote_all(key)} from {t} as t" for t in (*earlier, *ranking.doubted)]
    if not doubted or not (arrived := evaluation.all_rows_with_arrival()):
        return None
    rows = stage_last_file(evaluation, arrived, engine.stage(" union ".join(doubted)), columns)
    placing = {name.lower() for name in (*key, "_file", "_line")}
    return _select_differing(engine, rows, key, [c for c in columns if c.lower() not in placing])


def _select_differing(
    engine: Engine, rows: str, key: Sequence[str], values: Sequence[str]
) -> str | None:
    """Select the keys' rows that differ. A message shows few columns, so those that do go first."""
    keys = quote_all(key)
    versions = f"(select distinct {quote_all([*key, *values])} from {rows} as lines) as versions"
    differing = engine.stage(f"select {keys} from {versions} group by {keys} having count(*) > 1")
    if not engine.count(differing):
        return None
    counts = ", ".join(
        f"count(distinct {name}) + max(case when {name} is null then 1 else 0 end) as _n{number}"
        for number, name in enumerate(map(quote, values))
    )
    per_key = f"(select {counts} from {rows} as lines group by {keys}) as counts"
    greatest = ", ".join(f"max(_n{number})" for number in range(len(values)))
    most = dict(zip(values, engine.rows(f"select {greatest} from {per_key}")[0], strict=True))
    shown = quote_all([*key, *sorted(values, key=lambda name: most[name] == 1)])
    tied = select_keys(rows, differing, key)
    return f"select _arrival_file as _file, _arrival_line as _line, {shown} from {tied} as tied"
