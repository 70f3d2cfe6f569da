"""The words in which the report shows states, periods and the titles of alerts."""

from audit_assets.monitoring.incidents import Incident
from audit_assets.report.language import Language


def name_states(language: Language) -> dict[str, str]:
    """Give the word for each state of a table, verdict of a rule and status of an attempt."""
    _ = language.gettext
    return {
        "trusted": _("trusted"),
        "blocked": _("blocked"),
        "stale": _("stale"),
        "never_built": _("never built"),
        "not_connected": _("not connected"),
        "passed": _("passed"),
        "learning": _("learning"),
        "exempt": _("exempt"),
        "warned": _("warned"),
        "waived": _("waived"),
        "failed": _("failed"),
        "errored": _("errored"),
        "held": _("held"),
        "broke": _("broke"),
        "skipped": _("skipped"),
        "expired": _("expired"),
    }


def name_periods(language: Language) -> dict[str, str]:
    _ = language.gettext
    return {"day": _("day"), "week": _("week"), "month": _("month"), "year": _("year")}


def translate_title(language: Language, alert: Incident) -> str | None:
    """Give an alert's title in the language. None for one that exists only in English."""
    if language.tag == "en":
        return alert.title
    _, table = language.gettext, alert.key.partition(":")[2]
    title, bracket, rules = alert.title.partition(" (")
    titles = {
        f"{table} is blocked": _("%(table)s is blocked", table=table),
        f"{table} broke": _("%(table)s broke", table=table),
        f"{table} is held back": _("%(table)s is held back", table=table),
        f"{table} is stale": _("%(table)s is stale", table=table),
        f"{table} is getting old": _("%(table)s is getting old", table=table),
        f"{table} has a warning": _("%(table)s has a warning", table=table),
        "the release is rolled back": _("the release is rolled back"),
        "the rollback is lifted": _("the rollback is lifted"),
        "the release is held back": _("the release is held back"),
        "the release is behind the warehouse": _("the release is behind the warehouse"),
        "the Dagster daemon has stopped": _("the Dagster daemon has stopped"),
    }
    return titles[title] + bracket + rules if title in titles else None
