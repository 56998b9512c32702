"""For an input function that serves training and evaluation, finds an expression that is true only for training."""

from __future__ import annotations

import ast

from npumigrate.rule_api import Fix, Module, per_module
from npumigrate.semantics.call_graph import Reference
from npumigrate.semantics.mentions import readers
from npumigrate.semantics.scopes import FUNCTIONS, Function
from npumigrate.semantics.signatures import default_of, last_name, may_hide

from .routes import Purpose, Route

KEYWORD = "drop_remainder"
# Where each call that makes batches takes that argument.
KEYWORD_POSITIONS = {"batch": 1, "padded_batch": 3, "map_and_batch": 3}

_FLAGS = ("is_training", "training", "is_train", "train", "istraining", "istrain", "for_training", "train_mode")
_MODES = ("mode", "split", "subset", "phase")


def training_condition(module: Module, call: ast.Call, routes: list[Route], fix: Fix) -> str | None:
    """Returns a test of a parameter that a function around the call has already, such as `mode == "train"`.

    Returns None if there is no such parameter, or if an evaluation might make the test true.
    """
    functions = [outer for outer in module.ancestors(call) if isinstance(outer, FUNCTIONS)]
    for function in functions:
        for parameter in (*function.args.args, *function.args.kwonlyargs):
            is_flag = parameter.arg.lower() in _FLAGS
            if not (is_flag or parameter.arg in _MODES) or _is_reassigned(module, parameter, call):
                continue
            evaluations = [route for route in routes if route.purpose is Purpose.EVALUATION]
            if all(_is_told_of_evaluation(module, function, parameter, route) for route in evaluations):
                test = _flag_test(module, parameter) if is_flag else _mode_test(module, parameter, routes, fix, call)
                if test:
                    return _simplified(module, call, test)
    return None


def _is_reassigned(module: Module, parameter: ast.arg, at: ast.AST) -> bool:
    return [binding.node for binding in module.bindings(parameter.arg, at)] != [parameter]


def _simplified(module: Module, call: ast.Call, test: str) -> str | None:
    """Returns "True" for a call under `if test:`, None for one under `if not test:`, and else the test."""
    for branch, side in module.branches(call):
        condition = branch.test
        if isinstance(condition, ast.UnaryOp) and isinstance(condition.op, ast.Not):
            condition, side = condition.operand, not side
        if module.source.code(condition) == test:
            return "True" if side else None
    return test


def _flag_test(module: Module, parameter: ast.arg) -> str | None:
    """Returns None for a flag that may be a string or a tensor. A tensor would leave the shape unknown."""
    values = module.values(parameter, everywhere=True)
    names = [value.name for value in values if value.name]
    if any(name.startswith("tensorflow.") and ".FLAGS." not in name for name in names):
        return None
    literals = [value.node.value for value in values if isinstance(value.node, ast.Constant)]
    if any(isinstance(literal, str) for literal in literals):
        return None
    return parameter.arg if all(isinstance(literal, bool) for literal in literals) else f"bool({parameter.arg})"


def _mode_test(module: Module, parameter: ast.arg, routes: list[Route], fix: Fix, at: ast.AST) -> str | None:
    """Returns the function's own comparison with the training mode, else one for the `mode` of an Estimator."""
    for read in readers(module, parameter.arg, parameter):
        test = module.parent(read)
        if isinstance(test, ast.Compare) and test.left is read and _is_training_mode(test.comparators[0]):
            return f"{parameter.arg} == {module.source.code(test.comparators[0])}"
    uses = [route.exits[0] for route in routes if route.exits]
    if parameter.arg == "mode" and uses and not any(use.call for use in uses):
        return f"mode == {fix.tensorflow(at)}.estimator.ModeKeys.TRAIN"
    return None


def _is_training_mode(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return node.value in ("train", "training")
    return last_name(node) == "TRAIN"


def _is_told_of_evaluation(module: Module, function: Function, parameter: ast.arg, route: Route) -> bool:
    """Returns whether a route is sure to give the parameter a value such as `False` or `ModeKeys.EVAL`."""
    use = next((use for use in route.exits if use.function is function), None)
    if use is None:
        return False
    if given := use.argument(parameter):
        return _means_evaluation(use.module, given, parameter)
    if use.call and may_hide(use.call, len(function.args.args)):
        return False
    is_called_here = use.call is not None and use.call.func is use.node
    if parameter.arg == "mode" and not is_called_here:
        return True  # an Estimator passes it
    default = default_of(function, parameter)
    return default is not None and _means_evaluation(module, default, parameter)


def _means_evaluation(module: Module, given: ast.expr, parameter: ast.arg) -> bool:
    nodes = [value.node for value in module.values(given)]
    if parameter.arg in _MODES:
        return all(map(_is_evaluation_mode, nodes))
    return all(isinstance(node, ast.Constant) and not node.value for node in nodes)


def _is_evaluation_mode(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return not _is_training_mode(node)
    return last_name(node) in ("EVAL", "PREDICT", "INFER")


def new_parameter(module: Module, call: ast.Call, routes: list[Route], fix: Fix) -> str | None:
    """Gives the input function a parameter that only its training calls set, and returns the parameter's name.

    Returns None, and leaves the fix as it is, unless all those calls are in this file.
    """
    if not all(route.exits for route in routes):
        return None
    # For `estimator.train(build_input_fn(...))`, the builder gets the parameter.
    if all(len(route.exits) > 1 and not route.exits[0].call for route in routes):
        uses = [route.exits[1] for route in routes]
        function: Function | None = uses[0].function
    else:
        uses = [route.exits[0] for route in routes]
        function = module.function(call)
    if function is None or any(use.function is not function for use in uses):
        return None
    others = {use for use, route in zip(uses, routes, strict=True) if route.purpose is not Purpose.TRAINING}
    training_calls = _editable_calls(module, set(uses) - others)
    if not training_calls or not _can_take_parameter(module, function, call):
        return None
    fix.add_parameter(function, KEYWORD, "False")
    for training_call in training_calls:
        fix.add_argument(training_call, KEYWORD, "True")
    return KEYWORD


def _editable_calls(module: Module, uses: set[Reference]) -> list[ast.Call]:
    """Returns the call of each use, or nothing if one is not a call in this file with all its arguments in view."""
    calls = []
    for use in uses:
        if use.call is None or use.module is not module or may_hide(use.call, len(use.call.args)):
            return []
        calls.append(use.call)
    return calls


def _can_take_parameter(module: Module, function: Function, call: ast.Call) -> bool:
    signature = function.args
    if signature.vararg or signature.kwonlyargs or signature.posonlyargs or function.decorator_list:
        return False
    # A subclass may override a method without the new parameter.
    if isinstance(module.parent(function), ast.ClassDef):
        return False
    return not module.bindings(KEYWORD, call) and _count_batch_calls(module, function) == 1


@per_module
def _count_batch_calls(module: Module, function: Function) -> int:
    calls = [node for node in ast.walk(function) if isinstance(node, ast.Call)]
    return sum(1 for call in calls if last_name(call.func) in KEYWORD_POSITIONS)
