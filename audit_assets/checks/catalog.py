"""Which checks a table has, and in a sentence what each protects."""

from audit_assets.outcomes import RESTATEMENT
from audit_assets.project.model import rules
from audit_assets.project.model.dbt import DbtModel
from audit_assets.project.model.feeds import FromDatabase
from audit_assets.project.model.tables import Model, Seed, Source, Table, WatchedTable

UNIT_TESTS = "unit_tests"


def get_check_name(rule: rules.Rule) -> str:
    if isinstance(rule.test, rules.FoundInBuild):
        return "unique"
    return rule.name if isinstance(rule.test, rules.SqlCheck) else "contract"


def describe_checks(table: Table) -> dict[str, str]:
    """Describe each of the table's Dagster checks. They are few, as each costs time."""
    grain = ", ".join(table.grain)
    checks = {
        "unique": f"Nothing is counted twice: one row per {grain}, never null or blank."
        if table.grain
        else f"This table has no grain: {table.no_grain}",
        "non_empty": f"This table may be empty: {table.allow_empty}"
        if table.allow_empty
        else "Nobody computes on an empty table: it has at least one row.",
        "fresh": "Nobody takes old data for today's: new rows arrived as recently as promised.",
    }
    declared = [describe(rule) for rule in table.rules if get_check_name(rule) == "contract"]
    if isinstance(table, Source | Seed):
        declared.insert(0, "every file is read exactly")
    if isinstance(table, Source) and isinstance(table.feed, FromDatabase):
        declared[0] = "every value is read exactly, and the totals agree with the database's"
    if isinstance(table, WatchedTable):
        declared.insert(0, f"{table.provider} has the declared columns and types")
    if declared:
        checks["contract"] = f"Rows mean what was declared: {'; '.join(declared)}."
    if table.history.enabled:
        checks["history"] = "A truncated, missing or distorted day does not pass for a normal one."
    elif isinstance(table, Model) and table.never_shrinks:
        checks["history"] = "Rows do not vanish for no recorded reason."
    elif isinstance(table, Model) and table.keeps_its_past:
        checks["history"] = "Rows of a retracted batch do not stay here unnoticed."
    elif find_monitored_relationships(table):
        checks["history"] = "As many keys find their parent as usual."
    if isinstance(table, Model) and table.unit_tests:
        names = ", ".join(test.name for test in table.unit_tests)
        checks[UNIT_TESTS] = f"Changed code still gives the rows that its tests expect: {names}."
    if isinstance(table, Model) and table.checks_restatement:
        checks[RESTATEMENT] = "No change of code or config alters published rows unseen."
    for name, test in table.tests.items() if isinstance(table, DbtModel) else ():
        checks[name] = test.description or f"dbt's {test.kind} test in {test.file} passes."
    for rule in table.rules:
        if get_check_name(rule) != "contract":
            checks[rule.name] = rule.description or f"The query in {rule.origin.file} finds no row."
    return checks


def find_monitored_relationships(table: Table) -> dict[str, rules.Relationship]:
    """Give, by name, the relationships that tolerate orphans, and so need their share watched."""
    if table.history.reason or "parents" in table.history.skip:
        return {}
    return {
        rule.name: rule.test
        for rule in table.rules
        if isinstance(rule.test, rules.Relationship)
        and (rule.severity == "warn" or rule.error_if.limit > 0)
    }


def describe(rule: rules.Rule) -> str:
    """Say in a clause what must be true."""
    if rule.description:
        return rule.description.strip().rstrip(".")
    match rule.test:
        case rules.NotNull(column):
            return f"{column} is not null"
        case rules.Unique(columns):
            return f"{', '.join(columns)} is unique"
        case rules.AcceptedValues(column, values):
            return f"{column} is one of {', '.join(map(str, values))}"
        case rules.AcceptedRange(column, low, high, inclusive):
            above, below = ("at least", "at most") if inclusive else ("above", "below")
            bounds = [
                f"{word} {at}" for word, at in ((above, low), (below, high)) if at is not None
            ]
            return f"{column} is {' and '.join(bounds)}"
        case rules.Relationship(column, to, field):
            return f"{column} is found in {to}.{field}"
        case rules.Expression(expression):
            return " ".join(expression.split())
        case rules.Reconciles(to, measures):
            return f"it agrees with {to} in {', '.join(measure.name for measure in measures)}"
        case rules.SqlCheck() | rules.FoundInBuild():
            return f"the query in {rule.origin.file} finds no row"
