"""Which bindings of a name a use of it can see."""

from __future__ import annotations

import ast
from bisect import bisect_left, bisect_right
from operator import attrgetter
from typing import TYPE_CHECKING

from npumigrate.semantics.caching import per_module
from npumigrate.semantics.scopes import FUNCTIONS, Binding, Scope, end_of, start_of
from npumigrate.semantics.signatures import dotted
from npumigrate.semantics.star_imports import star_names

if TYPE_CHECKING:
    from npumigrate.semantics.module import Module

# A use that may see more bindings than this is taken to see all of them. That loses none, and lets all such uses
# share one answer, so time grows in step with the file.
MANY = 32

_END = (2**31, 0)
_position = attrgetter("position")


def reaching(module: Module, name: str, use: ast.AST) -> list[Binding]:
    """The bindings of `name` that may hold at `use`. Empty for builtins and unknown names."""
    index = module.index
    scope: Scope | None = index.scope_of(use)
    innermost = scope
    runs_later = False  # the use is in a function, which may be called after anything in the outer scope
    while scope is not None:
        if name in scope.redirected and scope.parent:
            runs_later = True
            scope = index.top if scope.redirected[name] else scope.parent
            continue
        is_class = type(scope.node) is ast.ClassDef
        bindings = top_level(module, name) if scope is index.top else scope.bindings.get(name)
        if bindings and (scope is innermost or not is_class):
            found = bindings if len(bindings) == 1 else _in_force(module, scope, bindings, use, runs_later)
            # A class body reads the outer name until it has bound its own.
            if not is_class or any(binding.position <= start_of(use) for binding in found):
                return found
        runs_later = runs_later or isinstance(scope.node, (*FUNCTIONS, ast.Lambda))
        scope = scope.parent
    return []


def at_end(module: Module, scope: Scope, name: str) -> list[Binding]:
    """The bindings that may hold once a module or class body has run."""
    bindings = top_level(module, name) if scope is module.index.top else scope.bindings.get(name, [])
    if len(bindings) <= 1:
        return bindings
    return _latest(module, scope, bindings, _END, scope.node)


def top_level(module: Module, name: str) -> list[Binding]:
    """Every module-level binding of a name, those of star imports included."""
    if module.index.star_imports:
        return _with_starred(module, name)
    return module.index.top.bindings.get(name, [])


@per_module
def _with_starred(module: Module, name: str) -> list[Binding]:
    starred = [
        Binding(name, star, end_of(module.parent(star)))
        for star in module.index.star_imports
        if name in star_names(module, star)
    ]
    return sorted([*module.index.top.bindings.get(name, []), *starred], key=_position)


def _in_force(module: Module, scope: Scope, bindings: list[Binding], use: ast.AST, runs_later: bool) -> list[Binding]:
    position = start_of(use)
    earlier = _latest(module, scope, bindings, position, use)
    if earlier is bindings:
        return bindings
    first_later = bisect_right(bindings, position, key=_position)
    if runs_later:
        end = len(bindings)
    else:
        loop = _repeating_loop(module, earlier, use)
        end = bisect_right(bindings, end_of(loop), key=_position) if loop else first_later
    from_inside = _bound_from_inside(module, scope, bindings[0].name)
    if max(end - first_later, len(from_inside)) > MANY:
        return bindings
    found = earlier + bindings[first_later:end]
    found += [binding for binding in from_inside if binding.position > position and binding not in found]
    return bindings if len(found) > MANY else found


def _repeating_loop(module: Module, earlier: list[Binding], use: ast.AST) -> ast.AST | None:
    """The outermost loop that can bring a later binding back to a use, because it does not always rebind first."""
    loops = [node for node in module.ancestors(use) if isinstance(node, ast.For | ast.While)]
    if not loops:
        return None
    is_settled = bool(earlier) and always_precedes(module, earlier[0].node, use)
    for loop in reversed(loops):
        if not is_settled or earlier[0].position < start_of(loop):
            return loop
    return None


@per_module
def _bound_from_inside(module: Module, scope: Scope, name: str) -> list[Binding]:
    """The bindings that functions make through `global` or `nonlocal`. They can run at any time."""
    if not module.nodes(ast.Global) and not module.nodes(ast.Nonlocal):
        return []
    return [binding for binding in scope.bindings.get(name, []) if module.index.scope_of(binding.node) is not scope]


def _latest(
    module: Module, scope: Scope, bindings: list[Binding], position: tuple[int, int], use: ast.AST
) -> list[Binding]:
    """The bindings before a position, back to the point where one of them is sure to have run."""
    last = bisect_right(bindings, position, key=_position)
    around_use = {use, *module.ancestors(use)}
    bound_sides: dict[ast.If, set[bool]] = {}
    first = 0
    for number in reversed(range(last)):
        if last - number > MANY:
            return bindings
        node = bindings[number].node
        if module.index.scope_of(node) is not scope:
            continue
        if isinstance(module.parent(node), ast.NamedExpr) and in_other_branch(module, node, use):
            continue
        if _always_precedes(module, _widened(module, node, bound_sides, around_use), around_use):
            first = number
            break
    return [binding for binding in bindings[first:last] if not in_other_branch(module, binding.node, use)]


def _widened(module: Module, node: ast.AST, bound_sides: dict[ast.If, set[bool]], around_use: set[ast.AST]) -> ast.AST:
    """The binding, or the `if` around it once the name is known to be bound on both of its sides."""
    while isinstance(node, ast.stmt | ast.alias) or isinstance(module.parent(node), ast.Assign | ast.Tuple):
        statement = module.statement(node)
        owner = module.parent(statement)
        if not isinstance(owner, ast.If) or owner in around_use or isinstance(statement, ast.For):
            break
        sides = bound_sides.setdefault(owner, set())
        sides.add(module.block_of(statement) is owner.body)
        if len(sides) < 2:
            break
        node = owner
    return node


def stores_reaching(module: Module, use: ast.Attribute) -> list[ast.Attribute]:
    """The stores to `owner.name` above a use of `owner.name` in the same scope.

    That is only the last one if it always runs. If there are more than `MANY`, it is every store in the scope.
    """
    by_owner = module.attribute_stores.get(use.attr)
    if by_owner is None:
        return []
    owner = dotted(use.value)
    stores = by_owner.get((module.index.scope_of(use).node, owner)) if owner else None
    if not stores:
        return []

    def takes_effect(store: ast.Attribute) -> tuple[int, int]:
        parent = module.parent(store)
        return end_of(parent if isinstance(parent, ast.stmt) else store)

    count = bisect_left(stores, start_of(use), key=takes_effect)
    if count and always_precedes(module, stores[count - 1], use):
        return [stores[count - 1]]
    return stores if count > MANY else stores[:count]


def always_precedes(module: Module, earlier: ast.AST, use: ast.AST) -> bool:
    """Whether code that stands before `use` has run whenever `use` is reached."""
    return _always_precedes(module, earlier, {use, *module.ancestors(use)})


def _always_precedes(module: Module, earlier: ast.AST, around_use: set[ast.AST]) -> bool:
    if isinstance(earlier, ast.arg):
        return True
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
    if not isinstance(owner, ast.If | ast.Try | ast.For | ast.While):
        return True
    block = module.block_of(statement)
    parents = module.index.parents
    return any(
        parents.get(node) is owner and isinstance(node, ast.stmt) and module.block_of(node) is block
        for node in around_use
    )


def in_other_branch(module: Module, first: ast.AST, second: ast.AST) -> bool:
    """Whether two nodes are on opposite sides of one `if`."""
    sides = dict(module.branches(first))
    return bool(sides) and any(sides.get(node, side) != side for node, side in module.branches(second))
