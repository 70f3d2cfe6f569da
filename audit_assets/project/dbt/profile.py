"""Reads the output that dbt would use from profiles.yml, and keeps its secrets out of files."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from audit_assets.project.model.dbt_project import DbtSettings
from audit_assets.project.problems import MistakeError, suggest
from audit_assets.redaction import redact
from audit_assets.settings import DBT_PROJECT_FILE

_SECRET_KEY = re.compile(r"pass|pwd|secret|token|key|credential|connection_string", re.IGNORECASE)
_SECRET_PREFIX = "DBT_ENV_SECRET_"
"""dbt hides the value of each such variable in what it prints."""
_SHORTEST_SECRET = 4


@dataclass(frozen=True, repr=False)
class Profile:
    name: str
    target: str
    output: Mapping[str, Any]
    """As written, but for its secrets, each of which is a call of `env_var()`."""
    secrets: Mapping[str, str]
    """The variables that those calls read."""
    adapter: str
    path: str

    @property
    def file_name(self) -> str:
        """A copy keeps the name, since views and macros name their database after it."""
        return "memory.duckdb" if self.path == ":memory:" else Path(self.path).name

    def hide_secrets(self, text: str) -> str:
        known = {v for k, v in (os.environ | self.secrets).items() if k.startswith(_SECRET_PREFIX)}
        for secret in sorted(known, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return redact(text)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise MistakeError(f"{path} cannot be read: {error.strerror}.") from None
    except yaml.YAMLError as error:  # The parser's own message may quote a password.
        mark = getattr(error, "problem_mark", None)
        place = f"{path} line {mark.line + 1}" if mark else path
        raise MistakeError(f"{place} is not valid YAML. See what `dbt debug` says.") from None
    if not isinstance(content, dict):
        raise MistakeError(f"{path} must be a mapping.")
    return content


def render(value: object, settings: DbtSettings) -> str:
    """Render a setting as dbt does before it has a project: with `env_var()` and `var()`."""

    def look_up(kind: str, values: Mapping[str, Any], name: str, default: object) -> object:
        if name not in values and default is None:
            raise MistakeError(f"dbt needs the {kind} {name}, which is not set.")
        return values.get(name, default)

    jinja = SandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)
    jinja.filters |= dict.fromkeys(("as_text", "as_native", "as_bool", "as_number"), str)
    jinja.globals |= {
        "env_var": lambda name, default=None: look_up("variable", os.environ, name, default),
        "var": lambda name, default=None: look_up("var", settings.vars, name, default),
    }
    try:
        return jinja.from_string(str(value)).render()
    except TemplateError:  # dbt too takes a password that only looks like Jinja as it is.
        return str(value)


def read_profile(settings: DbtSettings) -> Profile:
    declared = read_yaml(settings.project_dir / DBT_PROJECT_FILE).get("profile", "")
    name = os.environ.get("DBT_PROFILE") or render(declared, settings)
    file = _find_profiles(settings)
    profiles = read_yaml(file)
    if not isinstance(profile := profiles.get(name), dict):
        raise MistakeError(f'{file} has no profile "{name}".{suggest(name, map(str, profiles))}')
    target = settings.target or os.environ.get("DBT_TARGET")
    target = target or render(profile.get("target", "default"), settings)
    outputs = profile.get("outputs") or {}
    if not isinstance(outputs, dict) or not isinstance(output := outputs.get(target), dict):
        raise MistakeError(
            f'The profile "{name}" in {file} has no target "{target}".'
            f"{suggest(target, map(str, outputs))}"
        )
    secrets: dict[str, str] = {}

    def protect(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {inner: protect(str(inner), item) for inner, item in value.items()}
        if isinstance(value, list):
            return [protect(key, item) for item in value]
        is_secret = isinstance(value, str) and (
            _SECRET_KEY.search(key) or redact(text := render(value, settings)) != text
        )
        if not is_secret:
            return value
        secrets[variable := f"{_SECRET_PREFIX}PROFILE_{len(secrets)}"] = render(value, settings)
        return f"{{{{ env_var('{variable}') }}}}"

    adapter = render(output.get("type", ""), settings)
    path = render(output.get("path") or ":memory:", settings)
    if adapter == "duckdb" and _is_served(output, path):
        adapter = "duckdb on a server"
    return Profile(name, target, protect("", output), secrets, adapter, path)


def _is_served(output: Mapping[str, Any], path: str) -> bool:
    """Whether the database is no local file, as with `md:`, `ducklake:` or `s3://`."""
    return bool(output.get("remote") or output.get("is_ducklake") or re.match(r"\w\w+:", path))


def _find_profiles(settings: DbtSettings) -> Path:
    chosen = settings.profiles_dir or os.environ.get("DBT_PROFILES_DIR")
    folders = [Path(chosen)] if chosen else [settings.project_dir, Path.home() / ".dbt"]
    for folder in folders:
        if (file := settings.project_dir / folder / "profiles.yml").is_file():
            return file
    raise MistakeError(
        f"There is no profiles.yml in {' or '.join(map(str, folders))}. Name its folder with "
        "profiles_dir under dbt, or in DBT_PROFILES_DIR."
    )
