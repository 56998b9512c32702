"""Report ops whose output shape depends on the data.

After `tf.boolean_mask`, `tf.unique`, `tf.where` with one argument or non-maximum suppression, the NPU cannot know the
shapes when it compiles, and takes its slow path for the rest of the graph. Uses in an input pipeline do not matter.
One finding stands for the whole file. `npumigrate verify` sees which of them a run really builds.
"""

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.analysis.configs import is_for_another_device
from npumigrate.analysis.datasets import in_pipeline, queue_calls
from npumigrate.analysis.module import Module
from npumigrate.analysis.signatures import may_hide
from npumigrate.engine.finding import Finding
from npumigrate.engine.registry import Phase
from npumigrate.engine.settings import Settings

from ._old_names import short

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf

loss = tf.reduce_mean(tf.boolean_mask(losses, is_real))
"""

_WHERE = "tensorflow.where"
_MASK = "multiply by a mask of fixed size instead"
_REMEDIES = {
    "tensorflow.boolean_mask": _MASK,
    "tensorflow.dynamic_partition": _MASK,
    _WHERE: _MASK,
    "tensorflow.unique": "compute it in the input pipeline and pad it",
    "tensorflow.unique_with_counts": "compute it in the input pipeline and pad it",
    "tensorflow.image.non_max_suppression": "use tf.image.non_max_suppression_padded with pad_to_max_output_size=True",
}


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for call in module.calls_to(_REMEDIES):
        name = module.resolve(call.func)
        if name is None or (name == _WHERE and (len(call.args) + len(call.keywords) > 1 or may_hide(call, 2))):
            continue
        if not (queue_calls(module) or is_for_another_device(module, call) or in_pipeline(module, call)):
            problem = f"The shape that {short(name)} gives depends on the data, which is slow on an NPU."
            yield Finding(call, f"{problem} If each training step runs it, {_REMEDIES[name]}.", advice=True)
            return
