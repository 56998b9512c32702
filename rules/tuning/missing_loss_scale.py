"""Report training in mixed precision or float16 without loss scaling.

Gradients below about 3e-8 become zero in float16, and the network then learns slowly or not at all, with no error.
`npumigrate verify` forecasts whether that happens to yours.

The rule looks at the file that sets the precision mode, at what it imports, and at what imports it. Any loss scaling
in those, the NPU's or your own, keeps it quiet.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.npu_settings import Stored, all_stores, constant, without_encoding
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
    # With the flag, the loss-scale rule reports each optimizer that it leaves.
    if "precision_mode" not in module.source.text or settings.loss_scale is not None:
        return
    modes = ((store, _mode(module, store)) for store in all_stores(module) if store.key.startswith("precision_mode"))
    store, mode = next((pair for pair in modes if pair[1] in _HALF_MODES), (None, None))
    if store is None or _is_for_inference(module):
        return
    from npumigrate.frameworks.training import Kind, library_trainers, updates
    from npumigrate.semantics.mentions import relatives

    family = list(dict.fromkeys([module, *relatives(module)]))
    if any(map(_has_scaling, family)):
        return
    found = f"{mode} computes in float16 with no loss scaling, so small gradients can vanish."
    if any(update.optimizer.kind is Kind.GRAPH for member in family for update in updates(member)):
        yield Finding(store.value, found, opt_in="--loss-scale dynamic")
    elif any(library_trainers(member) or updates(member) for member in family):
        yield Finding(store.value, f"{found} `npumigrate verify` forecasts whether they do here.", advice=True)


def _mode(module: Module, store: Stored) -> object:
    """The value that is set, or the default of the command-line flag that it comes from."""
    name = last_name(without_encoding(store.value))
    for call in (*module.calls_named("add_argument"), *module.calls_named("DEFINE_string")) if name else ():
        flags = {
            str(item.value).lstrip("-").replace("-", "_") for item in call.args[:2] if isinstance(item, ast.Constant)
        }
        default = argument(call, "default", None if last_name(call.func) == "add_argument" else 1)
        if name in flags and default:
            return constant(module, default)
    return constant(module, store.value)


def _is_for_inference(module: Module) -> bool:
    return any(store.key == "graph_run_mode" and constant(module, store.value) == 0 for store in all_stores(module))


@per_module
def _has_scaling(module: Module) -> bool:
    """A flag that is only defined, or a class that is only imported, scales nothing."""
    from npumigrate.frameworks.training import speaks_of_loss_scale

    text = module.source.text
    if not (speaks_of_loss_scale(text) or "mixed_precision_graph_rewrite" in text):
        return False
    callees = (last_name(call.func) or "" for call in module.nodes(ast.Call))
    products = (node for node in module.nodes(ast.BinOp) if isinstance(node.op, ast.Mult | ast.Div))
    return (
        any(speaks_of_loss_scale(name) or name.endswith("mixed_precision_graph_rewrite") for name in callees)
        or any(speaks_of_loss_scale(last_name(part) or "") for node in products for part in (node.left, node.right))
        or any(speaks_of_loss_scale(node.arg or "") for node in module.nodes(ast.keyword))
    )
