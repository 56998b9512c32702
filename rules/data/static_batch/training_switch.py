"""For an input function that serves training and evaluation: an expression that is true only for training."""

from __future__ import annotations

import ast

from npumigrate.rule_api import Fix, Module
from npumigrate.semantics.mentions import readers
from npumigrate.semantics.scopes import FUNCTIONS, Function
from npumigrate.semantics.signatures import default_of, last_name, may_hide

from .routes import Purpose, Route, passed_argument

KEYWORD = "drop_remainder"

_FLAGS = ("is_training", "training", "is_train", "train", "istraining", "istrain", "for_training", "train_mode")
_MODES = ("mode", "split", "subset", "phase")


def training_switch(module: Module, call: ast.Call, routes: list[Route], fix: Fix) -> str | None:
    """From a parameter that the function has already. None if any evaluation might pass it a true value."""
    for function in (outer for outer in module.ancestors(call) if isinstance(outer, FUNCTIONS)):
        for parameter in (*function.args.args, *function.args.kwonlyargs):
            is_flag = parameter.arg.lower() in _FLAGS
            if not is_flag and parameter.arg not in _MODES:
                continue
            is_intact = [binding.node for binding in module.bindings(parameter.arg, call)] == [parameter]
            if is_intact and all(_is_honest(module, function, parameter, route) for route in routes):
                test = _flag(module, parameter) if is_flag else _mode_test(module, parameter, routes, fix, call)
                if test:
                    return _under_branches(module, call, test)
    return None


def _under_branches(module: Module, call: ast.Call, test: str) -> str | None:
    for branch, side in module.branches(call):
        code = module.source.code(branch.test)
        if code in (test, f"not {test}"):
            return "True" if side == (code == test) else None
    return test


def _flag(module: Module, parameter: ast.arg) -> str | None:
    """`drop_remainder` takes a bool, and a tensor would leave the shape unknown."""
    values = module.values(parameter, everywhere=True)
    is_other = any(
        (value.name or "").startswith("tensorflow.") and ".FLAGS." not in (value.name or "") for value in values
    )
    literals = [value.node.value for value in values if isinstance(value.node, ast.Constant)]
    if is_other or any(isinstance(literal, str) for literal in literals):
        return None
    return parameter.arg if all(isinstance(literal, bool) for literal in literals) else f"bool({parameter.arg})"


def _mode_test(module: Module, parameter: ast.arg, routes: list[Route], fix: Fix, at: ast.AST) -> str | None:
    for read in readers(module, parameter.arg, parameter):
        test = module.parent(read)
        if isinstance(test, ast.Compare) and test.left is read and _is_training_mode(test.comparators[0]):
            return f"{parameter.arg} == {module.source.code(test.comparators[0])}"
    ways = [way for route in routes for way in route.exits[:1]]
    if parameter.arg == "mode" and ways and not any(way.call for way in ways):
        return f"mode == {fix.tensorflow(at)}.estimator.ModeKeys.TRAIN"
    return None


def _is_training_mode(node: ast.AST) -> bool:
    return node.value in ("train", "training") if isinstance(node, ast.Constant) else last_name(node) == "TRAIN"


def _is_honest(module: Module, function: Function, parameter: ast.arg, route: Route) -> bool:
    """Whether a route that evaluates is sure to say so. One of unknown purpose is taken at its word."""
    if route.purpose is not Purpose.EVALUATION:
        return True
    way = next((way for way in route.exits if way.function is function), None)
    if way is None:
        return False
    given = passed_argument(module, function, way.call, parameter) if way.call else None
    if given is None and way.call and may_hide(way.call, len(function.args.args)):
        return False
    if given is None and parameter.arg == "mode" and not (way.call and way.call.func is way.reference):
        return True  # an Estimator passes it
    default = default_of(function, parameter)
    values = way.module.values(given) if given else module.values(default) if default else ()
    return bool(values) and all(_says_evaluation(value.node, parameter) for value in values)


def _says_evaluation(node: ast.AST, parameter: ast.arg) -> bool:
    if parameter.arg not in _MODES:
        return isinstance(node, ast.Constant) and not node.value
    if isinstance(node, ast.Constant):
        return not _is_training_mode(node)
    return last_name(node) in ("EVAL", "PREDICT", "INFER")


def new_parameter(module: Module, call: ast.Call, routes: list[Route], fix: Fix) -> str | None:
    """Adds the parameter and the training calls' arguments to a fix, if they are all in this file."""
    function = next((outer for outer in module.ancestors(call) if isinstance(outer, FUNCTIONS)), None)
    if function is None or not all(route.exits for route in routes):
        return None
    # An input function that a builder returns is told through the builder.
    if all(len(route.exits) > 1 and not route.exits[0].call for route in routes):
        function, depth = routes[0].exits[1].function, 1
    else:
        depth = 0
    ways = {route: route.exits[depth] for route in routes}
    others = {way for route, way in ways.items() if route.purpose is not Purpose.TRAINING}
    training = [way for way in dict.fromkeys(ways.values()) if way not in others]
    calls = [way.call for way in training if way.call and way.module is module and not may_hide(way.call, 99)]
    is_around = function in module.ancestors(call) and all(way.function is function for way in ways.values())
    if not (calls and len(calls) == len(training) and is_around and _can_grow(module, function, call)):
        return None
    signature = function.args
    last = signature.defaults[-1] if signature.defaults else signature.args[-1] if signature.args else None
    end = module.source.span(last)[1] if last else module.source.text.index("(", module.source.span(function)[0]) + 1
    if last and not module.source.text[end:].lstrip().startswith((",", "):", ") ")):
        return None
    fix.replace_span(end, end, f"{', ' if last else ''}{KEYWORD}=False")
    for training_call in calls:
        fix.add_argument(training_call, KEYWORD, "True")
    return KEYWORD


def _can_grow(module: Module, function: Function, call: ast.Call) -> bool:
    signature = function.args
    is_plain = not (signature.vararg or signature.kwonlyargs or signature.posonlyargs or function.decorator_list)
    # A subclass may override a method without the new parameter.
    is_free = not isinstance(module.parent(function), ast.ClassDef) and not module.bindings(KEYWORD, call)
    has_one_batch = sum(
        isinstance(node, ast.Call) and last_name(node.func) in ("batch", "padded_batch", "map_and_batch")
        for node in ast.walk(function)
    )
    return is_plain and is_free and has_one_batch == 1
