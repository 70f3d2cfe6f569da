"""Corrections to PostgreSQL's functions of text."""

import re

from sqlglot import exp

from audit_assets.engines.translation.postgres_types import failure, in_byte_order
from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.writer import Correction, Writer
from audit_assets.sql import literal

_SPACES = " \u00a0\u1680" + "".join(map(chr, range(0x2000, 0x200B))) + "\u202f\u205f\u3000"
_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": r" \t\n\f\r"}
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\(\?.?|[*+?}]\?|.", re.DOTALL)
_UNICODE = '"und-x-icu"'


def constant(node: exp.Expr | None, within: exp.Expr) -> str:
    if not isinstance(node, exp.Literal):
        raise refusal(within, "Give its pattern, format or options as constants.")
    return node.name


def _lowered(text: str) -> str:
    # ICU treats these two by their context; DuckDB maps each letter by itself.
    unicode = f"lower(replace(replace({text}, 'Σ', 'σ'), 'İ', 'i') collate {_UNICODE})"
    ascii_only = f"when octet_length({text}) = length({text}) then lower({text})"
    return f"case {ascii_only} else {in_byte_order(unicode)} end"


def _upper(w: Writer, node: exp.Upper) -> str:
    """ICU turns a few letters, such as the ligature fi, into two. DuckDB leaves them."""
    text = w.sql(node.this)
    raised = in_byte_order(f"upper(replace({text}, 'ß', 'ẞ') collate {_UNICODE})")
    unlike = failure("upper() would differ from DuckDB", text, "VARCHAR")
    return f"case when length({raised}) = length({text}) then {raised} else {unlike} end"


def _trim(w: Writer, node: exp.Trim) -> str:
    function = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.args.get("position", ""), "btrim")
    letters = w.sql(node.expression) if node.expression else f"'{_SPACES}'"
    return f"{function}({w.sql(node.this)}, {letters})"


def _substring(w: Writer, node: exp.Substring) -> str:
    text, start = w.sql(node.this), w.to(node.args["start"], "INTEGER")
    if not isinstance(node.args["start"], exp.Literal):
        start = f"(case when {start} < 0 then length({text}) + {start} + 1 else {start} end)"
    if (length := node.args.get("length")) is None:
        return f"substr({text}, {start})"
    count = w.to(length, "INTEGER")
    if isinstance(length, exp.Literal):
        return f"substr({text}, {start}, {count})"
    return f"substr({text}, {start} + least({count}, 0), abs({count}))"


def _split_part(w: Writer, node: exp.SplitPart) -> str:
    text, place = w.sql(node.this), w.to(node.args["part_index"], "INTEGER")
    if not constant(node.args["delimiter"], node):
        raise refusal(node, "Use substring.")
    part = f"split_part({text}, {w.sql(node.args['delimiter'])}, nullif({place}, 0))"
    return f"case when {place} = 0 then left({text}, 0) else {part} end"


def _pad(w: Writer, node: exp.Pad) -> str:
    function, fill = "lpad" if node.args["is_left"] else "rpad", w.sql(node.args["fill_pattern"])
    return f"{function}({w.sql(node.this)}, {w.to(node.expression, 'INTEGER')}, {fill})"


def _joined(function: str) -> Correction:
    return lambda w, node: f"{function}({', '.join(w.to(e, 'VARCHAR') for e in node.expressions)})"


def _like(w: Writer, node: exp.Expr) -> str:
    """PostgreSQL takes a backslash for an escape unless told otherwise."""
    escape = "''"
    if isinstance(node, exp.Escape):
        escape, node = literal(constant(node.expression, node)), node.this
    if not isinstance(node, exp.Like | exp.ILike) or isinstance(node.expression, exp.Any | exp.All):
        raise refusal(node)
    text, pattern = w.sql(node.this), w.sql(node.expression)
    if isinstance(node, exp.ILike):
        text, pattern = _lowered(text), _lowered(pattern)
    return f"{text} {'not ' if node.args.get('negate') else ''}like {pattern} escape {escape}"


def _pattern(node: exp.Expr, options: str, *, is_located: bool = False) -> str:
    """The part of RE2's syntax that means the same in PostgreSQL's.

    Where it matters which text matched, RE2 takes the first alternative and PostgreSQL the longest.
    """
    pattern = constant(node.expression, node)
    ignores_case = "i" in options or pattern.startswith("(?i)")
    pattern = pattern.removeprefix("(?i)")
    if set(options) - set("icg") or (ignores_case and not pattern.isascii()):
        raise refusal(node, "Use only the options g and i, and i only with ASCII letters.")
    written = ["(?i)"] if ignores_case else []
    for token in _TOKEN.findall(pattern):
        is_lazy = len(token) == 2 and token[0] in "*+?}" and token[1] == "?"
        repeats_group = written[-1:] == [")"] and token[0] in "*+?{"
        if is_located and (token == "|" or is_lazy or repeats_group):
            raise refusal(node, "Avoid |, lazy repeats and repeated groups in this pattern.")
        escapes = set(re.findall(r"\\(.)", token))
        allowed = "dwsnrtf" if token.startswith("[") else "dwsDWSbnrtf"
        if any(c.isalnum() and c not in allowed for c in escapes) or (
            token.startswith("(?") and token != "(?:"
        ):
            raise refusal(node, f"{token} means something else there.")
        if token.startswith("["):
            token = re.sub(r"\\(.)(-?)", _in_brackets, token)
        elif token.startswith("\\") and token[1:].lower() in _CLASSES:
            token = f"[{'^' if token.isupper() else ''}{_CLASSES[token[1].lower()]}]"
        written.append({".": r"[^\n]", r"\b": r"\y"}.get(token, token))
    return "".join(written)


def _in_brackets(escape: re.Match[str]) -> str:
    """A hyphen after a class is itself, and must not start a range from the class's last letter."""
    if escape[1] not in _CLASSES:
        return escape[0]
    return _CLASSES[escape[1]] + (r"\-" if escape[2] else "")


def _options(node: exp.Expr) -> str:
    given = [node.args.get(name) for name in ("flag", "options", "modifiers", "parameters")]
    return "".join(constant(option, node) for option in given if option)


def _matches(w: Writer, node: exp.Expr) -> str:
    pattern = _pattern(node, _options(node))
    if isinstance(node, exp.RegexpFullMatch) or node.args.get("full_match"):
        flag = "(?i)" if pattern.startswith("(?i)") else ""
        pattern = f"{flag}^(?:{pattern.removeprefix(flag)})$"
    return f"({w.sql(node.this)} ~ {literal(pattern)})"


def _extract(w: Writer, node: exp.RegexpExtract) -> str:
    text, pattern = w.sql(node.this), _pattern(node, _options(node), is_located=True)
    flag = "(?i)" if pattern.startswith("(?i)") else ""
    whole = literal(f"{flag}({pattern.removeprefix(flag)})")
    group = int(constant(node.args["group"], node)) if node.args.get("group") else 0
    return f"coalesce((regexp_match({text}, {whole}))[{group + 1}], left({text}, 0))"


def _replace(w: Writer, node: exp.RegexpReplace) -> str:
    options, new = _options(node), constant(node.args["replacement"], node)
    if re.search(r"\\[^1-9]", new):
        raise refusal(node, r"Use only \1 to \9 in the replacement.")
    pattern = _pattern(node, options, is_located=True)
    if "g" in options and re.search(r"[*?]|\{0", pattern) and _matches_nothing(node):
        raise refusal(node, "Make the pattern match at least one character.")
    flags = "'g'" if "g" in options else "''"
    return f"regexp_replace({w.sql(node.this)}, {literal(pattern)}, {literal(new)}, {flags})"


def _matches_nothing(node: exp.Expr) -> bool:
    try:
        return re.fullmatch(node.expression.name, "") is not None
    except re.error:
        return True


def _json_text(w: Writer, node: exp.JSONExtractScalar) -> str:
    steps = node.expression.expressions[1:] if isinstance(node.expression, exp.JSONPath) else []
    if not steps or not all(isinstance(step.this, str) for step in steps):
        raise refusal(node, "Give a constant path of keys.")
    value = " -> ".join([f"cast({w.sql(node.this)} as json)", *(literal(s.this) for s in steps)])
    text = f"({value} #>> '{{}}')"
    is_whole = f"{text} ~ '^(0|-?[1-9][0-9]*)$'"
    is_respelled = f"json_typeof({value}) in ('object', 'array', 'number') and not {is_whole}"
    unlike = failure("DuckDB would spell this JSON differently", text, "VARCHAR")
    return f"case when {is_respelled} then {unlike} else {text} end"


CORRECTIONS: dict[type[exp.Expr] | str, Correction] = {
    exp.Lower: lambda w, node: _lowered(w.sql(node.this)),
    exp.Upper: _upper,
    exp.Trim: _trim,
    exp.Substring: _substring,
    exp.SplitPart: _split_part,
    exp.Pad: _pad,
    exp.Concat: _joined("concat"),
    exp.ConcatWs: _joined("concat_ws"),
    exp.DPipe: lambda w, n: f"{w.to(n.this, 'VARCHAR')} || {w.to(n.expression, 'VARCHAR')}",
    exp.Like: _like,
    exp.ILike: _like,
    exp.Escape: _like,
    exp.RegexpLike: _matches,
    exp.RegexpFullMatch: _matches,
    exp.RegexpExtract: _extract,
    exp.RegexpReplace: _replace,
    exp.JSONExtractScalar: _json_text,
    exp.Length: "length({this})",
    exp.Left: "left({this}, cast({expression} as integer))",
    exp.Right: "right({this}, cast({expression} as integer))",
    exp.Repeat: "repeat({this}, cast({times} as integer))",
    exp.Replace: "replace({this}, {expression}, {replacement})",
    exp.Translate: "translate({this}, {from_}, {to})",
    exp.StrPosition: "strpos({this}, {substr})",
    exp.Contains: "(strpos({this}, {expression}) > 0)",
    exp.StartsWith: "starts_with({this}, {expression})",
    exp.EndsWith: "(right({this}, length({expression})) = {expression})",
    exp.MD5: "md5({this})",
    exp.Ascii: "ascii({this})",
    exp.Chr: "chr({0})",
    "strlen": "octet_length({0})",
    "strip_accents": (
        r"normalize(regexp_replace(normalize({0}, NFD), '[\u0300-\u036f]', '', 'g'), NFC)"
    ),
}
