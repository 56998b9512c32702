"""Which expressions were surely integers on Python 2, and which were surely floats."""

from __future__ import annotations

import ast

from npumigrate.rule_api import Module, Value, per_module
from npumigrate.semantics.mentions import readers, reads_of
from npumigrate.semantics.signatures import argument, default_of, dotted, last_name, may_hide, position_of

from .._counts import arithmetic_around, is_count

_INTEGER_RESULTS = ("builtins.int()", "builtins.len()", "builtins.ord()", "random.randint()", "random.randrange()")
_FLOAT_RESULTS = ("builtins.float()", "time.time()", "math.sqrt()", "math.log()", "math.exp()", "math.pi",
                  "numpy.sqrt()", "numpy.log()", "numpy.exp()", "numpy.mean()", "numpy.std()", "numpy.pi")  # fmt: skip
_KEEP_INTEGERS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.LShift, ast.RShift)


def is_integer(module: Module, node: ast.AST) -> bool:
    return _is_integer(module, node, set())


def _is_integer(module: Module, node: ast.AST, assumed: set[ast.AST]) -> bool:
    """`assumed` holds what is being asked already: `n = n + 1` is an integer if all else that `n` is given is one."""
    if node in assumed:
        return True
    assumed.add(node)
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int)
    if isinstance(node, ast.UnaryOp):
        return _is_integer(module, node.operand, assumed)
    if isinstance(node, ast.BinOp):
        return _keeps_integers(module, node.op, node.right, assumed) and _is_integer(module, node.left, assumed)
    if isinstance(node, ast.Subscript):
        is_one_item = isinstance(node.slice, ast.Constant | ast.UnaryOp)
        return is_one_item and last_name(node.value) == "shape"
    if isinstance(node, ast.Call) and dotted(node.func) in ("abs", "max", "min") and not node.keywords:
        return all(_is_integer(module, item, assumed) for item in node.args)
    if isinstance(node, ast.Name):
        bindings = module.bindings(node.id, node)
        return bool(bindings) and all(_binds_integer(module, binding.node, assumed) for binding in bindings)
    if isinstance(node, ast.Attribute):
        return _is_integer_attribute(module, node, assumed)
    return isinstance(node, ast.Call) and module.is_surely(node, _INTEGER_RESULTS)


def _keeps_integers(module: Module, operator: ast.operator, right: ast.expr, assumed: set[ast.AST]) -> bool:
    if isinstance(operator, ast.Pow):  # a negative power is a float
        return isinstance(right, ast.Constant) and isinstance(right.value, int)
    if isinstance(operator, ast.Div) and "__future__.division" in module.import_targets.values():
        return False
    return isinstance(operator, _KEEP_INTEGERS) and _is_integer(module, right, assumed)


def _binds_integer(module: Module, target: ast.AST, assumed: set[ast.AST]) -> bool:
    if isinstance(target, ast.arg):
        return _is_integer_parameter(module, target, assumed)
    if isinstance(target, ast.alias):
        return all(_is_integer_constant(value) for value in module.values(target))
    owner = module.parent(target)
    if isinstance(target, ast.Name) and isinstance(owner, ast.AugAssign):
        # The name may have had any of its other values before.
        scope = module.index.scope_of(target)
        earlier = scope.bindings.get(target.id) or module.index.top.bindings.get(target.id, [])
        if owner in assumed:
            return True
        assumed.add(owner)
        is_kept = _keeps_integers(module, owner.op, owner.value, assumed)
        return is_kept and all(_binds_integer(module, binding.node, assumed) for binding in earlier)
    if isinstance(owner, ast.For | ast.comprehension):
        return isinstance(owner.iter, ast.Call) and dotted(owner.iter.func) in ("range", "xrange")
    if isinstance(owner, ast.Tuple) and isinstance(loop := module.parent(owner), ast.For | ast.comprehension):
        return target is owner.elts[0] and isinstance(loop.iter, ast.Call) and dotted(loop.iter.func) == "enumerate"
    if isinstance(target, ast.Name) and _is_stored_elsewhere(module, target):
        return False
    value = None if isinstance(owner, ast.withitem) else module.assigned_value(target)
    return value is not None and _is_integer(module, value, assumed)


def _is_integer_constant(value: Value) -> bool:
    return isinstance(value.node, ast.Constant) and isinstance(value.node.value, int)


def _is_integer_parameter(module: Module, parameter: ast.arg, assumed: set[ast.AST]) -> bool:
    """Only if every call of the function can be seen: it is in a script, and is never passed around."""
    function = module.parent(module.parent(parameter))
    if not isinstance(function, ast.FunctionDef) or module.parent(function) is not module.tree:
        return False
    calls = module.calls_named(function.name)
    if not calls or len(calls) != len(reads_of(module, function.name)) or module.program.may_be_imported:
        return False
    given = [_given(call, function, parameter) for call in calls]
    return all(node is not None and _is_integer(module, node, assumed) for node in given)


def _given(call: ast.Call, function: ast.FunctionDef, parameter: ast.arg) -> ast.expr | None:
    position = position_of(function, parameter)
    if position is None or may_hide(call, position):
        return None
    return argument(call, parameter.arg, position) or default_of(function, parameter)


def _is_integer_attribute(module: Module, node: ast.Attribute, assumed: set[ast.AST]) -> bool:
    """An integer flag or argument, a constant of one of the user's modules, or `self.name`."""
    stores = [
        (other, store)
        for other in (module, *module.program.files[1:])
        for found in other.attribute_stores.get(node.attr, {}).values()
        for store in found
    ]
    if not all(_binds_integer(other, store, assumed) for other, store in stores):
        return False
    owners = module.values(node.value)
    if all(isinstance(owner.node, ast.Module) for owner in owners):
        return all(map(_is_integer_constant, module.values(node)))
    if all(owner.instance_of for owner in owners):
        return bool(stores) and all(_is_integer_value(value, assumed) for value in module.values(node))
    is_options = all((owner.name or "").endswith((".FLAGS", ".parse_args()")) for owner in owners)
    return is_options and any(node.attr in _integer_options(other) for other in module.program.files)


def _is_integer_value(value: Value, assumed: set[ast.AST]) -> bool:
    is_traced = not isinstance(value.node, ast.Attribute | ast.Name)
    return is_traced and _is_integer(value.module, value.node, assumed)


@per_module
def _integer_options(module: Module) -> set[str]:
    """The names of `DEFINE_integer("name", ...)` and `add_argument("--name", type=int)`."""
    calls = list(module.calls_named("DEFINE_integer"))
    for call in module.calls_named("add_argument"):
        keywords = {item.arg: item.value for item in call.keywords}
        # argparse does not convert a default that is a number.
        has_integer_default = "default" not in keywords or is_integer(module, keywords["default"])
        is_plain = keywords.keys().isdisjoint(("nargs", "dest", "action"))
        if is_plain and has_integer_default and "type" in keywords and dotted(keywords["type"]) == "int":
            calls.append(call)
    first = [call.args[0] for call in calls if call.args]
    return {str(name.value).lstrip("-").replace("-", "_") for name in first if isinstance(name, ast.Constant)}


def _is_stored_elsewhere(module: Module, name: ast.Name) -> bool:
    """Whether another file may set this global, as in `config.size = 0.5`."""
    is_global = module.index.scope_of(name) is module.index.top
    return is_global and any(name.id in other.attribute_stores for other in module.program.importers)


def must_be_integer(module: Module, node: ast.expr) -> bool:
    """Whether a float would fail where this value goes: a slice, a range or a shape.

    row = index / columns
    image[row * height : (row + 1) * height]
    """
    pending = [node]
    for current in pending:
        outer = module.parent(current)
        if is_count(module, current):
            return True
        pending += arithmetic_around(module, current)
        if isinstance(outer, ast.Assign) and isinstance(target := outer.targets[0], ast.Name):
            reads = readers(module, target.id, target)
            pending += [read for read in reads if len(module.bindings(target.id, read)) == 1 and read not in pending]
    return False


def is_float(module: Module, node: ast.AST) -> bool:
    pending = [node]
    while pending:
        current = pending.pop()
        if isinstance(current, ast.BinOp):
            pending += [current.left, current.right]
        elif isinstance(current, ast.UnaryOp):
            pending.append(current.operand)
        elif all(map(_is_float_value, module.values(current))):
            return True
    return False


def _is_float_value(value: Value) -> bool:
    return value.name in _FLOAT_RESULTS or (
        isinstance(value.node, ast.Constant) and isinstance(value.node.value, float)
    )
