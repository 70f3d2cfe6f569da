"""Text on Trino, with DuckDB's meaning."""

import re

from sqlglot import exp

from audit_assets.engines.translation import patterns
from audit_assets.engines.translation.refusal import refusal
from audit_assets.engines.translation.typed import type_of
from audit_assets.engines.translation.writer import Correction, Corrections, Writer
from audit_assets.engines.trino.dialect.types import bind_once, convert
from audit_assets.sql.quoting import literal

_SPACES = r"U&' \00A0\1680\2000\2001\2002\2003\2004\2005\2006\2007\2008\2009\200A\202F\205F\3000'"
"""What DuckDB trims. Trino would take tabs and line breaks too, and leave a no-break space."""
_ASCII_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": r"\t\n\f\r "}
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.", re.DOTALL)
_SHORT_FRACTION = r"^(?!-?0\.0{6})(-?(?=[\d.]{3,16}$)\d+\.\d+?)0*$"
_HOLDS_ODD_NUMBER = r"^(?=[\[{]).*[:,\[]-?(\d+\.\d+0|\d[\d.]*[eE][+-]?\d+|\d+\.\d{15,})[,\]}]"
_UNLIKE = "cast(fail('DuckDB would spell this JSON differently: ' || _json) as varchar)"


def _texts(w: Writer, *nodes: exp.Expr) -> list[str]:
    return [w.to(node, "VARCHAR") for node in nodes]


def _write_concat(w: Writer, node: exp.Expr) -> str:
    if type_of(node) != "VARCHAR":
        raise refusal(node)
    if isinstance(node, exp.DPipe):
        return " || ".join(_texts(w, node.this, node.expression))
    separator = [] if isinstance(node, exp.ConcatWs) else ["''"]
    return f"concat_ws({', '.join(separator + _texts(w, *node.expressions))})"


def _write_trim(w: Writer, node: exp.Trim) -> str:
    characters = w.sql(node.expression) if node.expression else _SPACES
    return f"trim({node.args.get('position') or 'both'} {characters} from {w.sql(node.this)})"


def _write_substring(w: Writer, node: exp.Substring) -> str:
    start, length = node.args["start"], node.args.get("length")
    if all(isinstance(n, exp.Literal) and n.is_int and n.to_py() for n in (start, length or start)):
        return f"substr({', '.join(w.sql(n) for n in (node.this, start, length) if n)})"

    text = w.sql(node.this)
    first = f"if({w.sql(start)} < 0, length({text}) + 1, 0) + {w.sql(start)}"
    if length is None:
        return f"substr({text}, greatest({first}, 1))"
    low = f"greatest({first} + least({w.sql(length)}, 0), 1)"
    return f"substr({text}, {low}, {first} + greatest({w.sql(length)}, 0) - {low})"


def _write_left_or_right(w: Writer, node: exp.Left | exp.Right) -> str:
    text, count = _texts(w, node.this)[0], w.sql(node.expression)
    kept = count
    if not isinstance(node.expression, exp.Literal):
        kept = f"greatest(if({count} < 0, length({text}), 0) + {count}, 0)"
    if isinstance(node, exp.Left):
        return f"substr({text}, 1, {kept})"
    return f"reverse(substr(reverse({text}), 1, {kept}))"


def _write_like(w: Writer, node: exp.Expr) -> str:
    like = node.this if isinstance(node, exp.Escape) else node
    if not isinstance(like, exp.Like | exp.ILike):
        raise refusal(node)
    sides = _texts(w, like.this, like.expression)
    if isinstance(like, exp.ILike):
        sides = [f"lower({side})" for side in sides]
    escape = "" if like is node else f" escape {w.sql(node.expression)}"
    return f"{sides[0]} {'not ' if like.args.get('negate') else ''}like {sides[1]}{escape}"


def _convert_pattern(node: exp.Expr, options: exp.Expr | None) -> str:
    """Convert an RE2 pattern for Joni, whose classes take all Unicode and whose `$` is lenient."""
    written, letters = node.expression, set(options.name if options else "")
    if not written.is_string or (options and not options.is_string) or letters - set("gics"):
        raise refusal(node, "Its pattern and options must be constants, the options from g i c s.")
    ignores_case = patterns.ignores_case(written.name, options.name if options else "")
    pattern = written.name.removeprefix(patterns.IGNORE_CASE)
    if re.search(r"\[:\^?\w+:\]|\\[pPQCv]|\(\?[a-zA-Z-]*[mUP]|&&", pattern):
        raise refusal(node, "Spell out its character classes, and use no named group or (?m).")
    has_codes = re.search(r"\(\?[^:]|\\[x0-7]", pattern)
    if re.search(r"\(\?[a-z-]*i", pattern) or (ignores_case and has_codes):
        raise refusal(node, "Ignore case by the option i, with no inline flag or character code.")

    def token(match: re.Match[str]) -> str:
        text = spelled(match[0])
        return patterns.in_any_case(match[0], text) if ignores_case else text

    def spelled(text: str) -> str:
        word = f"[{_ASCII_CLASSES['w']}]"
        if text.startswith("[") and text[1:]:
            return "[" + re.sub(r"\\.|\[", within_class, text[1:])
        edge = f"(?<={word})(?!{word})|(?<!{word})(?={word})"
        return {"$": r"\z", r"\b": f"(?:{edge})", r"\B": f"(?!{edge})"}.get(text) or as_class(text)

    def as_class(text: str) -> str:
        if (members := _ASCII_CLASSES.get(text[1:].lower())) is None:
            return text
        return f"[{'^' if text[1].isupper() else ''}{members}]"

    def within_class(match: re.Match[str]) -> str:
        return r"\[" if match[0] == "[" else as_class(match[0])

    return f"(?{'s' if 's' in letters else ''}:{_TOKEN.sub(token, pattern)})"


def _write_match(w: Writer, node: exp.Expr) -> str:
    pattern = _convert_pattern(node, node.args.get("flag") or node.args.get("options"))
    if isinstance(node, exp.RegexpFullMatch):
        pattern = rf"\A{pattern}\z"
    return f"regexp_like({w.sql(node.this)}, {literal(pattern)})"


def _write_extract(w: Writer, node: exp.RegexpExtract) -> str:
    options = node.args.get("parameters") or node.args.get("position")
    group = w.sql(node.args["group"]) if node.args.get("group") else "0"
    rest = f"{literal(_convert_pattern(node, options))}, {group}"
    return bind_once(
        w.sql(node.this), lambda x: f"coalesce(regexp_extract({x}, {rest}), substr({x}, 1, 0))"
    )


def _write_replace(w: Writer, node: exp.RegexpReplace) -> str:
    """Trino replaces every match, so to replace the first the pattern takes in what precedes it."""
    options, new = node.args.get("modifiers"), node.args["replacement"]
    if not new.is_string:
        raise refusal(node, "Its replacement must be a constant.")
    pattern = _convert_pattern(node, options)
    is_global = options is not None and "g" in options.name
    if is_global and patterns.can_match_nothing(_TOKEN.findall(node.expression.name)):
        raise refusal(node, "Its pattern can match nothing at all: use + in place of *.")
    first = 1 if is_global else 2
    parts = [
        f"coalesce(_groups[{first + int(part[1])}], '')"
        if re.fullmatch(r"\\\d", part)
        else literal(part.replace("\\\\", "\\"))
        for part in re.split(r"(\\[\d\\])", new.name)
    ]
    before, kept = ("", "''") if is_global else (r"\A((?s:.*?))", "_groups[1]")
    return (
        f"regexp_replace({w.sql(node.this)}, {literal(f'{before}({pattern})')}, "
        f"_groups -> concat({kept}, {', '.join(parts)}))"
    )


def _write_json_text(w: Writer, node: exp.JSONExtractScalar) -> str:
    steps = node.expression.expressions[1:] if isinstance(node.expression, exp.JSONPath) else [node]
    keys = [step.this for step in steps]
    if not all(isinstance(k, int | str) and re.fullmatch(r'[^"\\-][^"\\]*', str(k)) for k in keys):
        raise refusal(node, "Its path must be a constant made of keys and positions.")
    path = "".join(f'["{key}"]' if isinstance(key, str) else f"[{key}]" for key in keys)
    found = f"_text, {literal('$' + path)}"
    whole = f"nullif(json_format(json_extract({found})), 'null')"
    # DuckDB writes a fraction anew from its double: 1.50 as 1.5, and 1e2 as 100.0.
    size = "abs(cast(_json as double))"
    number = convert("cast(_json as double)", "DOUBLE", "VARCHAR")
    respelled = (
        rf"case when regexp_like(_json, '^-?\d+[.eE]') then coalesce("
        f"regexp_extract(json_extract_scalar({found}), '{_SHORT_FRACTION}', 1), "
        f"if({size} = 0 or ({size} >= 1e-4 and {size} < 1e16), {number}, {_UNLIKE})) "
        f"when regexp_like(_json, '{_HOLDS_ODD_NUMBER}') then {_UNLIKE} "
        f"else coalesce(json_extract_scalar({found}), _json) end"
    )
    # json_extract gives null for what is not JSON, where DuckDB and json_parse fail.
    value = f"if(json_parse(_text) is not null, transform(array[{whole}], _json -> {respelled})[1])"
    return f"transform(array[{w.sql(node.this)}], _text -> {value})[1]"


def _on_text(template: str) -> Correction:
    """Make a correction for text alone, of a function that DuckDB also has for lists."""

    def correction(w: Writer, node: exp.Expr) -> str:
        operands = list(node.iter_expressions())
        if type_of(operands[0]) != "VARCHAR":
            raise refusal(node)
        return template.format(*_texts(w, *operands))

    return correction


def _write_pad(w: Writer, node: exp.Pad) -> str:
    size = f"greatest({w.sql(node.expression)}, 0)"
    name = "lpad" if node.args.get("is_left") else "rpad"
    return f"{name}({w.sql(node.this)}, {size}, {w.sql(node.args['fill_pattern'])})"


_PARTS = "if({delimiter} = '', regexp_extract_all({this}, '(?s).'), split({this}, {delimiter}))"
CORRECTIONS: Corrections = {
    **dict.fromkeys((exp.DPipe, exp.Concat, exp.ConcatWs), _write_concat),
    **dict.fromkeys((exp.Like, exp.ILike, exp.Escape), _write_like),
    **dict.fromkeys((exp.RegexpLike, exp.RegexpFullMatch), _write_match),
    **dict.fromkeys((exp.Left, exp.Right), _write_left_or_right),
    exp.RegexpExtract: _write_extract,
    exp.RegexpReplace: _write_replace,
    exp.JSONExtractScalar: _write_json_text,
    exp.Trim: _write_trim,
    exp.Substring: _write_substring,
    exp.Pad: _write_pad,
    exp.Lower: "lower({this})",
    exp.Upper: "replace(upper({this}), 'ß', 'ẞ')",
    exp.Length: lambda w, node: (
        f"{'cardinality' if type_of(node.this).endswith('[]') else 'length'}({w.sql(node.this)})"
    ),
    exp.Contains: _on_text("(strpos({0}, {1}) > 0)"),
    exp.EndsWith: "starts_with(reverse({this}), reverse({expression}))",
    exp.Replace: "replace({this}, {expression}, if({expression} = '', '', {replacement}))",
    exp.Split: lambda w, node: _PARTS.format(
        this=w.sql(node.this), delimiter=w.sql(node.expression)
    ),
    exp.SplitPart: f"coalesce(element_at({_PARTS}, nullif({{part_index}}, 0)), "
    "if(length({this}) + length({delimiter}) + {part_index} is not null, ''))",
    exp.Repeat: "array_join(repeat({this}, greatest({times}, 0)), substr({this}, 1, 0))",
    exp.MD5: _on_text("lower(to_hex(md5(to_utf8({0}))))"),
    exp.SHA2: _on_text("lower(to_hex(sha256(to_utf8({0}))))"),
    "strlen": "length(to_utf8({0}))",
    exp.Ascii: "if({this} = '', 0, codepoint(cast(substr({this}, 1, 1) as varchar(1))))",
    "strip_accents": r"normalize(regexp_replace(normalize({0}, NFD), '\p{{M}}'), NFC)",
}
