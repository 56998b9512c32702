"""Where a file uses Horovod, and which other files run in the same job as it."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from npumigrate.frameworks.names import package_of
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.module import Module
from npumigrate.semantics.scopes import Binding
from npumigrate.semantics.signatures import last_name
from npumigrate.semantics.values import Value

# Horovod has one module for each framework. We call these its flavours.
TENSORFLOW, TF_KERAS, KERAS = "horovod.tensorflow", "horovod.tensorflow.keras", "horovod.keras"
_FLAVOURS = (TENSORFLOW, TF_KERAS, KERAS)
_FLAVOURED = r"(horovod\.(?:tensorflow\.keras|tensorflow|keras))(?:\.(?:mpi_ops|compression|functions))?(?:\.(.+))?"
_NAMESPACES = ("", "callbacks", "Compression")


class HorovodName(NamedTuple):
    """`hvd.callbacks.X` is the member "callbacks.X". The module itself is the member ""."""

    flavour: str | None  # None for the rest of Horovod
    member: str


class HorovodUse(NamedTuple):
    """An expression with a Horovod name. See `HorovodName`."""

    node: ast.expr
    flavour: str | None  # also None where it is not known
    member: str


class OwnUses(NamedTuple):
    """The uses of the names that a file's own Horovod imports bind."""

    # Those that can be replaced where they stand, such as `hvd.rank`.
    direct: list[HorovodUse]
    # By import, those that need its name to stay bound: `f(hvd)`, `if hvd`, or a name with several meanings.
    indirect: dict[ast.alias, list[ast.expr]]


def split(name: str) -> HorovodName:
    match = re.fullmatch(_FLAVOURED, name)
    return HorovodName(match[1], match[2] or "") if match else HorovodName(None, name)


@per_module
def horovod_imports(module: Module) -> list[ast.alias]:
    """Returns all imports of Horovod, if one is for TensorFlow or Keras. PyTorch and MXNet files have none."""
    if "horovod" not in module.imported_packages:
        return []
    aliases = [alias for alias in module.nodes(ast.alias) if package_of(module.import_target(alias)) == "horovod"]
    return aliases if any(split(module.import_target(alias)).flavour for alias in aliases) else []


def starts_horovod(module: Module) -> bool:
    """Whether a file imports Horovod and calls an `init()`."""
    return bool(horovod_imports(module) and module.calls_named("init"))


def bound_name(alias: ast.alias) -> str:
    return alias.asname or package_of(alias.name)


def bound_target(module: Module, alias: ast.alias) -> str:
    """Returns what the name that an import binds stands for: `import a.b` binds `a`."""
    is_plain = isinstance(module.parent(alias), ast.Import) and not alias.asname
    return package_of(alias.name) if is_plain else module.import_target(alias)


@per_module
def own_uses(module: Module) -> OwnUses:
    aliases = horovod_imports(module)
    names = {bound_name(alias) for alias in aliases}
    uses = OwnUses([], {})
    for node in module.nodes(ast.Name):
        if node.id not in names or isinstance(node.ctx, ast.Store):
            continue
        bindings = module.bindings(node.id, node)
        if any(item.node in module.index.star_imports for item in bindings):
            # A star import of the user's own module only repeats the file's import.
            bindings = _own_global(module, node.id) or bindings
        imports = [item.node for item in bindings if isinstance(item.node, ast.alias) and item.node in aliases]
        if not imports:
            continue
        other_values = module.bound_values([item for item in bindings if item.node not in imports])
        targets = {bound_target(module, alias) for alias in imports}
        has_one_meaning = len(targets) == 1 and all(value.is_none for value in other_values)
        use = _whole_use(module, node, min(targets))
        is_bare_module = use.node is node and not use.member
        if has_one_meaning and not is_bare_module:
            uses.direct.append(use)
        else:
            for alias in imports:
                uses.indirect.setdefault(alias, []).append(node)
    return uses


def _own_global(module: Module, name: str) -> list[Binding]:
    """Returns the file's own bindings of a global, if one of them imports Horovod."""
    bindings = module.index.top.bindings.get(name, [])
    return bindings if any(item.node in horovod_imports(module) for item in bindings) else []


def _whole_use(module: Module, node: ast.expr, name: str) -> HorovodUse:
    """Returns the use `hvd.callbacks.X` for its node `hvd`, which stands for `name`."""
    while name == "horovod" or split(name).member in _NAMESPACES:
        outer = module.parent(node)
        if not isinstance(outer, ast.Attribute):
            break
        node, name = outer, f"{name}.{outer.attr}"
    return HorovodUse(node, *split(name))


def is_exported(module: Module, alias: ast.alias, job: Collection[Module]) -> bool:
    """Whether another file gets the name that an import binds, as `from common import hvd` does."""
    name = bound_name(alias)
    if not any(binding.node is alias for binding in _own_global(module, name)):
        return False
    values = (value for other in job if other.path != module.path for value in _from_other_files(other, name))
    return any(
        value.module.path == module.path and isinstance(value.node, ast.alias) and bound_name(value.node) == name
        for value in values
    )


def _from_other_files(module: Module, name: str) -> Iterator[Value]:
    """Yields what a file gets from `from a import name`, from `a.name`, and from `name` after a star import."""
    for alias in module.nodes(ast.alias):
        if alias.name == name:
            yield from module.values(alias)
    may_be_from_a_star = module.index.star_imports and not _own_global(module, name)
    for read in reads_of(module, name):
        if isinstance(read, ast.Attribute):
            for owner in module.values(read.value):
                yield from module.member(owner, name)
        elif may_be_from_a_star:
            yield from module.values(read)


def passed_uses(module: Module, importer: Module, members: Collection[str]) -> Iterator[HorovodUse]:
    """Yields a file's uses of a Horovod module that `importer` may have passed to it.

        def build(comm):
            return comm.rank()

    The value often comes from a dictionary or an attribute and cannot be traced, so the name `hvd` counts too.
    """
    direct = {use.node for use in own_uses(module).direct}
    for node in module.nodes(ast.Attribute):
        is_named = last_name(node.value) == "hvd"
        origins = module.values(node.value, everywhere=is_named or node.attr in members)
        values = [value for value in origins if not value.is_none]
        is_traced = any(value.name in _FLAVOURS and value.module.path == importer.path for value in values)
        if is_traced or (is_named and not all(map(_is_another_module, values))):
            use = _whole_use(module, node.value, TENSORFLOW)
            if use.node not in direct:
                yield use._replace(flavour=None)


def _is_another_module(value: Value) -> bool:
    return value.name not in _FLAVOURS if value.name else isinstance(value.node, ast.Module)


def job_files(module: Module) -> list[Module]:
    """Returns the files of a module's program, and of every program that shares a Horovod file with it."""
    found = {module.path: module}
    users = [module]
    for user in users:
        for other in user.program.files:
            if other.path not in found:
                found[other.path] = other
                if horovod_imports(other):
                    users.append(other)
    return list(found.values())
