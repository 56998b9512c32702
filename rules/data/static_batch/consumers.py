"""Follows a dataset forward, one expression at a time, and collects clues to what reads it.

The datasets of a file share one search, so code that many of them reach is read once.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from npumigrate.rule_api import Module, per_module
from npumigrate.semantics import call_graph
from npumigrate.semantics.call_graph import Reference
from npumigrate.semantics.mentions import imported_by_name, readers, reads_of, words_in
from npumigrate.semantics.reachability import Reachability
from npumigrate.semantics.scopes import FUNCTIONS, Function
from npumigrate.semantics.signatures import argument, last_name


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


TRAINING_WORDS = _word_set("train training")
EVALUATION_WORDS = _word_set(
    "eval evaluate evaluation test testing val valid validate validation dev pred predict prediction infer inference"
)
_TRAINERS = _word_set("train fit fit_generator TrainSpec")
_EVALUATORS = _word_set("evaluate evaluate_generator predict predict_generator EvalSpec ValidationMonitor")
_OPTIMIZERS = _word_set("minimize compute_gradients gradients create_train_op optimize_loss")
_OWN_ITERATORS = _word_set("make_one_shot_iterator make_initializable_iterator")
_SHARED_ITERATORS = _word_set("make_initializer string_handle")
_REGROUPERS = _word_set("unbatch batch padded_batch flat_map interleave map_and_batch window group_by_window")
_NOT_DATA = _word_set(
    "output_types output_shapes output_classes element_spec shape get_shape dtype print "
    "get_output_types get_output_shapes from_structure from_string_handle"
)
_RETURN_THEIR_INPUT = _word_set("partial zip concatenate iter next get_single_element")
_PLACEHOLDERS = (".placeholder()", ".placeholder_with_default()", ".sparse_placeholder()")


class Clue(Enum):
    TRAINS = auto()  # `estimator.train(data)`
    EVALUATES = auto()  # `model.predict(data)`
    REGROUPED = auto()  # `data.unbatch()`
    UNKNOWN_USE = auto()  # `library.function(data)`
    TRAINING_NAME = auto()  # `train_data = data`
    EVALUATION_NAME = auto()  # `test_data = data`
    LOST = auto()  # the data goes on, but cannot be followed
    FED = auto()  # `sess.run(loss, {batch: array})`


class Position(NamedTuple):
    """An expression that the data has reached, and the form in which it is there."""

    module: Module
    node: ast.AST
    is_whole: bool = True  # the data itself, and not something computed from it
    is_iterated: bool = False  # an iterator or its batches, and no longer the dataset
    is_initializer: bool = False  # the op that starts the iterator
    is_argument: bool = False  # in a function that was given the data; the result is followed from the call
    tuple_index: int | None = None  # the data's place in the tuple that this expression is


class Fork(NamedTuple):
    """The start of a new route: an iterator is made, or a function returns the data to one of its uses."""

    start: Position
    exit: Reference | None = None


# A node stands for one start of the iterator, such as `sess.run(iterator.initializer)`.
Fact = Clue | Fork | ast.AST


def facts_from(module: Module, start: Position) -> frozenset[Fact]:
    """Returns what is found from a position up to the next forks. `module` is the file of the dataset."""
    return _search(module).facts_from(start)


@per_module
def _search(module: Module) -> Reachability[Position, Fact]:
    return Reachability(_expand)


def _expand(position: Position) -> tuple[list[Fact], list[Position]]:
    found = list(_follow(position))
    facts = [item for item in found if not isinstance(item, Position)]
    return facts, [item for item in found if isinstance(item, Position)]


def _follow(at: Position) -> Iterator[Position | Fact]:
    """Yields what the code right around an expression shows, and the positions that the data reaches next."""
    outer = at.module.parent(at.node)
    if isinstance(outer, ast.keyword):
        outer = at.module.parent(outer)
    if at.is_iterated and not at.is_initializer and _is_fed(at.module, at.node):
        yield Clue.FED
    elif isinstance(outer, ast.Attribute):
        if outer.attr not in _NOT_DATA:
            yield at._replace(
                node=outer, is_initializer=at.is_initializer or outer.attr == "initializer", tuple_index=None
            )
    elif isinstance(outer, ast.Call):
        yield from _through_call(at, outer)
    elif isinstance(outer, ast.Assign):
        for target in outer.targets:
            yield from _stored(at, target)
    elif isinstance(outer, ast.AugAssign | ast.AnnAssign | ast.NamedExpr):
        yield from _stored(at, outer.target)
    elif isinstance(outer, ast.For | ast.comprehension) and at.node is outer.iter:
        if at.is_iterated:
            yield from _stored(at._replace(tuple_index=None), outer.target)
        else:
            yield Fork(at._replace(is_iterated=True))
    elif isinstance(outer, ast.Return):
        function = at.module.function(outer)
        if function and not at.is_argument:
            yield from _returned(at, function)
    elif isinstance(outer, ast.expr):
        is_computed = isinstance(outer, ast.BinOp | ast.UnaryOp | ast.Compare)
        yield at._replace(node=outer, is_whole=at.is_whole and not is_computed, tuple_index=_index_in(outer, at.node))


def _through_call(at: Position, call: ast.Call) -> Iterator[Position | Fact]:
    name = last_name(call.func)
    if name in _NOT_DATA:
        return
    if at.is_initializer:
        if name == "run":
            yield from _starts(at.module, call)
        elif name == "group":
            yield at._replace(node=call)
    elif name in _OWN_ITERATORS or name in _SHARED_ITERATORS:
        yield from _into_iterator(at, call)
    elif at.node is call.func:
        if _regroups(call) and not at.is_iterated:
            yield Clue.REGROUPED
        else:
            yield at._replace(node=call)
    elif clue := _known_use(at, call):
        yield clue
    else:
        yield from _as_argument(at, call)


def _into_iterator(at: Position, call: ast.Call) -> Iterator[Position | Fact]:
    if not at.is_iterated:
        yield Fork(at._replace(is_iterated=True))
    elif last_name(call.func) in _SHARED_ITERATORS:
        # Such an iterator serves several datasets, so what it feeds says nothing about this one.
        yield Clue.LOST
        yield at._replace(node=call, is_initializer=True)
    else:
        yield at._replace(node=call)


def _as_argument(at: Position, call: ast.Call) -> Iterator[Position | Fact]:
    """Follows the data into the user's function that gets it, and on to the result of the call."""
    inside = list(_parameter_reads(at, call))
    yield from inside
    is_returned = last_name(call.func) in _RETURN_THEIR_INPUT
    if at.is_whole and not (at.is_iterated or inside or is_returned):
        yield Clue.UNKNOWN_USE
    yield at._replace(node=call, is_whole=at.is_whole and (is_returned or not at.is_iterated), tuple_index=None)


def _parameter_reads(at: Position, call: ast.Call) -> Iterator[Position]:
    for edge in call_graph.callees(at.module, call):
        signature = edge.function.args
        for parameter in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs):
            if edge.argument(parameter) is at.node:
                for read in readers(edge.module, parameter.arg, parameter):
                    yield at._replace(module=edge.module, node=read, is_argument=True)


def _stored(at: Position, target: ast.expr) -> Iterator[Position | Fact]:
    """Follows the data through an assignment, to the places that read the target."""
    if isinstance(target, ast.Tuple | ast.List):
        for item in _receiving_items(target, at.tuple_index):
            yield from _stored(at._replace(tuple_index=None), item)
    elif isinstance(target, ast.Starred | ast.Subscript):
        yield from _stored(at._replace(tuple_index=None), target.value)
    else:
        if at.is_whole:
            yield from _name_clues(last_name(target) or "")
        is_argument = at.is_argument and isinstance(target, ast.Name)
        for module, read in _reads(at.module, target):
            yield at._replace(module=module, node=read, is_argument=is_argument)


def _receiving_items(target: ast.Tuple | ast.List, index: int | None) -> list[ast.expr]:
    """Returns the items of `a, b = ...` that may get the data."""
    if index is None or any(isinstance(item, ast.Starred) for item in target.elts):
        return target.elts
    return target.elts[index : index + 1]


def _reads(module: Module, target: ast.expr) -> Iterator[tuple[Module, ast.expr]]:
    name = last_name(target) or ""
    if not isinstance(target, ast.Name):
        yield from ((module, read) for read in reads_of(module, name) if isinstance(read, ast.Attribute))
    elif isinstance(target.ctx, ast.Store):
        yield from ((module, read) for read in readers(module, name, target))
    else:  # `name[key] = data`
        for binding in module.bindings(name, target):
            yield from ((module, read) for read in readers(module, name, binding.node))
    if isinstance(target, ast.Attribute) or module.function(target) is None:
        yield from imported_by_name(module, name)


def _returned(at: Position, function: Function) -> Iterator[Position | Fact]:
    references = call_graph.references(at.module, function)
    if at.is_whole:
        yield from _name_clues(function.name)
        if not references:
            yield Clue.LOST
    for reference in references:
        use = at._replace(module=reference.module, node=reference.node)
        yield Fork(use, reference) if at.is_whole else use


def _name_clues(name: str) -> Iterator[Clue]:
    words = words_in(name)
    if words & TRAINING_WORDS:
        yield Clue.TRAINING_NAME
    if words & EVALUATION_WORDS:
        yield Clue.EVALUATION_NAME


def _index_in(outer: ast.expr, node: ast.AST) -> int | None:
    if not isinstance(outer, ast.Tuple) or any(isinstance(item, ast.Starred) for item in outer.elts):
        return None
    return next(index for index, item in enumerate(outer.elts) if item is node)


def _is_fed(module: Module, node: ast.AST) -> bool:
    """Returns whether a feed replaces a tensor. The search also passes a model's placeholders, which do not count."""
    return _is_feed_key(module, node) and not any(name.endswith(_PLACEHOLDERS) for name in module.names(node))


def _is_feed_key(module: Module, node: ast.AST) -> bool:
    """Returns True for `{node: x}`, `feed[node] = x`, `dict(zip(node, x))` and `backend.function(node, ...)`."""
    outer = module.parent(node)
    if isinstance(outer, ast.Dict):
        pairs = zip(outer.keys, outer.values, strict=True)
        return any(key is node and not isinstance(value, ast.Constant) for key, value in pairs)
    if isinstance(outer, ast.DictComp):
        return outer.key is node and not _keeps_the_keys(outer)
    if isinstance(outer, ast.Subscript):
        is_stored = isinstance(module.parent(outer), ast.Assign) and isinstance(outer.ctx, ast.Store)
        return is_stored and outer.slice is node
    if isinstance(outer, ast.Call) and outer.args[:1] == [node]:
        if last_name(outer.func) == "zip":
            around = module.parent(outer)
            return isinstance(around, ast.Call) and last_name(around.func) in ("dict", "update")
        return (module.resolve(outer.func) or "").endswith("backend.function")
    return False


def _keeps_the_keys(comprehension: ast.DictComp) -> bool:
    """Recognises `{name: f(tensor) for name, tensor in metrics.items()}`, whose keys are no new feeds."""
    loop = comprehension.generators[0]
    is_over_items = isinstance(loop.iter, ast.Call) and last_name(loop.iter.func) in ("items", "iteritems")
    first = loop.target.elts[0] if isinstance(loop.target, ast.Tuple) else None
    return is_over_items and first is not None and last_name(first) == last_name(comprehension.key)


def _starts(module: Module, run: ast.Call) -> list[ast.AST]:
    """Returns a node for each time that a `run` starts the iterator: once for each use of the function around it."""
    if any(isinstance(outer, ast.ExceptHandler) for outer in module.ancestors(run)):
        return []  # it only begins the next epoch
    function = module.function(run)
    if function is None:
        return [run]
    further_uses = call_graph.references(module, function)[1:]
    return [run, *(reference.node for reference in further_uses)]


def _regroups(call: ast.Call) -> bool:
    """Returns True for `data.unbatch()`, `data.apply(unbatch())` and similar calls."""
    if last_name(call.func) == "apply" and call.args and isinstance(call.args[0], ast.Call):
        call = call.args[0]
    return last_name(call.func) in _REGROUPERS


def _known_use(at: Position, call: ast.Call) -> Clue | None:
    """Returns what a call does with the data in its argument, if the name of the call or of the keyword tells."""
    module, name = at.module, last_name(call.func)
    outer = module.parent(at.node)
    keyword_words = words_in(outer.arg or "") if isinstance(outer, ast.keyword) else set()
    if at.is_whole and (keyword_words & EVALUATION_WORDS or name in _EVALUATORS):
        return Clue.EVALUATES
    if any(isinstance(value.node, FUNCTIONS) for value in module.values(call.func)):
        return None
    if name in _TRAINERS:
        # After `x` and `y`, the only data that Keras takes is for validation.
        return Clue.EVALUATES if at.node in call.args[2:] else Clue.TRAINS
    if name in _OPTIMIZERS or (name == "Experiment" and "train" in keyword_words):
        return Clue.TRAINS
    fetches = argument(call, "fetches", 0) if name == "run" else None
    if fetches and fetches is not at.node and any(_is_train_op(module, node) for node in ast.walk(fetches)):
        return Clue.TRAINS
    return None


def _is_train_op(module: Module, node: ast.AST) -> bool:
    if not isinstance(node, ast.Name | ast.Attribute):
        return False
    return any(name.endswith((".minimize()", ".apply_gradients()")) for name in module.names(node))
