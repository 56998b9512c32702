"""The code that --distribute writes into a user's file, and how a later run recognises it."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from typing import NamedTuple

from npumigrate.frameworks.imports import uses_tensorflow
from npumigrate.frameworks.names import TENSORFLOW_PACKAGES
from npumigrate.rule_api import Fix, Module, Snippet
from npumigrate.semantics.scopes import FUNCTIONS
from npumigrate.semantics.signatures import last_name, package_of

_SNIPPETS = "distribute"
_PARTS = ("average_gradients", "broadcast_initial_state", "split_batches", "save_on_first_rank")
_SHARDS = ("shard", "shard_in_training")


class Edit(NamedTuple):
    module: Module
    node: ast.expr
    helper: str  # the function in rules/snippets/distribute.py that the node goes through


def add_start(fix: Fix, uses_standalone_keras: bool, parts: Sequence[str] = _PARTS) -> None:
    at = first_work(fix.file)
    argument = "standalone_keras=True" if uses_standalone_keras else ""
    lines = [f"{fix.define(Snippet(_SNIPPETS, 'init_ranks'), at)}({argument})"]
    lines += [f"{fix.define(Snippet(_SNIPPETS, name), at)}()" for name in parts]
    gap = ["", ""] if isinstance(at, (*FUNCTIONS, ast.ClassDef)) else [""]
    fix.insert_above_comments(at, [*lines, *gap])


def add_edit(fix: Fix, node: ast.expr, helper: str) -> None:
    name = fix.define(Snippet(_SNIPPETS, helper), node)
    if helper not in _SHARDS:
        fix.wrap(node, f"{name}(", ")")
    elif isinstance(node, ast.Call):
        fix.wrap(node, "", f".apply({name})")
    else:
        # A reader class that is passed to `interleave`.
        path = fix.file.free_name("path")
        fix.wrap(node, f"lambda {path}: ", f"({path}).apply({name})")


def is_edited(module: Module, node: ast.expr, helper: str) -> bool:
    outer = module.parent(node)
    if helper not in _SHARDS:
        return isinstance(outer, ast.Call) and node in outer.args and _is_named(outer.func, helper)
    if isinstance(outer, ast.Call) and outer.func is node:
        outer = module.parent(outer)
    call = module.parent(outer) if isinstance(outer, ast.Attribute) else None
    return isinstance(call, ast.Call) and is_shard_step(call)


def is_shard_step(call: ast.Call) -> bool:
    """Recognises `dataset.apply(shard)`."""
    return last_name(call.func) == "apply" and any(_is_named(item, *_SHARDS) for item in call.args)


def _is_named(node: ast.expr, *helpers: str) -> bool:
    """A helper's name has a suffix, as in `shard_2`, if the user has something else of that name."""
    return isinstance(node, ast.Name) and re.sub(r"_\d+$", "", node.id) in helpers


def first_work(module: Module) -> ast.stmt:
    """Returns the first top-level statement below the imports that load TensorFlow."""
    body = module.tree.body
    loading = [alias for alias in module.nodes(ast.alias) if _loads_tensorflow(module, alias)]
    statements = {module.top_statement(alias) for alias in loading if module.function(alias) is None}
    first = next((index for index, item in enumerate(body) if item in statements and _only_imports(item)), 0)
    return next((item for item in body[first:] if not _only_imports(item)), body[-1])


def _loads_tensorflow(module: Module, alias: ast.alias) -> bool:
    if package_of(module.import_target(alias)) in TENSORFLOW_PACKAGES:
        return True
    return any(item is alias and uses_tensorflow(other) for item, other in module.program.direct_imports)


def _only_imports(statement: ast.stmt) -> bool:
    """Whether a statement is an import, a docstring, or a `try` around imports."""
    if isinstance(statement, ast.Try):
        return all(map(_only_imports, statement.body))
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or isinstance(statement, ast.Import | ast.ImportFrom)
