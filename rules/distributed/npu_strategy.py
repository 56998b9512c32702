"""Replace MirroredStrategy with NPUStrategy, when asked to with --npu-strategy.

One process drives one NPU, so the job then runs as one process a device. That changes which samples are seen: each
rank reads a shard of the input at the full batch size. Only rank 0 saves.

NPUStrategy neither combines gradients nor broadcasts variables. So the strategy is given an allreduce, and each call
that trains gets a hook or callback that broadcasts rank 0's variables. MultiWorkerMirroredStrategy gets the same.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/estimator/npu/npu_strategy.py

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.frameworks.device_choice import depends_on_the_device, is_for_another_device
from npumigrate.frameworks.keras.calls import training_calls
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, Snippet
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
_KERAS_ARRAYS = (("x", 0), ("y", 1), ("sample_weight", 10))
_OWN_LOOP = ("experimental_run_v2", "experimental_run", "call_for_each_replica")
_SHARDED = (
    "The job now runs as one process a device, and only rank 0 saves. Each of the N ranks reads its own shard, "
    "so the global batch is N times the script's batch."
)
_NOT_SHARDED = (
    "The job now runs as one process a device, and only rank 0 saves. No input that can be sharded was found in this "
    "file, so each rank reads all of it. Shard it with dataset.shard(get_npu_rank_size(), get_npu_rank_id())."
)


class _Training(NamedTuple):
    """A call that trains, and the parameter that takes its hooks or callbacks."""

    call: ast.Call
    slot: Slot


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    calls = [call for call in module.calls_to(_STRATEGIES) if not is_for_another_device(module, call)]
    yield from _uncalled_strategies(module, calls)
    if not calls:
        return
    problem = f"{last_name(calls[0].func)} cannot drive NPUs, which take one process each."
    trainings = list(_trainings(module))
    if reason := _why_no_broadcast(module, trainings):
        message = f"{problem} Replace it by hand, as docs/several-devices.md shows: {reason}."
        yield Finding(calls[0], message, advice=all(depends_on_the_device(module, call) for call in calls))
    elif not settings.npu_strategy:
        message = f"{problem} --npu-strategy makes it an NPUStrategy that combines gradients and broadcasts variables."
        yield from (Finding(call, message, opt_in="--npu-strategy") for call in calls)
    else:
        fix = _replacement(module, calls, trainings)
        is_sharded = _shard_and_save(fix, trainings)
        yield Finding(calls[0], _SHARDED if is_sharded else _NOT_SHARDED, fix, shown=True)


def _uncalled_strategies(module: Module, calls: list[ast.Call]) -> Iterator[Finding]:
    """Reports a strategy class that is extended or stored, as in `{"mirrored": tf.distribute.MirroredStrategy}`."""
    called = {value.node for call in calls for value in module.values(call.func)}
    for node, _ in mentions(module, _STRATEGIES):
        if node not in called and isinstance(module.parent(node), ast.ClassDef | ast.Dict | ast.Assign):
            yield Finding(node, f"{last_name(node)} cannot drive NPUs. Replace it as docs/several-devices.md shows.")


def _trainings(module: Module) -> Iterator[_Training]:
    for call in module.calls_named("train"):
        if _trains_an_estimator(module, call):
            yield _Training(call, Slot("hooks", 1))
    for call in module.calls_to({"tensorflow.estimator.TrainSpec"}):
        yield _Training(call, Slot("hooks", 2))
    for call in training_calls(module):
        if last_name(call.func) == "fit":
            yield _Training(call, Slot("callbacks", 5))


def _trains_an_estimator(module: Module, call: ast.Call) -> bool:
    """Recognises `estimator.train(...)` and `model.train(input_fn)`, where `train` is not the user's own method."""
    callees = module.values(call.func)
    if not isinstance(call.func, ast.Attribute) or any(isinstance(callee.node, FUNCTIONS) for callee in callees):
        return False
    if argument(call, "input_fn"):
        return True
    if call.args and any("input_fn" in (last_name(node) or "") for node in ast.walk(call.args[0])):
        return True
    names = [last_name(call.func.value), *(callee.name for callee in callees)]
    return any(name and "estimator" in name.lower() for name in names)


def _why_no_broadcast(module: Module, trainings: list[_Training]) -> str | None:
    """Returns why a broadcast cannot be added. Without one the ranks would train different models, with no error."""
    if not trainings or any(module.calls_named(name) for name in _OWN_LOOP):
        return "no Estimator or Keras call in this file does its training"
    for call, slot in trainings:
        if argument(call, slot.keyword, slot.position) is None and may_hide(call, slot.position):
            return "unpacked arguments hide the hooks or callbacks of its training"
    return None


def _replacement(module: Module, calls: list[ast.Call], trainings: list[_Training]) -> Fix:
    fix = Fix(module)
    for call in calls:
        fix.replace(call, f"{fix.define(Snippet('hccl', 'hccl_strategy'), call)}()")
    for training in trainings:
        _add_broadcast(fix, training)
    return fix


def _shard_and_save(fix: Fix, trainings: list[_Training]) -> bool:
    """Adds the parts of --distribute that a strategy lacks. Returns whether the input is now sharded."""
    # Most runs have no strategy, and start faster without these.
    from .distribute.datasets import shard_edits, sources_in
    from .distribute.edits import add_edit, add_start
    from .distribute.trainers import Style

    module = fix.file
    add_start(fix, "keras" in module.imported_packages, parts=["save_on_first_rank"])
    fits = [call for call, slot in trainings if slot.keyword == "callbacks"]
    edits = [(edit.node, edit.helper) for edit in shard_edits([module], Style.KERAS if fits else Style.ESTIMATOR)]
    if not sources_in(module):
        # With labels of their own, the samples are arrays.
        given = [argument(call, *slot) for call in fits if argument(call, "y", 1) for slot in _KERAS_ARRAYS]
        edits = [(node, "own_share") for node in given if node]
    for node, helper in edits:
        add_edit(fix, node, helper)
    return bool(edits)


def _add_broadcast(fix: Fix, training: _Training) -> None:
    call, slot = training
    if slot.keyword == "hooks":
        broadcaster = fix.define(Snippet("hccl", "HcclBroadcastHook"), call)
    else:
        broadcaster = fix.npu("NPUBroadcastGlobalVariablesCallback", call)
    broadcast = f"[{broadcaster}(0)]"
    given = argument(call, slot.keyword, slot.position)
    if given is None:
        fix.add_argument(call, slot.keyword, broadcast)
    elif isinstance(given, ast.Constant):
        fix.replace(given, broadcast)
    elif isinstance(given, ast.List):
        fix.wrap(given, f"{broadcast} + ")
    else:
        # This makes a new list, since the user's may be a tuple, None, or in use elsewhere.
        fix.wrap(given, f"{broadcast} + list(", " or ())")
