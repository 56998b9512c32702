"""Turn XLA off.

XLA merges operations into clusters that only it can run, on a CPU or GPU, so the NPU would not get them. This turns off
`global_jit_level`, `set_jit`, jit scopes, `experimental_compile`, and the automatic compiling that a script asks for in
TF_XLA_FLAGS. `xla.compile` and XLA devices cannot be turned off, and are reported.

Where XLA did run, results may round differently without it. Your shell's TF_XLA_FLAGS is for you to unset.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from npumigrate.frameworks.configs.state import has_npu_code
from npumigrate.frameworks.devices import device_scopes
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.mentions import mentions, words_in
from npumigrate.semantics.signatures import argument, last_name, may_hide

from ._conditions import is_inside_an_if

PHASE = Phase.MAIN
SKIPS_OTHER_DEVICES = True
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
    for search in (_jit_levels, _jit_arguments, _jit_scopes, _environment_flags, _compilers, _xla_devices):
        for finding in search(module):
            assert isinstance(finding.at, ast.AST)
            if not _is_optional(module, finding.at):
                yield finding
            elif finding.fix is None:
                # This must not depend on whether the file has NPU code, since our own run adds some.
                yield finding._replace(advice=True)
            elif not has_npu_code(module.original):
                # A script that was migrated by hand may keep XLA for its GPU runs.
                yield finding


def _is_optional(module: Module, node: ast.AST) -> bool:
    """Whether only some runs reach a node: it is inside an `if`, or in a function such as `setup_gpu`."""
    function = module.function(node)
    return is_inside_an_if(module, node) or (function is not None and "gpu" in words_in(function.name))


def _is_off(module: Module, node: ast.expr) -> bool:
    return all(_means_off(value.node) for value in module.values(node))


def _means_off(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return node.value in (0, None, "OFF", "DEFAULT")
    if isinstance(node, ast.UnaryOp):  # OFF is -1
        return isinstance(node.op, ast.USub) and isinstance(node.operand, ast.Constant) and node.operand.value == 1
    return last_name(node) in ("OFF", "DEFAULT")


def _jit_levels(module: Module) -> Iterator[Finding]:
    if module.original.calls_named("npu_config_proto") or module.original.calls_named("npu_run_config_init"):
        return  # these turn it off
    stores = (node for node in module.nodes(ast.Attribute) if node.attr == "global_jit_level")
    levels = [module.assigned_value(node) for node in stores if isinstance(node.ctx, ast.Store)]
    levels += [node.value for node in module.nodes(ast.keyword) if node.arg == "global_jit_level"]
    for level in levels:
        if level and not _is_off(module, level):
            fix = Fix(module)
            if isinstance(level, ast.Attribute) and level.attr in ("ON_1", "ON_2"):
                fix.rename_attribute(level, "OFF")
            else:
                fix.replace(level, f"{fix.tensorflow(level)}.OptimizerOptions.OFF")
            yield Finding(level, _OFF, fix)


def _jit_arguments(module: Module) -> Iterator[Finding]:
    """Finds arguments that turn XLA on, as in `tf.config.optimizer.set_jit(True)`."""
    given = [argument(call, "enabled", 0) for call in module.calls_to({"tensorflow.config.optimizer.set_jit"})]
    given += [argument(call, "experimental_compile") for call in module.calls_to({"tensorflow.function"})]
    given += [argument(call, "compile_ops", 0) for call in module.calls_to(_SCOPES)]
    for value in given:
        if value and not _is_off(module, value):
            yield Finding(value, _OFF, Fix(module).replace(value, "False"))


def _jit_scopes(module: Module) -> Iterator[Finding]:
    """Finds scopes that are not seen to get `compile_ops`, whose default is True."""
    calls = module.calls_to(_SCOPES)
    for call in calls:
        if argument(call, "compile_ops", 0):
            continue
        if may_hide(call, 0):
            yield Finding(call, "This scope may turn XLA on, which the NPU cannot run. Pass compile_ops=False.")
        else:
            yield Finding(call, _OFF, Fix(module).add_argument(call, "compile_ops", "False"))
    called = {value.node for call in calls for value in module.values(call.func)}
    for node, _ in mentions(module, _SCOPES):
        if node not in called:
            yield Finding(node, "This XLA scope is entered elsewhere. Pass compile_ops=False there.")


def _environment_flags(module: Module) -> Iterator[Finding]:
    """Finds `os.environ["TF_XLA_FLAGS"] = "--tf_xla_auto_jit=2"`, and commands that set the variable."""
    for literal in module.nodes(ast.Constant):
        flags = literal.value
        if not isinstance(flags, str) or "--tf_xla" not in flags or not re.search(_AUTO_JIT, flags):
            continue
        if _is_only_text(module, literal) or not _names_the_variable(module, module.tree):
            continue
        owner = module.parent(literal)
        is_template = isinstance(owner, ast.JoinedStr) or "%" in flags or "{" in flags
        if is_template or _VARIABLE in flags:
            yield Finding(literal, f"This turns XLA on through {_VARIABLE}, which the NPU cannot run. Remove the flag.")
        elif isinstance(owner, ast.Assign) or _names_the_variable(module, module.statement(literal)):
            yield Finding(literal, _OFF, Fix(module).replace(literal, module.source.literal(_switched_off(flags))))


def _is_only_text(module: Module, literal: ast.Constant) -> bool:
    """Whether a string is a docstring, or is printed."""
    owner = module.parent(literal)
    return isinstance(owner, ast.Expr) or (isinstance(owner, ast.Call) and last_name(owner.func) == "print")


def _names_the_variable(module: Module, code: ast.AST) -> bool:
    for node in ast.walk(code):
        if isinstance(node, ast.Constant) and _VARIABLE in str(node.value) and not _is_only_text(module, node):
            return True
        if isinstance(node, ast.keyword) and node.arg == _VARIABLE:
            return True
    return False


def _switched_off(flags: str) -> str:
    flags = re.sub(r"(--tf_xla_auto_jit=)\S+", r"\g<1>0", flags)
    return re.sub(r"(--tf_xla_cpu_global_jit)(?:=true)?(?!=)", r"\1=false", flags)


def _compilers(module: Module) -> Iterator[Finding]:
    for node, name in mentions(module, _COMPILERS):
        remedy = "Remove it."
        if name.endswith("compile"):
            remedy = "Call the function directly; compile returns its results as a list."
        yield Finding(node, f"This compiles with XLA, which the NPU cannot run. {remedy}")


def _xla_devices(module: Module) -> Iterator[Finding]:
    for scope in device_scopes(module):
        if scope.is_xla:
            yield Finding(scope.call, "Operations on an XLA device do not reach the NPU. Remove this scope.")
