"""Converts a file's old syntax, all of it or none."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Fix, Module, is_suppressed
from npumigrate.semantics.bindings import top_level
from npumigrate.semantics.scopes import FUNCTIONS
from npumigrate.semantics.signatures import last_name
from npumigrate.source.lexer import tokens
from npumigrate.source.parsing import Dialect

from .._uses import runs_with_tensorflow
from .evidence import (
    fails_as_a_call,
    has_future,
    has_python2_habits,
    print_statements,
    runs_on_python2,
)

NOT_USED = "It was not converted, because no TensorFlow program was found that uses it."
_PROBLEM = "This file has syntax that Python 3.7 refuses, and the NPU runtime needs 3.7."
_PRINT_FUNCTION = "from __future__ import print_function"
# Names that became keywords, each with its spelling in the tree of an old file.
_NEW_KEYWORDS = {"async": "asyn_", "await": "awai_", "nonlocal": "nonloca_"}


def check(module: Module) -> Iterator[Finding]:
    source = module.source
    statements = print_statements(module)
    if source.dialect is not Dialect.CURRENT:
        line = source.first_old_line
    elif any(map(fails_as_a_call, statements)) or (statements and has_python2_habits(module)):
        if not runs_on_python2(module):
            statements = list(filter(fails_as_a_call, statements))
        line = statements[0].lineno
    else:
        yield from _print_function_alone(module)
        return
    if runs_with_tensorflow(module):
        yield _converted(module, statements, line)
    else:
        yield Finding(line, f"{_PROBLEM} {NOT_USED}", advice=True)


def _print_function_alone(module: Module) -> Iterator[Finding]:
    calls = _calls_that_print_tuples(module)
    if calls and has_python2_habits(module) and runs_with_tensorflow(module):
        fix = Fix(module).insert_before(_first_statement(module), [_PRINT_FUNCTION])
        yield Finding(calls[0], "print is now a function on Python 2.7 too, so it prints no tuple.", fix)


def _calls_that_print_tuples(module: Module) -> list[ast.Call]:
    if has_future(module, "print_function"):
        return []
    return [call for call in module.calls_named("print") if isinstance(call.func, ast.Name) and len(call.args) != 1]


def _converted(module: Module, statements: list[ast.Expr], line: int) -> Finding:
    # Only files with old syntax pay for importing fissix.
    from npumigrate.source.python2_syntax import Conversion
    from npumigrate.source.python2_tree import Unconvertible

    source = module.source
    keywords = {source.span(statement)[0] for statement in statements}
    renamed = _new_names(module)
    if shared := next((name for name in renamed if not _is_private_name(module, name)), None):
        message = f"`{shared}` is a keyword on Python 3.7, which the NPU runtime needs. Other code may use this name"
        return Finding(line, f"{message}, so the file was not converted. Rename it, and run npumigrate again.")
    has_byte_strings = runs_on_python2(module) and not has_future(module, "unicode_literals")
    try:
        conversion = Conversion(source, keywords, module.free_name, renamed, has_byte_strings)
    except Unconvertible as error:
        at = source.position(error.offset)[0] if error.offset else line
        return Finding(at, f"{_PROBLEM} It was not converted, because {error}. Change that, and run npumigrate again.")
    fix = Fix(module)
    for start, end, text in conversion.replacements:
        edited_line = source.position(start)[0]
        if text.strip() and is_suppressed(module, "python-version", edited_line):
            return Finding(line, f"{_PROBLEM} It was not converted, because of the comment at line {edited_line}.")
        fix.replace_text(start, end, text)
    imports = []
    prints = any(source.text.startswith("print", offset) for offset in keywords) or _calls_that_print_tuples(module)
    if prints and not has_future(module, "print_function"):
        imports.append(_PRINT_FUNCTION)
    if conversion.needs_six and not top_level(module, "six"):
        imports.append("import six")
    if imports and source.dialect is not Dialect.PYTHON36:
        fix.insert_before(_first_statement(module), imports)
    return Finding(line, "Old syntax is now syntax that Python 2.7 and 3.7 both accept.", fix)


def _first_statement(module: Module) -> ast.stmt:
    """The first one below the docstring and the `__future__` imports."""
    body = module.tree.body
    if ast.get_docstring(module.tree, clean=False) is not None:
        body = body[1:]
    return next(item for item in body if not (isinstance(item, ast.ImportFrom) and item.module == "__future__"))


def _new_names(module: Module) -> dict[str, str]:
    """A free name for each keyword that the file uses as a name."""
    used = {*module.identifiers, *(node.attr for node in module.nodes(ast.Attribute))}
    used.update(node.arg for node in module.nodes(ast.keyword) if node.arg)
    return {name: module.free_name(f"{name}_") for name, in_tree in _NEW_KEYWORDS.items() if in_tree in used}


def _is_private_name(module: Module, name: str) -> bool:
    """Whether only this file gives the name its meaning and uses it. Not so in `tensor.cuda(async=True)`."""
    in_tree = _NEW_KEYWORDS[name]
    definitions = [node for kind in (*FUNCTIONS, ast.ClassDef) for node in module.nodes(kind)]
    defined = {getattr(node, "name", None) for node in definitions}
    is_parameter = any(node.arg == in_tree for node in module.nodes(ast.arg))
    for call in module.nodes(ast.Call):
        is_passed = any(item.arg == in_tree for item in call.keywords)
        if is_passed and not (is_parameter and last_name(call.func) in defined):
            return False
    is_attribute = any(node.attr == in_tree for node in module.nodes(ast.Attribute))
    if is_attribute and in_tree not in module.attribute_stores and in_tree not in defined:
        return False
    if any(in_tree in target.split(".") for target in module.import_targets.values()):
        return False
    # It may be the name of a flag, or reach `getattr`.
    if any(node.value in (name, f"--{name}") for node in module.nodes(ast.Constant) if isinstance(node.value, str)):
        return False
    others = [other for other in module.program.related[1:] if other.source.dialect is not Dialect.CURRENT]
    return not any(token.text == name for other in others for token in tokens(other.source.text))
