"""How a program's training samples reach each rank."""

from __future__ import annotations

import ast
from enum import Enum

from npumigrate.frameworks.config_sites import Family
from npumigrate.frameworks.datasets import queue_calls
from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Module, Obstacle
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import argument, last_name
from npumigrate.semantics.values import Value

from .datasets import shard_edits, sources_in
from .edits import Edit
from .trainers import Style, Trainer, files_of

_PLACEHOLDERS = ("tensorflow.placeholder", "tensorflow.placeholder_with_default")
_PLACEHOLDERS_MADE = tuple(f"{name}()" for name in _PLACEHOLDERS)
_SHAPE_FUNCTIONS = frozenset(
    """
    Variable constant conv2d_transpose fill get_variable normal ones random_normal random_uniform range reshape slice
    split stack tile truncated_normal uniform zeros
    """.split()  # noqa: SIM905
)
_FIXED_KERAS_SHAPES = ("batch_shape", "batch_input_shape")
_BATCH_NAMES = ("batch_size", "train_batch_size", "batchsize", "mb_size")


class Input(Enum):
    FED = "fed"  # each rank takes its rows of every batch
    SHARDED = "sharded"  # each rank reads its share of a tf.data source
    DEALT = "dealt"  # rank 0 reads a batch for each rank
    MIXED = "mixed"  # fed or dealt: only a run can tell which of the two trains


def input_of(script: Module, trainers: list[Trainer]) -> tuple[Input, list[Edit]]:
    """Raises `Obstacle` where the ranks could not be given different samples."""
    files = files_of(script)
    styles = {trainer.style for trainer in trainers}
    has_open_feeds = any(_has_open_length(file, call) for file in files for call in file.calls_to(_PLACEHOLDERS))
    if Style.ESTIMATOR not in styles and not has_open_feeds:
        _check_data_lasts(files)
    if (Style.ESTIMATOR in styles or not has_open_feeds) and (edits := shard_edits(files, trainers[0].style)):
        return Input.SHARDED, edits
    if Style.ESTIMATOR in styles:
        return Input.DEALT, []
    if any(sources_in(file) or queue_calls(file) for file in files):
        return Input.MIXED if has_open_feeds else Input.DEALT, []
    if Style.KERAS not in styles and not has_open_feeds:
        reason = (
            "No input was found that the ranks could share: no tf.data pipeline, no queue, "
            "and no placeholder whose first dimension is None"
        )
        raise Obstacle(trainers[0].call, reason, trainers[0].module)
    for file in files:
        _check_rows_can_be_split(file)
    return Input.FED, []


def _check_data_lasts(files: list[Module]) -> None:
    """N ranks use N batches in a step, so a loop that counts the steps of one device would run out of data."""
    sources = [(file, node) for file in files for node in sources_in(file)]
    if sources and not any(_repeats_for_ever(file) or _expects_the_end(file) for file in files):
        reason = (
            "This dataset ends, and the script counts its steps, so the ranks would use up the data too soon. "
            "Add .repeat(), or train until tf.errors.OutOfRangeError"
        )
        raise Obstacle(sources[0][1], reason, sources[0][0])


def _repeats_for_ever(module: Module) -> bool:
    counts = [argument(call, "count", 0) for call in module.calls_named("repeat")]
    counts += [argument(call, "count", 1) for call in module.calls_named("shuffle_and_repeat")]
    return any(count is None or any(map(_is_no_limit, module.values(count, everywhere=True))) for count in counts)


def _is_no_limit(count: Value) -> bool:
    return count.is_none or isinstance(count.node, ast.UnaryOp)  # None or -1


def _expects_the_end(module: Module) -> bool:
    """Monitored sessions, Supervisors and slim stop by themselves, and so does `fit` without a count of steps."""
    if reads_of(module, "OutOfRangeError") or any(site.family is not Family.SESSION for site in session_sites(module)):
        return True
    return any(not argument(call, "steps_per_epoch") for call in module.calls_named("fit"))


def _shapes(module: Module, call: ast.Call) -> list[list[ast.expr]]:
    """Returns the leading dimensions of each shape that a placeholder may have, as far as they are written out."""
    given = argument(call, "shape", 1)
    shapes = []
    for value in module.values(given) if given else ():
        node = value.node
        while isinstance(node, ast.BinOp):  # `[None] + image_shape`
            node = node.left
        if isinstance(node, ast.List | ast.Tuple) and node.elts:
            shapes.append(node.elts)
    return shapes


def _is_none(module: Module, dimension: ast.expr) -> bool:
    return all(value.is_none for value in module.values(dimension))


def _has_open_length(module: Module, call: ast.Call) -> bool:
    if argument(call, "shape", 1) is None:
        # A placeholder without a shape may take single numbers, unless it is multiplied as a matrix.
        factors = [argument(product, "a", 0) for product in module.calls_to({"tensorflow.matmul"})]
        return any(value.node is call for factor in factors if factor for value in module.values(factor))
    return any(_is_none(module, shape[0]) for shape in _shapes(module, call))


def _check_rows_can_be_split(module: Module) -> None:
    fixed = "so a rank cannot train on a part of the batch"
    for call in module.calls_to(_PLACEHOLDERS):
        if any(_is_batch_size(shape[0]) and not _is_none(module, shape[0]) for shape in _shapes(module, call)):
            raise Obstacle(call, f"This placeholder has a fixed batch size, {fixed}. Make it None", module)
    for call in module.calls_to({"tensorflow.sparse_placeholder", "tensorflow.sparse.placeholder"}):
        raise Obstacle(call, "A sparse placeholder has no rows that could be split between the ranks", module)
    for call in module.calls_named("zero_state"):
        size = argument(call, "batch_size", 0)
        if size and not _is_from_a_shape(module, size):
            raise Obstacle(call, f"This state has a fixed batch size, {fixed}. Take it from tf.shape", module)
    for size in (*module.nodes(ast.Name), *module.nodes(ast.Attribute)):
        if _is_batch_size(size) and _shapes_the_graph(module, size) and not _is_from_a_shape(module, size):
            raise Obstacle(size, f"The graph is built for a fixed batch size, {fixed}. Take it from tf.shape", module)
    for call in module.calls_to({"tensorflow.concat"}):
        if _stacks_batches(call):
            raise Obstacle(call, "This puts batches on top of each other, so their rows cannot be split", module)
    for item in module.nodes(ast.keyword):
        first = getattr(item.value, "elts", [None])[:1]
        if item.arg in _FIXED_KERAS_SHAPES and first and first[0] and not _is_none(module, first[0]):
            raise Obstacle(item.value, f"This model has a fixed batch size, {fixed}", module)
        if item.arg == "stateful" and getattr(item.value, "value", True) is not False:
            raise Obstacle(item.value, f"A stateful layer has a fixed batch size, {fixed}", module)
        if item.arg == "time_major" and getattr(item.value, "value", None) is True and _has_open_rows(module):
            raise Obstacle(item.value, "The first dimension of the input may be time, and not the batch", module)


def _shapes_the_graph(module: Module, size: ast.expr) -> bool:
    """Recognises `tf.reshape(x, [batch_size, -1])`, `tf.zeros([batch_size, 8])` and `placeholder[:batch_size]`."""
    for outer in module.ancestors(size):
        if isinstance(outer, ast.Subscript) and module.is_surely(outer.value, _PLACEHOLDERS_MADE):
            return True
        if isinstance(outer, ast.Call):
            is_library = any(name.startswith(("tensorflow.", "keras.backend.")) for name in module.names(outer.func))
            return is_library and last_name(outer.func) in _SHAPE_FUNCTIONS
    return False


def _stacks_batches(call: ast.Call) -> bool:
    """Recognises `tf.concat([real, fake], 0)`, but not the `tf.concat([[1], shape], 0)` that builds a shape."""
    axis, parts = argument(call, "axis", 1), getattr(argument(call, "values", 0), "elts", None)
    is_first_axis = isinstance(axis, ast.Constant) and axis.value == 0
    return is_first_axis and bool(parts) and all(isinstance(part, ast.Name | ast.Attribute) for part in parts or ())


def _has_open_rows(module: Module) -> bool:
    shapes = [shape for call in module.calls_to(_PLACEHOLDERS) for shape in _shapes(module, call)]
    return any(len(shape) > 1 and (_is_none(module, shape[1]) or _is_batch_size(shape[1])) for shape in shapes)


def _is_batch_size(node: ast.AST) -> bool:
    return (last_name(node) or "").lower().lstrip("_") in _BATCH_NAMES


def _is_from_a_shape(module: Module, size: ast.expr) -> bool:
    """Recognises `tf.shape(x)[0]`, also where a variable holds the shape."""
    for origin in module.values(size):
        parts = [node for node in ast.walk(origin.node) if isinstance(node, ast.Name | ast.Attribute)]
        names = {name for part in parts for name in origin.module.names(part)}
        if not any(name.startswith(("tensorflow.", "keras.")) and ".shape" in name for name in names):
            return False
    return True


def batch_size_of(files: list[Module]) -> str | None:
    """Returns the training batch size for the report, such as "50", if the program names only one."""
    sizes = set()
    for file in files:
        given = [argument(call, "batch_size", 0) for name in ("batch", "next_batch") for call in file.calls_named(name)]
        given += [item.value for item in file.nodes(ast.keyword) if item.arg in _BATCH_NAMES]
        for node in filter(None, given):
            values = [value.node for value in file.values(node)]
            numbers = [it.value for it in values if isinstance(it, ast.Constant) and isinstance(it.value, int)]
            sizes.add(numbers[0] if len(values) == len(numbers) == 1 else None)
    return str(sizes.pop()) if len(sizes) == 1 and None not in sizes else None
