"""Corrections to PostgreSQL's functions of text."""

import re
import unicodedata
from functools import cache
from itertools import groupby

from sqlglot import exp

from audit_assets.engines.postgres.dialect.types import fail_with, in_byte_order
from audit_assets.engines.translation import patterns
from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.writer import Correction, Corrections, Writer
from audit_assets.sql.quoting import literal

_SPACES = " \u00a0\u1680" + "".join(map(chr, range(0x2000, 0x200B))) + "\u202f\u205f\u3000"
_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": r" \t\n\f\r"}
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\(\?.?|[*+?}]\?|.", re.DOTALL)
_UNICODE = '"und-x-icu"'


def require_constant(node: exp.Expr | None, within: exp.Expr) -> str:
    if not isinstance(node, exp.Literal):
        raise refusal(within, "Give its pattern, format or options as constants.")
    return node.name


def _lowercase(text: str) -> str:
    # ICU treats these two by their context; DuckDB maps each letter by itself.
    unicode = f"lower(replace(replace({text}, 'Σ', 'σ'), 'İ', 'i') collate {_UNICODE})"
    ascii_only = f"when octet_length({text}) = length({text}) then lower({text})"
    return f"case {ascii_only} else {in_byte_order(unicode)} end"


def _write_upper(w: Writer, node: exp.Upper) -> str:
    """Write `upper`, failing where ICU makes two letters of one (fi), which DuckDB leaves."""
    text = w.sql(node.this)
    raised = in_byte_order(f"upper(replace({text}, 'ß', 'ẞ') collate {_UNICODE})")
    unlike = fail_with("upper() would differ from DuckDB", text, "VARCHAR")
    return f"case when length({raised}) = length({text}) then {raised} else {unlike} end"


def _write_trim(w: Writer, node: exp.Trim) -> str:
    function = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.args.get("position", ""), "btrim")
    letters = w.sql(node.expression) if node.expression else f"'{_SPACES}'"
    return f"{function}({w.sql(node.this)}, {letters})"


def _write_substring(w: Writer, node: exp.Substring) -> str:
    text, start = w.sql(node.this), w.to(node.args["start"], "INTEGER")
    if not isinstance(node.args["start"], exp.Literal):
        start = f"(case when {start} < 0 then length({text}) + {start} + 1 else {start} end)"
    if (length := node.args.get("length")) is None:
        return f"substr({text}, {start})"
    count = w.to(length, "INTEGER")
    if isinstance(length, exp.Literal):
        return f"substr({text}, {start}, {count})"
    return f"substr({text}, {start} + least({count}, 0), abs({count}))"


def _write_split_part(w: Writer, node: exp.SplitPart) -> str:
    text, place = w.sql(node.this), w.to(node.args["part_index"], "INTEGER")
    if not require_constant(node.args["delimiter"], node):
        raise refusal(node, "Use substring.")
    part = f"split_part({text}, {w.sql(node.args['delimiter'])}, nullif({place}, 0))"
    return f"case when {place} = 0 then left({text}, 0) else {part} end"


def _write_pad(w: Writer, node: exp.Pad) -> str:
    function, fill = "lpad" if node.args["is_left"] else "rpad", w.sql(node.args["fill_pattern"])
    return f"{function}({w.sql(node.this)}, {w.to(node.expression, 'INTEGER')}, {fill})"


def _concatenation(function: str) -> Correction:
    return lambda w, node: f"{function}({', '.join(w.to(e, 'VARCHAR') for e in node.expressions)})"


def _write_like(w: Writer, node: exp.Expr) -> str:
    """Write `like` with its escape, since PostgreSQL would take a backslash for one."""
    escape = "''"
    if isinstance(node, exp.Escape):
        escape, node = literal(require_constant(node.expression, node)), node.this
    if not isinstance(node, exp.Like | exp.ILike) or isinstance(node.expression, exp.Any | exp.All):
        raise refusal(node)
    text, pattern = w.sql(node.this), w.sql(node.expression)
    if isinstance(node, exp.ILike):
        text, pattern = _lowercase(text), _lowercase(pattern)
    return f"{text} {'not ' if node.args.get('negate') else ''}like {pattern} escape {escape}"


def _convert_pattern(node: exp.Expr, options: str, *, is_located: bool = False) -> str:
    """Convert a pattern, refusing the parts of RE2's syntax that mean something else here.

    Where it matters which text matched, RE2 takes the first alternative and PostgreSQL the longest.
    """
    pattern = require_constant(node.expression, node)
    ignores_case = patterns.ignores_case(pattern, options)
    if set(options) - set("icg"):
        raise refusal(node, "Use only the options g, i and c.")
    written: list[str] = []
    for token in _tokenize(pattern):
        is_lazy = len(token) == 2 and token[0] in "*+?}" and token[1] == "?"
        repeats_group = written[-1:] == [")"] and token[0] in "*+?{"
        if is_located and (token == "|" or is_lazy or repeats_group):
            raise refusal(node, "Avoid |, lazy repeats and repeated groups in this pattern.")
        escapes = set(re.findall(r"\\(.)", token))
        allowed = "dwsnrtf" if token.startswith("[") else "dwsDWSbnrtf"
        is_extended = re.match(r"\(\?[^:]|\[.*\[[.=]", token, re.DOTALL)
        if is_extended or any(c.isalnum() and c not in allowed for c in escapes):
            raise refusal(node, f"{token} means something else there.")
        spelled = _convert_token(token)
        written.append(patterns.in_any_case(token, spelled) if ignores_case else spelled)
    return "".join(written)


def _tokenize(pattern: str) -> list[str]:
    return _TOKEN.findall(pattern.removeprefix(patterns.IGNORE_CASE))


def _convert_token(token: str) -> str:
    if token.startswith("["):
        return re.sub(r"\\(.)(-?)", _in_brackets, token)
    if token.startswith("\\") and token[1:].lower() in _CLASSES:
        return f"[{'^' if token.isupper() else ''}{_CLASSES[token[1].lower()]}]"
    return {".": r"[^\n]", r"\b": r"\y"}.get(token, token)


def _in_brackets(escape: re.Match[str]) -> str:
    """A hyphen after a class is itself, and must not start a range from the class's last letter."""
    if escape[1] not in _CLASSES:
        return escape[0]
    return _CLASSES[escape[1]] + (r"\-" if escape[2] else "")


def _options(node: exp.Expr) -> str:
    given = [node.args.get(name) for name in ("flag", "options", "modifiers", "parameters")]
    return "".join(require_constant(option, node) for option in given if option)


def _write_match(w: Writer, node: exp.Expr) -> str:
    pattern = _convert_pattern(node, _options(node))
    if isinstance(node, exp.RegexpFullMatch) or node.args.get("full_match"):
        pattern = f"^(?:{pattern})$"
    return f"({w.sql(node.this)} ~ {literal(pattern)})"


def _write_extract(w: Writer, node: exp.RegexpExtract) -> str:
    text, pattern = w.sql(node.this), _convert_pattern(node, _options(node), is_located=True)
    whole = literal(f"({pattern})")
    group = int(require_constant(node.args["group"], node)) if node.args.get("group") else 0
    return f"coalesce((regexp_match({text}, {whole}))[{group + 1}], left({text}, 0))"


def _write_replace(w: Writer, node: exp.RegexpReplace) -> str:
    options, new = _options(node), require_constant(node.args["replacement"], node)
    if re.search(r"\\[^1-9]", new):
        raise refusal(node, r"Use only \1 to \9 in the replacement.")
    pattern = _convert_pattern(node, options, is_located=True)
    if "g" in options and patterns.can_match_nothing(_tokenize(node.expression.name)):
        raise refusal(node, "Make the pattern match at least one character.")
    flags = "'g'" if "g" in options else "''"
    return f"regexp_replace({w.sql(node.this)}, {literal(pattern)}, {literal(new)}, {flags})"


@cache
def _combining_marks() -> str:
    """Return a character class of every combining mark, in any script."""
    codes = (*range(0x20000), *range(0xE0000, 0xE1000))
    marks = [code for code in codes if unicodedata.category(chr(code)).startswith("M")]
    runs = [[c for _, c in run] for _, run in groupby(enumerate(marks), lambda p: p[1] - p[0])]
    return f"[{''.join(f'{chr(run[0])}-{chr(run[-1])}' for run in runs)}]"


def _write_strip_accents(w: Writer, node: exp.Anonymous) -> str:
    apart = f"normalize({w.sql(node.expressions[0])}, NFD)"
    return f"normalize(regexp_replace({apart}, '{_combining_marks()}', '', 'g'), NFC)"


def _write_json_text(w: Writer, node: exp.JSONExtractScalar) -> str:
    steps = node.expression.expressions[1:] if isinstance(node.expression, exp.JSONPath) else []
    if not steps or not all(isinstance(step.this, str) for step in steps):
        raise refusal(node, "Give a constant path of keys.")
    if node.this.find(exp.Window):
        raise refusal(node, "Select the window's value in a subquery first.")
    found = f"cast({w.sql(node.this)} as json)"
    for step in steps:  # of a repeated key DuckDB reads the first, and -> the last
        found = (
            f"(select _pair.value from (select {found}) as _whole (value), json_each(case when "
            "json_typeof(_whole.value) = 'object' then _whole.value end) as _pair "
            f"where _pair.key = {literal(step.this)} limit 1)"
        )
    value, text = "_found.value", "(_found.value #>> '{}')"
    is_whole = f"{text} ~ '^(0|-?[1-9][0-9]*)$'"
    is_respelled = f"json_typeof({value}) in ('object', 'array', 'number') and not {is_whole}"
    unlike = fail_with("DuckDB would spell this JSON differently", text, "VARCHAR")
    result = f"case when {is_respelled} then {unlike} else {text} end"
    return f"(select {result} from (select {found} offset 0) as _found (value))"


CORRECTIONS: Corrections = {
    exp.Lower: lambda w, node: _lowercase(w.sql(node.this)),
    exp.Upper: _write_upper,
    exp.Trim: _write_trim,
    exp.Substring: _write_substring,
    exp.SplitPart: _write_split_part,
    exp.Pad: _write_pad,
    exp.Concat: _concatenation("concat"),
    exp.ConcatWs: _concatenation("concat_ws"),
    exp.DPipe: lambda w, n: f"{w.to(n.this, 'VARCHAR')} || {w.to(n.expression, 'VARCHAR')}",
    **dict.fromkeys((exp.Like, exp.ILike, exp.Escape), _write_like),
    **dict.fromkeys((exp.RegexpLike, exp.RegexpFullMatch), _write_match),
    exp.RegexpExtract: _write_extract,
    exp.RegexpReplace: _write_replace,
    exp.JSONExtractScalar: _write_json_text,
    exp.Length: "length({this})",
    exp.Left: "left({this}, cast({expression} as integer))",
    exp.Right: "right({this}, cast({expression} as integer))",
    exp.Repeat: "repeat({this}, cast({times} as integer))",
    exp.Replace: "replace({this}, {expression}, {replacement})",
    exp.Contains: "(strpos({this}, {expression}) > 0)",
    exp.EndsWith: "(right({this}, length({expression})) = {expression})",
    exp.MD5: "md5({this})",
    exp.Ascii: "ascii({this})",
    "strlen": "octet_length({0})",
    "strip_accents": _write_strip_accents,
}
