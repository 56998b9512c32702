"""Initialise variables and dataset iterators in separate `run` calls.

An iterator's initialiser cannot run on the NPU, and takes whatever is run with it to the CPU. The variables on the
device then stay at zero, with no error: the loss just does not fall.

A list or `tf.group` that only one `run` statement uses is split, with the variables first. Others are reported.
"""

# Source: https://github.com/hicann/tensorflow,
# docs/zh/tfadapter_1/migration/faq/variable_preprocess_init_subgraph_error_fix.md

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from enum import Enum, auto

from npumigrate.frameworks.configs.usage import assigned_variable
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, Value
from npumigrate.semantics.mentions import readers, reads_of, words_in
from npumigrate.semantics.signatures import argument, dotted, last_name

PHASE = Phase.REPAIR
SKIPS_OTHER_DEVICES = True
EXAMPLE = """\
import tensorflow as tf


def start(sess, dataset):
    iterator = dataset.make_initializable_iterator()
    sess.run([tf.global_variables_initializer(), iterator.initializer])
"""

_GROUP = "tensorflow.group"
_VARIABLE_INITIALIZERS = frozenset(
    f"tensorflow.{name}()"
    for name in """
    global_variables_initializer local_variables_initializer variables_initializer initialize_all_variables
    initialize_local_variables initialize_variables initializers.global_variables initializers.local_variables
    initializers.variables
    """.split()  # noqa: SIM905
)
_WHY = "Variables that are initialised in one run with an iterator stay at zero on the NPU."


class _Initializes(Enum):
    VARIABLES = auto()
    ITERATOR = auto()


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    bundles = [bundle for bundle in _bundles(module) if len(_ops_in(module, bundle)) > 1]
    if not bundles or not _names_an_iterator(module):
        return
    for bundle in bundles:
        # An op that initialises both is a bundle itself, and gets its own finding.
        effects = {op: _initialized_by(module, op) for op in _ops_in(module, bundle)}
        iterators = [op for op in effects if effects[op] == {_Initializes.ITERATOR}]
        if not iterators or {_Initializes.VARIABLES} not in effects.values():
            continue
        if fix := _split(module, bundle, iterators):
            yield Finding(bundle, f"{_WHY} The iterator now has a run of its own.", fix)
        else:
            # Local variables are mostly counters, which start at zero anyway.
            is_mild = all(_has_in_a_name(ast.walk(op), "local") for op in effects if op not in iterators)
            yield Finding(bundle, f"{_WHY} Run the iterator's initialiser in a call of its own.", advice=is_mild)


def _bundles(module: Module) -> list[ast.AST]:
    """Returns the expressions that may join several ops: whatever a `run` call fetches, and calls of `group`."""
    fetches = [given for call in module.calls_named("run") if (given := argument(call, "fetches", 0))]
    origins = [value.node for given in fetches for value in module.values(given) if value.module is module]
    return list(dict.fromkeys([*origins, *module.calls_named("group")]))


def _names_an_iterator(module: Module) -> bool:
    if reads_of(module, "initializer") or reads_of(module, "make_initializer"):
        return True
    return _has_in_a_name((*module.nodes(ast.Name), *module.nodes(ast.Attribute)), "iterator")


def _has_in_a_name(nodes: Iterable[ast.AST], word: str) -> bool:
    return any(word in (last_name(node) or "").lower() for node in nodes)


def _ops_in(module: Module, bundle: ast.AST) -> list[ast.expr]:
    container = _container(module, bundle)
    if isinstance(container, ast.Call):
        return container.args
    return container.elts if container else []


def _container(module: Module, bundle: ast.AST) -> ast.Call | ast.List | ast.Tuple | None:
    """Returns the node that lists a bundle's ops: the list in `[a, b]` and `tf.group([a, b])`, or `tf.group(a, b)`."""
    if isinstance(bundle, ast.List | ast.Tuple):
        return bundle
    if isinstance(bundle, ast.Call) and last_name(bundle.func) == "group" and module.resolve(bundle.func) == _GROUP:
        if len(bundle.args) == 1 and isinstance(bundle.args[0], ast.List | ast.Tuple):
            return bundle.args[0]
        return bundle
    return None


def _initialized_by(module: Module, op: ast.expr) -> set[_Initializes]:
    """Returns what an op initialises, through any depth of lists and groups."""
    found = set()
    seen: set[ast.AST] = set()
    pending = list(module.values(op, everywhere=True))
    while pending:
        value = pending.pop()
        if value.name in _VARIABLE_INITIALIZERS:
            found.add(_Initializes.VARIABLES)
        elif _is_iterator_initializer(value):
            found.add(_Initializes.ITERATOR)
        elif value.node not in seen:
            seen.add(value.node)
            for inner in _ops_in(value.module, value.node):
                pending += value.module.values(inner, everywhere=True)
    return found


def _is_iterator_initializer(value: Value) -> bool:
    """Returns True for `iterator.initializer` and `iterator.make_initializer(dataset)`."""
    node = value.node
    if isinstance(node, ast.Call):
        return last_name(node.func) == "make_initializer"
    if not (isinstance(node, ast.Attribute) and node.attr == "initializer"):
        return False
    if value.name:
        return value.name.endswith("make_initializable_iterator().initializer")
    return bool(words_in(last_name(node.value) or "") & {"iterator", "iter"})


def _split(module: Module, bundle: ast.AST, moved: list[ast.expr]) -> Fix | None:
    """Moves some ops out of a bundle, into a `run` statement below the one that runs the bundle."""
    run, container = _only_run(module, bundle, moved), _container(module, bundle)
    line = _second_run(module, run, moved) if run else None
    if run is None or container is None or line is None:
        return None
    fix = Fix(module).insert_after(module.statement(run), [line])
    if isinstance(container, ast.Call):
        # The group stays: one op fewer would shift the seeds of later ops.
        for op in moved:
            fix.remove_argument(container, op)
        return fix
    kept = [op for op in container.elts if op not in moved]
    if len(kept) == 1 and container is bundle:
        return fix.unwrap(container, kept[0])
    parts: list[str | ast.expr] = [kept[0]]
    for op in kept[1:]:
        parts += [", ", op]
    return fix.replace(container, "[", *parts, "]")


def _second_run(module: Module, run: ast.Call, ops: list[ast.expr]) -> str | None:
    """Returns the code of a call like `run` that fetches other ops, if that is one line and safe to repeat."""
    others = [*run.args[1:], *(item for item in run.keywords if item.arg != "fetches")]
    # The feed would be evaluated twice, so it must not call anything.
    if not dotted(run.func) or any(isinstance(node, ast.Call) for other in others for node in ast.walk(other)):
        return None
    fetches = ", ".join(map(module.source.code, ops))
    if len(ops) > 1:
        fetches = f"[{fetches}]"
    arguments = ", ".join([fetches, *map(module.source.code, others)])
    return f"{dotted(run.func)}({arguments})" if len(arguments.splitlines()) == 1 else None


def _only_run(module: Module, bundle: ast.AST, moved: list[ast.expr]) -> ast.Call | None:
    """Returns the one `run` statement that fetches a bundle, if the moved ops mean the same there."""
    use = bundle
    if variable := assigned_variable(module, bundle):
        reads = readers(module, variable.id, variable)
        if len(reads) != 1 or len(module.values(reads[0])) != 1 or not all(map(dotted, moved)):
            return None
        use = reads[0]
        names = [node for op in moved for node in ast.walk(op) if isinstance(node, ast.Name)]
        if any(module.bindings(name.id, name) != module.bindings(name.id, use) for name in names):
            return None
    statement = module.statement(use)
    if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)):
        return None
    run = statement.value
    return run if last_name(run.func) == "run" and argument(run, "fetches", 0) is use else None
