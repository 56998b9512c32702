"""Report training in mixed precision or float16 without loss scaling.

Gradients below about 3e-8 become zero in float16, and the network then learns slowly or not at all, with no error.
`npumigrate verify` forecasts whether that happens to yours.

The rule looks at the file that sets the precision mode, at what it imports, and at what imports it. It reports nothing
if one of those has loss scaling, the NPU's or your own.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs.options import OptionStore, all_stores, constant, without_encoding
from npumigrate.frameworks.training import OptimizerKind, library_trainers, names_loss_scale, train_ops
from npumigrate.rule_api import Finding, Module, Phase, Settings, per_module
from npumigrate.semantics.signatures import argument, last_name

PHASE = Phase.CHECK
EXAMPLE = """\
from npu_bridge.npu_init import *

train_op = tf.train.AdamOptimizer(0.001).minimize(loss)
config = NPURunConfig(precision_mode="allow_mix_precision")
"""

_HALF_MODES = ("allow_mix_precision", "allow_mix_precision_fp16", "force_fp16", "fp16", "mixed_float16")


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    # With the flag, the loss-scale rule reports each optimizer that it cannot scale.
    if settings.loss_scale is not None:
        return
    stores = [store for store in all_stores(module) if store.key.startswith("precision_mode")]
    store = next((store for store in stores if _mode(module, store) in _HALF_MODES), None)
    if store is None or _is_for_inference(module):
        return
    files = module.program.related
    if any(_has_scaling(file) for file in files):
        return
    message = f"{_mode(module, store)} computes in float16 with no loss scaling, so small gradients can vanish."
    if any(op.optimizer.kind is OptimizerKind.GRAPH for file in files for op in train_ops(file)):
        yield Finding(store.value, message, opt_in="--loss-scale dynamic")
    elif any(library_trainers(file) or train_ops(file) for file in files):
        yield Finding(store.value, f"{message} `npumigrate verify` forecasts whether they do here.", advice=True)


def _mode(module: Module, store: OptionStore) -> object:
    """Returns the value that is set, or the default of the script's own flag that it comes from."""
    name = last_name(without_encoding(store.value))
    default = _flag_default(module, name) if name else None
    return constant(module, default or store.value)


def _flag_default(module: Module, name: str) -> ast.expr | None:
    """Returns the default in `add_argument("--name", default=...)` or `DEFINE_string("name", ...)`."""
    for function, default_position in (("add_argument", None), ("DEFINE_string", 1)):
        for call in module.calls_named(function):
            spellings = [str(item.value) for item in call.args[:2] if isinstance(item, ast.Constant)]
            default = argument(call, "default", default_position)
            if default and any(spelling.lstrip("-").replace("-", "_") == name for spelling in spellings):
                return default
    return None


def _is_for_inference(module: Module) -> bool:
    return any(store.key == "graph_run_mode" and constant(module, store.value) == 0 for store in all_stores(module))


@per_module
def _has_scaling(module: Module) -> bool:
    """Whether a file has code like `LossScaleOptimizer(...)`, `f(loss_scale=8)` or `loss * loss_scale`.

    A flag that is only defined, or a class that is only imported, scales nothing.
    """
    names = {last_name(call.func) for call in module.nodes(ast.Call)}
    if any(name and name.endswith("mixed_precision_graph_rewrite") for name in names):
        return True
    names.update(keyword.arg for keyword in module.nodes(ast.keyword))
    for node in module.nodes(ast.BinOp):
        if isinstance(node.op, ast.Mult | ast.Div):
            names.update((last_name(node.left), last_name(node.right)))
    return any(name and names_loss_scale(name) for name in names)
