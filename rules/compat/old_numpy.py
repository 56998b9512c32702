"""Take the number out of an array of one integer, which NumPy no longer accepts as a size.

TensorFlow's first `input_data.py`, which many projects copied, reads the sizes in an MNIST file in this way.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.call_graph import callers
from npumigrate.semantics.signatures import argument, last_name

from ._uses import item_of, member_read, runs_with_tensorflow, uses_of

PHASE = Phase.REPAIR
ANY_FILE = True
EXAMPLE = """\
import numpy as np
import tensorflow as tf

def read_size(stream):
    return np.frombuffer(stream.read(4), dtype=np.dtype(np.uint32).newbyteorder(">"))

pixels = stream.read(read_size(stream))
"""

_FOUR_BYTE_INTEGERS = frozenset(("uint32", "int32", ">u4", ">i4"))


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for call in module.calls_to({"numpy.frombuffer"}):
        if _reads_one_integer(module, call) and _is_used_as_a_number(module, call) and runs_with_tensorflow(module):
            message = "This is an array of one integer. NumPy no longer accepts that as a size."
            yield Finding(call, message, Fix(module).wrap(call, "", "[0]"))


def _reads_one_integer(module: Module, call: ast.Call) -> bool:
    data, dtype = argument(call, "buffer", 0), argument(call, "dtype", 1)
    if not (isinstance(data, ast.Call) and last_name(data.func) == "read" and dtype):
        return False
    size = argument(data, "size", 0)
    if not (isinstance(size, ast.Constant) and size.value == 4):
        return False
    parts = [part for value in module.values(dtype) for part in ast.walk(value.node)]
    words = {part.value if isinstance(part, ast.Constant) else last_name(part) for part in parts}
    return not _FOUR_BYTE_INTEGERS.isdisjoint(words)


def _is_used_as_a_number(module: Module, call: ast.Call) -> bool:
    """True if a function returns the array, and no caller takes an item or a member of it."""
    function = module.function(call)
    if not (function and isinstance(module.parent(call), ast.Return) and callers(module, function)):
        return False
    return not any(item_of(owner, use) or member_read(owner, use) for owner, use in uses_of(module, call))
