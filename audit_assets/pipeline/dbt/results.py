"""Turns what dbt says of its tests into the results of checks."""

import re
from collections.abc import Mapping

from audit_assets.outcomes import RuleResult, Verdict
from audit_assets.pipeline.dbt.build import Build
from audit_assets.project.model.dbt import DbtModel
from audit_assets.project.model.dbt_project import DbtTest
from audit_assets.sql.quoting import quote

_VERDICTS = {
    "pass": Verdict.PASSED,
    "warn": Verdict.WARNED,
    "fail": Verdict.FAILED,
    "error": Verdict.ERRORED,
}
_COLORS = re.compile(r"\x1b\[[0-9;]*m")
_COLUMNS_SHOWN = 8


def report_tests(build: Build, model: DbtModel) -> tuple[RuleResult, ...]:
    """In a build that failed, leave out the tests that dbt skipped because of that failure."""
    reported = []
    for check, test in model.tests.items():
        result = build.results.get(test.id)
        if result and result.status in _VERDICTS:
            reported.append(_report_test(build, check, test))
        elif build.is_success:
            message = "dbt did not run this test, so it has not passed."
            advice = "See whether `dbt build` alone runs it."
            reported.append(RuleResult(check, check, Verdict.ERRORED, message, advice=advice))
    return tuple(reported)


def _report_test(build: Build, check: str, test: DbtTest) -> RuleResult:
    result = build.results[test.id]
    verdict, said = _VERDICTS[result.status], _COLORS.sub("", result.message).strip()
    if verdict is Verdict.PASSED:
        return RuleResult(check, check, verdict, "dbt's test passes.", result.failures)
    if verdict is Verdict.ERRORED:
        message = f"dbt's test could not run, so it has not passed: {said}"
        return RuleResult(check, check, verdict, message, advice=f"Fix the test ({test.file}).")
    return RuleResult(
        check,
        check,
        verdict,
        f"dbt's {'unit ' * (test.kind == 'unit')}test says: {said.rstrip('.')}.",
        result.failures,
        f"Fix the model or its input, or change the test ({test.file}).",
        _sample_offenders(build, test),
    )


def _sample_offenders(build: Build, test: DbtTest) -> tuple[Mapping[str, str | None], ...]:
    if (stored := build.find_stored(test.id)) is None:
        return ()
    names = list(build.run.engine.describe(stored))[:_COLUMNS_SHOWN]
    as_text = ", ".join(f"left(cast({quote(name)} as varchar), 200)" for name in names)
    rows = build.run.engine.rows(f"select {as_text} from {stored} order by all")
    return tuple(dict(zip(names, row, strict=True)) for row in rows)
