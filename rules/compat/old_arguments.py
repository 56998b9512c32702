"""Convert calls whose arguments are those of TensorFlow 0.x.

Release 1.0 moved the axis of `tf.concat` and `tf.split` to the end, put labels before logits, and changed a few
other parameters. Where the old order is sure, the arguments get keywords and stay in their places. Where only the
names of your variables suggest it, the call is converted if the file has other 0.x code, and reported otherwise.
The table is `rules/compat/old_arguments.toml`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.mentions import words_in
from npumigrate.semantics.signatures import argument, last_name, may_hide
from npumigrate.tables import table

from ._conditions import is_fallback, is_inside_an_if
from ._kinds import is_integer, is_list, is_text
from ._old_calls import LABEL_WORDS, OldCall, is_from_version_0, old_calls
from ._old_names import short

# After deprecated-import, whose new imports decide what the calls resolve to.
PHASE = Phase.REPAIR
EXAMPLE = """\
import tensorflow as tf

both = tf.concat(1, [left, right])
steps = tf.split(0, 28, rows)
loss = tf.nn.softmax_cross_entropy_with_logits(logits, labels)
"""

_INITIALIZERS = {"tensorflow.zeros_initializer": "zeros", "tensorflow.ones_initializer": "ones"}


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for old in old_calls(module):
        yield _reordered(module, old)
    for finding in (*_reversals(module), *_initializers(module), *_resizes(module), *_loss_functions(module)):
        if isinstance(finding.at, ast.AST) and not is_fallback(module, finding.at):
            yield finding


def _by_hand(module: Module, call: ast.Call, message: str) -> Finding:
    return Finding(call, message, advice=is_inside_an_if(module, call))


def _reordered(module: Module, old: OldCall) -> Finding:
    call, name = old.call, short(old.name)
    data = table(__file__, "old_arguments")
    order = data["order"].get(old.name, {}).get("old", [])
    remedy = f"Give each argument its keyword. The old order was: {', '.join(order)}."
    if not old.is_sure and not is_from_version_0(module):
        return Finding(call, f"{name} may have its arguments in the order of TensorFlow 0.x. {remedy}", advice=True)
    keywords = _keywords_by_position(module, call, order) if order else {}
    if keywords is not None:
        renamed = data["keywords"].get(old.name, {})
        keywords.update((item.value, renamed.get(item.arg, item.arg)) for item in call.keywords if item.arg)
    if keywords is None or len(set(keywords.values())) < len(keywords):
        return _by_hand(module, call, f"{name} took these arguments only before TensorFlow 1.0. {remedy}")
    fix = Fix(module)
    for value, keyword in keywords.items():
        fix.name_argument(call, value, keyword)
    message = f"{name} has the arguments of TensorFlow 0.x, which now get their keywords."
    return Finding(call, message, fix, shown=not old.is_sure)


def _keywords_by_position(module: Module, call: ast.Call, order: list[str]) -> dict[ast.expr, str] | None:
    """Returns the keyword for each positional argument, or None if one is not known."""
    if len(call.args) > len(order) or any(isinstance(item, ast.Starred) for item in call.args):
        return None
    keywords = dict(zip(call.args, order, strict=False))
    # The third parameter of the softmax was `name`, until release 0.11 put `dim` before it.
    if "dim" in order and len(call.args) == 3 and not argument(call, "name"):
        third = call.args[2]
        if is_text(module, third):
            keywords[third] = "name"
        elif not is_integer(module, third):
            return None
    return keywords


def _reversals(module: Module) -> Iterator[Finding]:
    """`tf.reverse(x, [False, True])` becomes `tf.reverse(x, [1])`."""
    problem = "tf.reverse took a list of booleans only before TensorFlow 1.0."
    for call in module.calls_to({"tensorflow.reverse"}):
        given = argument(call, "dims", 1)
        if given is None:
            continue
        values = [value.node for value in module.values(given)]
        items = values[0].elts if len(values) == 1 and isinstance(values[0], ast.List | ast.Tuple) else []
        is_changed_later = isinstance(given, ast.Name) and _is_changed_in_place(module, given.id)
        if items and all(map(_is_bool, items)) and not is_changed_later:
            axes = [axis for axis, item in enumerate(items) if ast.literal_eval(item)]
            fix = Fix(module).replace(given, str(axes))
            if argument(call, "dims"):
                fix.name_argument(call, given, "axis")
            yield Finding(call, f"{problem} It now takes the axes.", fix)
        elif argument(call, "dims") or any(map(_lists_a_bool, values)):
            yield _by_hand(module, call, f"{problem} List the numbers of the axes to reverse.")


def _is_bool(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, bool)


def _lists_a_bool(node: ast.AST) -> bool:
    """True for `[False, flip]`, `[False] * rank` and `tf.pack([False, flip])`."""
    lists = [inner for inner in ast.walk(node) if isinstance(inner, ast.List | ast.Tuple)]
    return any(_is_bool(item) for found in lists for item in found.elts)


def _is_changed_in_place(module: Module, name: str) -> bool:
    """Whether the file has `name[i]` or `name.method`, either of which may change a list."""
    reads = module.reads_by_word.get(name, [])
    return any(isinstance(module.parent(read), ast.Subscript | ast.Attribute) for read in reads)


def _initializers(module: Module) -> Iterator[Finding]:
    """`tf.zeros_initializer([3])` becomes `tf.zeros([3])`."""
    for call in module.calls_to(_INITIALIZERS):
        shape = argument(call, "shape", 0)
        if shape is None or not (argument(call, "shape") or len(call.args) > 1 or _is_shape(module, call, shape)):
            continue
        old = module.resolve(call.func) or ""
        fix = Fix(module)
        fix.replace(call.func, f"{fix.tensorflow(call)}.{_INITIALIZERS[old]}")
        yield Finding(call, f"{short(old)} took a shape only before TensorFlow 1.0.", fix)


def _is_shape(module: Module, call: ast.Call, given: ast.expr) -> bool:
    """Whether an initializer's first argument is a shape. On 1.15 it is the dtype."""
    if is_list(module, given) or argument(call, "dtype"):
        return True
    sources = [value.node.func if isinstance(value.node, ast.Call) else value.node for value in module.values(given)]
    words = [source.arg if isinstance(source, ast.arg) else last_name(source) for source in sources]
    return all(word in ("shape", "get_shape", "as_list") for word in words)


def _resizes(module: Module) -> Iterator[Finding]:
    """`resize_images(x, 24, 32)` becomes `resize_images(x, [24, 32])`."""
    problem = "tf.image.resize_images took the height and width apart only before TensorFlow 0.11."
    for call in module.calls_to({"tensorflow.image.resize_images"}):
        height, width = argument(call, "new_height", 1), argument(call, "new_width", 2)
        if height is None or width is None or not _has_two_sizes(module, call, height, width):
            continue
        if may_hide(call, 2):
            yield _by_hand(module, call, f"{problem} Give them as one list.")
            continue
        fix = Fix(module).replace(height, "[", height, ", ", width, "]").remove_argument(call, width)
        if argument(call, "new_height"):
            fix.name_argument(call, height, "size")
        yield Finding(call, f"{problem} They are now one list.", fix)


def _has_two_sizes(module: Module, call: ast.Call, height: ast.expr, width: ast.expr) -> bool:
    if argument(call, "new_width") or argument(call, "method") or is_integer(module, height):
        return True
    if words_in(last_name(width) or "") & {"width", "w", "size"}:
        return True
    # In the place of the width, 1.15 has the method, which is a number up to 3.
    return isinstance(width, ast.Constant) and isinstance(width.value, int) and width.value > 3


def _loss_functions(module: Module) -> Iterator[Finding]:
    """TensorFlow's sequence losses now pass `labels=` and `logits=` to the function that they are given."""
    problem = "Since TensorFlow 1.2, a softmax_loss_function is called with the keywords labels and logits."
    for keyword in module.nodes(ast.keyword):
        call = module.parent(keyword)
        if keyword.arg != "softmax_loss_function" or not isinstance(call, ast.Call):
            continue
        if not (module.resolve(call.func) or "").startswith("tensorflow."):
            continue  # A project's own copy of the old code still passes them by position.
        functions = [value.node for value in module.values(keyword.value) if not value.is_none]
        if len(functions) != 1 or not isinstance(functions[0], ast.FunctionDef | ast.Lambda):
            continue
        names = [parameter.arg for parameter in functions[0].args.args]
        if len(names) != 2 or set(names) == {"labels", "logits"}:
            continue
        are_labels = [bool(words_in(name) & LABEL_WORDS) for name in names]
        if sum(are_labels) != 1 or len(module.values(keyword.value)) > 1:
            yield _by_hand(module, call, f"{problem} Give its two parameters those names.")
            continue
        order = "labels, logits" if are_labels[0] else "logits, labels"
        fix = Fix(module).replace(keyword.value, "lambda labels, logits: ", keyword.value, f"({order})")
        yield Finding(call, problem, fix)
