"""Where an added import goes, so that TensorFlow loads no earlier than it did and no name is hidden."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.engine.statements import is_elif
from npumigrate.frameworks.imports import npu_imports, tensorflow_imports
from npumigrate.frameworks.names import NPU_INIT, NPU_INIT_NAMES, TENSORFLOW_PACKAGES, canonical, package_of
from npumigrate.semantics.bindings import always_precedes, top_level
from npumigrate.semantics.entry import ends_the_run, is_entry_script
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.scopes import FUNCTIONS, Binding, end_of, index_in, start_of
from npumigrate.semantics.signatures import last_name

_IMPORTS = (ast.Import, ast.ImportFrom)
_SET_UP = ("os.environ", "os.putenv", "sys.path", "site.addsitedir")
_HARMLESS_TENSORFLOW = ("tensorflow.flags.", "tensorflow.app.flags.", "tensorflow.logging.")


class Place(NamedTuple):
    statement: ast.stmt
    after: bool = True

    @property
    def position(self) -> tuple[int, int]:
        return end_of(self.statement) if self.after else start_of(self.statement)


def place_for_tensorflow(module: Module, use: ast.AST) -> Place:
    """For an import that loads TensorFlow: with the file's imports, unless the file loads it late or optionally."""
    function = module.function(use)
    for alias in _lazy_imports(module).get(function, []):
        if end_of(alias) <= start_of(use) and always_precedes(module, alias, use):
            return Place(module.statement(alias))
    place = top_place(module)
    is_lazy = any(outer in _lazy_imports(module) for outer in module.ancestors(use))
    if place and place.position <= start_of(use) and not is_lazy:
        return place
    return _just_before(module, use)


def place_for_library(module: Module, use: ast.AST) -> Place:
    """For an import with no side effects: after the file's first imports."""
    body = module.tree.body
    first = next((at for at, statement in enumerate(body) if isinstance(statement, _IMPORTS)), None)
    if first is None or any(map(_has_calls, body[:first])):
        return _just_before(module, module.top_statement(use))
    place = Place(body[_end_of_imports(module, first)])
    return place if place.position <= start_of(use) else _just_before(module, use)


def _just_before(module: Module, use: ast.AST) -> Place:
    """Above the statement of a node, but not in a class body, where the name would become an attribute."""
    statement = module.statement(use)
    while isinstance(module.parent(statement), ast.ClassDef) or is_elif(module.source, statement):
        statement = module.statement(module.parent(statement))
    return Place(statement, after=False)


@per_module
def _lazy_imports(module: Module) -> dict[ast.AST | None, list[ast.alias]]:
    """Imports of TensorFlow inside functions, in a file that does not load it at the top before them."""
    lazy: dict[ast.AST | None, list[ast.alias]] = {}
    first = _first_load(module)
    for alias in tensorflow_imports(module):
        function = module.function(alias)
        if function and (first is None or start_of(function) < start_of(module.tree.body[first])):
            lazy.setdefault(function, []).append(alias)
    return lazy


@per_module
def _first_load(module: Module) -> int | None:
    """The index of the first top-level statement that is sure to load TensorFlow."""
    loading = {module.parent(alias) for alias in tensorflow_imports(module)}
    holders = dict.fromkeys(module.top_statement(statement) for statement in sorted(loading, key=start_of))
    return next((index_in(module.tree.body, holder) for holder in holders if _loads(holder, loading)), None)


def _loads(statement: ast.stmt, loading: set[ast.AST]) -> bool:
    """Whether a statement is sure to run one of the imports in `loading`, or else to end the run."""
    if isinstance(statement, ast.Try):
        blocks = [statement.body, *(handler.body for handler in statement.handlers)]
    elif isinstance(statement, ast.If):
        blocks = [statement.body, statement.orelse]
    elif isinstance(statement, ast.With):
        blocks = [statement.body]
    else:
        return statement in loading
    return all(any(_loads(inner, loading) or ends_the_run(inner) for inner in block) for block in blocks)


def _end_of_imports(module: Module, index: int) -> int:
    """The index of the last of the imports that follow a top-level statement, within its notebook cell."""
    body = module.tree.body
    while index + 1 < len(body):
        following = body[index + 1]
        if not isinstance(following, _IMPORTS) or not module.source.same_cell(body[index], following):
            break
        index += 1
    return index


@per_module
def _last_set_up(module: Module) -> int:
    """The index of the last top-level change to os.environ or sys.path before the file starts its work, or -1."""
    last, first_load = -1, _first_load(module) or 0
    for index, statement in enumerate(module.tree.body[first_load:], first_load):
        nodes = list(_run_at_once(statement))
        if any(isinstance(node, ast.Call) and _is_work(module, node) for node in nodes):
            break
        if any(_is_set_up(module, node) for node in nodes):
            last = index
    return last


def _run_at_once(statement: ast.stmt) -> Iterator[ast.AST]:
    """The nodes of a statement, without its imports and the functions that it only defines."""
    pending: list[ast.AST] = [statement]
    while pending:
        node = pending.pop()
        if not isinstance(node, (*FUNCTIONS, *_IMPORTS)):
            yield node
            pending += ast.iter_child_nodes(node)


def _has_calls(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Call) for node in _run_at_once(statement))


def _is_work(module: Module, call: ast.Call) -> bool:
    """Whether a call uses TensorFlow, or runs one of the file's own functions, which might."""
    for value in module.values(call.func):
        if value.name:
            if package_of(value.name) in TENSORFLOW_PACKAGES and not value.name.startswith(_HARMLESS_TENSORFLOW):
                return True
        elif value.module is module and isinstance(value.node, (*FUNCTIONS, ast.ClassDef, ast.Lambda)):
            return True
    return False


def _is_set_up(module: Module, node: ast.AST) -> bool:
    """True for `os.environ["X"] = "1"`, `sys.path.append(folder)` and the like."""
    if isinstance(node, ast.Call) and last_name(node.func) not in ("get", "copy", "keys", "items"):
        return any(name.startswith(_SET_UP) for name in module.names(node.func))
    if isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
        suffix = f".{node.attr}" if isinstance(node, ast.Attribute) else ""
        return any(name + suffix in _SET_UP for name in module.names(node.value))
    return False


@per_module
def top_place(module: Module) -> Place | None:
    """After the top-level imports that load TensorFlow, and the set-up among them. None if it is loaded later."""
    first = _first_load(module)
    if first is None:
        return None
    return Place(module.tree.body[_end_of_imports(module, max(first, _last_set_up(module)))])


@per_module
def star_place(module: Module) -> Place | None:
    """Where `from npu_bridge.npu_init import *` can go, if this file should have it."""
    usual, first = top_place(module), _first_load(module)
    if usual is None or first is None or npu_imports(module):
        return None
    if not is_entry_script(module) or module.program.may_be_imported or _probes_for_star_names(module):
        return None
    candidates = [usual]
    if _last_set_up(module) < first:
        candidates.append(Place(module.tree.body[first], after=False))
    return next((place for place in candidates if not _hides_a_name(module, place)), None)


def _probes_for_star_names(module: Module) -> bool:
    """Whether the file could notice a new global, as in `if "session" in locals()` or `except NameError`."""
    if any(last_name(handler.type) == "NameError" for handler in module.nodes(ast.ExceptHandler) if handler.type):
        return True
    listings = [call for name in ("locals", "vars", "dir") for call in module.calls_named(name) if not call.args]
    return bool(module.calls_named("globals")) or any(module.function(call) is None for call in listings)


def _hides_a_name(module: Module, place: Place) -> bool:
    for name in NPU_INIT_NAMES:
        for binding in top_level(module, name):
            if binding.position <= place.position and not _is_same_import(module, binding):
                return True
    # A library's star import may be where such a name comes from.
    return bool(module.starred_libraries) and any(
        node.id in NPU_INIT_NAMES and not module.bindings(node.id, node) for node in module.nodes(ast.Name)
    )


def _is_same_import(module: Module, binding: Binding) -> bool:
    """Whether the star import would bind a name to what it already is. `compat.v1` is not plain `tensorflow`."""
    return all(
        isinstance(value.node, ast.alias)
        and value.name == canonical(f"{NPU_INIT}.{binding.name}")
        and ".compat." not in value.module.import_target(value.node)
        for value in module.bound_values([binding])
    )
