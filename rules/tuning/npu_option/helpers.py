"""The functions that a script gets for configs whose NpuOptimizer entry has no name to put options on."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from npumigrate.frameworks.npu_names import CONFIG_HELPER, RUN_CONFIG_HELPER
from npumigrate.rule_api import Fix, Module, Snippet
from npumigrate.semantics.signatures import argument, last_name

from .entries import NamedEntry
from .writer import OptionWriter


class Helper(NamedTuple):
    """A function of rules/snippets/npu_options.py."""

    name: str  # the underscore keeps it out of other files' star imports
    parameter: str
    adds_entry: str  # the function of npu_bridge that gives this kind of config its NpuOptimizer

    def definition(self, module: Module) -> ast.FunctionDef | None:
        """Returns the function, if an earlier run wrote it into a file."""
        for statement in module.tree.body:
            if isinstance(statement, ast.FunctionDef) and self._is_named(statement.name):
                return statement
        return None

    def is_called_by(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Call) and self._is_named(last_name(node.func) or "")

    def _is_named(self, name: str) -> bool:
        """The function gets a number if the file uses its name for something else."""
        return re.fullmatch(rf"{self.name}(_\d+)?", name) is not None

    def define(self, writer: OptionWriter, first_use: ast.AST) -> str:
        """Writes the function with all the options in it, and returns its name."""
        lines = writer.option_lines("custom_op", writer.changes.added, at=None)
        return writer.edit().define(Snippet("npu_options", self.name, body=tuple(lines)), first_use)

    def remove(self, fix: Fix, function: ast.FunctionDef) -> None:
        """Removes the function and its calls."""
        module = fix.file
        fix.undefine(function)
        for call in module.calls_named(function.name):
            config = argument(call, self.parameter, 0)
            if isinstance(module.parent(call), ast.Expr) and not isinstance(config, ast.Call):
                fix.remove(module.statement(call))
            elif config:
                fix.unwrap(call, config)


FOR_SESSIONS = Helper("_with_npu_options", "config", CONFIG_HELPER)
FOR_ESTIMATORS = Helper("_with_npu_run_options", "run_config", RUN_CONFIG_HELPER)


def entry_in(function: ast.FunctionDef) -> NamedEntry | None:
    """Returns the entry on which a helper sets its options, or None if the user has changed the function's shape."""
    for loop in function.body:
        if isinstance(loop, ast.For) and isinstance(loop.target, ast.Name) and isinstance(loop.body[0], ast.If):
            return NamedEntry(loop.target, loop.target.id, loop.body[0].body[0])
    return None
