"""Replace MirroredStrategy with NPUStrategy, when asked to with --npu-strategy.

One process drives one NPU, so the job then runs as one process a device. That changes which samples are seen: each
rank reads the whole input at the full batch size, until you shard it.

NPUStrategy neither combines gradients nor broadcasts variables. So the strategy is given an allreduce, and each call
that trains gets a hook or callback that broadcasts rank 0's variables. MultiWorkerMirroredStrategy is treated alike.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/estimator/npu/npu_strategy.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.keras.calls import training_calls
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.arguments import Slot
from npumigrate.semantics.mentions import mentions
from npumigrate.semantics.scopes import FUNCTIONS
from npumigrate.semantics.signatures import argument, last_name, may_hide

PHASE = Phase.NORMALISE
EXAMPLE = """\
import tensorflow as tf

config = tf.estimator.RunConfig(train_distribute=tf.distribute.MirroredStrategy())
tf.estimator.Estimator(model_fn, config=config).train(input_fn)
"""
EXAMPLE_SETTINGS = Settings(npu_strategy=True)

_STRATEGIES = (
    "tensorflow.distribute.MirroredStrategy",
    "tensorflow.distribute.experimental.MultiWorkerMirroredStrategy",
    "tensorflow.distribute.MultiWorkerMirroredStrategy",
    "tensorflow.contrib.distribute.MirroredStrategy",
    "tensorflow.contrib.distribute.CollectiveAllReduceStrategy",
    "tensorflow.python.distribute.mirrored_strategy.MirroredStrategy",
    "tensorflow.contrib.distribute.python.mirrored_strategy.MirroredStrategy",
)
_OWN_LOOP = ("experimental_run_v2", "experimental_run", "call_for_each_replica")
_HOOK, _CALLBACK = "$HcclBroadcastHook(0)", "$NPUBroadcastGlobalVariablesCallback(0)"


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if "Strategy" not in module.source.text:
        return
    calls = [call for call in module.calls_to(_STRATEGIES) if not is_for_another_device(module, call)]
    traced = {value.node for call in calls for value in module.values(call.func)}
    for node, _ in mentions(module, _STRATEGIES):
        if node not in traced and isinstance(module.parent(node), ast.ClassDef | ast.Dict | ast.Assign):
            yield Finding(node, f"{last_name(node)} cannot drive NPUs. Replace it as docs/several-devices.md shows.")
    if not calls:
        return
    problem = f"{last_name(calls[0].func)} cannot drive NPUs, which take one process each."
    trainings = list(_trainings(module))
    if doubt := _doubt(module, trainings):
        yield Finding(calls[0], f"{problem} Replace it by hand, as docs/several-devices.md shows: {doubt}.")
    elif not settings.npu_strategy:
        message = f"{problem} --npu-strategy makes it an NPUStrategy that combines gradients and broadcasts variables."
        yield from (Finding(call, message, opt_in="--npu-strategy") for call in calls)
    else:
        message = (
            "The job now runs as one process a device, and each reads the whole input at the full batch size. "
            "Shard it with dataset.shard(get_npu_rank_size(), get_npu_rank_id())."
        )
        yield Finding(calls[0], message, _replacement(module, calls, trainings), shown=True)


def _trainings(module: Module) -> Iterator[tuple[ast.Call, Slot, str]]:
    """The calls that train, each with where it takes a broadcast and which."""
    for call in module.calls_named("train"):
        if _trains_an_estimator(module, call):
            yield call, Slot("hooks", 1), _HOOK
    yield from ((call, Slot("hooks", 2), _HOOK) for call in module.calls_to({"tensorflow.estimator.TrainSpec"}))
    yield from (
        (call, Slot("callbacks", 5), _CALLBACK) for call in training_calls(module) if last_name(call.func) == "fit"
    )


def _trains_an_estimator(module: Module, call: ast.Call) -> bool:
    callees = module.values(call.func)
    if not isinstance(call.func, ast.Attribute) or any(isinstance(callee.node, FUNCTIONS) for callee in callees):
        return False
    words = [callee.name or "" for callee in callees] + [last_name(call.func.value) or ""]
    is_told = argument(call, "input_fn") is not None or "input_fn" in "".join(map(module.source.code, call.args[:1]))
    return is_told or any("estimator" in word.lower() for word in words)


def _doubt(module: Module, trainings: list[tuple[ast.Call, Slot, str]]) -> str | None:
    """Why the broadcast cannot be placed. Without it the ranks would train different models, in silence."""
    if not trainings or any(module.calls_named(name) for name in _OWN_LOOP):
        return "no Estimator or Keras call in this file does its training"
    if any(argument(call, *slot[:2]) is None and may_hide(call, slot.position) for call, slot, _ in trainings):
        return "unpacked arguments hide the hooks or callbacks of its training"
    return None


def _replacement(module: Module, calls: list[ast.Call], trainings: list[tuple[ast.Call, Slot, str]]) -> Fix:
    from ._hccl_helpers import Helpers

    fix = Fix(module)
    helpers = Helpers(module, fix)
    for call in calls:
        fix.replace(call, helpers.spell("$hccl_strategy()", call))
    for call, slot, template in trainings:
        broadcast = helpers.spell(template, call)
        given = argument(call, slot.keyword, slot.position)
        if given is None:
            fix.add_argument(call, slot.keyword, f"[{broadcast}]")
        elif isinstance(given, ast.Constant):
            fix.replace(given, f"[{broadcast}]")
        elif isinstance(given, ast.List):
            fix.wrap(given, f"[{broadcast}] + ")
        else:
            # A new list: the user's may be a tuple, None, or in use elsewhere.
            is_compound = isinstance(given, ast.IfExp | ast.NamedExpr)
            fix.wrap(given, f"[{broadcast}] + list(" + "(" * is_compound, ")" * is_compound + " or ())")
    helpers.write()
    return fix
