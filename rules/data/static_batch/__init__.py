"""Give tf.data training input a fixed batch size, with `--static-batch`.

An NPU compiles a graph for fixed shapes. Without `drop_remainder=True` the batch size is unknown, so the graph takes
the slow path for changing shapes, or is compiled again for the last batch. Dropping that batch changes which samples
are seen, hence the flag. It also shortens an epoch by a step: check any `steps_per_epoch` that you round up.

Only input that is seen to feed training alone is changed. Evaluation and prediction never lose a sample: they get a
finding about padding, and input whose use cannot be told is left as it is. Where one function serves both, the
argument follows its `is_training` or `mode` parameter. If it has none, it gains a `drop_remainder` parameter that only
the training calls set. A dataset that repeats for ever has no last batch, and is safe whatever reads it.
A batch that a `feed_dict` replaces somewhere is left alone, since a fixed shape would refuse data of another size.
"""

# Source: https://github.com/Ascend/tensorflow, convert_tf2npu/tf1.15_api_support_list.xlsx

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.frameworks.datasets import in_pipeline, is_dataset, is_endless
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.rule_api import Code, Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.mentions import words_in
from npumigrate.semantics.signatures import argument, last_name, may_hide

from .consumers import routes_of
from .routes import EVALUATION_WORDS, TRAINING_WORDS, Purpose, Route
from .training_switch import KEYWORD, new_parameter, training_switch

PHASE = Phase.MAIN
EXAMPLE_SETTINGS = Settings(static_batch=True)
EXAMPLE = """\
import tensorflow as tf


def input_fn(files, is_training):
    return tf.data.TFRecordDataset(files).map(parse).batch(32)


estimator.train(lambda: input_fn(train_files, True))
estimator.evaluate(lambda: input_fn(test_files, False))
"""

_POSITIONS = {"batch": 1, "padded_batch": 3, "map_and_batch": 3}
_FUSED = frozenset(("tensorflow.data.experimental.map_and_batch", "tensorflow.contrib.data.map_and_batch"))
_PAD = "pad the data to a whole number of batches, and leave the padding out of the results"
_DYNAMIC = "This batch size is not fixed, which is slow on an NPU."
_FED = (
    "It is left, because a feed also replaces this batch, and a fixed shape would refuse other sizes: "
    f"feed whole batches only, and then pass {KEYWORD}=True."
)


class _Batching(NamedTuple):
    call: ast.Call
    source: ast.expr  # the dataset before it
    result: ast.Call  # the call itself, or the `apply` around it

    @property
    def given(self) -> ast.expr | None:
        return argument(self.call, KEYWORD, _POSITIONS[last_name(self.call.func) or ""])

    @property
    def is_hidden(self) -> bool:
        return self.given is None and may_hide(self.call, _POSITIONS[last_name(self.call.func) or ""])


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    told = set()
    for batching in _batchings(module):
        for finding in _findings(module, batching, settings):
            # Without the flag, each kind of remark is made once a file.
            if settings.static_batch or finding.opt_in or finding.message not in told:
                told.add(finding.message)
                yield finding


def _batchings(module: Module) -> Iterator[_Batching]:
    found = [
        _Batching(call, call.func.value, call)
        for name in ("batch", "padded_batch")
        for call in module.calls_named(name)
        if isinstance(call.func, ast.Attribute) and call.args[:1] + call.keywords
        if module.resolve(call.func.value) != "tensorflow.data.Dataset" and is_dataset(module, call.func.value)
    ]
    for call in module.calls_named("map_and_batch"):
        outer = module.parent(call)
        is_applied = isinstance(outer, ast.Call) and last_name(outer.func) == "apply"
        if is_applied and isinstance(outer, ast.Call) and isinstance(outer.func, ast.Attribute):
            found += [_Batching(call, outer.func.value, outer)] * module.is_surely(call.func, _FUSED)
    return (
        item for item in found if not in_pipeline(module, item.call) and not is_for_another_device(module, item.call)
    )


def _findings(module: Module, batching: _Batching, settings: Settings) -> Iterator[Finding]:
    call, given = batching.call, batching.given
    size = argument(call, "batch_size", int(last_name(call.func) == "map_and_batch"))
    routes = routes_of(module, batching.result)
    purposes = {route.purpose for route in routes}
    if Purpose.REGROUPING in purposes or (isinstance(size, ast.Constant) and size.value == 1 and given):
        return
    endless = is_endless(module, batching.source)
    evaluates = Purpose.EVALUATION in purposes and not endless
    if isinstance(given, ast.Constant) and given.value:
        if purposes == {Purpose.EVALUATION} and not endless:
            message = f"This evaluation or prediction input drops its last samples. To count them all, {_PAD}."
            yield Finding(call, message, advice=True, code=Code.DROPS_EVALUATION_SAMPLES)
        return
    is_open = not batching.is_hidden and (given is None or isinstance(given, ast.Constant))
    if is_open and any(route.is_fed for route in routes):
        if settings.static_batch:
            yield Finding(call, f"{_DYNAMIC} {_FED}", advice=True)
        return
    fix = _fix(module, batching, routes, endless) if is_open else None
    if fix and settings.static_batch:
        yield Finding(call, "Training input drops its last, smaller batch, so that its shape is fixed.", fix)
    elif fix:
        yield Finding(
            call, f"{_DYNAMIC} --static-batch drops the last batch of training input.", None, "--static-batch"
        )
    elif settings.static_batch and purposes != {Purpose.EVALUATION} and (is_open or _never_drops(module, given)):
        doubt = f"Cannot tell that only training reads it, so it is left: pass {KEYWORD}=True for training."
        yield Finding(call, f"{_DYNAMIC} {doubt}", advice=True)
    if evaluates and (settings.static_batch or (is_open and not fix)):
        message = (
            f"Evaluation and prediction keep their last, smaller batch, which is slow on an NPU. To avoid it, {_PAD}."
        )
        yield Finding(call, message, advice=True)


def _never_drops(module: Module, given: ast.expr | None) -> bool:
    """Whether an argument that is hidden or passed in is not seen to be true on any path."""
    values = module.values(given, everywhere=True) if given else ()
    is_false = all(isinstance(value.node, ast.Constant) and not value.node.value for value in values)
    # `functools.partial` is not traced.
    return is_false and f"{KEYWORD}=True" not in module.source.text


def _fix(module: Module, batching: _Batching, routes: list[Route], endless: bool) -> Fix | None:
    fix = Fix(module)
    if endless:
        code: str | None = "True"
    elif _may_hold_other_data(routes):
        return None
    elif all(route.purpose is Purpose.TRAINING for route in routes):
        code = "True"
    else:
        code = training_switch(module, batching.call, routes, fix) or new_parameter(module, batching.call, routes, fix)
    if code is None:
        return None
    return fix.replace(batching.given, code) if batching.given else fix.add_argument(batching.call, KEYWORD, code)


def _may_hold_other_data(routes: list[Route]) -> bool:
    """A session can start one iterator on test data as well, through a placeholder."""
    runs = (run for route in routes for run in route.starts if isinstance(run, ast.Call))
    feeds = (feed for run in runs if (feed := argument(run, "feed_dict", 1)))
    named = [words_in(" ".join(last_name(node) or "" for node in ast.walk(feed))) for feed in feeds]
    return any(words & EVALUATION_WORDS or not words & TRAINING_WORDS for words in named)
