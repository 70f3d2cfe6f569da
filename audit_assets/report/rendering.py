"""Sets up the templates: their language, their filters and a cache of their compiled code."""

import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket
from markupsafe import Markup, escape

from audit_assets.project.model.tables import Project
from audit_assets.redaction import redact
from audit_assets.report import labels
from audit_assets.report.language import Language

TEMPLATES = Path(__file__).with_name("templates")


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Compiling takes longer than all the rest of a report. A cache that fails costs only time."""

    def load_bytecode(self, bucket: Bucket) -> None:
        try:
            super().load_bytecode(bucket)
        except Exception:
            bucket.reset()

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def _open_cache() -> jinja2.BytecodeCache | None:
    """Use Jinja's folder for this user. Code from the data folder could be anyone's."""
    # Jinja checks a template's text, but not the settings under which it was compiled.
    settings = sha256(Path(__file__).read_bytes() + jinja2.__version__.encode()).hexdigest()[:12]
    try:
        return _CompiledTemplates(pattern=f"audit_assets_{settings}_%s.cache")
    except (OSError, RuntimeError):
        return None


def make_environment(project: Project, language: Language) -> jinja2.Environment:
    def prose(message: str) -> Markup:
        """A message as text, with its `commands` set as code."""
        text = str(escape(redact(message, project.target.url)))
        return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", text))

    def english(message: str) -> Markup:
        """A check's message, marked so that a browser can read it aloud or translate it."""
        return Markup('<span lang="en">{}</span>').format(prose(message))

    states = labels.name_states(language)

    @jinja2.pass_context  # Or Jinja would compile a constant's word in, for every language.
    def state(_context: object, name: str) -> str:
        return states[name]

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.i18n"],
        bytecode_cache=_open_cache(),
        auto_reload=False,
    )
    environment.install_gettext_translations(language.translations, newstyle=True)  # type: ignore[attr-defined]
    environment.globals["language"] = language.tag
    environment.filters |= {
        "prose": prose,
        "english": prose if language.tag == "en" else english,
        "names": lambda names: language.names(list(names)),
        "at": lambda moment: language.moment(moment, project.timezone),
        "day": language.day,
        "span": language.span,
        "grouped": language.number,
        "amount": language.amount,
        "figure": language.figure,
        "move": language.move,
        "state": state,
        "period": labels.name_periods(language).__getitem__,
        "heading": lambda alert: labels.translate_title(language, alert),
        "breakable": lambda name: Markup("_<wbr>").join(name.split("_")),
        "words": lambda name: str(name).replace("_", " "),
    }
    return environment
