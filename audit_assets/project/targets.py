"""Chooses the target. No message here shows a URL, since it may hold a password."""

import os
import re
from typing import Any
from urllib.parse import urlsplit

from audit_assets.errors import Origin
from audit_assets.project.model.tables import Target
from audit_assets.project.parsing import values
from audit_assets.project.parsing.documents import Node
from audit_assets.project.parsing.values import Fields, Reader
from audit_assets.project.problems import MistakeError, suggest
from audit_assets.project.templating.compiler import compile_template, has_jinja
from audit_assets.project.templating.scope import env_var

_SCHEMES = {"postgresql": "postgres", "postgres": "postgres", "trino": "trino"}
_MEMORY_VARIABLE = "AUDIT_ASSETS_MEMORY_LIMIT"


def _read_memory(node: Node) -> str:
    if not re.fullmatch(r"(?=.*[1-9])[0-9]+(\.[0-9]+)? ?[KMGT]i?B", node.text, re.IGNORECASE):
        raise node.is_not("a size such as 512MB or 4GB")
    return node.text


def _read_type(node: Node) -> Any:
    is_alias = node.value == "postgresql"
    return "postgres" if is_alias else values.choice("duckdb", "postgres", "trino")(node)


LIMITS: dict[str, Reader[Any]] = {
    "memory_limit": _read_memory,
    "threads": values.whole_number(1),
    "lock_timeout": values.duration,
}


def choose_target(project: Fields, asked: str | None) -> Target:
    problems = project.node.problems
    declared: dict[str, tuple[Node, dict[str, Any]]] = {}
    readers = {"type": _read_type, "url": values.text, **LIMITS}
    for name, node in project.get("targets", values.entries, {}).items():
        with problems.collecting(node.origin):
            spelled_out = node.with_value({"url": node}) if isinstance(node.value, str) else node
            declared[name] = node, Fields(spelled_out, readers, f"target {name}").read(readers)

    known = ["duckdb", *declared]
    default = project.get("target", values.text, "duckdb")
    default_origin = project.nodes.get("target", project.node).origin
    for choice, origin in ((default, default_origin), (asked, Origin("--target"))):
        if choice and choice not in known and "://" not in choice:
            shown = f'"{choice}"' if re.fullmatch(r"[\w-]+", choice) else "of that name"
            problems.add(
                origin,
                f"There is no target {shown}. Give a name under targets in audit_project.yml, or "
                f"a postgresql:// or trino:// URL.{suggest(choice, known)}",
            )

    chosen, settings = asked or default, project.read(LIMITS)
    with problems.collecting(Origin("--target") if asked else default_origin):
        if chosen in declared:
            node, own = declared[chosen]
            settings |= own | {"name": chosen} | _read_connection(own, node)
        elif "://" in chosen:
            kind = _type_of(chosen)
            settings |= {"name": kind, "type": kind, "url": chosen}
    if limit := os.environ.get(_MEMORY_VARIABLE):
        with problems.collecting(origin := Origin(_MEMORY_VARIABLE)):
            settings["memory_limit"] = _read_memory(Node.of(limit, "Its value", origin, problems))
    return Target(**settings)


def _read_connection(written: dict[str, Any], node: Node) -> dict[str, str]:
    kind, url = written.get("type"), written.get("url", "")
    try:
        url = render_url(url)
        if not url and (kind or "duckdb") == "duckdb" and "url" not in written:
            return {}
        if kind == "duckdb":
            raise MistakeError("DuckDB takes no url. Its file lies in the data folder.")
        if not url:
            raise MistakeError("It needs a url.")
        if kind not in (None, found := _type_of(url)):
            raise MistakeError(f"Its type is {kind}, but its url is for {found}. Change one.")
    except MistakeError as mistake:
        raise node.mistake(f"Target {node.name}: {mistake}") from None
    return {"type": found, "url": url}


def render_url(url: str) -> str:
    if not has_jinja(url):
        return url
    try:
        return compile_template(url, "").render({"env_var": env_var})
    except MistakeError as mistake:
        if str(mistake).startswith("The environment variable"):
            raise
        raise MistakeError("Its url is not a valid template. It may use env_var('NAME').") from None


def _type_of(url: str) -> str:
    scheme = url.partition("://")[0].partition("+")[0].lower()
    if "://" not in url or scheme not in _SCHEMES:
        raise MistakeError("The URL must start with postgresql:// or trino://.")
    try:
        parts = urlsplit(url)
        if "," not in parts.netloc:  # PostgreSQL takes a list of hosts.
            _ = parts.port
    except ValueError:
        raise MistakeError(
            "The URL has no valid host and port. Percent-encode signs in the password."
        ) from None
    return _SCHEMES[scheme]
