"""What keeps the device from looping, whatever runs the loop. Each reason completes "not offloaded, because ..."."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from npumigrate.frameworks.configs.options import all_stores, constant
from npumigrate.frameworks.datasets import in_pipeline, mixes_computing, queue_calls
from npumigrate.frameworks.pipeline_state import table_in_pipeline, variables_in_pipeline
from npumigrate.rule_api import Finding, Module, per_module
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import last_name

SESSION_HELPER = "_device_loops"
ESTIMATOR_HELPER = "_loop_on_device"
_LOOP_MAKERS = ("set_iteration_per_loop", "IterationPerLoop", "SetIterationsVarHook")
_FEEDING_INPUTS = ("numpy_input_fn", "pandas_input_fn", "generator_input_fn")
_PYTHON_OPS = frozenset(f"tensorflow.{name}" for name in ("py_func", "py_function", "numpy_function"))

Call = tuple[Module, ast.Call]


def not_offloaded(at: ast.AST, reason: str) -> Finding:
    return Finding(at, f"This training is not offloaded, because {reason}.")


def place(module: Module, node: ast.AST) -> str:
    """Names the function around a node. Unlike a line number, that stays true when edits add lines."""
    function = module.function(node)
    file = module.path.name if module.path else "this file"
    return f"{function.name}() of {file}" if function else file


def is_in_helper(module: Module, node: ast.AST) -> bool:
    """Whether a node is in code that --loop-offload has written."""
    definition = module.top_statement(node)
    return isinstance(definition, ast.FunctionDef) and definition.name.startswith((SESSION_HELPER, ESTIMATOR_HELPER))


@per_module
def hand_made_loops(module: Module) -> list[ast.expr]:
    return [read for name in _LOOP_MAKERS for read in reads_of(module, name) if not is_in_helper(module, read)]


def all_calls(module: Module) -> list[Call]:
    return [(file, call) for file in module.program.files for call in file.nodes(ast.Call)]


def input_obstacle(calls: Iterable[Call]) -> str | None:
    """Looks among some calls for input that the device cannot read by itself."""
    for file, call in calls:
        name = last_name(call.func)
        if name == "make_one_shot_iterator":
            return (
                f"the one-shot iterator in {place(file, call)} would abort the job. "
                "Use make_initializable_iterator(), or let an input_fn return the dataset itself"
            )
        if name in _FEEDING_INPUTS or call in _queue_calls(file):
            return (
                f"{name} in {place(file, call)} feeds the batches from the host, and the device would repeat one. "
                "Read them from tf.data"
            )
    return None


@per_module
def _queue_calls(module: Module) -> set[ast.Call]:
    return set(queue_calls(module))


@per_module
def program_obstacle(module: Module) -> str | None:
    """Looks for options and ops that rule out any loop."""
    if mixes_computing(module):
        return "mix_compile_mode is on"
    for file in module.program.files:
        if any(constant(file, store.value) == "lazy_recompile" for store in all_stores(file)):
            return "dynamic_graph_execute_mode is lazy_recompile"
        for call in file.calls_to(_PYTHON_OPS):
            if not in_pipeline(file, call):
                return f"{last_name(call.func)} in {place(file, call)} would run once a loop, and not in every step"
        if table_in_pipeline(file) or any(variables_in_pipeline(file)):
            return "the input pipeline uses a variable or a lookup table, so the device cannot read it"
    return None
