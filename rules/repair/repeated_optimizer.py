"""Keep one NpuOptimizer entry in a config that adds two.

The adapter reads every entry of that name, and a later one resets options of the first, such as its profiling and
dump settings. Where the first is sure to be there, the second is merged into it. Entries in different branches of an
`if` are not repeats.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/util/npu_attrs.cc

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs import CONFIG_HELPER, Entry, entry_names, identity, npu_entries
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.bindings import always_precedes
from npumigrate.semantics.scopes import end_of, start_of
from npumigrate.semantics.signatures import argument, last_name, may_hide

PHASE = Phase.REPAIR
EXAMPLE = """\
import tensorflow as tf
from npu_bridge.npu_init import *

config = tf.ConfigProto()
custom_op = config.graph_options.rewrite_options.custom_optimizers.add()
custom_op.name = "NpuOptimizer"
custom_op = config.graph_options.rewrite_options.custom_optimizers.add()
custom_op.name = "NpuOptimizer"
custom_op.parameter_map["mix_compile_mode"].b = True
sess = tf.Session(config=npu_config_proto(config))
"""

_WHY = "This config has an NpuOptimizer entry already, and a second one resets its options."
_MOST_ENTRIES = 16


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    earlier: dict[frozenset[tuple[object, ...]], list[Entry]] = {}
    for entry in npu_entries(module):
        others = earlier.setdefault(frozenset(map(identity, entry.configs)), [])
        first = next((other for other in others[:_MOST_ENTRIES] if _comes_before(module, other, entry)), None)
        if first:
            yield _merged(module, first.add, entry.add, [other.add for other in others])
        elif all(config.name == f"{CONFIG_HELPER}()" for config in entry.configs):
            yield _after_helper(module, entry)
        others.append(entry)


def _after_helper(module: Module, entry: Entry) -> Finding:
    add = entry.add
    is_plain = _variable(module, add) and not (add.args or add.keywords)
    if is_plain and isinstance(add.func, ast.Attribute) and all(_starts_empty(config.node) for config in entry.configs):
        fix = Fix(module).replace(add, f"{module.source.code(add.func.value)}[0]")
        return Finding(add, f"{_WHY} This line now takes the one that npu_config_proto() made.", fix)
    remedy = "Call npu_config_proto() after this entry is complete: it adds none to a config that has one."
    return Finding(add, f"{_WHY} {remedy}", advice=True)


def _starts_empty(helper: ast.AST) -> bool:
    """Whether npu_config_proto is seen to get a config with no entries, so that its own comes first."""
    given = argument(helper, "config_proto", 0) if isinstance(helper, ast.Call) else None
    if isinstance(given, ast.Call) and last_name(given.func) == "ConfigProto":
        return not (argument(given, "graph_options") or may_hide(given))
    return given is None


def _comes_before(module: Module, first: Entry, second: Entry) -> bool:
    if module.function(first.add) is not module.function(second.add) or end_of(first.add) > start_of(second.add):
        return False
    is_one_config = module.source.code(first.add.func) == module.source.code(second.add.func)
    return (is_one_config or len(first.configs) == 1) and always_precedes(module, first.add, second.add)


def _merged(module: Module, first: ast.Call, second: ast.Call, earlier: list[ast.Call]) -> Finding:
    kept, statement = _variable(module, first), module.statement(second)
    is_bare = not second.args and all(item.arg == "name" for item in second.keywords)
    fix = Fix(module)
    if is_bare and isinstance(statement, ast.Expr) and statement.value is second:
        fix.remove(statement)
    elif is_bare and kept and all(value.node in earlier for value in module.meaning(kept, second)):
        if _variable(module, second) == kept:
            fix.remove(statement)
        else:
            fix.replace(second, kept)
        for name in entry_names(module, second):
            line = module.statement(name)
            if line is not statement and len(getattr(line, "targets", ())) == 1 and _names_only(module, line, second):
                fix.remove(line)
    else:
        return Finding(second, f"{_WHY} Set these options on the first entry.")
    return Finding(second, f"{_WHY} The two are now one.", fix)


def _variable(module: Module, add: ast.Call) -> str | None:
    statement = module.parent(add)
    target = statement.targets[0] if isinstance(statement, ast.Assign) and len(statement.targets) == 1 else None
    return target.id if isinstance(target, ast.Name) else None


def _names_only(module: Module, line: ast.stmt, add: ast.Call) -> bool:
    target = line.targets[0] if isinstance(line, ast.Assign) else None
    return isinstance(target, ast.Attribute) and [value.node for value in module.values(target.value)] == [add]
