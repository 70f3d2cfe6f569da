"""The tag by which `watch_assets` recognizes an audited asset, also after it is given a new key."""

from collections.abc import Mapping
from dataclasses import dataclass

from audit_assets.project.model.assets import Audited
from audit_assets.state.journal_json import JsonCodec

_TAG = "audit_assets/audited"


@dataclass(frozen=True)
class AuditTag:
    declared: Audited
    checks: tuple[str, ...]
    """The checks that the gate evaluates, and records itself."""
    data_dir: str


_JSON = JsonCodec(AuditTag, f"the tag {_TAG}")


def write_audit_tag(tag: AuditTag) -> dict[str, str]:
    return {_TAG: _JSON.encode(tag)}


def read_audit_tag(tags: Mapping[str, str]) -> AuditTag | None:
    return _JSON.decode(tags[_TAG]) if _TAG in tags else None
