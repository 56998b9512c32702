"""Where a file uses Horovod, and which other files run in the same process as it."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from npumigrate.frameworks.names import package_of
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.scopes import Binding
from npumigrate.semantics.signatures import last_name
from npumigrate.semantics.values import Value

TENSORFLOW, TF_KERAS, KERAS = "horovod.tensorflow", "horovod.tensorflow.keras", "horovod.keras"
_FLAVOURS = (TENSORFLOW, TF_KERAS, KERAS)
_FLAVOURED = r"(horovod\.(?:tensorflow\.keras|tensorflow|keras))(?:\.(?:mpi_ops|compression|functions))?(?:\.(.+))?"
_NAMESPACES = ("", "callbacks", "Compression")


class Use(NamedTuple):
    """`hvd.callbacks.X` is the member "callbacks.X". The module itself, as in `f(hvd)`, is the member ""."""

    node: ast.expr
    flavour: str | None  # None for the rest of Horovod, and where it is not known
    member: str


def split(name: str) -> tuple[str | None, str]:
    """The flavour and member of a dotted name."""
    match = re.fullmatch(_FLAVOURED, name)
    return (match[1], match[2] or "") if match else (None, name)


@per_module
def horovod_imports(module: Module) -> list[ast.alias]:
    """All of them, in a file that imports Horovod for TensorFlow or Keras. PyTorch and MXNet files have none."""
    if "horovod" not in module.imported_packages:
        return []
    aliases = [alias for alias in module.nodes(ast.alias) if package_of(module.import_target(alias)) == "horovod"]
    return aliases if any(split(module.import_target(alias))[0] for alias in aliases) else []


def starts_horovod(module: Module) -> bool:
    """Whether a file imports Horovod and calls an `init()`."""
    return bool(horovod_imports(module) and module.calls_named("init"))


def bound_name(alias: ast.alias) -> str:
    return alias.asname or package_of(alias.name)


def bound_target(module: Module, alias: ast.alias) -> str:
    """What the name that an import binds stands for: `import a.b` binds `a`."""
    is_plain = isinstance(module.parent(alias), ast.Import) and not alias.asname
    return package_of(alias.name) if is_plain else module.import_target(alias)


class Uses(NamedTuple):
    direct: list[Use]
    # Imports whose name must stay bound, with the places that need it: the module is handed on or tested there,
    # or the name has another meaning on some runs.
    handles: dict[ast.alias, list[ast.expr]]


@per_module
def own_uses(module: Module) -> Uses:
    """The uses of the names that the file's own Horovod imports bind."""
    aliases = horovod_imports(module)
    names = {bound_name(alias) for alias in aliases}
    uses = Uses([], {})
    for node in module.nodes(ast.Name) if aliases else ():
        if node.id not in names or isinstance(node.ctx, ast.Store):
            continue
        bindings = module.bindings(node.id, node)
        if any(item.node in module.index.star_imports for item in bindings):
            # A star import of the user's own module only repeats the file's import.
            bindings = _own_global(module, node.id) or bindings
        imports = [item.node for item in bindings if isinstance(item.node, ast.alias) and item.node in aliases]
        if not imports:
            continue
        others = module.bound_values([item for item in bindings if item.node not in imports])
        targets = {bound_target(module, alias) for alias in imports}
        use = _climb(module, node, min(targets))
        if len(targets) == 1 and all(value.is_none for value in others) and (use.member or use.node is not node):
            uses.direct.append(use)
        else:
            for alias in imports:
                uses.handles.setdefault(alias, []).append(node)
    return uses


def _own_global(module: Module, name: str) -> list[Binding]:
    """The file's own bindings of a global, if one of them imports Horovod."""
    bindings = module.index.top.bindings.get(name, [])
    return bindings if any(item.node in horovod_imports(module) for item in bindings) else []


def _climb(module: Module, node: ast.expr, name: str) -> Use:
    while (name == "horovod" or split(name)[1] in _NAMESPACES) and isinstance(module.parent(node), ast.Attribute):
        outer: ast.Attribute = module.parent(node)  # type: ignore[assignment]
        node, name = outer, f"{name}.{outer.attr}"
    return Use(node, *split(name))


def is_exported(module: Module, alias: ast.alias, others: Collection[Module]) -> bool:
    """Whether another file gets the name that an import binds, as `from common import hvd` does."""
    name = bound_name(alias)
    return any(binding.node is alias for binding in _own_global(module, name)) and any(
        value.module.path == module.path and isinstance(value.node, ast.alias) and bound_name(value.node) == name
        for other in others
        if other.path != module.path and name in other.source.text
        for value in _borrowed(other, name)
    )


def _borrowed(module: Module, name: str) -> Iterator[Value]:
    """What a file gets under a name from other files."""
    for alias in module.nodes(ast.alias):
        if alias.name == name:
            yield from module.values(alias)
    for attribute in module.nodes(ast.Attribute):
        for owner in module.values(attribute.value) if attribute.attr == name else ():
            yield from module.member(owner, name)
    if module.index.star_imports and not _own_global(module, name):
        yield from (value for node in module.nodes(ast.Name) if node.id == name for value in module.values(node))


def handed_uses(module: Module, owner: Module, vocabulary: Collection[str]) -> Iterator[Use]:
    """Uses in a file of a Horovod module that `owner` may have handed to it.

    Such a value is often out of the tracer's reach, in a dictionary or an attribute, so the usual name counts too.
    """
    direct = {use.node for use in own_uses(module).direct}
    for node in module.nodes(ast.Attribute):
        is_named = last_name(node.value) == "hvd"
        origins = module.values(node.value, everywhere=is_named or node.attr in vocabulary)
        values = [value for value in origins if not value.is_none]
        is_traced = any(value.name in _FLAVOURS and value.module.path == owner.path for value in values)
        if is_traced or (is_named and not all(map(_is_another_module, values))):
            use = _climb(module, node.value, TENSORFLOW)
            if use.node not in direct:
                yield use._replace(flavour=None)


def _is_another_module(value: Value) -> bool:
    return value.name not in _FLAVOURS if value.name else isinstance(value.node, ast.Module)


def same_job(module: Module) -> list[Module]:
    """The file, and those that share a process with it or with another of them that imports Horovod."""
    project = module.project
    found = {module.path: module}
    starts, above = [module], set()
    for start in starts:
        roots = [start]
        for root in roots:
            if root.path not in above:
                above.add(root.path)
                roots += project.importers(root)
        pending = [*roots[1:], *(imported for _, imported in project.imports(start))]
        for other in pending:
            if other.path not in found:
                found[other.path] = other
                pending += [imported for _, imported in project.imports(other)]
                starts += [other] if horovod_imports(other) else []
    return list(found.values())
