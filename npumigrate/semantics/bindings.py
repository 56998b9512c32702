"""Which bindings of a name can be the one that a use of it sees."""

from __future__ import annotations

import ast
from bisect import bisect_right
from typing import TYPE_CHECKING

from npumigrate.semantics.scopes import FUNCTIONS, Binding, Scope, end_of, start_of

if TYPE_CHECKING:
    from npumigrate.semantics.module import Module

# Bounds the work on a name that is bound over and over; the nearest bindings tell what it is.
_MOST_BINDINGS = 24
_END = (2**31, 0)


def reaching(module: Module, name: str, use: ast.AST) -> list[Binding]:
    """The bindings of `name` that may hold at `use`. Empty for builtins and unknown names."""
    index = module.index
    scope: Scope | None = index.scope_of(use)
    innermost = scope
    runs_later = False  # the use is in a function, which may be called after anything in the outer scope
    while scope is not None:
        is_class = isinstance(scope.node, ast.ClassDef)
        if name in scope.redirected and scope.parent:
            runs_later = True
            scope = index.top if scope.redirected[name] else scope.parent
            continue
        bindings = top_level(module, name) if scope is index.top else scope.bindings.get(name)
        if bindings and (scope is innermost or not is_class):
            found = bindings if len(bindings) == 1 else _in_force(module, scope, bindings, use, runs_later)
            if not is_class or any(binding.position <= start_of(use) for binding in found):
                return found
        runs_later = runs_later or isinstance(scope.node, (*FUNCTIONS, ast.Lambda))
        scope = scope.parent
    return []


def at_end(module: Module, scope: Scope, name: str) -> list[Binding]:
    """The bindings that may hold once a module or class body has run."""
    bindings = top_level(module, name) if scope is module.index.top else scope.bindings.get(name, [])
    return _latest(module, scope, bindings, _END, scope.node)


def top_level(module: Module, name: str) -> list[Binding]:
    """Every module-level binding of a name, those of star imports included."""
    own = module.index.top.bindings.get(name, [])
    starred = [
        Binding(name, star, end_of(module.parent(star)))
        for star in module.index.star_imports
        if name in module.names_from_star(star)
    ]
    return sorted([*own, *starred], key=lambda binding: binding.position) if starred else own


def star_names(module: Module, star: ast.alias) -> frozenset[str]:
    """The names that a star import is known to bind."""
    names: set[str] = set()
    pending, seen = [(module, star)], {module.path}
    while pending:
        importer, alias = pending.pop()
        names.update(module.project.libraries.star_names.get(importer.import_target(alias).removesuffix(".*"), ()))
        source = importer.star_source(alias)
        if source is None or source.path in seen:
            continue
        seen.add(source.path)
        listed = _listed_in_all(source)
        if listed is not None:
            names.update(listed)
        else:
            names.update(name for name in source.index.top.bindings if not name.startswith("_"))
            pending += [(source, inner) for inner in source.index.star_imports]
    return frozenset(names)


def _listed_in_all(module: Module) -> list[str] | None:
    values = [module.assigned_value(binding.node) for binding in module.index.top.bindings.get("__all__", [])]
    if len(values) != 1 or not isinstance(values[0], ast.List | ast.Tuple):
        return None
    return [str(item.value) for item in values[0].elts if isinstance(item, ast.Constant)]


def _in_force(module: Module, scope: Scope, bindings: list[Binding], use: ast.AST, runs_later: bool) -> list[Binding]:
    position = start_of(use)
    found = _latest(module, scope, bindings, position, use)
    first_later = bisect_right(bindings, position, key=lambda binding: binding.position)
    later = bindings[first_later : first_later + _MOST_BINDINGS]
    if runs_later:
        return found + later
    loops = [node for node in module.ancestors(use) if isinstance(node, ast.For | ast.While)]
    settled = bool(found) and always_precedes(module, found[0].node, use)
    for binding in later:
        comes_round = any(
            binding.position <= end_of(loop) and not (settled and found[0].position >= start_of(loop)) for loop in loops
        )
        if comes_round or module.index.scope_of(binding.node) is not scope:
            found.append(binding)
    return found


def _latest(
    module: Module, scope: Scope, bindings: list[Binding], position: tuple[int, int], use: ast.AST
) -> list[Binding]:
    """The bindings before a position, back to the first one that is sure to have run."""
    last = bisect_right(bindings, position, key=lambda binding: binding.position)
    found = []
    for binding in reversed(bindings[max(last - _MOST_BINDINGS, 0) : last]):
        if not in_other_branch(module, binding.node, use):
            found.append(binding)
            if module.index.scope_of(binding.node) is scope and always_precedes(module, binding.node, use):
                break
    return found[::-1]


def always_precedes(module: Module, earlier: ast.AST, use: ast.AST) -> bool:
    """Whether code that stands before `use` has run whenever `use` is reached."""
    if isinstance(earlier, ast.arg):
        return True
    around_use = {use, *module.ancestors(use)}
    statement = module.statement(earlier)
    if statement in around_use:
        return True
    if isinstance(statement, ast.For | ast.Try):
        return False
    owner = module.parent(statement)
    while isinstance(owner, ast.With) and owner not in around_use:
        statement, owner = owner, module.parent(owner)
    if owner not in around_use:
        return False
    if isinstance(owner, ast.If | ast.Try | ast.For | ast.While):
        return any(sibling in around_use for sibling in module.block_of(statement))
    return True


def in_other_branch(module: Module, first: ast.AST, second: ast.AST) -> bool:
    """Whether two nodes are on opposite sides of one `if`."""
    sides = dict(module.branches(first))
    return bool(sides) and any(sides.get(node, side) != side for node, side in module.branches(second))
