"""Proves that a Python model treats each row by itself, from a list of what is known to do so."""

import ast

_SYNTAX = (
    *(ast.Module, ast.arguments, ast.arg, ast.alias, ast.Return, ast.Expr, ast.If, ast.IfExp),
    *(ast.Assign, ast.AugAssign, ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Lambda),
    *(
        ast.BinOp,
        ast.UnaryOp,
        ast.BoolOp,
        ast.Compare,
        ast.JoinedStr,
        ast.FormattedValue,
        ast.Slice,
    ),
    *(ast.expr_context, ast.operator, ast.unaryop, ast.boolop, ast.cmpop),
)
_MODULES = {"pandas", "numpy", "decimal", "datetime"}
_FUNCTIONS = {"str", "int", "float", "bool", "round", "abs", "Decimal", "timedelta", "date"}
_METHODS = {
    *("assign", "astype", "copy", "rename", "fillna", "isna", "notna", "isnull", "notnull"),
    *("where", "mask", "between", "clip", "round", "abs", "explode", "floor", "ceil", "sqrt"),
    *("add", "sub", "mul", "div", "truediv", "floordiv", "mod", "eq", "ne", "lt", "le", "gt", "ge"),
    *("lower", "upper", "title", "capitalize", "strip", "lstrip", "rstrip", "zfill", "len"),
    *("slice", "startswith", "endswith", "contains", "normalize", "strftime", "tz_convert"),
    *("tz_localize", "total_seconds", "day_name", "Decimal", "Timedelta", "timedelta", "quantize"),
}
_METHODS_OF_A_LITERAL = {"map", "apply", "isin", "replace"}
"""Given another column and not a literal or a lambda, these would look at other rows."""
_METHODS_BY_KEYWORD = {"drop": "columns", "dropna": "subset", "to_datetime": "format"}
WHOLE_FRAME_ATTRIBUTES = {
    *("T", "array", "at", "attrs", "axes", "cat", "dtype", "dtypes", "empty", "flags", "hasnans"),
    *("iat", "iloc", "index", "is_monotonic_decreasing", "is_monotonic_increasing", "is_unique"),
    *("nbytes", "ndim", "plot", "shape", "size", "sparse", "style", "values", "freq"),
}
"""Any other attribute that is not called is a column, or a part of each value such as `dt.year`."""


def is_rowwise(tree: ast.Module, context_names: set[str]) -> bool:
    """`context_names` are the names under which the code has its `dbt` argument."""
    settings = {
        id(inner)
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[0] in context_names
        if isinstance(node.func, ast.Attribute) and "(" not in ast.unparse(node.func)
        for inner in (node, *node.keywords)
    }
    return all(id(node) in settings or _is_known(node) for node in ast.walk(tree))


def _is_known(node: ast.AST) -> bool:
    match node:
        case ast.FunctionDef():
            return node.name == "model" and not node.decorator_list
        case ast.Import():
            return all(alias.name in _MODULES for alias in node.names)
        case ast.ImportFrom():
            return node.module in _MODULES and all(not alias.asname for alias in node.names)
        case ast.keyword():
            return node.arg not in (None, "method", "limit", "ambiguous")
        case ast.Attribute():
            return node.attr not in WHOLE_FRAME_ATTRIBUTES
        case ast.Subscript(value=ast.Attribute(attr="str")):
            return True
        case ast.Subscript(slice=ast.Tuple(elts=[ast.Slice(lower=None, upper=None, step=None), _])):
            return True
        case ast.Subscript(slice=ast.Tuple(elts=[rows, *_])) | ast.Subscript(slice=rows):
            is_number = isinstance(rows, ast.Constant) and not isinstance(rows.value, str)
            is_negative = isinstance(rows, ast.UnaryOp) and isinstance(rows.op, ast.USub)
            return not (is_number or is_negative or isinstance(rows, ast.Slice))
        case ast.Call(func=ast.Name(id=name)):
            return name in _FUNCTIONS
        case ast.Call(func=ast.Attribute(attr=name)):
            if name in _METHODS_OF_A_LITERAL:
                literals = (ast.Lambda, ast.Dict, ast.List, ast.Tuple)
                texts = (ast.Constant,) if name == "replace" else ()
                return bool(node.args) and isinstance(node.args[0], literals + texts)
            keywords = {keyword.arg for keyword in node.keywords}
            return name in _METHODS or _METHODS_BY_KEYWORD.get(name, "") in keywords
    return isinstance(node, _SYNTAX)
