"""Whether a file is run or imported, and how it already stands towards the NPU."""

from __future__ import annotations

import ast
from itertools import chain

from npumigrate.analysis.module import Module, per_module
from npumigrate.analysis.names import NPU_PACKAGES, TENSORFLOW_PACKAGES, package_of
from npumigrate.analysis.scopes import FUNCTIONS, start_of
from npumigrate.analysis.signatures import last_name

_NOT_WORK = (*FUNCTIONS, ast.ClassDef, ast.Import, ast.ImportFrom)


def is_main_guard(statement: ast.AST) -> bool:
    if not (isinstance(statement, ast.If) and isinstance(statement.test, ast.Compare)):
        return False
    sides = (statement.test.left, *statement.test.comparators)
    return any(isinstance(side, ast.Name) and side.id == "__name__" for side in sides) and any(
        isinstance(side, ast.Constant) and side.value == "__main__" for side in sides
    )


def ends_the_run(statement: ast.stmt) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(statement, ast.Raise) or (isinstance(call, ast.Call) and last_name(call.func) == "exit")


def is_imported(module: Module) -> bool:
    """Whether other files are seen to import this one."""
    return bool(module.path and module.path.name == "__init__.py") or bool(module.project.importers(module))


@per_module
def is_entry_script(module: Module) -> bool:
    """Whether people run this file: it has a main guard, or it does work when loaded and nothing imports it."""
    if module.source.is_notebook or any(map(is_main_guard, module.tree.body)):
        return True
    work = (
        node for statement in module.tree.body if not isinstance(statement, _NOT_WORK) for node in ast.walk(statement)
    )
    return any(isinstance(node, ast.Call) for node in work) and not is_imported(module)


@per_module
def npu_imports(module: Module) -> list[ast.alias]:
    """The file's own imports of npu_bridge or npu_device."""
    return [alias for alias in module.nodes(ast.alias) if package_of(module.import_target(alias)) in NPU_PACKAGES]


@per_module
def tensorflow_imports(module: Module) -> list[ast.alias]:
    """The imports that load TensorFlow, by name or through one of the user's modules."""
    packages = TENSORFLOW_PACKAGES | NPU_PACKAGES
    found = {alias for alias in module.nodes(ast.alias) if package_of(module.import_target(alias)) in packages}
    first = min(
        (start_of(alias) for alias in found if module.parent(module.parent(alias)) is module.tree),
        default=None,
    )
    for alias, imported in module.project.imports(module, before=first):
        if uses_tensorflow(imported):
            found.add(alias)
    return sorted(found, key=start_of)


@per_module
def uses_tensorflow(module: Module) -> bool:
    """Whether the file imports TensorFlow or Keras, or one of the user's modules that does."""
    modules = chain([module], (imported for _, imported in module.project.reachable(module)))
    return any(item.imported_packages & (TENSORFLOW_PACKAGES | NPU_PACKAGES) for item in modules)
