"""Builtins that Python 3 lacks, or that mean something else there."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Fix, Module, Snippet
from npumigrate.semantics.scopes import index_in
from npumigrate.semantics.signatures import last_name

from .evidence import has_python2_habits, old_builtins

# Each of these means the same on both versions.
_REPLACEMENTS = {
    "StandardError": "Exception",
    "basestring": "six.string_types[0]",
    "file": "open",
    "intern": "six.moves.intern",
    "long": "int",
    "raw_input": "six.moves.input",
    "reload": "six.moves.reload_module",
    "unichr": "six.unichr",
    "unicode": "six.text_type",
    "xrange": "six.moves.range",
}
_IN_ISINSTANCE = {"basestring": "six.string_types", "long": "six.integer_types"}
_BY_HAND = {
    "apply": "Write `function(*args, **kwargs)`.",
    "buffer": "Use memoryview.",
    "coerce": "Convert the numbers yourself.",
    "execfile": "Use runpy.run_path, or exec.",
}
# These are common names for variables, so an undefined one is taken for the builtin only where it is called.
_ONLY_IF_CALLED = ("apply", "buffer", "coerce", "file", "intern")
_SNIPPETS = "python2"


def check(module: Module) -> Iterator[Finding]:
    yield from _default_encoding(module)
    for name in (*_REPLACEMENTS, *_BY_HAND, "cmp", "reduce"):
        for node in old_builtins(module, name):
            call = module.call_of(node)
            if (call or name not in _ONLY_IF_CALLED) and not (call and _sets_the_encoding(module, call)):
                yield _old_builtin(module, node, name, call)
    yield from _other_meanings(module)


def spelled(fix: Fix, name: str, at: ast.AST) -> str:
    """A builtin as it is, or a dotted name with an import of its package."""
    package, dot, rest = name.partition(".")
    return f"{fix.module(package, at)}.{rest}" if dot else name


def _old_builtin(module: Module, node: ast.expr, name: str, call: ast.Call | None) -> Finding:
    problem = f"{name} exists only in Python 2."
    fix = Fix(module)
    if name in _BY_HAND:
        # A function of a library may never be called.
        is_in_library = module.function(node) is not None and module.program.is_surely_imported
        return Finding(node, f"{problem} {_BY_HAND[name]}", advice=is_in_library)
    if name == "reduce":
        new = fix.member("functools", "reduce", node)
    elif name == "cmp":
        new = fix.define(Snippet(_SNIPPETS, "three_way_compare"), node)
    else:
        wanted = _replacement(module, node, name, call)
        if "." not in wanted and module.bindings(wanted, node):
            wanted = f"six.moves.builtins.{wanted}"
        new = spelled(fix, wanted, node)
    return Finding(node, f"{problem} It is now {new}.", fix.replace(node, new))


def _replacement(module: Module, node: ast.expr, name: str, call: ast.Call | None) -> str:
    if name in _IN_ISINSTANCE and _is_tested_type(module, node):
        return _IN_ISINSTANCE[name]
    if name == "unicode" and call and len(call.args) + len(call.keywords) > 1:
        return "six.ensure_text"
    if name == "xrange" and call and isinstance(module.parent(call), ast.For | ast.comprehension):
        # On Python 2.7, `range` builds the whole list.
        is_endless = any(last_name(part) in ("maxint", "maxsize") for part in ast.walk(call))
        if not is_endless:
            return "range"
    return _REPLACEMENTS[name]


def _is_tested_type(module: Module, node: ast.AST) -> bool:
    outer = next(parent for parent in module.ancestors(node) if not isinstance(parent, ast.Tuple))
    return isinstance(outer, ast.Call) and last_name(outer.func) in ("isinstance", "issubclass")


def _sets_the_encoding(module: Module, call: ast.AST) -> bool:
    """True for the statements `reload(sys)` and `sys.setdefaultencoding(...)`."""
    if not isinstance(call, ast.Call) or not isinstance(module.parent(call), ast.Expr):
        return False
    if isinstance(call.func, ast.Name) and call.func.id == "reload" and not module.bindings("reload", call):
        return len(call.args) == 1 and module.resolve(call.args[0]) == "sys"
    return last_name(call.func) == "setdefaultencoding" and module.resolve(call.func) == "sys.setdefaultencoding"


def _default_encoding(module: Module) -> Iterator[Finding]:
    """Python 2 still needs these statements, so they go under a test of the version."""
    calls = [*module.calls_named("reload"), *module.calls_named("setdefaultencoding")]
    statements = [module.statement(call) for call in calls if _sets_the_encoding(module, call)]
    source = module.source
    for statement in statements:
        block = module.block_of(statement)
        index = index_in(block, statement)
        fix = Fix(module)
        test = f"{fix.module('sys', statement)}.version_info[0] == 2"
        start, end = source.span(statement)
        if not (source.starts_its_line(statement) and source.ends_its_line(statement)):
            fix.replace_text(end, end, f" if {test} else None")
        elif index and block[index - 1] in statements and source.starts_its_line(block[index - 1]):
            fix.replace_text(start, start, source.indent_step)
        else:
            indent = source.indent(statement.lineno) + source.indent_step
            fix.replace_text(start, start, f"if {test}:{source.newline(start)}{indent}")
        yield Finding(statement, "Only Python 2 has a default encoding to set, so only it runs this.", fix)


def _other_meanings(module: Module) -> Iterator[Finding]:
    for call in module.calls_named("round"):
        if len(call.args) == 1 and not call.keywords and _is_old_builtin(module, call, "round"):
            fix = Fix(module)
            fix.replace(call.func, fix.define(Snippet(_SNIPPETS, "round_half_away"), call))
            yield Finding(call, "Python 2 rounds 2.5 to 3.0, and Python 3 to 2. This now rounds as Python 2 does.", fix)
    for call in module.calls_named("input"):
        if _is_old_builtin(module, call, "input"):
            message = "input() evaluates the answer on Python 2, and returns text on Python 3. Convert the text."
            yield Finding(call, message, advice=True)
    for call in module.calls_named("decode"):
        if isinstance(call.func, ast.Attribute) and _names_utf8(call) and has_python2_habits(module):
            fix = Fix(module)
            function = spelled(fix, "six.ensure_text", call)
            arguments = [part for argument in call.args for part in (", ", argument)]
            fix.replace(call, f"{function}(", call.func.value, *arguments, ")")
            yield Finding(call, "Text has no decode method on Python 3. six.ensure_text takes text and bytes.", fix)


def _is_old_builtin(module: Module, call: ast.Call, name: str) -> bool:
    if not isinstance(call.func, ast.Name) or module.bindings(name, call):
        return False
    return has_python2_habits(module)


def _names_utf8(call: ast.Call) -> bool:
    codec = call.args[0] if call.args and not call.keywords else None
    return isinstance(codec, ast.Constant) and str(codec.value).lower() in ("utf-8", "utf8", "utf_8")
