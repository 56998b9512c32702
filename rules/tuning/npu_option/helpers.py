"""The functions that a script gets for configs whose NpuOptimizer entry has no name to put options on."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.engine.definitions import tensorflow_for_function
from npumigrate.rule_api import Module
from npumigrate.semantics.signatures import last_name

from .entries import Holder, option_lines
from .writer import OptionWriter

_ENTRY = "custom_op"


class Helper(NamedTuple):
    name: str  # the underscore keeps it out of other files' star imports
    parameter: str
    config: str
    title: str
    configurer: str  # the function of npu_bridge that gives such a config its entry


FOR_SESSIONS = Helper("_with_npu_options", "config", "config", "a session config", "npu_config_proto")
FOR_ESTIMATORS = Helper(
    "_with_npu_run_options", "run_config", "run_config.session_config", "an Estimator's config", "npu_run_config_init"
)


def definition_lines(writer: OptionWriter, helper: Helper, at: ast.AST) -> Iterator[str]:
    imports: list[str] = []

    def tensorflow(node: ast.AST) -> str:
        name, imports[:] = tensorflow_for_function(writer.module, writer.fix, node)
        return name

    writer.tensorflow = tensorflow
    options = list(option_lines(writer, _ENTRY, list(writer.switches.options), at))
    yield f"def {helper.name}({helper.parameter}):"
    yield f'    """Set the NPU options on {helper.title}, and return it."""'
    yield from imports
    yield f"    for {_ENTRY} in {helper.config}.graph_options.rewrite_options.custom_optimizers:"
    yield f'        if {_ENTRY}.name == "NpuOptimizer":'
    yield from (" " * 12 + line for line in options)
    yield f"    return {helper.parameter}"


def definition(module: Module, helper: Helper) -> ast.FunctionDef | None:
    bindings = module.index.top.bindings.get(helper.name, ())
    return next((binding.node for binding in bindings if isinstance(binding.node, ast.FunctionDef)), None)


def holder_in(function: ast.FunctionDef) -> Holder | None:
    """None if a person has given the function another shape."""
    for loop in function.body:
        if isinstance(loop, ast.For) and isinstance(loop.target, ast.Name) and isinstance(loop.body[0], ast.If):
            return Holder(loop.target, loop.target.id, loop.body[0].body[0])
    return None


def is_call_of(node: ast.AST, helper: Helper) -> bool:
    return isinstance(node, ast.Call) and last_name(node.func) == helper.name


def refill(writer: OptionWriter, holder: Holder) -> None:
    """Put the new options in the place of all the old ones."""
    source, block = writer.module.source, writer.module.block_of(holder.start)
    start, end = source.span(block[0])[0], source.span(block[-1])[1]
    lines = option_lines(writer, holder.variable, list(writer.switches.options), holder.start)
    writer.edit().replace_span(start, end, (source.newline(start) + source.indent(holder.start.lineno)).join(lines))


def remove(writer: OptionWriter, function: ast.FunctionDef) -> None:
    """Take out a function that has no options left, and its calls."""
    module, source = writer.module, writer.module.source
    line = (function.end_lineno or function.lineno) + 1
    first = function.lineno
    while first > 1 and not source.line(first - 1).strip():
        first -= 1
    is_followed_by_gap = not source.line(line).strip() and not source.line(line + 1).strip()
    writer.edit().replace_span(source.line_start(first), source.line_start(line + is_followed_by_gap), "")
    for call in module.calls_named(function.name):
        if isinstance(module.parent(call), ast.Expr) and not isinstance(call.args[0], ast.Call):
            writer.fix.remove(module.statement(call))
        else:
            (start, end), (inner_start, inner_end) = source.span(call), source.span(call.args[0])
            writer.fix.replace_span(start, inner_start, "").replace_span(inner_end, end, "")
