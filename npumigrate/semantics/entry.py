"""Whether a file is run or imported."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from npumigrate.semantics.caching import per_module
from npumigrate.semantics.scopes import FUNCTIONS
from npumigrate.semantics.signatures import last_name

if TYPE_CHECKING:
    from npumigrate.semantics.module import Module

_NOT_WORK = (*FUNCTIONS, ast.ClassDef, ast.Import, ast.ImportFrom)


def is_main_guard(statement: ast.AST) -> bool:
    """Whether a statement is `if __name__ == "__main__":`."""
    if not (isinstance(statement, ast.If) and isinstance(statement.test, ast.Compare)):
        return False
    sides = (statement.test.left, *statement.test.comparators)
    return any(isinstance(side, ast.Name) and side.id == "__name__" for side in sides) and any(
        isinstance(side, ast.Constant) and side.value == "__main__" for side in sides
    )


def ends_the_run(statement: ast.stmt) -> bool:
    """Whether a statement is a `raise`, or a call such as `sys.exit()`."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(statement, ast.Raise) or (isinstance(call, ast.Call) and last_name(call.func) == "exit")


@per_module
def is_entry_script(module: Module) -> bool:
    """Whether people run this file: it has a main guard, or it does work when loaded and has no known importer."""
    if module.source.is_notebook or any(map(is_main_guard, module.tree.body)):
        return True
    work = [statement for statement in module.tree.body if not isinstance(statement, _NOT_WORK)]
    if not any(isinstance(node, ast.Call) for statement in work for node in ast.walk(statement)):
        return False
    # An importer that might exist does not count. A script would lose its staging and its Keras session for it.
    return not module.program.is_surely_imported
