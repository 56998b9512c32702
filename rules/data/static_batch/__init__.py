"""Give tf.data training input a fixed batch size, with `--static-batch`.

An NPU compiles a graph for fixed shapes. Without `drop_remainder=True` the batch size is unknown, so the graph takes
the slow path for changing shapes, or is compiled again for the last batch. Dropping that batch changes which samples
are seen, hence the flag. It also shortens an epoch by a step: check any `steps_per_epoch` that you round up.

Only input that is seen to feed training alone is changed. Evaluation and prediction never lose a sample: they get a
finding about padding, and input whose use cannot be told is left as it is. Where one function serves both, the
argument follows its `is_training` or `mode` parameter. If it has none, it gains a `drop_remainder` parameter that only
the training calls set. A dataset that repeats for ever has no last batch, and is safe whatever reads it.
Where another dimension varies, as with `padded_batch(32, [None])`, dropping samples gains nothing: a finding names it.
A batch that a `feed_dict` replaces somewhere is left alone, since a fixed shape would refuse data of another size.
"""

# Source: https://github.com/Ascend/tensorflow, convert_tf2npu/tf1.15_api_support_list.xlsx

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.frameworks.datasets import batching_calls, in_pipeline, is_endless
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.rule_api import Code, Finding, Fix, Module, Phase, Settings, per_module
from npumigrate.semantics.mentions import words_in
from npumigrate.semantics.signatures import argument, last_name, may_hide

from .consumers import EVALUATION_WORDS, TRAINING_WORDS
from .open_dimensions import open_dimension
from .routes import Purpose, Route, routes_of
from .training_condition import KEYWORD, KEYWORD_POSITIONS, new_parameter, training_condition

PHASE = Phase.MAIN
EXAMPLE_SETTINGS = Settings(static_batch=True)
EXAMPLE = """\
import tensorflow as tf


def input_fn(files, is_training):
    return tf.data.TFRecordDataset(files).map(parse).batch(32)


estimator.train(lambda: input_fn(train_files, True))
estimator.evaluate(lambda: input_fn(test_files, False))
"""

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
    def name(self) -> str:
        return last_name(self.call.func) or ""

    @property
    def size(self) -> ast.expr | None:
        return argument(self.call, "batch_size", 1 if self.name == "map_and_batch" else 0)

    @property
    def given(self) -> ast.expr | None:
        """The argument for `drop_remainder`."""
        return argument(self.call, KEYWORD, KEYWORD_POSITIONS[self.name])

    @property
    def is_editable(self) -> bool:
        """Whether `drop_remainder` is a literal, or is sure to be absent."""
        if self.given is None:
            return not may_hide(self.call, KEYWORD_POSITIONS[self.name])
        return isinstance(self.given, ast.Constant)


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    told = set()
    for batching in _batchings(module):
        # Skipped here and not by the engine, so that such a call does not use up a message.
        if in_pipeline(module, batching.call) or is_for_another_device(module, batching.call):
            continue
        for finding in _findings(module, batching, settings):
            # Without the flag, each kind of advice is given once a file.
            if settings.static_batch or finding.opt_in or finding.message not in told:
                told.add(finding.message)
                yield finding


def _batchings(module: Module) -> Iterator[_Batching]:
    """Yields each `data.batch(n)`, `data.padded_batch(n, shapes)` and `data.apply(map_and_batch(f, n))`."""
    for call in batching_calls(module):
        outer = module.parent(call)
        match call, outer:
            case ast.Call(func=ast.Attribute(value=source, attr="batch" | "padded_batch")), _:
                yield _Batching(call, source, call)
            case _, ast.Call(func=ast.Attribute(value=source, attr="apply")):
                yield _Batching(call, source, outer)


def _findings(module: Module, batching: _Batching, settings: Settings) -> Iterator[Finding]:
    call, given, size = batching.call, batching.given, batching.size
    if given and isinstance(size, ast.Constant) and size.value == 1:
        return
    routes = routes_of(module, batching.result)
    purposes = {route.purpose for route in routes}
    if Purpose.REGROUPING in purposes:
        return
    if isinstance(given, ast.Constant) and given.value:
        if purposes == {Purpose.EVALUATION} and not is_endless(module, batching.source):
            message = f"This evaluation or prediction input drops its last samples. To count them all, {_PAD}."
            yield Finding(call, message, advice=True, code=Code.DROPS_EVALUATION_SAMPLES)
    elif batching.is_editable and any(route.is_fed for route in routes):
        if settings.static_batch:
            yield Finding(call, f"{_DYNAMIC} {_FED}", advice=True)
    else:
        yield from _findings_for_open_size(module, batching, routes, settings)


def _findings_for_open_size(
    module: Module, batching: _Batching, routes: list[Route], settings: Settings
) -> Iterator[Finding]:
    call = batching.call
    purposes = {route.purpose for route in routes}
    fix = _fix(module, batching, routes) if batching.is_editable else None
    if fix and (varying := open_dimension(module, call, batching.source, batching.size)):
        yield Finding(call, f"{KEYWORD} alone would not fix this batch's shape. {varying}.", advice=True)
    elif fix and settings.static_batch and is_endless(module, batching.source):
        yield Finding(call, "The graph now knows the batch size. This input has no last batch to drop.", fix)
    elif fix and settings.static_batch:
        yield Finding(call, "Training input drops its last, smaller batch, so that its shape is fixed.", fix)
    elif fix:
        message = f"{_DYNAMIC} --static-batch drops the last batch of training input."
        yield Finding(call, message, opt_in="--static-batch")
    elif settings.static_batch and purposes != {Purpose.EVALUATION} and _never_drops(module, batching):
        doubt = f"Cannot tell that only training reads it, so it is left: pass {KEYWORD}=True for training."
        yield Finding(call, f"{_DYNAMIC} {doubt}", advice=True)
    evaluates = Purpose.EVALUATION in purposes and not is_endless(module, batching.source)
    if evaluates and (settings.static_batch or (batching.is_editable and not fix)):
        message = (
            f"Evaluation and prediction keep their last, smaller batch, which is slow on an NPU. To avoid it, {_PAD}."
        )
        yield Finding(call, message, advice=True)


def _never_drops(module: Module, batching: _Batching) -> bool:
    """Returns whether `drop_remainder` is not seen to be true on any path."""
    if batching.is_editable:
        return True
    values = module.values(batching.given, everywhere=True) if batching.given else ()
    is_false = all(isinstance(value.node, ast.Constant) and not value.node.value for value in values)
    return is_false and not _passes_true_anywhere(module)


@per_module
def _passes_true_anywhere(module: Module) -> bool:
    """Values are not traced through `partial(f, drop_remainder=True)`, so any such keyword may be the one."""
    given = [keyword.value for keyword in module.nodes(ast.keyword) if keyword.arg == KEYWORD]
    return any(isinstance(value, ast.Constant) and value.value is True for value in given)


def _fix(module: Module, batching: _Batching, routes: list[Route]) -> Fix | None:
    fix = Fix(module)
    if is_endless(module, batching.source):
        code: str | None = "True"
    elif _may_hold_other_data(routes):
        return None
    elif all(route.purpose is Purpose.TRAINING for route in routes):
        code = "True"
    else:
        code = training_condition(module, batching.call, routes, fix) or new_parameter(
            module, batching.call, routes, fix
        )
    if code is None:
        return None
    return fix.replace(batching.given, code) if batching.given else fix.add_argument(batching.call, KEYWORD, code)


def _may_hold_other_data(routes: list[Route]) -> bool:
    """Returns True for `sess.run(iterator.initializer, {x: data})`, unless the names in the feed say training."""
    runs = [start for route in routes for start in route.starts if isinstance(start, ast.Call)]
    for run in runs:
        if feed := argument(run, "feed_dict", 1):
            words = {word for node in ast.walk(feed) for word in words_in(last_name(node) or "")}
            if words & EVALUATION_WORDS or not words & TRAINING_WORDS:
                return True
    return False
