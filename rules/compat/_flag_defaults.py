"""Finds defaults that tf.flags accepted before TensorFlow 1.5, and that absl refuses or changes."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Fix, Module, Snippet, Value
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import argument, may_hide

from ._counts import arithmetic_around, is_count
from ._flag_internals import is_flags
from ._flags import TENSORFLOW_HOMES, flag_name
from ._kinds import is_integer
from ._uses import uses_of

# For each DEFINE function, the types of default that absl refuses. "numpy" is a NumPy number other than float64.
_REFUSED = {
    "DEFINE_integer": {"float", "bool", "numpy", "collection"},
    "DEFINE_float": {"bool", "numpy", "collection"},
    "DEFINE_string": {"int", "float", "bool", "numpy", "collection"},
    "DEFINE_boolean": {"float", "numpy", "collection"},
    "DEFINE_bool": {"float", "numpy", "collection"},
}
_DEFINERS = {f"{home}.{name}": name for home in TENSORFLOW_HOMES for name in _REFUSED}
_NAMES_BY_TYPE = {
    "int": "builtins.int() builtins.len() sys.maxsize",
    "float": """builtins.float() math.inf math.pi math.e math.pow() math.sqrt() math.exp() math.log() time.time()
        numpy.inf numpy.Inf numpy.infty numpy.nan numpy.pi numpy.e numpy.float() numpy.float64() numpy.sqrt()
        numpy.exp() numpy.log() numpy.log2() numpy.log10() numpy.ceil() numpy.floor() numpy.mean()""",
    "numpy": """numpy.int8() numpy.int16() numpy.int32() numpy.int64() numpy.uint8() numpy.uint16() numpy.uint32()
        numpy.uint64() numpy.float16() numpy.float32() numpy.bool_() numpy.array() numpy.arange()""",
    # The type of these follows their argument, but is never Python's int.
    "numpy or float": """numpy.prod() numpy.product() numpy.sum() numpy.max() numpy.min() numpy.maximum()
        numpy.minimum() numpy.power() numpy.square() numpy.round() numpy.abs() numpy.dot()""",
    "collection": "builtins.list() builtins.tuple() builtins.dict() builtins.range()",
}
_TYPE_BY_NAME = {name: kind for kind, names in _NAMES_BY_TYPE.items() for name in names.split()}
_BOOLEAN_TEXTS = ("true", "t", "1", "false", "f", "0")


def wrong_defaults(module: Module) -> Iterator[Finding]:
    for call in module.calls_to(_DEFINERS):
        definer = _DEFINERS.get(module.resolve(call.func) or "")
        default = argument(call, "default_value", 1)
        # Keywords that only absl has show that the call was written for it.
        old_keywords = ("flag_name", "default_value", "docstring", "allow_override")
        if not definer or not default or may_hide(call, 2) or any(k.arg not in old_keywords for k in call.keywords):
            continue
        message = f"Since TensorFlow 1.5, {definer} refuses this default. The script still gets the value it had."
        is_boolean = definer.startswith("DEFINE_bool")
        if is_boolean and isinstance(default, ast.Constant) and isinstance(default.value, str):
            # The old parser read any other text as False.
            if default.value.lower() not in _BOOLEAN_TEXTS:
                yield Finding(call, message, Fix(module).replace(default, "False"), shown=True)
        elif _is_refused(module, definer, default):
            yield Finding(call, message, _keeping_default(module, call))
        elif definer == "DEFINE_float" and is_integer(module, default):
            name = flag_name(module, call)
            if name and _is_used_as_count(module, name):
                message = f"Since TensorFlow 1.5, DEFINE_float makes {name} a float, and the script needs an integer."
                yield Finding(call, message, _keeping_default(module, call))


def _keeping_default(module: Module, call: ast.Call) -> Fix:
    fix = Fix(module)
    return fix.wrap(call.func, fix.define(Snippet("old_flags", "with_any_default"), call) + "(", ")")


def _is_used_as_count(module: Module, flag: str) -> bool:
    for file in module.program.files:
        for read in reads_of(file, flag):
            is_the_flag = isinstance(read, ast.Attribute) and is_flags(file, read.value)
            if is_the_flag and any(is_count(*place) for place in uses_of(file, read, arithmetic_around)):
                return True
    return False


def _is_refused(module: Module, definer: str, default: ast.expr) -> bool:
    if definer.startswith("DEFINE_bool") and _is_integer_beyond_one(default):
        return True
    types = _types_of(module, default, frozenset())
    return bool(types & _REFUSED[definer]) or ("numpy or float" in types and definer != "DEFINE_float")


def _is_integer_beyond_one(node: ast.expr) -> bool:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return isinstance(node.operand, ast.Constant) and bool(node.operand.value)
    return isinstance(node, ast.Constant) and isinstance(node.value, int) and node.value > 1


def _types_of(module: Module, node: ast.expr, seen: frozenset[ast.AST]) -> set[str]:
    """The types that an expression is known to have on some path."""
    values = [value for value in module.values(node) if value.node not in seen]
    return {kind for value in values for kind in _types_of_value(value, seen | {value.node})}


def _types_of_value(value: Value, seen: frozenset[ast.AST]) -> set[str]:
    module, node = value.module, value.node
    if value.name:
        return {_TYPE_BY_NAME[value.name]} if value.name in _TYPE_BY_NAME else set()
    if isinstance(node, ast.Constant):
        return {type(node.value).__name__}
    if isinstance(node, ast.List | ast.Tuple | ast.Dict | ast.Set | ast.ListComp):
        return {"collection"}
    if isinstance(node, ast.UnaryOp):
        return {"bool"} if isinstance(node.op, ast.Not) else _types_of(module, node.operand, seen)
    if not isinstance(node, ast.BinOp):
        return set()
    left, right = _types_of(module, node.left, seen), _types_of(module, node.right, seen)
    both = left | right
    # With an unknown left side, % may format a text, and / may join a path.
    if "str" in both or (isinstance(node.op, ast.Mod) and not left):
        return set()
    if "float" in both or (isinstance(node.op, ast.Div) and both):
        return {"float"}
    if left == right == {"int"}:
        return {"int"}
    return both - {"int", "bool"}
