"""Which of a file's imports load TensorFlow or npu_bridge."""

from __future__ import annotations

import ast

from npumigrate.frameworks.helper_files import TENSORFLOW_HELPERS
from npumigrate.frameworks.names import NPU_PACKAGES, TENSORFLOW_PACKAGES, package_of
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.scopes import start_of

_PACKAGES = TENSORFLOW_PACKAGES | NPU_PACKAGES | TENSORFLOW_HELPERS


@per_module
def npu_imports(module: Module) -> list[ast.alias]:
    """The file's own imports of npu_bridge or npu_device."""
    return [alias for alias in module.nodes(ast.alias) if package_of(module.import_target(alias)) in NPU_PACKAGES]


@per_module
def tensorflow_imports(module: Module) -> list[ast.alias]:
    """The imports that load TensorFlow, by name or through one of the user's modules."""
    found = {alias for alias in module.nodes(ast.alias) if package_of(module.import_target(alias)) in _PACKAGES}
    first = min(
        (start_of(alias) for alias in found if module.parent(module.parent(alias)) is module.tree),
        default=None,
    )
    for alias, imported in module.program.direct_imports:
        if (first is None or start_of(alias) < first) and uses_tensorflow(imported):
            found.add(alias)
    return sorted(found, key=start_of)


@per_module
def uses_tensorflow(module: Module) -> bool:
    """Whether the file imports TensorFlow or Keras, or one of the user's modules that does."""
    if module.imported_packages & _PACKAGES:
        return True
    return any(other.imported_packages & _PACKAGES for other in module.program.imported)
