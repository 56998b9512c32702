"""Initialise variables and dataset iterators in separate `run` calls.

An iterator's initialiser cannot run on the NPU, and takes whatever is run with it to the CPU. The variables on the
device then stay at zero, with no error: the loss just does not fall.

A list or `tf.group` that only one `run` statement uses is split, with the variables first. Others are reported.
"""

# Source: https://github.com/hicann/tensorflow,
# docs/zh/tfadapter_1/migration/faq/variable_preprocess_init_subgraph_error_fix.md

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.mentions import readers, words_in
from npumigrate.semantics.signatures import argument, dotted, last_name

PHASE = Phase.REPAIR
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
_DEEPEST = 4


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if "iterator" not in module.source.text.lower() and "make_initializer" not in module.source.text:
        return
    fetches = (argument(call, "fetches", 0) for call in module.calls_named("run"))
    origins = [value.node for given in fetches if given for value in module.values(given) if value.module is module]
    for bundle in dict.fromkeys([*origins, *module.calls_named("group")]):
        items = _items(module, bundle)
        kinds = [_kinds(module, item) for item in items]
        # A bundle inside this one is reported by itself.
        is_mixed = {"variables"} in kinds and {"iterator"} in kinds
        if is_mixed and not is_for_another_device(module, bundle):
            moved = [item for item, kind in zip(items, kinds, strict=True) if kind == {"iterator"}]
            if fix := _split(module, bundle, items, moved):
                yield Finding(bundle, f"{_WHY} The iterator now has a run of its own.", fix)
            else:
                # Local variables are mostly counters, which start at zero anyway.
                is_mild = all("local" in module.source.code(item) for item in items if item not in moved)
                yield Finding(bundle, f"{_WHY} Run the iterator's initialiser in a call of its own.", advice=is_mild)


def _items(module: Module, bundle: ast.AST) -> list[ast.expr]:
    holder = _holder(module, bundle)
    if isinstance(holder, ast.Call):
        return holder.args
    return holder.elts if holder else []


def _holder(module: Module, bundle: ast.AST) -> ast.Call | ast.List | ast.Tuple | None:
    """The node whose arguments or elements a bundle's ops are."""
    if isinstance(bundle, ast.Call) and last_name(bundle.func) == "group" and module.resolve(bundle.func) == _GROUP:
        only = bundle.args[0] if len(bundle.args) == 1 else None
        return only if isinstance(only, ast.List | ast.Tuple) else bundle
    return bundle if isinstance(bundle, ast.List | ast.Tuple) else None


def _kinds(module: Module, node: ast.expr, depth: int = _DEEPEST) -> set[str]:
    kinds = set()
    for value in module.values(node, everywhere=True):
        if value.name in _VARIABLE_INITIALIZERS:
            kinds.add("variables")
        elif _is_iterator_initializer(value.node, value.name or ""):
            kinds.add("iterator")
        elif depth:
            kinds.update(*(_kinds(value.module, item, depth - 1) for item in _items(value.module, value.node)))
    return kinds


def _is_iterator_initializer(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.Call):
        return last_name(node.func) == "make_initializer"
    if not (isinstance(node, ast.Attribute) and node.attr == "initializer"):
        return False
    if name:
        return name.endswith("make_initializable_iterator().initializer")
    return bool(words_in(last_name(node.value) or "") & {"iterator", "iter"})


def _split(module: Module, bundle: ast.AST, items: list[ast.expr], moved: list[ast.expr]) -> Fix | None:
    run, holder, code = _only_run(module, bundle, moved), _holder(module, bundle), module.source.code
    if run is None or holder is None or not dotted(run.func):
        return None
    rest = [code(node) for node in (*run.args[1:], *(item for item in run.keywords if item.arg != "fetches"))]
    parts = [code(item) for item in moved]
    line = f"{dotted(run.func)}({', '.join([parts[0] if len(parts) == 1 else _listed(parts), *rest])})"
    # The feed is written twice, so it must be plain.
    others = [node for node in (*run.args[1:], *run.keywords) if getattr(node, "arg", None) != "fetches"]
    if len(line.splitlines()) > 1 or any(isinstance(node, ast.Call) for part in others for node in ast.walk(part)):
        return None
    fix = Fix(module).insert_after(module.statement(run), [line])
    if isinstance(holder, ast.Call):
        # The group stays: one op fewer would shift the seeds of later ops.
        for item in moved:
            fix.remove_argument(holder, item)
        return fix
    kept = [code(item) for item in items if item not in moved]
    is_alone = len(kept) == 1 and holder is bundle
    return None if "#" in code(holder) else fix.replace(holder, kept[0] if is_alone else _listed(kept))


def _listed(parts: list[str]) -> str:
    return f"[{', '.join(parts)}]"


def _only_run(module: Module, bundle: ast.AST, moved: list[ast.expr]) -> ast.Call | None:
    """The one `run` statement that takes a bundle, if the moved items mean the same there."""
    use, outer = bundle, module.parent(bundle)
    if isinstance(outer, ast.Assign) and len(outer.targets) == 1 and isinstance(target := outer.targets[0], ast.Name):
        reads = readers(module, target.id, target)
        if len(reads) != 1 or len(module.values(reads[0])) != 1 or not all(map(dotted, moved)):
            return None
        use = reads[0]
        names = [node for item in moved for node in ast.walk(item) if isinstance(node, ast.Name)]
        if any(module.bindings(name.id, name) != module.bindings(name.id, use) for name in names):
            return None
    statement = module.statement(use)
    run = statement.value if isinstance(statement, ast.Expr) else None
    is_run = isinstance(run, ast.Call) and last_name(run.func) == "run" and argument(run, "fetches", 0) is use
    return run if is_run and isinstance(run, ast.Call) else None
