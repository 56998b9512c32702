"""The command for Huawei's model converter, atc, and what its documentation says that it refuses."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import location
from npumigrate.export.records import Exported, Input

UNKNOWN_CHIP = "CHIP"
_TENSORFLOW = 3
_INPUT_TYPES = ("float16", "float32", "uint8", "int32", "int64", "bool")
_CONTROL_FLOW = ("Switch", "Merge")


def atc_command(model: Exported, file: Path, soc: str | None) -> list[str]:
    if soc and soc[0].isdigit():  # as npu-smi shows it
        soc = f"Ascend{soc}"
    # atc runs on Linux only, so a path has forward slashes.
    command = [
        "atc",
        f"--model={file.as_posix()}",
        f"--framework={_TENSORFLOW}",
        f"--output={file.with_suffix('').as_posix()}",
        f"--soc_version={soc or UNKNOWN_CHIP}",
    ]
    shapes = [f"{one['name']}:{_dimensions(one)}" for one in model["inputs"] if one["fixed_shape"]]
    if shapes:
        command.append("--input_shape=" + ";".join(shapes))
    # Without the option, the outputs are those of the nodes that no other node reads, in no known order.
    names = [output["name"] for output in model["outputs"]]
    if len(names) > 1 or ":" in names[0]:
        command.append("--out_nodes=" + ";".join(name if ":" in name else f"{name}:0" for name in names))
    return command


def _dimensions(one: Input) -> str:
    return ",".join(map(str, one["fixed_shape"]))


def atc_warnings(model: Exported) -> Iterator[RunFinding]:
    for one in model["inputs"]:
        yield from _input_warnings(one)
    if flow := next((op for op in model["ops"] if op["type"] in _CONTROL_FLOW), None):
        yield RunFinding(
            "atc-control-flow",
            "warning",
            "The model has a loop or a branch that depends on its input. atc refuses their ops, Switch and Merge.",
            "Build it without them, as static_rnn and unroll=True do, or convert them with Huawei's xlacompile.",
            location(flow),
        )
    if text := next((op for op in model["ops"] if op["text"]), None):
        message = f"The op {text['type']} works on strings, which atc does not take as an input."
        remedy = "Do this step in your application, and name its result with --inputs."
        yield RunFinding("atc-strings", "warning", message, remedy, location(text))
    for op in model["ops"]:
        if op["random"]:
            message = f"The model draws random numbers ({op['type']}), so two runs on one input give other results."
            remedy = "If that is meant for training only, name the tensor after it with --inputs, or build it without."
            yield RunFinding("random-op", "warning", message, remedy, location(op))


def _input_warnings(one: Input) -> Iterator[RunFinding]:
    name, where = one["name"], location(one)
    if one["dtype"] not in _INPUT_TYPES:
        message = f"The input {name} is {one['dtype']}. atc takes only {', '.join(_INPUT_TYPES)}."
        remedy = "Change its type in the script, or name a later tensor with --inputs."
        yield RunFinding("atc-input-type", "warning", message, remedy, where)
    if 0 in one["fixed_shape"]:
        message = f"The input {name} has a dimension of 0, which atc refuses."
        yield RunFinding("atc-shape", "warning", message, "Give --input_shape a size above 0.", where)
    elif one["fixed_shape"] and (one["shape"] is None or None in one["shape"][1:]):
        message = f"The graph leaves the shape of {name} open, and atc needs a fixed one. It is taken from a batch."
        remedy = f"Change {name}:{_dimensions(one)} in --input_shape if you need another shape."
        yield RunFinding("atc-shape", "note", message, remedy, where)
