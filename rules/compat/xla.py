"""Turn XLA off.

XLA merges operations into clusters that only it can run, on a CPU or GPU, so the NPU would not get them. This turns off
`global_jit_level`, `set_jit`, jit scopes, `experimental_compile`, and the automatic compiling that a script asks for in
TF_XLA_FLAGS. `xla.compile` and XLA devices have no switch, and are reported.

Where XLA did run, results may round differently without it. Your shell's TF_XLA_FLAGS is for you to unset.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from npumigrate.frameworks.configs import has_npu_code
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.devices import device_scopes
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.mentions import is_conditional, mentions, words_in
from npumigrate.semantics.signatures import argument, last_name, may_hide

PHASE = Phase.MAIN
EXAMPLE = """\
import tensorflow as tf

config = tf.ConfigProto()
config.graph_options.optimizer_options.global_jit_level = tf.OptimizerOptions.ON_1
"""

_JIT_HOMES = ("tensorflow.contrib.compiler.jit", "tensorflow.python.compiler.xla.jit")
_XLA_HOMES = ("tensorflow.contrib.compiler.xla", "tensorflow.python.compiler.xla.xla", "tensorflow.xla.experimental")
_SCOPES = {"tensorflow.xla.experimental.jit_scope", *(f"{home}.experimental_jit_scope" for home in _JIT_HOMES)}
_COMPILERS = {f"{home}.{name}" for home in _XLA_HOMES for name in ("compile", "estimator_model_fn")}
_VARIABLE = "TF_XLA_FLAGS"
_AUTO_JIT = r"\s*--tf_xla_(?:auto_jit=(?!0\b|-1\b)\S+|cpu_global_jit(?:=true)?(?!=))"
_OFF = "XLA is turned off, since the NPU cannot run what it compiles."


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    text = module.source.text
    if not any(word in text for word in ("jit", "xla", "XLA", "experimental_compile")):
        return
    for found in (_levels, _switches, _environment, _without_a_switch):
        for finding in found(module):
            if isinstance(finding.at, ast.AST) and not _is_deliberate(module, finding.at):
                yield finding


def _is_deliberate(module: Module, node: ast.AST) -> bool:
    """A script that was migrated by hand may keep XLA behind a condition, for its GPU runs."""
    is_optional = is_conditional(module, node)
    is_for_gpu = "gpu" in words_in(getattr(module.function(node), "name", ""))
    return is_for_another_device(module, node) or ((is_optional or is_for_gpu) and has_npu_code(module.original))


def _is_off(module: Module, node: ast.expr) -> bool:
    return all(
        value.node.value in (0, -1, None, "OFF", "DEFAULT")
        if isinstance(value.node, ast.Constant)
        else last_name(value.node) in ("OFF", "DEFAULT") or module.source.code(node) == "-1"
        for value in module.values(node)
    )


def _levels(module: Module) -> Iterator[Finding]:
    if module.original.calls_named("npu_config_proto") or module.original.calls_named("npu_run_config_init"):
        return  # these turn it off
    stores = (node for node in module.nodes(ast.Attribute) if node.attr == "global_jit_level")
    levels = [module.assigned_value(node) for node in stores if isinstance(node.ctx, ast.Store)]
    levels += [node.value for node in module.nodes(ast.keyword) if node.arg == "global_jit_level"]
    for level in levels:
        if level and not _is_off(module, level):
            fix = Fix(module)
            if isinstance(level, ast.Attribute) and level.attr in ("ON_1", "ON_2"):
                end = module.source.span(level)[1]
                fix.replace_span(end - len(level.attr), end, "OFF")
            else:
                fix.replace(level, f"{fix.tensorflow(level)}.OptimizerOptions.OFF")
            yield Finding(level, _OFF, fix)


def _switches(module: Module) -> Iterator[Finding]:
    given = [argument(call, "enabled", 0) for call in module.calls_to({"tensorflow.config.optimizer.set_jit"})]
    given += [argument(call, "experimental_compile") for call in module.calls_to({"tensorflow.function"})]
    for call in module.calls_to(_SCOPES):
        given.append(argument(call, "compile_ops", 0))
        if not given[-1] and may_hide(call, 0):
            yield Finding(call, "This scope may turn XLA on, which the NPU cannot run. Pass compile_ops=False.")
        elif not given[-1]:
            yield Finding(call, _OFF, Fix(module).add_argument(call, "compile_ops", "False"))
    for switch in given:
        if switch and not _is_off(module, switch):
            yield Finding(switch, _OFF, Fix(module).replace(switch, "False"))
    for node, _ in mentions(module, _SCOPES):
        if not any(value.node is node for call in module.calls_to(_SCOPES) for value in module.values(call.func)):
            yield Finding(node, "This XLA scope is entered elsewhere. Pass compile_ops=False there.")


def _environment(module: Module) -> Iterator[Finding]:
    if _VARIABLE not in module.source.text:
        return
    for literal in module.nodes(ast.Constant):
        if not isinstance(literal.value, str) or not re.search(_AUTO_JIT, literal.value):
            continue
        statement, owner = module.statement(literal), module.parent(literal)
        if isinstance(owner, ast.Expr) or (isinstance(owner, ast.Call) and last_name(owner.func) == "print"):
            continue
        if (
            _VARIABLE in literal.value
            or isinstance(owner, ast.JoinedStr)
            or "%" in literal.value
            or "{" in literal.value
        ):
            yield Finding(literal, f"This turns XLA on through {_VARIABLE}, which the NPU cannot run. Remove the flag.")
        elif _VARIABLE in module.source.code(statement) or isinstance(owner, ast.Assign):
            yield Finding(
                literal, _OFF, Fix(module).replace(literal, module.source.literal(_switched_off(literal.value)))
            )


def _switched_off(flags: str) -> str:
    flags = re.sub(r"(--tf_xla_auto_jit=)\S+", r"\g<1>0", flags)
    return re.sub(r"(--tf_xla_cpu_global_jit)(?:=true)?(?!=)", r"\1=false", flags)


def _without_a_switch(module: Module) -> Iterator[Finding]:
    for node, name in mentions(module, _COMPILERS):
        is_optional = is_conditional(module, node)
        remedy = (
            "Call the function directly; compile returns its results as a list."
            if name.endswith("compile")
            else "Remove it."
        )
        yield Finding(node, f"This compiles with XLA, which the NPU cannot run. {remedy}", advice=is_optional)
    for scope in device_scopes(module):
        if scope.is_xla:
            yield Finding(scope.call, "Operations on an XLA device do not reach the NPU. Remove this scope.")
