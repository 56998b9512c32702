"""Keep the meaning that RNN cells had in TensorFlow 0.x.

`MultiRNNCell([cell] * n)` gave each layer its own weights. On 1.15 the layers share them, or fail. In a file with
other 0.x code the cells are copied; elsewhere sharing may be meant, so it is only reported. LSTM states that are used
as one tensor get `state_is_tuple=False`, the unused `input_size` goes, and `_linear` keeps `scope` and `bias_start`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, Snippet
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import argument, may_hide

from ._conditions import is_fallback
from ._kinds import is_integer
from ._old_calls import is_from_version_0
from ._old_names import old_names

# After deprecated-import, whose new imports decide what the calls resolve to.
PHASE = Phase.REPAIR
EXAMPLE = """\
import tensorflow as tf

cell = tf.nn.rnn_cell.GRUCell(128)
stack = tf.nn.rnn_cell.MultiRNNCell([cell] * 2)
outputs, state = tf.nn.rnn(stack, inputs, dtype=tf.float32)
"""

_HOMES = ("tensorflow.nn.rnn_cell", "tensorflow.python.ops.rnn_cell", "tensorflow.contrib.rnn")


def _cells(*classes: str) -> frozenset[str]:
    return frozenset(f"{home}.{name}" for home in _HOMES for name in classes)


_STACKS = _cells("MultiRNNCell")
_WITH_TUPLES = _cells("BasicLSTMCell", "LSTMCell", "MultiRNNCell")
_INPUT_SIZE_SECOND = _cells("BasicRNNCell", "GRUCell", "LSTMCell")
_CELLS = _WITH_TUPLES | _INPUT_SIZE_SECOND
_LINEAR = "tensorflow.contrib.rnn.python.ops.core_rnn_cell._linear"
# These went in release 0.9, before states became tuples.
_EARLY_MODULES = frozenset(f"tensorflow.models.rnn.{name}" for name in ("rnn", "rnn_cell", "seq2seq"))
_RNN_FUNCTIONS = ("rnn", "static_rnn", "dynamic_rnn")


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    findings = list(_old_linear_calls(module))
    if module.possible_calls_to(_CELLS):
        findings += [*_repeated_cells(module), *_input_sizes(module), *_joined_states(module)]
    for finding in findings:
        if isinstance(finding.at, ast.AST) and not is_fallback(module, finding.at):
            yield finding


def _repeated_cells(module: Module) -> Iterator[Finding]:
    problem = "This stack repeats one cell. In TensorFlow 0.x each layer still had its own weights"
    for call in module.calls_to(_STACKS):
        cells = argument(call, "cells", 0)
        if cells is None or not all(_repeats_one_cell(value.node) for value in module.values(cells)):
            continue
        if is_from_version_0(module):
            fix = Fix(module)
            fix.wrap(cells, fix.define(Snippet("old_rnn", "separate_cells"), call) + "(", ")")
            yield Finding(call, f"{problem}, so the cell is copied.", fix, shown=True)
        else:
            remedy = "Unless you mean that, make a new cell for each layer."
            yield Finding(call, f"{problem}. On 1.15 they share them, or fail. {remedy}", advice=True)


def _repeats_one_cell(node: ast.AST) -> bool:
    """True for `[cell] * n` and `[cell for _ in range(n)]`."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return isinstance(node.left, ast.List) or isinstance(node.right, ast.List)
    if isinstance(node, ast.ListComp) and isinstance(node.elt, ast.Name):
        targets = [name for loop in node.generators for name in ast.walk(loop.target) if isinstance(name, ast.Name)]
        return all(target.id != node.elt.id for target in targets)
    return False


def _input_sizes(module: Module) -> Iterator[Finding]:
    for call in module.calls_to(_CELLS - _STACKS):
        size = argument(call, "input_size")
        if size is None and len(call.args) == 2 and module.is_surely(call.func, _INPUT_SIZE_SECOND):
            second = call.args[1]
            # 0 and 1 may be meant for use_peepholes, which has this place now.
            is_switch = isinstance(second, ast.Constant) and second.value in (0, 1)
            size = second if is_integer(module, second) and not is_switch else None
        if size:
            message = "Cells no longer take input_size. They read it from their input."
            yield Finding(call, message, Fix(module).remove_argument(call, size))


def _joined_states(module: Module) -> Iterator[Finding]:
    calls = module.possible_calls_to(_WITH_TUPLES)
    if not calls or any(argument(call, "state_is_tuple") or may_hide(call) or len(call.args) > 2 for call in calls):
        return
    use = next(_states_used_as_tensors(module), None)
    is_early = not _EARLY_MODULES.isdisjoint(module.original.import_targets.values())
    if use is None and not is_early:
        return
    problem = "This code takes a cell's state to be one tensor, as it was before TensorFlow 0.11."
    # Cells and the stack around them must agree, so all get the argument or none does.
    if all(module.is_surely(call.func, _WITH_TUPLES) for call in calls):
        fix = Fix(module)
        for call in calls:
            fix.add_argument(call, "state_is_tuple", "False")
        yield Finding(calls[0], problem, fix)
    elif use:
        yield Finding(use, f"{problem} Give state_is_tuple=False to each LSTM cell and MultiRNNCell.")


def _states_used_as_tensors(module: Module) -> Iterator[ast.expr]:
    """Yields the uses that fail with a tuple."""
    cells = {f"{name}()" for name in _WITH_TUPLES}
    for read in reads_of(module, "eval"):
        if module.is_surely(read, {f"{cell}.zero_state().eval" for cell in cells}):
            yield read
    for read in reads_of(module, "state_size"):
        shape = module.parent(read)
        if not isinstance(shape, ast.List | ast.Tuple):
            continue
        if module.is_surely(read, {f"{cell}.state_size" for cell in cells}) and _is_shape_argument(module, shape):
            yield read
    for word in _RNN_FUNCTIONS:
        for call in module.calls_named(word):
            cell, state = argument(call, "cell", 0), argument(call, "initial_state")
            if not (cell and state and module.is_surely(cell, cells)):
                continue
            if module.is_surely(state, {"tensorflow.placeholder()", "tensorflow.zeros()"}):
                yield state


def _is_shape_argument(module: Module, shape: ast.expr) -> bool:
    call = module.parent(shape)
    if isinstance(call, ast.keyword):
        call = module.parent(call)
    makers = {"tensorflow.zeros", "tensorflow.placeholder", "numpy.zeros"}
    return isinstance(call, ast.Call) and module.is_surely(call.func, makers)


def _old_linear_calls(module: Module) -> Iterator[Finding]:
    if not (reads_of(module, "_linear") or reads_of(module, "linear")):
        return
    for call in module.calls_to({_LINEAR, *(row.old for row in old_names().values() if row.new == _LINEAR)}):
        fourth = argument(call, "", 3)
        is_number = isinstance(fourth, ast.Constant) and isinstance(fourth.value, int | float)
        if is_number or argument(call, "bias_start") or argument(call, "scope"):
            fix = Fix(module)
            fix.wrap(call.func, fix.define(Snippet("old_rnn", "with_scope_and_bias_start"), call) + "(", ")")
            yield Finding(call, "_linear no longer takes bias_start and scope.", fix)
