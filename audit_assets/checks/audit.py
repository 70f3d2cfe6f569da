"""Auditing a table: run its probes, in as few scans as prove the answer, and keep what offends."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from audit_assets.checks import verdicts
from audit_assets.checks.advice import write_advice
from audit_assets.checks.by_key import audit_touched_keys
from audit_assets.checks.offending_files import find_offending_files
from audit_assets.checks.probes import (
    Probe,
    Subject,
    build_grain_probes,
    build_rule_probe,
    shares_no_key,
)
from audit_assets.engines.base import Engine
from audit_assets.engines.changes import Replace
from audit_assets.errors import QueryError
from audit_assets.outcomes import RuleResult, Verdict
from audit_assets.project.model.rules import FoundInBuild, Relationship, Unique
from audit_assets.project.model.tables import Source, Table
from audit_assets.sql.quoting import quote
from audit_assets.state.ledger import ProbeResult

SAMPLE_ROWS = 5
SAMPLE_COLUMNS = 8
STORED_ROWS = 100_000
_LONGEST_NAME = 63  # PostgreSQL's limit


@dataclass(frozen=True)
class Audit:
    results: tuple[RuleResult, ...]
    findings: Mapping[str, ProbeResult]
    """By rule. Given to the next audit, they let it skip what is already proven."""
    evidence: tuple[Replace, ...]
    """The offending rows, staged."""


def name_failures_table(table: str, rule: str) -> str:
    name = f"{table.replace('.', '__')}__{rule}".lower()
    if len(name.encode()) > _LONGEST_NAME:
        start = name.encode()[: _LONGEST_NAME - 9].decode(errors="ignore")
        name = f"{start}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return f"failures.{name}"


def audit(
    engine: Engine,
    subject: Subject,
    previous: Mapping[str, ProbeResult],
    *,
    today: date,
    store_warnings: bool = False,
) -> Audit:
    """Check the grain, emptiness and every declared rule. `previous` is the last audit's."""
    proven = {name: found.fingerprint for name, found in previous.items() if not found.failures}
    probes = build_grain_probes(subject) + [
        build_rule_probe(
            engine,
            subject,
            rule,
            verdicts.is_in_force(rule.waiver, today),
            proven.get(rule.name, ""),
        )
        for rule in subject.table.rules
    ]
    active = [probe for probe in probes if not probe.exempt]
    findings = {}
    for probe in active:
        if found := audit_touched_keys(engine, subject, probe, previous):
            findings[probe.rule.name] = found
    others = [probe for probe in active if probe.rule.name not in findings]
    findings |= _run_probes(engine, subject, others, previous, store_warnings)
    results = verdicts.check_without_queries(subject)
    evidence = []
    for probe in probes:
        name = probe.rule.name
        if probe.exempt:
            results.append(RuleResult(probe.check, name, Verdict.EXEMPT, probe.exempt))
            continue
        findings[name] = finding = _recount_delivery(engine, subject, probe, findings[name], today)
        result = verdicts.decide_verdict(subject, probe, finding, today)
        is_recounted = finding is not previous.get(name)
        if finding.failures and is_recounted and probe.rule.store_failures is not False:
            keep = result.blocks or store_warnings or bool(probe.rule.store_failures)
            findings[name], staged = _collect_offenders(engine, subject, probe, finding, keep)
            evidence += staged
        finding = findings[name]
        files = []
        if result.advice and not finding.error:
            files = find_offending_files(engine, subject, probe, finding, is_recounted=is_recounted)
        result = verdicts.decide_verdict(subject, probe, finding, today, files)
        if result.advice and probe.rule.advice and not finding.error:
            result = replace(result, advice=write_advice(engine, subject, probe, finding, files))
        results.append(result)
    return Audit(tuple(results), findings, tuple(evidence))


def _recount_delivery(
    engine: Engine, subject: Subject, probe: Probe, finding: ProbeResult, today: date
) -> ProbeResult:
    """Count a source's new delivery alone, if the source had to be audited whole and passed."""
    has_delivery = isinstance(subject.table, Source) and subject.new_rows is not None
    is_diluted = has_delivery and finding.failures and not finding.only_new
    if not is_diluted or subject.is_unchanged or not probe.can_check_new_rows_alone:
        return finding
    if verdicts.decide_verdict(subject, probe, finding, today).blocks:
        return finding
    (alone,) = _count(engine, subject, [probe], only_new=True)
    return alone if verdicts.decide_verdict(subject, probe, alone, today).blocks else finding


def _run_probes(
    engine: Engine,
    subject: Subject,
    probes: Sequence[Probe],
    previous: Mapping[str, ProbeResult],
    store_warnings: bool,
) -> dict[str, ProbeResult]:
    """Count each probe's offenders.

    Where the published rows are known to be clean, clean new rows prove the whole table clean.
    Any other answer is worked out on the whole table, so the verdict is always the full one.
    A source is the exception: each delivery is judged by itself, or a long history would dilute
    a bad file, and a tolerated row would be reported for ever.
    """
    is_source = isinstance(subject.table, Source)
    findings: dict[str, ProbeResult] = {}
    on_new, on_all = [], []
    for probe in probes:
        before = previous.get(probe.rule.name)
        if before is None or not probe.fingerprint or before.fingerprint != probe.fingerprint:
            on_all.append(probe)
        elif subject.is_unchanged:
            if store_warnings and before.failures and not before.stored_in:
                on_all.append(probe)
            else:
                findings[probe.rule.name] = before
        elif (
            subject.new_rows is not None
            and probe.can_check_new_rows_alone
            and (is_source or before.failures == 0)
        ):
            on_new.append(probe)
        else:
            on_all.append(probe)
    for probe, finding in zip(on_new, _count(engine, subject, on_new, only_new=True), strict=True):
        if is_source:
            findings[probe.rule.name] = finding
        elif finding.failures or finding.error:
            on_all.append(probe)
        else:
            findings[probe.rule.name] = replace(finding, rows=subject.rows, only_new=False)
    counted = _count(engine, subject, on_all, only_new=False)
    return findings | {probe.rule.name: found for probe, found in zip(on_all, counted, strict=True)}


def _count(
    engine: Engine, subject: Subject, probes: Sequence[Probe], *, only_new: bool
) -> list[ProbeResult]:
    """Count every condition in one scan. If that fails, try each alone to find which did."""
    if not probes:
        return []
    rows = (subject.new_rows if only_new else None) or subject.relation
    filters = {probe.where for probe in probes}
    filters |= {f"{probe.where} and {probe.condition}" for probe in probes if probe.condition}
    counts = {"true": subject.rows}
    if only_new or filters != {"true"}:
        scanned = sorted(filters)
        each = ", ".join(f"count(*) filter (where {condition})" for condition in scanned)
        try:
            totals = engine.rows(f"select {each} from {rows} as audited")[0]
        except QueryError as error:
            if len(probes) == 1:
                return [ProbeResult("", error=str(error))]
            return [_count(engine, subject, [probe], only_new=only_new)[0] for probe in probes]
        counts = dict(zip(scanned, map(int, totals), strict=True))
    findings = []
    for probe in probes:
        try:
            if probe.condition is not None:
                failures = counts[f"{probe.where} and {probe.condition}"]
            elif _is_surely_clean(engine, subject, probe, counts[probe.where], only_new):
                failures = 0
            else:
                failures = engine.count(f"({probe.offenders(subject, only_new=only_new)})")
            found = ProbeResult(probe.fingerprint, failures, counts[probe.where], only_new)
            if probe.rule.by_key:
                found = replace(found, outside_writes=subject.count_outside_writes(probe.rule))
            if failures and probe.non_finite:
                offenders = probe.offenders(subject, only_new=only_new)
                odd = f"(select 1 as one from ({offenders}) as audited where {probe.non_finite})"
                found = replace(found, non_finite=engine.count(odd))
            findings.append(found)
        except QueryError as error:
            findings.append(ProbeResult("", error=str(error)))
    return findings


def _is_surely_clean(
    engine: Engine, subject: Subject, probe: Probe, rows: int, only_new: bool
) -> bool:
    """Try to prove that a probe's query would find nothing among that many rows."""
    test = probe.rule.test
    if isinstance(test, FoundInBuild):
        return test.select is None
    if isinstance(test, Unique | Relationship) and probe.where == "true" and not rows:
        engine.describe(f"({probe.offenders(subject, only_new=only_new)})")  # It must still bind.
        return True
    if not isinstance(test, Unique) or probe.where != "true" or probe.non_finite:
        return False
    if only_new and subject.new_rows:
        is_apart = shares_no_key(subject, test.columns)
        return is_apart and engine.is_surely_unique(subject.new_rows, test.columns)
    return engine.is_surely_unique(subject.relation, test.columns)


def _collect_offenders(
    engine: Engine, subject: Subject, probe: Probe, finding: ProbeResult, keep: bool
) -> tuple[ProbeResult, list[Replace]]:
    """Add a sample of the offending rows to a finding, and stage them if they are to be kept."""
    rows = f"({probe.offenders(subject, only_new=finding.only_new)})"
    stored_in, staged = None, []
    if keep:
        stored_in = name_failures_table(subject.table.key, probe.rule.name)
        select = f"select * from {rows} as offenders limit {STORED_ROWS}"
        rows = engine.stage(select, becomes=stored_in)
        staged.append(Replace(stored_in, rows))
    shown = _choose_columns(subject.table, probe, list(engine.describe(rows)))
    as_text = ", ".join(f"cast({quote(name)} as varchar)" for name in shown)
    found = engine.rows(
        f"select {as_text} from {rows} as offenders "
        f"order by {', '.join(f'offenders.{quote(name)}' for name in shown[:2])} "
        f"limit {SAMPLE_ROWS}"
    )
    sample = tuple(
        {name: value and value[:200] for name, value in zip(shown, row, strict=True)}
        for row in found
    )
    return replace(finding, sample=sample, stored_in=stored_in), staged


def _choose_columns(table: Table, probe: Probe, columns: Sequence[str]) -> list[str]:
    """Choose what a sample shows: where the row is, which it is, and what is wrong with it."""
    place = table.grain
    if isinstance(table, Source) and "_line" in table.grain:
        place = ("_file", "_line", *table.identified_by[:3])
    known = {name.lower(): name for name in columns}
    wanted = (name.lower() for name in (*place, *(probe.shows or columns)))
    shown = list(dict.fromkeys(known[name] for name in wanted if name in known)) or list(columns)
    shown = shown[:SAMPLE_COLUMNS]
    return shown if probe.shows else sorted(shown, key=columns.index)
