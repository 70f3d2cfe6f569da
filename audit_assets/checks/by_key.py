"""Proves a `by_key` rule from its last audit, and from the keys that were touched since."""

from collections.abc import Mapping
from dataclasses import replace

from audit_assets.checks.probes import Probe, Subject, select_offenders_by_key
from audit_assets.engines.base import Engine
from audit_assets.errors import QueryError
from audit_assets.state.ledger import ProbeResult

FULL_AUDIT_EVERY = 7
"""It finds what a wrong `by_key` would let through."""


def audit_touched_keys(
    engine: Engine, subject: Subject, probe: Probe, previous: Mapping[str, ProbeResult]
) -> ProbeResult | None:
    """Give a pass or nothing. Every other verdict is worked out on the whole table."""
    rule, last = probe.rule, previous.get(probe.rule.name)
    if last is None or last.failures or not probe.earlier_fingerprint:
        return None
    has_news = not subject.is_unchanged or last.fingerprint != probe.fingerprint
    if not has_news or last.shortcuts + 1 >= FULL_AUDIT_EVERY:
        return None
    expected = probe.earlier_fingerprint, subject.count_outside_writes(rule)
    if (last.fingerprint, last.outside_writes) != expected:
        return None
    try:
        queries = [select_offenders_by_key(version, rule) for version in subject.narrow(rule)]
        if not queries or any(engine.count(f"({query})") for query in queries):
            return None
    except QueryError:
        return None
    return replace(
        last, fingerprint=probe.fingerprint, rows=subject.rows, shortcuts=last.shortcuts + 1
    )
