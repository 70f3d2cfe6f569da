"""Turn a count of offending rows into a verdict, a message and advice."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from audit_assets.checks.catalog import describe
from audit_assets.checks.offending_files import name_files
from audit_assets.checks.probes import Probe, Subject
from audit_assets.outcomes import RuleResult, Verdict
from audit_assets.project.model import rules
from audit_assets.project.model.tables import Model, Seed, Source, WatchedTable
from audit_assets.state.ledger import ProbeResult


def is_in_force(waiver: rules.Waiver | None, today: date) -> bool:
    return waiver is not None and today <= waiver.until


def waive(result: RuleResult, waiver: rules.Waiver | None, today: date) -> RuleResult:
    """Apply a waiver to a result, and make it visible whether or not it is needed."""
    if waiver is None or result.verdict is Verdict.ERRORED:
        return result
    if not is_in_force(waiver, today):
        if result.verdict is not Verdict.FAILED:
            return result
        ended = f"The waiver of {waiver.owner} ended on {waiver.until}."
        return replace(result, message=f"{result.message} {ended}")
    terms = f"Waived by {waiver.owner} until {waiver.until}: {waiver.reason}"
    verdict = Verdict.WAIVED if result.verdict is Verdict.FAILED else result.verdict
    return replace(result, verdict=verdict, message=f"{result.message} {terms}")


def check_without_queries(subject: Subject) -> list[RuleResult]:
    """Give the results of `non_empty`, and of `unique` on a table without a grain."""
    table = subject.table
    results = []
    if not table.grain:
        results.append(RuleResult("unique", "key_is_unique", Verdict.EXEMPT, str(table.no_grain)))
    verdict, message, advice = Verdict.PASSED, f"{_pluralize(subject.rows, 'row')}.", ""
    if not subject.is_connected:
        verdict, message = Verdict.EXEMPT, "Not connected: the optional source has no data yet."
    elif subject.rows == 0 and table.allow_empty:
        verdict, message = Verdict.EXEMPT, f"Empty, which is allowed: {table.allow_empty}"
    elif subject.rows == 0:
        verdict, message = Verdict.FAILED, "The table would be empty."
        advice = (
            f"See that {table.provider} has rows."
            if isinstance(table, WatchedTable) or (isinstance(table, Source) and table.feed)
            else f"Put a file with rows in landing/{table.name}/ in the data folder."
            if isinstance(table, Source)
            else f"Check the filters in {table.origin.file}, or set allow_empty: <reason>."
        )
    empty = RuleResult("non_empty", "non_empty", verdict, message, advice=advice)
    return [*results, replace(empty, observed=subject.rows)]


def decide_verdict(
    subject: Subject, probe: Probe, finding: ProbeResult, today: date, files: Sequence[str] = ()
) -> RuleResult:
    """`files` are those of the offending rows, which the advice names."""
    rule = probe.rule
    if finding.error:
        message = f"Could not run, so it has not passed: {finding.error}"
        advice = f"Fix the check or the table it reads ({rule.origin})."
        if isinstance(test := rule.test, rules.Relationship):
            advice += f" It compares {test.column} with the column {test.field} of {test.to}."
        return RuleResult(probe.check, rule.name, Verdict.ERRORED, message, advice=advice)
    verdict = Verdict.PASSED
    if rule.severity == "error" and rule.error_if.is_reached(finding.failures, finding.rows):
        verdict = Verdict.FAILED
    elif rule.warn_if.is_reached(finding.failures, finding.rows):
        verdict = Verdict.WARNED
    result = RuleResult(
        probe.check,
        rule.name,
        verdict,
        _write_message(rule, finding),
        finding.failures,
        "" if verdict is Verdict.PASSED else _advise(subject, probe, finding, files),
        finding.sample,
        finding.stored_in,
    )
    return waive(result, rule.waiver, today)


def _pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _write_message(rule: rules.Rule, finding: ProbeResult) -> str:
    if rule.where and not finding.rows:
        return f"No row was checked, as none matches its where: {rule.where}"
    if not finding.failures:
        return f"Holds: {describe(rule)}."
    match rule.test:
        case rules.Unique():
            found = _pluralize(finding.failures, "key" if finding.non_finite else "repeated key")
        case rules.Reconciles():
            found = _pluralize(finding.failures, "differing total")
        case rules.SqlCheck() | rules.FoundInBuild():
            found = _pluralize(finding.failures, "offending row")
        case _:
            rows = _pluralize(finding.rows, "new row" if finding.only_new else "row")
            found = f"{finding.failures:,} of {rows}"
    message = f"{found} against the rule: {describe(rule)}."
    if finding.non_finite:
        message += f" In {finding.non_finite:,}, a value is NaN or infinite, which fails any rule."
    return message


def _advise(subject: Subject, probe: Probe, finding: ProbeResult, files: Sequence[str]) -> str:
    table, test = subject.table, probe.rule.test
    if isinstance(table, WatchedTable) or (isinstance(table, Source) and not table.is_fed_by_files):
        advice = f"Mend those rows in {table.provider}, then run again."
    elif isinstance(table, Source):
        advice = f"Replace or remove {name_files(files)}, then run again."
        if not finding.only_new and (subject.is_unchanged or subject.new_rows is not None):
            advice += " Withdraw a file that is already loaded with `audit-assets retract`."
    elif isinstance(table, Seed) and probe.check == "unique":
        advice = f"Fix {table.origin.file}, or name the columns that identify a row with grain."
    elif finding.non_finite:
        advice = (
            f"Look in {table.origin.file} for a division by zero: write a / nullif(b, 0). If the "
            "value is meant, leave its rows out of a declared rule with where: isfinite(...)."
        )
    elif isinstance(test, rules.Unique) and isinstance(table, Model) and table.latest_by:
        advice = (
            "Different rows tie for a key's last event: add a column to latest_by to settle it."
        )
    elif isinstance(test, rules.Unique):
        advice = f"Look in {table.origin.file} for a join that fans out, or repeats in its input."
        if isinstance(table, Model) and table.materialized == "incremental":
            advice += " If later rows are updates, say which one wins with latest_by."
    elif isinstance(test, rules.Reconciles):
        advice = f"Look in {table.origin.file} for a filter or join that drops or repeats rows."
    elif isinstance(test, rules.Relationship):
        advice = f"Load the file that has the missing rows of {test.to}."
    else:
        advice = f"Fix {table.origin.file} or its input, or change the rule ({probe.rule.origin})."
    if getattr(test, "allow_null", True) is False and probe.check != "unique":
        shown = [row.get(name, "") for row in finding.sample for name in probe.shows]
        if None in shown:
            advice += " A null fails this rule, unless the rule says allow_null: true."
    return advice
