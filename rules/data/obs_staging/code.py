"""Writes the staging block for a plan, with the helper's code inline or imported."""

from __future__ import annotations

import ast
import builtins
import textwrap
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from npumigrate.rule_api import Definition, HelperImport, Module, helper_import, nested_code
from npumigrate.semantics.scopes import nodes_by_type
from npumigrate.staging.block import BEGIN, Block, checksum, end_marker, statement_checksum
from npumigrate.staging.plan import StagingPlan

from .steps import steps_of

_GUARD = 'if __name__ == "__main__":'


class _Code(NamedTuple):
    lines: tuple[str, ...]
    checksum: int


def block_lines(module: Module, plan: StagingPlan, earlier: Block | None, scope: str) -> list[str]:
    """`scope` goes after the first marker."""
    helper = helper_import(module, "obs")
    code = _shared(module, plan, helper) if helper else _inline(module, plan, _function_name(module, earlier))
    return [BEGIN + scope, *code.lines, end_marker(code.checksum)]


def _function_name(module: Module, earlier: Block | None) -> str:
    if earlier and isinstance(earlier.statements[0], ast.FunctionDef):
        return earlier.statements[0].name
    return module.free_name("stage_obs")


def _shared(module: Module, plan: StagingPlan, helper: HelperImport) -> _Code:
    """The import is under the guard, so that other rules do not take it for one of the script's own."""
    first, *others = _step_calls(module, plan, f"{helper.name}.")
    opening = f"{helper.name}.stage("
    call = ",\n".join([f"{opening}__file__, {first}", *(" " * len(opening) + step for step in others)]) + ")"
    lines = (_GUARD, *_indented([*helper.lines, *call.split("\n")]))
    return _Code(lines, _checksum(lines))


def _inline(module: Module, plan: StagingPlan, name: str) -> _Code:
    is_notebook = module.source.is_notebook
    arguments = ["None" if is_notebook else "__file__", *_step_calls(module, plan, "")]
    call = _indented(["stage(", *(f"    {argument}," for argument in arguments), ")"])
    start = [f"{name}()"] if is_notebook else [_GUARD, f"    {name}()"]
    header, ending = f"def {name}():", [*call, "", "", *start]
    own = ast.parse("\n".join([header, *ending]))
    used = {node.id for node in nodes_by_type(own.body[0])[ast.Name]}
    helper = _nested_helper(frozenset(used - {"__file__", "os"}))
    return _Code((header, *helper.lines, "", *ending), helper.checksum + checksum(own.body))


def _step_calls(module: Module, plan: StagingPlan, prefix: str) -> list[str]:
    return [f"{prefix}{name}({', '.join(arguments)})" for name, arguments in steps_of(module.source, plan, prefix)]


@cache
def _nested_helper(names: frozenset[str]) -> _Code:
    """Returns the indented code that defines some of the helper's names. Most scripts of a project need the same."""
    nested = nested_code("obs", names)
    used = {name for definition in nested.definitions for name in definition.used_names}
    imports = [*nested.imports, "", *_builtin_imports(used & vars(builtins).keys())]
    lines, total = _indented(imports), _checksum(imports)
    for code in map(_nested_definition, nested.definitions):
        lines += ["", *code.lines]
        total += code.checksum
    return _Code(tuple(lines), total)


@cache
def _nested_definition(definition: Definition) -> _Code:
    return _Code(tuple(_indented(definition.plain_lines)), statement_checksum(definition.node))


def _builtin_imports(names: Iterable[str]) -> list[str]:
    listed = ["    " + line for line in textwrap.wrap(", ".join(sorted(names)), 100)]
    return [
        "if sys.version_info[0] == 2:  # the script may have its own variables of these names",
        *_indented(["from __builtin__ import (", *listed, ")"]),
        "else:",
        *_indented(["from builtins import (", *listed, ")"]),
    ]


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def _checksum(lines: Iterable[str]) -> int:
    return checksum(ast.parse("\n".join(lines)).body)
