"""Which of the user's functions a call runs, who calls or names a function, and what always runs.

Nothing is worked out until it is asked for, and each answer is kept with its module.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from npumigrate.semantics.entry import is_main_guard
from npumigrate.semantics.identity import original_node
from npumigrate.semantics.mentions import imported_by_name, readers, reads_of
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.scopes import FUNCTIONS, Function, end_of
from npumigrate.semantics.signatures import argument, is_decorated, last_name, position_of
from npumigrate.semantics.values import Value


class Edge(NamedTuple):
    """A call, and one of the user's functions that it runs."""

    caller: Module
    call: ast.Call
    module: Module  # the file of the function
    function: Function
    # How many leading parameters are filled already, by `self` or a partial. None where a runner gives the arguments.
    filled: int | None

    def argument(self, parameter: ast.arg) -> ast.expr | None:
        """Returns what this call is seen to pass for one of the function's parameters."""
        if self.filled is None:
            return None
        return _argument_for(self.function, parameter, self.call, self.filled)


class Reference(NamedTuple):
    """An expression that may name a function, to call it or to pass it on."""

    module: Module  # the file of the expression
    node: ast.expr
    function: Function
    is_method: bool

    @property
    def call(self) -> ast.Call | None:
        """The call that gives the function its arguments: `f(...)` or `partial(f, ...)`."""
        outer = self.module.parent(self.node)
        if not isinstance(outer, ast.Call):
            return None
        is_partial = last_name(outer.func) == "partial" and outer.args[:1] == [self.node]
        return outer if outer.func is self.node or is_partial else None

    def argument(self, parameter: ast.arg) -> ast.expr | None:
        """Returns what `call` is seen to pass for one of the function's parameters."""
        call = self.call
        if call is None:
            return None
        filled = 1 if self.is_method else 0
        if call.func is not self.node:
            filled -= 1  # the first argument of `partial` is the function itself
        return _argument_for(self.function, parameter, call, filled)


def _argument_for(function: Function, parameter: ast.arg, call: ast.Call, filled: int) -> ast.expr | None:
    if parameter in (function.args.vararg, function.args.kwarg):
        return None
    position = position_of(function, parameter)
    if position is None:
        return argument(call, parameter.arg)
    return argument(call, parameter.arg, position - filled)


# From a call to its functions


@per_module
def callees(module: Module, call: ast.Call) -> list[Edge]:
    """Returns the user's functions that a call may run, in any file.

    `Model()` runs `__init__`, `model()` runs `__call__`, `partial(f, 1)()` and `app.run(f)` run `f`, and `app.run()`
    runs `main`.
    """
    values: Iterable[Value] = module.values(call.func)
    runners = module.project.libraries.runners
    runner_keyword = next((runners[value.name] for value in values if value.name and value.name in runners), None)
    if runner_keyword:
        values = _given_to_runner(module, call, runner_keyword)
    edges = []
    for target, filled in _functions(values):
        assert isinstance(target.node, FUNCTIONS)
        if _takes_self(target.module, target.node) and not _passes_self(module, call, target.node):
            filled += 1
        edges.append(Edge(module, call, target.module, target.node, None if runner_keyword else filled))
    return edges


def functions_of(module: Module, node: ast.expr) -> list[Value]:
    """Returns the user's functions that would run if an expression were called, as `work` in `Thread(target=work)`."""
    return [function for function, _ in _functions(module.values(node))]


def _given_to_runner(module: Module, call: ast.Call, keyword: str) -> Iterable[Value]:
    given = argument(call, keyword, 0)
    if given is None or (isinstance(given, ast.Constant) and given.value is None):
        return module.meaning("main", call)
    return module.values(given)


def _functions(values: Iterable[Value]) -> Iterator[tuple[Value, int]]:
    """Yields the functions behind some callable values, each with the number of arguments that partials give it."""
    pending = [(value, 0) for value in values]
    seen = set()
    for value, filled in pending:
        if value in seen:
            continue
        seen.add(value)
        module, node = value.module, value.node
        if value.name == "functools.partial()" and isinstance(node, ast.Call) and node.args:
            pending += [(inner, filled + len(node.args) - 1) for inner in module.values(node.args[0])]
        elif value.name:
            continue
        elif value.instance_of:
            # Methods pass `self` around all the time, and seldom in order to have it called.
            if not isinstance(node, ast.arg):
                pending += [(method, filled) for method in module.member(value, "__call__")]
        elif isinstance(node, ast.ClassDef):
            pending += [(method, filled) for method in module.member(value, "__init__")]
        elif isinstance(node, FUNCTIONS):
            yield value, filled


def _takes_self(module: Module, function: Function) -> bool:
    return isinstance(module.parent(function), ast.ClassDef) and not is_decorated(function, "staticmethod")


def _passes_self(module: Module, call: ast.Call, method: Function) -> bool:
    """Returns True for `Base.method(self, ...)`."""
    if not isinstance(call.func, ast.Attribute) or call.func.attr != method.name:
        return False
    if is_decorated(method, "classmethod"):
        return False
    return any(isinstance(owner.node, ast.ClassDef) for owner in module.values(call.func.value))


# From a function to its uses


def callers(module: Module, function: Function) -> list[Edge]:
    """Returns the calls that are traced to a function, in its own file and in the files that import it."""
    key = original_node(module, function)
    edges = [edge for file in (module, *module.program.direct_importers) for edge in _edges_to(file).get(key, [])]
    # An importer sees the file as it was before this run's edits.
    return [edge._replace(module=module, function=function) for edge in edges]


@per_module
def references(module: Module, function: Function) -> list[Reference]:
    """Returns the expressions that may name a function, in its own file and in the files that import it.

    Unlike `callers`, this errs towards too many: a method, or a name in another file, is matched by its spelling.
    """
    if isinstance(module.parent(function), ast.ClassDef):
        reads = [read for read in reads_of(module, function.name) if isinstance(read, ast.Attribute)]
        places: list[tuple[Module, ast.expr]] = [(module, read) for read in reads]
    else:
        places = [(module, read) for read in readers(module, function.name, function)]
    if module.function(function) is None:
        places += imported_by_name(module, function.name)
    return [Reference(owner, read, function, _takes_self(module, function)) for owner, read in places]


@per_module
def _edges_to(module: Module) -> dict[ast.AST, list[Edge]]:
    """Returns a file's calls by the function that they run, as that is in its unedited file."""
    edges: dict[ast.AST, list[Edge]] = {}
    for call in module.nodes(ast.Call):
        for edge in callees(module, call):
            edges.setdefault(original_node(edge.module, edge.function), []).append(edge)
    return edges


# What runs, and when


def calls_in(module: Module, scope: ast.AST) -> list[ast.Call]:
    """Returns the calls in a function's own body, in running order. For `module.tree`, those outside any function."""
    return _calls_by_scope(module).get(scope, [])


def scope_of(module: Module, node: ast.AST) -> ast.AST:
    """Returns the function whose call runs a node, or the file's tree. Decorators and defaults run with the `def`."""
    inner = node
    for outer in module.ancestors(node):
        if isinstance(outer, FUNCTIONS) and isinstance(inner, ast.stmt):
            return outer
        inner = outer
    return module.tree


@per_module
def _calls_by_scope(module: Module) -> dict[ast.AST, list[ast.Call]]:
    calls: dict[ast.AST, list[ast.Call]] = {}
    for call in sorted(module.nodes(ast.Call), key=end_of):
        calls.setdefault(scope_of(module, call), []).append(call)
    return calls


def conditions_around(module: Module, node: ast.AST) -> Iterator[ast.AST]:
    """Yields what may keep a node from running when its function runs, innermost first.

    That is an `if`, `a if b else c`, `and`, `or`, `except`, `case` or lambda. The main guard is taken to be true, and
    a loop to run at least once. An early `return` is not considered.
    """
    inner = node
    for outer in module.ancestors(node):
        if isinstance(outer, FUNCTIONS) and isinstance(inner, ast.stmt):
            return
        if _may_skip(module, outer, inner):
            yield outer
        inner = outer


def _may_skip(module: Module, outer: ast.AST, inner: ast.AST) -> bool:
    if isinstance(outer, ast.If) and isinstance(inner, ast.stmt):
        return not (is_main_guard(outer) and module.block_of(inner) is outer.body)
    if isinstance(outer, ast.IfExp):
        return inner is not outer.test
    if isinstance(outer, ast.BoolOp):
        return inner is not outer.values[0]
    return isinstance(outer, ast.ExceptHandler | ast.match_case | ast.Lambda)


def is_conditional(module: Module, node: ast.AST) -> bool:
    """Returns whether a node may be skipped when its own function runs. See `conditions_around`."""
    return any(conditions_around(module, node))


ConditionTest = Callable[[Module, ast.AST], bool]


def always_runs(module: Module, node: ast.AST, is_conditional: ConditionTest = is_conditional) -> bool:
    """Returns whether every run of this file as a script reaches a node, through any number of its own functions.

    A caller that knows more about conditions can pass its own `is_conditional`, which must be a module-level function.
    """
    if is_conditional(module, node):
        return False
    scope = scope_of(module, node)
    return scope is module.tree or scope in _sure_scopes(module, is_conditional)


@per_module
def _sure_scopes(module: Module, is_conditional: ConditionTest) -> set[ast.AST]:
    found: set[ast.AST] = {module.tree}
    pending: list[ast.AST] = [module.tree]
    while pending:
        for call in calls_in(module, pending.pop()):
            function = _only_callee(module, call)
            if function and function not in found and not is_conditional(module, call):
                found.add(function)
                pending.append(function)
    return found


def _only_callee(module: Module, call: ast.Call) -> Function | None:
    edges = callees(module, call)
    return edges[0].function if len(edges) == 1 and edges[0].module is module else None


def calls_in_running_order(
    module: Module, is_conditional: ConditionTest = is_conditional
) -> Iterator[tuple[ast.Call, bool]]:
    """Yields the calls that a run of this file may make, each with whether the run is sure to make it at that point.

    The calls of one of the file's own functions follow the first call of that function, and come only once.
    """
    entered: set[ast.AST] = set()
    pending = [(call, True) for call in reversed(calls_in(module, module.tree))]
    while pending:
        call, is_scope_sure = pending.pop()
        is_sure = is_scope_sure and not is_conditional(module, call)
        yield call, is_sure
        edges = callees(module, call)
        for edge in reversed(edges):
            if edge.module is module and edge.function not in entered:
                entered.add(edge.function)
                body = calls_in(module, edge.function)
                pending += [(inner, is_sure and len(edges) == 1) for inner in reversed(body)]
